"""Long loops that hang at some counts, one for each thing that a steady state must not leave out.

A case has a `schedule` of one role, and the `faults` that the oracle finds at its greatest count.
"""

from collections.abc import Iterator

from conformance import Case, Mismatch, Vector
from conformance.explorer.lane_steady_schedules import at_counts
from conformance.explorer.long_schedules import Actions
from conformance.schedules import oracle
from conformance.schedules.kernels import do
from tessera.schedule import Schedule

PAGES = ("docs/steady-state.md",)
_TURN = [do("arrive", barrier="ring", stage="j"), do("wait", barrier="ring", stage="j")]


def _hangs_when(condition: str) -> Actions:
    return [do("when", condition=condition, actions=[do("wait", barrier="tally")])]


# The rule, what is added to each turn, what follows the loop, and the least count that hangs.
_CORNERS: dict[str, tuple[int, Actions, Actions, int]] = {
    "late turn": (1, _hangs_when("j == 40"), [], 41),
    "turn before the last": (1, _hangs_when("(j + 4 == steps) & (j % 8 == 0)"), [], 36),
    "slow quotient": (1, _hangs_when("j // 20 % 3 == 2"), [], 41),
    "one count": (4, [], _hangs_when("steps == 41"), 41),
    "parity at the end": (2, [], [do("wait", barrier="ring", parity=1)], 33),
    "slow barrier": (
        3,
        [do("arrive", barrier="tally")],
        [do("wait", barrier="tally", parity=1)],
        41,
    ),
}


def _schedule(within: Actions, after: Actions, high: int) -> Case:
    loop = do("loop", name="j", count="steps", actions=[*_TURN, *within])
    return {
        "name": "long",
        "trips": [{"name": "steps", "low": 31, "high": high}],
        "regions": [],
        "barriers": [{"name": "ring", "stages": 2}, {"name": "tally", "count": 41}],
        "roles": [{"name": "r", "warps": [0], "solo": True, "actions": [loop, *after]}],
    }


def build() -> Iterator[Vector]:
    for name, (rule, within, after, hangs) in _CORNERS.items():
        for high in (hangs - 1, hangs):
            schedule = _schedule(within, after, high)
            faults = oracle.faults(at_counts(schedule, {"steps": high}), 1000)
            case = {"schedule": schedule, "faults": sorted(faults)}
            yield Vector(f"{name}/up to {high}", [f"STEADY-{rule}"], case)


def check(case: Case) -> None:
    report = Schedule.from_dict(case["schedule"]).verify("sm_90a")
    if report.verdict != ("faulty" if case["faults"] else "proved"):
        raise Mismatch(f"verdict: got {report}, and the search finds {case['faults']}")
