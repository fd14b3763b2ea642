import pytest

from tessera.schedule import Schedule
from tests.schedule.sketch import codes, sketch

HANDOFF, LAPPED = "unsynchronised_handoff", "lapped_phase"
FAULTY = {
    "arrival before the write": (sketch("+b W", "-b R"), {HANDOFF}),
    "wait after the read": (sketch("W +b", "R -b"), {HANDOFF}),
    "no barrier back": (sketch("W +b W +b", "-b R -b R"), {HANDOFF, LAPPED, "unordered_writes"}),
    "each waits first": (sketch("-e +f", "-f +e"), {"cyclic_wait"}),
    "one arrival, two waits": (sketch("W +b", "-b R -b"), {"unsatisfied_wait"}),
    "another stage": (
        sketch("W +b", "-b@1 R@1", stages=2),
        {"unsatisfied_wait", "unwritten_read"},
    ),
    "two writers": (sketch("W", "W"), {"unordered_writes"}),
    "two writes of a role": (sketch("W W sync R"), {"unordered_writes"}),
    "two producers, count 1": (
        sketch("W +b", "W@1 +b", "-b R R@1", stages=2),
        {HANDOFF, LAPPED},
    ),
    "count 0": (sketch("+b", "-b", b=0), {"barrier_count"}),
    "count too high": (sketch("W +b", "-b R", b=2), {"barrier_count"}),
    "more threads than counted": (
        sketch("W +b", "-b R", warps=2, b={"count": 32, "unit": "threads"}),
        {"barrier_count"},
    ),
    "arrival with no wait": (sketch("W +b R"), {"missing_barrier"}),
    "write then read": (sketch("W R"), {"missing_barrier"}),
    "read then write": (sketch("W sync R W"), {"missing_barrier"}),
    "read before the write": (sketch("R sync W"), {"unwritten_read"}),
    "a sync that one role skips": (sketch("W sync", "+b"), {"unsatisfied_wait"}),
    "a sibling is lapped": (sketch("+f -e +f", "-f +e -f", "-f -f"), {LAPPED}),
    "waits for its own read only": (
        sketch("W fence sync Rasync wait_async +b -b W", "sync Rasync wait_async"),
        {HANDOFF},
    ),
    "no proxy fence": (sketch("W sync bulk wait_async"), {"missing_fence"}),
    "fence before the write": (sketch("fence W sync bulk wait_async"), {"missing_fence"}),
    "fence before the wait": (sketch("W +b", "fence -b Rasync"), {"missing_fence"}),
    "copy not awaited": (sketch("Wasync sync R"), {"missing_barrier"}),
    "copy awaited by each thread alone": (sketch("Wasync wait_async R"), {"missing_barrier"}),
    "copy awaited by the wrong role": (sketch("Wasync +b", "-b wait_async R"), {HANDOFF}),
}
VALID = {
    "through a middle role": sketch("W +a", "-a +b", "-b R"),
    "different slots": sketch("W", "W@1", stages=2),
    "64 threads": sketch("W +b", "-b R", warps=2, b={"count": 64, "unit": "threads"}),
    "4 warps": sketch("W +b", "W@1 +b", "-b R", stages=2, warps=2, b={"count": 4, "unit": "warps"}),
    "arrives twice on count 2": sketch("W +b +b", "-b R", b=2),
    "a barrier back": sketch("W +f -e W +f", "-f R +e -f R"),
    "a role's own barrier": sketch("W +b -b R"),
    "a sync between roles": sketch("W sync sync W", "sync R sync"),
    "the writer fences": sketch("W fence sync bulk wait_async"),
    "the reader fences": sketch("W sync fence bulk wait_async"),
    "a copy awaited, then shared": sketch("Wasync wait_async sync R"),
    "either arrival will do": sketch("W +go +b", "-go +b", "+b -b R", b=3),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_schedule_gets_its_findings(name):
    assert codes(FAULTY[name][0]) == FAULTY[name][1]


@pytest.mark.parametrize("name", VALID)
def test_a_valid_schedule_is_proved(name):
    assert codes(VALID[name]) == set()


@pytest.mark.parametrize(("closing_sync", "found"), [(True, set()), (False, {"missing_barrier"})])
def test_a_loop_needs_a_sync_before_it_overwrites(closing_sync, found):
    s = Schedule("loop")
    x = s.region("x", (8, 8), "f16")
    with s.role("all", range(4)) as r, r.loop(2):
        r.load(x)
        r.sync()
        r.compute(reads=[x])
        with r.when(closing_sync):
            r.sync()
    assert codes(s) == found


@pytest.mark.parametrize(("low", "found"), [(0, {HANDOFF}), (1, set())])
def test_every_trip_count_is_verified_zero_included(low, found):
    s = Schedule("trips")
    x, b, n = s.region("x", (8, 8), "f16"), s.barrier("b", stages=4), s.trip("n", low, 4)
    with s.role("p", [0]) as r:
        r.load(x)
        with r.loop(n) as k:
            r.arrive(b, stage=k)
    with s.role("c", [1]) as r:
        with r.loop(n) as k:
            r.wait(b, stage=k)
        r.compute(reads=[x])
    assert codes(s) == found
    assert all("n = 0" in str(finding) for finding in s.verify("sm_90").findings)


def ring(parity, steps=3, elected=False):
    s = Schedule("ring")
    x, full, empty = s.region("x", (8, 8), "f16"), s.barrier("full"), s.barrier("empty")
    with s.role("p", [0]) as r, r.loop(2) as tile, r.loop(steps) as k:
        r.wait(empty, parity=(tile * steps + k) ^ 1)
        r.load(x)
        r.arrive(full)
    with s.role("c", [1]) as r, r.loop(2) as tile, r.loop(steps) as k:
        r.wait(full, parity=parity(tile, k))
        r.compute(reads=[x])
        r.arrive(empty, elected=elected)
    return s


def test_parity_must_run_on_across_tiles():
    assert codes(ring(lambda tile, k: tile * 3 + k)) == set()
    assert codes(ring(lambda tile, k: k, steps=4)) == set()
    assert {HANDOFF, LAPPED} <= codes(ring(lambda tile, k: k))


def test_an_elected_arrival_does_not_cover_its_siblings():
    assert {HANDOFF, LAPPED} <= codes(ring(lambda tile, k: tile * 3 + k, elected=True))


@pytest.mark.parametrize(
    ("expected", "found"), [(256, set()), (512, {"barrier_count"}), (128, {HANDOFF})]
)
def test_a_phase_ends_when_its_bytes_have_landed(expected, found):
    s = Schedule("bytes")
    x, y, full = s.region("x", (8, 8), "f16"), s.region("y", (8, 8), "f16"), s.barrier("full")
    with s.role("p", [0]) as r:
        r.arrive(full, bytes=expected)
        r.load(x, barrier=full)
        r.load(y, barrier=full)
    with s.role("c", [1]) as r:
        r.wait(full)
        r.compute(reads=[x, y])
    assert found <= codes(s)
    assert bool(found) == bool(codes(s))


def test_a_group_wait_covers_only_what_was_committed():
    s = sketch()
    with s.role("all", [0]) as r:
        r.load("x", asynchronous=True)
        r.wait_async(pending=0)
        r.sync()
        r.compute(reads=["x"])
    assert codes(s) == {"missing_barrier"}


def test_the_one_thread_of_a_solo_role_needs_no_barrier():
    s = sketch()
    with s.role("one", [0], solo=True) as r:
        r.load("x")
        r.compute(reads=["x"])
    assert codes(s) == set()


@pytest.mark.parametrize(("waits", "found"), [(True, set()), (False, {"missing_wait"})])
def test_an_accumulator_is_read_only_after_its_computes_are_awaited(waits, found):
    s = Schedule("accumulate")
    total = s.region("total", (64, 64), "f32", space="register")
    with s.role("group", range(4)) as r:
        with r.loop(3):
            r.compute(reads=[total], writes=[total], asynchronous=True)
        with r.when(waits):
            r.wait_async()
        r.store(total)
    assert codes(s) == found


def test_registers_do_not_pass_between_roles_whatever_the_barriers():
    s = Schedule("registers")
    total, b = s.region("total", (8, 8), "f32", space="register"), s.barrier("b")
    with s.role("p", [0]) as r:
        r.load(total)
        r.store(total)
        r.arrive(b)
    assert codes(s) == set()
    with s.role("c", [1]) as r:
        r.wait(b)
        r.store(total)
    assert codes(s) == {"register_handoff"}


def test_a_global_region_starts_written_and_can_race():
    s = sketch()
    g = s.region("g", (64, 64), "f16", space="global")
    s.role("p", [0]).load("x", source=g)
    assert codes(s) == set()
    s.role("c", [1]).compute(writes=[g])
    assert codes(s) == {HANDOFF}
