"""Rings, tensors, and the transfers that are in flight between them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from conformance.choreographies.oracle.numbers import (
    Array,
    Entry,
    initial,
    narrow,
    need,
    size_of,
    spread,
)

Site = tuple[int, int]


class Piece(NamedTuple):
    """Elements of one tile, which lie row by row."""

    tile: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def mask(self) -> int:
        return (1 << self.stop) - (1 << self.start)


def pieces(tile: int, start: int, count: int, area: int) -> list[Piece]:
    """`count` elements from element `start` of a tile on."""
    stop = start + count
    return [
        Piece(tile + it, max(start - it * area, 0), min(stop - it * area, area))
        for it in range(start // area, -(-stop // area))
    ]


def block_of(tiles: Any) -> Entry:
    return {"buffer": tiles} if isinstance(tiles, str) else tiles


@dataclass(eq=False)
class Transfer:
    """Its data moves at once, and both ends are out of bounds until it is shown to be done."""

    kind: str  # "read", "write" or "increment", by the barrier that covers it
    stream: tuple[Any, int, int, Any]  # the engine, the NoC, the channel and a multicast's sites
    sites: list[Site]  # that it names
    unlanded: set[Any]  # the places that it has yet to reach
    posted: bool
    is_flag: bool
    fans_out: bool
    departed: bool = False


@dataclass(eq=False)
class Cell:
    """A tile of a ring or of a tensor. A set of its elements is a mask of bits."""

    place: Any
    values: Array
    live: int = 0  # written, and not popped since
    held: int = 0  # written in any lap
    spare: int = 0  # live by a multicast, which its receiver may drop
    ahead: int = 0  # landed past the page that the ring's own pointer gave
    passed: int = 0  # and then an older page was pushed
    writers: list[tuple[Transfer, int]] = field(default_factory=list)
    readers: list[tuple[Transfer, int]] = field(default_factory=list)

    def arriving(self, mask: int, behind: Transfer | None = None) -> bool:
        """Whether a write may yet land, other than those that land before `behind` does."""
        stream = behind.stream if behind and behind.kind == "write" else None
        ours = [it for it, where in self.writers if where & mask and self.place in it.unlanded]
        return any(it.kind != "write" or it.stream != stream for it in ours)

    def claim(self, mask: int, writer: Transfer | None) -> None:
        gone = all(it.departed for it, where in self.readers if where & mask)
        need(gone and not self.arriving(mask, writer), "data_race")

    def mark(self, mask: int, writer: Transfer | None) -> None:
        self.writers = [(it, where & ~mask) for it, where in self.writers if where & ~mask]
        self.writers += [(writer, mask)] if writer else []


class Ring:
    """`strict` is whether it keeps the hardware's rules."""

    def __init__(self, buffer: Entry, site: Site, tile: int, strict: bool) -> None:
        self.dtype, self.depth, self.strict = buffer["dtype"], buffer["pages"], strict
        self.shape, self.area = buffer.get("tiles", [1, 1]), tile * tile
        self.page, self.tile_bytes = math.prod(self.shape), self.area * size_of(self.dtype)
        zeros = spread(0, (self.area,), self.dtype)
        self.cells = [Cell(site, zeros.copy()) for _ in range(self.depth * self.page)]
        self.pushed = self.popped = self.promised = self.high_water = 0
        self.by_host = "tensor" in buffer
        # By engine, in pages since the start.
        self.reserved: dict[Any, int] = defaultdict(lambda: self.depth if self.by_host else 0)
        self.waited: dict[Any, int] = defaultdict(int)
        self.seen_front: dict[Any, int] = defaultdict(int)
        self.movers: dict[str, Any] = {}  # the engine of the last push, and of the last pop
        self.sharers = [self]
        self.direct = False  # the host or an absolute operand writes its memory
        self.lags = False  # the last write into its reservation landed ahead

    def cell(self, number: int) -> Cell:
        return self.cells[number % len(self.cells)]

    def pointer(self, back: bool) -> int:
        return int((self.pushed if back else self.popped) % self.depth * self.page)

    def address(self, piece: Piece) -> int:
        return (piece.tile % len(self.cells) * self.area + piece.start) * size_of(self.dtype)

    def pages(self, first: int, count: int) -> list[list[Cell]]:
        need(first % self.depth + count <= self.depth, "ring_straddled")
        starts = range(first * self.page, (first + count) * self.page, self.page)
        return [[self.cell(start + i) for i in range(self.page)] for start in starts]

    def need_mover(self, engine: Any, move: str) -> None:
        need(not self.strict or self.movers.get(move, engine) is engine, "ring_shared")

    def push(self, engine: Any, count: int) -> None:
        need(self.pushed + count <= self.reserved[engine], "buffer_overflow")
        self.need_mover(engine, "push")
        for page in self.pages(self.pushed, count):
            need(self.direct or any(cell.live for cell in page), "push_without_data")
        self.pushed, self.movers["push"] = self.pushed + count, engine
        self.high_water = max(self.high_water, self.pushed - self.popped)
        if self.lags:
            for number in range(self.pushed * self.page, self.promised * self.page):
                self.cell(number).passed = self.cell(number).ahead

    def need_waited(self, engine: Any, count: int, code: str) -> None:
        if self.popped + count > self.waited[engine]:
            need(self.seen_front[engine] + count > self.waited[engine], "buffer_underflow")
            need(False, code)

    def pop(self, engine: Any, count: int) -> None:
        self.need_waited(
            engine, count, "pop_before_wait" if count <= self.depth else "buffer_underflow"
        )
        self.need_mover(engine, "pop")
        for page in self.pages(self.popped, count):
            for cell in page:
                cell.live = cell.ahead = cell.passed = 0
        self.popped = self.seen_front[engine] = self.popped + count
        self.movers["pop"] = engine

    def shared(self, piece: Piece) -> Iterator[tuple["Ring", Piece]]:
        """The elements of other buffers that lie over the piece."""
        start = self.address(piece)
        stop = start + piece.length * size_of(self.dtype)
        for other in (it for it in self.sharers if it is not self):
            low, high = start // size_of(other.dtype), -(-stop // size_of(other.dtype))
            for under in pieces(0, low, high - low, other.area):
                yield from [(other, under)] if under.tile < len(other.cells) else []

    def has(self, piece: Piece, absolute: bool) -> bool:
        """Whether some of the piece is written."""
        cell = self.cell(piece.tile)
        return bool((cell.live | (cell.held if absolute or self.direct else 0)) & piece.mask)

    def load(self, piece: Piece, reader: Transfer | None) -> Array:
        cell = self.cell(piece.tile)
        need(not cell.arriving(piece.mask), "data_race")
        cell.readers += [(reader, piece.mask)] if reader else []
        cell.ahead, cell.passed = cell.ahead & ~piece.mask, cell.passed & ~piece.mask
        return cell.values[piece.start : piece.stop]

    def _store(self, piece: Piece, writer: Transfer | None, absolute: bool) -> None:
        cell, mask = self.cell(piece.tile), piece.mask
        cell.claim(mask, writer)
        for other, under in self.shared(piece):
            below = other.cells[under.tile]
            need(not below.live & under.mask, "alias_clobber")
            below.claim(under.mask, writer)
            below.held = below.held | under.mask if other.dtype == self.dtype else 0
        cell.mark(mask, writer)
        cell.held |= mask
        if not absolute:
            need(not cell.passed & mask, "push_without_data")
            by_multicast = writer is not None and writer.fans_out
            cell.live, cell.spare = cell.live | mask, cell.spare & ~mask | mask * by_multicast
            cell.ahead = cell.ahead | mask if self.lags else cell.ahead & ~mask

    def store_all(
        self, written: list[Piece], values: Array | None, writer: Transfer | None, tiles: Entry
    ) -> None:
        for piece in written:
            self._store(piece, writer, tiles.get("absolute", False))
        if values is not None:
            self.set_values(written, values)

    def set_values(self, written: list[Piece], values: Array) -> None:
        for piece in written:
            alike = [(ring, it) for ring, it in self.shared(piece) if ring.dtype == self.dtype]
            for ring, it in [(self, piece), *alike]:
                ring.cell(it.tile).values[it.start : it.stop] = values[: it.length]
            values = values[piece.length :]

    def leaves_a_reservation(self) -> bool:
        free = range(self.pushed * self.page, (self.popped + self.depth) * self.page)
        return any(it.live & (it.passed | ~it.spare) for it in map(self.cell, free))


