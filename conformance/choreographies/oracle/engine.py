"""One engine, with its loops unrolled."""

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conformance.choreographies.oracle.accumulator import Accumulator
from conformance.choreographies.oracle.memory import Piece, Ring, Site, Transfer, block_of, pieces
from conformance.choreographies.oracle.numbers import Array, Entry, affine, need, size_of, spread
from conformance.choreographies.oracle.transfers import BARRIERS, TRANSFERS, Port

if TYPE_CHECKING:
    from conformance.choreographies.oracle.machine import Machine

_ASSUMED = {"assume_room": "reserve", "assume_pages": "wait", "sem_assume": "sem_wait"}
_UNMET = {"reserve": "buffer_overflow", "wait": "pop_before_wait", "sem_wait": "semaphore_protocol"}
_RING = ("reserve", "push", "wait", "pop", "assume_room", "assume_pages")
_WAITS = ("sem_wait", "sem_wait_min", "barrier")
_OF_BOTH_THREADS = (
    *TRANSFERS,
    *BARRIERS,
    *_WAITS,
    "fill",
    "store",
    "peek",
    "sem_set",
    "sem_assume",
)
_PACKERS = ("reserve", "assume_room", "pack", "pack_opaque", "push", "release")


class Step(NamedTuple):
    op: Entry
    variables: dict[str, int]
    section: int


def _reads_reservation(op: Entry) -> bool:
    operands = [it.get(key) for it in (op, *op.get("body", ())) for key in ("from", "a", "b")]
    return any(isinstance(it, dict) and it.get("reserved") for it in operands)


