"""Convolutions and matrix products."""

import math
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.sizes import need_fixed
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._reader import Slot
from tessera.importers.tflite._rules import QUANTIZED, Integers, TfliteCall, rule
from tessera.importers.tflite._schema import malformed, names
from tessera.ops import Tensor

_WEIGHTS = "int4 or 8-bit weights, per tensor or per channel"
_IGNORED_ZERO = "its weights have a zero point, which TFLite Micro ignores"
_SPARE_BITS = 8  # below the unit of a sum, where its terms have scales of their own


def _transposed(op: TfliteCall, value: Integers, axes: tuple[int, ...]) -> Integers:
    return op.g.transpose(value, axes) if isinstance(value, Tensor) else value.transpose(axes)


def _swapped(op: TfliteCall, value: Integers) -> Integers:
    rank = len(value.shape)
    return _transposed(op, value, (*range(rank - 2), rank - 1, rank - 2))


def _weights(op: TfliteCall, rank: int) -> Integers:
    weights = op.value(1)
    if isinstance(weights, np.ndarray) and set(weights.shape[:-rank]) == {1}:
        weights = weights.reshape(weights.shape[-rank:])  # TFLite Micro looks at the last axes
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


def ratio(x: Slot, weights: Slot, out_scale: float, precision: Any) -> Array:
    """What takes a sum of products to the output's scale, for each channel.

    `precision` is that of the product of scales, where the weights have only one.
    """
    if not weights.scales.size:
        raise Unsupported("its weights have no scale")
    precision = precision if weights.scales.size == 1 else np.float64
    product: Array = precision(x.scale) * weights.scales.astype(precision)
    return product.astype(np.float64) / out_scale


def _has_scales_along_its_axis(slot: Slot) -> bool:
    return 0 <= slot.axis < len(slot.shape) and slot.shape[slot.axis] == slot.scales.size


def _channel_ratio(op: TfliteCall, source: Slot, channels: int, precision: Any) -> Array:
    """As in TFLite, scales that are as many as the output channels are those channels'."""
    weights = op.slot(1)
    if weights.scales.size > 1 and weights.scales.size != channels:
        if _has_scales_along_its_axis(weights):
            raise Unsupported(f"its weights' scales lie along axis {weights.axis}, which is summed")
        raise malformed(f'"{op.out.name}" has {channels} channels and {weights.scales.size} scales')
    return ratio(
        source, weights, op.out.scale, np.float32 if source.dtype == "uint8" else precision
    )


def _finish(op: TfliteCall, sums: Tensor, real: Array, wide: bool) -> Tensor:
    if op.out.dtype not in (*QUANTIZED, "int32"):
        raise Unsupported(f"its result is {op.out.dtype}")
    return (op.scale_wide if wide else op.scale)(sums, real, **op.onto_output())


def _is_wide(op: TfliteCall, data: int, bias: int) -> bool:
    """Whether TFLite sums in 64 bits, as it does for int16 unless the bias has the type int32."""
    declared = names("TensorType")[op.option("QuantizedBiasType")].lower()
    bias_type = op.slot(bias).dtype if op.has(bias) else declared
    return op.slot(data).dtype == "int16" and bias_type != "int32"


def _finish_convolution(op: TfliteCall, sums: Tensor, data: int, bias: int) -> Tensor:
    source, wide = op.slot(data), _is_wide(op, data, bias)
    if source.dtype == "int16" and not wide and op.kind != "CONV_2D":
        op.departures.append("TFLite Micro reads the int32 bias of this 16x8 operator as int64")
    if source.dtype != "uint8" and op.slot(1).zero:
        op.departures.append(_IGNORED_ZERO)
    if source.dtype == "int16" and (source.zero or op.out.zero):
        op.departures.append("an int16 tensor has a zero point, which TFLite Micro ignores")
    return _finish(op, sums, _channel_ratio(op, source, sums.shape[-1], np.float64), wide)


def _convolve(op: TfliteCall, weights: Integers) -> Tensor:
    x, source = op.x(), op.slot()
    if len(x.shape) != 4 or not weights.shape[3] or x.shape[3] % weights.shape[3]:
        raise ValueError(f"it convolves {list(x.shape)} by {list(weights.shape)}")
    dilation = op.pair("Dilation{}Factor", 1)
    reaches = [(n - 1) * step + 1 for n, step in zip(weights.shape[1:3], dilation, strict=True)]
    x, padding = op.framed(x, reaches, source.zero)
    sums = op.g.conv(
        x,
        weights,
        _bias(op, 2),
        stride=op.pair("Stride{}"),
        dilation=dilation,
        padding=padding,
        groups=x.shape[3] // weights.shape[3],
        x_zero=source.zero,
        w_zero=_zero(op.slot(1)),
    )
    return _finish_convolution(op, sums, 0, 2)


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
        excess, cropped = ((count - 1) * stride + kernel - side for count in (forward, old))
        need_fixed(excess, cropped)
        before = max(excess, 0) // 2
        pads.append((before, cropped - before))
    sums = op.g.conv_transpose(
        x,
        weights,
        _bias(op, 3),
        stride=strides,
        padding=pads,
        x_zero=source.zero,
        w_zero=_zero(op.slot(1)),
    )
    return _finish_convolution(op, sums, 2, 3)


