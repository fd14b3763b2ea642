"""Random small choreographies: `check` against an unreduced search of their states."""

import copy
from collections.abc import Iterator
from typing import Any

from conformance import Case, Dice, Mismatch, Tape
from conformance.choreographies import recording
from conformance.explorer import programs
from conformance.explorer.oracle import interleavings as oracle
from tessera import choreo

MOST_STATES = 5000
_KINDS = {
    "deadlock": ("hang",),
    "semaphore_protocol": ("hang", "protocol"),
    **dict.fromkeys(("pages_unconsumed", "reservation_open"), ("left_over",)),
    **dict.fromkeys(("buffer_overflow", "pop_before_wait", "read_before_wait"), ("protocol",)),
    "buffer_underflow": ("protocol",),
    "read_before_write": ("read_before_write", "data_race"),
    "stale_state": ("stale_state", "data_race"),
}
_CODES = (
    *_KINDS,
    *("data_race", "in_flight_at_exit", "multicast_unreserved", "push_without_data"),
    *("alias_clobber", "store_conflict", "never_stored"),
    *("ring_shared", "ring_straddled", "multicast_count", "misaligned"),
)
SEARCHES = ("auto", "reduced", "unreduced")


def generate(dice: Dice, profile: str) -> Case:
    return programs.draw(dice)


def _is_beyond_the_checker(report: Any) -> bool:
    return report.verdict == "bounded" and "order of the engines" in report.scope


def codes_of(truth: set[str]) -> set[str]:
    """The findings that the oracle's faults allow."""
    return {code for code in (*truth, *_KINDS) if not truth.isdisjoint(_KINDS.get(code, [code]))}


def check(case: Case) -> set[str]:
    program = choreo.Program.from_dict(case)
    report = program.check()
    try:
        truth = oracle.faults(case, MOST_STATES)
    except oracle.TooLarge:
        return {"too large for the oracle"}
    if _is_beyond_the_checker(report):
        return {f"verdict:bounded, and {'faulty' if truth else 'sound'}"}
    return compare(program, report, truth)


def compare(program: choreo.Program, report: Any, truth: set[str]) -> set[str]:
    """`truth` holds the kinds of fault that the search finds."""
    codes = {finding.code for finding in report.findings}
    if report.verdict != ("faulty" if truth else "proved"):
        raise Mismatch(f"verdict: got {report.verdict} {sorted(codes)}, want {sorted(truth)}")
    for code in codes:
        if code not in codes_of(truth):
            raise Mismatch(f"findings: got {code}, and the search finds only {sorted(truth)}")
    if codes and program.check(waive=sorted(codes)).verdict == "proved":
        kinds = {kind for code in codes for kind in _KINDS.get(code, [code])}
        if hidden := truth - kinds:
            raise Mismatch(f"proved with {sorted(codes)} waived, which hides {sorted(hidden)}")
    replays = {_replays(program, finding) for finding in report.findings}
    return {f"verdict:{report.verdict}", *(f"finding:{code}" for code in codes), *replays}


def _needs_clocks(race: Any) -> bool:
    """Whether no transfer has a part in it, so that it leaves no mark for a run to meet."""
    return not any("in flight" in it.message for it in race.related)


def _replays(program: choreo.Program, finding: Any) -> str:
    try:
        program.run(dry=True, replay=finding)
    except choreo.Fault as fault:
        if fault.code == finding.code:
            return "replayed"
    if finding.code == "data_race" and _needs_clocks(finding):
        return "replayed, and only clocks tell"
    raise Mismatch(f"the trace of {finding.code} does not lead to it")


def record(case: Case, tape: Tape) -> None:
    program = choreo.Program.from_dict(case)
    recording.load(tape, program.to_bytes())
    try:
        truth = oracle.faults(case, MOST_STATES)
    except oracle.TooLarge:
        recording.check_as_here(tape, program)
        return
    for search in SEARCHES:
        verdicts = ["faulty" if truth else "proved"]
        if _is_beyond_the_checker(program.check(search=search)):
            verdicts.append("bounded")
        recording.check(tape, search, verdicts, codes_of(truth))


def required() -> list[str]:
    return ["verdict:proved", "verdict:faulty", *(f"finding:{code}" for code in _CODES)]


def shrink(case: Case) -> Iterator[Case]:
    for number, engine in enumerate(case["engines"]):
        for at in range(len(engine["ops"][-2]["ops"])):
            smaller = copy.deepcopy(case)
            del smaller["engines"][number]["ops"][-2]["ops"][at]
            yield smaller
