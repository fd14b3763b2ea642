"""Each fault and each known case, with a twin that is proved."""

import numpy as np
import pytest

import tessera
from tessera import choreo
from tessera.choreo import expr

HOME, NEXT, THIRD = (0, 0), (1, 0), (2, 0)
CASES = {}


def case(code, in_every_run=True):
    """Registers build(p, fixed). Its faulty form gives `code`, and its twin is proved."""

    def register(build):
        CASES[build.__name__] = build, code, in_every_run
        return build

    return register


def built(name, fixed):
    p = choreo.Program(tile=4)
    CASES[name][0](p, fixed)
    return p


def ring(p, pages=2, site=HOME, name="cb", dtype="int32", **more):
    return p.buffer(name, site, pages, dtype, **more)


def tensor(p, role, tiles=1):
    fill = None if role in ("output", "activation") else "iota"
    return p.tensor(role, (4 * tiles, 4), "int32", role, fill=fill)


def produce(e, cb, count=1, pages=1):
    with e.loop(count):
        e.reserve(cb, pages), e.fill(cb.block(0, pages), 1), e.push(cb, pages)


def consume(e, cb, count=1, pages=1):
    with e.loop(count):
        e.wait(cb, pages), e.pop(cb, pages)


def use(e, tiles):
    e.acquire(), e.copy(tiles), e.release()


def store(e, cb, y, tile=0):
    produce(e, cb), e.wait(cb), e.write(cb, y, tile), e.write_barrier(), e.pop(cb)


def fetch(e, cb, x, tile=0):
    e.reserve(cb), e.read(x, tile, cb), e.read_barrier(), e.push(cb), consume(e, cb)


def tell(e, semaphore, at=HOME):
    e.sem_inc(semaphore, at), e.atomic_barrier()


@case("deadlock", in_every_run=False)
def a_second_consumer_only_waits(p, fixed):
    cb, seen = ring(p), p.semaphore("seen")
    produce(p.engine(HOME, "reader"), cb)
    with p.engine(HOME, "compute") as e:
        e.wait(cb), tell(e, seen)
    with p.engine(HOME, "writer") as e:
        e.sem_wait(seen, 1) if fixed else None
        consume(e, cb)


@case("deadlock")
def reserve_3_on_depth_2(p, fixed):
    cb = ring(p, 3 if fixed else 2)
    produce(p.engine(HOME, "reader"), cb, pages=3), consume(p.engine(HOME, "writer"), cb, pages=3)


@case("deadlock")
def nine_produced_and_ten_consumed(p, fixed):
    cb = ring(p)
    produce(p.engine(HOME, "reader"), cb, 9 + fixed), consume(p.engine(HOME, "writer"), cb, 10)


@case("deadlock")
def wait_pop_wait_after_one_push(p, fixed):
    cb = ring(p)
    produce(p.engine(HOME, "reader"), cb)
    with p.engine(HOME, "writer") as e:
        consume(e, cb), None if fixed else e.wait(cb)


@case("deadlock")
def an_engine_waits_before_its_own_push(p, fixed):
    cb, e = ring(p), p.engine(HOME, "reader")
    e.reserve(cb), e.fill(cb)
    (e.push(cb), e.wait(cb)) if fixed else (e.wait(cb), e.push(cb))
    e.pop(cb)


@case("deadlock")
def two_engines_wait_for_each_other(p, fixed):
    there, back = ring(p, name="there"), ring(p, name="back")
    with p.engine(HOME, "reader") as e:
        (produce(e, there), consume(e, back)) if fixed else (consume(e, back), produce(e, there))
    with p.engine(HOME, "writer") as e:
        consume(e, there), produce(e, back)


@case("deadlock")
def a_member_misses_a_barrier(p, fixed):
    group = p.group("all")
    for site, count in ((HOME, 3), (NEXT, 2 + fixed)):
        with p.engine(site, "reader") as e, e.loop(count):
            e.barrier(group)


@case("deadlock", in_every_run=False)
def a_trip_of_zero_leaves_the_consumer_waiting(p, fixed):
    cb, count = ring(p), p.trip(p.tensor("n", (), "int32", "input", fill=5), int(fixed), 9, per=4)
    with p.engine(HOME, "reader") as e:
        produce(e, cb, count)
    with p.engine(HOME, "writer") as e:
        e.wait(cb), consume(e, cb, count)


