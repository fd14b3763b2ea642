"""Kernel schedules at real sizes: what the steady state proves, and what it must not."""

import functools
import re
import runpy
from pathlib import Path

import pytest

from tessera import _explore
from tessera.schedule import Schedule, _examine

EXAMPLES = Path(__file__).parents[2] / "examples/schedules"


def ring(tiles, steps, per=1, frees=lambda i, j, steps: 1, last=lambda r, total: None):
    """Two stages between two roles. The consumer `frees` a stage after its read, or else before."""
    s = Schedule("ring")
    tiles, steps = s.trip("tiles", 1, tiles), s.trip("steps", *steps)
    steps = steps if per == 1 else (steps + (per - 1)) // per
    x = s.region("x", (8, 8), "f16", 2)
    full, empty = s.barrier("full", stages=2), s.barrier("empty", stages=2)
    with s.role("producer", [0], solo=True) as r:
        with r.loop(tiles, "i") as i, r.loop(steps, "j") as j:
            n = i * steps + j
            r.wait(empty, n, parity=n // 2 ^ 1), r.load(x, n), r.arrive(full, n)
        last(r, tiles * steps)
    with s.role("consumer", [1], solo=True) as r, r.loop(tiles, "i") as i, r.loop(steps, "j") as j:
        n = i * steps + j
        r.wait(full, n, parity=n // 2)
        with r.when(frees(i, j, steps) == 0):
            r.arrive(empty, n)
        r.compute(reads=[x], stage=n)
        with r.when(frees(i, j, steps)):
            r.arrive(empty, n)
    return s


def explored(report):
    assert report.verdict == "proved"
    return int(re.search(r"from the steady state \((\d+) of", report.scope)[1])


def test_the_work_does_not_grow_with_the_counts():
    reports = [ring(*it).verify("sm_90") for it in ((16, (1, 128)), (10**6, (1, 10**9)))]
    assert explored(reports[0]) == explored(reports[1]) < 50


def test_a_length_counts_by_the_steps_that_it_gives():
    always = lambda i, j, steps: j <= steps - 1  # noqa: E731
    assert explored(ring(16, (1, 8192), 64, always).verify("sm_90")) < 50


@pytest.mark.parametrize(
    ("name", "sizes", "target"),
    [
        ("async_pipeline", [4096], "sm_80"),
        ("ping_pong_attention", [4096], "sm_90a"),
        ("multicast_matmul", [4096, 2], "sm_90a"),
        ("blackwell_matmul", [2, 4096, 2], "sm_100a"),
    ],
)
def test_the_examples_are_proved_at_real_sizes(name, sizes, target):
    schedule = runpy.run_path(EXAMPLES / f"{name}.py")["build"](*sizes)
    assert explored(schedule.verify(target)) < 50


def first_fault(schedule):
    report = schedule.verify("sm_90", budget=10**7)
    assert report.verdict == "faulty"
    return report.findings[0].code, str(report.findings[0])


@pytest.mark.parametrize(
    ("frees", "place"),
    [
        (lambda i, j, steps: j != 37, "j = 37"),
        (lambda i, j, steps: j != steps - 35, "steps = 35"),
        (lambda i, j, steps: steps != 41, "steps = 41"),
        (lambda i, j, steps: j % 32 != 31, "j = 31"),
        (lambda i, j, steps: j // 16 % 3 != 2, "j = 32"),
    ],
)
def test_a_fault_of_one_late_turn_or_count_is_found(frees, place):
    code, words = first_fault(ring(1, (30, 44), frees=frees))
    assert code == "unsynchronised_handoff"
    assert place in words


def flat_ring(tiles, steps, early):
    """Each role has one loop over all steps. Where `early`, the consumer frees before it reads."""
    s = Schedule("flat")
    tiles, steps = s.trip("tiles", *tiles), s.trip("steps", *steps)
    x = s.region("x", (8, 8), "f16", 2)
    total = s.region("total", (8, 8), "f32", 2, space="register")
    full, empty = s.barrier("full", stages=2), s.barrier("empty", stages=2)
    with s.role("producer", [0], solo=True) as r, r.loop(tiles * steps, "n") as n:
        r.wait(empty, n, parity=n // 2 ^ 1), r.load(x, n), r.arrive(full, n)
    with s.role("consumer", [1], solo=True) as r, r.loop(tiles * steps, "n") as n:
        r.wait(full, n, parity=n // 2)
        with r.when(early(n, steps)):
            r.arrive(empty, n)
        r.compute(reads=[x], writes=[total.at(n // steps)], stage=n)
        with r.when(early(n, steps) == 0):
            r.arrive(empty, n)
        with r.when((n + 1) % steps == 0):
            r.store(total, n // steps)
    return s


def test_a_flat_loop_that_divides_by_a_trip_has_the_steady_state_of_a_nest():
    schedule = flat_ring((1, 1000), (1, 4096), lambda n, steps: n % steps >= steps)
    assert explored(schedule.verify("sm_90")) < 200


@pytest.mark.parametrize(
    ("tiles", "steps", "early", "turn"),
    [
        (2, 60, lambda n, steps: n % steps == 37, 37),
        (2, 60, lambda n, steps: n % steps == steps - 23, 37),
        (2, 60, lambda n, steps: (n + 1) % steps == 0, 59),
        (60, 2, lambda n, steps: n // steps == 37, 74),
        (30, 2, lambda n, steps: n == 37, 37),
    ],
)
def test_a_fault_in_one_turn_of_a_flat_loop_is_found(tiles, steps, early, turn):
    code, words = first_fault(flat_ring((tiles, tiles), (steps, steps), early))
    assert code == "unsynchronised_handoff"
    assert f"n = {turn}" in words


def test_a_fault_of_odd_counts_is_found():
    def overwrite_first_stage(r, total):
        r.wait("empty", total, parity=total // 2 ^ 1), r.load("x", 0)

    assert ring(1, (100, 100), last=overwrite_first_stage).verify("sm_90").verdict == "proved"
    assert "steps = 101" in first_fault(ring(1, (100, 102), last=overwrite_first_stage))[1]


@pytest.mark.parametrize(("high", "verdict"), [(49, "proved"), (60, "faulty")])
def test_a_barrier_that_fills_over_many_turns_has_no_steady_state(high, verdict):
    s = Schedule("tally")
    tally = s.barrier("tally", count=50)
    with s.role("r", [0], solo=True) as r:
        with r.loop(s.trip("n", 1, high)):
            r.arrive(tally)
        r.wait(tally, parity=1)
    report = s.verify("sm_90")
    assert report.verdict == verdict
    assert "steady state" not in report.scope


def test_bounded_names_the_budget():
    report = ring(16, (1, 128)).verify("sm_90", budget=300_000)
    assert report.verdict == "bounded"
    assert "the budget of 300,000 steps ran out at tiles = " in report.scope


def test_bounded_names_the_explorers_memory(monkeypatch):
    monkeypatch.setattr(_examine, "explore", functools.partial(_explore.explore, max_memory=100))
    report = ring(1, (1, 2)).verify("sm_90")
    assert report.verdict == "bounded"
    assert "the explorer's memory of " in report.scope
