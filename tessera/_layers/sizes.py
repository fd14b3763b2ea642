"""Open sizes while a model is lowered: what holds for all their values, and each run's own.

A `Size` is an `int` at its most. That is right for a bound, and wrong for any number that a run
computes with, such as a divisor or an index. Those come from `count_of` and `positions_of`.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tessera._layers.values import Ints, Span, check_positions, plain
from tessera._layers.values import need_fixed as need_fixed
from tessera.ops import Extent, Graph, Size, Tensor, same_size


class Undecided(ValueError):
    """An answer that differs between the sizes of a range."""


def is_open(*sizes: int) -> bool:
    return any(isinstance(size, Size) for size in sizes)


def has_form(size: int) -> bool:
    return not isinstance(size, Size) or bool(size.extents)


def same_shape(a: Sequence[int], b: Sequence[int]) -> bool:
    return len(a) == len(b) and all(map(same_size, a, b))


def ends(size: int) -> Span:
    """The least and the greatest value."""
    if not has_form(size):
        raise Undecided("a size mixes open sizes in a way that has no formula")
    return size.ends if isinstance(size, Size) else (size, size)


def least(size: int) -> int:
    return ends(size)[0]


def _unrounded(size: int, is_floor: bool) -> tuple[Fraction, Fraction, tuple[Extent, ...]]:
    """A slope, an offset and a product, whose line is below the size or else above it."""
    slope, offset = Fraction(getattr(size, "factor", size)), Fraction(0)
    extents: tuple[Extent, ...] = getattr(size, "extents", ())
    while len(extents) == 1 and (formula := extents[0].formula):
        dropped = formula.divisor - 1 if is_floor == (slope > 0) else 0
        offset += slope * Fraction(formula.offset - dropped, formula.divisor)
        slope, extents = slope * Fraction(formula.multiplier, formula.divisor), formula.extents
    return slope, offset, extents


def never_exceeds(a: int, b: int) -> bool:
    if has_form(room := b - a):
        return least(room) >= 0
    if ends(a)[1] <= least(b):
        return True
    (rise, start, product), (climb, base, other) = _unrounded(a, False), _unrounded(b, True)
    gaps = ((rise - climb) * end + start - base for end in Size(1, product).ends)
    return product == other and max(gaps) < 1


def is_less(a: int, b: int) -> bool:
    """`a < b`, if that has one answer."""
    if never_exceeds(a + 1, b) or never_exceeds(b, a):
        return never_exceeds(a + 1, b)
    raise Undecided(f"{a} is less than {b} at some sizes, and not at others")


def lesser(a: int, b: int) -> int:
    if never_exceeds(a, b) or never_exceeds(b, a):
        return a if never_exceeds(a, b) else b
    raise Undecided(f"{a} is less than {b} at some sizes, and greater at others")


def greater(a: int, b: int) -> int:
    return -lesser(-a, -b)


@dataclass(frozen=True)
class Stretch:
    """A `range` whose start and count may be open."""

    start: int
    count: int
    step: int = 1

    @classmethod
    def of(cls, indices: range) -> "Stretch":
        return cls(indices.start, len(indices), indices.step)

    @classmethod
    def between(cls, start: int, end: int, step: int = 1) -> "Stretch":
        need_fixed(step)
        if step == 0:
            raise ValueError("its step is 0")
        distance = end - start if step > 0 else start - end
        return cls(start, greater((distance + abs(step) - 1) // abs(step), 0), step)

    @classmethod
    def sliced(cls, size: int, start: int | None, end: int | None, step: int = 1) -> "Stretch":
        """`range(size)[start:end:step]`."""
        low, high = (0, size) if step > 0 else (-1, size - 1)

        def place(index: int | None, default: int) -> int:
            if index is None:
                return default
            return greater(index + size, low) if is_less(index, 0) else lesser(index, high)

        first, last = (low, high) if step > 0 else (high, low)
        return cls.between(place(start, first), place(end, last), step)

    @property
    def is_open(self) -> bool:
        return is_open(self.start, self.count)


def _extent_now(g: Graph, extent: Extent) -> Tensor:
    if (formula := extent.formula) is None:
        ones = g.broadcast_to(np.ones(1, np.int8), [Size(1, [extent])])
        return g.reduce(ones, "sum", keepdims=False)
    product = _size_now(g, Size(formula.multiplier, formula.extents))
    return g.div(g.add(product, formula.offset), formula.divisor)


def _size_now(g: Graph, size: int) -> Tensor:
    if not isinstance(size, Size):
        return g.constant(size)
    product = functools.reduce(g.mul, [_extent_now(g, extent) for extent in size.extents])
    return product if size.factor == 1 else g.mul(product, size.factor)


def count_of(g: Graph, size: int) -> Ints:
    """The size in each run, of rank 0."""
    span = ends(size)
    return plain(_size_now(g, size), span)


def positions_of(g: Graph, count: int, later: int = 0) -> Any:
    """The numbers below `count`, along an axis that has `later` more behind it.

    They are an array if `count` is fixed, and `Ints` if it is open.
    """
    shape = [count, *[1] * later]
    if isinstance(count, Size):
        return plain(g.reshape(g.positions(count), shape), (0, int(count) - 1))
    check_positions(count)
    return np.arange(count, dtype=np.int32).reshape(shape)


def numbers_of(g: Graph, stretch: Stretch) -> Ints:
    last = max(int(stretch.count) - 1, 0)
    reached = [start + at * stretch.step for start in ends(stretch.start) for at in (0, last)]
    numbers = g.add(g.mul(g.positions(stretch.count), stretch.step), _size_now(g, stretch.start))
    return plain(numbers, (min(reached), max(reached)))


def take(g: Graph, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`Graph.gather` along an open axis, whose end only a run knows. An index past that gives 0."""
    rank, added = len(x.shape), len(indices.shape)
    others = [other for other in range(rank) if other != axis]
    rows, first = g.transpose(x, [axis, *others]) if axis else x, g.reshape(indices, [-1])
    taken = g.reduce_spans(rows, first, g.add(first, 1), "max", dtype=x.dtype)
    taken = g.reshape(taken, [*indices.shape, *rows.shape[1:]])
    if axis == 0 or added == 0:
        return taken
    before, after = range(added, added + axis), range(added + axis, added + rank - 1)
    return g.transpose(taken, [*before, *range(added), *after])


def cut(g: Graph, x: Tensor, stretches: Sequence[Stretch]) -> Tensor:
    """`Graph.slice` by a stretch for each axis. One whose start is open is looked up."""
    direct = [
        Stretch(0, size) if is_open(it.start) else it
        for size, it in zip(x.shape, stretches, strict=True)
    ]
    starts, steps = [it.start for it in direct], [it.step for it in direct]
    result = g.slice(x, starts, [it.count for it in direct], steps)
    for axis, (size, it) in enumerate(zip(x.shape, stretches, strict=True)):
        if is_open(it.start):
            indices = g.clamp(numbers_of(g, it).tensor, 0, int(size) - 1)
            result = (
                take(g, result, indices, axis) if is_open(size) else g.gather(result, indices, axis)
            )
    return result
