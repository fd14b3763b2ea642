"""Elementwise arithmetic, comparison and change of type."""

import functools
from typing import Any

import numpy as np

from tessera._arrays import dtype_range
from tessera._layers import Unsupported
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._rules import BYTES, NUMBERS, PLAIN, QUANTIZED, TfliteCall, rule
from tessera.ops import Tensor

_NEGATED = ("NOT_EQUAL", "LESS_EQUAL", "GREATER_EQUAL")  # each is the opposite of equal or less
_VAST_SCALE = 2.0**40  # from here on, steps of 2^-8 would pass 64 bits
_SHIFTED = (*BYTES, "int16", "uint16", "int32", "uint32")


def _aligned(op: TfliteCall, left: int, unit: float, precision: Any = float) -> list[Tensor]:
    """The operands less their zero points, in steps of `unit / 2^left`."""
    slots = [op.slot(index) for index in range(len(op.values))]
    return [
        op.scale(op.x(index), precision(slot.scale) / unit, left=left, x_zero=slot.zero)
        for index, slot in enumerate(slots)
    ]


def _unit(op: TfliteCall) -> float:
    return 2 * max(op.slot(index).scale for index in range(len(op.values)))


def _plain(op: TfliteCall, result: Tensor) -> Tensor:
    return op.g.clamp(result, *op.bounds(), dtype=op.out.dtype)


@rule("ADD", "SUB", "ADD_N", types=NUMBERS)
def add(op: TfliteCall) -> Tensor:
    if op.kind != "ADD_N" and len(op.values) != 2:
        raise ValueError(f"it takes 2 operands, not {len(op.values)}")
    combine = op.g.sub if op.kind == "SUB" else op.g.add
    if not op.out.quantized:
        total = functools.reduce(combine, map(op.x, range(len(op.values))))
        # TFLite Micro's int32 ADD has no activation.
        return total if (op.kind, op.out.dtype) == ("ADD", "int32") else _plain(op, total)
    left = 15 if op.out.dtype == "int16" else 20
    varies = op.kind == "SUB" and op.out.dtype != "uint8"
    unit, precision = _unit(op), op.versioned_precision() if varies else float
    total = functools.reduce(combine, _aligned(op, left, unit, precision))
    # TFLite Micro's ADD_N subtracts the zero point once more than it has operands.
    extra = op.slot().zero << left - 1 if op.kind == "ADD_N" else 0
    real = precision(unit) / (2**left * precision(op.out.scale))
    return op.scale(total, real, x_zero=extra, **op.onto_output())


@rule("MUL", types=NUMBERS)
def mul(op: TfliteCall) -> Tensor:
    if not op.out.quantized:
        return _plain(op, op.g.mul(op.x(0), op.x(1)))
    a, b, out = (op.precision(slot.scale) for slot in (op.slot(0), op.slot(1), op.out))
    return op.scale(op.g.mul(op.centered(0), op.centered(1)), a * b / out, **op.onto_output())


@rule("SQUARED_DIFFERENCE", types=(*QUANTIZED, "int32"))
def squared_difference(op: TfliteCall) -> Tensor:
    if not op.out.quantized:
        reach = 1 << 16  # its square saturates an int32
        gap = op.g.clamp(op.g.sub(op.x(0), op.x(1)), -reach, reach)
        return _plain(op, op.g.mul(gap, gap))
    left = 0 if op.out.dtype == "int16" else 7
    unit = _unit(op)
    gap = op.g.sub(*_aligned(op, left, unit))
    real = unit * unit / (4**left * op.out.scale)
    return op.scale(op.g.mul(gap, gap), real, **op.onto_output())


@rule("NEG", types=("int8", "int16", *PLAIN))
def negate(op: TfliteCall) -> Tensor:
    if op.slot().zero or op.out.zero:
        raise Unsupported("it has a zero point, which TFLite's kernel ignores")
    return _plain(op, op.g.sub(0, op.x()))


@rule("SIGN", types=PLAIN)
def sign(op: TfliteCall) -> Tensor:
    return op.g.clamp(op.x(), -1, 1, dtype=op.out.dtype)


def _quotient(op: TfliteCall, rounding: str) -> Tensor:
    """A computed divisor is made positive, since its range must exclude 0."""
    g, a, b = op.g, op.x(0), op.value(1)
    if not isinstance(b, Tensor) and np.all(b > 0):
        return g.div(a, b, rounding=rounding)
    return g.div(g.mul(a, g.clamp(b, -1, 1)), g.max(g.abs(b), 1), rounding=rounding)


@rule("FLOOR_DIV", types=NUMBERS, note="a divisor of 0 gives 0")
def floor_div(op: TfliteCall) -> Tensor:
    return _plain(op, _quotient(op, "floor"))


@rule("FLOOR_MOD", types=NUMBERS, note="a divisor of 0 gives the dividend")
def floor_mod(op: TfliteCall) -> Tensor:
    return _plain(op, op.g.sub(op.x(0), op.g.mul(_quotient(op, "floor"), op.x(1))))


