"""The TFLite importer: a .tflite file's integer operators, with TFLite Micro's bytes."""

import numpy as np

from tessera._native import Refusal
from tessera.importers._options import ImportOptions
from tessera.importers._ranges import OpenAxes
from tessera.importers._support import Missing
from tessera.importers.tflite import (  # noqa: F401 - each enters its rules in a table
    _activations,
    _arithmetic,
    _contractions,
    _control,
    _cuts,
    _detection,
    _indexing,
    _islands,
    _movement,
    _open,
    _ports,
    _recurrent,
    _reductions,
    _softmax,
    _windows,
)
from tessera.importers.tflite._constants import INTEGERS
from tessera.importers.tflite._extents import Extents
from tessera.importers.tflite._lowering import CONTROL, ModelLowering, SubgraphWalk
from tessera.importers.tflite._reader import read
from tessera.importers.tflite._refusal import refuse
from tessera.importers.tflite._rules import RULES
from tessera.ops import Graph

__all__ = ["LOWERING", "departures", "lower", "operators"]

LOWERING = "tflite/1"

# What a caller may ask for, and how a multiplier then rounds.
_ROUNDINGS = {"double": "double", "single": "half_up"} | {
    name: name for name in ("half_even", "half_away", "floor")
}


_SCALES = (None, "float32", "float64")


def _lowered(data: bytes, options: ImportOptions) -> ModelLowering:
    axes = OpenAxes(options.shapes, {})
    return axes.lowered(lambda: _walked(data, options, axes))


def _walked(data: bytes, options: ImportOptions, axes: OpenAxes) -> ModelLowering:
    rounding = _ROUNDINGS.get(options.rounding or "double")
    if rounding is None:
        message = f"rounding {options.rounding!r} is not one of {', '.join(_ROUNDINGS)}"
        raise Refusal("invalid_argument", message)
    if options.scales not in _SCALES:
        raise Refusal("invalid_argument", f"scales is float32 or float64, not {options.scales!r}")
    subgraphs = read(data)
    outputs = _ports.chosen_outputs(subgraphs[0], options.outputs)
    if options.inputs:
        subgraphs[0] = _cuts.starting_at(subgraphs, options.inputs, outputs)
    extents = Extents(subgraphs[0], axes.shapes)
    needed = _ports.needed(subgraphs, outputs)
    used = {*outputs, *(slot for operator in needed for slot in operator.inputs)}
    model = ModelLowering(
        subgraphs, rounding, options.scales, _ports.Uses(needed, outputs), extents, axes
    )
    walk = SubgraphWalk(model, {})
    with np.errstate(all="ignore"):  # floats follow IEEE 754 into infinities, as TFLite's do
        for slot, shape in extents.shapes.items():
            if slot in used or not options.outputs:
                axes.declare(model.g, shape)
                value = _ports.declare_input(model.g, slot, shape, model.uses)
                walk.values[slot] = Missing if value is None else value
        walk.run(needed)
    results = [_open.computed(model.g, walk.value_of(slot)) for slot in outputs]
    left_out = _ports.declare_outputs(model.g, outputs, results)
    if model.offences or left_out:
        refuse(walk, needed, outputs, left_out, is_cut=bool(options.outputs))
    model.close_states()
    _detection.describe(model.g, data, needed, outputs)
    return model


def lower(data: bytes, options: ImportOptions) -> Graph:
    """The model as a graph, or one refusal that lists every operator in the way."""
    return _lowered(data, options).g


def departures(data: bytes, options: ImportOptions) -> dict[str, list[str]]:
    """By a tensor's name, the known ways in which TFLite Micro gives it other bytes."""
    return _lowered(data, options).departures


def operators() -> dict[str, str]:
    """Each supported operator, with the types that it takes and its limits."""
    notes = {kind.removeprefix("custom "): [note] for kind, (_, note) in CONTROL.items()}
    notes["DEQUANTIZE"] = ["int8, uint8, int16", "to a float32 output or island"]
    for kind, rule in RULES.items():
        notes[kind] = [
            "any integer" if rule.types == INTEGERS else ", ".join(rule.types),
            rule.note,
        ]
    for kind in (*_islands.FUNCTIONS, *_islands.MIXING, *_islands.RANKING):
        notes.setdefault(kind, []).append("float32 in an island")
    return {kind: "; ".join(filter(None, notes[kind])) for kind in sorted(notes)}