class Tensor:
    def __init__(self, entry: Entry, tile: int) -> None:
        self.dtype, self.role, self.shape = entry["dtype"], entry["role"], entry["shape"]
        self.plane = entry.get("plane") or (math.prod(self.shape[:-1]), [1, *self.shape][-1])
        self.tile, (self.down, self.across) = tile, (-(-it // tile) for it in self.plane)
        self.values = initial(entry).reshape(self.plane)
        self.cells = [Cell("memory", np.zeros(0)) for _ in range(self.down * self.across)]
        # The last section that did, by tile and element; or -1.
        self.written_in, self.read_in = np.full((2, len(self.cells), tile * tile), -1)

    def _view(self, number: int) -> Array:
        top, left = (it * self.tile for it in divmod(number, self.across))
        return self.values[top : top + self.tile, left : left + self.tile]

    def padded(self, number: int) -> Array:
        view = self._view(number)
        return np.pad(view, [(0, self.tile - extent) for extent in view.shape]).ravel()

    def _inside(self, piece: Piece) -> list[int]:
        rows, cols = self._view(piece.tile).shape
        elements = range(piece.start, piece.stop)
        return [it for it in elements if it // self.tile < rows and it % self.tile < cols]

    def is_stored(self) -> bool:
        return bool((self.written_in >= 0).sum() == self.values.size)

    def load(self, piece: Piece, section: int, reader: Transfer) -> Array:
        cell, inside = self.cells[piece.tile], self._inside(piece)
        for element in inside if self.role not in ("input", "param") else ():
            written, arriving = self.written_in[piece.tile, element], cell.arriving(1 << element)
            if self.role != "state":
                need(written >= 0 and not arriving, "read_before_write")
            need(
                self.role != "state" or written == section or (written < section and not arriving),
                "stale_state",
            )
            need(not arriving, "data_race")
        cell.readers.append((reader, sum(1 << it for it in inside)))
        self.read_in[piece.tile, inside] = np.maximum(self.read_in[piece.tile, inside], section)
        return self.padded(piece.tile)[piece.start : piece.stop]

    def store(self, piece: Piece, values: Array, section: int, writer: Transfer) -> None:
        inside, first_free = self._inside(piece), section if self.role == "state" else 0
        need((self.written_in[piece.tile, inside] < first_free).all(), "store_conflict")
        need((self.read_in[piece.tile, inside] <= section).all(), "stale_state")
        cell, mask = self.cells[piece.tile], sum(1 << it for it in inside)
        cell.claim(mask, writer)
        cell.mark(mask, writer)
        self.written_in[piece.tile, inside] = section
        tile, view = self.padded(piece.tile), self._view(piece.tile)
        tile[piece.start : piece.stop] = narrow(values, self.dtype)
        view[:] = tile.reshape(self.tile, self.tile)[: len(view), : view.shape[1]]
