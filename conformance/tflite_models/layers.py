"""Families with weights or windows."""

import math
from collections.abc import Sequence

import numpy as np

from conformance.tflite_models.draw import Draw, family
from conformance.tflite_models.writer import Operator, Tensor, constant

SIGNED = "int8 int16"


def weights_of(d: Draw, shape: Sequence[int], axis: int = 0, per_channel: bool = True) -> Tensor:
    if d.dtype == "uint8":
        return d.filled(d.tensor(shape, 2))
    dtype = d.pick(*["int8"] * 4, "int4") if d.dtype == "int8" and "CONV_2D" in d.kind else "int8"
    top = 7 if dtype == "int4" else 127
    scales = d.integers(300_000, 10**6, shape[axis] if per_channel else 1) / 10**6 / top
    return constant(d.integers(-top, top, shape), dtype, scales, axis=axis)


def bias_of(d: Draw, x: Tensor, weights: Tensor, count: int, dtypes: Sequence[str] = ()) -> Tensor:
    dtype = d.pick(*dtypes or ["int64"]) if d.dtype == "int16" else "int32"
    reach = 1 << (20 if d.dtype == "int16" else 12)
    scales = np.float32(x.scale) * np.asarray(weights.scale, np.float32)
    return constant(d.integers(-reach, reach - 1, count), dtype, scales)


def _result(d: Draw, shape: Sequence[int], depth: int) -> Tensor:
    return d.tensor(shape, 8 * math.sqrt(depth) * d.spread(0.3, 3))


def _window(d: Draw, dilates: bool) -> tuple[list[int], list[int], list[int], dict[str, int]]:
    """The input's sides, the kernel's and the output's, and the options."""
    valid = d.flag()
    options, sides, kernel, out = {"Padding": int(valid)}, [], [], []
    for axis in "HW":
        size, stride, dilation = d.between(1, 4), d.between(1, 3), d.pick(1, 1, 2, 3)
        if not dilates:
            dilation = 1
        reach = (size - 1) * dilation + 1
        side = d.between(reach if valid else 1, reach + 8)
        sides.append(side)
        kernel.append(size)
        out.append((side - (reach if valid else 1)) // stride + 1)
        options[f"Stride{axis}"] = stride
        if dilates:
            options[f"Dilation{axis}Factor"] = dilation
    return sides, kernel, out, options | d.activation()


@family("CONV_2D", SIGNED, "uint8")
def conv(d: Draw) -> Operator:
    sides, kernel, out, options = _window(d, dilates=True)
    batch, groups, depth = d.between(1, 2), d.pick(1, 1, 2), d.between(1, 9)
    x, count = d.tensor((batch, *sides, depth * groups), 8), groups * d.between(1, 9)
    weights = weights_of(d, (count, *kernel, depth), per_channel=d.pick(True, True, False))
    bias = bias_of(d, x, weights, count, ("int64", "int32"))
    y = _result(d, (batch, *out, count), depth * math.prod(kernel))
    return d.operator(
        [x, weights, d.pick(bias, bias, None) if d.dtype != "uint8" else bias],
        y,
        "Conv2D",
        **options,
    )


@family("DEPTHWISE_CONV_2D", SIGNED, "uint8")
def depthwise(d: Draw) -> Operator:
    sides, kernel, out, options = _window(d, dilates=True)
    batch, depth, multiplier = d.between(1, 2), d.between(1, 9), d.pick(1, 1, 2, 3)
    x, count = d.tensor((batch, *sides, depth), 8), depth * multiplier
    weights = weights_of(d, (1, *kernel, count), 3, d.pick(True, True, False))
    bias = bias_of(d, x, weights, count)
    y = _result(d, (batch, *out, count), math.prod(kernel))
    inputs = [x, weights, bias][: d.pick(3, 3, 2)]
    return d.operator(inputs, y, "DepthwiseConv2D", DepthMultiplier=multiplier, **options)


@family("TRANSPOSE_CONV", SIGNED, "uint8")
def transpose_conv(d: Draw) -> Operator:
    out, kernel, sides, options = _window(d, dilates=False)
    batch, depth, count = d.between(1, 2), d.between(1, 9), d.between(1, 9)
    x, weights = d.tensor((batch, *sides, depth), 8), weights_of(d, (count, *kernel, depth))
    y = _result(d, (batch, *out, count), depth)
    inputs = [constant(y.shape), weights, x, bias_of(d, x, weights, count)][: d.pick(4, 4, 3)]
    return d.operator(inputs, y, "TransposeConv", **options)


@family("FULLY_CONNECTED", SIGNED, "uint8")
def fully_connected(d: Draw) -> Operator:
    leading, depth, count, keeps = d.shape(1, 3), d.between(1, 40), d.between(1, 40), d.flag()
    x, weights = d.tensor((*leading, depth), 8), weights_of(d, (count, depth), 0, d.flag())
    bias = bias_of(d, x, weights, count, ("int64", "int32"))
    y = _result(d, (*leading, count) if keeps else (math.prod(leading), count), depth)
    inputs = [x, weights, d.pick(bias, bias, None)]
    return d.operator(inputs, y, "FullyConnected", KeepNumDims=keeps, **d.activation())


@family("BATCH_MATMUL", SIGNED)
def batch_matmul(d: Draw) -> Operator:
    leading, (m, k, n) = d.shape(1, 3, 3), d.shape(3, 3, 14)
    flips, thin = (d.flag(), d.flag()), d.pick(leading, d.thinned(leading), ())
    first, second = d.pick((leading, thin), (thin, leading))
    a = d.tensor((*first, *((k, m) if flips[0] else (m, k))), 8)
    b = d.tensor((*second, *((n, k) if flips[1] else (k, n))), 2)
    y = _result(d, (*leading, m, n), k)
    inputs = [a, d.filled(b) if d.flag() else b]
    return d.operator(inputs, y, "BatchMatMul", AdjX=flips[0], AdjY=flips[1])


@family("AVERAGE_POOL_2D MAX_POOL_2D", SIGNED, "uint8")
def pool(d: Draw) -> Operator:
    sides, (height, width), out, options = _window(d, dilates=False)
    batch, depth = d.between(1, 2), d.between(1, 9)
    x = d.tensor((batch, *sides, depth))
    y = d.like(x, (batch, *out, depth))
    return d.operator([x], y, "Pool2D", FilterHeight=height, FilterWidth=width, **options)


@family("RESIZE_BILINEAR", "int8", "int16 uint8")
@family("RESIZE_NEAREST_NEIGHBOR", SIGNED, "uint8")
def resize(d: Draw) -> Operator:
    x = d.tensor((d.between(1, 2), *d.shape(2, 2, 14), d.between(1, 4)))
    corners, centers = d.pick((False, False), (True, False), (False, True))
    size = d.shape(2, 2, 30)
    if d.dtype == "uint8" and d.kind == "RESIZE_BILINEAR":  # float32 is exact on these sizes
        shared = 1 if corners else 0
        size = tuple((side - shared) * d.pick(1, 2, 4) + shared for side in x.shape[1:3])
    y = d.like(x, (x.shape[0], *size, x.shape[3]))
    table = d.kind.title().replace("_", "")
    return d.operator([x, constant(size)], y, table, AlignCorners=corners, HalfPixelCenters=centers)
