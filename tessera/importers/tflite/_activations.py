"""Functions of one quantised tensor. With 8 bits, each is one table.

The `float_` functions round to float32 after each operation, in the order of TFLite's kernels.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32 as f32

from tessera._arrays import Array, dtype_range
from tessera._functions import FLOAT32
from tessera.importers.tflite import _fixed, _sigmoid
from tessera.importers.tflite._grids import prescribed
from tessera.importers.tflite._rules import (
    BYTES,
    NUMBERS,
    QUANTIZED,
    TfliteCall,
    dequantized_levels,
    levels,
    rule,
    saturate,
)
from tessera.ops import Graph, Tensor

Function = Callable[[Array], Array]
_KNOTS = 512

RELU_BOUNDS = {
    "RELU": (0.0, None),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def float_rsqrt(x: Array) -> Array:
    result: Array = f32(1) / np.sqrt(x)
    return result


def float_elu(x: Array) -> Array:
    return np.where(x < 0, FLOAT32.exp(x) - f32(1), x)


def float_gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        return np.asarray(f32(0.5) * x * (f32(1) + FLOAT32.cubic_tanh(x)))
    return np.asarray(f32(0.5) * x * FLOAT32.named("erfc", x * f32(-0.7071067811865476)))


def float_hard_swish(x: Array) -> Array:
    result: Array = x * np.clip(x + f32(3), f32(0), f32(6)) / f32(6)
    return result


def knots_of(function: Function, source: tuple[float, int], result: tuple[float, int]) -> Array:
    """TFLite's 513 samples of a function between two int16 grids, each a (scale, zero point).

    A sample is moved by half the error that interpolation makes in the middle of its segment.
    """
    low, high = (f32(source[0]) * f32(limit - source[1]) for limit in _fixed.INT16)
    least, most = (f32(result[0]) * f32(limit - result[1]) for limit in _fixed.INT16)
    step, gain = (high - low) / f32(_KNOTS), f32(65536) / (most - least)
    points = low + np.arange(_KNOTS + 1, dtype=np.float32) * step

    def sample(at: Array) -> Array:
        return np.clip(np.nan_to_num(function(at) * gain), f32(-(2**30)), f32(2**30))

    values = sample(points)
    rounded = _fixed.nearest(values[:-1])
    error = _fixed.nearest((values[1:] + rounded) / f32(2)) - _fixed.nearest(
        sample(points[:-1] + step / f32(2))
    )
    samples = np.append(
        rounded - _fixed.nearest(error / f32(2)), _fixed.nearest(sample(np.array([high])))
    )
    return np.asarray(np.clip(samples, *_fixed.INT16), np.int16)


def _ratio(op: TfliteCall, precision: Any, factor: float = 1.0) -> Any:
    return precision(op.slot().scale) * precision(factor) / precision(op.out.scale)


@rule(*RELU_BOUNDS, types=NUMBERS)
def relu(op: TfliteCall) -> Tensor:
    bounds = op.bounds_of(*RELU_BOUNDS[op.kind])
    if not op.out.quantized:
        return op.g.clamp(op.x(), *bounds, dtype=op.out.dtype)
    real, zero = _ratio(op, op.versioned_precision()), op.slot().zero
    if op.kind == "RELU6" and op.out.dtype != "uint8":  # TFLite Micro stays on the input's grid
        six = zero + int(_fixed.nearest(min(f32(6) / f32(op.slot().scale), f32(1 << 16))))
        return op.g.clamp(op.x(), zero, min(six, dtype_range(op.out.dtype)[1]), dtype=op.out.dtype)
    return op.each(lambda op, x: op.scale(x, real, x_zero=zero, **op.onto_output(bounds)))


@rule("ABS", types=NUMBERS)
def absolute(op: TfliteCall) -> Tensor:
    if not op.out.quantized:
        return op.g.abs(op.x())
    real, zero = _ratio(op, op.versioned_precision()), op.slot().zero
    return op.each(lambda op, x: op.scale(op.g.abs(op.g.sub(x, zero)), real, **op.onto_output()))


@rule("LEAKY_RELU", types=QUANTIZED)
def leaky_relu(op: TfliteCall) -> Tensor:
    # TFLite Micro's published int16 goldens come from float32 ratios.
    precision = op.versioned_precision(f32 if op.out.dtype == "int16" else np.float64)
    zero = op.slot().zero

    def function(op: TfliteCall, x: Tensor) -> Tensor:
        below, above = (
            op.scale(x, _ratio(op, precision, slope), x_zero=zero, **op.onto_output())
            for slope in (op.option("Alpha"), 1.0)
        )
        return op.g.select(op.g.less(x, zero), below, above, dtype=op.out.dtype)

    return op.each(function)


@rule("PRELU", types=QUANTIZED)
def prelu(op: TfliteCall) -> Tensor:
    g, x, zero, alpha = op.g, op.x(), op.slot().zero, op.slot(1)
    multiplier, exponent = _fixed.split(_ratio(op, op.precision, alpha.scale))
    if isinstance(slopes := op.value(1), Tensor):
        product = g.mul(g.sub(x, zero), g.sub(slopes, alpha.zero))
        below = op.multiply(product, multiplier, exponent, **op.onto_output())
    else:
        multiplier = multiplier * (slopes.astype(np.int64) - alpha.zero)
        below = op.multiply(x, multiplier, exponent, x_zero=zero, **op.onto_output())
    above = op.scale(x, _ratio(op, op.precision), x_zero=zero, **op.onto_output())
    return g.select(g.less(x, zero), below, above, dtype=op.out.dtype)


def _short(real: Any) -> tuple[int, int]:
    multiplier, exponent = map(int, _fixed.split(real))
    return min((multiplier + (1 << 15)) >> 16, 0x7FFF), exponent


@rule("HARD_SWISH", types=BYTES)
def hard_swish(op: TfliteCall) -> Tensor:
    precision = op.versioned_precision(f32)
    fine = precision(f32(op.slot().scale) / f32(128))
    to_output, output_exponent = _short(fine / precision(op.out.scale))
    to_gate, gate_exponent = _short(fine / precision(3 / 32768))

    def function(op: TfliteCall, x: Tensor) -> Tensor:
        """x times a gate that rises from 0 to 1 over [-3, 3], both in 16 bits."""
        g = op.g
        x = g.rescale(x, 128, 0, x_zero=op.slot().zero)
        gate = g.rescale(x, 1 << min(max(gate_exponent - 1, 0), 16), 0, clamp=_fixed.INT16)
        gate = g.mul(g.rescale(gate, to_gate, 15), 2 if gate_exponent > 0 else 1)
        gate = _fixed.halve(g, gate, max(-gate_exponent, 0), clamp=_fixed.INT16)
        gate = g.rescale(gate, 1, 1, rounding="floor", x_zero=-32768)
        product = g.rescale(gate, g.rescale(x, to_output, 15), 15, rounding="trunc")
        product = g.shift_left(product, min(max(output_exponent, 0), 16))
        return _fixed.halve(g, product, max(-output_exponent, 0), **op.onto_output())

    return op.each(function)


@rule("RSQRT", types=("int8", "int16"), note="a negative operand counts as 0")
def rsqrt(op: TfliteCall) -> Tensor:
    headroom, precision = 20, op.versioned_precision()
    real = 1 / np.float64(np.sqrt(precision(op.slot().scale)) * precision(op.out.scale))
    multiplier, exponent = _fixed.split(real)
    exponent = np.maximum(exponent - headroom, -31)

    def function(op: TfliteCall, x: Tensor) -> Tensor:
        x = op.g.sub(x, op.slot().zero)
        root, shift = _fixed.inverse_root(op.g, x)
        root = op.g.rescale(1, root, op.g.sub(shift, headroom), rounding=op.rounding)
        result = op.multiply(root, multiplier, exponent, **op.onto_output())
        largest = dtype_range(op.out.dtype)[1]
        return op.g.select(op.g.less(0, x), result, largest, dtype=op.out.dtype)

    return op.each(function)


def look_up_16(g: Graph, x: Tensor, knots: Array, dtype: str | None = None) -> Tensor:
    """An int16 function from the samples of `knots_of`."""
    bounds = int(knots.min()), int(knots.max())
    return g.rescale(_fixed.interpolate(g, x, knots, 7), 1, 7, clamp=bounds, dtype=dtype)


def _sampled(op: TfliteCall, function: Function) -> Tensor:
    source, out = op.slot(), op.out
    if source.dtype in BYTES:
        gain = f32(1) / f32(out.scale)
        return op.lookup(saturate(function(dequantized_levels(source)) * gain, out))
    knots = knots_of(function, (source.scale, source.zero), (out.scale, out.zero))
    return look_up_16(op.g, op.x(), knots, out.dtype)


@rule("ELU", types=("int8",))
def elu(op: TfliteCall) -> Tensor:
    return _sampled(op, float_elu)


@rule("EXP", types=QUANTIZED)
def exp(op: TfliteCall) -> Tensor:
    return _sampled(op, FLOAT32.exp)


@rule("LOG", types=QUANTIZED, note="an operand of 0 or less gives the least result")
def log(op: TfliteCall) -> Tensor:
    least = f32(dtype_range(op.out.dtype)[0] - op.out.zero) * f32(op.out.scale)
    return _sampled(op, lambda x: np.where(x > 0, FLOAT32.log(x), least))


@rule("GELU", types=QUANTIZED, note="exact and approximate")
def gelu(op: TfliteCall) -> Tensor:
    return _sampled(op, functools.partial(float_gelu, approximate=op.option("Approximate")))


@rule("SQRT", types=("int8", "int16"), note="a negative operand counts as 0")
def sqrt(op: TfliteCall) -> Tensor:
    roots = np.sqrt(np.maximum(dequantized_levels(op.slot()), 0))
    return op.lookup(saturate(np.trunc(roots / f32(op.out.scale)), op.out))


def _sigmoid_8(op: TfliteCall) -> Tensor:
    """gemmlowp's functions of Q4. The output's scale is fixed by the format."""
    is_tanh = op.kind == "TANH"
    multiplier, exponent = map(int, _fixed.split(op.slot().scale * 2**27))
    radius = (15 << 27) >> max(exponent, 0)
    centered = levels("int8") - op.slot().zero

    def function(op: TfliteCall, _: Tensor) -> Tensor:
        x = op.multiply(np.clip(centered, -radius, radius), multiplier, exponent)
        word = _fixed.Word(op.g)
        if is_tanh:
            return _fixed.halve(op.g, word.tanh(x, 4), 24, clamp=(-128, 127))
        return _fixed.halve(op.g, word.logistic(x, 4), 23, y_zero=-128, clamp=(-128, 127))

    entries = op.tabulate(function)
    return op.lookup(np.select([centered <= -radius, centered >= radius], [-128, 127], entries))


@rule("LOGISTIC", "TANH", types=QUANTIZED)
def sigmoid(op: TfliteCall) -> Tensor:
    is_tanh = op.kind == "TANH"
    if op.slot().dtype == "uint8":
        return _sampled(op, FLOAT32.tanh if is_tanh else FLOAT32.sigmoid)
    if op.slot().dtype == "int8":  # TFLite Micro checks only the logistic's zero point
        is_checked = not is_tanh and op.out.zero != -128
        return prescribed(op, _sigmoid_8(op), 1 / 256, -128) if is_checked else _sigmoid_8(op)
    function = _sigmoid.tanh if is_tanh else _sigmoid.logistic
    result = function(op.g, op.centered(), *_sigmoid.gain(op.slot().scale, is_tanh))
    return prescribed(op, result, 2.0**-15, 0)