@rule("FULLY_CONNECTED", types=QUANTIZED, note=_WEIGHTS)
def fully_connected(op: TfliteCall) -> Tensor:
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
    if op.slot(1).scales.size > 1 and op.slot(1).zero:
        op.departures.append(_IGNORED_ZERO)
    real = _channel_ratio(op, op.slot(), sums.shape[-1], op.versioned_precision())
    result = _finish(op, sums, real, _is_wide(op, 0, 2))
    return result if len(rows) > 1 else op.g.reshape(result, (-1,))


def _scales_in_place(slot: Slot, is_swapped: bool) -> Array:
    """The scales of an operand of BATCH_MATMUL, along their axis of it once it is transposed."""
    if slot.scales.size <= 1:
        return np.array(slot.scale)
    if _has_scales_along_its_axis(slot):
        shape = [-1 if axis == slot.axis else 1 for axis in range(len(slot.shape))]
        scales = slot.scales.astype(np.float64).reshape(shape)
        scales = scales.swapaxes(-1, -2) if is_swapped else scales
        return scales.reshape(np.trim_zeros(np.array(scales.shape) - 1, "f") + 1)
    if slot.scales.size != slot.shape[-2 if is_swapped else -1]:
        raise malformed(f'"{slot.name}" has {slot.scales.size} scales, and no axis for them')
    return slot.scales.astype(np.float64)


def _matmul_by_channel(op: TfliteCall, operands: list[Integers], swapped: list[bool]) -> Tensor:
    """Scales along the summed axis cannot wait for the sum, so they weigh its terms."""
    op.departures.append(
        "an operand has a scale for each channel, and TFLite Micro uses the first for them all"
    )
    g, zeros, bits = op.g, [_zero(op.slot(index)) for index in (0, 1)], 0
    scales = [_scales_in_place(op.slot(index), swapped[index]) for index in (0, 1)]
    for index, summed in enumerate((-1, -2)):
        if scales[index].ndim >= -summed and scales[index].shape[summed] > 1:
            own = 30 - 8 * np.dtype(op.slot(index).dtype).itemsize
            unit, value = np.abs(scales[index]).max(), operands[index]
            shares = _fixed.nearest(scales[index] / unit * 2**own).astype(np.int32)
            if isinstance(value, Tensor):
                operands[index] = g.mul(g.sub(value, zeros[index]), shares)
            else:
                operands[index] = (value.astype(np.int32) - zeros[index]) * shares
            scales[index], zeros[index], bits = unit, 0, bits + own
    sums = g.matmul(operands[0], operands[1], a_zero=zeros[0], b_zero=zeros[1])
    real = scales[0] * scales[1] / op.out.scale
    if not bits:
        return _finish(op, sums, real, _is_wide(op, 0, 2))
    multiplier, exponent = _fixed.split(real)
    spare = min(_SPARE_BITS, 31 + int(exponent.min()))
    sums = _fixed.halve(g, sums, bits - spare)
    return op.multiply(sums, multiplier, exponent - spare, **op.onto_output())


@rule(
    "BATCH_MATMUL",
    types=QUANTIZED,
    note="either operand may be transposed, or have scales along any axis; batches broadcast",
)
def batch_matmul(op: TfliteCall) -> Tensor:
    swapped = [op.option("AdjX"), op.option("AdjY")]
    a, b = (_swapped(op, op.value(at)) if swapped[at] else op.value(at) for at in (0, 1))
    if op.out.dtype != "int32" and max(op.slot(0).scales.size, op.slot(1).scales.size) > 1:
        return _matmul_by_channel(op, [a, b], swapped)
    sums = op.g.matmul(a, b, a_zero=_zero(op.slot(0)), b_zero=_zero(op.slot(1)))
    if op.out.dtype == "int32":
        return sums
    real = _channel_ratio(op, op.slot(), sums.shape[-1], op.versioned_precision())
    return _finish(op, sums, real, _is_wide(op, 0, 2))
