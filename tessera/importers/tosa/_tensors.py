"""Contractions, pools, reductions and resizing."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers.sizes import is_open
from tessera._layers.values import check_folded, check_result, positions
from tessera.importers._compound import conv3d
from tessera.importers.tosa import _schema
from tessera.importers.tosa._reader import range_of
from tessera.importers.tosa._rules import TosaCall, rule
from tessera.ops import Graph, Operand, Tensor

_SUMS = "int8 by int8 or int4, and int16 by int8; refused if a sum can overflow"


def _pairs(counts: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(counts[::2], counts[1::2], strict=True))


def _conv_options(op: TosaCall, filters: int) -> dict[str, Any]:
    bias = op.values[2]
    if bias.shape != (filters,):
        check_folded([filters])
        bias = (
            op.g.broadcast_to(bias, [filters]) if isinstance(bias, Tensor) else bias.repeat(filters)
        )
    options = {"bias": bias, "x_zero": op.zero(3), "w_zero": op.zero(4)}
    if "out_pad" in op.attributes:
        padding = _pairs([-count for count in op.attributes["out_pad"]])
    else:
        padding, options["dilation"] = _pairs(op.attributes["pad"]), op.attributes["dilation"]
    return options | {"padding": padding, "stride": op.attributes["stride"]}


@rule("CONV2D", "TRANSPOSE_CONV2D", note=_SUMS)
def _conv(op: TosaCall) -> Tensor:
    emit = op.g.conv if op.kind == "CONV2D" else op.g.conv_transpose
    return emit(op.x(0), op.x(1), dtype=op.dtype, **_conv_options(op, op.values[1].shape[0]))


@rule("CONV3D", note=_SUMS)
def _conv3d(op: TosaCall) -> Tensor:
    sums = conv3d(op.g, op.x(0), op.x(1), **_conv_options(op, op.values[1].shape[0]))
    return op.g.reshape(sums, sums.shape, dtype=op.dtype)


@rule("DEPTHWISE_CONV2D", note=_SUMS)
def _depthwise(op: TosaCall) -> Tensor:
    g, weights = op.g, op.values[1]
    height, width, channels, copies = weights.shape
    shape = channels * copies, height, width, 1
    if isinstance(weights, Tensor):
        weights = g.reshape(g.transpose(weights, [2, 3, 0, 1]), shape)
    else:
        weights = weights.transpose(2, 3, 0, 1).reshape(shape)
    return g.conv(op.x(), weights, groups=channels, dtype=op.dtype, **_conv_options(op, shape[0]))


@rule("MATMUL", "MATMUL_T", note="int8 and int16; refused if a sum can overflow")
def _matmul(op: TosaCall) -> Tensor:
    b = op.values[1]
    if op.kind == "MATMUL_T":
        axes = [*range(len(b.shape) - 2), len(b.shape) - 1, len(b.shape) - 2]
        b = op.g.transpose(b, axes) if isinstance(b, Tensor) else b.transpose(axes)
    return op.g.matmul(op.x(), b, a_zero=op.zero(2), b_zero=op.zero(3), dtype=op.dtype)


def _window(op: TosaCall) -> tuple[list[int], dict[str, Any]]:
    kernel, stride, pads = op.pool_window()
    return kernel, {"stride": stride, "padding": _pairs(pads)}


@rule("MAX_POOL2D", "MAX_POOL2D_ADAPTIVE")
def _max_pool(op: TosaCall) -> Tensor:
    kernel, options = _window(op)
    return op.g.pool(op.x(), "max", kernel, **options)


def _reciprocals(counts: Array) -> tuple[Array, Array]:
    """TOSA's `reciprocal_scale`."""
    bits = np.frexp(counts - 1)[1].astype(np.int64)
    return (((1 << 30) + 1 << bits) // counts).astype(np.int32), (30 + bits).astype(np.int8)


def _listed_reciprocals(g: Graph, counts: Tensor, most: int) -> list[Tensor]:
    """The same, of counts that a run computes."""
    index = g.clamp(counts, 1, most)
    return [g.table(index, entries, 1) for entries in _reciprocals(positions(most) + 1)]


def _divided(op: TosaCall, sums: Tensor, scale: Sequence[Operand]) -> Tensor:
    bounds = range_of(op.out.dtype)
    return op.g.rescale(sums, *scale, y_zero=op.zero(2), clamp=bounds, dtype=op.dtype)


@rule("AVG_POOL2D", "AVG_POOL2D_ADAPTIVE")
def _average_pool(op: TosaCall) -> Tensor:
    g, x, (kernel, options) = op.g, op.x(), _window(op)
    sums = g.pool(x, "sum", kernel, x_zero=op.zero(1), dtype="int32", **options)
    check_result(sums.shape)
    if is_open(*x.shape[1:3]):
        counts = g.pool(
            g.broadcast_to(np.ones((), np.int8), [1, *x.shape[1:3], 1]), "sum", kernel, **options
        )
        return _divided(op, sums, _listed_reciprocals(g, counts, math.prod(kernel)))
    sides = []
    for axis in range(2):
        starts = positions(sums.shape[1 + axis]) * options["stride"][axis]
        starts -= options["padding"][axis][0]
        inside = np.minimum(starts + kernel[axis], x.shape[1 + axis]) - np.maximum(starts, 0)
        sides.append(inside[:1] if np.all(inside == inside[0]) else inside)
    check_folded([side.size for side in sides])
    counts = functools.reduce(np.multiply.outer, sides)
    return _divided(
        op, sums, _reciprocals(counts.reshape(()) if counts.size == 1 else counts[..., None])
    )


@rule("ARGMAX", "ARGMIN")
def _place(op: TosaCall) -> Tensor:
    return op.g.reduce(op.x(), op.kind.lower(), op.axis(), keepdims=False, dtype=op.dtype)


@rule("REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def _extreme(op: TosaCall) -> Tensor:
    kind = "max" if op.kind in ("REDUCE_MAX", "REDUCE_ANY") else "min"
    return op.g.reduce(op.x(), kind, op.axis(), dtype=op.dtype)


@rule("REDUCE_SUM", note="an overflow saturates")
def _sum(op: TosaCall) -> Tensor:
    return op.saturated(op.g.reduce(op.x(), "sum", op.axis()))


@rule("RESIZE", note="nearest and bilinear")
def _resize(op: TosaCall) -> Tensor:
    x, scale = op.x(), op.ints(1, "scale")
    offset, border = op.ints(2, "offset"), op.ints(3, "border")
    unit, step = scale[::2], scale[1::2]
    size = [((x.shape[1 + i] - 1) * unit[i] - offset[i] + border[i]) // step[i] + 1 for i in (0, 1)]
    if op.attributes["mode"] == _schema.BILINEAR:
        return op.g.resize(x, size, "bilinear", unit=unit, step=step, offset=offset, dtype=op.dtype)
    # Half a unit further on, the floor is the nearest, with ties upward.
    offset = [start + whole // 2 for start, whole in zip(offset, unit, strict=True)]
    return op.g.resize(x, size, "nearest", unit=unit, step=step, offset=offset)
