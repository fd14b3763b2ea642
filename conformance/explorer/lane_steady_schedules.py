"""Kernel schedules with long loops: proofs from the steady state against counts written out."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from conformance import Case, Dice, Mismatch
from conformance.explorer import long_kernels, long_schedules
from conformance.schedules import oracle
from tessera.schedule import Schedule

BUDGET = 150_000_000
MOST_STATES = 3000
_EXPRESSIONS = ("stage", "parity")


def _in_elements(dice: Dice, case: Case) -> Case:
    """The kernel is told a length, and divides that into steps."""
    per = dice.choice([2, 3, 64])
    bias, schedule = dice.choice([0, per - 1]), case["schedule"]
    roles = json.dumps(schedule["roles"]).replace("steps", f"((steps + {bias}) // {per})")
    trips = [*schedule["trips"][:-1], dict(steps := schedule["trips"][-1])]
    trips[-1] |= {"low": steps["low"] * per, "high": steps["high"] * per - bias}
    counts = [it | {"steps": it["steps"] * per - bias} for it in case["counts"]]
    schedule = schedule | {"roles": json.loads(roles), "trips": trips}
    return case | {"schedule": schedule, "counts": counts, "sound": False}


def generate(dice: Dice, profile: str) -> Case:
    case = long_schedules.draw(dice) if dice.chance(0.5) else long_kernels.draw(dice)
    return _in_elements(dice, case) if dice.chance(0.2) else case


def _value(expression: object, names: Mapping[str, int]) -> int:
    return int(eval(str(expression), {"__builtins__": {}}, dict(names)))


def _written_out(actions: Any, names: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    """With no loop, nothing can be folded. A stage stays a sum, which may pass the ring's depth."""
    for action in actions:
        if action["do"] == "loop":
            for turn in range(_value(action["count"], names)):
                yield from _written_out(action["actions"], {**names, action["name"]: turn})
        elif action["do"] == "when" and "rank" in action["condition"]:
            yield action | {"actions": [*_written_out(action["actions"], names), {"do": "commit"}]}
        elif action["do"] == "when":
            if _value(action["condition"], names):
                yield from _written_out(action["actions"], names)
        else:
            given = (it for it in _EXPRESSIONS if it in action)
            yield action | {it: f"{_value(action[it], names)} + 0" for it in given}


def at_counts(schedule: Case, counts: Mapping[str, int]) -> Case:
    """A commit keeps a role that has nothing else to do from being empty."""
    roles = [
        role | {"actions": [*_written_out(role["actions"], counts), {"do": "commit"}]}
        for role in schedule["roles"]
    ]
    return {**schedule, "trips": [], "roles": roles}


def _search(schedule: Case, counts: Mapping[str, int]) -> str:
    try:
        faults = oracle.faults(at_counts(schedule, counts), MOST_STATES)
    except oracle.TooLarge:
        return "too large for the oracle"
    if faults:
        raise Mismatch(f"verdict: got proved, and at {counts} the search finds {sorted(faults)}")
    return "held to the unreduced search"


def check(case: Case) -> Iterator[str]:
    schedule, target = case["schedule"], case["target"]
    report = Schedule.from_dict(schedule).verify(target, budget=BUDGET)
    steady = report.verdict == "proved" and "from the steady state" in report.scope
    if case["sound"] and not steady:
        raise Mismatch(f"a sound schedule is not proved from its steady state: {report}")
    if report.verdict != "proved":
        late = re.search(r"steps = (\d\d)", str(report)) and schedule["trips"][-1]["low"] <= 1
        yield f"{report.verdict} only at a high count" if late else report.verdict
        return
    for counts in case["counts"]:
        truth = Schedule.from_dict(at_counts(schedule, counts)).verify(target)
        if truth.verdict != "proved":
            raise Mismatch(f"verdict: got proved, and at {counts}: {truth}")
    if steady:
        yield f"steady:{schedule['name']}"
    if steady and len(schedule["roles"]) <= 2:
        yield _search(schedule, case["counts"][0])


def required() -> list[str]:
    shapes = (f"steady:{it}" for it in (*long_schedules.SHAPES, *long_kernels.LOOPING))
    return ["held to the unreduced search", "faulty only at a high count", *shapes]