@case("pop_before_wait")
def waits_do_not_add_up(p, fixed):
    cb = ring(p)
    produce(p.engine(HOME, "reader"), cb, 2)
    with p.engine(HOME, "compute") as e:
        e.wait(cb, 1), use(e, cb), e.wait(cb, 1 + fixed), use(e, cb)
        e.pop(cb)
        e.pop(cb)  # the second pop


@case("data_race")
def a_write_barrier_does_not_cover_a_read(p, fixed):
    cb, x = ring(p), tensor(p, "input")
    with p.engine(HOME, "reader") as e:
        e.reserve(cb), e.read(x, 0, cb), e.read_barrier() if fixed else e.write_barrier()
        e.push(cb)
    with p.engine(HOME, "compute") as e:
        e.wait(cb), use(e, cb), e.pop(cb)


@case("data_race")
def a_barrier_does_not_cover_the_other_noc(p, fixed):
    cb, y, e = ring(p, 1), tensor(p, "output", 2), p.engine(HOME, "writer")
    with e.loop(2) as i:
        produce(e, cb), e.wait(cb), e.write(cb, y, i), e.flush(noc=int(fixed)), e.pop(cb)
    e.write_barrier()


def receiver(p, cb, ready, valid, count=1, sites=NEXT):
    with p.engine(sites, "reader") as e, e.loop(count):
        e.reserve(cb), e.sem_set(valid, 0), tell(e, ready), e.sem_wait(valid, 1), e.push(cb)
    with p.engine(sites, "compute") as e, e.loop(count):
        e.wait(cb), use(e, cb), e.pop(cb)


@case("data_race")
def a_page_is_refilled_while_it_is_forwarded(p, fixed):
    cb, far = ring(p, 1), ring(p, 2, NEXT, "far")
    ready, sent = p.semaphore("ready"), p.semaphore("sent")
    with p.engine(HOME, "reader") as e:
        e.sem_wait(ready, 1)
        with e.loop(2) as i:
            e.reserve(cb), e.fill(cb), e.send(cb.reserved, far[i], NEXT)
            e.flush() if fixed else None
            e.push(cb)
        e.write_barrier(), tell(e, sent, NEXT)
    consume(p.engine(HOME, "writer"), cb, 2)
    with p.engine(NEXT, "reader") as e:
        e.reserve(far, 2), tell(e, ready), e.sem_wait(sent, 1), e.push(far, 2), consume(e, far, 2)


def handshake(p, sender):
    cb = ring(p, site=[HOME, NEXT, THIRD])
    ready, valid = p.semaphore("ready"), p.semaphore("valid")
    with p.engine(HOME, "reader") as e, e.loop(3):
        e.reserve(cb), e.fill(cb), e.sem_wait(ready, 2), e.sem_set(ready, 0), e.sem_set(valid, 1)
        sender(e, cb, valid, (NEXT, THIRD))
        e.write_barrier(), e.push(cb), consume(e, cb)
    receiver(p, cb, ready, valid, 3, [NEXT, THIRD])


@case("data_race", in_every_run=False)
def the_flag_is_multicast_before_its_data(p, fixed):
    def sender(e, cb, valid, to):
        steps = [lambda: e.multicast(cb.reserved, cb, to), lambda: e.sem_multicast(valid, to)]
        [step() for step in steps[:: 1 if fixed else -1]]

    handshake(p, sender)


@case("data_race", in_every_run=False)
def the_flag_takes_another_channel_than_its_data(p, fixed):
    def sender(e, cb, valid, to):
        e.multicast(cb.reserved, cb, to), e.sem_multicast(valid, to, channel=int(fixed))

    handshake(p, sender)


@case("deadlock", in_every_run=False)
def a_wake_up_is_lost(p, fixed):
    ready, valid = p.semaphore("ready"), p.semaphore("valid")
    with p.engine(NEXT, "reader") as e:
        e.sem_set(valid, 0) if fixed else None
        e.sem_inc(ready, HOME)
        None if fixed else e.sem_set(valid, 0)
        e.sem_wait(valid, 1), e.atomic_barrier()
    with p.engine(HOME, "reader") as e:
        e.sem_wait(ready, 1), e.sem_set(ready, 0), e.sem_set(valid, 1)
        e.sem_multicast(valid, (NEXT, NEXT)), e.write_barrier()


