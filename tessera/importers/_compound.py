"""Operators that ONNX and TOSA share and tessera-ops/1 lacks, built from those that it has."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from tessera._layers import sizes
from tessera._layers.values import check_result, positions
from tessera._native import Refusal
from tessera.ops import Graph, Operand, Tensor, same_padding

_MAX_PLANES = 1 << 12  # of a 3-D kernel, each of which takes nodes of its own


def wrapped(g: Graph, x: Tensor, low: int, high: int, dtype: str) -> Tensor:
    """`x` modulo the size of `[low, high]`, which is a power of two."""
    if low == 0:
        return g.bit_and(x, high, dtype=dtype)
    return g.sub(g.bit_and(x, high), g.bit_and(x, -low), dtype=dtype)


def take_at(g: Graph, x: Tensor, coordinates: Sequence[Operand]) -> Tensor:
    """`x[*coordinates]`, where any axis may be open. The coordinates broadcast, and lie inside."""
    leading, flat = x.shape[: len(coordinates)], coordinates[0]
    for size, coordinate in zip(leading[1:], coordinates[1:], strict=True):
        flat = g.add(g.mul(flat, sizes.count_of(g, size).tensor), coordinate)
    rows = g.reshape(x, [math.prod(leading), *x.shape[len(leading) :]])
    flat = g.clamp(flat, 0, int(rows.shape[0]) - 1)
    return sizes.take(g, rows, flat, 0) if sizes.is_open(*leading) else g.gather(rows, flat)


def take_along(g: Graph, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`numpy.take_along_axis`, for indices that lie in `[0, extent)`."""
    if sizes.is_open(*x.shape, *indices.shape):
        rank = len(x.shape)
        places = [
            g.reshape(g.positions(n), [n, *[1] * (rank - 1 - at)])
            for at, n in enumerate(indices.shape)
        ]
        return take_at(g, x, [*places[:axis], indices, *places[axis + 1 :]])
    strides = [math.prod(x.shape[later + 1 :]) for later in range(len(x.shape))]
    flat = g.mul(indices, strides[axis])
    for other, extent in enumerate(indices.shape):
        if other != axis and extent > 1:
            shape = [extent if at == other else 1 for at in range(len(indices.shape))]
            flat = g.add(flat, positions(extent).reshape(shape) * strides[other])
    return g.gather(g.reshape(x, [math.prod(x.shape)]), flat)


def tiled(g: Graph, x: Tensor, counts: Sequence[int]) -> Tensor:
    """`numpy.tile`, without a list of indices."""
    check_result([extent * count for extent, count in zip(x.shape, counts, strict=True)])
    for axis, (extent, count) in enumerate(zip(x.shape, counts, strict=True)):
        if count != 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            spread = g.broadcast_to(
                g.reshape(x, [*before, 1, extent, *after]), [*before, count, extent, *after]
            )
            x = g.reshape(spread, [*before, count * extent, *after])
    return x


def same_varies(side: int, reach: int, stride: int, extra_first: bool = False) -> bool:
    """Whether "same" padding puts more before an open side at some of its sizes than at others."""
    if not sizes.is_open(side % stride):
        return False
    return len({same_padding(n, reach, stride, extra_first)[0] for n in (1, stride)}) > 1


def same_padded(
    g: Graph, x: Tensor, axis: int, window: tuple[int, int], fill: int, extra_first: bool = False
) -> Tensor:
    """`x` with each run's own "same" padding on an axis, for a window's reach and stride."""
    side, (reach, stride) = x.shape[axis], window
    needed = (side + stride - 1) // stride * stride + (reach - stride)
    total = g.max(g.sub(*(sizes.count_of(g, it).tensor for it in (needed, side))), 0)
    before = g.div(g.add(total, int(extra_first)), 2)
    padded = g.pad(
        x, [(reach, reach) if at == axis else (0, 0) for at in range(len(x.shape))], fill
    )
    return sizes.take(g, padded, g.add(g.positions(needed), g.sub(reach, before)), axis)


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
    if planes > _MAX_PLANES:
        message = f"its kernel has {planes:,} planes, and {_MAX_PLANES:,} is the most"
        raise Refusal("limit_exceeded", message)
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
