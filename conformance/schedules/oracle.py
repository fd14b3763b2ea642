"""A schedule document by brute force: two threads a role, every state, and no reduction.

It knows shared regions, barriers and every action. Its answer is the kinds of fault in any state.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Slot = tuple[str, int]
Thread = tuple[int, int]  # a role, and 0 for its elected thread or 1 for another
Work = tuple[Thread, int]  # a thread's part of its role's n-th deed
LANES = 32


class TooLarge(Exception):
    """There are more states than the caller would wait for."""


@dataclass
class Deed:
    """An action with its numbers worked out."""

    do: str
    given: Mapping[str, Any]
    reads: set[Slot]
    writes: set[Slot]
    slot: Slot
    numbers: dict[str, int]
    turn: int = 0  # how many like it came before
    awaits: frozenset[int] = frozenset()

    @property
    def bulk(self) -> bool:
        return (self.do == "load" and "barrier" in self.given) or (self.do == "store" and self.late)

    @property
    def late(self) -> bool:
        return bool(self.given.get("asynchronous") or (self.do == "load" and self.slot[0]))

    @property
    def proxied(self) -> bool:
        return self.bulk or (self.do == "compute" and self.late)


class State(NamedTuple):
    places: tuple[int, ...]
    flying: frozenset[Work]
    barriers: frozenset[tuple[Slot, tuple[int, int, int]]]  # phases ended, arrivals, bytes owed
    written: frozenset[Slot]
    unfenced: frozenset[tuple[Slot, Work, Thread]]  # a write that a thread's proxy cannot see


def _number(value: int | str, names: Mapping[str, int]) -> int:
    return int(eval(str(value), {"__builtins__": {}}, dict(names)))


def _deeds(document: Any, actions: Any, names: Mapping[str, int]) -> Iterator[Deed]:
    stages = {it["name"]: it.get("stages", 1) for it in document["regions"] + document["barriers"]}
    for it in actions:
        if it["do"] == "loop":
            for turn in range(_number(it["count"], names)):
                yield from _deeds(document, it["actions"], {**names, it.get("name", "_"): turn})
            continue
        if it["do"] == "when":
            if _number(it["condition"], names):
                yield from _deeds(document, it["actions"], names)
            continue
        numbers = {k: _number(it[k], names) for k in ("bytes", "parity", "pending") if k in it}
        stage = _number(it.get("stage", 0), names)
        slots = {name: (name, stage % count) for name, count in stages.items()}
        reads = [it["region"]] if it["do"] == "store" else it.get("reads", [])
        writes = [it["region"]] if it["do"] == "load" else it.get("writes", [])
        barrier = slots.get(it.get("barrier"), ("", 0))
        yield Deed(
            it["do"], it, {slots[r] for r in reads}, {slots[w] for w in writes}, barrier, numbers
        )


def _commits(deed: Deed, queue: str) -> bool:
    closes = deed.do == "commit" or (deed.do == "wait_async" and "pending" not in deed.given)
    return closes and deed.given.get("queue", queue) == queue


def _awaited(wait: Deed, earlier: list[Deed]) -> Iterator[int]:
    """The asynchronous deeds that a wait_async waits for."""
    for start, work in enumerate(earlier):
        if work.late and not work.slot[0] and wait.given.get("queue", work.do) == work.do:
            commits = [it for it in earlier[start:] if _commits(it, work.do)]
            if len(commits) > wait.numbers.get("pending", -1):
                yield start


def _count_turns(deeds: list[Deed]) -> None:
    for at, deed in enumerate(deeds):
        kin = [(it.do, it.slot, it.given.get("scope")) for it in deeds[: at + 1]]
        deed.turn = kin.count(kin[-1]) - 1
        if deed.do == "wait_async":
            deed.awaits = frozenset(_awaited(deed, deeds[:at]))


class ThreadSearch:
    def __init__(self, document: Any, trips: Mapping[str, int]) -> None:
        self.roles = document["roles"]
        self.barriers = {it["name"]: it for it in document["barriers"]}
        self.sizes = {it["name"]: 2 * math.prod(it["dims"]) for it in document["regions"]}
        self.deeds = [list(_deeds(document, role["actions"], trips)) for role in self.roles]
        for deeds in self.deeds:
            _count_turns(deeds)
        self.threads = [
            (number, half)
            for number, role in enumerate(self.roles)
            for half in range(1 if role.get("solo") else 2)
        ]
        self.faults: set[str] = set()

    def deed(self, work: Work) -> Deed:
        return self.deeds[work[0][0]][work[1]]

    def current(self, state: State) -> list[Work]:
        places = zip(self.threads, state.places, strict=True)
        return [(thread, at) for thread, at in places if at < len(self.deeds[thread[0]])]

    def slowest(self, state: State, role: int) -> int:
        return min(at for it, at in zip(self.threads, state.places, strict=True) if it[0] == role)

    def can_go(self, state: State, work: Work) -> bool:
        deed, (role, _) = self.deed(work), work[0]
        phases = dict(state.barriers).get(deed.slot, (0, 0, 0))[0]
        if deed.do == "wait":
            parity = deed.numbers.get("parity")
            return phases > deed.turn if parity is None else phases % 2 != parity % 2
        if deed.do == "sync" and deed.given.get("scope") == "role":
            return self.slowest(state, role) >= work[1]
        if deed.do == "sync":
            reached = (own[: self.slowest(state, it) + 1] for it, own in enumerate(self.deeds))
            syncs = (
                [d for d in own if d.do == "sync" and "scope" not in d.given] for own in reached
            )
            return all(len(own) > deed.turn for own in syncs)
        return not any((work[0], at) in state.flying for at in deed.awaits)

    def count(self, state: State, slot: Slot, arrivals: int, size: int) -> State:
        barriers, count = dict(state.barriers), self.barriers[slot[0]].get("count", 1)
        phases, come, owed = barriers.get(slot, (0, 0, 0))
        if come + arrivals > count:
            self.faults.add("overrun")
        barriers[slot] = phases, min(come + arrivals, count), owed + size
        if barriers[slot][1:] == (count, 0):
            barriers[slot] = phases + 1, 0, 0
            for work in self.current(state):
                deed = self.deed(work)
                if deed.slot == slot and "parity" in deed.given and self.can_go(state, work):
                    self.faults.add("lapped")
        return state._replace(barriers=frozenset(barriers.items()))

    def arrive(self, state: State, work: Work) -> State:
        deed, role = self.deed(work), self.roles[work[0][0]]
        unit = self.barriers[deed.slot[0]].get("unit", "roles")
        weight = {"roles": 1, "warps": len(role["warps"]), "threads": LANES * len(role["warps"])}
        arrivals = 1 if role.get("solo") or deed.given.get("elected") else weight[unit]
        if deed.do == "expect":
            arrivals = 0
        return self.count(state, deed.slot, arrivals, deed.numbers.get("bytes", 0))

    def touch(self, state: State, work: Work) -> State:
        deed = self.deed(work)
        if deed.reads - state.written:
            self.faults.add("unwritten")
        if deed.proxied and any(
            t == work[0] and (s in deed.writes or (s in deed.reads and s in self.deed(w).writes))
            for s, w, t in state.unfenced
        ):
            self.faults.add("unfenced")
        state = state._replace(written=state.written | deed.writes)
        if deed.proxied:
            kept = (it for it in state.unfenced if it[0] not in deed.writes)
            state = state._replace(unfenced=frozenset(kept))
        else:
            fresh = itertools.product(deed.reads | deed.writes, [work], self.threads)
            state = state._replace(unfenced=state.unfenced | set(fresh))
        if deed.slot[0]:
            size = deed.numbers.get("bytes", self.sizes[deed.given["region"]])
            state = self.count(state, deed.slot, 0, -size)
        return state

    def fence(self, state: State, work: Work) -> State:
        thread, before = work[0], self.deeds[work[0][0]][: work[1]]
        own = {at for at, it in enumerate(before) if not it.late}.union(*(d.awaits for d in before))
        kept = (
            (slot, write, reader)
            for slot, write, reader in state.unfenced
            if reader != thread and not (write[0] == thread and write[1] in own)
        )
        return state._replace(unfenced=frozenset(kept))

    def step(self, state: State, work: Work) -> State:
        deed, (role, half) = self.deed(work), work[0]
        counted = deed.do == "wait" and "parity" not in deed.given
        if counted and dict(state.barriers)[deed.slot][0] > deed.turn + 1:
            self.faults.add("lapped")
        moved = zip(self.threads, state.places, strict=True)
        state = state._replace(places=tuple(at + 1 if it == work[0] else at for it, at in moved))
        if deed.do == "expect" or deed.given.get("elected"):
            return state if half else self.arrive(state, work)
        if deed.do == "arrive" and self.slowest(state, role) <= work[1]:
            return state
        if deed.late:
            return state if deed.bulk and half else state._replace(flying=state.flying | {work})
        if deed.do == "arrive":
            return self.arrive(state, work)
        if deed.do == "fence":
            return self.fence(state, work)
        return self.touch(state, work) if deed.reads or deed.writes else state

    def landings(self, state: State) -> Iterator[State]:
        for work in state.flying:
            landed = state._replace(flying=state.flying - {work})
            earlier = (it for it in state.flying if it[0][0] == work[0][0] and it[1] < work[1])
            if self.deed(work).do != "arrive":
                yield self.touch(landed, work)
            elif all(self.deed(it).bulk for it in earlier):
                yield self.arrive(landed, work)

    def look_for_races(self, state: State) -> None:
        active = [*state.flying, *(it for it in self.current(state) if not self.deed(it).late)]
        for one, other in itertools.permutations(active, 2):
            mine, theirs = self.deed(one), self.deed(other)
            if mine is not theirs and mine.writes & (theirs.reads | theirs.writes):
                self.faults.add("race")

    def run(self, most_states: int) -> set[str]:
        nothing: frozenset[Any] = frozenset()
        stack = [State((0,) * len(self.threads), nothing, nothing, nothing, nothing)]
        seen = set(stack)
        while stack:
            state = stack.pop()
            self.look_for_races(state)
            waiting = self.current(state)
            following = {self.step(state, work) for work in waiting if self.can_go(state, work)}
            following.update(self.landings(state))
            if waiting and not following:
                self.faults.add("hang")
            stack += following - seen
            seen |= following
            if len(seen) > most_states:
                raise TooLarge
        return self.faults


def faults(document: Any, most_states: int) -> set[str]:
    """Over every trip count. Each region must be of a 16-bit type."""
    trips = document.get("trips", [])
    found: set[str] = set()
    for values in itertools.product(*(range(it["low"], it["high"] + 1) for it in trips)):
        names = {trip["name"]: value for trip, value in zip(trips, values, strict=True)}
        found |= ThreadSearch(document, names).run(most_states)
    return found
