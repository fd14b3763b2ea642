"""Which tiles of its operands each tile of a result needs, in passes that fit local memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tessera.choreo._arrays import Array
from tessera.choreo._values import Value
from tessera.choreo.lowerings._terms import (
    COL,
    ROW,
    STEP,
    TILE,
    Item,
    Term,
    evaluate,
    fetches,
    walk,
)

PAGE_BYTES = 72 * 1024  # two pages for each of nine types leave room for the results

# The rows and columns of a tile that one pass computes. A part costs as much as the whole, so
# parts are for the moves whose tile draws on distant corners of its source.
_PARTS = ((32, 32), (8, 32), (32, 8), (1, 32), (32, 1), (1, 1))
_FAR = 2**62
_ELEMENTS_AT_ONCE = 2**18


@dataclass(frozen=True)
class TileWindow:
    """A block of `item`'s tiles. Its corner is given by row part, column part and pass."""

    item: Item
    shape: tuple[int, int]
    corner: tuple[Array, Array]  # the tile row and the tile column; an extent of 1 repeats

    @property
    def tiles(self) -> int:
        return self.shape[0] * self.shape[1]


@dataclass(frozen=True)
class Passes:
    """Each part of a tile takes `count` passes of `steps`, and each pass has these windows."""

    windows: Sequence[TileWindow]  # one for each fetch, in the order of `fetches`
    count: int = 1
    steps: int = 1
    part: tuple[int, int] = (TILE, TILE)
    by_matmul: bool = False  # no body reads the windows


def _divisors(number: int) -> Iterator[int]:
    """The greatest first."""
    small = [it for it in range(1, int(number**0.5) + 1) if number % it == 0]
    yield from sorted({*small, *(number // it for it in small)}, reverse=True)


def _fit(windows: Sequence[TileWindow]) -> bool:
    taken: dict[str, int] = {}
    for it in windows:
        taken[it.item.dtype] = taken.get(it.item.dtype, 0) + it.tiles * it.item.tile_bytes
    return max(taken.values(), default=0) <= PAGE_BYTES


def _ends(
    index: Value, when: Sequence[Value], extents: Sequence[int], part: Sequence[int]
) -> tuple[Array, Array]:
    """The least and the greatest `index` in each row part, column part and step."""
    used = [any(it is leaf for it in walk(index)) for leaf in (ROW, COL, STEP)]
    rows, cols, steps = (extent if uses else 1 for extent, uses in zip(extents, used, strict=True))
    unused = {id(leaf) for leaf, uses in zip((ROW, COL, STEP), used, strict=True) if not uses}
    # A condition on data or on another axis is left out, which only widens the window.
    when = [it for it in when if not any(id(n) in unused or n.op == "fetch" for n in walk(it))]
    band = max(_ELEMENTS_AT_ONCE // (cols * steps * TILE), 1) * TILE
    on_data = any(it.op == "among" for it in walk(index))
    found: tuple[list[Array], list[Array]] = [], []
    for top in range(0, rows, band):
        places = np.ogrid[top : min(top + band, rows), :cols, :steps]
        shape, known = np.broadcast_shapes(*(it.shape for it in places)), dict[int, Array]()
        for end, pick, ends, none in zip(
            "bc", (np.minimum, np.maximum), found, (_FAR, -1), strict=True
        ):
            if on_data or not known:
                known = dict(zip(map(id, (ROW, COL, STEP)), places, strict=True))
            values = np.broadcast_to(evaluate(index, known, end), shape)
            for condition in when:
                values = np.where(evaluate(condition, known, end), values, none)
            for axis in range(2):
                values = pick.reduceat(values, np.arange(0, shape[axis], part[axis]), axis)
            ends.append(values)
    return np.concatenate(found[0]), np.concatenate(found[1])


def _stretch(ends: tuple[Array, Array], steps: int, tiles: int) -> tuple[int, Array]:
    """The tiles of a window along one axis, and where it starts, in passes of `steps`."""
    low, high = (it.reshape(*it.shape[:2], -1, min(steps, it.shape[2])) for it in ends)
    first, last = (np.clip(it // TILE, 0, tiles - 1) for it in (low.min(-1), high.max(-1)))
    size = max(int((last - first).max()) + 1, 1)
    return size, np.minimum(first, tiles - size)


def plan(term: Term, result: Item, steps: int = 1, whole: bool = False) -> Passes | None:
    """The fewest passes that fit, if any do. With `whole`, a tile is not cut into parts."""
    fields, extents = [it.fields for it in fetches(term)], (*result.plane, steps)
    parts = [(TILE, TILE)] if whole else _PARTS
    for part in parts:
        ends = [
            [_ends(it[axis], it["when"], extents, part) for axis in ("row", "col")] for it in fields
        ]
        for together in _divisors(steps):
            windows = []
            for it, (rows, cols) in zip(fields, ends, strict=True):
                height, top = _stretch(rows, together, it["item"].tiles[0])
                width, left = _stretch(cols, together, it["item"].tiles[1])
                windows.append(TileWindow(it["item"], (height, width), (top, left)))
            if _fit(windows):
                return Passes(windows, steps // together, together, part)
    return None


def plan_product(a: Item, b: Item) -> Passes:
    """A row of `a`'s tiles against a column of `b`'s."""
    for together in _divisors(a.tiles[1]):
        rows, cols, along = np.ogrid[: a.tiles[0], : b.tiles[1], : a.tiles[1] : together]
        windows = (
            TileWindow(a, (1, together), (rows, along)),
            TileWindow(b, (together, 1), (along, cols)),
        )
        if _fit(windows):
            break
    return Passes(windows, a.tiles[1] // together, together, by_matmul=True)
