"""Elementwise operators. Where TOSA calls a result unpredictable, each note says what it is."""

from typing import Any

import numpy as np

from tessera.importers.tosa import _schema
from tessera.importers.tosa._reader import BITS, range_of
from tessera.importers.tosa._rules import TosaCall, rule
from tessera.ops import Tensor

_SATURATES = "an overflow saturates"
_COUNT = "a count outside the type's width is clamped to it"
_DIRECT = {"MAXIMUM": "max", "MINIMUM": "min", "EQUAL": "equal"} | {
    f"{family}_{name}": f"bit_{name.lower()}"
    for family in ("BITWISE", "LOGICAL")
    for name in ("AND", "OR", "XOR")
}


@rule(*_DIRECT)
def _direct(op: TosaCall) -> Any:
    return getattr(op.g, _DIRECT[op.kind])(op.x(0), op.x(1), dtype=op.dtype)


@rule("ADD", "SUB", "ABS", note=_SATURATES)
def _saturating(op: TosaCall) -> Tensor:
    return op.saturated(getattr(op.g, op.kind.lower())(*op.values))


@rule("GREATER")
def _greater(op: TosaCall) -> Tensor:
    return op.g.less(op.x(1), op.x(0))


@rule("GREATER_EQUAL")
def _greater_equal(op: TosaCall) -> Tensor:
    return op.g.equal(op.g.less(op.x(0), op.x(1)), 0)


@rule("LOGICAL_NOT")
def _not(op: TosaCall) -> Tensor:
    return op.g.equal(op.x(), 0)


@rule("BITWISE_NOT")
def _invert(op: TosaCall) -> Tensor:
    return op.g.sub(-1, op.x(), dtype=op.dtype)


@rule("SELECT")
def _select(op: TosaCall) -> Tensor:
    return op.g.select(op.x(0), op.x(1), op.x(2), dtype=op.dtype)


@rule("CLZ")
def _leading_zeros(op: TosaCall) -> Tensor:
    g, x = op.g, op.x()
    return g.select(g.less(x, 0), 0, g.sub(BITS[op.out.dtype], g.bit_length(x)), dtype=op.dtype)


@rule("NEGATE", note=_SATURATES)
def _negate(op: TosaCall) -> Tensor:
    zeros: dict[str, Any] = {"x_zero": op.zero(1), "y_zero": op.zero(2)}
    return op.g.rescale(op.x(), -1, 0, clamp=range_of(op.out.dtype), dtype=op.dtype, **zeros)


@rule("MUL", note=f"wraps without a shift; with one, {_SATURATES}")
def _multiply(op: TosaCall) -> Tensor:
    (shift,) = op.ints(2, "shift")
    if not shift:
        return op.wrapped(op.g.mul(op.x(0), op.x(1)))
    if shift == 63:  # only 2^62, the greatest product, reaches a half
        return op.saturated(op.g.rescale(op.x(0), op.x(1), 62, rounding="floor", clamp=(0, 1)))
    return op.g.rescale(op.x(0), op.x(1), shift, clamp=range_of(op.out.dtype), dtype=op.dtype)


@rule("INTDIV", note=f"a zero divisor gives 0, and {_SATURATES}")
def _divide(op: TosaCall) -> Tensor:
    g, a, b = op.g, op.x(0), op.x(1)
    if b.value is not None and np.all(b.value > 0):
        return g.div(a, b, rounding="trunc", dtype=op.dtype)
    return op.saturated(g.div(g.mul(a, g.clamp(b, -1, 1)), g.max(g.abs(b), 1), rounding="trunc"))


def _count(op: TosaCall) -> Any:
    count, most = op.values[1], min(BITS[op.out.dtype] - 1, 62)
    return op.g.clamp(count, 0, most) if isinstance(count, Tensor) else np.clip(count, 0, most)


