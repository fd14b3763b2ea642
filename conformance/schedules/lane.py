"""Random kernel schedules: the verifier against an unreduced search of their threads."""

import copy
from collections.abc import Iterator
from typing import Any

from conformance._case import Case, Mismatch
from conformance._dice import Dice
from conformance.schedules import oracle
from tessera.schedule import Schedule

MOST_STATES = 6000
TILE_BYTES = 128
_KINDS = {
    "unsynchronised_handoff": {"race"},
    "missing_barrier": {"race"},
    "unordered_writes": {"race"},
    "unsatisfied_wait": {"hang"},
    "cyclic_wait": {"hang"},
    "barrier_count": {"hang", "overrun"},
    "lapped_phase": {"lapped"},
    "missing_fence": {"unfenced"},
    "unwritten_read": {"unwritten", "hang"},  # a read that nothing writes for may be past a hang
}
Actions = list[dict[str, Any]]


def _do(kind: str, **fields: Any) -> dict[str, Any]:
    return {"do": kind, **fields}


def _fill(dice: Dice, region: str, full: str) -> Actions:
    load, arrive = _do("load", region=region, stage="k"), _do("arrive", barrier=full, stage="k")
    copy_in, bulk = load | {"asynchronous": True}, load | {"barrier": full}
    expect = _do("expect", barrier=full, stage="k", bytes=TILE_BYTES)
    ways = [
        [load, arrive],
        [load, _do("fence"), arrive],
        [copy_in, _do("commit"), _do("wait_async", pending=0), arrive],
        [copy_in, arrive | {"asynchronous": True}],
        [arrive | {"bytes": TILE_BYTES, "elected": dice.chance(0.3)}, bulk],
        [expect, bulk, arrive],
    ]
    return dice.choice(ways)


def _use(dice: Dice, region: str) -> Actions:
    read = _do("compute", reads=[region], stage="k")
    late = dice.choice([read, _do("store", region=region, stage="k")]) | {"asynchronous": True}
    ways = [[read], [read], [late, _do("wait_async")], [_do("fence"), late, _do("wait_async")]]
    return dice.choice(ways)


def _pipeline(dice: Dice, stages: int, consumers: int) -> list[Actions]:
    free = _do("wait", barrier="empty", stage="k")
    frees = [
        _do("when", condition=f"k >= {stages}", actions=[free]),
        free | {"parity": f"k // {stages} ^ 1"},
    ]
    roles = [[dice.choice(frees), *_fill(dice, "x", "full")]]
    for _ in range(consumers):
        filled = _do("wait", barrier="full", stage="k")
        if dice.chance(0.3):
            filled["parity"] = f"k // {stages}"
        roles.append([filled, *_use(dice, "x"), _do("arrive", barrier="empty", stage="k")])
    return roles


def _lockstep(dice: Dice, others: int) -> list[Actions]:
    load = _do("load", region="x", stage="k")
    fill = dice.choice([[load], [load, _do("fence")], [load | {"asynchronous": True}]])
    if "asynchronous" in fill[0]:
        fill.append(_do("wait_async"))
    sync = _do("sync", scope="role") if not others and dice.chance(0.5) else _do("sync")
    roles = [[sync, *_use(dice, "x"), sync] for _ in range(1 + others)]
    return [fill + roles[0], *roles[1:]]


def _any_action(dice: Dice) -> dict[str, Any]:
    place: dict[str, Any] = {
        "barrier": dice.choice(["full", "empty"]),
        "stage": dice.choice([0, "k"]),
    }
    choices = [
        *_fill(dice, dice.choice("xy"), place["barrier"]),
        *_use(dice, dice.choice("xy")),
        *(_do("arrive", **place), _do("arrive", **place, elected=True)),
        *(_do("wait", **place), _do("wait", **place, parity=dice.choice([0, 1, "k"]))),
        *(_do("sync"), _do("sync", scope="role"), _do("fence"), _do("commit", queue="load")),
        _do("wait_async", pending=dice.between(0, 1)),
    ]
    return dice.choice(choices)


def _disturb(dice: Dice, actions: Actions) -> None:
    at, change = dice.between(0, len(actions) - 1), dice.between(0, 4)
    if change == 0 and len(actions) > 1:
        del actions[at]
    elif change == 1:
        actions.insert(dice.between(0, len(actions) - 1), actions.pop(at))
    elif change == 2 and "stage" in actions[at]:
        actions[at] = actions[at] | {"stage": dice.choice([0, "k + 1"])}
    else:
        actions.insert(at, actions[at] if change == 3 else _any_action(dice))


def generate(dice: Dice, profile: str) -> Case:
    """A schedule that may well be right, with up to three changes."""
    stages, others = dice.between(1, 2), 2 if dice.chance(0.15) else 1
    bodies = _pipeline(dice, stages, others) if dice.chance(0.7) else _lockstep(dice, others - 1)
    for _ in range(dice.choice([0, 1, 1, 1, 2, 3])):
        _disturb(dice, dice.choice(bodies))
    unit, weight = dice.choice([("roles", 1)] * 4 + [("warps", 2), ("threads", 64)])
    count = others * weight + dice.choice([0] * 12 + [1, -1])
    roles = [
        {
            "name": f"r{number}",
            "warps": [2 * number, 2 * number + 1],
            "solo": dice.chance(0.25),
            "actions": [_do("loop", name="k", count="n", actions=body)],
        }
        for number, body in enumerate(bodies)
    ]
    return {
        "name": "drawn",
        "trips": [{"name": "n", "low": dice.between(0, 1), "high": dice.between(1, stages + 1)}],
        "regions": [{"name": it, "dims": [8, 8], "dtype": "f16", "stages": stages} for it in "xy"],
        "barriers": [
            {"name": "full", "stages": stages},
            {"name": "empty", "stages": stages, "count": max(count, 1), "unit": unit},
        ],
        "roles": roles,
    }


def check(case: Case) -> set[str]:
    try:
        return compare(case, oracle.faults(case, MOST_STATES))
    except oracle.TooLarge:
        return {"too large for the oracle"}


def compare(document: Case, truth: set[str]) -> set[str]:
    """`truth` holds the kinds of fault that the search finds."""
    report = Schedule.from_dict(document).verify("sm_90a")
    codes = {finding.code for finding in report.findings}
    if report.verdict != ("faulty" if truth else "proved"):
        raise Mismatch(f"verdict: got {report.verdict} {sorted(codes)}, want {sorted(truth)}")
    for code in codes:
        if not _KINDS[code] & truth:
            raise Mismatch(f"findings: got {code}, and the search finds only {sorted(truth)}")
    return {f"verdict:{report.verdict}", *(f"finding:{code}" for code in codes)}


def required() -> list[str]:
    return ["verdict:proved", "verdict:faulty", *(f"finding:{code}" for code in _KINDS)]


def shrink(case: Case) -> Iterator[Case]:
    for number, role in enumerate(case["roles"]):
        count = len(role["actions"][0]["actions"])
        if count == 1:
            continue
        for at in range(count):
            smaller = copy.deepcopy(case)
            del smaller["roles"][number]["actions"][0]["actions"][at]
            yield smaller
    trip = case["trips"][0]
    if trip["high"] > trip["low"]:
        yield {**case, "trips": [trip | {"high": trip["high"] - 1}]}
