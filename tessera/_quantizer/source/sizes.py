"""Sizes that may be open, as products of symbols, and what is known of a tensor before a run."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class OpenSize:
    """A positive factor times one or more symbols, each of which is the size of some axis."""

    factor: int
    symbols: tuple[int, ...]  # in order


Size = int | OpenSize
Shape = tuple[Size, ...]


class Facts(NamedTuple):
    """Each is None where it is not known."""

    dtype: str | None = None
    shape: Shape | None = None
    numbers: tuple[Size | None, ...] | None = None  # the elements of a short list of integers


def _parts(size: Size) -> tuple[int, tuple[int, ...]]:
    return (size, ()) if isinstance(size, int) else (size.factor, size.symbols)


def _size(factor: int, symbols: Iterable[int]) -> Size:
    ordered = tuple(sorted(symbols))
    return OpenSize(factor, ordered) if ordered and factor else factor


def product(sizes: Iterable[Size]) -> Size:
    parts = [*map(_parts, sizes)]
    factor = math.prod(factor for factor, _ in parts)
    return _size(factor, (symbol for _, symbols in parts for symbol in symbols))


def quotient(whole: Size, part: Size) -> Size | None:
    """None unless it is exact in every run."""
    (top, above), (bottom, below) = _parts(whole), _parts(part)
    if bottom <= 0 or top % bottom or Counter(below) - Counter(above):
        return None
    return _size(top // bottom, (Counter(above) - Counter(below)).elements())


class Symbols:
    """Hands out symbols, and remembers an axis that has each open size."""

    def __init__(self) -> None:
        self._named: dict[Hashable, OpenSize] = {}
        self._members: dict[Size, frozenset[Size]] = {}  # of each result of broadcasting
        self.places: dict[Size, tuple[str, int]] = {}  # the first tensor that has it, and the axis

    def named(self, key: Hashable) -> OpenSize:
        """The same size for the same key."""
        return self._named.setdefault(key, OpenSize(1, (len(self._named),)))

    def fresh(self) -> OpenSize:
        return self.named(object())

    def note(self, name: str, shape: Shape) -> None:
        for axis, size in enumerate(shape):
            self.places.setdefault(size, (name, axis))

    def _stretched(self, sizes: Sequence[Size]) -> Size:
        if fixed := [size for size in sizes if isinstance(size, int) and size != 1]:
            return fixed[0]
        members = frozenset[Size]().union(*(self._members.get(it, [it]) for it in sizes)) - {1}
        if len(members) < 2:
            return next(iter(members), 1)
        size = self.named(members)  # any of them may be 1 in a run
        self._members[size] = members
        return size

    def broadcast(self, *shapes: Shape) -> Shape:
        rank = max(map(len, shapes))
        padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
        return tuple(self._stretched(sizes) for sizes in zip(*padded, strict=True))
