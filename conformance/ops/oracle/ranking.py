"""`top` and `suppress`: their shapes, their ranges and their results."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from conformance.ops.oracle.ranges import Proved, admit
from conformance.ops.oracle.terms import Array, GraphNode, Shape, agree, between, exact


def _top_shape(node: GraphNode, scores: Shape) -> Shape:
    agree(scores and node["shape"])
    return [*scores[:-1], node["shape"][-1]]


def _suppress_shape(node: GraphNode, scores: Shape, boxes: Shape) -> Shape:
    agree(len(scores) == 3 and boxes == [scores[0], scores[2], 4])
    between(node["attributes"][1:], 0, 2**31)
    return _top_shape(node, scores)


def _range(node: GraphNode, sums: list[Array], scores: Proved, *boxes: Proved) -> Array:
    for operand in boxes:
        admit(operand, -(2**61), 2**61)
    return exact([[-1], [scores.node["shape"][-1] - 1]])


def _candidates(scores: Array, least: int) -> list[int]:
    """TOP-2. Python's sort is stable."""
    return sorted((at for at, it in enumerate(scores) if it >= least), key=lambda at: -scores[at])


def _padded(places: list[int], count: int) -> list[int]:
    return (places + [-1] * count)[:count]


def _top(node: GraphNode, scores: Array) -> Array:
    rows = (scores[index] for index in np.ndindex(scores.shape[:-1]))
    return exact([_padded(_candidates(it, *node["attributes"]), node["shape"][-1]) for it in rows])


def shared_part(a: Sequence[int], b: Sequence[int]) -> Fraction:
    """SUPPRESS-3: the intersection over the union."""
    areas = [1, 1, 1]
    for axis in range(2):
        (a_low, a_high), (b_low, b_high) = sorted(a[axis::2]), sorted(b[axis::2])
        sides = a_high - a_low, b_high - b_low, max(min(a_high, b_high) - max(a_low, b_low), 0)
        unit = 2 ** max(max(sides).bit_length() - 31, 0)
        areas = [area * (side // unit) for area, side in zip(areas, sides, strict=True)]
    return Fraction(areas[2], areas[0] + areas[1] - areas[2]) if areas[2] else Fraction(0)


def _suppress(node: GraphNode, scores: Array, boxes: Array) -> Array:
    (least, overlap), count, rows = node["attributes"], node["shape"][-1], []
    for item, kind in np.ndindex(scores.shape[:2]):
        waiting, kept, corners = (
            _candidates(scores[item, kind], least),
            list[int](),
            boxes[item].tolist(),
        )
        while waiting and len(kept) < count:
            best, *rest = waiting
            kept.append(best)
            parts = ((at, shared_part(corners[best], corners[at])) for at in rest)
            waiting = [at for at, part in parts if part * 2**31 <= overlap]
        rows.append(_padded(kept, count))
    return exact(rows)


SHAPES: dict[str, Callable[..., Shape]] = {"top": _top_shape, "suppress": _suppress_shape}
RANGES: dict[str, Callable[..., Array]] = dict.fromkeys(SHAPES, _range)
RULES: dict[str, Callable[..., Array]] = {"top": _top, "suppress": _suppress}