class Engine:
    def __init__(self, machine: "Machine", site: Site, kind: str) -> None:
        self.machine, self.site, self.kind = machine, site, kind
        self.left: list[Step] = []
        self.variables: dict[str, int] = {}  # of the present step, as is its section
        self.section = 0
        self.arrived = False
        self.port = Port(self)
        self.accumulator: Accumulator | None = None
        self.unpushed: set[Hashable] = set()  # tiles that it has packed since its last push
        self.unheard: set[Hashable] = set()  # and that its unpacker cannot know to be done

    def append(self, entry: Entry, item: Sequence[int]) -> None:
        variables = {f"w{i}": it for i, it in enumerate([*item, 0, 0, 0, 0][:4])}
        variables |= {"x": self.site[0], "y": self.site[1]}
        section = self.machine.sections.index(entry.get("section", self.machine.sections[0]))
        self.left += self._unrolled(entry, Step({}, variables, section), 0)

    def _unrolled(self, holder: Entry, outer: Step, depth: int) -> Iterator[Step]:
        for op in holder.get("ops", ()):
            if op["op"] != "loop":
                yield outer._replace(op=op)
                continue
            for turn in range(self.machine.trips.get(op["count"], op["count"])):
                inner = outer._replace(variables=outer.variables | {f"i{depth}": turn})
                yield from self._unrolled(op, inner, depth + 1)

    def take(self, at: int = 0) -> bool:
        """Takes one of the steps that are left, unless that one blocks."""
        op, self.variables, self.section = self.left[at]
        if op["op"] in _ASSUMED:
            op = {**op, "op": _ASSUMED[op["op"]]}
            need(self._is_ready(op), _UNMET[op["op"]])
        if not self._is_ready(op):
            return False
        self._perform(op)
        del self.left[at]
        self.machine.steps += 1
        return True

    def take_ahead(self) -> bool:
        """A step of the thread that is not blocked. Those on the accumulator keep their order."""
        if self.kind != "compute" or not self.left or self.left[0].op["op"] not in _RING:
            return False
        packs, held = self.left[0].op["op"] == "wait", False
        for at, (op, _, _) in enumerate(self.left):
            if op["op"] in _OF_BOTH_THREADS or _reads_reservation(op):
                break
            if (op["op"] in _PACKERS) == packs:
                return not (held and op["op"] not in _RING) and self.take(at)
            held |= op["op"] not in _RING
        return False

    def value(self, given: Any) -> int:
        return affine(given, self.variables)

    def semaphore(self, op: Entry) -> int:
        return self.machine.semaphores[self.site, op["semaphore"]]

    def _is_ready(self, op: Entry) -> bool:
        name = op["op"]
        if name in ("reserve", "wait"):
            ring = self.machine.rings[self.site, op["buffer"]]
            present = ring.pushed - ring.popped
            return bool((present if name == "wait" else ring.depth - present) >= op.get("pages", 1))
        if name == "sem_wait":
            return self.semaphore(op) == self.value(op["value"])
        if name == "sem_wait_min":
            return self.semaphore(op) >= self.value(op["value"])
        if name == "barrier":
            counts = self.machine.arrivals[op["group"]]
            counts[self] += 0 if self.arrived else 1
            self.arrived = min(counts.values()) < counts[self]
        return not self.arrived

    def _perform(self, op: Entry) -> None:
        name = op["op"]
        if name in _OF_BOTH_THREADS:
            self.unpushed, self.unheard = set(), set()
        if name in _RING:
            self._count(name, self.machine.rings[self.site, op["buffer"]], op.get("pages", 1))
        elif name in TRANSFERS:
            self.port.issue(op)
        elif name in BARRIERS:
            self.port.barrier(op)
        elif name in ("fill", "store", "pack_opaque"):
            self._fill(op)
        elif name in ("peek", "unpack"):
            self.elements(op["from"])
        elif name == "sem_set":
            self.machine.semaphores[self.site, op["semaphore"]] = self.value(op["value"])
        elif name in ("acquire", "release"):
            need((self.accumulator is None) == (name == "acquire"), "accumulator_protocol")
            self.accumulator = Accumulator(self, op) if name == "acquire" else None
        elif name not in _WAITS:
            need(self.accumulator, "accumulator_protocol")
            getattr(self.accumulator, name)(op)

    def _fill(self, op: Entry) -> None:
        ring, written = self.target(op["into"])
        values = spread(op.get("value", 0), (sum(it.length for it in written),), ring.dtype)
        ring.store_all(written, values, None, block_of(op["into"]))
        self.machine.opaque |= op["op"] != "fill"
        for piece in written if op["op"] == "pack_opaque" else ():
            self.packed(ring, piece)

    def _count(self, name: str, ring: Ring, pages: int) -> None:
        if name == "reserve":
            ring.reserved[self] = max(ring.reserved[self], ring.pushed + pages)
            ring.promised = max(ring.promised, ring.reserved[self])
        elif name == "wait":
            ring.waited[self] = max(ring.waited[self], ring.popped + pages)
            ring.seen_front[self] = ring.popped
            self.unheard &= self.unpushed
        else:
            getattr(ring, name)(self, pages)
            self.unpushed = set() if name == "push" else self.unpushed
        if name in ("reserve", "wait") and self.kind == "compute":
            ring.need_mover(self, "push" if name == "reserve" else "pop")

    def packed(self, ring: Ring, piece: Piece) -> None:
        self.unpushed.add(ring.cell(piece.tile))
        self.unheard.add(ring.cell(piece.tile))

    def numbers(self, tiles: Entry, start: int, shape: Sequence[int]) -> list[list[int]]:
        rows, cols = tiles.get("shape", shape)
        first, pitch = start + self.value(tiles.get("first", 0)), tiles.get("pitch", cols)
        return [[first + row * pitch + col for col in range(cols)] for row in range(rows)]

    def _locate(self, tiles: Entry, ring: Ring, start: int) -> list[Piece]:
        """Tiles are numbered among all that ever pass through the ring."""
        first, offset = self.value(tiles.get("first", 0)), self.value(tiles.get("offset", 0))
        need(offset >= 0 and first + offset // ring.tile_bytes >= 0, "tile_out_of_range")
        start, size = 0 if tiles.get("absolute") else start, size_of(ring.dtype)
        if "bytes" in tiles:
            found = pieces(start + first, offset // size, tiles["bytes"] // size, ring.area)
        else:
            found = [
                Piece(it, 0, ring.area)
                for line in self.numbers(tiles, start, ring.shape)
                for it in line
            ]
        need(not tiles.get("absolute") or found[-1].tile < len(ring.cells), "tile_out_of_range")
        return found

    def _need_window(self, ring: Ring, back: bool, last: Piece, local: bool = True) -> None:
        if local and ring.pointer(back):
            ring.need_mover(self, "push" if back else "pop")
        lap = (ring.pushed if back else ring.popped) // ring.depth
        need(not self.machine.strict or last.tile // len(ring.cells) == lap, "ring_straddled")

    def elements(
        self, given: Any, reader: Transfer | None = None, site: Site | None = None
    ) -> tuple[Ring, list[Piece], Array]:
        tiles = block_of(given)
        ring, back = (
            self.machine.rings[site or self.site, tiles["buffer"]],
            tiles.get("reserved", False),
        )
        found = self._locate(tiles, ring, (ring.pushed if back else ring.popped) * ring.page)
        reach, absolute = found[-1].tile // ring.page + 1, tiles.get("absolute", False)
        if back and not absolute:
            need(reach <= ring.reserved[self], "buffer_overflow")
        elif not absolute and not (ring.by_host and reach <= ring.depth):
            ring.need_waited(self, reach - ring.popped, "read_before_wait")
        if not absolute:
            self._need_window(ring, back, found[-1])
        values, is_range = [], "bytes" in tiles
        need(not is_range or any(ring.has(it, absolute) for it in found), "push_without_data")
        for piece in found:
            need(is_range or ring.has(piece, absolute), "push_without_data")
            values.append(ring.load(piece, reader))
            need(not self.machine.strict or ring.cell(piece.tile) not in self.unheard, "data_race")
        return ring, found, np.concatenate(values)

    def source(self, tiles: Any) -> list[list[tuple[Hashable, Array]]]:
        ring, found, values = self.elements(tiles)
        side, cols = self.machine.tile, block_of(tiles).get("shape", ring.shape)[1]
        named = [
            ((ring, it.tile), tile)
            for it, tile in zip(found, values.reshape(-1, side, side), strict=True)
        ]
        return [[*named[start : start + cols]] for start in range(0, len(named), cols)]

    def target(
        self, given: Any, site: Site | None = None, pointer: int | None = None
    ) -> tuple[Ring, list[Piece]]:
        """`pointer` is that of a multicast's sender."""
        tiles = block_of(given)
        ring = self.machine.rings[site or self.site, tiles["buffer"]]
        found, ring.lags = self._locate(tiles, ring, ring.pushed * ring.page), False
        if tiles.get("absolute"):
            return ring, found
        shift = 0 if pointer is None else pointer - ring.pointer(back=True)
        self.machine.drifted |= shift != 0
        moved = [it._replace(tile=it.tile + (shift if self.machine.strict else 0)) for it in found]
        next_lap = len(ring.cells) if moved[0].tile < ring.pushed * ring.page else 0
        found = [it._replace(tile=it.tile + next_lap) for it in moved]
        held = ring.promised if site else ring.reserved[self]
        need(
            found[-1].tile < held * ring.page, "multicast_unreserved" if site else "buffer_overflow"
        )
        self._need_window(ring, True, moved[-1], local=not site)
        ring.lags = self.machine.strict and shift != 0 and found[0].tile // ring.page != ring.pushed
        return ring, found
