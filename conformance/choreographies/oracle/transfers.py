"""One engine's transfers and messages, and what its barriers show of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from conformance.choreographies.oracle.memory import Piece, Ring, Site, Transfer, block_of, pieces
from conformance.choreographies.oracle.numbers import Array, Entry, narrow, need, size_of

if TYPE_CHECKING:
    from conformance.choreographies.oracle.engine import Engine

_KINDS = {"read": "read", "fetch": "read", "sem_inc": "increment", "sem_inc_multicast": "increment"}
_COVERS = {"read_barrier": "read", "write_barrier": "write", "atomic_barrier": "increment"}
TRANSFERS = (*_KINDS, "write", "send", "multicast", "sem_send", "sem_multicast", "sem_write")
BARRIERS = ("flush", *_COVERS)


@dataclass(eq=False)
class Message:
    """A semaphore operation on its way to a site. One that sets takes its value as it departs."""

    transfer: Transfer
    op: Entry
    to: Site
    value: int | None
    flushed: list[Transfer]  # before its issue


def _shares_queue(a: Transfer, b: Transfer) -> bool:
    return (a.stream, a.kind, a.is_flag, a.sites) == (b.stream, b.kind, b.is_flag, b.sites)


class Port:
    def __init__(self, engine: "Engine") -> None:
        self.engine, self.machine = engine, engine.machine
        self.issued: list[Transfer] = []
        self.uncovered: list[Transfer] = []
        self.flushed: list[Transfer] = []
        self.messages: list[Message] = []

    def _noc(self, op: Entry) -> int:
        return int(op.get("noc", self.engine.kind == "writer"))

    def issue(self, op: Entry) -> None:
        kind, posted = _KINDS.get(op["op"], "write"), op.get("posted", False)
        sites = self._receivers(op) if "to" in op or "at" in op else []
        tree = self._rectangle(op) if "to" in op and self.machine.strict else None
        stream = self, self._noc(op), op.get("channel", int("to" in op)), tree
        transfer = Transfer(
            kind, stream, sites, set(), posted, is_flag="semaphore" in op, fans_out="to" in op
        )
        self.issued.append(transfer)
        if not (posted and kind == "increment"):
            self.uncovered.append(transfer)
        if "tensor" in op:
            self._tensor(op, transfer)
        elif "from" in op:
            self._copy(op, sites, transfer)
        else:
            value = self.engine.value(op.get("by", 1)) if kind == "increment" else None
            value = self.engine.value(op["value"]) if op["op"] == "sem_write" else value
            self.messages += [Message(transfer, op, it, value, [*self.flushed]) for it in sites]

    def _rectangle(self, op: Entry) -> tuple[Site, ...]:
        corners = (map(self.engine.value, it) for it in op.get("to") or [op["at"]])
        xs, ys = zip(*corners, strict=True)
        width, height = self.machine.target.grid
        need(min(*xs, *ys) >= 0 and max(xs) < width and max(ys) < height, "target_limit")
        rows, cols = range(min(ys), max(ys) + 1), range(min(xs), max(xs) + 1)
        return tuple((x, y) for y in rows for x in cols)

    def _receivers(self, op: Entry) -> list[Site]:
        home, itself = self.engine.site, "at" in op or op.get("include_self")
        sites = [it for it in self._rectangle(op) if it != home or itself]
        if "to" in op and self.machine.strict:
            counted = self.engine.value(op.get("destinations", len(sites)))
            need(set(sites) - {home} and counted == len(sites), "multicast_count")
        return sites

    def _indirect(self, term: Entry) -> int:
        plane = np.block([[tile for _, tile in line] for line in self.engine.source(term["from"])])
        element = self.engine.value(term.get("element", 0))
        need(
            0 <= element < plane.size and 0 <= plane.flat[element] < term["bound"],
            "gather_out_of_range",
        )
        return int(plane.flat[element] // term.get("per_tile", 1) * term.get("stride", 1))

    def _tensor_pieces(self, op: Entry, base: int, ring: Ring, ours: list[Piece]) -> list[Piece]:
        tensor, reading = self.machine.tensors[op["tensor"]], op["op"] == "read"
        tiles = block_of(op["into" if reading else "from"])
        if "bytes" not in tiles:
            down, across = op.get("strides", (tensor.across, 1))
            places = np.ndindex(*tiles.get("shape", ring.shape))
            return [Piece(base + row * down + col * across, 0, ring.area) for row, col in places]
        offset, size = self.engine.value(op.get("offset", 0)), size_of(tensor.dtype)
        alignment = self.machine.target.read_alignment if reading else 16
        need((ring.address(ours[0]) - offset) % alignment == 0, "misaligned")
        first = base if offset >= 0 else -1
        return pieces(first, max(offset, 0) // size, tiles["bytes"] // size, ring.area)

    def _tensor(self, op: Entry, transfer: Transfer) -> None:
        engine, tensor = self.engine, self.machine.tensors[op["tensor"]]
        base = engine.value(op["tile"]) + (self._indirect(op["index"]) if "index" in op else 0)
        reading, loaded = op["op"] == "read", list[Array]()
        transfer.unlanded.add(engine.site if reading else "memory")
        if reading:
            ring, ours = engine.target(op["into"])
            ring.store_all(ours, None, transfer, block_of(op["into"]))
        else:
            ring, ours, values = engine.elements(op["from"], transfer)
        for piece in self._tensor_pieces(op, base, ring, ours):
            outside = "gather_out_of_range" if "index" in op else "tile_out_of_range"
            need(0 <= piece.tile < len(tensor.cells), outside)
            if reading:
                loaded.append(tensor.load(piece, engine.section, transfer))
            else:
                tensor.store(piece, values[: piece.length], engine.section, transfer)
                values = values[piece.length :]
        if reading:
            ring.set_values(ours, narrow(np.concatenate(loaded), ring.dtype))
            self.machine.tiles_read[op["tensor"], self.machine.sections[engine.section]] += len(
                ours
            )

    def _senders_pointer(self, op: Entry, sites: list[Site]) -> int:
        """In tiles. A sender that lacks the ring takes its first receiver's."""
        engine, name, source = self.engine, block_of(op["into"])["buffer"], block_of(op["from"])
        if (engine.site, name) not in self.machine.rings:
            return self.machine.rings[sites[0], name].pointer(back=True)
        ring = self.machine.rings[engine.site, name]
        pushed = ring.pushed if ring.movers.get("push") is engine else 0
        waited = source["buffer"] == name and not (source.get("reserved") or source.get("absolute"))
        if waited and ring.reserved[engine] <= pushed and engine.site not in sites:
            return ring.pointer(back=False)
        return int(pushed % ring.depth * ring.page)

    def _is_onto_itself(self, source: Entry, target: Entry) -> bool:
        """Bytes that a site sends to their own address keep their values."""

        def address(tiles: Entry) -> list[Any]:
            numbers = (self.engine.value(tiles.get(it, 0)) for it in ("first", "offset"))
            return [tiles["buffer"], tiles.get("absolute", False), tiles.get("pitch"), *numbers]

        at_back = source.get("reserved") or source.get("absolute")
        return bool(at_back) and address(source) == address(target)

    def _copy(self, op: Entry, sites: list[Site], transfer: Transfer) -> None:
        engine, into, fetching = self.engine, block_of(op["into"]), op["op"] == "fetch"
        if fetching:
            need((sites[0], op["from"]["buffer"]) in self.machine.rings, "remote_buffer")
        source, read, values = engine.elements(op["from"], transfer, sites[0] if fetching else None)
        transfer.unlanded.update([engine.site] if fetching else sites)
        for site in [None] if fetching else sites:
            if site == engine.site and self._is_onto_itself(block_of(op["from"]), into):
                continue
            need(
                (site or engine.site, into["buffer"]) in self.machine.rings, "multicast_unreserved"
            )
            aims = "to" in op and not into.get("absolute")
            ring, written = engine.target(
                into, site, self._senders_pointer(op, sites) if aims else None
            )
            ring.store_all(written, values, transfer, into)
            if "bytes" in into:
                need((source.address(read[0]) - ring.address(written[0])) % 16 == 0, "misaligned")

    def _depart(self, transfer: Transfer) -> None:
        transfer.departed = True
        for message in self.messages:
            if message.transfer is transfer and message.value is None:
                message.value = self.engine.semaphore(message.op)

    def _stays_behind(self, last: Message, transfer: Transfer) -> bool:
        if transfer.stream != last.transfer.stream or transfer.kind == "read":
            return False
        same_queue = transfer.is_flag and transfer.kind == last.transfer.kind
        one_queue = not (self.machine.strict and self.machine.target.separate_queues)
        later = self.issued[self.issued.index(transfer) :]
        covered = any(it in last.flushed and _shares_queue(it, transfer) for it in later)
        return one_queue or same_queue or covered

    def land(self, last: Message) -> None:
        """All that it stays behind lands first."""
        for transfer in self.issued[: self.issued.index(last.transfer) + 1]:
            if not self._stays_behind(last, transfer):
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

    def _acknowledge(self, transfer: Transfer) -> None:
        """A send that has landed has pushed the posted ones before it through."""
        sites: set[Any] = transfer.unlanded - {"memory"} if transfer.kind == "write" else set()
        for earlier in self.issued[: self.issued.index(transfer)]:
            if earlier.stream == transfer.stream and earlier.posted and earlier.unlanded & sites:
                earlier.departed = True
                earlier.unlanded.clear()
        for message in [it for it in self.messages if it.transfer is transfer]:
            self.land(message)
        transfer.unlanded.clear()

    def barrier(self, op: Entry) -> None:
        wanted = _COVERS.get(op["op"], "write"), op.get("posted", False), self._noc(op)
        for transfer in [
            it for it in self.uncovered if (it.kind, it.posted, it.stream[1]) == wanted
        ]:
            self._depart(transfer)
            self.flushed += [transfer] if transfer.kind == "write" else []
            if op["op"] != "flush":
                self._acknowledge(transfer)
            if op["op"] != "flush" or transfer.posted:
                self.uncovered.remove(transfer)
