"""Reductions, running sums and the places of extremes."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from tessera._arrays import Array
from tessera._layers import (
    Unsupported,
    floating,
    layout,
    mantissas,
    means,
    norms,
    ordering,
    reals,
    sizes,
)
from tessera._layers.movement import picked, reshaped
from tessera._layers.sizes import Stretch, is_open
from tessera._layers.values import (
    RANGES,
    Floating,
    Ints,
    Real,
    as_ints,
    each,
    folded,
    is_integer,
    real,
)
from tessera.importers.onnx import _integers
from tessera.importers.onnx._rules import OnnxCall, axis_in, rule
from tessera.ops import Graph, Tensor

_MAX_UNROLLED = 256
_EXTREMES = {"ReduceMax": "max", "ReduceMin": "min"}


def reduced_axes(op: OnnxCall) -> list[int]:
    rank = len(op.value().shape)
    given = sorted({axis_in(axis, rank) for axis in op.numbers("axes", 1) or ()})
    return given if op.attr("noop_with_empty_axes") or given else list(range(rank))


def _kept(op: OnnxCall, result: Any, axes: Sequence[int]) -> Any:
    if op.attr("keepdims", 1):
        return result
    return reshaped(op.g, result, [n for axis, n in enumerate(result.shape) if axis not in axes])


def _total(op: OnnxCall, x: Any, axes: Sequence[int]) -> Any:
    """The sum over `axes`, which keep extent 1."""
    g, count = op.g, math.prod(x.shape[axis] for axis in axes)
    if is_integer(x):
        if isinstance(x, np.ndarray):
            return np.asarray(x.sum(tuple(axes), x.dtype, keepdims=True))
        return _integers.typed(g, layout.reduce(g, x, "sum", axes), x.dtype)
    if op.is_floating:
        return floating.total(g, x, list(axes))
    term, error = reals.fixed(g, x, max(reals.BITS - count.bit_length(), 24))
    if is_open(count):
        return real(
            layout.reduce(g, term.centred(g), "sum", axes), term.scale, 0, error * int(count)
        )
    return real(
        layout.reduce(g, term.ints, "sum", axes), term.scale, term.zero * count, error * count
    )


def _sum_of_squares(op: OnnxCall, x: Any, axes: Sequence[int]) -> Any:
    """Exact for a quantised tensor, since a root would magnify any rounding."""
    g, count = op.g, math.prod(x.shape[axis] for axis in axes)
    term = x.grid if isinstance(x, Real) and not x.error else None
    if term is None or term.reach**2 * count >= 2**60 or op.is_floating:
        return _total(op, op.as_kind("Mul", x, x), axes)
    centred = term.centred(g)
    squares = each(g, g.mul, centred, centred, span=(0, term.reach**2))
    return real(layout.reduce(g, squares, "sum", axes), term.scale**2)


def _open_mean(g: Graph, x: Ints, sums: Ints, count: int) -> Ints:
    def build(total: Tensor, terms: Tensor) -> Tensor:
        return g.clamp(g.div(total, g.max(terms, 1), rounding="trunc"), *span)

    span = min(x.span[0], 0), max(x.span[1], 0)
    return each(g, build, sums, sizes.count_of(g, count), span=span)


def _integer_mean(op: OnnxCall, x: Ints | Array, axes: Sequence[int]) -> Any:
    """Toward zero. A mean fits its type though the sum need not, so that does not wrap."""
    g, count = op.g, max(math.prod(x.shape[axis] for axis in axes), 1)
    if isinstance(x, np.ndarray):
        # Quotients and remainders are summed apart, since 64 bits may not hold the whole sum.
        wholes, rests = (
            part.sum(tuple(axes), keepdims=True) for part in np.divmod(x.astype(np.int64), count)
        )
        floor = wholes + rests // count
        return np.asarray(floor + ((floor < 0) & (rests % count != 0))).astype(x.dtype)
    sums, (least, most) = layout.reduce(g, x, "sum", axes), RANGES[x.dtype]
    if is_open(count):
        return _integers.typed(g, _open_mean(g, x, sums, count), x.dtype)
    if x.dtype == "int64" or (least <= sums.span[0] and max(sums.span[1], count) <= most):
        return _integers.divide(g, _integers.typed(g, sums, x.dtype), np.array(count, x.dtype))
    return _integers.typed(g, each(g, g.div, sums, count, rounding="trunc", span=x.span), x.dtype)


@rule("ReduceSum", "ReduceMean", "ReduceL1", "ReduceSumSquare", "ReduceL2", note="integers; floats")
def _sum(op: OnnxCall) -> Any:
    kind, x, axes = op.node.kind, op.value(), reduced_axes(op)
    if kind == "ReduceMean" and is_integer(x):
        return _kept(op, _integer_mean(op, x, axes), axes)
    if kind == "ReduceMean" and is_open(*(x.shape[axis] for axis in axes)):
        return _kept(
            op, (means.floating_mean if op.is_floating else means.mean)(op.g, x, axes), axes
        )
    if kind == "ReduceL2" and isinstance(x, np.ndarray) and is_integer(x):
        lengths = np.sqrt(np.square(x.astype(np.float64)).sum(tuple(axes), keepdims=True))
        return _kept(op, np.asarray(lengths).astype(x.dtype), axes)
    if kind == "ReduceL2" and op.is_floating and not is_integer(x):
        return _kept(op, norms.floating_length(op.g, x, axes), axes)
    if kind in ("ReduceSumSquare", "ReduceL2"):
        result = _sum_of_squares(op, x, axes)
    else:
        result = _total(op, op.as_kind("Abs", x) if kind == "ReduceL1" else x, axes)
    if kind == "ReduceMean":
        count = math.prod(x.shape[axis] for axis in axes)
        result = op.as_kind("Div", result, np.array(count, np.float32))
    return _kept(op, op.as_kind("Sqrt", result) if kind == "ReduceL2" else result, axes)


@rule(*_EXTREMES, note="integers; floats")
def _extreme(op: OnnxCall) -> Any:
    g, kind, x, axes = op.g, _EXTREMES[op.node.kind], folded(op.value()), reduced_axes(op)
    if 0 in (x.shape[axis] for axis in axes):
        if not is_integer(x):
            raise Unsupported("it reduces an empty axis, which gives an infinity")
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        least, most = RANGES[str(x.dtype)]
        return _kept(op, np.full(shape, most if kind == "min" else least, x.dtype), axes)
    if isinstance(x, np.ndarray):
        return _kept(op, np.asarray(getattr(x, kind)(tuple(axes), keepdims=True)), axes)
    if isinstance(x, Floating):
        return _kept(op, mantissas.extreme_along(g, x, kind, axes), axes)
    result = picked(g, x, lambda it: layout.reduce(g, it, kind, axes, dtype=it.tensor.dtype))
    return _kept(op, result, axes)


@rule("ReduceProd", note=f"constants; tensors, over at most {_MAX_UNROLLED} elements an axis")
def _product(op: OnnxCall) -> Any:
    x, axes = folded(op.value()), reduced_axes(op)
    if isinstance(x, np.ndarray) and is_integer(x):
        return _kept(op, np.asarray(x.prod(tuple(axes), x.dtype, keepdims=True)), axes)
    for axis in axes:
        sizes.need_fixed(x.shape[axis])
        if not 0 < x.shape[axis] <= _MAX_UNROLLED:
            raise Unsupported(f"it multiplies {x.shape[axis]:,} elements")
        parts = [op.as_kind("Gather", x, np.array([at]), axis=axis) for at in range(x.shape[axis])]
        x = functools.reduce(lambda a, b: op.as_kind("Mul", a, b), parts)
    return _kept(op, x, axes)


def _reversed(g: Graph, x: Any, axis: int) -> Any:
    return layout.strided(g, x, {axis: Stretch.sliced(x.shape[axis], None, None, -1)})


@rule("ArgMax", "ArgMin", note="integers; floats")
def _place(op: OnnxCall) -> Any:
    g, axis = op.g, op.axis(0)
    x = ordering.in_order(g, op.value(), axis, only_largest=op.node.kind == "ArgMax")
    last = op.attr("select_last_index")
    place = layout.reduce(g, _reversed(g, x, axis) if last else x, op.node.kind.lower(), [axis])
    if last:
        size = x.shape[axis]
        end = sizes.count_of(g, size - 1) if is_open(size) else size - 1
        place = each(g, g.sub, end, place, span=place.span)
    return _kept(op, _integers.typed(g, place, "int64"), [axis])


def ranked(op: OnnxCall, value: Any, axis: int, count: int, exists: Ints | None = None) -> Ints:
    """The places that a TopK gives, among the elements that exist."""
    g, x = op.g, ordering.in_order(op.g, value, axis)
    if not op.attr("largest", 1):
        x = each(g, g.sub, -1, x, span=(-1 - x.span[1], -1 - x.span[0]))
    if exists is not None:
        x = each(g, g.select, exists, x, x.span[0] - 1, span=(x.span[0] - 1, x.span[1]))
    order = (*(other for other in x.order if other != axis), axis)
    places = g.max(g.top(x.laid(g, order), count), 0)
    return _integers.typed(g, Ints(places, order, (0, int(x.shape[axis]) - 1)), "int64")


@rule("TopK", note="integers; floats")
def _top(op: OnnxCall) -> Any:
    g, axis, (count,) = op.g, op.axis(-1), op.numbers("k", 1)
    largest, extent = op.attr("largest", 1), op.value().shape[axis]
    if not 0 <= count <= sizes.least(extent):
        raise ValueError(f"it takes {count:,} of {sizes.least(extent):,} elements")
    if count == 0:
        raise Unsupported(f"it takes {count:,} of {extent:,} elements")
    if count > _MAX_UNROLLED:  # fewer take a reduction each, which the first operator set has
        indices = ranked(op, op.value(), axis, count)
        return [op.as_kind("GatherElements", op.value(), indices, axis=axis), indices]
    x = ordering.in_order(g, op.value(), axis, only_largest=bool(largest) and count == 1)
    along = sizes.positions_of(g, extent, len(x.shape) - 1 - axis)
    beaten = x.span[0] - 1 if largest else x.span[1] + 1
    places = []
    for _ in range(count):
        places.append(layout.reduce(g, x, "argmax" if largest else "argmin", [axis]))
        taken = each(g, g.equal, places[-1], along, span=(0, 1))
        x = each(g, g.select, taken, beaten, x, span=x.span)
    indices = _integers.typed(g, layout.concat(g, places, axis), "int64")
    return [op.as_kind("GatherElements", op.value(), indices, axis=axis), indices]


def _running(g: Graph, x: Ints, axis: int, exclusive: bool) -> Ints:
    """Sums of ever longer prefixes, by doubling."""
    extent = x.shape[axis]
    if is_open(extent):  # zeros fill it up to its most
        pads = [(0, int(extent) - extent if at == axis else 0) for at in range(len(x.shape))]
        sums = _running(g, layout.pad(g, x, pads, 0), axis, exclusive)
        return cast(Ints, layout.strided(g, sums, {axis: Stretch(0, extent)}))

    def delayed(it: Ints, by: int) -> Any:
        pads = [(by if other == axis else 0, 0) for other in range(len(it.shape))]
        return layout.strided(g, layout.pad(g, it, pads, 0), {axis: range(extent)})

    span = min(x.span[0], 0) * extent, max(x.span[1], 0) * extent
    x = delayed(x, 1) if exclusive else x
    for doubling in range(max(extent - 1, 0).bit_length()):
        x = each(g, g.add, x, delayed(x, 1 << doubling), span=span)
    return x.like(g.clamp(x.tensor, *span), span)


@rule("CumSum", note="integers; floats")
def _cumulative(op: OnnxCall) -> Any:
    g, x = op.g, op.value()
    axis, flip = axis_in(op.numbers("axis", 1)[0], len(x.shape)), op.attr("reverse")
    term, error = (None, 0.0) if is_integer(x) else reals.fixed(g, x)
    ints = term.centred(g) if term else as_ints(g, x)
    sums = _running(g, _reversed(g, ints, axis) if flip else ints, axis, op.attr("exclusive"))
    sums = _reversed(g, sums, axis) if flip else sums
    if term is None:
        return _integers.typed(g, sums, str(x.dtype))
    result: Real = real(sums, term.scale, 0, error * int(x.shape[axis]))
    return result
