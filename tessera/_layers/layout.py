"""Movement of an array or of `Ints`, by the front end's axes. The layout stays if it can."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import sizes
from tessera._layers.sizes import Stretch, is_open, same_shape
from tessera._layers.values import Ints, as_ints, channels_last, check_folded, plain, span_of
from tessera.ops import Graph, Tensor


def transpose(x: Any, axes: Sequence[int]) -> Any:
    if not isinstance(x, Ints):
        return x.transpose(axes)
    return replace(x, order=tuple(list(axes).index(axis) for axis in x.order), listing=None)


def reshape(g: Graph, x: Any, shape: Sequence[int]) -> Any:
    if not isinstance(x, Ints):
        return x.reshape(shape)
    if same_shape(shape, x.shape):
        return x
    rank = len(shape)
    if len(x.order) > 2 and x.order[-1] == 1 and rank > 2 and same_shape(shape[:2], x.shape[:2]):
        order = channels_last(rank)  # only the image's axes change
        source = x.laid(g, channels_last(len(x.order)))
        return Ints(g.reshape(source, [shape[axis] for axis in order]), order, x.span)
    return plain(g.reshape(x.laid(g), shape), x.span)


def found(g: Graph, x: Ints, taken: Tensor) -> Ints:
    """Elements of `x` from `sizes.take`. The certificate lets that give 0, which `x` may lack."""
    has_zero = x.span[0] <= 0 <= x.span[1]
    return plain(taken if has_zero else g.clamp(taken, *x.span, dtype=x.tensor.dtype), x.span)


def strided(g: Graph, x: Any, picks: Mapping[int, range | Stretch]) -> Any:
    """The indices `picks[axis]` of each axis that is named."""
    given = [picks.get(axis, Stretch(0, size)) for axis, size in enumerate(x.shape)]
    stretches = [Stretch.of(it) if isinstance(it, range) else it for it in given]
    stretches = [
        Stretch(it.start if it.count else 0, it.count, it.step if it.count > 1 else 1)
        for it in stretches
    ]
    if not isinstance(x, Ints) and not any(it.is_open for it in stretches):
        return x[np.ix_(*(it.start + it.step * np.arange(it.count) for it in stretches))]
    x = as_ints(g, x)
    taken = sizes.cut(g, x.tensor, x.stored(stretches))
    return x.like(found(g, x, taken).tensor if is_open(*(it.start for it in stretches)) else taken)


def gather(g: Graph, x: Any, indices: Any, axis: int) -> Any:
    """`numpy.take`, for indices that are not negative."""
    if not isinstance(x, Ints) and not isinstance(indices, Ints):
        check_folded([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])
        return np.asarray(np.take(x, indices, axis))
    x, index = as_ints(g, x), as_ints(g, indices).laid(g)
    if is_open(x.shape[axis]) and span_of(indices)[1] >= sizes.least(x.shape[axis]):
        return found(g, x, sizes.take(g, x.laid(g), index, axis))
    if len(index.shape) == 1:
        return x.like(g.gather(x.tensor, index, x.order.index(axis)))
    return plain(g.gather(x.laid(g), index, axis), x.span)


def broadcast(g: Graph, x: Any, shape: Sequence[int]) -> Any:
    if not isinstance(x, Ints) and not is_open(*shape):
        check_folded(shape)
        return np.broadcast_to(x, shape)
    x = as_ints(g, x)
    if x.shape == tuple(shape):
        return x
    if len(shape) > len(x.shape):
        return plain(g.broadcast_to(x.laid(g), shape), x.span)
    return x.like(g.broadcast_to(x.tensor, x.stored(shape)))


def concat(g: Graph, parts: Sequence[Any], axis: int) -> Any:
    tensors = [part for part in parts if isinstance(part, Ints)]
    if not tensors:
        check_folded([sum(part.size for part in parts)])
        return np.concatenate(parts, axis)
    order = max(tensors, key=lambda part: math.prod(part.shape)).order
    laid = [x.laid(g, order) if isinstance(x, Ints) else x.transpose(order) for x in parts]
    lows, highs = zip(*map(span_of, parts), strict=True)
    return Ints(g.concat(laid, order.index(axis)), order, (min(lows), max(highs)))


def pad(g: Graph, x: Any, pads: Sequence[tuple[int, int]], value: Any) -> Any:
    if not isinstance(x, Ints) and not is_open(*(after for _, after in pads)):
        check_folded([extent + sum(both) for extent, both in zip(x.shape, pads, strict=True)])
        return np.pad(x, pads, constant_values=value)
    x = as_ints(g, x)
    span = min(x.span[0], int(value)), max(x.span[1], int(value))
    return x.like(g.pad(x.tensor, x.stored(pads), int(value)), span)


def reduce(g: Graph, x: Ints, kind: str, axes: Sequence[int], **result: Any) -> Ints:
    """Folds `axes` to extent 1."""
    count = math.prod(x.shape[axis] for axis in axes)
    sums = [end * terms for end in x.span for terms in sizes.ends(count)]
    spans = {"sum": (min(sums), max(sums)), "max": x.span, "min": x.span}
    spans |= dict.fromkeys(("argmax", "argmin"), (0, int(count) - 1))
    stored = [x.order.index(axis) for axis in axes]
    return x.like(g.reduce(x.tensor, kind, stored, **result), spans[kind])
