"""Activations, known by their values, so that every way to spell one is found.

A tensor that is an elementwise function of one earlier tensor is computed at fixed points, and
compared there with each activation.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers.rows.activations import GATES
from tessera._quantizer.source.building import ACTIVATE, operands, permutation, transposed
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.inference import Unknown
from tessera.importers.onnx.extension import OnnxNode

_FAR = np.ldexp(1.0, np.arange(4, 31, 2))  # where a clip of the input or of the result shows
_POINTS = np.concatenate([-_FAR, np.arange(-64, 65) / 8 + 1 / 64, _FAR])
_TOLERANCE = 1e-3  # of max(|x|, 1). Constants that were float16 are off by up to half of that
_MOST_NODES = 16
_GATED = [name for name in GATES if name not in ("relu", "tanh", "identity")]


def _hard(x: Array, alpha: float = 1 / 6, beta: float = 0.5) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


def _gated(x: Array, name: str) -> Array:
    return np.asarray(x * GATES[name].function(x))


# Each takes a node's operands and then its attributes.
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Neg": np.negative,
    "Min": np.minimum,
    "Max": np.maximum,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Clip": lambda x, min=None, max=None: np.clip(x, min, max),
    "Pow": FLOAT64.power,
    "Exp": FLOAT64.exp,
    "Log": FLOAT64.log,
    "Erf": FLOAT64.erf,
    "Tanh": FLOAT64.tanh,
    "Sigmoid": FLOAT64.sigmoid,
    "Softplus": FLOAT64.softplus,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: _hard(x, alpha, beta),
    "Gelu": lambda x, approximate="none": x * FLOAT64.normal_cdf(x, approximate == "tanh"),
    "Swish": lambda x, alpha=1.0: x * FLOAT64.sigmoid(alpha * x),
    "Mish": functools.partial(_gated, name="mish"),
}
_FUSED = ("Gelu", "Swish", "Mish")


@functools.cache
def _targets() -> dict[str, Array]:
    hard = {"HardSwish": _POINTS * _hard(_POINTS), "HardSigmoid": _hard(_POINTS)}
    return {name: _gated(_POINTS, name) for name in _GATED} | hard


class _Curve(NamedTuple):
    values: Array  # at the points
    order: tuple[int, ...] | None  # how the root's axes lie in it. None for a number


def _roots(draft: Draft, node: OnnxNode) -> list[str]:
    """The nearest tensors that a node's result may be a function of."""
    found, waiting = list[str](), [node]
    while waiting and len(found) < _MOST_NODES:
        for name in waiting.pop(0).reads:
            if name not in draft.constants and name not in found:
                found.append(name)
                if maker := draft.maker(name, "Transpose", *_FUNCTIONS):
                    waiting.append(maker)
    return found


def _lineage(draft: Draft, name: str, root: str, found: dict[str, OnnxNode]) -> None:
    """Enters the nodes from the root to a tensor, in order."""
    if not name or name == root or name in found or draft.scalar(name) is not None:
        return
    node = draft.maker(name, "Transpose", *_FUNCTIONS)
    if node is None or len(found) > _MOST_NODES or "broadcast" in node.attributes:
        raise Unknown
    found[name] = node
    for operand in node.inputs:
        _lineage(draft, operand, root, found)
    found[name] = found.pop(name)


def _curve(draft: Draft, name: str, root: str) -> _Curve:
    nodes: dict[str, OnnxNode] = {}
    _lineage(draft, name, root, nodes)
    rank = len(draft.facts(root).shape or ())
    curves = {root: _Curve(_POINTS, tuple(range(rank)))}
    for result, node in nodes.items():
        if node.kind == "Transpose":
            values, order = curves[node.inputs[0]]
            if not order:
                raise Unknown
            curves[result] = _Curve(values, tuple(order[it] for it in permutation(draft, node)))
            continue
        orders = {curves[it].order for it in node.inputs if it in curves}
        constants = [draft.array(it) for it in node.inputs if it and it not in curves]
        is_pair = node.kind not in ("Min", "Max") or len(node.inputs) == 2
        if len(orders) != 1 or not is_pair or any(it.ndim > max(rank, 1) for it in constants):
            raise Unknown
        given = [
            curves[it].values if it in curves else np.float64(draft.scalar(it)) if it else None
            for it in operands(node, len(node.inputs))
        ]
        curves[result] = _Curve(_FUNCTIONS[node.kind](*given, **node.attributes), orders.pop())
    return curves[name]


def _nearest(values: Array) -> str | None:
    def distance(name: str) -> float:
        reach = 1 if name == "HardSigmoid" else np.maximum(np.abs(_POINTS), 1)
        return float(np.max(np.abs(values - _targets()[name]) / reach))

    name = min(_targets(), key=distance)
    return name if distance(name) < _TOLERANCE else None


def recognise(draft: Draft, node: OnnxNode) -> str | None:
    is_float = draft.facts(node.outputs[0]).dtype in ("float32", None)
    if node.kind not in ("Mul", "Div", "Add", "Clip", *_FUSED) or not is_float:
        return None
    for root in _roots(draft, node):
        try:
            values, order = _curve(draft, node.outputs[0], root)
        except Unknown:
            continue
        if name := _nearest(values):
            if name in _GATED:
                result = draft.add(ACTIVATE, root, name=name)
            else:
                result = draft.add(name, root, **({"alpha": 1 / 6} if name != "HardSwish" else {}))
            return transposed(draft, result, order or ())
    return None
