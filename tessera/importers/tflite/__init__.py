"""The TFLite importer: a .tflite file's integer operators, with TFLite Micro's bytes."""

import numpy as np

from tessera._native import Refusal
from tessera.importers._options import ImportOptions
from tessera.importers._support import Missing
from tessera.importers.tflite import (  # noqa: F401 - each enters its rules in a table
    _activations,
    _arithmetic,
    _contractions,
    _control,
    _indexing,
    _islands,
    _movement,
    _ports,
    _recurrent,
    _reductions,
    _softmax,
    _windows,
)
from tessera.importers.tflite._lowering import CONTROL, ModelLowering, SubgraphWalk
from tessera.importers.tflite._reader import INTEGERS, read
from tessera.importers.tflite._refusal import refuse
from tessera.importers.tflite._rules import RULES
from tessera.ops import Graph

__all__ = ["LOWERING", "lower", "operators"]

LOWERING = "tflite/1"

# What a caller may ask for, and how a multiplier then rounds.
_ROUNDINGS = {"double": "double", "single": "half_up"} | {
    name: name for name in ("half_even", "half_away", "floor")
}


def lower(data: bytes, options: ImportOptions) -> Graph:
    """The model as a graph, or one refusal that lists every operator in the way."""
    rounding = _ROUNDINGS.get(options.rounding or "double")
    if rounding is None:
        message = f"rounding {options.rounding!r} is not one of {', '.join(_ROUNDINGS)}"
        raise Refusal("invalid_argument", message)
    subgraphs = read(data)
    source = subgraphs[0]
    outputs = _ports.chosen_outputs(source, options.outputs)
    shapes = _ports.chosen_shapes(source, options.shapes)
    needed = _ports.needed(subgraphs, outputs)
    used = {*outputs, *(slot for operator in needed for slot in operator.inputs)}
    as_converted = all(shape == slot.shape == slot.signature for slot, shape in shapes.items())
    model = ModelLowering(subgraphs, rounding, _ports.Uses(needed, outputs), as_converted)
    walk = SubgraphWalk(model, {})
    with np.errstate(all="ignore"):  # floats follow IEEE 754 into infinities, as TFLite's do
        for slot, shape in shapes.items():
            if slot in used or not options.outputs:
                value = _ports.declare_input(model.g, slot, shape, model.uses)
                walk.values[slot] = Missing if value is None else value
        walk.run(needed)
    left_out = _ports.declare_outputs(model.g, outputs, list(map(walk.value_of, outputs)))
    if model.offences or left_out:
        refuse(walk, needed, outputs, left_out)
    model.close_states()
    return model.g


def operators() -> dict[str, str]:
    """Each supported builtin, with the types that it takes and its limits."""
    notes = {kind: [note] for kind, (_, note) in CONTROL.items()}
    notes["DEQUANTIZE"] = ["int8, uint8, int16", "to a float32 output or island"]
    for kind, rule in RULES.items():
        notes[kind] = [
            "any integer" if rule.types == INTEGERS else ", ".join(rule.types),
            rule.note,
        ]
    for kind in (*_islands.FUNCTIONS, *_islands.MIXING, *_islands.RANKING):
        notes.setdefault(kind, []).append("float32 in an island")
    return {kind: "; ".join(filter(None, notes[kind])) for kind in sorted(notes)}
