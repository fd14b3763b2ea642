"""The explorer of include/tessera.h, for front ends written in Python."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tessera._native import ffi, lib, options, refusal, text
from tessera._threads import interruptibly

AT_LEAST = 2**63 - 1  # the top of a window that has none
DEFAULT_BUDGET: int = lib.TSR_EXPLORE_DEFAULT_BUDGET
DEFAULT_MEMORY: int = lib.TSR_EXPLORE_DEFAULT_MEMORY
_BRIEF_BUDGET = 2_000_000  # steps that end before anyone reaches for Ctrl-C
_OP = struct.Struct("=4i3q")


class Op(IntEnum):
    MARK = lib.TSR_OP_MARK
    READ = lib.TSR_OP_READ
    WRITE = lib.TSR_OP_WRITE
    ADD = lib.TSR_OP_ADD
    SET = lib.TSR_OP_SET
    LOAD = lib.TSR_OP_LOAD
    STORE = lib.TSR_OP_STORE
    WAIT = lib.TSR_OP_WAIT
    EXPECT = lib.TSR_OP_EXPECT
    ARRIVE = lib.TSR_OP_ARRIVE
    WAIT_PHASE = lib.TSR_OP_WAIT_PHASE
    WAIT_PARITY = lib.TSR_OP_WAIT_PARITY


class Found(IntEnum):
    RACE = lib.TSR_FOUND_RACE
    CYCLE = lib.TSR_FOUND_CYCLE
    STARVED = lib.TSR_FOUND_STARVED
    PASSED = lib.TSR_FOUND_PASSED
    UNEXPECTED = lib.TSR_FOUND_UNEXPECTED
    UNWRITTEN = lib.TSR_FOUND_UNWRITTEN
    LAPPED = lib.TSR_FOUND_LAPPED
    OVERRUN = lib.TSR_FOUND_OVERRUN


class Method(IntEnum):
    AUTO = lib.TSR_EXPLORE_AUTO
    CLOCKS = lib.TSR_EXPLORE_CLOCKS
    REDUCED = lib.TSR_EXPLORE_REDUCED
    UNREDUCED = lib.TSR_EXPLORE_UNREDUCED
    REPLAY = lib.TSR_EXPLORE_REPLAY


@dataclass
class Machine:
    engines: int
    cells: int = 0
    counters: list[int] = field(default_factory=list)
    barriers: list[int] = field(default_factory=list)
    flows: int = 0
    ops: list[tuple[int, int, int, int, int, int, int]] = field(default_factory=list)  # as tsr_op

    def flow(self) -> int:
        """A new flow's thread."""
        self.flows += 1
        return self.engines + self.flows - 1

    def add(
        self,
        kind: Op,
        thread: int,
        target: int = 0,
        value: int = 0,
        extra: int = 0,
        after: int = -1,
        tag: int | None = None,
    ) -> int:
        """Appends an operation and gives its index, which is also its default tag."""
        index = len(self.ops)
        self.ops.append((kind, thread, after, target, value, extra, index if tag is None else tag))
        return index


@dataclass(frozen=True)
class ExplorerFinding:
    kind: Found
    op: int
    other: int
    value: int
    trace: list[int]
    cycle: list[int]
    blocked: list[int]


@dataclass(frozen=True)
class Exploration:
    proved: bool
    faults: list[ExplorerFinding]
    method: Method
    steps: int
    runs: int
    states: int


def _indices(pointer: Any, count: int) -> list[int]:
    return list(ffi.unpack(pointer, count)) if count else []


def _read(result: Any) -> Exploration:
    faults = [
        ExplorerFinding(
            Found(found.kind),
            found.op,
            found.other,
            found.value,
            _indices(found.trace, found.trace_length),
            _indices(found.cycle, found.cycle_length),
            _indices(found.blocked, found.blocked_count),
        )
        for found in (result.findings[i] for i in range(result.finding_count))
    ]
    proved = result.verdict == lib.TSR_PROVED
    return Exploration(
        proved, faults, Method(result.method), result.steps, result.runs, result.states
    )


class _Call:
    """A machine in C's memory. It holds all that a call reads, so that a thread can outlive us."""

    def __init__(self, machine: Machine, trace: Sequence[int], **settings: Any) -> None:
        self._arrays = {
            "ops": ffi.from_buffer("tsr_op[]", b"".join([_OP.pack(*op) for op in machine.ops])),
            "counters": ffi.new("int64_t[]", machine.counters),
            "barriers": ffi.new("int64_t[]", machine.barriers),
        }
        counts = {
            "op_count": len(machine.ops),
            "counter_count": len(machine.counters),
            "barrier_count": len(machine.barriers),
            "cell_count": machine.cells,
            "engine_count": machine.engines,
            "thread_count": machine.engines + machine.flows,
        }
        self._machine = ffi.new("tsr_machine *", {**self._arrays, **counts})
        self._trace, self._cancel = ffi.new("int32_t[]", list(trace)), ffi.new("int32_t *")
        settings |= {"trace": self._trace, "trace_length": len(trace), "cancel": self._cancel}
        self._options = options("tsr_explore_options", **settings)

    def run(self, budget: int) -> Exploration | Exception:
        result, error = ffi.new("tsr_exploration **"), ffi.new("tsr_error *")
        self._options.budget = budget
        if status := lib.tsr_explore(self._machine, self._options, result, error):
            return refusal(status, text(error.message))
        try:
            return _read(result[0])
        except MemoryError as failure:
            return failure
        finally:
            lib.tsr_exploration_free(result[0])

    def run_interruptibly(self, budget: int) -> Exploration | Exception:
        return interruptibly(lambda: self.run(budget), self._cancel)


def explore(
    machine: Machine,
    budget: int = DEFAULT_BUDGET,
    method: Method = Method.AUTO,
    trace: Sequence[int] = (),
    **settings: Any,
) -> Exploration:
    """`settings` are further fields of tsr_explore_options."""
    call = _Call(machine, trace, method=method, **settings)
    outcome = call.run(min(budget, _BRIEF_BUDGET))
    cut_short = isinstance(outcome, Exploration) and outcome.steps >= _BRIEF_BUDGET
    if cut_short and budget > _BRIEF_BUDGET:
        outcome = call.run_interruptibly(budget)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