@case("semaphore_protocol", in_every_run=False)
def an_equality_wait_is_passed(p, fixed):
    count = p.semaphore("count")
    tell(p.engine([NEXT, THIRD], "writer"), count)
    with p.engine(HOME, "reader") as e:
        (e.sem_wait_min if fixed else e.sem_wait)(count, 1)


@case("in_flight_at_exit")
def an_engine_ends_after_an_increment(p, fixed):
    with p.engine(HOME, "writer") as e:
        e.sem_inc(p.semaphore("done"), NEXT), e.atomic_barrier() if fixed else e.write_barrier()


@case("ring_straddled")
def two_pushes_of_two_on_depth_three(p, fixed):
    cb = ring(p, 3 + fixed)
    produce(p.engine(HOME, "reader"), cb, 2, 2), consume(p.engine(HOME, "writer"), cb, 4)


@case("buffer_overflow")
def reservations_do_not_add_up(p, fixed):
    cb, e = ring(p), p.engine(HOME, "reader")
    e.reserve(cb, 1), e.reserve(cb, 1 + fixed), e.fill(cb.block(0, 1 + fixed)), e.push(cb, 2)
    consume(e, cb, 2)


@case("buffer_underflow")
def two_consumers_pop_one_page(p, fixed):
    cb, group = ring(p), p.group("both")
    produce(p.engine(HOME, "reader"), cb)
    for pops in (True, not fixed):
        with p.engine(HOME, "writer") as e:
            e.wait(cb), e.barrier(group), e.pop(cb) if pops else None


@case("ring_shared", in_every_run=False)
def a_second_engine_pushes(p, fixed):
    cb, other, turn = ring(p), ring(p, name="other"), p.semaphore("turn")
    with p.engine(HOME, "reader") as e:
        produce(e, cb), e.sem_set(turn, 1)
    with p.engine(HOME, "writer") as e:
        e.sem_wait(turn, 1), consume(e, cb)
        produce(e, other if fixed else cb), consume(e, other if fixed else cb)


@case("multicast_count")
def a_sender_counts_itself_among_the_destinations(p, fixed):
    with p.engine(HOME, "reader") as e:
        e.sem_multicast(p.semaphore("s"), (HOME, THIRD), destinations=3 - fixed), e.write_barrier()


@case("misaligned")
def a_range_is_sent_to_another_offset_from_the_alignment(p, fixed):
    cb, e = ring(p, site=[HOME, NEXT]), p.engine(HOME, "reader")
    e.fill(cb.absolute)
    e.send(cb.absolute.bytes(4, 8), cb.absolute.bytes(20 if fixed else 16, 8), NEXT)
    e.write_barrier()


@case("push_without_data")
def a_page_is_pushed_unwritten(p, fixed):
    cb, e = ring(p), p.engine(HOME, "reader")
    e.reserve(cb), e.fill(cb) if fixed else None, e.push(cb), consume(e, cb)


@case("read_before_wait")
def a_second_page_is_read_unwaited(p, fixed):
    cb, e = ring(p), p.engine(HOME, "compute")
    produce(e, cb, 2), e.wait(cb, 1 + fixed), use(e, cb.page(1)), consume(e, cb, 2)


@case("pages_unconsumed")
def a_page_is_left(p, fixed):
    cb = ring(p)
    produce(p.engine(HOME, "reader"), cb, 3), consume(p.engine(HOME, "writer"), cb, 2 + fixed)


@case("reservation_open")
def a_filled_page_is_never_pushed(p, fixed):
    cb, e = ring(p), p.engine(HOME, "reader")
    e.reserve(cb), None if fixed else e.fill(cb)


