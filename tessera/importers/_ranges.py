"""The ranges in `shapes`, as the extents of a graph."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from tessera._native import Refusal
from tessera.importers._options import Shapes
from tessera.ops import Extent, Graph, Size

_Lowered = TypeVar("_Lowered")
_Place = tuple[str, int]  # an input and one of its axes


def _open_extents(size: int) -> list[Extent]:
    """Those that a size is made of or derived from."""
    found: list[Extent] = []
    for extent in size.extents if isinstance(size, Size) else ():
        found += _open_extents(Size(1, extent.formula.extents)) if extent.formula else [extent]
    return found


def declare_extents(g: Graph, shape: Sequence[int], declared: set[Extent]) -> None:
    """Gives the graph those extents of a shape that are not among the `declared`, which grow."""
    for extent in (it for size in shape for it in _open_extents(size)):
        if extent not in declared:
            declared.add(extent)
            g.extent(extent.name, range(extent.least, extent.most + 1))


def described(shape: Sequence[int]) -> str:
    """An input's shape as `shapes` gives it."""

    def given(size: int) -> int | range:
        if not isinstance(size, Size):
            return size
        return range(size.ends[0], size.ends[1] + 1, size.factor)

    return str(list(map(given, shape)))


class OpenAxes:
    """Axes share an extent if they have one symbol, or if the model needs them to be equal.

    A file need not say that a mask is as long as its text. So each axis starts with an extent of
    its own, and two of one range are tied when an operator's operands do not fit without that.
    """

    def __init__(self, shapes: Shapes, symbols: Mapping[_Place, str]) -> None:
        self._shapes = shapes
        self._ranges = {
            (name, axis): size
            for name, shape in shapes.items()
            for axis, size in enumerate(shape)
            if isinstance(size, range)
        }
        self._names = {
            place: symbols.get(place) or "{}[{}]".format(*place) for place in self._ranges
        }
        self._declared: set[Extent] = set()
        self._suspects: set[Extent] = set()

    def _extent(self, place: _Place) -> Extent:
        values, name = self._ranges[place], self._names[place]
        name = name if values.step == 1 else f"{name}/{values.step}"
        return Extent(name, values[0] // values.step, values[-1] // values.step)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(
                Size(size.step, [self._extent((name, axis))]) if isinstance(size, range) else size
                for axis, size in enumerate(shape)
            )
            for name, shape in self._shapes.items()
        }

    def declare(self, g: Graph, shape: Sequence[int]) -> None:
        """Gives the graph the extents of an input."""
        declare_extents(g, shape, self._declared)

    def suspect(self, sizes: Iterable[int]) -> None:
        """Notes the sizes of an operator whose operands do not fit."""
        self._suspects = {it for size in sizes for it in _open_extents(size)}

    def _tie(self) -> bool:
        """Ties two suspects, for choice the same axis of two inputs. False if there are none."""
        places = [place for place in self._ranges if self._extent(place) in self._suspects]
        pairs = [
            (a, b)
            for a, b in itertools.combinations(places, 2)
            if self._ranges[a] == self._ranges[b] and self._names[a] != self._names[b]
        ]
        if not pairs:
            return False
        a, b = min(pairs, key=lambda pair: (pair[0][1] != pair[1][1], pair[0][0] == pair[1][0]))
        kept, dropped = self._names[a], self._names[b]
        self._names = {at: kept if name == dropped else name for at, name in self._names.items()}
        return True

    def lowered(self, attempt: Callable[[], _Lowered]) -> _Lowered:
        """What `attempt` makes, in a new graph each time, once the axes are tied as it needs."""
        while True:
            self._declared, self._suspects = set(), set()
            try:
                return attempt()
            except Refusal:
                if not self._tie():
                    raise
