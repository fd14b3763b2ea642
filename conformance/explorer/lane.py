"""Random machines, through the C ABI: each method of the explorer against brute force."""

from collections.abc import Iterator

from conformance import Case, Dice
from conformance.explorer import calls, drawing
from conformance.explorer.answers import METHODS, answered, case_of, check, machine_of, record
from conformance.explorer.oracle.machine import Kind

__all__ = ["answered", "check", "generate", "record", "required", "shrink"]


def generate(dice: Dice, profile: str) -> Case:
    probed = next(drawing.probed_machines(dice, 1), None) if dice.chance(0.3) else None
    return case_of(probed or drawing.random_machine(dice, dice.choice([8, 12, 20])))


def required() -> Iterator[str]:
    yield from (f"op:{kind.name.lower()}" for kind in Kind)
    yield from (f"finding:{kind}" for kind in calls.FINDINGS.values())
    yield from (f"{method}:{verdict}" for method in METHODS for verdict in ("proved", "faulty"))
    yield "clocks:bounded"


def shrink(case: Case) -> Iterator[Case]:
    """Without the last operation, then with a mark in place of one. Both keep every index."""
    machine = machine_of(case)
    ops = machine.ops
    if ops:
        yield {"machine": case["machine"] | {"ops": ops[:-1]}}
    loads = {op.value for op in ops if op.kind == Kind.STORE}
    for at, op in enumerate(ops):
        if op.kind != Kind.MARK and at not in loads:
            mark = op._replace(kind=Kind.MARK, target=0, value=0, extra=0)
            yield {"machine": case["machine"] | {"ops": [*ops[:at], mark, *ops[at + 1 :]]}}
