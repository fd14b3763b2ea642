"""tsr_explore, through ctypes."""

import ctypes
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from conformance import _abi
from conformance.explorer.oracle.machine import NONE, Fault, Machine

METHODS = {"auto": 0, "clocks": 1, "reduced": 2, "unreduced": 3, "replay": 4}
VERDICTS = {0: "proved", 1: "faulty", 2: "bounded"}
FINDINGS = {1: "race", 2: "cycle", 3: "starved", 4: "passed"}
FINDINGS |= {5: "unexpected", 6: "unwritten", 7: "lapped", 8: "overrun"}
ALL_FINDINGS = 256

_INDICES = ctypes.POINTER(ctypes.c_int32)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Machine(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_char_p, "ops counters barriers"),
        *_fields(ctypes.c_int32, "op_count counter_count barrier_count cell_count"),
        *_fields(ctypes.c_int32, "engine_count thread_count"),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("allocator", ctypes.c_void_p),
        *_fields(ctypes.c_uint64, "budget max_memory"),
        *_fields(_INDICES, "cancel trace"),
        *_fields(ctypes.c_int32, "trace_length method max_findings reserved"),
    )


class _Finding(ctypes.Structure):
    _fields_ = (
        *_fields(_INDICES, "trace cycle blocked"),
        ("value", ctypes.c_int64),
        *_fields(ctypes.c_int32, "kind op other trace_length cycle_length blocked_count"),
    )


class _Exploration(ctypes.Structure):
    _fields_ = (
        ("findings", ctypes.POINTER(_Finding)),
        *_fields(ctypes.c_uint64, "steps runs states"),
        *_fields(ctypes.c_int32, "finding_count verdict method reserved"),
    )


@dataclass(frozen=True)
class Finding:
    kind: str
    fault: Fault
    trace: list[int]
    blocked: list[int]


@dataclass(frozen=True)
class Exploration:
    verdict: str
    findings: list[Finding]
    steps: int


def fault_of(kind: str, op: int, other: int) -> Fault:
    """A finding, as the oracle names it."""
    if kind == "race":
        return kind, min(op, other), max(op, other)
    return "hang" if kind in ("cycle", "starved", "passed") else kind, op, NONE


def _finding(found: _Finding) -> Finding:
    kind = FINDINGS[found.kind]
    trace, blocked = found.trace[: found.trace_length], found.blocked[: found.blocked_count]
    return Finding(kind, fault_of(kind, found.op, found.other), trace, blocked)


def machine_struct(machine: Machine, **changes: Any) -> Any:
    """A pointer to a tsr_machine. `changes` replace its fields."""
    fields = {
        "ops": b"".join(struct.pack("=4i3q", *op) for op in machine.ops),
        "counters": b"".join(struct.pack("=q", it) for it in machine.counters),
        "barriers": b"".join(struct.pack("=q", it) for it in machine.barriers),
        "op_count": len(machine.ops),
        "counter_count": len(machine.counters),
        "barrier_count": len(machine.barriers),
        "cell_count": machine.cells,
        "engine_count": machine.engines,
        "thread_count": machine.engines + machine.flows,
    }
    return ctypes.pointer(_Machine(**fields | changes))


def call(machine: Any, **options: Any) -> Exploration:
    """Takes a pointer to a tsr_machine, and fields of tsr_explore_options. Raises a refusal."""
    handle = _abi.words(0)
    settings = _Options(size=ctypes.sizeof(_Options), **options)
    _abi.call("tsr_explore", machine, ctypes.pointer(settings), handle)
    result = _Exploration.from_address(handle[0])
    findings = [_finding(result.findings[i]) for i in range(result.finding_count)]
    exploration = Exploration(VERDICTS[result.verdict], findings, result.steps)
    _abi.release("tsr_exploration_free", handle)
    return exploration


def explore(
    machine: Machine, method: str = "auto", trace: Sequence[int] = (), budget: int = 0
) -> Exploration:
    return call(
        machine_struct(machine),
        method=METHODS[method],
        trace=(ctypes.c_int32 * len(trace))(*trace),
        trace_length=len(trace),
        budget=budget,
        max_findings=ALL_FINDINGS,
    )