@case("multicast_unreserved", in_every_run=False)
def a_sender_does_not_wait_for_the_reservation(p, fixed):
    cb, ready, valid = ring(p, site=[HOME, NEXT]), p.semaphore("ready"), p.semaphore("valid")
    with p.engine(HOME, "reader") as e:
        e.reserve(cb), tell(e, ready, NEXT), e.sem_wait(valid, 1), e.push(cb), consume(e, cb)
    with p.engine(NEXT, "writer") as e:
        produce(e, cb), e.wait(cb), e.sem_wait(ready, 1) if fixed else None
        e.multicast(cb, cb, (HOME, HOME)), e.write_barrier(), tell(e, valid), e.pop(cb)


@case("accumulator_full")
def fp32_and_half_sync_leave_four_tiles(p, fixed):
    with p.engine(HOME, "compute") as e:
        e.acquire("bf16" if fixed else "fp32", half_sync=True), e.generic(1, acc=4), e.release()


@case("accumulator_protocol")
def no_accumulator_is_held(p, fixed):
    with p.engine(HOME, "compute") as e:
        e.acquire(), e.generic(1), e.release(), None if fixed else e.relu()


@case("accumulator_protocol")
def the_accumulator_is_acquired_twice(p, fixed):
    with p.engine(HOME, "compute") as e:
        e.acquire(), e.release() if fixed else None, e.acquire(), e.release()


@case("accumulator_protocol")
def a_fresh_tile_is_packed(p, fixed):
    cb, e = ring(p), p.engine(HOME, "compute")
    e.acquire(), e.generic(1, acc=1), e.reserve(cb), e.pack(cb, int(fixed)), e.release()
    e.push(cb), consume(e, cb)


@case("accumulator_protocol")
def a_page_is_folded_in_twice(p, fixed):
    cb, e = ring(p), p.engine(HOME, "compute")
    produce(e, cb, 2), e.wait(cb, 2), e.acquire()
    with e.loop(2) as i:
        e.matmul(cb[i * fixed], cb[i * fixed]), e.generic(cb[i] * cb[i], acc=1, accumulate=True)
    e.release(), e.pop(cb, 2)


@case("alias_clobber", in_every_run=False)
def an_alias_is_written_while_the_page_is_live(p, fixed):
    cb, free, made = ring(p), p.semaphore("free"), p.semaphore("made")
    twin = ring(p, 4, name="twin", dtype="bf16", alias=cb)
    with p.engine(HOME, "reader") as e:
        produce(e, cb), e.sem_set(made, 1), consume(e, cb), e.sem_set(free, 1)
    with p.engine(HOME, "writer") as e:
        e.sem_wait(free if fixed else made, 1), produce(e, twin), consume(e, twin)


@case("store_conflict")
def two_sites_store_one_tile(p, fixed):
    y, e = tensor(p, "output", 1 + fixed), p.engine([HOME, NEXT], "writer")
    store(e, ring(p, site=[HOME, NEXT]), y, e.x * fixed)


@case("store_conflict")
def state_is_stored_twice_in_a_section(p, fixed):
    cb, state = ring(p), tensor(p, "state")
    with p.section("first"), p.engine(HOME, "writer") as e:
        store(e, cb, state), None if fixed else store(e, cb, state)
    with p.section("second"), p.engine(HOME, "writer") as e:
        store(e, cb, state)


@case("never_stored")
def nobody_stores_an_output_tile(p, fixed):
    store(p.engine(HOME, "writer"), ring(p), tensor(p, "output", 2 - fixed))


@case("tile_out_of_range")
def a_read_runs_off_its_tensor(p, fixed):
    fetch(p.engine(HOME, "reader"), ring(p), tensor(p, "input", 2), 2 - fixed)


def layers(p, fixed, role, first, second):
    cb, shared, done = ring(p, site=[HOME, NEXT]), tensor(p, role), p.semaphore("done")
    with p.section("first"), p.engine(HOME, "writer") as e:
        first(e, cb, shared), tell(e, done, NEXT)
    with p.section("second"), p.engine(NEXT, "reader") as e:
        e.sem_wait(done, 1) if fixed else None
        second(e, cb, shared)


@case("read_before_write", in_every_run=False)
def sections_alone_order_nothing(p, fixed):
    layers(p, fixed, "activation", store, fetch)


@case("stale_state", in_every_run=False)
def a_later_section_sees_the_last_step(p, fixed):
    layers(p, fixed, "state", store, fetch)


@case("stale_state", in_every_run=False)
def an_earlier_section_sees_this_step(p, fixed):
    layers(p, fixed, "state", fetch, store)


