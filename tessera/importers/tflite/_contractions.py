"""Convolutions and matrix products."""

import math

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera.importers.tflite._reader import Slot, malformed
from tessera.importers.tflite._rules import QUANTIZED, Integers, TfliteCall, rule
from tessera.ops import Tensor

_WEIGHTS = "int4 or 8-bit weights, per tensor or per channel"


def _transposed(op: TfliteCall, value: Integers, axes: tuple[int, ...]) -> Integers:
    return op.g.transpose(value, axes) if isinstance(value, Tensor) else value.transpose(axes)


def _swapped(op: TfliteCall, value: Integers) -> Integers:
    rank = len(value.shape)
    return _transposed(op, value, (*range(rank - 2), rank - 1, rank - 2))


def _weights(op: TfliteCall, rank: int) -> Integers:
    weights = op.value(1)
    if len(weights.shape) != rank:
        raise malformed(f'the weights "{op.slot(1).name}" have the shape {list(weights.shape)}')
    return weights


def _zero(weights: Slot) -> int:
    if np.any(weights.zeros != weights.zero):
        raise Unsupported("its weights have a zero point for each channel")
    return weights.zero


def _bias(op: TfliteCall, index: int) -> Integers | None:
    if not op.has(index):
        return None
    bias = op.value(index)
    if isinstance(bias, Tensor):
        return bias if len(bias.shape) == 1 else op.g.reshape(bias, (-1,))
    return bias.ravel()


def ratio(x: Slot, weights: Slot, out_scale: float) -> Array:
    """What takes a sum of products to the output's scale, for each channel."""
    if not weights.scales.size:
        raise Unsupported("its weights have no scale")
    if x.dtype == "uint8" and weights.scales.size == 1:
        return (np.float32(x.scale) * weights.scales).astype(np.float64) / out_scale
    return x.scale * weights.scales.astype(np.float64) / out_scale


def _finish(op: TfliteCall, sums: Tensor, real: Array, wide: bool) -> Tensor:
    if op.out.dtype not in (*QUANTIZED, "int32"):
        raise Unsupported(f"its result is {op.out.dtype}")
    if real.size not in (1, sums.shape[-1]):
        raise malformed(f'"{op.out.name}" has {sums.shape[-1]} channels and {real.size} scales')
    return (op.scale_wide if wide else op.scale)(sums, real, **op.onto_output())


def _is_wide(op: TfliteCall, data: int, bias: int) -> bool:
    """Whether TFLite sums in 64 bits, as it does for int16 unless the bias is int32."""
    return op.slot(data).dtype == "int16" and not (op.has(bias) and op.slot(bias).dtype == "int32")


def _convolve(op: TfliteCall, weights: Integers) -> Tensor:
    x, source = op.x(), op.slot()
    if len(x.shape) != 4 or not weights.shape[3] or x.shape[3] % weights.shape[3]:
        raise malformed(f'"{op.out.name}" convolves {list(x.shape)} by {list(weights.shape)}')
    sums = op.g.conv(
        x,
        weights,
        _bias(op, 2),
        stride=op.pair("Stride{}"),
        dilation=op.pair("Dilation{}Factor", 1),
        padding=op.padding,
        groups=x.shape[3] // weights.shape[3],
        x_zero=source.zero,
        w_zero=_zero(op.slot(1)),
    )
    real = ratio(source, op.slot(1), op.out.scale)
    return _finish(op, sums, real, _is_wide(op, 0, 2))


@rule("CONV_2D", types=QUANTIZED, note=f"{_WEIGHTS}; groups")
def conv(op: TfliteCall) -> Tensor:
    return _convolve(op, _weights(op, 4))


@rule("DEPTHWISE_CONV_2D", types=QUANTIZED, note=f"{_WEIGHTS}; any depth multiplier")
def depthwise_conv(op: TfliteCall) -> Tensor:
    return _convolve(op, _transposed(op, _weights(op, 4), (3, 1, 2, 0)))


@rule("TRANSPOSE_CONV", types=QUANTIZED, data=2, note=_WEIGHTS)
def transpose_conv(op: TfliteCall) -> Tensor:
    x, source, weights = op.x(2), op.slot(2), _weights(op, 4)
    strides, pads = op.pair("Stride{}"), []
    sides = op.result_shape(0)[1:3]
    for side, old, kernel, stride in zip(
        sides, x.shape[1:3], weights.shape[1:3], strides, strict=True
    ):
        # The padding is that of the forward convolution of the output.
        forward = (side + stride - (1 if op.padding == "same" else kernel)) // max(stride, 1)
        before = max((forward - 1) * stride + kernel - side, 0) // 2
        pads.append((before, (old - 1) * stride + kernel - before - side))
    sums = op.g.conv_transpose(
        x,
        weights,
        _bias(op, 3),
        stride=strides,
        padding=pads,
        x_zero=source.zero,
        w_zero=_zero(op.slot(1)),
    )
    real = ratio(source, op.slot(1), op.out.scale)
    return _finish(op, sums, real, _is_wide(op, 2, 3))


@rule("FULLY_CONNECTED", types=QUANTIZED, note=_WEIGHTS)
def fully_connected(op: TfliteCall) -> Tensor:
    if op.option("WeightsFormat"):
        raise Unsupported("its weights are shuffled for one CPU")
    x, weights = op.x(), _weights(op, 2)
    depth = weights.shape[1]
    keeps_axes = op.option("KeepNumDims") and x.shape[-1:] == (depth,)
    rows = (*x.shape[:-1], depth) if keeps_axes else (math.prod(x.shape) // max(depth, 1), depth)
    matrix = rows if len(rows) > 1 else (1, depth)
    sums = op.g.matmul(
        x if x.shape == matrix else op.g.reshape(x, matrix),
        _swapped(op, weights),
        _bias(op, 2),
        a_zero=op.slot().zero,
        b_zero=_zero(op.slot(1)),
    )
    real = ratio(op.slot(), op.slot(1), op.out.scale)
    result = _finish(op, sums, real, _is_wide(op, 0, 2))
    return result if len(rows) > 1 else op.g.reshape(result, (-1,))


@rule("BATCH_MATMUL", types=QUANTIZED, note="either operand may be transposed; batches broadcast")
def batch_matmul(op: TfliteCall) -> Tensor:
    a, b = (
        _swapped(op, op.value(index)) if op.option(flag) else op.value(index)
        for index, flag in enumerate(("AdjX", "AdjY"))
    )
    sums = op.g.matmul(a, b, a_zero=op.slot().zero, b_zero=_zero(op.slot(1)))
    if op.out.dtype == "int32":
        return sums
    real = ratio(op.slot(), op.slot(1), op.out.scale)
    return _finish(op, sums, real, _is_wide(op, 0, 2))
