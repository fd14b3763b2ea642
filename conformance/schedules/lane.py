"""Random kernel schedules: the verifier against an unreduced search of their threads."""

import copy
from collections.abc import Iterator
from typing import Any

from conformance._case import Case, Mismatch
from conformance._dice import Dice
from conformance.schedules import oracle
from conformance.schedules.kernels import FAMILIES, TILE_BYTES, do
from tessera.schedule import Schedule

MOST_STATES = 6000
_KINDS = {
    "unsynchronised_handoff": {"race"},
    "missing_barrier": {"race"},
    "unordered_writes": {"race"},
    "missing_wait": {"race", "hang"},
    "unsatisfied_wait": {"hang"},
    "cyclic_wait": {"hang"},
    "barrier_count": {"hang", "overrun"},
    "lapped_phase": {"lapped"},
    "missing_fence": {"unfenced"},
    "unwritten_read": {"unwritten", "hang"},  # a read that nothing writes for may be past a hang
    "overwritten_read": {"overwritten"},
    "missing_tensor_fence": {"tensor_unfenced"},
    "block_not_running": {"absent", "hang"},
    "divergent_sync": {"divergent", "hang"},
}
# The findings that a check goes on past, with all that a waiver of each may accept.
_GONE_PAST = {
    "missing_fence": {"unfenced"},
    "missing_tensor_fence": {"tensor_unfenced"},
    "unwritten_read": {"unwritten", "overwritten"},
    "overwritten_read": {"unwritten", "overwritten"},
    "block_not_running": {"absent"},
}
Actions = list[dict[str, Any]]


def _fill(dice: Dice, region: str, full: str) -> Actions:
    load, arrive = do("load", region=region, stage="k"), do("arrive", barrier=full, stage="k")
    copy_in, bulk = load | {"asynchronous": True}, load | {"barrier": full}
    expect = do("expect", barrier=full, stage="k", bytes=TILE_BYTES)
    ways = [
        [load, arrive],
        [load, do("fence"), arrive],
        [copy_in, do("commit"), do("wait_async", pending=0), arrive],
        [copy_in, arrive | {"asynchronous": True}],
        [arrive | {"bytes": TILE_BYTES, "elected": dice.chance(0.3)}, bulk],
        [expect, bulk, arrive],
    ]
    return dice.choice(ways)


def _use(dice: Dice, region: str) -> Actions:
    read = do("compute", reads=[region], stage="k")
    late = dice.choice([read, do("store", region=region, stage="k")]) | {"asynchronous": True}
    ways = [[read], [read], [late, do("wait_async")], [do("fence"), late, do("wait_async")]]
    return dice.choice(ways)


def _pipeline(dice: Dice, stages: int, consumers: int) -> list[Actions]:
    free = do("wait", barrier="empty", stage="k")
    frees = [
        do("when", condition=f"k >= {stages}", actions=[free]),
        free | {"parity": f"k // {stages} ^ 1"},
    ]
    roles = [[dice.choice(frees), *_fill(dice, "x", "full")]]
    for _ in range(consumers):
        filled = do("wait", barrier="full", stage="k")
        if dice.chance(0.3):
            filled["parity"] = f"k // {stages}"
        roles.append([filled, *_use(dice, "x"), do("arrive", barrier="empty", stage="k")])
    return roles


def _lockstep(dice: Dice, others: int) -> list[Actions]:
    load = do("load", region="x", stage="k")
    fill = dice.choice([[load], [load, do("fence")], [load | {"asynchronous": True}]])
    if "asynchronous" in fill[0]:
        fill.append(do("wait_async"))
    sync = do("sync", scope="role") if not others and dice.chance(0.5) else do("sync")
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
        *(do("arrive", **place), do("arrive", **place, elected=True)),
        *(do("wait", **place), do("wait", **place, parity=dice.choice([0, 1, "k"]))),
        *(do("sync"), do("sync", scope="role"), do("fence"), do("commit", queue="load")),
        do("wait_async", pending=dice.between(0, 1)),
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