@case("gather_out_of_range")
def an_index_bound_is_past_the_table(p, fixed):
    index, cb, e = ring(p, name="index"), ring(p), p.engine(HOME, "reader")
    e.reserve(index), e.fill(index, 11 if fixed else 12), e.push(index), e.wait(index)
    fetch(e, cb, tensor(p, "param", 3), e.index(index, bound=13 - fixed, per_tile=4))
    e.pop(index)


@case("not_scheduled")
def there_is_no_engine(p, fixed):
    p.engine(HOME, "reader") if fixed else None


@case("remote_buffer")
def another_sites_buffer_is_reserved(p, fixed):
    p.engine(HOME, "reader").reserve(ring(p, site=HOME if fixed else NEXT))


@case("target_limit")
def memory_is_one_page_short(p, fixed):
    cb = ring(p, (1464 * 1024 - 105_824) // 64 if fixed else 1464 * 16 + 1)
    ring(p, name="alias", alias=cb), p.engine(HOME, "reader")


@case("target_limit")
def there_are_too_many_buffers(p, fixed):
    [ring(p, name=f"cb{i}") for i in range(33 - fixed)], p.engine(HOME, "reader")


@case("target_limit")
def there_are_too_many_semaphores(p, fixed):
    [p.semaphore(f"s{i}") for i in range(17 - fixed)], p.engine(HOME, "reader")


@case("target_limit")
def an_increment_leaves_the_grid(p, fixed):
    with p.engine((7 - fixed, 7), "writer") as e:
        tell(e, p.semaphore("s"), (e.x + 1, e.y))


@case("unsupported")
def more_parallel_rows_than_a_tile_has(p, fixed):
    with p.engine(HOME, "compute") as e:
        e.acquire(), e.generic(1, rows=5, fold_rows="sum" if fixed else None), e.release()


def fault_of(program, *inputs, **settings):
    with pytest.raises(choreo.Fault) as caught:
        program.run(*inputs, **settings)
    return caught.value


@pytest.mark.parametrize("name", CASES)
def test_check_finds_the_fault_and_its_trace_replays(name):
    program, code = built(name, False), CASES[name][1]
    report = program.check()
    assert (report.verdict, report.findings[0].code) == ("faulty", code), report
    for finding in report.findings:
        assert fault_of(program, replay=finding, dry=True).code == finding.code
        assert finding.where.file == __file__ or code == "not_scheduled"
        assert len(finding.trace) < 80


@pytest.mark.parametrize("name", CASES)
def test_the_fixed_twin_is_proved_and_runs_under_every_scheduler(name):
    program = built(name, True)
    assert program.check().verdict == "proved", program.check()
    assert not program.run(scheduler="all").tensors


@pytest.mark.parametrize("name", [name for name, it in CASES.items() if it[2]])
def test_a_fault_that_no_order_avoids_stops_every_run(name):
    program = built(name, False)
    for scheduler in choreo.SCHEDULERS:
        assert fault_of(program, scheduler=scheduler).code == CASES[name][1]


def test_every_fault_has_a_fixture():
    from tessera._native import lib, text

    by_data = {"missing_input", "trip_out_of_range", "integer_overflow", "division_by_zero"}
    names = {text(lib.tsr_status_name(status)) for status in range(101, 150)} - {"unknown"}
    assert names - {it[1] for it in CASES.values()} == by_data | {"schedulers_disagree"}


def test_a_fault_names_its_site_engine_and_source_line():
    fault = fault_of(built("waits_do_not_add_up", False))
    with open(__file__) as file:
        assert "# the second pop" in file.readlines()[fault.where.line - 1]
    assert (fault.site, fault.engine) == (HOME, "compute")
    assert isinstance(fault, tessera.Refusal) and fault.trace.steps > 0


def test_a_hang_lists_its_cycle_and_a_race_its_two_accesses():
    (hang,) = built("two_engines_wait_for_each_other", False).check().findings
    assert "cycle of 2" in hang.message
    assert ['"back"' in it.message for it in hang.related] == [True, False]
    race = built("the_flag_is_multicast_before_its_data", False).check().findings[0]
    accesses = sorted(it.message.split(" in ")[1].split(",")[0] for it in race.related)
    assert accesses == ["copy", "multicast"]


def test_a_fault_deep_in_a_loop_still_has_a_short_trace_that_replays():
    p = choreo.Program(tile=4)
    cb = ring(p)
    produce(p.engine(HOME, "reader"), cb, 9000), consume(p.engine(HOME, "writer"), cb, 9001)
    (finding,) = p.check().findings
    assert [len(finding.trace), finding.trace[0].count] == [33, 45_000 - 32]
    assert fault_of(p, replay=finding).finding.message == finding.message


def test_a_page_may_be_copied_and_then_multiplied_by_itself():
    p = choreo.Program(tile=4)
    cb, e = ring(p), p.engine(HOME, "compute")
    produce(e, cb), e.wait(cb), e.acquire(), e.copy(cb), e.matmul(cb, cb), e.release(), e.pop(cb)
    assert p.check().verdict == "proved"


def test_a_finding_gives_the_trip_that_fails():
    (finding,) = built("a_trip_of_zero_leaves_the_consumer_waiting", False).check().findings
    assert finding.trips == (0,)


def test_a_buffer_that_is_too_shallow_gets_a_repair():
    for name, pages in (("reserve_3_on_depth_2", 3), ("two_pushes_of_two_on_depth_three", 4)):
        report = built(name, False).check()
        assert (report.findings[0].repair, report.depths) == (
            f'give "cb" {pages} pages',
            {"cb": pages},
        )


def test_a_semaphore_left_off_its_initial_value_is_legal_with_a_note():
    report = built("an_engine_ends_after_an_increment", True).check()
    assert (report.verdict, [it.code for it in report.notes]) == ("proved", ["relaunch_differs"])


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (lambda x: x * 2**62, "integer_overflow"),
        (lambda x: x << x + 60, "integer_overflow"),
        (lambda x: 1 // (x - 3), "division_by_zero"),
        (lambda x: x.flat(x + 13), "gather_out_of_range"),
        (lambda x: x.at(2 - x, 0) * 0.5, "gather_out_of_range"),
        (lambda x: expr.bounded(x, 3), "gather_out_of_range"),
    ],
)
def test_a_body_faults_on_the_data_and_not_on_its_twin(body, code):
    p = choreo.Program(tile=4)
    x, cb = p.tensor("x", (4, 4), "int32", "input"), ring(p)
    with p.engine(HOME, "compute") as e:
        e.reserve(cb), e.read(x, 0, cb), e.read_barrier(), e.push(cb), e.wait(cb)
        e.acquire(), e.generic(body(cb)), e.release(), e.pop(cb)
    assert fault_of(p, {"x": np.full((4, 4), 3)}).code == code
    assert fault_of(p).code == "missing_input"
    assert p.run({"x": np.ones((4, 4), int)}).trace.steps == 9
    assert p.check().verdict == "proved"


