"""A schedule document by brute force: two threads a role, every state, and no reduction.

Its answer is the kinds of fault in any state.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from conformance.schedules.oracle.deeds import TENSOR_LANES, Addresses, Deed, Slot, Touch, deeds_of

Thread = tuple[int, int]  # a role of one block, and 0 for its elected thread or 1 for another
LANES = 32
_ROW_BYTES = 256  # enough for all the memory of a drawn schedule
# Of tensor memory, the bytes of each of a role's two threads, where no two warps share a lane.
_EVEN_WARPS = int(("0" * LANES + "1" * LANES) * (TENSOR_LANES // LANES // 2) * _ROW_BYTES, 2)
_HALVES = _EVEN_WARPS, _EVEN_WARPS << LANES


class TooLarge(Exception):
    """There are more states than the caller would wait for."""


class Work(NamedTuple):
    """A thread's share of its role's n-th deed."""

    thread: Thread
    at: int
    target: int = 0  # which of the blocks that it signals


class Debt(NamedTuple):
    """An access that `to` may not follow until there is a fence."""

    fence: str  # "shared" or "global" for a proxy fence; "before" or "after" for tensor memory
    bits: int
    writes: bool
    work: Work
    to: Thread


class State(NamedTuple):
    places: tuple[int, ...]
    flying: frozenset[Work] = frozenset()
    barriers: frozenset[tuple[Slot, tuple[int, int, int]]] = frozenset()  # phases, arrivals, bytes
    held: frozenset[tuple[str, int]] = frozenset()  # the bytes that each region was last to write
    debts: frozenset[Debt] = frozenset()


def _conflict(one: Touch | Debt, other: Touch) -> bool:
    return bool(one.bits & other.bits) and (one.writes or other.writes)


class ThreadSearch:
    def __init__(self, document: Any, trips: Mapping[str, int], memory: Addresses) -> None:
        blocks = range(document.get("cluster", {}).get("blocks", 1))
        self.blocks = [block for block in blocks for _ in document["roles"]]
        self.roles = [role for _ in blocks for role in document["roles"]]
        self.barriers = {it["name"]: it for it in document["barriers"]}
        self.deeds = [
            deeds_of(document, memory, role, {**trips, "rank": block})
            for role, block in zip(self.roles, self.blocks, strict=True)
        ]
        self.threads = [
            (number, half)
            for number, role in enumerate(self.roles)
            for half in range(1 if role.get("solo") else 2)
        ]
        self.tensor_fences = "'tensor_fence'" in repr(document["roles"])
        self.faults: set[str] = set()
        # These depend on no state, and every state asks for them.
        self.touches, self.clash = functools.cache(self._touches), functools.cache(self._clash)
        self.owed = functools.cache(self._owed)

    def deed(self, work: Work) -> Deed:
        return self.deeds[work.thread[0]][work.at]

    def has_own_lanes(self, work: Work) -> bool:
        warps = self.roles[work.thread[0]]["warps"]
        return self.deed(work).unit == "lanes" and len({it % 4 for it in warps}) == len(warps)

    def _touches(self, work: Work) -> list[Touch]:
        deed = self.deed(work)
        if deed.slots and deed.touches:  # a bulk load lands in each block in its own time
            landings = [it for it in deed.touches if it.writes]
            return [*(it for it in deed.touches if not it.writes), landings[work.target]]
        if not self.has_own_lanes(work):
            return deed.touches
        mine = _HALVES[work.thread[1]]
        return [
            it._replace(bits=it.bits & mine) if it.space == "tensor" else it for it in deed.touches
        ]

    def place(self, state: State, thread: Thread, at: int) -> int:
        """A thread is still at an ordinary arrival until that has reached every block."""
        for work in state.flying:
            if work.thread == thread and not self.deed(work).late:
                return work.at
        return at

    def current(self, state: State) -> list[Work]:
        return [
            Work(thread, at)
            for thread, at in zip(self.threads, state.places, strict=True)
            if at < len(self.deeds[thread[0]]) and self.place(state, thread, at) == at
        ]

    def slowest(self, state: State, role: int) -> int:
        places = zip(self.threads, state.places, strict=True)
        return min(self.place(state, it, at) for it, at in places if it[0] == role)

    def meeting(self, state: State, work: Work) -> list[Deed | None]:
        """For each role that a sync waits for, the sync that it meets if it has come so far."""
        deed, found = self.deed(work), list[Deed | None]()
        scope = deed.given.get("scope", "block")
        for role, own in enumerate(self.deeds):
            if scope == "cluster" or self.blocks[role] == self.blocks[work.thread[0]]:
                reached = own[: self.slowest(state, role) + 1]
                syncs = [
                    d for d in reached if d.do == "sync" and d.given.get("scope", "block") == scope
                ]
                found.append(syncs[deed.turn] if len(syncs) > deed.turn else None)
        return found

    def can_go(self, state: State, work: Work) -> bool:
        deed = self.deed(work)
        if deed.do == "wait":
            phases = dict(state.barriers).get(deed.slots[0], (0, 0, 0))[0]
            parity = deed.numbers.get("parity")
            return phases > deed.turn if parity is None else phases % 2 != parity % 2
        if deed.do == "sync" and deed.given.get("scope") == "role":
            return self.slowest(state, work.thread[0]) >= work.at
        if deed.do == "sync":
            return all(self.meeting(state, work))
        if deed.do == "tensor_commit" and len(self.roles[work.thread[0]]["warps"]) == 1:
            return self.slowest(state, work.thread[0]) >= work.at or work.thread[1] == 1
        if deed.by_one_thread and work.thread[1] == 0 and not self.warpgroup_is_done(state, work):
            return False
        if self.has_own_lanes(work) and not deed.late and not self.is_next(state, work):
            return False
        return not any(
            it.at in deed.awaits and (it.thread == work.thread or self.is_collective(it))
            for it in state.flying
            if it.thread[0] == work.thread[0]
        )

    def is_collective(self, work: Work) -> bool:
        """A wgmma of a role that is one warpgroup. Whichever thread comes first starts it."""
        deed, warps = self.deed(work), self.roles[work.thread[0]]["warps"]
        return deed.unit == "warpgroup" and "instruction" in deed.given and len(warps) == 4

    def warpgroup_is_done(self, state: State, work: Work) -> bool:
        """With each wgmma that it has waited for, all have passed the waits before that."""
        earlier = self.deeds[work.thread[0]][: work.at]
        awaited = {at for it in earlier for at in it.awaits}
        last = max((at for at in awaited if self.is_collective(work._replace(at=at))), default=0)
        waits = [at for at in range(last) if earlier[at].do == "wait"]
        return self.slowest(state, work.thread[0]) > max(waits, default=-1)

    def reach(self, state: State, work: Work, blocks: set[int]) -> None:
        """Another block must have met this thread at a cluster's sync, and not have exited."""
        own = self.blocks[work.thread[0]]
        if blocks <= {own}:
            return
        earlier = self.deeds[work.thread[0]][: work.at]
        running = {
            block
            for role, block in enumerate(self.blocks)
            if self.slowest(state, role) < len(self.deeds[role])
        }
        sends_own = any(it.space == "shared" and not it.writes for it in self.deed(work).touches)
        needed = blocks | {own} if sends_own and self.deed(work).slots else blocks - {own}
        if needed - running or not any(it.given.get("scope") == "cluster" for it in earlier):
            self.faults.add("absent")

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
                if deed.slots == [slot] and "parity" in deed.given and self.can_go(state, work):
                    self.faults.add("lapped")
        return state._replace(barriers=frozenset(barriers.items()))

    def arrive(self, state: State, work: Work) -> State:
        deed, role = self.deed(work), self.roles[work.thread[0]]
        slot = deed.slots[work.target]
        self.reach(state, work, {slot[2]})
        weight = {"roles": 1, "warps": len(role["warps"]), "threads": LANES * len(role["warps"])}
        arrivals = weight[self.barriers[slot[0]].get("unit", "roles")]
        if role.get("solo") or deed.by_one_thread:
            arrivals = 0 if deed.do == "expect" else 1
        return self.count(state, slot, arrivals, deed.numbers.get("bytes", 0))

    def look_for_stale_reads(self, state: State, work: Work) -> None:
        held, touches = dict(state.held), self.touches(work)
        for it in touches:
            starts_afresh = self.deed(work).unit == "core" and it._replace(writes=True) in touches
            if it.writes or it.space == "global" or starts_afresh:
                continue
            if lacking := it.bits & ~held.get(it.region, 0):
                overwritten = any(lacking & bits for bits in held.values())
                self.faults.add("overwritten" if overwritten else "unwritten")

    def look_for_debts(self, state: State, work: Work) -> None:
        deed = self.deed(work)
        for debt, it in itertools.product(state.debts, self.touches(work)):
            if debt.to != work.thread or not _conflict(debt, it):
                continue
            if it.space != "tensor" and deed.proxied:
                self.faults.add("unfenced")
            same_hands = (
                debt.work.thread[0] == work.thread[0] and self.deed(debt.work).unit == deed.unit
            )
            if it.space == "tensor" and not same_hands:
                self.faults.add("tensor_unfenced")

    def _owed(self, work: Work, side: str) -> set[Debt]:
        """As a thread issues an access, the fences "before"; as it takes effect, those "after"."""
        fences = {"tensor": side}
        if side == "after" and not self.deed(work).proxied:
            fences |= {"shared": "shared", "global": "global"}
        return {
            Debt(fences[it.space], it.bits, it.writes, work, to)
            for it in self.touches(work)
            if it.space in fences and (it.space != "tensor" or self.tensor_fences)
            for to in self.threads
        }

    def touch(self, state: State, work: Work) -> State:
        deed, touches = self.deed(work), self.touches(work)
        blocks = {it.block for it in touches if it.space != "global"}
        self.reach(state, work, blocks | {it[2] for it in deed.slots[work.target :][:1]})
        self.look_for_stale_reads(state, work)
        self.look_for_debts(state, work)
        held, debts = dict(state.held), set(state.debts)
        for it in (it for it in touches if it.writes):
            held = {name: bits & ~it.bits for name, bits in held.items()}
            held[it.region] = held.get(it.region, 0) | it.bits
            if deed.proxied and it.space != "tensor":
                debts = {debt._replace(bits=debt.bits & ~it.bits) for debt in debts}
        debts = {it for it in debts if it.bits} | self.owed(work, "after")
        state = state._replace(held=frozenset(held.items()), debts=frozenset(debts))
        if not deed.slots:
            return state
        size = deed.numbers.get("bytes", touches[-1].bits.bit_count())
        return self.count(state, deed.slots[work.target], 0, -size)

    def fence(self, state: State, work: Work) -> State:
        given, before = self.deed(work).given, self.deeds[work.thread[0]][: work.at]
        kinds = [given[it] for it in ("side", "space") if it in given] or ["shared", "global"]
        done = {at for at, it in enumerate(before) if not it.late}.union(
            *(d.awaits for d in before)
        )

        def is_paid(debt: Debt) -> bool:
            by_maker = debt.work.thread == work.thread
            if debt.fence == "before":
                return by_maker
            by_maker = by_maker and debt.work.at in done and debt.fence != "after"
            return by_maker or debt.to == work.thread

        kept = (it for it in state.debts if it.fence not in kinds or not is_paid(it))
        return state._replace(debts=frozenset(kept))

    def look_at_wait(self, state: State, work: Work) -> None:
        deed = self.deed(work)
        counted = deed.do == "wait" and "parity" not in deed.given
        if counted and dict(state.barriers)[deed.slots[0]][0] > deed.turn + 1:
            self.faults.add("lapped")
        if deed.do == "sync" and deed.given.get("scope") != "role":
            names = {it.given.get("name") for it in self.meeting(state, work) if it}
            if len(names - {None}) > 1:
                self.faults.add("divergent")

    def step(self, state: State, work: Work) -> State:
        deed, (role, half) = self.deed(work), work.thread
        self.look_at_wait(state, work)
        mover = self.threads.index(work.thread)
        places = (*state.places[:mover], work.at + 1, *state.places[mover + 1 :])
        before, state = state, state._replace(places=places)
        signals = deed.do in ("arrive", "expect", "tensor_commit")
        if half if deed.by_one_thread else signals and self.slowest(state, role) <= work.at:
            return state
        others = (at for it, at in zip(self.threads, before.places, strict=True) if it[0] == role)
        if self.is_collective(work) and max(others) > work.at:
            return state
        if deed.unit == "lanes":
            state = state._replace(debts=state.debts | self.owed(work, "before"))
        if deed.late or len(deed.slots) > 1:
            shares = (work._replace(target=it) for it in range(len(deed.slots) or 1))
            return state._replace(flying=state.flying | set(shares))
        if deed.do in ("fence", "tensor_fence"):
            return self.fence(state, work)
        if signals or deed.touches:  # while the thread is still there
            state = (self.arrive if signals else self.touch)(
                state._replace(places=before.places), work
            )
        return state._replace(places=places)

    def is_next(self, state: State, work: Work) -> bool:
        """Nothing that the role issued earlier has to land first."""
        deed = self.deed(work)
        earlier = [it for it in state.flying if it.thread[0] == work.thread[0] and it.at < work.at]
        if deed.unit == "core":
            return all(self.deed(it).unit != "core" for it in earlier)
        if deed.do == "arrive" and deed.late:
            others = (self.deed(it) for it in earlier)
            return all(it.unit in ("bulk", "lanes") or it.do == "tensor_commit" for it in others)
        return not any(self.in_order(it, work) and self.clash(it, work) for it in earlier)

    def _clash(self, one: Work, other: Work) -> bool:
        return any(
            itertools.starmap(_conflict, itertools.product(self.touches(one), self.touches(other)))
        )

    def in_order(self, first: Work, second: Work) -> bool:
        """One thread issued both, and the hardware keeps their order."""
        one, other = self.deed(first), self.deed(second)
        if first.thread != second.thread or one.unit != other.unit:
            return False
        if one.unit != "core":
            return self.has_own_lanes(first) and one.queue != "tensor_store"
        results = [it for it in one.touches if it.writes and one.do == "compute"]
        chained = other.do == "compute" and one.given.get("instruction") == other.given.get(
            "instruction"
        )
        return all(
            chained and result._replace(writes=it.writes) == it and result in other.touches
            for result in results
            for it in other.touches
            if result.bits & it.bits
        )

    def look_for_races(self, state: State) -> None:
        active = [*state.flying, *(it for it in self.current(state) if not self.deed(it).late)]
        active = sorted((it for it in active if self.deed(it).touches), key=lambda it: it.at)
        for one, other in itertools.combinations(active, 2):
            if self.deed(one) is self.deed(other) or not self.clash(one, other):
                continue
            if not self.in_order(one, other):
                self.faults.add("race")

    def landings(self, state: State) -> Iterator[State]:
        for work in (it for it in state.flying if self.is_next(state, it)):
            landed = (self.touch if self.deed(work).touches else self.arrive)(state, work)
            yield landed._replace(flying=state.flying - {work})

    def run(self, most_states: int) -> set[str]:
        stack = [State((0,) * len(self.threads))]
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
    """Over every trip count."""
    trips, memory = document.get("trips", []), Addresses(document)
    found: set[str] = set()
    for values in itertools.product(*(range(it["low"], it["high"] + 1) for it in trips)):
        names = {trip["name"]: value for trip, value in zip(trips, values, strict=True)}
        found |= ThreadSearch(document, names, memory).run(most_states)
    return found
