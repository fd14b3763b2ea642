"""The machine of tessera.h by brute force: every state, and every fault in any of them."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

AT_LEAST = 2**63 - 1  # the top of a window that has none
NONE = -1


class Kind(enum.IntEnum):
    """tsr_op_kind."""

    MARK = 0
    READ = 1
    WRITE = 2
    ADD = 3
    SET = 4
    LOAD = 5
    STORE = 6
    WAIT = 7
    EXPECT = 8
    ARRIVE = 9
    WAIT_PHASE = 10
    WAIT_PARITY = 11


class Operation(NamedTuple):
    """tsr_op."""

    kind: int
    thread: int
    after: int
    target: int
    value: int
    extra: int
    tag: int


@dataclass
class Machine:
    engines: int
    cells: int = 0
    counters: list[int] = field(default_factory=list)
    barriers: list[int] = field(default_factory=list)
    flows: int = 0
    ops: list[Operation] = field(default_factory=list)

    def flow(self) -> int:
        """A new flow's thread."""
        self.flows += 1
        return self.engines + self.flows - 1

    def add(
        self,
        kind: Kind,
        thread: int,
        target: int = 0,
        value: int = 0,
        extra: int = 0,
        after: int = NONE,
    ) -> int:
        """Appends an operation and gives its index, which is also its tag."""
        index = len(self.ops)
        self.ops.append(Operation(kind, thread, after, target, value, extra, index))
        return index


Fault: TypeAlias = tuple[str, int, int]  # the kind, the operation, and a race's later one or NONE


class TooLarge(Exception):
    """The machine has more states than the search was allowed."""


class _Barrier(NamedTuple):
    phases: int
    pending: int
    owed: int  # bytes


class _State(NamedTuple):
    done: frozenset[int]
    counters: tuple[int, ...]
    barriers: tuple[_Barrier, ...]
    loaded: frozenset[tuple[int, int]]  # each LOAD, and what it remembers


class _Search:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.ops = machine, machine.ops
        self.needs: list[set[int]] = []
        last: dict[int, int] = {}
        for index, op in enumerate(self.ops):
            self.needs.append({op.after, last.get(op.thread, NONE)} - {NONE})
            last[op.thread] = index
        self.faults: set[Fault] = set()

    def cells(self, index: int) -> set[int]:
        op = self.ops[index]
        return set(range(op.target, op.target + op.value))

    def is_enabled(self, op: Operation, state: _State) -> bool:
        if op.kind == Kind.WAIT:
            return op.value <= state.counters[op.target] <= op.extra
        if op.kind == Kind.WAIT_PHASE:
            return state.barriers[op.target].phases > op.value
        if op.kind == Kind.WAIT_PARITY:
            return state.barriers[op.target].phases % 2 != op.value
        return True

    def arrive(self, index: int, barrier: _Barrier, enabled: list[int]) -> _Barrier:
        op = self.ops[index]
        if op.value > barrier.pending:
            self.faults.add(("overrun", index, NONE))
        pending, owed = max(0, barrier.pending - op.value), barrier.owed + op.extra
        if pending or owed:
            return _Barrier(barrier.phases, pending, owed)
        for wait in enabled:
            if self.ops[wait].kind == Kind.WAIT_PARITY and self.ops[wait].target == op.target:
                self.faults.add(("lapped", wait, NONE))
        return _Barrier(barrier.phases + 1, self.machine.barriers[op.target], 0)

    def step(self, index: int, state: _State, enabled: list[int]) -> _State:
        op, loaded = self.ops[index], state.loaded
        counters, barriers = list(state.counters), list(state.barriers)
        if op.kind == Kind.READ and op.extra:
            written = [self.cells(it) for it in state.done if self.ops[it].kind == Kind.WRITE]
            if self.cells(index).difference(*written):
                self.faults.add(("unwritten", index, NONE))
        elif op.kind == Kind.ADD:
            counters[op.target] += op.value
        elif op.kind == Kind.SET:
            counters[op.target] = op.value
        elif op.kind == Kind.LOAD:
            loaded |= {(index, counters[op.target])}
        elif op.kind == Kind.STORE:
            counters[op.target] = dict(loaded)[op.value]
        elif op.kind == Kind.EXPECT and not op.value <= counters[op.target] <= op.extra:
            self.faults.add(("unexpected", index, NONE))
        elif op.kind == Kind.ARRIVE:
            barriers[op.target] = self.arrive(index, barriers[op.target], enabled)
        elif op.kind == Kind.WAIT_PHASE and barriers[op.target].phases > op.value + 1:
            self.faults.add(("lapped", index, NONE))
        return _State(state.done | {index}, tuple(counters), tuple(barriers), loaded)

    def find_races(self, ready: list[int]) -> None:
        accesses = [it for it in ready if self.ops[it].kind in (Kind.READ, Kind.WRITE)]
        for a in (it for it in accesses if self.ops[it].kind == Kind.WRITE):
            for b in accesses:
                if a != b and self.cells(a) & self.cells(b):
                    self.faults.add(("race", min(a, b), max(a, b)))

    def successors(self, state: _State) -> set[_State]:
        done = state.done
        ready = [it for it, needs in enumerate(self.needs) if it not in done and needs <= done]
        enabled = [it for it in ready if self.is_enabled(self.ops[it], state)]
        if not enabled:
            self.faults |= {("hang", wait, NONE) for wait in ready}
        self.find_races(ready)
        return {self.step(index, state, enabled) for index in enabled}


def faults(machine: Machine, most_states: int | None = None) -> set[Fault]:
    search, barriers = _Search(machine), tuple(_Barrier(0, it, 0) for it in machine.barriers)
    stack = [_State(frozenset(), tuple(machine.counters), barriers, frozenset())]
    seen = set(stack)
    while stack:
        fresh = search.successors(stack.pop()) - seen
        seen |= fresh
        stack += fresh
        if most_states is not None and len(seen) > most_states:
            raise TooLarge
    return search.faults
