import inspect

import pytest

from tessera.schedule import Schedule
from tests.schedule.sketch import sketch


def here():
    return inspect.currentframe().f_back.f_lineno


def test_a_race_names_both_lines_and_a_repair_that_was_verified():
    s = Schedule("no wait")
    a = s.region("a", (64, 64), "f16", stages=2)
    full, empty = s.barrier("full", stages=2), s.barrier("empty", stages=2)
    with s.role("producer", [0]) as r, r.loop(6, "k") as k:
        load = r.load(a, stage=k) or here()
        r.arrive(full, stage=k)
    with s.role("consumer", [1]) as r, r.loop(6, "k") as k:
        r.wait(full, stage=k)
        read = r.compute(reads=[a], stage=k) or here()
        r.arrive(empty, stage=k)
    race = next(it for it in s.verify("sm_90").findings if it.code == "unsynchronised_handoff")
    assert [event.where.line for event in race.related] == [load, read]
    assert race.repair == f"when k >= 2, wait on `empty` at stage k before the load at line {load}"
    assert race.trace[0].message == "producer writes a[0], at k = 0"


@pytest.mark.parametrize(
    ("schedule", "repair"),
    [
        (sketch("+b W", "-b R"), "move the arrive"),
        (sketch("W +b", "R -b"), "move the wait"),
        (sketch("W +b", "R"), "wait on `b` before the compute"),
        (sketch("W", "-b R"), "arrive on `b` after the load"),
        (sketch("W +b W +b", "-b R -b R"), "add a barrier `empty`"),
        (sketch("-e +f", "-f +e"), "move the arrive"),
        (sketch("W +b", "-b R", b=2), "give `b` a count of 1"),
        (sketch("W +b", "-b@1 R@1", stages=2), "give the wait at line"),
        (sketch("W R"), "add sync() before the compute"),
        (sketch("Wasync sync R"), "add wait_async() before the sync"),
        (sketch("W sync bulk"), "add fence() before the sync"),
    ],
)
def test_the_repair_is_the_change_that_proves_the_schedule(schedule, repair):
    assert all(it.repair.startswith(repair) for it in schedule.verify("sm_90").findings)


def test_no_repair_is_offered_where_none_verifies():
    assert [finding.repair for finding in sketch("R").verify("sm_90").findings] == [None]


def test_a_cycle_lists_its_waits_in_order():
    (finding,) = sketch("-a +b", "-c +a", "-b +c", "-c").verify("sm_90").findings
    assert [event.message for event in finding.related] == [
        "r0 waits on a",
        "r1 waits on c",
        "r2 waits on b",
    ]


@pytest.mark.parametrize(
    ("schedule", "notes"),
    [
        (sketch("W +b", "-b R"), []),
        (sketch("W +a +b", "-a -b R"), ["redundant_barrier"]),
        (sketch("W sync sync R"), ["redundant_barrier"]),
        (sketch("W fence sync bulk"), ["in_flight_at_exit"]),
    ],
)
def test_notes_leave_the_verdict_alone(schedule, notes):
    report = schedule.verify("sm_90")
    assert (report.verdict, [note.code for note in report.notes]) == ("proved", notes)
    assert "not modelled" in report.scope


def looping(count):
    """Its condition has no short period, so it has no steady state."""
    s = sketch()
    with s.role("all", [0]) as r, r.loop(count(s)) as k:
        with r.when(k * k % 1009 > 1):
            r.load("x")
        r.sync()
    return s


def test_a_vast_loop_is_bounded_at_once():
    report = looping(lambda s: 10**15).verify("sm_90")
    assert report.verdict == "bounded"
    assert "unroll" in report.scope


def test_a_vast_range_is_bounded_with_how_far_it_got():
    report = looping(lambda s: s.trip("n", 0, 10**15)).verify("sm_90", budget=10**6)
    assert report.verdict == "bounded"
    assert "ran out at n = " in report.scope
