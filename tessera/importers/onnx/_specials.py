"""IsNaN and IsInf. No integer recipe holds a NaN, so the operators before them must say where."""

import enum
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import Imprecise, Unsupported, floating, layout
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import Floating, Listed, each, folded, is_constant, is_integer
from tessera.importers.onnx._reader import OnnxNode
from tessera.importers.onnx._rules import RULES, OnnxCall, rule
from tessera.importers.onnx._spread import Spread, spread

TESTS = ("IsNaN", "IsInf")
_FLOAT64 = 11  # in TensorProto.DataType
_DEEP = 2.0**100  # two masks of this depth may overflow float32 together
# These make a NaN or an infinity of some finite operands.
_PARTIAL = (
    *("Div", "Mod", "Pow", "Reciprocal", "Sqrt", "Log", "Exp", "Tan", "Asin", "Acos", "Sinh"),
    *("Cosh", "Acosh", "Atanh", "ReduceProd"),
)


class _Holds(enum.Enum):
    FINITE = "only finite values"
    MASKS = "perhaps minus infinity, and no NaN"
    VOIDS = "NaN in the rows of a softmax that are wholly masked, and no infinity"
    ANYTHING = "what is not known"


def _of_array(array: Any) -> _Holds:
    if not np.all(array < np.inf):
        return _Holds.ANYTHING
    return _Holds.MASKS if np.any(array < -_DEEP) else _Holds.FINITE


def _of_product(op: OnnxCall, held: Sequence[_Holds]) -> _Holds:
    at = 0 if op.node.kind == "Mul" and is_constant(op.given[0]) else 1
    factor, other = folded(op.given[at]), held[1 - at]
    if not isinstance(factor, np.ndarray):
        is_finite = op.node.kind == "Mul" and set(held) == {_Holds.FINITE}
        return _Holds.FINITE if is_finite else _Holds.ANYTHING
    if not np.isfinite(factor).all() or (op.node.kind == "Div" and not factor.all()):
        return _Holds.ANYTHING
    if other is _Holds.FINITE:
        return held[at]
    return other if other is _Holds.MASKS and np.all(factor > 0) else _Holds.ANYTHING


def _of_result(op: OnnxCall, held: Sequence[_Holds]) -> _Holds:
    kind, special = op.node.kind, set(held) - {_Holds.FINITE}
    if kind in ("Mul", "Div"):
        return _of_product(op, held)
    if not special:
        exponent = folded(op.given[-1])
        is_whole_power = kind == "Pow" and isinstance(exponent, np.ndarray)
        is_whole_power = is_whole_power and bool(np.all((exponent >= 0) & (exponent % 1 == 0)))
        return _Holds.ANYTHING if kind in _PARTIAL and not is_whole_power else _Holds.FINITE
    if len(special) == 1 and (RULES[kind].moves or kind in ("Where", "Concat", "Cast")):
        return special.pop()
    if special == {_Holds.MASKS}:
        if kind in ("Add", "Sum", "Min", "Max") or (kind == "Sub" and held[1] is _Holds.FINITE):
            return _Holds.MASKS
        if kind == "Softmax":
            return _Holds.VOIDS
    return _Holds.ANYTHING


def _as_constant(value: Any) -> Any:
    """For what follows from shapes, an array that is as finite."""
    if isinstance(value, Symbolic):
        return np.zeros((), value.dtype)
    return value.constant if isinstance(value, Spread) else value


def _held_by_input(op: OnnxCall) -> _Holds:
    known: dict[str, _Holds] = {}

    def of(name: str, value: Any) -> _Holds:
        if value is None or is_integer(value):
            return _Holds.FINITE
        if is_constant(value) or isinstance(value, Listed):
            return _of_array(value.values if isinstance(value, Listed) else folded(value))
        return known.get(name, _Holds.ANYTHING)

    for origin in op.origins():
        call = replace(origin, given=list(map(_as_constant, origin.given)))
        held = [of(*both) for both in zip(call.node.inputs, call.given, strict=True)]
        known |= dict.fromkeys(call.node.outputs, _of_result(call, held))
    return of(op.node.inputs[0], op.value())


def without_widening(nodes: Sequence[OnnxNode]) -> list[OnnxNode]:
    """PyTorch casts to float64 before IsInf, which changes no answer. The test reads past that."""
    sources = {
        node.place: node.inputs[0]
        for node in nodes
        if node.kind == "Cast" and node.inputs and node.attributes.get("to") == _FLOAT64
    }
    return [
        replace(node, inputs=tuple(sources.get(name, name) for name in node.inputs))
        if node.kind in TESTS
        else node
        for node in nodes
    ]


@rule(*TESTS, note="of finite tensors, of tables, and around a masked softmax")
def _is_special(op: OnnxCall) -> Any:
    g, x, is_nan = op.g, folded(op.value()), op.node.kind == "IsNaN"
    signs = [] if is_nan else [op.attr(f"detect_{side}", 1) for side in ("negative", "positive")]
    infinities = [end for end, on in zip((-np.inf, np.inf), signs, strict=False) if on]

    def test(values: Any) -> Any:
        return np.asarray(np.isnan(values) if is_nan else np.isin(values, infinities))

    if isinstance(x, np.ndarray):
        return test(x)
    if isinstance(x, Listed):
        return x.lookup(g, test(x.values))
    held = _held_by_input(op)
    if held is _Holds.ANYTHING:
        raise Unsupported("the operators before it may make such a value, which is not tracked")
    if held is not (_Holds.VOIDS if is_nan else _Holds.MASKS) or not (is_nan or signs[0]):
        return spread(g, np.zeros((), bool), x.shape)
    if not op.careful:
        raise Imprecise("fixed point does not tell a deep mask from an infinite one")
    if not is_nan:
        excess = floating.add(g, x, np.array(floating.FLOAT32_END)).ints
        return each(g, g.less, excess, 1, span=(0, 1))
    if not isinstance(x, Floating) or x.void is None:
        raise Unsupported("it does not follow its softmax directly")
    return layout.broadcast(g, x.void, x.shape)
