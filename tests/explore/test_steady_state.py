"""Choreographies at real sizes: what the steady state proves, and what it must not."""

import re

import pytest

from conformance import Dice
from conformance.explorer import lane_steady
from tessera import choreo

HOME, FAR = (0, 0), (1, 0)


def relay(tiles, target="wormhole", depths=(2, 3), launched=False, clears_late=False):
    """One core reads a tensor and sends it on. The other computes, and stores each tile."""
    p = choreo.Program(target, tile=1)
    x, y = (
        p.tensor("x", (tiles, 1), "int8", "input"),
        p.tensor("y", (tiles, 1), "int8", "activation"),
    )
    count = p.trip(p.tensor("n", 1, "int32", "input"), 0, tiles) if launched else tiles
    a, b = p.buffer("a", [HOME, FAR], depths[0], "int8"), p.buffer("b", FAR, depths[1], "int8")
    ready, valid = p.semaphore("ready"), p.semaphore("valid")
    with p.engine(HOME, "reader") as e:
        with e.loop(count) as i:
            e.reserve(a), e.read(x, i, a), e.read_barrier(), e.push(a), e.wait(a)
            e.sem_wait_min(ready, i + 1), e.send(a, a, FAR), e.flush(), e.sem_inc(valid, FAR)
            e.pop(a)
        e.write_barrier(), e.atomic_barrier()
    with p.engine(FAR, "reader") as e:
        with e.loop(count):
            e.reserve(a)
            if clears_late:
                e.sem_inc(ready, HOME), e.sem_set(valid, 0)
            else:
                e.sem_set(valid, 0), e.sem_inc(ready, HOME)
            e.sem_wait(valid, 1), e.push(a)
        e.atomic_barrier()
    with p.engine(FAR, "compute") as e, e.loop(count):
        e.wait(a), e.acquire("int32"), e.copy(a), e.pop(a)
        e.reserve(b), e.pack(b), e.push(b), e.release()
    with p.engine(FAR, "writer") as e, e.loop(count) as i:
        e.wait(b), e.write(b, y, i), e.write_barrier(), e.pop(b)
    return p


def stood_for(report):
    kept, whole = re.search(r"of ([\d,]+) operations stood for ([\d,]+)", report.scope).groups()
    return int(kept.replace(",", "")), int(whole.rstrip(",").replace(",", ""))


@pytest.mark.parametrize("target", ["wormhole", "blackhole"])
def test_the_machine_does_not_grow_with_the_stream(target):
    short, long = (relay(it, target).check(max_memory=8 << 20) for it in (600, 30_000))
    assert (short.verdict, long.verdict, long.depths) == ("proved", "proved", {"a": 1, "b": 1})
    assert stood_for(short)[0] == stood_for(long)[0] < stood_for(long)[1] // 500


def test_rings_of_coprime_depths_have_a_period():
    kept, whole = stood_for(relay(8000, depths=(13, 17)).check())
    assert kept < whole // 4


def test_a_matmul_is_proved_from_a_few_steps_along_k():
    report = choreo.matmul(256, 16384, 256, grid=(2, 2)).check()
    assert report.verdict == "proved"
    assert stood_for(report)[0] < stood_for(report)[1] // 8


def test_every_count_is_proved_from_a_few():
    report = relay(20_000, launched=True).check()
    assert report.verdict == "proved"
    assert "trip counts proved: 20,001;" in report.scope
    assert re.search(r"for 19,9\d\d further counts", report.scope)


def test_a_hang_is_found_in_a_run_that_is_too_long_to_unroll():
    report = relay(40_000, clears_late=True).check(max_memory=128 << 20)
    assert [it.code for it in report.findings] == ["deadlock"]


@pytest.mark.parametrize(("high", "trips"), [(299, None), (1000, (300,))])
def test_a_fault_at_one_count_is_found_in_a_ring_that_no_access_shows(high, trips):
    p = choreo.Program(tile=1)
    ring = p.buffer("a", HOME, 301, "int8", tensor=p.tensor("x", (301, 1), "int8", "input"))
    with p.engine(HOME, "reader") as e:
        with e.loop(p.trip(p.tensor("n", 1, "int32", "input"), 0, high)):
            e.reserve(ring, 301), e.push(ring), e.wait(ring), e.pop(ring)
        e.reserve(ring, 301), e.push(ring, 2)
    found = [(it.code, tuple(it.trips)) for it in p.check().findings]
    assert found == ([("ring_straddled", trips)] if trips else [])


@pytest.mark.parametrize(("last", "verdict"), [(200, "faulty"), (601, "proved")])
def test_a_value_that_a_counter_has_only_in_a_dropped_turn_lets_a_wait_pass(last, verdict):
    p = choreo.Program(tile=1)
    a, flag = p.buffer("a", HOME, 1, "int8"), p.semaphore("flag")
    b = p.buffer("b", HOME, 1, "int8", alias=a)
    with p.engine(HOME, "reader") as e:
        with e.loop(600) as i:
            e.sem_set(flag, i + 1)
        e.reserve(a), e.fill(a), e.push(a), e.wait(a), e.pop(a), e.sem_set(flag, last)
    with p.engine(HOME, "writer") as e:
        e.sem_wait(flag, last), e.reserve(b), e.fill(b), e.push(b), e.wait(b), e.pop(b)
    report = p.check()
    assert report.verdict == verdict
    assert ("a steady state" in report.scope) == (verdict == "proved")


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"budget": 50_000}, "the budget of 50,000 steps ran out"),
        ({"max_memory": 300_000, "search": "reduced"}, "the max_memory of 300,000 bytes ran out"),
    ],
)
def test_bounded_names_the_limit_that_it_met(limit, words):
    report = relay(2000).check(**limit)
    assert report.verdict == "bounded"
    assert report.scope.endswith(words)


def test_random_long_programs_agree_with_a_search():
    cases = (lane_steady.generate(Dice("steady", it), "any") for it in range(30))
    covered = {key for case in cases for key in lane_steady.check(case)}
    assert covered >= set(lane_steady.required())
