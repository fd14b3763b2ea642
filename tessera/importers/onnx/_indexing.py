"""Operators that pick or place elements by index."""

import math
from typing import Any

import numpy as np

from tessera._layers import Unsupported, layout, reals
from tessera._layers.movement import moved, reshaped
from tessera._layers.values import (
    Ints,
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
from tessera.importers._compound import take_along
from tessera.importers.onnx._movement import ANY
from tessera.importers.onnx._rules import OnnxCall, rule
from tessera.ops import Graph


def _checked(g: Graph, indices: Any, extent: Any) -> Any:
    """Indices in `[0, extent)`. An input's own range refuses others; computed ones are clamped."""
    if not is_integer(indices):
        raise TypeError("its indices are not integers")
    if isinstance(indices, np.ndarray):
        if np.any((indices < -extent) | (indices >= extent)):
            raise ValueError(f"indices span {list(span_of(indices))} on an axis of {extent}")
        return np.where(indices < 0, indices + extent, indices)
    most, source = int(np.max(extent)), indices.tensor
    while source.op in ("reshape", "transpose"):
        source = source.operands[0]
    if source.op == "input":
        low, high = max(source.attributes.low, -most), min(source.attributes.high, most - 1)
        source.attributes = source.attributes.replace(low=low, high=high)

    def build(index: Any, size: Any) -> Any:
        index = g.clamp(index, -most, most - 1)
        return g.clamp(g.select(g.less(index, 0), g.add(index, size), index), 0, most - 1)

    return each(g, build, indices, extent, span=(0, most - 1))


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
            return plain(taken, span_of(x))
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


@rule("GatherND", note=ANY, moves=True)
def _gather_nd(op: OnnxCall) -> Any:
    g, shape, batch = op.g, op.value().shape, op.attr("batch_dims", 0)
    flat, used = _flat_index(g, op.value(1), shape, batch), batch + op.value(1).shape[-1]
    rows = reshaped(g, _source(op, flat), [math.prod(shape[:used]), *shape[used:]])
    return moved(g, rows, lambda x: layout.gather(g, x, flat, 0))


@rule("ScatterND", note="at constant indices, without a reduction")
def _scatter_nd(op: OnnxCall) -> Any:
    if op.attr("reduction", "none") != "none":
        raise Unsupported("it has a reduction")
    g, shape, indices = op.g, op.value().shape, op.static(1, "indices")
    flat, rest = _flat_index(g, indices, shape, 0).ravel(), shape[indices.shape[-1] :]
    count = math.prod(shape[: indices.shape[-1]])
    check_folded([count])
    picks = np.arange(count)
    picks[flat] = count + np.arange(flat.size)
    old, new = reshaped(g, op.value(), [count, *rest]), reshaped(g, op.value(2), [flat.size, *rest])
    rows = op.as_kind("Gather", op.as_kind("Concat", old, new, axis=0), picks, axis=0)
    return reshaped(g, rows, shape)


@rule("Trilu", note=ANY)
def _trilu(op: OnnxCall) -> Any:
    x, diagonal = folded(op.value()), (op.numbers("k", 1) or [0])[0]
    check_folded(x.shape[-2:])
    diagonal = min(max(diagonal, -x.shape[-2]), x.shape[-1])
    columns, edge = positions(x.shape[-1]), positions(x.shape[-2])[:, None] + diagonal
    kept = columns >= edge if op.attr("upper", 1) else columns <= edge
    return op.as_kind("Where", kept, x, np.zeros((), getattr(x, "dtype", "float32")))


@rule("NonZero", note="of a constant")
def _non_zero(op: OnnxCall) -> Any:
    x = np.atleast_1d(op.static(0, "input"))
    check_folded([x.ndim, int(np.count_nonzero(x))])
    return np.array(np.nonzero(x), np.int64)
