"""Every reachable state of a small choreography, with transfers that depart and land at any time.

It reads the JSON of docs/choreography.md, for two sites, pages of one tile, all of one type, and
one trip. A range of bytes is half of a tile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from conformance.explorer.oracle.rings import (
    Broken,
    Cells,
    Entry,
    Rings,
    Site,
    State,
    block,
    halves,
    need,
)
from conformance.explorer.oracle.threads import Thread, next_ahead, source_of, split, unrolled

_INCREMENTS = ("sem_inc", "sem_inc_multicast")
_ASSUMED = {"assume_room": "reserve", "assume_pages": "wait", "sem_assume": "sem_wait"}
_DATA, _SETS, _ADDS = range(3)  # the queues that Blackhole sends from
_ROOM = {"wormhole": 1464 * 1024 - 105_824, "blackhole": 1536 * 1024 - 111_744}  # for buffers


class TooLarge(Exception):
    pass


class Flight(NamedTuple):
    """A transfer. It departs, reading `source`, and then lands at `place`, writing `target`."""

    engine: int
    step: int
    noc: int
    barrier: str | None  # that covers it
    path: Any  # flights with the same may be ordered
    queue: int
    flushed: frozenset[tuple[str, int]]  # the step of each barrier's last, at its issue
    source: Cells  # empty once it has departed
    place: Any  # None for a read
    target: Cells
    value: int

    def is_behind(self, earlier: "Flight") -> bool:
        if self.place is None or (self.path, self.place) != (earlier.path, earlier.place):
            return False
        was_flushed = earlier.step < dict(self.flushed).get(earlier.barrier or "", 0)
        return self.queue == earlier.queue or (earlier.queue < self.queue and was_flushed)


class Move(NamedTuple):
    after: "State | Broken"
    reads: Cells = ()
    writes: Cells = ()


def _memory(cells: Cells) -> Cells:
    return tuple(it for it in cells if it[0] != "semaphore")


def _is_onto_itself(source: Entry, target: Entry) -> bool:
    """Bytes that a site sends to their own address keep their values."""
    return source == (target if target.get("absolute") else target | {"reserved": True})


class Search:
    """With `threads`, each compute engine packs in a thread of its own."""

    def __init__(self, document: Entry, trip: int, threads: bool) -> None:
        self.tensors = {it["name"]: it for it in document["tensors"]}
        self.engines, self.sections = document["engines"], document["sections"]
        self.tile, self.blackhole = document["tile"], document.get("target") == "blackhole"
        self.sites: list[Site] = [tuple(it["sites"][0]) for it in self.engines]
        self.rings = Rings(document, self.sites, careful=not threads)
        self.threads: list[Thread] = []
        for who, engine in enumerate(self.engines):
            whole = Thread(who, unrolled(engine["ops"], {"const": 1}, trip))
            apart = threads and engine["kind"] == "compute"
            self.threads += split(whole, len(self.threads)) if apart else [whole]
            for op in unrolled(engine["ops"], {"const": 1}, 1):
                if op["op"][:4] != "sem_" and "into" in op and block(op["into"]).get("absolute"):
                    self.rings.direct.add(self.rings.root(op["into"]["buffer"]))
        self.members = sum("'barrier'" in repr(it) for it in self.engines)

    def use_tile(self, s: State, who: int, op: Entry, tiles: Entry) -> Cells:
        tensor = self.tensors[op["tensor"]]
        section = 1 + self.sections.index(self.engines[who]["section"])
        need(0 <= op["tile"] < tensor["shape"][0] // self.tile, "tile_out_of_range")
        cells = tuple((op["tensor"], op["tile"], it) for it in halves(tiles, op.get("offset", 0)))
        for cell in cells:
            stored, state = s.get(("stored", cell), 0), tensor["role"] == "state"
            if op["op"] == "write":
                need(stored < (section if state else 1), "store_conflict")
                need(not state or s.get(("seen", cell), 0) <= section, "stale_state")
                s["stored", cell] = section
            elif state:
                need(stored <= section, "stale_state")
                s["seen", cell] = max(s.get(("seen", cell), 0), section)
            else:
                need(tensor["role"] == "input" or stored, "read_before_write")
        return cells

    def destination(self, who: int, op: Entry) -> Site:
        if "to" not in op:
            return tuple(op.get("at", self.sites[who]))
        others = {tuple(it) for it in op["to"]} - {self.sites[who]}
        need(others and op.get("destinations", 1) == 1, "multicast_count")
        return others.pop()

    def ends(self, s: State, who: int, op: Entry) -> tuple[Cells, Any, Cells]:
        """What a transfer reads, the place that it goes to, and what it writes."""
        kind, site, rings = op["op"], self.destination(who, op), self.rings
        if kind == "read":
            target = rings.target(s, who, block(op["into"]))
            apart = op.get("offset", 0) - block(op["into"]).get("offset", 0)
            need(apart % (64 if self.blackhole else 32) == 0, "misaligned")
            return self.use_tile(s, who, op, block(op["into"])), None, target
        if kind == "fetch":
            need(rings.has(site, op["from"]["buffer"]), "remote_buffer")
            return (
                rings.source(s, who, op["from"], site),
                None,
                rings.target(s, who, block(op["into"])),
            )
        if "from" not in op:
            own: Cells = (("semaphore", self.sites[who], op["semaphore"]),)
            own = () if kind in _INCREMENTS else own
            own = (("semaphore", "constant", op["value"]),) if kind == "sem_write" else own
            return own, site, (("semaphore", site, op["semaphore"]),)
        source = rings.source(s, who, block(op["from"]))
        if kind == "write":
            return source, (op["tensor"], op["tile"]), self.use_tile(s, who, op, block(op["from"]))
        if site == self.sites[who] and _is_onto_itself(block(op["from"]), block(op["into"])):
            return source, site, ()
        return source, site, rings.landing(s, who, op, site)

    def path(self, s: State, who: int, op: Entry, noc: int) -> Any:
        """Multicasts share one for as long as their rectangle stays the same."""
        route = who, noc, op.get("channel", int("to" in op))
        if "to" not in op:
            return route
        corners, last = repr(sorted(op["to"])), s.get(("rectangle", route), ("", 0))
        s["rectangle", route] = last if last[0] == corners else (corners, last[1] + 1)
        return route, s["rectangle", route]

    def issue(self, s: State, who: int, op: Entry, noc: int, step: int) -> None:
        kind, posted = op["op"], op.get("posted")
        barrier: str | None = "posted" if posted else "write_barrier"
        if kind in ("read", "fetch"):
            barrier = "read_barrier"
        elif kind in _INCREMENTS:
            barrier = None if posted else "atomic_barrier"
        queue = _ADDS if kind in _INCREMENTS else _SETS if "semaphore" in op else _DATA
        flushed = {(it, s.get(("flushed", who, it, noc), 0)) for it in ("posted", "write_barrier")}
        order = self.path(s, who, op, noc), queue if self.blackhole else _DATA, frozenset(flushed)
        flight = Flight(who, step, noc, barrier, *order, *self.ends(s, who, op), op.get("by", 1))
        s["flights"] = tuple(sorted((*s["flights"], flight), key=lambda it: it.engine))
        s |= {("owed", who, barrier, noc): 1} if barrier else {}

    def settle(self, s: State, who: int, op: Entry, noc: int, step: int) -> bool:
        """A flush or a barrier of transfers; False while it blocks."""
        flush = op["op"] == "flush"
        kind = ("posted" if op.get("posted") else "write_barrier") if flush else op["op"]
        mine = [it for it in s["flights"] if (it.engine, it.noc, it.barrier) == (who, noc, kind)]
        s["flushed", who, kind, noc] = step
        if kind == "posted" or not flush:
            s.pop(("owed", who, kind, noc), None)
        return not any(it.source for it in mine) if flush else not mine

    def meet(self, s: State, thread: int, who: int) -> bool:
        """An engine arrives in one step, and leaves in another."""
        if not s.pop(("inside", who), 0):
            s["inside", who], s["rounds", who] = 1, s.get(("rounds", who), 0) + 1
            s["next", thread] -= 1
            return True
        rounds = [s.get(("rounds", it), 0) for it in range(len(self.engines))]
        return sum(it >= s["rounds", who] for it in rounds) == self.members

    def step(self, s: State, thread: int, op: Entry) -> Move | None:
        """None where the thread is blocked."""
        who, kind, rings = self.threads[thread].engine, op["op"], self.rings
        noc = op.get("noc", 1 if self.engines[who]["kind"] == "writer" else 0)
        semaphore, able = ("semaphore", self.sites[who], op.get("semaphore")), True
        if kind in _ASSUMED:
            need(self.step(s, thread, op | {"op": _ASSUMED[kind]}), "protocol")
        elif kind in ("reserve", "wait"):
            able = rings.claim(s, who, op, counts_alone=self.engines[who]["kind"] == "compute")
        elif kind in ("push", "pop"):
            rings.move(s, who, op)
        elif kind in ("fill", "store", "pack", "pack_opaque"):
            return Move(s, writes=rings.target(s, who, block(op["into"])))
        elif kind in ("generic", "peek", "unpack"):
            tiles = source_of(op) if kind == "generic" else block(op["from"])
            return Move(s, reads=rings.source(s, who, tiles) if tiles else ())
        elif kind == "flush" or kind.endswith("_barrier"):
            able = self.settle(s, who, op, noc, s["next", thread])
        elif kind == "sem_set":
            s[semaphore] = op["value"]
        elif kind in ("sem_wait", "sem_wait_min"):
            value = s.get(semaphore, 0)
            able = value == op["value"] or (kind == "sem_wait_min" and value > op["value"])
        elif kind == "barrier":
            able = self.meet(s, thread, who)
        elif kind not in ("acquire", "release"):
            self.issue(s, who, op, noc, s["next", thread])
        return Move(s) if able else None

    def transfers(self, state: State) -> Iterator[Move]:
        flights = state["flights"]
        for number, it in enumerate(flights):
            before, rest = flights[:number], flights[number + 1 :]
            if it.source:
                cell = it.source[0]
                value = cell[2] if cell[1] == "constant" else state.get(cell, 0)
                departed = it._replace(source=(), value=value)
                yield Move(state | {"flights": (*before, departed, *rest)}, _memory(it.source))
            elif not any(it.is_behind(earlier) for earlier in before):
                after = state | {"flights": (*before, *rest)}
                if it.target and not _memory(it.target):
                    adds = it.barrier in ("atomic_barrier", None)
                    after[it.target[0]] = it.value + (after.get(it.target[0], 0) if adds else 0)
                yield Move(after, writes=_memory(it.target))

    def moves(self, state: State) -> Iterator[Move]:
        yield from self.transfers(state)
        for thread, (_, ops) in enumerate(self.threads):
            if (at := state.get(("next", thread), 0)) == len(ops):
                continue
            other, count = ops[at].get("needs", (thread, 0))
            if state.get(("next", other), 0) < count:
                continue
            after, taken = state | {("next", thread): at + 1}, state.get(("taken", thread), ())
            moves = [Move(after)] if at in taken else self.attempt(after, thread, ops[at])
            yield from moves or self.move_ahead(state, thread)

    def attempt(self, state: State, thread: int, op: Entry) -> list[Move]:
        self.rings.read = self.rings.written = ()
        try:
            move = self.step(state, thread, op)
        except Broken as broken:
            move = Move(broken, self.rings.read, self.rings.written)
        return [move] if move else []

    def move_ahead(self, state: State, thread: int) -> list[Move]:
        """A step of the free thread of a compute engine that is whole, and blocked."""
        who, ops = self.threads[thread]
        if self.engines[who]["kind"] != "compute" or not self.rings.careful:
            return []
        at, taken = state.get(("next", thread), 0), state.get(("taken", thread), frozenset())
        if (step := next_ahead(ops, at, taken)) is None:
            return []
        return self.attempt(state | {("taken", thread): taken | {step}}, thread, ops[step])

    def ending(self, s: State) -> Iterator[str]:
        if any(s.get(("next", at), 0) < len(it.ops) for at, it in enumerate(self.threads)):
            yield "hang"
        yield from ("in_flight_at_exit" for key in s if key[0] == "owed")
        yield from ["left_over"] if self.rings.leaves_pages(s) else []
        for name, it in self.tensors.items():
            tiles = range(it["shape"][0] // self.tile if it["role"] == "output" else 0)
            cells = [(name, tile, half) for tile in tiles for half in (0, 1)]
            yield from ("never_stored" for cell in cells if ("stored", cell) not in s)

    def faults(self, most_states: int) -> set[str]:
        found = self.rings.noted
        stack: list[State] = [{"flights": ()}]
        seen = set()
        while stack:
            state = stack.pop()
            moves = list(self.moves(state))
            found.update(() if moves else self.ending(state))
            written = [cell for it in moves for cell in it.writes]
            read = {cell for it in moves for cell in it.reads}
            if len(set(written)) < len(written) or not read.isdisjoint(written):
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
    """The kinds of fault that some interleaving reaches, for some trip count.

    Each engine's operations are judged in their order. Its two threads may add a race or a hang.
    """
    (trip,) = document["trips"]
    found: set[str] = set()
    pages = sum(it["pages"] for it in document["buffers"] if "alias" not in it)
    if pages * document["tile"] ** 2 > _ROOM[document.get("target", "wormhole")]:
        return {"target_limit"}
    for count in range(trip["low"], trip["high"] + 1):
        found |= Search(document, count, threads=False).faults(most_states)
        found |= Search(document, count, threads=True).faults(most_states) & {"data_race", "hang"}
    return found
