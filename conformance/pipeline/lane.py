"""Planned and searched schedules, most then damaged: the checker and simulator against a run."""

import re
from collections.abc import Iterator

from conformance import Case, Dice, Mismatch, same
from conformance.pipeline import answers, oracle
from conformance.pipeline.answers import EXPORTED, FIXED_CHUNKS, read, written
from tessera import pipeline

_FINDINGS = (
    *("stage_on_two_ranks", "microbatch_out_of_range", "duplicate_action", "missing_action"),
    *("stray_message", "inversion", "last_stage_order", "message_order", "deadlock"),
    *("missing_reduce_grad", "early_reduce_grad", "sharding_order"),
)


def _damage(dice: Dice, rows: list[list[str]]) -> None:
    row = dice.choice(rows)
    place, kind = dice.randrange(len(row)), dice.randrange(9)
    if kind < 5:
        row.insert(max(0, place + dice.choice((-4, -2, -1, 1, 1, 2, 5))), row.pop(place))
    elif kind == 5 and len(row) > 1:
        del row[place]
    elif kind == 6:
        dice.choice(rows).insert(place, row[place])
    else:
        number = dice.choice(list(re.finditer(r"\d+", row[place])))
        other = abs(int(number[0]) + dice.choice((-1, 1)))
        row[place] = f"{row[place][: number.start()]}{other}{row[place][number.end() :]}"


def generate(dice: Dice, profile: str) -> Case:
    name, ranks, count = dice.choice((*EXPORTED, "best")), dice.randint(1, 5), dice.randint(1, 9)
    chunks = FIXED_CHUNKS.get(name) or dice.randint(1, 3)
    costs = answers.draw_costs(dice, ranks * chunks)
    if name == "best":
        limit = 5 * chunks * dice.randint(1, 3)
        plan = pipeline.best(ranks, count, chunks, **costs, memory_limit=limit, trials=30).plan
    else:
        plan = pipeline.plan(name, ranks, count, chunks)
    rows = [line.split(",") for line in written(plan, dice.chance(0.5)).splitlines()]
    for _ in range(damages := dice.choice((0, 1, 1, 1, 2))):
        _damage(dice, rows)
    text = "".join(",".join(row) + "\n" for row in rows)
    return {"planner": name, "damaged": damages > 0, "csv": text, "count": count, "costs": costs}


def check(case: Case) -> Iterator[str]:
    plan = read(case["csv"], case["count"])
    findings, fault = plan.check().findings, oracle.fault(case["csv"], case["count"])
    if bool(findings) != bool(fault) or (fault and not case["damaged"]):
        raise Mismatch(f"a run gives {fault or 'no fault'}, and the checker: {plan.check()}")
    same("the digest after sealing", pipeline.load(answers.sealed(plan)).digest, plan.digest)
    yield from (f"finding:{it.code}" for it in findings)
    if not fault:
        want = oracle.timeline(case["csv"], case["costs"])
        same("the timeline", answers.timeline(plan, case["costs"]), want)
        same("a run with derived messages", oracle.fault(written(plan, True), case["count"]), None)
        yield "proved:damaged" if case["damaged"] else f"proved:{case['planner']}"


def required() -> list[str]:
    proved = (*EXPORTED, "best", "damaged")
    return [*(f"proved:{it}" for it in proved), *(f"finding:{it}" for it in _FINDINGS)]
