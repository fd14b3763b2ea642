"""Operators that normalise the last axis."""

from dataclasses import replace
from functools import cache

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._functions import FLOAT32
from tessera._layers import Unsupported
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._activations import knots_of, look_up_16
from tessera.importers.tflite._fixed import INT16, ONE
from tessera.importers.tflite._grids import prescribed
from tessera.importers.tflite._rules import BYTES, QUANTIZED, TfliteCall, rule
from tessera.ops import Graph, Tensor

_SUM_BITS = 12  # integer bits of a sum of exponentials


def gaps(g: Graph, x: Tensor, widest: int) -> Tensor:
    """How far each element lies below the greatest of its row."""
    return g.clamp(g.sub(g.reduce(x, "max", -1), x), 0, widest)  # a bound


def _exponentials(op: TfliteCall, beta: float) -> tuple[Array, Array]:
    """For each gap of 8 bits: the exponent in Q5, and its exponential in Q0, or 0 if far out."""
    multiplier, exponent = map(int, _fixed.split(min(beta * op.slot().scale * 2**26, ONE)))
    count = min((31 << 26) >> max(exponent, 0), 255) + 1
    g = Graph()
    powers = replace(op, g=g).multiply(-np.arange(count), multiplier, exponent)
    g.output("powers", g.pad(powers, [(0, 256 - count)], -(31 << 26)))
    g.output("values", g.pad(_fixed.Word(g).exp_of_negative(powers, 5), [(0, 256 - count)]))
    exponents, values = _fixed.compute(g)
    return exponents.astype(np.int32), values.astype(np.int32)


def _sum(g: Graph, gap: Tensor, exponentials: Array) -> Tensor:
    """The row's sum in Q12. The greatest element alone gives 1."""
    terms = (exponentials.astype(np.int64) + (1 << _SUM_BITS - 1)) >> _SUM_BITS
    total = g.reduce(g.table(gap, terms.astype(np.int32)), "sum", -1)
    return g.clamp(total, 1 << 31 - _SUM_BITS, ONE)


def _softmax_8(op: TfliteCall) -> Tensor:
    g, bounds = op.g, dtype_range(op.out.dtype)
    _, exponentials = _exponentials(op, op.option("Beta"))
    gap = gaps(g, op.x(), 255)
    share, bits = _fixed.reciprocal(g, _sum(g, gap, exponentials))
    # A sum of `bits` bits is 2^(bits - 20) or more, and the output counts 2^-8 or 2^-16.
    shift = g.add(bits, 31 - 20 - (bounds[1] - bounds[0]).bit_length())
    product = _fixed.times(g, g.table(gap, exponentials), share)
    return _fixed.halve(g, product, shift, y_zero=bounds[0], clamp=bounds, dtype=op.out.dtype)


@cache
def _knots_16() -> tuple[Array, Array]:
    """exp on [-10, 0], and 1 / (1 + x) on [0, 1]."""
    one, fraction = np.float32(1), (2 / 65535, 0)
    return (
        knots_of(FLOAT32.exp, (10 / 65535, INT16[1]), fraction),
        knots_of(lambda x: one / (one + x), (1 / 65535, INT16[0]), fraction),
    )


def _softmax_16(op: TfliteCall) -> Tensor:
    g, x, (exp, inverse) = op.g, op.x(), _knots_16()
    # An attention mask can stretch the scale to 1e33. From 2^16 on, any gap is past the table.
    real = min(op.slot().scale * op.option("Beta") / (10 / 65535), 2.0**16)
    power = op.scale(g.sub(x, g.reduce(x, "max", -1)), real, y_zero=INT16[1], clamp=INT16)
    exponentials = look_up_16(g, power, exp)
    total = g.clamp(g.reduce(exponentials, "sum", -1), 1, ONE)
    bits = g.bit_length(total)
    mantissa = g.rescale(total, 1 << 17, bits, y_zero=-(3 << 15), clamp=INT16)
    share = look_up_16(g, mantissa, inverse)
    return g.rescale(exponentials, share, g.sub(bits, 1), clamp=(0, INT16[1]), dtype=op.out.dtype)


@rule("SOFTMAX", types=QUANTIZED, note="also int8 to int16, and float32 as the last operator")
def softmax(op: TfliteCall) -> Tensor:
    if op.out.dtype not in QUANTIZED:
        raise Unsupported(f"its result is {op.out.dtype}")
    if not op.option("Beta") >= 0:
        raise Unsupported(f"its beta is {op.option('Beta')}")
    if op.slot().dtype == "uint8":  # LiteRT does not look at the result's scale
        return _softmax_8(op)
    if op.slot().dtype == "int16":
        return prescribed(op, _softmax_16(op), 2.0**-15, 0)
    low, high = dtype_range(op.out.dtype)
    return prescribed(op, _softmax_8(op), 1 / (high - low + 1), low)


@rule("LOG_SOFTMAX", types=BYTES)
def log_softmax(op: TfliteCall) -> Tensor:
    g, bounds = op.g, dtype_range(op.out.dtype)
    exponents, exponentials = _exponentials(op, 1.0)
    gap = gaps(g, op.x(), 255)
    # Sixteen below the greatest is the least output, and no sum reaches e^9.
    logarithm = g.clamp(_fixed.log_of_sum(g, _sum(g, gap, exponentials)), -(1 << 26), 9 << 26)
    result = g.sub(g.table(gap, np.maximum(exponents, -(17 << 26))), logarithm)
    result = _fixed.halve(g, result, 22, y_zero=bounds[1], clamp=bounds, dtype=op.out.dtype)
    return prescribed(op, result, 1 / 16, bounds[1])


@rule("L2_NORMALIZATION", types=BYTES)
def l2_normalization(op: TfliteCall) -> Tensor:
    g, dtype = op.g, op.out.dtype
    x = g.sub(op.x(), op.slot().zero)
    energy = g.clamp(g.reduce(g.mul(x, x), "sum", -1), 0, ONE)
    multiplier, shift = _fixed.inverse_root(g, energy)
    # The output counts 1/128: uint8 raises the operand by that much, and int8 the exponent.
    x, shift, zero = (g.mul(x, 128), shift, 128) if dtype == "uint8" else (x, g.sub(shift, 7), 0)
    bounds = dtype_range(dtype)
    result = g.rescale(
        x, multiplier, shift, rounding=op.rounding, y_zero=zero, clamp=bounds, dtype=dtype
    )
    # TFLite Micro does not look at the result's scale.
    return prescribed(op, result, 1 / 128, zero) if dtype == "uint8" else result
