import itertools

import pytest

import tessera
from conformance.pipeline import oracle
from conformance.pipeline.answers import FIXED_CHUNKS, read, written
from tessera.pipeline import PLANNERS, Action, clock, plan

SHAPES = list(itertools.product(range(1, 7), range(1, 6), range(1, 13)))


@pytest.mark.parametrize("name", PLANNERS)
def test_a_planner_is_proved_wherever_it_applies_and_refuses_elsewhere(name):
    for ranks, chunks, count in SHAPES:
        if FIXED_CHUNKS.get(name, chunks) != chunks:
            with pytest.raises(tessera.Refusal, match="chunks"):
                plan(name, ranks, count, chunks)
            continue
        made = plan(name, ranks, count, chunks)
        assert made.check().verdict == "proved", (ranks, chunks, count)
        assert (made.ranks, made.stages, made.microbatches) == (ranks, ranks * chunks, count)


def test_dualpipe_overlaps_a_forward_with_a_full_backward_and_exports_at_any_count():
    for ranks, count in itertools.product(range(1, 7), range(1, 13)):
        made = plan("dualpipe-v", ranks, count)
        text = written(made)
        pairs = [cell for row in oracle.parse(text) for cell in row if len(cell) == 2]
        assert all((first[1], second[1]) == ("F", "B") for first, second in pairs)
        assert bool(pairs) == (count > ranks)
        assert read(text).digest == made.digest


@pytest.mark.parametrize("p", [2, 3, 5, 8])
def test_idle_time_and_activations_are_the_published_ones(p):
    def figures(name, chunks=None, costs=(2, 3, 1)):
        run = plan(name, p, 4 * p, chunks).simulate(*costs)
        return run.per_rank[0].idle, run.peak_activations

    assert figures("gpipe") == ((p - 1) * 6, 4 * p)
    assert figures("1f1b") == ((p - 1) * 6, p)
    assert figures("interleaved-1f1b", 3)[0] == (p - 1) * 6  # of chunks, a third the size
    assert figures("zero-bubble") == ((p - 1) * (2 + 4 - 2 * 1), p)
    assert figures("zbv", costs=(1, 1, 1)) == (p - 1, 2 * p)
    assert figures("dualpipe-v", costs=(1, 1, 1)) == (p - 1, 2 * p + 1)


def test_zbv_is_never_idle_inside_a_ranks_span():
    spans = plan("zbv", 5, 13).simulate().spans()
    assert all(a.end == b.start for a, b in itertools.pairwise(spans) if a.rank == b.rank)


def test_the_graph_is_keyed_by_stage_and_the_backward_runs_last_to_first():
    edges = {f"{a}>{b}" for a, b in plan("zbv", 1, 1).dependencies()}
    assert edges == {"0F0>1F0", "0F0>0I0", "1F0>1I0", "1I0>0I0", "0I0>0W0", "1I0>1W0"}


def test_a_decoupled_schedule_has_no_edge_between_stages_and_no_bubble():
    made = plan("decoupled", 3, 4, 2)
    pairs = itertools.product(range(6), range(4))
    assert set(made.dependencies()) == {(Action(s, "F", m), Action(s, "B", m)) for s, m in pairs}
    run = made.simulate(communication=9)
    assert (run.makespan, run.bubble, run.peak_activations) == (24, 0, 1)


def test_the_clock_has_its_four_properties():
    for stages, count in {(ranks * chunks, count) for ranks, chunks, count in SHAPES}:
        forward, backward = (
            [
                [clock(kind, stage, batch, stages) for stage in range(stages)]
                for batch in range(count)
            ]
            for kind in "FB"
        )
        for ahead, back in zip(forward, backward, strict=True):
            assert all(b == a + 1 for a, b in itertools.pairwise(ahead))
            assert all(a == b + 1 for a, b in itertools.pairwise(back))
            assert all(b >= f + 1 for f, b in zip(ahead, back, strict=True))
        ticks = {tick for row in backward for tick in row}
        assert ticks == set(range(stages, 2 * stages + count - 1))


def test_the_clock_orders_every_dependency_but_is_no_timeline():
    made = plan("interleaved-1f1b", 4, 8, 2)

    def tick(action):
        return clock(action.kind, action.stage, action.microbatch, made.stages)

    assert all(tick(a) < tick(b) for a, b in made.dependencies())
    assert sum(len(row) - len(set(map(tick, row))) for row in made.actions) == 48


def test_the_largest_plan_is_proved_and_has_the_least_bubble():
    made = plan("interleaved-zero-bubble", 64, 1024, 4)
    assert made.check().verdict == "proved"
    assert made.simulate().makespan == 3 * 4 * 1024 + 63
