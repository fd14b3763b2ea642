"""Choreographies with long loops: proofs from the steady state against a search of every count."""

from collections.abc import Iterator
from typing import Any

from conformance import Case, Dice, Mismatch, Tape
from conformance.choreographies import recording
from conformance.explorer import long_programs
from tessera import choreo

BUDGET = 4_000_000  # of each search


def generate(dice: Dice, profile: str) -> Case:
    return long_programs.draw(dice)


def _searched(program: choreo.Program) -> tuple[str, Any]:
    """By the plainest method that can decide. None of these folds a loop or skips a count."""
    for search in ("unreduced", "reduced"):
        report = program.check(search=search, budget=BUDGET)
        if report.verdict != "bounded":
            break
    return search, report


def check(case: Case) -> Iterator[str]:
    program = choreo.Program.from_dict(case)
    report, (search, truth) = program.check(budget=20 * BUDGET), _searched(program)
    if truth.verdict == "bounded":
        yield "too large for a search"
        return
    if report.verdict != truth.verdict:
        codes = [it.code for it in (*report.findings, *truth.findings)]
        raise Mismatch(f"verdict: got {report.verdict}, and {search} gives {truth.verdict} {codes}")
    if report.verdict == "faulty":
        late = all(max(it.trips, default=0) > 16 for it in truth.findings)
        yield "faulty only at a high count" if late else "faulty"
        return
    counted = [it.scope.partition("counts proved: ")[2].split(";")[0] for it in (report, truth)]
    if counted[0] != counted[1]:
        raise Mismatch(f"trip counts proved: got {counted[0]}, want {counted[1]}")
    if "a steady state" in report.scope:
        yield f"folded, and held to the {search} search"
    if "further counts" in report.scope:
        yield "counts skipped"


def record(case: Case, tape: Tape) -> None:
    program = choreo.Program.from_dict(case)
    recording.load(tape, program.to_bytes())
    truth = _searched(program)[1]
    if truth.verdict == "proved":
        recording.check(tape, "auto", ["proved"])
    elif truth.verdict == "faulty":
        recording.check_as_here(tape, program)


def required() -> list[str]:
    return [
        "folded, and held to the unreduced search",
        "counts skipped",
        "faulty only at a high count",
    ]
