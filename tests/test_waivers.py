"""A finding that leaves the program running hides nothing, and no waiver makes a false proof."""

import json

import pytest

from tessera import Refusal, choreo
from tessera.schedule import Schedule

HOME, AWAY = (0, 0), (1, 0)


def leave_page(p, e):
    cb = p.buffer("constant", HOME, 1, "int8")
    e.reserve(cb), e.fill(cb, 1), e.push(cb)


def leave_reservation(p, e):
    cb = p.buffer("scratch", HOME, 1, "int8")
    e.reserve(cb), e.fill(cb, 1)


def leave_transfer(p, e):
    e.sem_inc(p.semaphore("done"), at=AWAY, noc=1)


def leave_accumulator(p, _):
    p.engine(HOME, "compute").acquire()


def leave_output(p, _):
    p.tensor("y", (1, 1), "int8", "output")


LEFT = {
    "pages_unconsumed": leave_page,
    "reservation_open": leave_reservation,
    "in_flight_at_exit": leave_transfer,
    "accumulator_protocol": leave_accumulator,
    "never_stored": leave_output,
}


def handshake(*leftovers, hangs=False, races=False):
    p = choreo.Program(tile=1)
    ready, valid = p.semaphore("ready"), p.semaphore("valid")
    away, home = p.engine(AWAY, "reader"), p.engine(HOME, "reader")
    for leave in leftovers:
        leave(p, home)
    if not hangs:
        away.sem_set(valid, 0)
    away.sem_inc(ready, at=HOME)
    if hangs:
        away.sem_set(valid, 0)
    away.sem_wait(valid, 1), away.atomic_barrier()
    home.sem_wait(ready, 1), home.sem_inc(valid, at=AWAY), home.atomic_barrier()
    if races:
        t = p.tensor("t", (1, 1), "int8", "activation")
        cb = p.buffer("cb", [HOME, AWAY], 1, "int8")
        for e in (home, away):
            e.reserve(cb)
        home.fill(cb), home.write(cb.reserved, t, 0), home.write_barrier()
        away.read(t, 0, into=cb), away.read_barrier()
        for e in (home, away):
            e.push(cb), e.wait(cb), e.pop(cb)
    return p


def codes(findings):
    return [it.code for it in findings]


@pytest.mark.parametrize("code", LEFT)
def test_what_is_left_at_the_end_hides_no_hang_and_no_race(code):
    assert codes(handshake(LEFT[code], hangs=True).check().findings) == ["deadlock", code]
    racing = codes(handshake(LEFT[code], races=True).check().findings)
    assert racing[0] in ("data_race", "read_before_write") and racing[-1] == code
    assert codes(handshake(LEFT[code], hangs=True).check(waive=code).findings) == ["deadlock"]


def test_each_leftover_is_listed_replays_and_can_be_waived():
    program = handshake(*LEFT.values())
    findings = program.check().findings
    assert sorted(codes(findings)) == sorted(LEFT)
    for finding in findings:
        with pytest.raises(choreo.Fault, match=finding.code):
            program.run(dry=True, replay=finding)
    report = program.check(waive=[f"{it.code}@{it.where}" for it in findings])
    assert (report.verdict, report.waived) == ("proved", findings)
    assert "proved, with 5 waived" in str(report) and "waived: " in str(report)
    assert sorted(
        it["code"] for it in json.loads(json.dumps(report.to_dict()))["waived"]
    ) == sorted(LEFT)


def test_a_replay_that_misses_its_finding_still_stops_at_a_fault():
    (hang,) = handshake(hangs=True).check().findings
    with pytest.raises(choreo.Fault, match="never_stored"):
        handshake(leave_output).run(dry=True, replay=hang)


def test_a_leftover_at_one_trip_count_hides_no_hang_at_the_next():
    p = choreo.Program(tile=1)
    cb, trip = p.buffer("cb", HOME, 3, "int8"), p.trip(p.tensor("n", 1, "int32", "input"), 1, 4)
    with p.engine(HOME, "reader") as e, e.loop(trip):
        e.reserve(cb), e.fill(cb), e.push(cb)
    found = [(it.code, it.trips) for it in p.check().findings]
    assert found == [("deadlock", (4,)), ("pages_unconsumed", (1,))]