@pytest.mark.parametrize("value", [-1, 10, 2.5, np.nan])
def test_a_trip_outside_its_range_is_refused_before_anything_runs(value):
    p = choreo.Program()
    with p.engine(HOME, "reader") as e, e.loop(p.trip(p.tensor("n", 1, "fp32", "input"), 0, 9)):
        e.flush()
    assert (fault_of(p, {"n": [value]}).code, p.run({"n": [9]}).trace.steps) == (
        "trip_out_of_range",
        9,
    )


def test_schedulers_that_leave_different_bits_disagree():
    p = choreo.Program(tile=4)
    cb, y = ring(p), tensor(p, "output", 2)
    for value in (1, 2):
        with p.engine(HOME, "reader") as e:
            e.reserve(cb), e.fill(cb, value), e.push(cb)
    with p.engine(HOME, "writer") as e, e.loop(2) as i:
        e.wait(cb), e.write(cb, y, i), e.write_barrier(), e.pop(cb)
    assert fault_of(p, scheduler="all").code == "schedulers_disagree"
    assert p.check().verdict == "faulty"


def test_an_element_scatter_is_unsupported():
    p = choreo.Program()
    cb = ring(p)
    with pytest.raises(tessera.Refusal, match=r"unsupported.*scatter"):
        p.engine(HOME, "compute").generic(1, acc=cb.at(0, 0))
