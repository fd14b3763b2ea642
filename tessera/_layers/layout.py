"""Movement of an array or of `Ints`, by the front end's axes. The layout stays if it can."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers.values import Ints, as_ints, channels_last, check_folded, plain, span_of
from tessera.ops import Graph


def transpose(x: Any, axes: Sequence[int]) -> Any:
    if not isinstance(x, Ints):
        return x.transpose(axes)
    return replace(x, order=tuple(list(axes).index(axis) for axis in x.order), listing=None)


def reshape(g: Graph, x: Any, shape: Sequence[int]) -> Any:
    if not isinstance(x, Ints):
        return x.reshape(shape)
    if tuple(shape) == x.shape:
        return x
    rank = len(shape)
    if len(x.order) > 2 and x.order[-1] == 1 and rank > 2 and tuple(shape[:2]) == x.shape[:2]:
        order = channels_last(rank)  # only the image's axes change
        source = x.laid(g, channels_last(len(x.order)))
        return Ints(g.reshape(source, [shape[axis] for axis in order]), order, x.span)
    return plain(g.reshape(x.laid(g), shape), x.span)


def strided(g: Graph, x: Any, picks: dict[int, range]) -> Any:
    """The indices `picks[axis]` of each axis that is named."""
    ranges = [picks.get(axis, range(extent)) for axis, extent in enumerate(x.shape)]
    if not isinstance(x, Ints):
        return x[np.ix_(*(np.array(along, np.intp) for along in ranges))]
    stored = x.stored(ranges)
    starts = [along.start if along else 0 for along in stored]
    steps = [along.step if len(along) > 1 else 1 for along in stored]
    return x.like(g.slice(x.tensor, starts, [*map(len, stored)], steps))


def gather(g: Graph, x: Any, indices: Any, axis: int) -> Any:
    """`numpy.take`, for indices that are not negative."""
    if not isinstance(x, Ints) and not isinstance(indices, Ints):
        check_folded([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]])
        return np.asarray(np.take(x, indices, axis))
    x, index = as_ints(g, x), as_ints(g, indices).laid(g)
    if len(index.shape) == 1:
        return x.like(g.gather(x.tensor, index, x.order.index(axis)))
    return plain(g.gather(x.laid(g), index, axis), x.span)


def broadcast(g: Graph, x: Any, shape: Sequence[int]) -> Any:
    if not isinstance(x, Ints):
        check_folded(shape)
        return np.broadcast_to(x, shape)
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
    if not isinstance(x, Ints):
        check_folded([extent + sum(both) for extent, both in zip(x.shape, pads, strict=True)])
        return np.pad(x, pads, constant_values=value)
    span = min(x.span[0], int(value)), max(x.span[1], int(value))
    return x.like(g.pad(x.tensor, x.stored(pads), int(value)), span)


def reduce(g: Graph, x: Ints, kind: str, axes: Sequence[int], **result: Any) -> Ints:
    """Folds `axes` to extent 1."""
    count = math.prod(x.shape[axis] for axis in axes)
    spans = {"sum": (x.span[0] * count, x.span[1] * count), "max": x.span, "min": x.span}
    spans |= dict.fromkeys(("argmax", "argmin"), (0, count - 1))
    stored = [x.order.index(axis) for axis in axes]
    return x.like(g.reduce(x.tensor, kind, stored, **result), spans[kind])
