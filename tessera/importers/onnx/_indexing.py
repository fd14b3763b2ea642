"""Operators that pick or place elements by index."""

import math
from typing import Any

import numpy as np

from tessera._layers import Unsupported, layout, reals, sizes
from tessera._layers.movement import moved, reshaped
from tessera._layers.sizes import is_open
from tessera._layers.values import (
    Ints,
    Listed,
    Real,
    as_ints,
    check_folded,
    each,
    folded,
    is_constant,
    is_integer,
    plain,
    positions,
    span_of,
)
from tessera.importers._compound import take_along, take_at
from tessera.importers.onnx._movement import ANY
from tessera.importers.onnx._rules import OnnxCall, rule
from tessera.importers.onnx._spread import spread
from tessera.ops import Graph, Tensor


def _checked(g: Graph, indices: Any, extent: Any) -> Any:
    """Indices in `[0, extent)`. An input's own range refuses others; computed ones are clamped."""
    if not is_integer(indices):
        raise TypeError("its indices are not integers")
    most = int(np.max(extent))
    if is_open(extent) and isinstance(indices, np.ndarray):
        low, high = span_of(indices)
        if max(high + 1, -low) > (fewest := sizes.least(extent)):
            raise ValueError(f"indices span {[low, high]} on an axis of {extent}, from {fewest}")
        if low >= 0:
            return indices
        indices = as_ints(g, indices)
    if isinstance(indices, np.ndarray):
        if np.any((indices < -extent) | (indices >= extent)):
            raise ValueError(f"indices span {list(span_of(indices))} on an axis of {extent}")
        return np.where(indices < 0, indices + extent, indices)
    source = indices.tensor
    while source.op in ("reshape", "transpose"):
        source = source.operands[0]
    if source.op == "input":
        low, high = max(source.attributes.low, -most), min(source.attributes.high, most - 1)
        source.attributes = source.attributes.replace(low=low, high=high)

    def build(index: Any, size: Any) -> Any:
        index = g.clamp(index, -most, most - 1)
        index = g.select(g.less(index, 0), g.add(index, size), index)
        return g.clamp(g.min(index, g.sub(size, 1)) if is_open(extent) else index, 0, most - 1)

    size = sizes.count_of(g, extent) if is_open(extent) else extent
    return each(g, build, indices, size, span=(0, most - 1))


def _source(op: OnnxCall, indices: Any) -> Any:
    """The data. A constant that computed indices pick from becomes a tensor."""
    value = op.value()
    if not is_constant(value) or is_integer(value) or isinstance(indices, np.ndarray):
        return value
    term, error = reals.fixed(op.g, value)
    return Real(value.shape, (term,), error=error)


@rule("Gather", note=ANY, moves=True)
def _gather(op: OnnxCall) -> Any:
    g, axis = op.g, op.axis(0)
    indices = _checked(g, op.value(1), op.value().shape[axis])
    return moved(g, _source(op, indices), lambda x: layout.gather(g, x, indices, axis))


@rule("GatherElements", note=ANY, moves=True)
def _gather_elements(op: OnnxCall) -> Any:
    g, axis = op.g, op.axis(0)
    indices = _checked(g, op.value(1), op.value().shape[axis])

    def take(x: Any) -> Any:
        if isinstance(x, Ints) or isinstance(indices, Ints):
            taken = take_along(g, as_ints(g, x).laid(g), as_ints(g, indices).laid(g), axis)
            return layout.found(g, x, taken) if is_open(*x.shape) else plain(taken, span_of(x))
        at = list(np.indices(indices.shape, sparse=True))
        return x[(*at[:axis], indices, *at[axis + 1 :])]

    return moved(g, _source(op, indices), take)


def _flat_index(g: Graph, indices: Any, shape: tuple[int, ...], batch: int) -> Any:
    """Rows of coordinates as positions in the first axes of `shape`, flattened."""
    sizes = shape[batch : batch + indices.shape[-1]]
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)
    indices = _checked(g, indices, np.array(sizes, np.int64))
    starts = positions(math.prod(shape[:batch])) * math.prod(sizes)
    starts = starts.reshape(shape[:batch] + (1,) * (len(indices.shape) - 1 - batch))
    if isinstance(indices, np.ndarray):
        return np.asarray(indices @ strides + starts)
    span = 0, math.prod(shape[:batch] + sizes) - 1
    flat = g.reduce(g.mul(indices.laid(g), strides), "sum", -1, keepdims=False)
    return plain(g.clamp(g.add(flat, starts), *span), span)


