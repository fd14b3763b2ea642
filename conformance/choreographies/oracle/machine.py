"""A whole run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from conformance.choreographies.oracle.engine import Engine
from conformance.choreographies.oracle.memory import Piece, Ring, Site, Tensor
from conformance.choreographies.oracle.numbers import Entry, Fault, narrow, need


class Target(NamedTuple):
    grid: tuple[int, int]
    room: int  # for buffers, above the firmware
    read_alignment: int
    separate_queues: bool


_TARGETS = {
    "wormhole": Target((8, 8), 1464 * 1024 - 105_824, 32, False),
    "blackhole": Target((13, 10), 1536 * 1024 - 111_744, 64, True),
}


def every_op(ops: Sequence[Entry]) -> Iterator[Entry]:
    for op in ops:
        yield op
        yield from every_op(op.get("ops", ()))


class Machine:
    """`strict` is whether it keeps the hardware's rules."""

    def __init__(self, program: Entry, strict: bool) -> None:
        self.program, self.strict, self.drifted = program, strict, False
        self.opaque = False  # it has written values with no meaning
        self.tile, self.target = (
            program.get("tile", 32),
            _TARGETS[program.get("target", "wormhole")],
        )
        self.sections = program.get("sections") or ["main"]
        self.tensors = {it["name"]: Tensor(it, self.tile) for it in program.get("tensors", ())}
        self.trips = {it["name"]: self._trip(it) for it in program.get("trips", ())}
        self.initial = {
            (site, it["name"]): it.get("initial", 0)
            for it in program.get("semaphores", ())
            for site in np.ndindex(self.target.grid)
        }
        self.semaphores: dict[Any, int] = dict(self.initial)
        self.steps, self.tiles_read = 0, Counter[tuple[str, str]]()
        self.rings: dict[tuple[Site, str], Ring] = {}
        for buffer in program.get("buffers", ()):
            self._place(buffer)
        self._find_direct_writes()
        self.arrivals: dict[str, dict[Engine, int]] = defaultdict(dict)
        self.engines = self._engines(program["engines"])

    def _place(self, buffer: Entry) -> None:
        for number, (x, y) in enumerate(buffer["sites"]):
            ring = self.rings[(x, y), buffer["name"]] = Ring(buffer, (x, y), self.tile, self.strict)
            if "alias" in buffer:
                ring.sharers = self.rings[(x, y), buffer["alias"]].sharers
                ring.sharers.append(ring)
            if "tensor" in buffer:
                first = buffer["first"][number] if "first" in buffer else number * len(ring.cells)
                self._fill(ring, self.tensors[buffer["tensor"]], first)

    def _fill(self, ring: Ring, tensor: Tensor, first: int) -> None:
        for number, cell in enumerate(ring.cells):
            cell.held = Piece(number, 0, ring.area).mask
            if first + number < len(tensor.cells):
                cell.values[:] = narrow(tensor.padded(first + number), ring.dtype)

    def _find_direct_writes(self) -> None:
        targets = [op.get("into") for op in every_op(self.program["engines"])]
        names = {it["buffer"] for it in targets if isinstance(it, dict) and it.get("absolute")}
        for (_, name), ring in self.rings.items():
            for sharer in ring.sharers:
                sharer.direct |= ring.by_host or name in names

    def _lay_out(self) -> None:
        """A buffer starts at one address, above those declared before it on any of its sites."""
        ends: dict[Site, int] = defaultdict(int)
        step = self.target.read_alignment
        for buffer in (it for it in self.program.get("buffers", ()) if "alias" not in it):
            sites = [(x, y) for x, y in buffer["sites"]]
            start = -(-max(ends[it] for it in sites) // step) * step
            for site in sites:
                sharers = self.rings[site, buffer["name"]].sharers
                ends[site] = start + max(len(it.cells) * it.tile_bytes for it in sharers)
                need(ends[site] <= self.target.room, "target_limit")

    def _trip(self, trip: Entry) -> int:
        value = self.tensors[trip["tensor"]].values.flat[trip.get("element", 0)].item()
        need(value % 1 == 0 and trip.get("low", 0) <= value <= trip["high"], "trip_out_of_range")
        return int(max(0, -(-(value + trip.get("bias", 0)) // trip.get("per", 1))))

    def _engines(self, entries: Sequence[Entry]) -> list[Engine]:
        engines: dict[tuple[Site, str], Engine] = {}
        for entry in entries:
            items = entry.get("items") or [[it] for it in range(len(entry["sites"]))]
            for (x, y), item in zip(entry["sites"], items, strict=True):
                key = (x, y), entry.get("name", entry["kind"])
                engine = engines.setdefault(key, Engine(self, (x, y), entry["kind"]))
                engine.append(entry, item)
                for op in every_op(entry.get("ops", ())):
                    if op["op"] == "barrier":
                        self.arrivals[op["group"]][engine] = 0
        return sorted(engines.values(), key=lambda it: it.site[::-1])

    def _progress(self) -> tuple[int, int]:
        return self.steps, sum(sum(it.values()) for it in self.arrivals.values())

    def run(self) -> None:
        if self.strict:
            self._lay_out()
        before = None
        while before != self._progress() or any(it.take_ahead() for it in self.engines):
            before = self._progress()
            for engine in self.engines:
                while engine.left and engine.take():
                    pass
                while engine.port.messages:
                    engine.port.land(engine.port.messages[0])
        self._judge_the_end()

    def _judge_the_end(self) -> None:
        blocked = [(engine, engine.left[0].op) for engine in self.engines if engine.left]
        if any(
            op["op"] == "sem_wait" and e.semaphore(op) > e.value(op["value"]) for e, op in blocked
        ):
            raise Fault("semaphore_protocol", "deadlock")  # as a later step could lower it, or not
        need(not blocked, "deadlock")
        for engine in self.engines:
            need(not engine.port.uncovered, "in_flight_at_exit")
            need(engine.accumulator is None, "accumulator_protocol")
        for ring in self.rings.values():
            need(ring.pushed == ring.popped or ring.by_host, "pages_unconsumed")
            need(not ring.leaves_a_reservation(), "reservation_open")
        for tensor in self.tensors.values():
            need(tensor.role != "output" or tensor.is_stored(), "never_stored")


def _finished(program: Entry, strict: bool) -> Machine:
    """A run of format 1 that faults after a multicast has drifted is run again, strictly."""
    machine = Machine(program, strict)
    try:
        machine.run()
    except Fault:
        if strict or not machine.drifted:
            raise
        return _finished(program, strict=True)
    return machine


def answer(program: Entry) -> dict[str, Any]:
    """The codes of the fault; or else every tensor, and the trace."""
    with np.errstate(all="ignore"):
        try:
            machine = _finished(program, strict=program["format"] != "tessera-choreo/1")
        except Fault as fault:
            return {"faults": list(fault.args)}
    return {
        "tensors": {name: it.values.reshape(it.shape) for name, it in machine.tensors.items()},
        "steps": machine.steps,
        "high_water": sorted(
            [*site, name, it.high_water] for (site, name), it in machine.rings.items()
        ),
        "tiles_read": sorted([*key, count] for key, count in machine.tiles_read.items()),
        "relaunch_differs": machine.semaphores != machine.initial,
        **({"opaque": True} if machine.opaque else {}),
    }
