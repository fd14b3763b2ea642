"""A layer's jobs, and the addresses that each one reads and stores."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from tessera.choreo._arrays import Array
from tessera.choreo._values import Whole, value_of
from tessera.choreo.lowerings._grid import ceil_div
from tessera.choreo.lowerings._terms import TILE, Item, Term
from tessera.choreo.lowerings._windows import Passes

_AREA = TILE * TILE
LookUp = Callable[["TileRegion", Term], Term]  # an element of the table's page


def straight_runs(table: Array) -> Iterator[tuple[int, int, Array]]:
    """Cuts a table into runs of rows at even strides: the first row, the count and the strides."""
    strides = np.diff(table, axis=0, append=table[-1:])
    bends = np.flatnonzero((strides[1:] != strides[:-1]).any(axis=1)) + 1
    start = 0
    while start < len(table):
        later = bends[np.searchsorted(bends, start, "right") :]
        last = int(later[0]) if later.size else len(table) - 1
        yield start, last + 1 - start, strides[start]
        start = last + 1


class TileRegion:
    """The tiles of a result that hold `rows` x `cols` elements each, column by column.

    A window moves in no pattern that a body could follow, so where one moves, the compute engine
    looks its corner up in a table. A job has `entries` of it: a row of `fields` for each pass, and
    then the corners of the last windows.
    """

    def __init__(
        self, result: Item, passes: Passes, last: Passes, down: range, across: range
    ) -> None:
        self.down, self.across, self.jobs = down, across, len(down) * len(across)
        self.rows = min(result.plane[0] - down.start * TILE, TILE)
        self.cols = min(result.plane[1] - across.start * TILE, TILE)
        self.parts = ceil_div(self.rows, passes.part[0]), ceil_div(self.cols, passes.part[1])
        self._top, self._left = np.tile(down, len(across)), np.repeat(across, len(down))
        self.stores = self._top * result.tiles[1] + self._left
        self._corners = self._corners_of(passes, self.parts), self._corners_of(last, (1, 1))
        self._moving = [self._which_move(it) for it in self._corners]
        if passes.by_matmul:
            self._moving[0] = []
        counts = [
            it.shape[1] * len(moving)
            for it, moving in zip(self._corners, self._moving, strict=True)
        ]
        self._before_last = counts[0]
        self.entries = 1 << (sum(counts) - 1).bit_length() if sum(counts) else 0
        self.table_tiles = ceil_div(self.entries, _AREA)
        self._lay_out_reads(passes, last)

    def _corners_of(self, passes: Passes, parts: tuple[int, int]) -> Array:
        """[job, pass, 2 * window + axis], in tiles."""
        down, across, turn = (it.ravel() for it in np.indices((*parts, passes.count)))
        rows = self._top[:, None] * (TILE // passes.part[0]) + down
        cols = self._left[:, None] * (TILE // passes.part[1]) + across
        found = np.zeros((*rows.shape, 2 * len(passes.windows)), np.int64)
        for field, corner in enumerate(it for window in passes.windows for it in window.corner):
            at = zip((rows, cols, turn), corner.shape, strict=True)
            found[..., field] = corner[tuple(index % extent for index, extent in at)]
        return found

    def _which_move(self, corners: Array) -> list[int]:
        return [i for i in range(corners.shape[2]) if self._pattern(corners[..., i]) is None]

    def _pattern(self, corner: Array) -> int | str | None:
        """A corner that stays, or that goes with the job's own tile, needs no table."""
        if (corner == corner.flat[0]).all():
            return int(corner.flat[0])
        followed = {"top": self._top, "left": self._left}
        return next((key for key, it in followed.items() if (corner == it[:, None]).all()), None)

    def _lay_out_reads(self, passes: Passes, last: Passes) -> None:
        """`reads` has a row for each job: its table's tile, each run's first tiles, the last's."""
        main, final = (
            it[..., 0::2] * np.array([w.item.tiles[1] for w in some.windows], int) + it[..., 1::2]
            for it, some in zip(self._corners, (passes, last), strict=True)
        )
        columns = [np.arange(self.jobs)[:, None] * self.entries // _AREA] if self.entries else []
        self.pass_runs: list[tuple[int, list[int]]] = []
        by_pass = main.transpose(1, 0, 2).reshape(main.shape[1], self.jobs * main.shape[2])
        if main.size:
            for start, count, strides in straight_runs(by_pass):
                strides = strides.reshape(self.jobs, -1)
                if (strides == strides[0]).all():
                    self.pass_runs.append((count, strides[0].tolist()))
                    columns.append(main[:, start])
                else:
                    self.pass_runs += [(1, strides[0].tolist())] * count
                    columns += [main[:, first] for first in range(start, start + count)]
        self.reads = np.concatenate([*columns, final[:, 0]], axis=1)

    def table(self) -> Array:
        used = [it[..., moving] for it, moving in zip(self._corners, self._moving, strict=True)]
        rows = np.concatenate([it.reshape(self.jobs, it[0].size) for it in used], axis=1)
        flat = np.pad(rows * TILE, ((0, 0), (0, self.entries - rows.shape[1]))).ravel()
        return np.pad(flat, (0, -flat.size % TILE)).reshape(-1, TILE)

    def place(self, job: Whole) -> tuple[Term, Term]:
        """The tile row and column of a job."""
        if len(self.across) == 1:
            return job + self.down.start, self.across.start
        return job % len(self.down) + self.down.start, job // len(self.down) + self.across.start

    def corners_of_pass(self, job: Whole, number: Whole, look_up: LookUp) -> list[list[Term]]:
        """The first row and column of each window, in elements."""
        return self._corners_in(0, job, number * len(self._moving[0]), look_up)

    def corners_of_last(self, job: Whole, look_up: LookUp) -> list[list[Term]]:
        return self._corners_in(1, job, self._before_last, look_up)

    def _corners_in(
        self, which: int, job: Whole, first: Whole, look_up: LookUp
    ) -> list[list[Term]]:
        corners, moving = self._corners[which], self._moving[which]
        own = dict(zip(("top", "left"), self.place(job), strict=True))
        base = value_of(job * self.entries) % _AREA
        found = []
        for field in range(corners.shape[2]):
            pattern = self._pattern(corners[..., field])
            if pattern is None:
                found.append(look_up(self, base + (first + moving.index(field))))
            else:
                found.append((own[pattern] if isinstance(pattern, str) else pattern) * TILE)
        return [found[i : i + 2] for i in range(0, len(found), 2)]


def regions(result: Item, passes: Passes, last: Passes) -> Iterator[TileRegion]:
    """The whole tiles and the ragged edges, which differ in what a body may touch."""
    cuts = [
        [it for it in (range(extent // TILE), range(extent // TILE, tiles)) if it]
        for extent, tiles in zip(result.plane, result.tiles, strict=True)
    ]
    for down, across in product(*cuts):
        yield TileRegion(result, passes, last, down, across)
