"""Operators that ONNX and TOSA share and tessera-ops/1 lacks, built from those that it has."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera.ops import Graph, Tensor


def wrapped(g: Graph, x: Tensor, low: int, high: int, dtype: str) -> Tensor:
    """`x` modulo the size of `[low, high]`, which is a power of two."""
    if low == 0:
        return g.bit_and(x, high, dtype=dtype)
    return g.sub(g.bit_and(x, high), g.bit_and(x, -low), dtype=dtype)


def take_along(g: Graph, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`numpy.take_along_axis`, for indices that lie in `[0, extent)`."""
    strides = [math.prod(x.shape[later + 1 :]) for later in range(len(x.shape))]
    flat = g.mul(indices, strides[axis])
    for other, steps in enumerate(np.indices(indices.shape, np.int64, sparse=True)):
        if other != axis and steps.size > 1:
            flat = g.add(flat, steps * strides[other])
    return g.gather(g.reshape(x, [math.prod(x.shape)]), flat)


def conv3d(
    g: Graph,
    x: Tensor,
    weights: Tensor,
    bias: Any,
    *,
    stride: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Sequence[int]],
    x_zero: int,
    **rest: Any,
) -> Tensor:
    """[N, D, H, W, C] by [O, KD, KH, KW, C]: one `conv` for each plane of the kernel."""
    x = g.pad(x, [(0, 0), padding[0], (0, 0), (0, 0), (0, 0)], x_zero)
    batch, depth, *image = x.shape
    filters, planes, *kernel = weights.shape
    count = (depth - (planes - 1) * dilation[0] - 1) // stride[0] + 1
    rest |= {"stride": stride[1:], "dilation": dilation[1:], "padding": padding[1:]}
    sums = []
    for plane in range(planes):
        start, step = [0, plane * dilation[0], 0, 0, 0], [1, stride[0], 1, 1, 1]
        images = g.reshape(g.slice(x, start, [batch, count, *image], step), [batch * count, *image])
        if weights.value is None:
            part = g.slice(weights, [0, plane, 0, 0, 0], [filters, 1, *kernel])
            part = g.reshape(part, [filters, *kernel])
        else:
            part = g.constant(weights.value[:, plane])
        sums.append(g.conv(images, part, None if plane else bias, x_zero=x_zero, **rest))
    total = functools.reduce(g.add, sums)
    return g.reshape(total, [batch, count, *total.shape[1:]])
