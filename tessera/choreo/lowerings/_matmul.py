"""A blocked matmul on a grid, with multicast along its rows and columns."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tessera._native import lib
from tessera.choreo._arrays import DTYPES, FLOATS, dtype_name
from tessera.choreo._builder import Corners, Engine, Place
from tessera.choreo._operands import Buffer, Site, Tensor, Tiles, rectangle
from tessera.choreo._program import Program
from tessera.choreo._values import Whole
from tessera.choreo._vocabulary import DEFAULT_TARGET, TARGETS
from tessera.choreo.lowerings._grid import (
    LOCAL_MEMORY,
    EvenPieces,
    ceil_div,
    each,
    grid_of,
    shares,
    spans,
    whole_numbers,
)

_SUB_ROWS, _SUB_COLS = 2, 4  # a sub-block fills the 8 tiles of a 32-bit accumulator
_Blocks = Iterator[tuple[Whole, Whole, int, int]]  # top, left, rows and columns, in tiles


def matmul(
    m: int,
    k: int,
    n: int,
    dtype: Any = "bf16",
    grid: tuple[int, int] = (4, 4),
    *,
    target: str = DEFAULT_TARGET,
    tile: int = 32,
    block: tuple[int, int, int] = (8, 4, 8),
) -> Program:
    """A program from "a" [m, k] and "b" [k, n] to "c" [m, n], on up to `grid` sites in x and y.

    Floats give float32, summed with K ascending on any grid. 8-bit integers give int32, and wider
    ones int64. `block` is the most tiles along M, K and N that a site works on at once.
    """
    m, k, n = whole_numbers("m, k and n", (m, k, n), 3, 0)
    p, dtype = Program(target, tile), dtype_name(dtype)
    a, b = p.tensor("a", (m, k), dtype, "input"), p.tensor("b", (k, n), dtype, "input")
    c = p.tensor("c", (m, n), _sum_type(dtype), "output")
    grid, most = grid_of(p, grid), whole_numbers("the block", block, 3, 1)
    if m and k and n:
        _MatmulPlacement(p, a, b, c, grid, most).emit()
    else:
        _store_zeros(p, c)
    p.validate()
    return p


def _size(dtype: str) -> int:
    return int(lib.tsr_dtype_size(DTYPES[dtype]))


def _sum_type(dtype: str) -> str:
    if dtype in FLOATS:
        return "fp32"
    return "int32" if _size(dtype) == 1 else "int64"


def _store_zeros(p: Program, c: Tensor) -> None:
    zeros = p.buffer("c", (0, 0), 1, c.dtype)
    with p.engine((0, 0), "writer") as e:
        e.reserve(zeros)
        e.fill(zeros)
        e.push(zeros)
        e.wait(zeros)
        with e.loop(c.tiles[0] * c.tiles[1]) as i:
            e.write(zeros, c, i)
        e.write_barrier()
        e.pop(zeros)


class _Line:
    """One operand's way along a row or a column of sites. The first reads, and multicasts."""

    def __init__(self, p: Program, tensor: Tensor, buffer: Buffer, receivers: int) -> None:
        self.tensor, self.buffer, self.receivers = tensor, buffer, receivers
        self.separate_queues = TARGETS[p.target].separate_queues
        if receivers:
            self.ready = p.semaphore(f"{tensor.name}_ready")
            self.valid = p.semaphore(f"{tensor.name}_valid")
            self.one = p.semaphore(f"{tensor.name}_one", 1)

    def send(self, e: Engine, tile: Whole, block: Tiles, to: Corners) -> None:
        e.reserve(self.buffer)
        e.read(self.tensor, tile, block)
        e.read_barrier()
        if self.receivers:
            e.sem_wait(self.ready, self.receivers)
            e.sem_set(self.ready, 0)
            e.multicast(block.reserved, block, to)
            if self.separate_queues:
                e.flush()
            e.sem_multicast(self.one, to, into=self.valid)  # the same channel: it lands second
            e.flush()
        e.push(self.buffer)

    def receive(self, e: Engine, sender: Place) -> None:
        e.reserve(self.buffer)
        e.sem_inc(self.ready, sender)
        e.sem_wait(self.valid, 1)
        e.sem_set(self.valid, 0)
        e.push(self.buffer)


