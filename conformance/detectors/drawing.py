"""Random nodes of `top` and `suppress`. Only raw bits are drawn, so the vectors use these too."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from conformance import Array, Case, Dice
from conformance.ops.oracle.ranking import shared_part
from conformance.rows.drawing import RowDraft

_SCORE_RANGES = (0, 1), (-2, 3), (0, 255), (-128, 127), (-(2**15), 2**15 - 1), (0, 2**32 - 1)


def _scores(p: RowDraft, shape: Sequence[int]) -> tuple[int, int]:
    """Scores with many ties or with few, and the least that counts."""
    dice, wide = p.dice, [(-(2**31), 2**31 - 1), (-(2**63), 2**63 - 1)]
    low, high = [*_SCORE_RANGES, *wide][dice.between(0, 7)]
    values = dice.array(shape, "int64", low, high)
    some = int(values.flat[dice.between(0, values.size - 1)]) if values.size else 0
    least = p.pick(-(2**63), low, some, some, dice.edgy(low, high), min(high + 1, 2**63 - 1))
    return p.given(values, low, high), least


def _corners(dice: Dice, shape: Sequence[int], bits: int) -> Array:
    """Boxes that crowd round a few others, with some turned over and some without an area."""
    size, count = 2**bits, math.prod(shape)
    crowds = dice.array([dice.between(1, 6), 4], "int64", -size, size)
    nudge = size >> dice.between(1, 4)
    corners = crowds[dice.array([count], "int64", 0, len(crowds) - 1)]
    corners = corners + dice.array([count, 4], "int64", -nudge, nudge)
    return np.asarray(np.clip(corners, -size, size)).reshape(*shape, 4)


def _overlap(p: RowDraft, corners: Array) -> int:
    """Often within one of what two of the boxes share."""
    dice, boxes = p.dice, corners.reshape(-1, 4).tolist()
    if not boxes or dice.chance(0.4):
        return p.pick(0, 2**29, 2**30, 2**31, dice.edgy(0, 2**31))
    pairs = ([boxes[dice.between(0, min(len(boxes), 9) - 1)] for _ in "ab"] for _ in range(8))
    part = next((it for pair in pairs if 0 < (it := shared_part(*pair)) < 1), 0.5)
    return math.floor(part * 2**31) + dice.between(0, 1)


def _lengths(p: RowDraft, open_size: int) -> tuple[int, int]:
    """Of a row of scores, and of a row of places."""
    width = 0 if p.dice.chance(0.02) else p.size(7, 8, 31, 64, 200, 1500)
    count = p.pick(1, 2, 10, min(width, 200), min(width, 200) + 2)
    return p.pick(width, open_size or width), p.pick(count, open_size or count)


def top(p: RowDraft, open_size: int = 0) -> int:
    rows, (width, count) = p.leading(), _lengths(p, open_size)
    scores, least = _scores(p, [*rows, width])
    return p.add("top", [scores], [least], None, [*rows, count])


def suppress(p: RowDraft, open_size: int = 0) -> int:
    items, classes = p.pick(1, 2, open_size or 1), p.size(3, 12)
    width, count = _lengths(p, open_size)
    scores, least = _scores(p, [items, classes, width])
    bits = p.pick(2, 4, 6, 14, 30, 31, 45, 61)
    corners = _corners(p.dice, [items, width], bits)
    operands = [scores, p.given(corners, -(2**bits), 2**bits)]
    shape = [items, classes, min(count, 30)]
    return p.add("suppress", operands, [least, _overlap(p, corners)], None, shape)


DRAWS: dict[str, Callable[..., int]] = {"top": top, "suppress": suppress}


def drawn(dice: Dice, op: str, room: int) -> Case:
    """One node of `op` that the docs accept, and a step."""
    p = RowDraft(dice, room)
    y = DRAWS[op](p)
    return p.case([y], p.fed) | {"fast": [y] if all(p.shape(y)) else []}
