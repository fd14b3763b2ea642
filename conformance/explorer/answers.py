"""Machines as cases: the oracle's faults, and each method of the explorer held to them.

A case has a `machine`, with the fields of the oracle's. An answered one also has `faults`, which
are all that any interleaving has, or None if the machine is too large for the oracle.
"""

import dataclasses
from collections.abc import Iterator, Sequence

from conformance import Case, Mismatch, Tape
from conformance.explorer.calls import Exploration, Finding, explore
from conformance.explorer.oracle import machine as oracle
from conformance.explorer.oracle.machine import NONE, Fault, Kind, Machine, Operation

MOST_STATES = 3000
METHODS = ("auto", "clocks", "reduced", "unreduced")
_SHORT_BUDGETS = 4
_APART = 11


def case_of(machine: Machine) -> Case:
    return {"machine": dataclasses.asdict(machine)}


def machine_of(case: Case) -> Machine:
    ops = [Operation(*map(int, op)) for op in case["machine"]["ops"]]
    return Machine(**case["machine"] | {"ops": ops})


def answered(case: Case) -> Case:
    if "faults" in case:
        return case
    try:
        return case | {"faults": sorted(oracle.faults(machine_of(case), MOST_STATES))}
    except oracle.TooLarge:
        return case | {"faults": None}


def _verdicts(method: str, faulty: bool) -> list[str]:
    """The clocks alone may be left in doubt."""
    verdict = "faulty" if faulty else "proved"
    return [verdict, "bounded"] if method == "clocks" else [verdict]


def _replays(machine: Machine, finding: Finding) -> bool:
    again = explore(machine, "replay", finding.trace).findings
    stuck = {("hang", wait, NONE) for it in again for wait in it.blocked}
    return finding.fault in stuck | {it.fault for it in again}


def _spread(machine: Machine) -> Machine:
    """With idle engines between its own, as on a large grid."""
    engines = _APART * machine.engines
    threads = [*range(engines - 1, 0, -_APART), *range(engines, engines + machine.flows)]
    ops = [op._replace(thread=threads[op.thread]) for op in machine.ops]
    return dataclasses.replace(machine, engines=engines, ops=ops)


def _truth(case: Case, found: dict[str, Exploration]) -> set[Fault]:
    """Without the oracle: what any method finds, and `check` then replays."""
    faults = answered(case)["faults"]
    if faults is None:
        return {finding.fault for it in found.values() for finding in it.findings}
    return {(kind, op, other) for kind, op, other in faults}


def check(case: Case) -> Iterator[str]:
    machine = machine_of(case)
    found = {method: explore(machine, method) for method in METHODS}
    truth = _truth(case, found)
    for method, whole in found.items():
        if whole.verdict not in _verdicts(method, bool(truth)):
            raise Mismatch(f"{method}: got {whole.verdict}, and the faults are {sorted(truth)}")
        for finding in whole.findings:
            if finding.fault not in truth:
                raise Mismatch(f"{method}: got {finding.fault}, want one of {sorted(truth)}")
            if not _replays(machine, finding):
                raise Mismatch(f"{method}: the trace of {finding.fault} does not lead to it")
            yield f"finding:{finding.kind}"
        for part in range(_SHORT_BUDGETS):
            budget = 1 + whole.steps * part // _SHORT_BUDGETS
            verdict = explore(machine, method, budget=budget).verdict
            if verdict not in (whole.verdict, "bounded"):
                raise Mismatch(f"{method}: got {verdict} in {budget} steps, want {whole.verdict}")
        yield f"{method}:{whole.verdict}"
    if (wide := explore(_spread(machine), "clocks").verdict) != found["clocks"].verdict:
        raise Mismatch(f"clocks: got {wide} among idle engines, want {found['clocks'].verdict}")
    yield from (f"op:{Kind(op.kind).name.lower()}" for op in machine.ops)


def record_machine(tape: Tape, machine: Machine, faults: Sequence[Fault] = ()) -> None:
    counts = machine.engines, machine.engines + machine.flows, machine.cells
    tape.command("machine", *counts, machine.counters, machine.barriers, machine.ops, [*faults])


def record(case: Case, tape: Tape) -> None:
    machine = machine_of(case)
    truth = _truth(case, {method: explore(machine, method) for method in METHODS})
    record_machine(tape, machine, sorted(truth))
    for method in METHODS:
        tape.command("explore", "ok", method, "|".join(_verdicts(method, bool(truth))), [])
