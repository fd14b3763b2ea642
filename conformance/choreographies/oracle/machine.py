"""A whole run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from conformance.choreographies.oracle.engine import Engine
from conformance.choreographies.oracle.memory import Ring, Site, Tensor
from conformance.choreographies.oracle.numbers import Entry, Fault, need

_GRIDS = {"wormhole": (8, 8), "blackhole": (13, 10)}


def every_op(ops: Sequence[Entry]) -> Iterator[Entry]:
    for op in ops:
        yield op
        yield from every_op(op.get("ops", ()))


class Machine:
    def __init__(self, program: Entry) -> None:
        self.tile, self.grid = program.get("tile", 32), _GRIDS[program.get("target", "wormhole")]
        self.sections = program.get("sections") or ["main"]
        self.tensors = {it["name"]: Tensor(it, self.tile) for it in program.get("tensors", ())}
        self.trips = {it["name"]: self._trip(it) for it in program.get("trips", ())}
        self.initial = {
            (site, it["name"]): it.get("initial", 0)
            for it in program.get("semaphores", ())
            for site in np.ndindex(self.grid)
        }
        self.semaphores: dict[Any, int] = dict(self.initial)
        self.steps, self.tiles_read = 0, Counter[tuple[str, str]]()
        self.rings: dict[tuple[Site, str], Ring] = {}
        for buffer in program.get("buffers", ()):
            for x, y in buffer["sites"]:
                ring = self.rings[(x, y), buffer["name"]] = Ring(buffer, (x, y), self.tile)
                if "alias" in buffer:
                    ring.sharers = self.rings[(x, y), buffer["alias"]].sharers
                    ring.sharers.append(ring)
        self.arrivals: dict[str, dict[Engine, int]] = defaultdict(dict)
        self.engines = self._engines(program["engines"])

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
                engine.parts.append((entry, item))
                for op in every_op(entry.get("ops", ())):
                    if op["op"] == "barrier":
                        self.arrivals[op["group"]][engine] = 0
        return sorted(engines.values(), key=lambda it: it.site[::-1])

    def arrive(self, engine: Engine, group: str) -> Callable[[], bool]:
        counts = self.arrivals[group]
        counts[engine] += 1
        return lambda: min(counts.values()) >= counts[engine]

    def _progress(self) -> tuple[int, int]:
        return self.steps, sum(sum(it.values()) for it in self.arrivals.values())

    def run(self) -> None:
        running, before = {engine: engine.run() for engine in self.engines}, None
        while before != self._progress():
            before = self._progress()
            for engine, steps in running.items():
                next(steps, None)
                while engine.messages:
                    engine.land(engine.messages[0])
        self._judge_the_end()

    def _judge_the_end(self) -> None:
        blocked = [(engine, engine.op) for engine in self.engines if engine.op]
        if any(
            op["op"] == "sem_wait" and e.semaphore(op) > e.value(op["value"]) for e, op in blocked
        ):
            raise Fault("semaphore_protocol", "deadlock")  # as a later step could lower it, or not
        need(not blocked, "deadlock")
        for engine in self.engines:
            need(not engine.uncovered, "in_flight_at_exit")
            need(engine.accumulator is None, "accumulator_protocol")
        for ring in self.rings.values():
            need(ring.pushed == ring.popped, "pages_unconsumed")
            need(not any(cell.live for cell in ring.cells), "reservation_open")
        for tensor in self.tensors.values():
            need(
                tensor.role != "output" or len(tensor.written_in) == len(tensor.cells),
                "never_stored",
            )


def answer(program: Entry) -> dict[str, Any]:
    """The codes of the fault; or else every tensor, and the trace."""
    with np.errstate(all="ignore"):
        try:
            machine = Machine(program)
            machine.run()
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
    }
