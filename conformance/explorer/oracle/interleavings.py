"""Every reachable state of a small choreography, with transfers that depart and land at any time.

It reads the JSON of docs/choreography.md, for pages of one tile, all of one type, and one trip.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

Entry = dict[str, Any]
State = dict[Any, Any]  # what is absent is 0
Site = tuple[int, int]


class TooLarge(Exception):
    pass


class Broken(Exception):
    """A step breaks the rule that the argument names."""


class Flight(NamedTuple):
    """A transfer. It departs, reading `source`, and then lands at each of `targets`."""

    engine: int
    route: tuple[int, int]  # NoC and channel
    barrier: str
    source: Any  # a cell, a semaphore, or None once it has departed
    targets: tuple[tuple[Any, Any], ...]  # each a destination, and a cell or semaphore there
    value: int = 0


class Move(NamedTuple):
    after: "State | Broken"
    reads: Any = None
    writes: Any = None


def unrolled(ops: list[Entry], counters: dict[str, int], trip: int, depth: int = 0) -> list[Entry]:
    def known(value: Any) -> Any:
        if isinstance(value, dict) and counters.keys() >= value.keys():
            return sum(factor * counters[name] for name, factor in value.items())
        return [*map(known, value)] if isinstance(value, list) else value

    steps = []
    for op in ops:
        if op["op"] != "loop":
            steps.append({key: known(value) for key, value in op.items()})
            continue
        for count in range(trip if isinstance(op["count"], str) else op["count"]):
            steps += unrolled(op["ops"], counters | {f"i{depth}": count}, trip, depth + 1)
    return steps


class Search:
    def __init__(self, document: Entry, trip: int) -> None:
        self.buffers = {it["name"]: it for it in document["buffers"]}
        self.tensors = {it["name"]: it for it in document["tensors"]}
        self.engines = [
            (tuple(it["sites"][0]), unrolled(it["ops"], {"const": 1}, trip), it)
            for it in document["engines"]
        ]
        self.sections, self.tile = document["sections"], document["tile"]
        self.read: Any = None  # what a step had touched when it broke a rule
        self.written: Any = None
        self.members = sum('"barrier"' in repr(it).replace("'", '"') for it in document["engines"])

    def cell(self, site: Site, name: str, page: int) -> Any:
        buffer = self.buffers[name]
        return site, buffer.get("alias") or name, page % buffer["pages"]

    def source(self, s: State, who: int, tiles: Any) -> Any:
        site, name = self.engines[who][0], tiles if isinstance(tiles, str) else tiles["buffer"]
        end, claim = ("popped", "waited") if isinstance(tiles, str) else ("pushed", "reserved")
        page = s.get((end, site, name), 0)
        if page >= s.get((claim, who, name), 0):
            raise Broken("protocol")
        if s.get(("live", self.cell(site, name, page))) != name:
            raise Broken("push_without_data")
        self.read = self.cell(site, name, page)
        return self.read

    def target(self, s: State, holders: Any, site: Site, name: str) -> Any:
        page = s.get(("pushed", site, name), 0)
        if not any(
            self.engines[who][0] == site and page < s.get(("reserved", who, name), 0)
            for who in holders
        ):
            raise Broken("protocol" if isinstance(holders, list) else "multicast_unreserved")
        cell = self.cell(site, name, page)
        if s.get(("live", cell), name) != name:
            raise Broken("alias_clobber")
        s["live", cell], self.written = name, cell
        return cell

    def use_ring(self, s: State, who: int, op: Entry) -> bool:
        site, name, count = self.engines[who][0], op["buffer"], op.get("pages", 1)
        pushed, popped = s.get(("pushed", site, name), 0), s.get(("popped", site, name), 0)
        back, depth = op["op"] in ("reserve", "push"), self.buffers[name]["pages"]
        claim, end = ("reserved" if back else "waited", who, name), pushed if back else popped
        if op["op"] in ("reserve", "wait"):
            s[claim] = max(s.get(claim, 0), end + count)
            return bool(count <= (depth - pushed + popped if back else pushed - popped))
        if end + count > s.get(claim, 0):
            raise Broken("protocol")
        if end % depth + count > depth:
            raise Broken("ring_straddled")
        for page in range(end, end + count):
            if not back:
                del s["live", self.cell(site, name, page)]
            elif s.get(("live", self.cell(site, name, page))) != name:
                raise Broken("push_without_data")
        s["pushed" if back else "popped", site, name] = end + count
        return True

    def use_tile(self, s: State, who: int, op: Entry) -> Any:
        tensor, tile = self.tensors[op["tensor"]], (op["tensor"], op["tile"])
        section = 1 + self.sections.index(self.engines[who][2]["section"])
        stored, state = s.get(("stored", tile), 0), tensor["role"] == "state"
        if not 0 <= op["tile"] < tensor["shape"][0] // self.tile:
            raise Broken("tile_out_of_range")
        if op["op"] == "write":
            if stored >= (section if state else 1):
                raise Broken("store_conflict")
            if state and s.get(("seen", tile), 0) > section:
                raise Broken("stale_state")
            s["stored", tile] = section
        elif state:
            if stored > section:
                raise Broken("stale_state")
            s["seen", tile] = max(s.get(("seen", tile), 0), section)
        elif tensor["role"] != "input" and not stored:
            raise Broken("read_before_write")
        return tile

    def issue(self, s: State, who: int, op: Entry, noc: int) -> None:
        site, kind = self.engines[who][0], op["op"]
        route = noc, op.get("channel", int("multicast" in kind))
        (left, top), (right, bottom) = op.get("to") or [op.get("at", site)] * 2
        sites = [(x, y) for x in range(left, right + 1) for y in range(top, bottom + 1)]
        sites = [it for it in sites if it != site or "to" not in op]
        barrier = {"read": "read_barrier", "sem_inc": "atomic_barrier"}.get(kind, "write_barrier")
        targets: list[tuple[Any, Any]]
        if kind == "read":
            targets = [(None, self.target(s, [who], site, op["into"]))]
            source = self.use_tile(s, who, op)
        elif kind == "write":
            source = self.source(s, who, op["from"])
            targets = [(tile := self.use_tile(s, who, op), tile)]
        elif kind in ("send", "multicast"):
            source, anyone = self.source(s, who, op["from"]), range(len(self.engines))
            targets = [(it, self.target(s, anyone, it, op["into"])) for it in sites]
        else:
            source = None if kind == "sem_inc" else ("semaphore", site, op["semaphore"])
            targets = [(it, ("semaphore", it, op["semaphore"])) for it in sites]
        flight = Flight(who, route, barrier, source, tuple(targets), op.get("by", 1))
        s["flights"] = tuple(sorted((*s["flights"], flight), key=lambda it: it.engine))
        s["owed", who, barrier, noc] = 1

    def step(self, s: State, who: int, op: Entry) -> Move | None:
        """None where the engine is blocked."""
        site, kind = self.engines[who][0], op["op"]
        noc = op.get("noc", 1 if self.engines[who][2]["kind"] == "writer" else 0)
        mine = [it for it in s["flights"] if it.engine == who and it.route[0] == noc]
        semaphore, able = ("semaphore", site, op.get("semaphore")), True
        if kind in ("reserve", "push", "wait", "pop"):
            able = self.use_ring(s, who, op)
        elif kind == "fill":
            return Move(s, writes=self.target(s, [who], site, op["into"]))
        elif kind == "generic":
            return Move(s, reads=self.source(s, who, op["body"][0]["from"]))
        elif kind == "flush":
            able = not any(it.barrier == "write_barrier" and it.source for it in mine)
        elif kind.endswith("_barrier"):
            able = not any(it.barrier == kind for it in mine)
            s.pop(("owed", who, kind, noc), None)
        elif kind == "sem_set":
            s[semaphore] = op["value"]
        elif kind in ("sem_wait", "sem_wait_min"):
            value = s.get(semaphore, 0)
            able = value == op["value"] or (kind == "sem_wait_min" and value > op["value"])
        elif kind == "barrier" and not s.pop(("inside", who), 0):
            s["inside", who], s["rounds", who] = 1, s.get(("rounds", who), 0) + 1
            s["next", who] -= 1
        elif kind == "barrier":
            there = [
                s.get(("rounds", it), 0) >= s["rounds", who] for it in range(len(self.engines))
            ]
            able = sum(there) == self.members
        elif kind not in ("acquire", "release"):
            self.issue(s, who, op, noc)
        return Move(s) if able else None

    def transfers(self, state: State) -> Iterator[Move]:
        def then(number: int, flight: Flight) -> State:
            rest = (flight,) if flight.targets else ()
            return state | {"flights": (*flights[:number], *rest, *flights[number + 1 :])}

        flights, streams = state["flights"], set()
        for number, it in enumerate(flights):
            if it.source:
                yield Move(
                    then(number, it._replace(source=None, value=state.get(it.source, 0))),
                    reads=None if it.source[0] == "semaphore" else it.source,
                )
            for place, cell in it.targets:
                behind = place is not None and (it.engine, it.route, place) in streams
                streams.add((it.engine, it.route, place))
                if it.source or behind:
                    continue
                left = tuple(other for other in it.targets if other != (place, cell))
                after = then(number, it._replace(targets=left))
                if cell[0] == "semaphore":
                    base = after.get(cell, 0) if it.barrier == "atomic_barrier" else 0
                    after[cell] = base + it.value
                yield Move(after, writes=None if cell[0] == "semaphore" else cell)

    def moves(self, state: State) -> Iterator[Move]:
        yield from self.transfers(state)
        for who, (_, ops, _) in enumerate(self.engines):
            if (at := state.get(("next", who), 0)) < len(ops):
                self.read = self.written = None
                try:
                    move = self.step(state | {("next", who): at + 1}, who, ops[at])
                except Broken as broken:
                    move = Move(broken, self.read, self.written)
                yield from [move] if move else []

    def ending(self, s: State) -> Iterator[str]:
        if any(s.get(("next", who), 0) < len(it[1]) for who, it in enumerate(self.engines)):
            yield "hang"
        yield from ("in_flight_at_exit" for key in s if key[0] == "owed")
        yield from ("left_over" for key in s if key[0] == "live")
        for name, it in self.tensors.items():
            tiles = range(it["shape"][0] // self.tile if it["role"] == "output" else 0)
            yield from ("never_stored" for tile in tiles if ("stored", (name, tile)) not in s)

    def faults(self, most_states: int) -> set[str]:
        found: set[str] = set()
        stack: list[State] = [{"flights": ()}]
        seen = set()
        while stack:
            state = stack.pop()
            moves = list(self.moves(state))
            found.update(() if moves else self.ending(state))
            written = [it.writes for it in moves if it.writes]
            if len(set(written)) < len(written) or any(it.reads in written for it in moves):
                found.add("data_race")
            for after, _, _ in moves:
                if isinstance(after, Broken):
                    found.add(after.args[0])
                elif (key := frozenset(after.items())) not in seen:
                    seen.add(key)
                    stack.append(after)
            if len(seen) > most_states:
                raise TooLarge
        return found


def faults(document: Entry, most_states: int) -> set[str]:
    """The kinds of fault that some interleaving reaches, for some trip count."""
    (trip,) = document["trips"]
    counts = range(trip["low"], trip["high"] + 1)
    return set().union(*(Search(document, count).faults(most_states) for count in counts))
