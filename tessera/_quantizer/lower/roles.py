"""What a model's nodes are for, where their rules must know it before the reader is lowered."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tessera._layers.rows.attention import LOG2_E
from tessera._quantizer.lower.wiring import Wiring
from tessera.importers.onnx.extension import OWN_DOMAIN, RULES, OnnxNode

LINEAR, NORM = OWN_DOMAIN + "Linear", OWN_DOMAIN + "Norm"
ACTIVATE, ATTENTION = OWN_DOMAIN + "Activate", OWN_DOMAIN + "Attention"
_BOOL = 9  # in TensorProto.DataType
_INDEXED = ("Gather", "GatherElements", "GatherND")
_COUNTING = ("Mul", "CumSum", "ReduceSum", "Log")
_CARRIED = (
    *("Add", "Sub", "Sum", "Identity", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"),
    *("Slice", "Split", "Gather", "Expand"),
)


@dataclass(frozen=True)
class Roles:
    """Each holds names of tensors."""

    has_attention: bool
    attended: frozenset[str]  # queries, keys and values, and all that is only moved to make them
    score_gains: dict[str, float]  # for those, what makes the unit of a score a power of two
    masks: frozenset[str]  # all that goes into an attention's mask
    switches: frozenset[str]  # the inputs that hold 1 for a token and 0 for padding
    raw: frozenset[str]  # the inputs, and what is computed from them before any layer
    streams: frozenset[str]  # what is only summed, scaled and moved on its way to norms


def moves(node: OnnxNode) -> bool:
    return node.kind in RULES and RULES[node.kind].moves


def _is_layer(node: OnnxNode) -> bool:
    return node.kind.startswith(OWN_DOMAIN) or node.kind == "Conv"


def _reached(names: Iterable[str], next_of: Callable[[str], Iterable[str]]) -> set[str]:
    found, waiting = set[str](), list(names)
    while waiting:
        if (name := waiting.pop()) and name not in found:
            found.add(name)
            waiting += next_of(name)
    return found


def _moved_from(wiring: Wiring, name: str) -> set[str]:
    def source(name: str) -> tuple[str, ...]:
        maker = wiring.makers.get(name)
        return maker.inputs[:1] if maker and moves(maker) else ()

    return _reached([name], source)


def _score_gains(wiring: Wiring, attentions: list[OnnxNode]) -> dict[str, float]:
    gains: dict[str, float] = {}
    for node in attentions:
        queries, keys = (_moved_from(wiring, name) for name in node.inputs[:2])
        gain = math.frexp(abs(node.attributes.get("scale", 1.0)) * LOG2_E)[0] or 1.0
        gains |= {name: math.sqrt(gain) if name in keys else gain for name in queries}
    return gains


def _masks(wiring: Wiring, attentions: list[OnnxNode]) -> set[str]:
    def sources(name: str) -> list[str]:
        maker = wiring.makers.get(name)
        is_end = maker is None or _is_layer(maker) or maker.kind in ("Shape", "Size")
        return [] if maker is None or is_end else maker.reads

    return _reached([name for node in attentions for name in node.inputs[3:]], sources)


def _is_switch(wiring: Wiring, name: str) -> bool:
    """Whether an input is no index, and is a truth value, is taken from 1, or counts tokens."""

    def copies(name: str) -> list[str]:
        readers = [it for it in wiring.readers[name] if it.inputs[:1] == (name,)]
        return [it.place for it in readers if moves(it) or it.kind == "Cast"]

    def is_one(name: str) -> bool:
        return name in wiring.body.constants and bool(np.all(wiring.body.constants[name] == 1))

    def tests(node: OnnxNode) -> bool:
        if node.kind == "Sub":  # positions have 1 taken from them too, but as integers
            last = wiring.body.constants.get(node.inputs[1])
            is_float = last is not None and last.dtype.kind == "f"
            return is_one(node.inputs[0]) or (is_float and is_one(node.inputs[1]))
        return node.kind == "Cast" and node.attributes.get("to") == _BOOL

    same = _reached([name], copies)
    readers = [node for it in same for node in wiring.readers[it]]
    is_index = any(node.kind in _INDEXED and node.inputs[1] in same for node in readers)
    counts = "mask" in name.lower() and any(node.kind in _COUNTING for node in readers)
    return (counts or any(map(tests, readers))) and not is_index


def _raw(wiring: Wiring) -> set[str]:
    layered = set[str]()
    for node in wiring.body.nodes:
        if _is_layer(node) or (node.kind != "Shape" and layered.intersection(node.reads)):
            layered.update(node.outputs)
    return set(wiring.body.names) - layered


def _streams(wiring: Wiring) -> set[str]:
    """The importer's other rules keep 30 bits of a bound, so only these may have more."""
    streams, harmless = set[str](), set[str]()

    def passes(node: OnnxNode) -> bool:
        is_scaled = node.kind in ("Mul", "Div") and node.inputs[1] in wiring.body.constants
        return node.kind in _CARRIED or is_scaled

    for name in reversed(wiring.body.names):
        readers = wiring.readers[name]
        results = [it for node in readers if passes(node) for it in node.outputs]
        ends = {node.kind for node in readers if not passes(node)}
        if ends <= {NORM, LINEAR, "Shape"} and harmless.issuperset(results):
            harmless.add(name)
            if NORM in ends or streams.intersection(results):
                streams.add(name)
    return streams


def roles_in(wiring: Wiring) -> Roles:
    attentions = [node for node in wiring.body.nodes if node.kind == ATTENTION]
    attended = [_moved_from(wiring, name) for node in attentions for name in node.inputs[:3]]
    masks = _masks(wiring, attentions)
    switches = [name for name in wiring.body.inputs if name in masks and _is_switch(wiring, name)]
    return Roles(
        bool(attentions),
        frozenset[str]().union(*attended),
        _score_gains(wiring, attentions),
        frozenset(masks),
        frozenset(switches),
        frozenset(_raw(wiring)),
        frozenset(_streams(wiring)),
    )
