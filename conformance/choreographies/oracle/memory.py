"""Rings, tensors, and the transfers that are in flight between them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conformance.choreographies.oracle.numbers import Array, Entry, initial, narrow, need, size_of

Site = tuple[int, int]


@dataclass(eq=False)
class Transfer:
    """Its data moves at once, and both ends are out of bounds until it is shown to be done."""

    kind: str  # "read", "write" or "increment", by the barrier that covers it
    stream: tuple[Any, int, int]  # the engine, the NoC and the channel
    unlanded: set[Any]  # the places that it has yet to reach
    departed: bool = False


@dataclass(eq=False)
class Cell:
    """A tile of a ring or of a tensor."""

    place: Any
    value: Array | None = None
    live: bool = False  # written, and not popped since
    writers: list[Transfer] = field(default_factory=list)
    readers: list[Transfer] = field(default_factory=list)

    def arriving(self, behind: Transfer | None = None) -> bool:
        """Whether a write may yet land, other than those that land before `behind` does."""
        stream = behind.stream if behind and behind.kind == "write" else None
        ours = [it for it in self.writers if self.place in it.unlanded]
        return any(it.kind != "write" or it.stream != stream for it in ours)

    def claim(self, writer: Transfer | None) -> None:
        need(not self.arriving(writer) and all(it.departed for it in self.readers), "data_race")


class Ring:
    def __init__(self, buffer: Entry, site: Site, tile: int) -> None:
        self.dtype, self.depth = buffer["dtype"], buffer["pages"]
        self.shape = buffer.get("tiles", [1, 1])
        self.page, self.tile_bytes = math.prod(self.shape), tile * tile * size_of(self.dtype)
        self.cells = [Cell(site) for _ in range(self.depth * self.page)]
        self.pushed = self.popped = self.high_water = 0
        self.reserved: dict[Any, int] = defaultdict(int)  # by engine, in pages since the start
        self.waited: dict[Any, int] = defaultdict(int)
        self.seen_front: dict[Any, int] = defaultdict(int)
        self.sharers = [self]

    def cell(self, number: int) -> Cell:
        return self.cells[number % len(self.cells)]

    def pages(self, first: int, count: int) -> list[list[Cell]]:
        need(first % self.depth + count <= self.depth, "ring_straddled")
        starts = range(first * self.page, (first + count) * self.page, self.page)
        return [[self.cell(start + i) for i in range(self.page)] for start in starts]

    def push(self, engine: Any, count: int) -> None:
        need(self.pushed + count <= self.reserved[engine], "buffer_overflow")
        for page in self.pages(self.pushed, count):
            need(any(cell.live for cell in page), "push_without_data")
        self.pushed += count
        self.high_water = max(self.high_water, self.pushed - self.popped)

    def need_waited(self, engine: Any, count: int, code: str) -> None:
        if self.popped + count > self.waited[engine]:
            need(self.seen_front[engine] + count > self.waited[engine], "buffer_underflow")
            need(False, code)

    def pop(self, engine: Any, count: int) -> None:
        self.need_waited(
            engine, count, "pop_before_wait" if count <= self.depth else "buffer_underflow"
        )
        for page in self.pages(self.popped, count):
            for cell in page:
                cell.live = False
        self.popped = self.seen_front[engine] = self.popped + count

    def shared(self, number: int) -> Iterator[tuple["Ring", Cell]]:
        """The tiles of other buffers that lie over tile `number`."""
        start = number % len(self.cells) * self.tile_bytes
        for other in (it for it in self.sharers if it is not self):
            for index, cell in enumerate(other.cells):
                if -other.tile_bytes < index * other.tile_bytes - start < self.tile_bytes:
                    yield other, cell

    def store(self, number: int, value: Array, writer: Transfer | None) -> None:
        cell = self.cell(number)
        cell.claim(writer)
        cell.value, cell.live, cell.readers = narrow(value, self.dtype), True, []
        cell.writers = [writer] if writer else []
        for other, under in self.shared(number):
            need(not under.live, "alias_clobber")
            under.claim(writer)
            under.value = cell.value if other.dtype == self.dtype else None


class Tensor:
    def __init__(self, entry: Entry, tile: int) -> None:
        self.dtype, self.role, self.shape = entry["dtype"], entry["role"], entry["shape"]
        self.plane = entry.get("plane") or (math.prod(self.shape[:-1]), [1, *self.shape][-1])
        self.tile, (self.down, self.across) = tile, (-(-it // tile) for it in self.plane)
        self.values = initial(entry).reshape(self.plane)
        self.cells = [Cell("memory") for _ in range(self.down * self.across)]
        self.written_in: dict[int, int] = {}  # the section, by tile
        self.read_in: dict[int, int] = {}

    def _view(self, number: int) -> Array:
        top, left = (it * self.tile for it in divmod(number, self.across))
        return self.values[top : top + self.tile, left : left + self.tile]

    def load(self, number: int, section: int, reader: Transfer) -> Array:
        cell, written = self.cells[number], self.written_in.get(number)
        if self.role in ("output", "activation"):
            need(written is not None and not cell.arriving(), "read_before_write")
        elif written is not None:
            need(written == section or (written < section and not cell.arriving()), "stale_state")
            need(not cell.arriving(), "data_race")
        cell.readers.append(reader)
        self.read_in[number] = max(section, self.read_in.get(number, 0))
        view = self._view(number)
        return np.pad(view, [(0, self.tile - extent) for extent in view.shape])

    def store(self, number: int, value: Array, section: int, writer: Transfer) -> None:
        if number in self.written_in:
            need(self.role == "state" and self.written_in[number] < section, "store_conflict")
        need(self.read_in.get(number, 0) <= section, "stale_state")
        self.cells[number].claim(writer)
        self.cells[number].writers, self.written_in[number] = [writer], section
        view = self._view(number)
        view[:] = narrow(value, self.dtype)[: len(view), : view.shape[1]]
