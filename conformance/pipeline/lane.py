"""Planned and searched schedules, most then damaged: the checker and simulator against a run."""

import re
from collections.abc import Iterator
from itertools import pairwise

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


def _forwards(rows: list[list[str]]) -> list[list[str]]:
    """A pair leaves its forward."""
    kept = r"\d+(?:(?:SEND_|RECV_)?F\d+|UNSHARD|RESHARD)"
    return [re.findall(kept, ",".join(row)) for row in rows]


def _delay_a_receive(dice: Dice, rows: list[list[str]]) -> None:
    """Moves a receive past a send that is near it, which only a buffer makes harmless."""
    row = dice.choice(rows)
    messages = [at for at, cell in enumerate(row) if "SEND" in cell or "RECV" in cell]
    pairs = [(a, b) for a, b in pairwise(messages) if "RECV" in row[a] and "SEND" in row[b]]
    if pairs:
        receive, send = dice.choice(pairs)
        row.insert(send, row.pop(receive))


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
    if dice.chance(0.15):
        rows = _forwards(rows)
    for _ in range(damages := dice.choice((0, 1, 1, 1, 2))):
        (_delay_a_receive if dice.chance(0.2) else _damage)(dice, rows)
    text = "".join(",".join(row) + "\n" for row in rows)
    return {"planner": name, "damaged": damages > 0, "csv": text, "count": count, "costs": costs}


def _compare(case: Case, plan: pipeline.Plan, buffered: bool) -> str | None:
    """Holds the checker to a run, and gives the run's fault."""
    report = plan.check(buffered=buffered)
    fault = oracle.fault(case["csv"], case["count"], buffered)
    if bool(report.findings) != bool(fault) or (fault and not case["damaged"]):
        raise Mismatch(f"a run gives {fault or 'no fault'}, and the checker: {report}")
    return fault


def _fitted(costs: dict[str, list[int]], stages: int) -> dict[str, list[int]]:
    """Damage can leave a sound forward-only schedule with a stage more or fewer."""
    fitted = {name: [*values, 1][:stages] for name, values in costs.items()}
    return fitted | {"communication": fitted["communication"][: stages - 1]}


def check(case: Case) -> Iterator[str]:
    plan = read(case["csv"], case["count"])
    fault, if_buffered = (_compare(case, plan, buffered) for buffered in (False, True))
    findings = plan.check().findings
    if fault and not if_buffered:
        same("the findings that a buffer mends", {it.code for it in findings}, {"deadlock"})
        yield "proved:only if buffered"
    same("the digest after sealing", pipeline.load(answers.sealed(plan)).digest, plan.digest)
    yield from (f"finding:{it.code}" for it in findings)
    if not fault:
        costs = _fitted(case["costs"], plan.stages)
        same("the timeline", answers.timeline(plan, costs), oracle.timeline(case["csv"], costs))
        same("a run with derived messages", oracle.fault(written(plan, True), case["count"]), None)
        if "forward only" in plan.check().scope:
            yield "proved:forward only"
        yield "proved:damaged" if case["damaged"] else f"proved:{case['planner']}"


def required() -> list[str]:
    proved = (*EXPORTED, "best", "damaged", "forward only", "only if buffered")
    return [*(f"proved:{it}" for it in proved), *(f"finding:{it}" for it in _FINDINGS)]
