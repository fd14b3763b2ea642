import itertools
import math
import random

import pytest

import tessera
from conformance import Dice
from conformance.pipeline.answers import FIXED_CHUNKS, draw_costs, read
from tessera.pipeline import PLANNERS, best, plan


@pytest.mark.parametrize("seed", range(40))
def test_best_is_proved_fits_and_lies_between_the_bound_and_every_planner(seed):
    dice = Dice("best", seed)
    ranks, count, chunks = dice.between(1, 5), dice.between(1, 9), dice.between(1, 3)
    costs = {k: [it * 0.1 for it in v] for k, v in draw_costs(dice, ranks * chunks).items()}
    limit = dice.choice([0.5 * chunks, 0.7 * chunks, 1.5 * chunks, math.inf])
    found = best(ranks, count, chunks, **costs, memory_limit=limit, trials=dice.choice([0, 3, 40]))
    assert found.plan.check().verdict == "proved"
    assert found.plan.simulate(**costs).to_dict() == found.timeline.to_dict()
    assert found.timeline.peak_memory <= limit + 1e-9
    assert found.lower_bound <= found.makespan
    for name in set(PLANNERS) - {"decoupled"}:
        if FIXED_CHUNKS.get(name, chunks) == chunks:
            rival = plan(name, ranks, count, chunks).simulate(**costs)
            assert rival.peak_memory > limit or found.makespan <= rival.makespan, name


def every_order(stage):
    """Of two micro-batches at one stage."""
    for places in itertools.combinations(range(6), 3):
        queues = [iter([f"{stage}{kind}{batch}" for kind in "FIW"]) for batch in (0, 1)]
        yield ",".join(next(queues[place in places]) for place in range(6))


def test_no_schedule_at_all_beats_the_bound_and_the_search_finds_the_optimum():
    texts = map("\n".join, itertools.product(every_order(0), every_order(1)))
    sound = [it for it in map(read, texts) if it.check().verdict == "proved"]
    for seed in range(12):
        costs = draw_costs(Dice("bound", seed), 2)
        limit = max(costs["activation"]) * (1 + seed % 2)
        runs = [it.simulate(**costs) for it in sound]
        optimum = min(it.makespan for it in runs if it.peak_memory <= limit)
        found = best(2, 2, **costs, memory_limit=limit, trials=100)
        assert found.lower_bound <= optimum == found.makespan, seed


def test_the_search_beats_every_planner_on_slow_links():
    found = best(4, 16, forward=[1, 1.2, 1, 1.1], communication=0.5, memory_limit=8)
    assert found.plan.name == "searched"
    assert found.makespan < 0.95 * min(it.makespan for it in found.named.values())


def test_the_search_finds_a_schedule_where_no_planner_fits():
    found = best(4, 8, 2, memory_limit=4, trials=50)
    assert all(it.peak_memory > 4 for it in found.named.values())
    assert found.timeline.peak_memory <= 4


def test_a_planner_of_one_chunk_competes_with_its_stages_cut_up():
    forward = random.Random(1).choices(range(1, 9), k=6)
    found = best(3, 5, 2, forward=forward, communication=2, trials=0)
    merged = [a + b for a, b in zip(forward[::2], forward[1::2], strict=True)]
    whole = plan("1f1b", 3, 5).simulate(merged, 2, 2, communication=2, activation=2)
    assert (found.named["1f1b"].makespan, found.named["1f1b"].peak_memory) == (whole.makespan, 6)


def test_a_given_placement_is_kept_and_the_answer_repeats():
    first, second = (
        best(2, 5, 2, forward=[1, 3, 1, 2], placement=[1, 0, 0, 1], trials=60) for _ in range(2)
    )
    assert first.plan.placement == (1, 0, 0, 1)
    assert first.plan.digest == second.plan.digest


def test_a_limit_below_one_microbatch_says_what_is_needed():
    with pytest.raises(tessera.Refusal, match=r"memory_limit_too_low.* needs 7"):
        best(2, 4, activation=[7, 1], memory_limit=6)
