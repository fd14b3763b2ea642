"""Machines and options that the explorer refuses."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from conformance import Fixture, Tape, _abi
from conformance.explorer import calls
from conformance.explorer.answers import record_machine
from conformance.explorer.oracle import machine as oracle
from conformance.explorer.oracle.machine import NONE, Kind, Machine, Operation

SOURCES = ("tessera/_engine/explore/*.pyx",)
UNREACHED = {"a kind with no step": "validation refuses such a kind first"}

_MALFORMED = "machine_malformed"
_MOST, _MOST_ENGINES, _MOST_CELLS = 2**32, 4096, 2**26


def _with(
    kind: int, target: int = 0, value: int = 0, extra: int = 0, thread: int = 0, after: int = NONE
) -> Machine:
    """An engine that has loaded a counter, a flow, and then this operation."""
    machine = Machine(engines=1, cells=2, counters=[0], barriers=[1], flows=1)
    machine.add(Kind.LOAD, 0)
    machine.ops.append(Operation(kind, thread, after, target, value, extra, 1))
    return machine


# A machine that just passes, and one that is just malformed.
_PAIRS = {
    "kind": (_with(Kind.WAIT_PARITY), _with(max(Kind) + 1)),
    "negative_kind": (_with(Kind.MARK), _with(-1)),
    "thread": (_with(Kind.MARK, thread=1), _with(Kind.MARK, thread=2)),
    "after": (_with(Kind.MARK, after=0), _with(Kind.MARK, after=1)),
    "waiting_flow": (_with(Kind.EXPECT, thread=1), _with(Kind.WAIT, thread=1)),
    "last_cell": (_with(Kind.WRITE, 1, 1), _with(Kind.WRITE, 1, 2)),
    "first_cell": (_with(Kind.READ, 0, 1), _with(Kind.READ, -1, 1)),
    "count_of_cells": (_with(Kind.READ, 2, 0), _with(Kind.READ, 1, 2**63 - 1)),
    "counter": (_with(Kind.ADD, 0), _with(Kind.ADD, 1)),
    "addend": (_with(Kind.ADD, 0, -_MOST), _with(Kind.ADD, 0, -_MOST - 1)),
    "value_set": (_with(Kind.SET, 0, _MOST), _with(Kind.SET, 0, _MOST + 1)),
    "window": (_with(Kind.WAIT, 0, 1, 1), _with(Kind.WAIT, 0, 1, 0)),
    "store_in_a_flow": (_with(Kind.STORE, thread=1, after=0), _with(Kind.STORE, thread=1)),
    "store_of_itself": (_with(Kind.STORE, 0, 0), _with(Kind.STORE, 0, 1)),
    "barrier": (_with(Kind.ARRIVE, 0, 1), _with(Kind.ARRIVE, 1, 1)),
    "arrivals": (_with(Kind.ARRIVE, 0, _MOST), _with(Kind.ARRIVE, 0, _MOST + 1)),
    "bytes": (_with(Kind.ARRIVE, 0, 0, _MOST), _with(Kind.ARRIVE, 0, 0, _MOST + 1)),
    "empty_arrival": (_with(Kind.ARRIVE, 0, 0, -1), _with(Kind.ARRIVE, 0, 0, 0)),
    "phase": (_with(Kind.WAIT_PHASE, 0, 0), _with(Kind.WAIT_PHASE, 0, -1)),
    "parity": (_with(Kind.WAIT_PARITY, 0, 1), _with(Kind.WAIT_PARITY, 0, 2)),
    "initial_value": (Machine(1, counters=[_MOST]), Machine(1, counters=[_MOST + 1])),
    "barrier_count": (Machine(1, barriers=[1]), Machine(1, barriers=[0])),
    "negative_count": (Machine(1, cells=0), Machine(1, cells=-1)),
    "threads": (Machine(1, flows=0), Machine(1, flows=-1)),
}
_TRACES = {"out_of_order": [1], "repeated": [0, 0], "past_the_end": [2], "negative": [-1]}
# What only a caller in C can get wrong: fields of the machine, and of the options.
_ARGUMENTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "null_array": ({"ops": None}, {}),
    "unknown_method": ({}, {"method": max(calls.METHODS.values()) + 1}),
    "negative_findings": ({}, {"max_findings": -1}),
    "null_trace": ({}, {"trace_length": 1}),
}


def _fixture(name: str, code: str | None, machine: Machine, trace: Sequence[int] = ()) -> Fixture:
    method = "replay" if trace else "auto"
    attempt = partial(calls.explore, machine, method, trace)

    def record(tape: Tape) -> None:
        record_machine(tape, machine, [] if code else sorted(oracle.faults(machine)))
        tape.command("explore", code or "ok", method, "proved|faulty|bounded", [*trace])

    return Fixture(name, code, attempt, record)


def build() -> Iterator[Fixture]:
    for name, (good, bad) in _PAIRS.items():
        yield _fixture(f"{name}_just_passes", None, good)
        yield _fixture(name, _MALFORMED, bad)
    yield _fixture("engines_at_their_limit", None, Machine(_MOST_ENGINES))
    yield _fixture("engines_past_their_limit", "limit_exceeded", Machine(_MOST_ENGINES + 1))
    yield _fixture("cells_past_their_limit", "limit_exceeded", Machine(1, _MOST_CELLS + 1))
    marks = _with(Kind.MARK)
    yield _fixture("trace", None, marks, [0, 1])
    for name, trace in _TRACES.items():
        yield _fixture(f"trace_{name}", "trace_mismatch", marks, trace)
    yield _fixture(
        "trace_through_a_closed_wait", "trace_mismatch", _with(Kind.WAIT, 0, 1, 1), [0, 1]
    )
    for name, (fields, options) in _ARGUMENTS.items():
        attempt = partial(calls.call, calls.machine_struct(marks, **fields), **options)
        yield Fixture(name, "invalid_argument", attempt)
    yield Fixture("null_machine", "invalid_argument", partial(calls.call, None))
    nowhere = partial(_abi.call, "tsr_explore", calls.machine_struct(marks), None, None)
    yield Fixture("null_result", "invalid_argument", nowhere)
