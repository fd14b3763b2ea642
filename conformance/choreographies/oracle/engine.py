"""One engine: a generator that yields while it is blocked."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from conformance.choreographies.oracle.accumulator import Accumulator
from conformance.choreographies.oracle.memory import Ring, Site, Transfer
from conformance.choreographies.oracle.numbers import Array, Entry, affine, narrow, need, spread

if TYPE_CHECKING:
    from conformance.choreographies.oracle.machine import Machine

_COVERS = {"read_barrier": "read", "write_barrier": "write", "atomic_barrier": "increment"}
_TRANSFERS = ("read", "write", "send", "multicast", "sem_inc", "sem_multicast")
_LOCAL = ("fill", "sem_set", "acquire", "release", "flush", *_COVERS)


@dataclass(eq=False)
class Message:
    """A semaphore operation on its way to a site. A multicast takes its value as it departs."""

    transfer: Transfer
    op: Entry
    to: Site
    value: int | None


class Engine:
    def __init__(self, machine: "Machine", site: Site, kind: str) -> None:
        self.machine, self.site, self.kind = machine, site, kind
        self.parts: list[tuple[Entry, Sequence[int]]] = []
        self.variables = {"x": site[0], "y": site[1]}
        self.section = 0
        self.op: Entry | None = None  # where it is blocked
        self.issued: list[Transfer] = []
        self.uncovered: list[Transfer] = []
        self.messages: list[Message] = []
        self.accumulator: Accumulator | None = None

    def run(self) -> Iterator[None]:
        for entry, item in self.parts:
            self.variables |= {f"w{i}": it for i, it in enumerate([*item, 0, 0, 0, 0][:4])}
            self.section = self.machine.sections.index(
                entry.get("section", self.machine.sections[0])
            )
            yield from self._block(entry.get("ops", ()), 0)
        self.op = None

    def _block(self, ops: Sequence[Entry], depth: int) -> Iterator[None]:
        for op in ops:
            if op["op"] == "loop":
                count = op["count"]
                for turn in range(self.machine.trips[count] if isinstance(count, str) else count):
                    self.variables[f"i{depth}"] = turn
                    yield from self._block(op.get("ops", ()), depth + 1)
                continue
            self.op, ready = op, self._condition(op)
            while not ready():
                yield
            self._perform(op)
            self.machine.steps += 1

    def value(self, given: Any) -> int:
        return affine(given, self.variables)

    def semaphore(self, op: Entry) -> int:
        return self.machine.semaphores[self.site, op["semaphore"]]

    def _condition(self, op: Entry) -> Callable[[], bool]:
        name, pages = op["op"], op.get("pages", 1)
        if name in ("reserve", "wait"):
            ring = self.machine.rings[self.site, op["buffer"]]
            if name == "wait":
                return lambda: ring.pushed - ring.popped >= pages
            return lambda: ring.depth - (ring.pushed - ring.popped) >= pages
        if name == "sem_wait":
            return lambda: self.semaphore(op) == self.value(op["value"])
        if name == "sem_wait_min":
            return lambda: self.semaphore(op) >= self.value(op["value"])
        return self.machine.arrive(self, op["group"]) if name == "barrier" else lambda: True

    def _perform(self, op: Entry) -> None:
        name = op["op"]
        if name in ("reserve", "push", "wait", "pop"):
            self._count(name, self.machine.rings[self.site, op["buffer"]], op.get("pages", 1))
        elif name in _TRANSFERS:
            kind = {"read": "read", "sem_inc": "increment"}.get(name, "write")
            stream = self, self._noc(op), op.get("channel", int("multicast" in name))
            transfer = Transfer(kind, stream, set())
            self.issued.append(transfer)
            self.uncovered.append(transfer)
            move = self._tensor if "tensor" in op else self._send if "from" in op else self._signal
            move(op, transfer)
        elif name in _LOCAL:
            self._local(op)
        elif name not in ("sem_wait", "sem_wait_min", "barrier"):
            need(self.accumulator, "accumulator_protocol")
            getattr(self.accumulator, name)(op)

    def _count(self, name: str, ring: Ring, pages: int) -> None:
        if name == "reserve":
            ring.reserved[self] = max(ring.reserved[self], ring.pushed + pages)
        elif name == "wait":
            ring.waited[self] = max(ring.waited[self], ring.popped + pages)
            ring.seen_front[self] = ring.popped
        else:
            getattr(ring, name)(self, pages)

    def _local(self, op: Entry) -> None:
        name = op["op"]
        if name == "fill":
            ring, numbers = self.target(op["into"])
            for number in np.ravel(numbers):
                ring.store(number, spread(op["value"], (self.machine.tile,) * 2, ring.dtype), None)
        elif name == "sem_set":
            self.machine.semaphores[self.site, op["semaphore"]] = self.value(op["value"])
        elif name in ("acquire", "release"):
            need((self.accumulator is None) == (name == "acquire"), "accumulator_protocol")
            self.accumulator = Accumulator(self, op) if name == "acquire" else None
        else:
            self._barrier(_COVERS.get(name), self._noc(op))

    def _noc(self, op: Entry) -> int:
        return int(op.get("noc", self.kind == "writer"))

    def numbers(self, tiles: Entry, start: int, shape: Sequence[int]) -> list[list[int]]:
        rows, cols = tiles.get("shape", shape)
        first, pitch = start + self.value(tiles.get("first", 0)), tiles.get("pitch", cols)
        return [[first + row * pitch + col for col in range(cols)] for row in range(rows)]

    def locate(
        self, tiles: Any, back: bool, site: Site | None = None
    ) -> tuple[Ring, list[list[int]]]:
        """A block's tiles, numbered among all that ever pass through the ring."""
        tiles = {"buffer": tiles} if isinstance(tiles, str) else tiles
        ring = self.machine.rings[site or self.site, tiles["buffer"]]
        need(self.value(tiles.get("first", 0)) >= 0, "tile_out_of_range")
        return ring, self.numbers(
            tiles, (ring.pushed if back else ring.popped) * ring.page, ring.shape
        )

    def source(
        self, tiles: Any, reader: Transfer | None = None
    ) -> list[list[tuple[Hashable, Array]]]:
        back = isinstance(tiles, dict) and tiles.get("reserved", False)
        ring, numbers = self.locate(tiles, back)
        reach = numbers[-1][-1] // ring.page + 1
        if back:
            need(reach <= ring.reserved[self], "buffer_overflow")
        else:
            ring.need_waited(self, reach - ring.popped, "read_before_wait")

        def read(number: int) -> tuple[Hashable, Array]:
            cell = ring.cell(number)
            need(cell.live, "push_without_data")
            need(not cell.arriving(), "data_race")
            cell.readers += [reader] if reader else []
            assert cell.value is not None
            return (ring, number), cell.value

        return [[read(number) for number in line] for line in numbers]

    def target(self, tiles: Any, site: Site | None = None) -> tuple[Ring, list[list[int]]]:
        name = tiles if isinstance(tiles, str) else tiles["buffer"]
        need((site or self.site, name) in self.machine.rings, "multicast_unreserved")
        ring, numbers = self.locate(tiles, True, site)
        held = max(ring.reserved.values(), default=0) if site else ring.reserved[self]
        need(
            numbers[-1][-1] < held * ring.page,
            "multicast_unreserved" if site else "buffer_overflow",
        )
        return ring, numbers

    def _indirect(self, term: Entry) -> int:
        plane = np.block([[tile for _, tile in line] for line in self.source(term["from"])])
        element = self.value(term.get("element", 0))
        need(
            0 <= element < plane.size and 0 <= plane.flat[element] < term["bound"],
            "gather_out_of_range",
        )
        return int(plane.flat[element] // term.get("per_tile", 1) * term.get("stride", 1))

    def _tensor(self, op: Entry, transfer: Transfer) -> None:
        tensor, reading = self.machine.tensors[op["tensor"]], op["op"] == "read"
        base = self.value(op["tile"]) + (self._indirect(op["index"]) if "index" in op else 0)
        down, across = op.get("strides", (tensor.across, 1))
        transfer.unlanded.add(self.site if reading else "memory")
        block: Any
        if reading:
            ring, block = self.target(op["into"])
            for number in np.ravel(block):
                ring.store(number, spread(0, (tensor.tile,) * 2, ring.dtype), transfer)
        else:
            block = self.source(op["from"], transfer)
        for row, col in np.ndindex(len(block), len(block[0])):
            address, it = base + row * down + col * across, block[row][col]
            need(
                0 <= address < len(tensor.cells),
                "gather_out_of_range" if "index" in op else "tile_out_of_range",
            )
            if reading:
                ring.cell(it).value = narrow(
                    tensor.load(address, self.section, transfer), ring.dtype
                )
                self.machine.tiles_read[op["tensor"], self.machine.sections[self.section]] += 1
            else:
                tensor.store(address, it[1], self.section, transfer)

    def _receivers(self, op: Entry) -> list[Site]:
        xs, ys = zip(*(map(self.value, it) for it in op.get("to") or [op["at"]]), strict=True)
        width, height = self.machine.grid
        need(min(*xs, *ys) >= 0 and max(xs) < width and max(ys) < height, "target_limit")
        sites = [(x, y) for y in range(min(ys), max(ys) + 1) for x in range(min(xs), max(xs) + 1)]
        return [it for it in sites if it != self.site or "at" in op or op.get("include_self")]

    def _send(self, op: Entry, transfer: Transfer) -> None:
        transfer.unlanded.update(sites := self._receivers(op))
        tiles = [tile for line in self.source(op["from"], transfer) for _, tile in line]
        for site in sites:
            ring, numbers = self.target(op["into"], site)
            for number, tile in zip(np.ravel(numbers).tolist(), tiles, strict=True):
                ring.store(number, tile, transfer)

    def _signal(self, op: Entry, transfer: Transfer) -> None:
        value = self.value(op.get("by", 1)) if op["op"] == "sem_inc" else None
        self.messages += [Message(transfer, op, site, value) for site in self._receivers(op)]

    def _depart(self, transfer: Transfer) -> None:
        transfer.departed = True
        for message in self.messages:
            if message.transfer is transfer and message.value is None:
                message.value = self.semaphore(message.op)

    def land(self, last: Message) -> None:
        """All that went before it on its stream lands first."""
        for transfer in self.issued[: self.issued.index(last.transfer) + 1]:
            if transfer.stream != last.transfer.stream or transfer.kind == "read":
                continue
            ours = [it for it in self.messages if it.transfer is transfer and it.to == last.to]
            if ours or last.to in transfer.unlanded:
                self._depart(transfer)
                transfer.unlanded.discard(last.to)
            for message in ours:
                key = last.to, message.op.get("into", message.op["semaphore"])
                before = self.machine.semaphores[key] if transfer.kind == "increment" else 0
                self.machine.semaphores[key] = before + (message.value or 0)
                self.messages.remove(message)

    def _barrier(self, kind: str | None, noc: int) -> None:
        """Without a kind it is a flush."""
        for transfer in [it for it in self.uncovered if it.stream[1] == noc]:
            if transfer.kind == (kind or "write"):
                self._depart(transfer)
            if transfer.kind == kind:
                for message in [it for it in self.messages if it.transfer is transfer]:
                    self.land(message)
                transfer.unlanded.clear()
                self.uncovered.remove(transfer)