def ring_or_lockstep(dice: Dice) -> Case:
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
            "actions": [do("loop", name="k", count="n", actions=body)],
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


def bodies_of(holder: Any) -> Iterator[Actions]:
    """Every list of actions in a document."""
    for part in holder.get("roles") or holder.get("actions", ()):
        if "actions" in part:
            yield part["actions"]
            yield from bodies_of(part)


# Values that an action may have by mistake.
_SLIPS: dict[str, list[Any]] = {
    "name": ["other"],
    "space": ["shared", "global"],
    "side": ["before", "after"],
    "queue": ["tensor_load", "tensor_store"],
    "blocks": [["rank"], [0], [1]],
}


def _slip(dice: Dice, actions: Actions) -> None:
    at, change = dice.between(0, len(actions) - 1), dice.between(0, 5)
    fields = [it for it in _SLIPS if it in actions[at] and "actions" not in actions[at]]
    if fields and dice.chance(0.5):
        actions[at] = actions[at] | {fields[0]: dice.choice(_SLIPS[fields[0]])}
    elif change == 1:
        actions.insert(dice.between(0, len(actions) - 1), actions.pop(at))
    elif change == 2:
        actions.insert(dice.between(0, len(actions)), copy.deepcopy(actions[at]))
    elif change == 3:
        extra = [do("fence"), do("sync", scope="role"), do("wait_async"), do("load", region="x")]
        actions.insert(at, dice.choice(extra))
    elif len(actions) > 1:
        del actions[at]


def slipped(dice: Dice, document: Case, slips: int) -> Case:
    for _ in range(slips):
        _slip(dice, dice.choice(list(bodies_of(document))))
    return document


def generate(dice: Dice, profile: str) -> Case:
    if dice.chance(0.3):
        return ring_or_lockstep(dice)
    return slipped(dice, dice.choice(FAMILIES)(dice), dice.choice([0, 1, 1, 1, 2, 3]))


def check(case: Case) -> set[str]:
    try:
        return compare(case, oracle.faults(case, MOST_STATES))
    except oracle.TooLarge:
        return {"too large for the oracle"}


def compare(document: Case, truth: set[str]) -> set[str]:
    """`truth` holds the kinds of fault that the search finds."""
    blackwell = any(it.get("space") == "tensor" for it in document["regions"])
    schedule, target = Schedule.from_dict(document), "sm_100a" if blackwell else "sm_90a"
    report = schedule.verify(target)
    codes = {finding.code for finding in report.findings}
    if report.verdict != ("faulty" if truth else "proved"):
        raise Mismatch(f"verdict: got {report.verdict} {sorted(codes)}, want {sorted(truth)}")
    for code in codes:
        if not _KINDS[code] & truth:
            raise Mismatch(f"findings: got {code}, and the search finds only {sorted(truth)}")
    if codes and codes <= _GONE_PAST.keys():
        hidden = truth.difference(*(_GONE_PAST[code] for code in codes))
        if hidden and schedule.verify(target, waive=codes).verdict == "proved":
            raise Mismatch(f"proved with {sorted(codes)} waived, which hides {sorted(hidden)}")
    return {f"verdict:{report.verdict}", *(f"finding:{code}" for code in codes)}


def required() -> list[str]:
    return ["verdict:proved", "verdict:faulty", *(f"finding:{code}" for code in _KINDS)]


def without_one(case: Case) -> Iterator[Case]:
    """The schedule less each action in turn."""
    for number, body in enumerate(bodies_of(case)):
        for at in range(len(body) if len(body) > 1 else 0):
            smaller = copy.deepcopy(case)
            del list(bodies_of(smaller))[number][at]
            yield smaller


def shrink(case: Case) -> Iterator[Case]:
    yield from without_one(case)
    for trip in case.get("trips", ()):
        if trip["high"] > trip["low"]:
            yield {**case, "trips": [trip | {"high": trip["high"] - 1}]}