def _gather_open(op: OnnxCall, batch: int) -> Any:
    """GatherND where the strides are a run's own."""
    g, shape, indices = op.g, op.value().shape, op.value(1)
    *leading, count = indices.shape
    sizes.need_fixed(count)
    if not sizes.same_shape(shape[:batch], leading[:batch]):
        raise ValueError(f"the batches of {list(shape)} and {list(indices.shape)} differ")
    places = [sizes.positions_of(g, n, len(leading) - 1 - at) for at, n in enumerate(shape[:batch])]
    for at in range(count):
        column = layout.gather(g, indices, np.array(at, np.int32), len(leading))
        places.append(_checked(g, column, shape[batch + at]))
    coordinates = [as_ints(g, place).laid(g) for place in places]
    return moved(g, op.value(), lambda x: layout.found(g, x, take_at(g, x.laid(g), coordinates)))


@rule("GatherND", note=ANY, moves=True)
def _gather_nd(op: OnnxCall) -> Any:
    g, shape, batch = op.g, op.value().shape, op.attr("batch_dims", 0)
    if is_open(*shape[: batch + op.value(1).shape[-1]]):
        return _gather_open(op, batch)
    flat, used = _flat_index(g, op.value(1), shape, batch), batch + op.value(1).shape[-1]
    rows = reshaped(g, _source(op, flat), [math.prod(shape[:used]), *shape[used:]])
    return moved(g, rows, lambda x: layout.gather(g, x, flat, 0))


@rule("ScatterND", note="at constant indices or those of a slice, without a reduction")
def _scatter_nd(op: OnnxCall) -> Any:
    if op.attr("reduction", "none") != "none":
        raise Unsupported("it has a reduction")
    g, shape, indices = op.g, op.value().shape, op.static(1, "indices")
    sizes.need_fixed(*shape[: indices.shape[-1]])
    flat, rest = _flat_index(g, indices, shape, 0).ravel(), shape[indices.shape[-1] :]
    count = math.prod(shape[: indices.shape[-1]])
    check_folded([count])
    picks = np.arange(count)
    picks[flat] = count + np.arange(flat.size)
    old, new = reshaped(g, op.value(), [count, *rest]), reshaped(g, op.value(2), [flat.size, *rest])
    rows = op.as_kind("Gather", op.as_kind("Concat", old, new, axis=0), picks, axis=0)
    return reshaped(g, rows, shape)


def _computed_triangle(op: OnnxCall) -> Any:
    g, x = op.g, op.value()
    *_, height, width = shape = x.shape
    diagonal = layout.reshape(g, op.value(1), []) if op.has(1) else np.zeros((), np.int8)

    def build(column: Tensor, row: Tensor, k: Tensor) -> Tensor:
        edge = g.add(row, g.clamp(k, -int(height), int(width)))
        return g.less(column, edge) if op.attr("upper", 1) else g.less(edge, column)

    places = sizes.positions_of(g, width), sizes.positions_of(g, height, 1)
    dropped = each(g, build, *places, diagonal, span=(0, 1))
    if isinstance(x, Listed) and x.values.size == 1:  # a mask's fill stays a constant
        x = x.values.reshape(())
    result = op.as_kind("Where", dropped, np.zeros((), getattr(x, "dtype", "float32")), x)
    return spread(g, result, shape)


@rule("Trilu", note=ANY)
def _trilu(op: OnnxCall) -> Any:
    if is_open(*op.value().shape[-2:]) or (op.has(1) and isinstance(op.value(1), Ints)):
        return _computed_triangle(op)
    x, diagonal = folded(op.value()), (op.numbers("k", 1) or [0])[0]
    check_folded(x.shape[-2:])
    diagonal = min(max(diagonal, -x.shape[-2]), x.shape[-1])
    columns, edge = positions(x.shape[-1]), positions(x.shape[-2])[:, None] + diagonal
    kept = columns >= edge if op.attr("upper", 1) else columns <= edge
    return op.as_kind("Where", kept, x, np.zeros((), getattr(x, "dtype", "float32")))