@rule("DIV", types=(*QUANTIZED, "int32"), note="a divisor of 0 gives 0")
def div(op: TfliteCall) -> Tensor:
    if not op.out.quantized:
        return _plain(op, _quotient(op, "trunc"))
    g, divisor = op.g, op.centered(1)
    dividend = g.mul(op.centered(0), g.clamp(divisor, -1, 1))
    inverse, divisor_bits = _fixed.reciprocal(g, g.max(g.abs(divisor), 1))
    # The dividend is shifted up until only its sign bit is spare.
    bits = g.bit_length(g.add(dividend, g.less(dividend, 0)))
    raised = g.rescale(dividend, 1 << 31, bits, clamp=_fixed.INT32)  # a bound
    quotient = _fixed.times(g, raised, inverse)
    a, b, out = map(op.versioned_precision(), (op.slot(0).scale, op.slot(1).scale, op.out.scale))
    multiplier, exponent = _fixed.split(a / (b * out))
    right = g.clamp(g.sub(g.add(divisor_bits, 30 - int(exponent)), bits), 0, 62)
    op.departures.append(
        "for a quotient far below one step TFLite shifts by more than 31 bits, which C leaves "
        "undefined; Tessera gives the zero point"
    )
    if op.rounding == "double":
        return _fixed.halve(g, _fixed.times(g, quotient, multiplier), right, **op.onto_output())
    # Past a shift of 62 the result is less than half a step, and only its sign can matter.
    factor = g.select(g.less(right, 32), multiplier, 1)
    shift = g.add(g.min(right, 31), 31)
    return g.rescale(quotient, factor, shift, rounding=op.rounding, **op.onto_output())


@rule("MAXIMUM", "MINIMUM", types=NUMBERS)
def extreme(op: TfliteCall) -> Tensor:
    choose = op.g.max if op.kind == "MAXIMUM" else op.g.min
    return choose(op.x(0), op.x(1), dtype=op.out.dtype)


@rule("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def compare(op: TfliteCall) -> Tensor:
    if op.slot().quantized:
        a, b = _aligned(op, 8, 1.0 if _unit(op) < _VAST_SCALE else _unit(op))
    else:
        a, b = op.x(0), op.x(1)
    if op.kind in ("GREATER", "LESS_EQUAL"):
        a, b = b, a
    result = op.g.equal(a, b) if op.kind in ("EQUAL", "NOT_EQUAL") else op.g.less(a, b)
    return op.g.equal(result, 0) if op.kind in _NEGATED else result


@rule("LOGICAL_AND", "LOGICAL_OR", types=("bool",))
def logical(op: TfliteCall) -> Tensor:
    return (op.g.min if op.kind == "LOGICAL_AND" else op.g.max)(op.x(0), op.x(1), dtype="bool")


@rule("LOGICAL_NOT", types=("bool",))
def logical_not(op: TfliteCall) -> Tensor:
    return op.g.equal(op.x(), 0)


@rule("BITWISE_XOR", types=(*_SHIFTED, "int64"))
def bitwise_xor(op: TfliteCall) -> Tensor:
    return op.g.bit_xor(op.x(0), op.x(1))


@rule("RIGHT_SHIFT", types=_SHIFTED)
def right_shift(op: TfliteCall) -> Tensor:
    count = op.g.clamp(op.x(1), 0, 8 * np.dtype(op.out.dtype).itemsize - 1)
    return op.g.rescale(op.x(0), 1, count, rounding="floor", dtype=op.out.dtype)


@rule("SELECT", "SELECT_V2", data=1)
def select(op: TfliteCall) -> Tensor:
    condition, rank = op.x(0), len(op.x(1).shape)
    if op.kind == "SELECT" and len(condition.shape) == 1 and rank > 1:  # it chooses whole rows
        condition = op.g.reshape(condition, condition.shape + (1,) * (rank - 1))
    return op.g.select(condition, op.x(1), op.x(2), dtype=op.out.dtype)


@rule("CAST", note="a narrowing cast keeps the low bits")
def cast(op: TfliteCall) -> Tensor:
    g, x = op.g, op.x()
    low, high = dtype_range(op.out.dtype)
    least, most = dtype_range(op.slot().dtype)
    if low <= least and most <= high:
        return g.clamp(x, dtype=op.out.dtype)
    if op.out.dtype == "bool":
        return g.equal(g.equal(x, 0), 0)
    # `high` masks the bits below the sign, and the sign bit weighs `low`.
    return g.sub(g.bit_and(x, high), g.bit_and(x, -low), dtype=op.out.dtype)


@rule("QUANTIZE", types=(*QUANTIZED, "int32"), note="also from a float32 input or island")
def requantize(op: TfliteCall) -> Tensor:
    source, real = op.slot(), op.slot().scale / op.out.scale
    if op.out.dtype not in (*QUANTIZED, "int32"):
        raise Unsupported(f"its result is {op.out.dtype}")
    if source.dtype in BYTES and real == 1:
        low, high = dtype_range(source.dtype)
        shifted = np.arange(low, high + 1) - source.zero + op.out.zero
        return op.lookup(np.clip(shifted, *dtype_range(op.out.dtype)))
    return op.each(lambda op, x: op.scale(x, real, x_zero=source.zero, **op.onto_output()))
