"""Operators that select by the data, so that only a run knows how many results they have."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported, layout, ordering, reals
from tessera._layers.detection import is_found, overlap_of
from tessera._layers.sizes import need_fixed
from tessera._layers.values import (
    COARSE,
    Ints,
    Real,
    Shares,
    as_ints,
    check_folded,
    each,
    folded,
    plain,
)
from tessera.importers.onnx import _integers
from tessera.importers.onnx._counts import Padded, at_most, compacted, like
from tessera.importers.onnx._rules import OnnxCall, axis_in, rule
from tessera.ops import Graph, Tensor

_BOX_BITS = 40  # leaves a box its precision beside the offsets that keep classes apart


def _coordinates(g: Graph, places: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    """`numpy.unravel_index`. The padding counts as place 0."""
    need_fixed(*shape[1:])
    rest, found = g.max(places, 0), []
    for size in shape[:0:-1]:
        above = g.div(rest, size)
        found.append(g.clamp(g.sub(rest, g.mul(above, size)), 0, size - 1))
        rest = above
    return [rest, *found[::-1]]


def _stacked(g: Graph, parts: list[Tensor], axis: int, most: int) -> Ints:
    shape = [1, -1] if axis == 0 else [-1, 1]
    joined = g.concat([g.reshape(part, shape) for part in parts], axis)
    return _integers.typed(g, plain(joined, (0, int(most))), "int64")


def _truths(op: OnnxCall, x: Any) -> Ints:
    """1 where an element exists and is not 0."""
    value = x.filled(op, 0) if isinstance(x, Padded) else x
    if getattr(value, "dtype", None) != "bool":
        zero = np.zeros((), getattr(value, "dtype", "float32"))
        value = op.as_kind("Not", op.as_kind("Equal", value, zero))
    return as_ints(op.g, value)


def _places_of(g: Graph, truths: Ints) -> Any:
    return compacted(g, g.reshape(truths.laid(g), [math.prod(truths.shape)]))


@rule("NonZero", note="of a computed tensor, padded to one column for each element")
def _non_zero(op: OnnxCall) -> Any:
    g, x = op.g, folded(op.value())
    if isinstance(x, np.ndarray):
        x = np.atleast_1d(x)
        check_folded([x.ndim, int(np.count_nonzero(x))])
        return np.array(np.nonzero(x), np.int64)
    shape = x.shape or (1,)
    if 0 in shape:
        return np.zeros((len(shape), 0), np.int64)
    places = _places_of(g, _truths(op, x))
    return like(places, _stacked(g, _coordinates(g, places.value.tensor, shape), 0, max(shape)), 1)


@rule("Compress", note="by a computed condition, padded to the condition's length")
def _compress(op: OnnxCall) -> Any:
    x, condition, axis = op.value(), op.value(1), op.attr("axis")
    if isinstance(x, Padded) and (axis is None or axis_in(axis, len(x.shape)) != x.axis):
        raise Unsupported("two of its axes have sizes that depend on the data")
    x = at_most(x) if axis is not None else op.as_kind("Reshape", x, np.array([-1]))
    axis = axis_in(axis or 0, len(x.shape))
    if isinstance(condition, np.ndarray):
        return op.as_kind("Gather", x, np.flatnonzero(condition), axis=axis)
    places = _places_of(op.g, _truths(op, condition))
    return like(places, op.as_kind("Gather", x, places.value, axis=axis), axis)


def _corners(op: OnnxCall, boxes: Any) -> Tensor:
    """Two opposite corners of each box, in any unit and from any origin."""
    g = op.g
    term = reals.fixed(g, folded(boxes), _BOX_BITS)[0]
    if not op.choice("center_point_box", 0, 1):
        return term.ints.laid(g)
    numbers, half = term.centred(g).laid(g), [*boxes.shape[:2], 2]
    middles = g.mul(g.slice(numbers, [0, 0, 0], half), 2)
    sides = g.max(g.slice(numbers, [0, 0, 2], half), 0)
    return g.concat([g.sub(middles, sides), g.add(middles, sides)], 2)


def _keys(op: OnnxCall, given: Any) -> tuple[Tensor, int]:
    """Integers in the order of the scores, and the least of those that counts."""
    g, scores = op.g, folded(at_most(given))
    threshold = op.static(4, "score_threshold").ravel()[:1] if op.has(4) else np.zeros(0)
    counts = [given.exists(g)] if isinstance(given, Padded) else []
    if isinstance(scores, Shares | Real) and (threshold >= COARSE).any():
        # Shares that are too faint to put in order do not pass the threshold.
        scores = replace(reals.as_real(g, scores), faint=None) if _is_faint(scores) else scores
    if threshold.size:
        counts.append(as_ints(g, op.as_kind("Greater", scores, threshold.reshape(()))))
    keys = _in_order(g, scores)
    least, span = keys.span[0], (keys.span[0] - 1, keys.span[1])
    dtype = "int16" if keys.dtype in ("int8", "uint8") else None
    for condition in counts:
        keys = each(g, g.select, condition, keys, least - 1, span=span, dtype=dtype)
    return keys.laid(g), least


def _is_faint(scores: Shares | Real) -> bool:
    return isinstance(scores, Shares) or scores.faint is not None


def _in_order(g: Graph, scores: Any) -> Ints:
    if isinstance(scores, np.ndarray):
        return as_ints(g, np.unique(scores, return_inverse=True)[1].reshape(scores.shape))
    return ordering.in_order(g, scores, 2)


@rule(
    "NonMaxSuppression",
    note="constant limits; padded to max_output_boxes_per_class rows for each item and class",
)
def _suppress(op: OnnxCall) -> Any:
    g, boxes, scores = op.g, op.value(0), op.value(1)
    if len(scores.shape) != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise ValueError(f"it has boxes of {list(boxes.shape)} and scores of {list(scores.shape)}")
    need_fixed(*scores.shape[1:])
    (most,) = op.numbers("max_output_boxes_per_class", 2) or [0]
    (threshold,) = op.numbers("iou_threshold", 3) or [0]
    if not 0 <= threshold <= 1:
        raise ValueError(f"its iou_threshold is {threshold}")
    shape = *scores.shape[:2], min(max(most, 0), scores.shape[2])
    corners, (keys, least) = _corners(op, at_most(boxes)), _keys(op, scores)
    if 0 in shape:
        return np.zeros((0, 3), np.int64)
    kept = g.suppress(keys, corners, shape[2], overlap=overlap_of(threshold), least=least)
    kept = g.reshape(kept, [math.prod(shape)])
    places = compacted(g, is_found(g, kept))
    item, kind, _ = _coordinates(g, places.value.tensor, shape)
    at = plain(g.max(places.value.tensor, 0), (0, places.value.span[1]))
    box = g.max(layout.gather(g, plain(kept, (-1, scores.shape[2] - 1)), at, 0).tensor, 0)
    return like(places, _stacked(g, [item, kind, box], 1, max(scores.shape)), 0)