def test_more_leftovers_than_a_report_holds_are_not_proved():
    p = choreo.Program(tile=1)
    for number in range(300):
        p.tensor(f"y{number}", (1, 1), "int8", "output")
    p.engine(HOME, "reader").read_barrier()
    report = p.check(waive="never_stored")
    assert (report.verdict, len(report.waived)) == ("bounded", 256)


def test_a_waived_hang_is_not_proved():
    report = handshake(hangs=True).check(waive="deadlock")
    assert (report.verdict, codes(report.waived)) == ("bounded", ["deadlock"])
    assert "cannot go on" in report.scope


def test_a_place_is_a_file_a_line_or_a_path():
    program = handshake(leave_page)
    where = program.check().findings[0].where
    line, engine = f"test_waivers.py:{where.line}", where.path.partition(".")[0]
    for place in ("test_waivers.py", line, f"tests/{line}", where.file, where.path, engine):
        assert program.check(waive=f"pages_unconsumed@{place}").verdict == "proved", place
    for place in ("waivers.py", line[:-1], f"{line}0", str(where.line), where.path[:-1]):
        report = program.check(waive=f"pages_unconsumed@{place}")
        assert report.verdict == "faulty" and "unused_waiver" in codes(report.notes), place


def test_a_waiver_that_does_nothing_is_reported():
    report = handshake().check(waive=["relaunch_differs", "deadlock", "page_unconsumed"])
    assert (report.verdict, codes(report.notes)) == ("proved", ["unused_waiver", "unknown_waiver"])
    assert "pages_unconsumed" in report.notes[1].message
    assert set(codes(report.waived)) == {"relaunch_differs"}


@pytest.mark.parametrize("waive", ["", "@a.py", "deadlock@", [3], 3, None, b"deadlock"])
def test_a_malformed_waiver_is_refused(waive):
    with pytest.raises(Refusal, match="CODE@PLACE"):
        handshake().check(waive=waive)


def kernel(turns=1, hangs_at=None, races=False, barrier="full"):
    """Reads a tile before it is written, on a target that it does not fit."""
    s = Schedule("kernel")
    n, a, full = s.trip("n", 1, turns), s.region("a", (256, 256), "f16"), s.barrier("full")
    with s.role("all", warps=[0]) as r:
        r.compute(reads=[a])
        with r.loop(n):
            r.sync()
            r.load(a)
        if races:
            r.compute(reads=[a])
        r.arrive(full)
        r.wait(barrier)
        if hangs_at:
            with r.when(n >= hangs_at):
                r.wait(full)
    return s


HARMLESS = ["shared_memory_exceeded", "unwritten_read"]


def test_a_schedule_is_proved_and_lowered_past_what_is_waived():
    assert codes(kernel(3).verify("portable").findings) == HARMLESS
    report = kernel(3).verify("portable", waive=HARMLESS)
    assert (report.verdict, codes(report.waived)) == ("proved", HARMLESS)
    assert "all interleavings, for n from 1 to 3" in report.scope
    assert kernel().lower("portable", waive=HARMLESS).shared_bytes == 2 * 256 * 256


def test_a_harmless_finding_of_a_schedule_hides_no_hang_at_a_far_trip_count():
    report = kernel(140, hangs_at=140).verify("portable", waive=HARMLESS)
    assert codes(report.findings) == ["unsatisfied_wait"]


@pytest.mark.parametrize(
    ("faulty", "code"),
    [
        (kernel(hangs_at=1), "unsatisfied_wait"),
        (kernel(races=True), "missing_barrier"),
        (kernel(barrier="ful"), "undeclared_name"),
    ],
)
def test_a_schedule_is_not_proved_past_a_finding_that_ends_its_check(faulty, code):
    report = faulty.verify("portable", waive=[*HARMLESS, code])
    assert report.verdict == "bounded" and code in codes(report.waived)
    with pytest.raises(Refusal, match="not proved"):
        faulty.lower("portable", waive=[*HARMLESS, code])