@rule("ARITHMETIC_RIGHT_SHIFT", note=_COUNT)
def _shift_right(op: TosaCall) -> Tensor:
    rounding = "half_up" if op.attributes["round"] else "floor"
    return op.g.rescale(op.x(), 1, _count(op), rounding=rounding, dtype=op.dtype)


@rule("LOGICAL_LEFT_SHIFT", note=_COUNT)
def _shift_left(op: TosaCall) -> Tensor:
    return op.wrapped(op.g.shift_left(op.x(), _count(op)))


@rule("LOGICAL_RIGHT_SHIFT", note=_COUNT)
def _shift_bits_right(op: TosaCall) -> Tensor:
    return op.wrapped(op.g.rescale(op.unsigned(), 1, _count(op), rounding="floor"))


@rule("CLAMP")
def _clamp(op: TosaCall) -> Tensor:
    x, width = op.x(), BITS[op.out.dtype] // 8
    low, high = (
        int.from_bytes(bytes(op.attributes[name][:width]), "little", signed=True)
        for name in ("min_val", "max_val")
    )
    if low > high or min(len(op.attributes[name]) for name in ("min_val", "max_val")) < width:
        raise ValueError("TOSA requires that it have two bounds of its type, in order")
    if x.op != "rescale" or not op.alone:
        return op.g.clamp(x, low, high, dtype=op.dtype)
    # A rescale that clamps for itself fuses with the contraction before it.
    least, most = (min(max(end, low), high) for end in (x.attributes.low, x.attributes.high))
    attributes = {**x.attributes.named(), "low": least, "high": most}
    return op.g.node("rescale", x.operands, attributes=attributes, dtype=op.dtype)


@rule("TABLE", note="int8, and int16 with interpolation")
def _table(op: TosaCall) -> Tensor:
    g, x, entries = op.g, op.x(), op.values[1]
    if op.slots[0].dtype == "int8":
        return g.table(x, entries, -128)
    segment, fraction = g.rescale(x, 1, 7, rounding="floor"), g.bit_and(x, 127)
    base = g.table(segment, entries, -256)
    slope = g.sub(g.table(segment, entries, -257), base)
    return g.add(g.mul(base, 128), g.mul(slope, fraction), dtype=op.dtype)


@rule("CAST", note="between bool and the integers")
def _cast(op: TosaCall) -> Tensor:
    if op.out.dtype == "bool":
        return op.g.equal(op.g.equal(op.x(), 0), 0)
    x = op.unsigned() if op.attributes["input_unsigned"] else op.x()
    return op.wrapped(x if isinstance(x, Tensor) else op.g.constant(x))


@rule("RESCALE", note=f"single and double rounding; inexact rounds ties to even; {_SATURATES}")
def _rescale(op: TosaCall) -> Tensor:
    g, given = op.g, op.attributes
    multiplier, shift = op.values[1:3]
    if multiplier.shape == shift.shape == (1,):
        multiplier, shift = (
            g.reshape(it, ()) if isinstance(it, Tensor) else it.reshape(()) for it in op.values[1:3]
        )
    if isinstance(shift, Tensor):
        shift = g.clamp(shift, 2, 62)
    x, x_zero, y_zero = op.x(), op.zero(3), op.zero(4)
    if given["input_unsigned"]:
        x, x_zero = op.unsigned(), x_zero % (1 << BITS[op.slots[0].dtype])
    rounding = _schema.ROUNDINGS[given["rounding_mode"]]
    options: dict[str, Any] = {"rounding": rounding, "x_zero": x_zero}
    if not given["output_unsigned"]:
        options |= {"y_zero": y_zero, "clamp": range_of(op.out.dtype), "dtype": op.dtype}
        return g.rescale(x, multiplier, shift, **options)
    size = 1 << BITS[op.out.dtype]
    options |= {"y_zero": y_zero % size, "clamp": (0, size - 1)}
    return op.wrapped(g.rescale(x, multiplier, shift, **options))