class _MatmulPlacement:
    """Site (x, y) owns row share y and column share x of "c", and cuts them into blocks.

    Every site takes the same number of blocks, so that a line's sites meet at each multicast.
    """

    def __init__(
        self, p: Program, a: Tensor, b: Tensor, c: Tensor, grid: Site, most: list[int]
    ) -> None:
        self.p, self.c = p, c
        self.rows, self.cols = shares(c.tiles[0], grid[1]), shares(c.tiles[1], grid[0])
        while not self._cut(a, most) and max(most) > 1:
            most[most.index(max(most))] -= 1
        sites = rectangle((0, 0), (len(self.cols) - 1, len(self.rows) - 1))
        rows, depth, cols = self.block
        first = p.buffer("a", sites, 2, a.dtype, tiles=(rows, depth))
        second = p.buffer("b", sites, 2, b.dtype, tiles=(depth, cols))
        self.a = _Line(p, a, first, len(self.cols) - 1)
        self.b = _Line(p, b, second, len(self.rows) - 1)
        self.out = p.buffer("c", sites, 2, c.dtype, tiles=self.sub_block)
        if self.depth_blocks > 1:
            self.partial = p.buffer("partial", sites, self.spills, c.dtype, tiles=self.sub_block)

    def _cut(self, a: Tensor, most: list[int]) -> bool:
        """Chooses the blocks, and says whether they fit a site."""
        self.row_blocks = min(ceil_div(len(self.rows[0]), most[0]), len(self.rows[-1]))
        self.col_blocks = min(ceil_div(len(self.cols[0]), most[2]), len(self.cols[-1]))
        self.depth_blocks = ceil_div(a.tiles[1], most[1])
        self.depths = spans(a.tiles[1], self.depth_blocks)
        rows = ceil_div(len(self.rows[0]), self.row_blocks)
        cols = ceil_div(len(self.cols[0]), self.col_blocks)
        self.block = rows, self.depths[0].size, cols
        self.sub_block = min(rows, _SUB_ROWS), min(cols, _SUB_COLS)
        self.spills = ceil_div(rows, _SUB_ROWS) * ceil_div(cols, _SUB_COLS)
        area, target = self.p.tile**2, TARGETS[self.p.target]
        operands = 2 * (rows + cols) * self.depths[0].size * _size(a.dtype) * area
        page = self.sub_block[0] * self.sub_block[1] * _size(self.c.dtype) * area
        declared = operands + (2 + (self.spills if self.depth_blocks > 1 else 0)) * page
        gaps = 3 * (target.alignment - 1) if area % target.alignment else 0  # between the buffers
        return (
            operands + (2 + self.spills) * page <= LOCAL_MEMORY
            and declared + gaps <= target.memory - target.firmware
        )

    def emit(self) -> None:
        self._engines("reader", self._read)
        self._engines("compute", self._compute)
        self._engines("writer", self._write)

    def _engines(self, kind: str, body: Any) -> None:
        """Sites with shares of one size and the same part in a multicast run the same code."""
        alike = defaultdict(list)
        for y, rows in enumerate(self.rows):
            for x, cols in enumerate(self.cols):
                sends = {"reader": x == 0, "writer": y == 0}.get(kind)
                alike[len(rows), len(cols), sends].append(((x, y), (rows.start, cols.start)))
        for (height, width, sends), members in alike.items():
            sites, items = zip(*members, strict=True)
            with self.p.engine(sites, kind, items=items) as e:
                body(e, self._blocks(e, height, width), sends)

    def _blocks(self, e: Engine, height: int, width: int) -> _Blocks:
        for top, rows in each(e, spans(height, self.row_blocks)):
            for left, cols in each(e, spans(width, self.col_blocks)):
                yield e.item[0] + top, e.item[1] + left, rows, cols

    def _read(self, e: Engine, blocks: _Blocks, sends: bool) -> None:
        a = self.a
        for top, _, rows, _ in blocks:
            for at, depth in each(e, self.depths):
                if sends:
                    row = (1, e.y), (a.receivers, e.y)
                    a.send(e, top * a.tensor.tiles[1] + at, a.buffer.block(0, (rows, depth)), row)
                else:
                    a.receive(e, (0, e.y))
        if not sends:
            e.atomic_barrier()
        elif a.receivers:
            e.write_barrier()

    def _write(self, e: Engine, blocks: _Blocks, sends: bool) -> None:
        """As on the hardware, which has two engines for movement, the writer also brings "b"."""
        b, across = self.b, self.c.tiles[1]
        for top, left, rows, cols in blocks:
            for at, depth in each(e, self.depths):
                if sends:
                    column = (e.x, 1), (e.x, b.receivers)
                    b.send(e, at * across + left, b.buffer.block(0, (depth, cols)), column)
                else:
                    b.receive(e, (e.x, 0))
            for row, col, height, width in _sub_blocks(e, rows, cols):
                e.wait(self.out)
                e.write(
                    self.out.block(0, (height, width)), self.c, (top + row) * across + left + col
                )
                e.flush()
                e.pop(self.out)
        e.write_barrier()
        if not sends:
            e.atomic_barrier()

    def _compute(self, e: Engine, blocks: _Blocks, _sends: None) -> None:
        a, b = self.a.buffer, self.b.buffer
        for _, _, rows, cols in blocks:
            for span, first, last in _with_ends(self.depths):
                for _, depth in each(e, [span]):
                    e.wait(a)
                    e.wait(b)
                    for row, col, height, width in _sub_blocks(e, rows, cols):
                        left = a.block(row * depth, (height, depth))
                        self._multiply(e, left, b.block(col, (depth, width), cols), first, last)
                    e.pop(a)
                    e.pop(b)

    def _multiply(self, e: Engine, a: Tiles, b: Tiles, first: bool, last: bool) -> None:
        """A spill is reloaded, not added to, so that each sum is one chain over all of K."""
        shape, into = (a.shape[0], b.shape[1]), self.out if last else self.partial
        e.acquire(self.c.dtype)
        if not first:
            e.wait(self.partial)
            e.copy(self.partial.block(0, shape))
            e.pop(self.partial)
        e.matmul(a, b)
        e.reserve(into)
        e.pack(into.block(0, shape))
        e.push(into)
        e.release()


def _sub_blocks(e: Engine, rows: int, cols: int) -> _Blocks:
    for row, height in each(e, spans(rows, ceil_div(rows, _SUB_ROWS))):
        for col, width in each(e, spans(cols, ceil_div(cols, _SUB_COLS))):
            yield row, col, height, width


def _with_ends(pieces: list[EvenPieces]) -> Iterator[tuple[EvenPieces, bool, bool]]:
    """The spans with the first and the last piece set apart, and which of the two each is."""
    for number, (start, count, size) in enumerate(pieces):
        head, tail = number == 0, number == len(pieces) - 1
        cuts = sorted({0, 1 if head else 0, count - 1 if tail else count, count})
        for low, high in pairwise(cuts):
            span = EvenPieces(start + low * size, high - low, size)
            yield span, head and low == 0, tail and high == count
