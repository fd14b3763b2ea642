"""Pointers, semaphores, data and runaway kernels: the cases of kernels/cases.cpp."""

from pathlib import Path

import numpy as np
import pytest

from tessera import Refusal, choreo

CASES = Path(__file__).parent / "kernels/cases.cpp"
ROW = [(0, 0), (1, 0), (2, 0)]
SHARDED = [1, 64, 1, 2, 4, 2, 0x0200_0100]  # four pages on the row's last two cores
LATE_RESET, FLUSH, IN_BUFFER = 1, 4, 8


@pytest.fixture
def row(at):
    """Starts a launch. Its `play` puts a case on each core of the row, as (mark, arguments...)."""

    def start(target="wormhole", **limits):
        launch = choreo.Launch(target, **limits)
        launch.buffer(0, ROW, pages=2, page_bytes=64)
        launch.semaphore(ROW, name="ready"), launch.semaphore(ROW, name="valid")

        def play(*cases):
            given = {ROW[n]: [at[mark][1], *rest] for n, (mark, *rest) in enumerate(cases)}
            launch.kernel(CASES, list(given), "reader", SHARDED, given)
            return launch

        launch.play = play
        return launch

    return start


def multicast(launch, how):
    y = launch.tensor("y", 6, 64, "output")
    return launch.play(("sender", how), *[("receiver", how, y)] * 2)


@pytest.mark.parametrize("where", [0, IN_BUFFER])
def test_plain_stores_and_a_polling_loop_make_a_handshake(row, where):
    launch = multicast(row(), where)
    assert launch.check().verdict == "proved"
    assert launch.run().outputs["y"][:, 0].tolist() == [0, 0, 1, 1, 2, 2]
    assert multicast(row(), where | LATE_RESET).check().findings[0].code == "deadlock"


def test_blackhole_needs_a_flush_before_the_flag(row, at, places):
    finding = multicast(row("blackhole"), 0).check().findings[0]
    assert finding.code == "data_race" and at["multicast"] in places(finding)
    assert multicast(row("blackhole"), FLUSH).check().verdict == "proved"


def test_a_polling_loop_waits_for_what_its_condition_says(row, at):
    assert row().play(("poller", 0), ("teller", 2)).check().verdict == "proved"
    (passed,) = row().play(("poller", 0), ("teller", 3)).check().findings
    assert (passed.code, passed.where.line) == ("semaphore_protocol", at["polls"][1])
    assert row().play(("poller", 1), ("teller", 3)).check().verdict == "proved"
    assert row().play(("poller", 1), ("teller", 1)).check().findings[0].code == "deadlock"
    assert row().play(("poller", 2), ("teller", 3)).check().verdict == "proved"


def test_a_load_of_a_semaphore_is_proved_only_if_it_has_one_value(row, at):
    assert row().play(("loader", 1), ("teller", 1)).check().verdict == "proved"
    report = row().play(("loader", 0), ("teller", 1)).check()
    assert report.verdict == "bounded" and f"cases.cpp:{at['loads'][1]} loads" in report.scope


def test_a_local_update_can_lose_a_remote_one(row, at):
    assert row().play(("updater", 0)).check().verdict == "proved"
    (finding,) = row().play(("updater", 0), ("teller", 1)).check().findings
    assert (finding.code, finding.where.line) == ("semaphore_protocol", at["updates"][1])


def test_a_hang_has_its_cycle(row, at):
    (finding,) = row().play(("cycle", 1), ("cycle", 2), ("cycle", 0)).check().findings
    assert finding.code == "deadlock" and "a cycle of 3" in finding.message
    assert [it.where.line for it in finding.related] == [at["cycle_waits"][1]] * 3


def steered(launch, how, data=None):
    x, y = launch.tensor("x", 2, 64, data=data), launch.tensor("y", 1, 64, "output")
    return launch.play(("steered", how, x, y))


@pytest.mark.parametrize(("how", "mark"), [(0, "branches"), (1, "indexes"), (4, "looks_up")])
def test_a_branch_or_an_address_that_data_decides_is_never_proved(row, at, places, how, mark):
    report = steered(row(), how).check()
    (note,) = report.notes
    assert (report.verdict, note.code) == ("bounded", "depends_on_data")
    assert at[mark] in places(note) and "all zeros" in report.scope
    assert steered(row(), how).check(waive="depends_on_data").verdict == "bounded"


def test_data_that_is_given_or_only_moved_is_named_in_the_proof(row, at):
    given = steered(row(), 1, [1] * 32).check()
    assert given.verdict == "proved" and "for the given data of x" in given.scope
    moved = steered(row(), 2).check()
    assert moved.verdict == "proved" and f":{at['copies'][1]} is taken to steer" in moved.scope


def test_a_run_follows_its_own_data(row):
    x = np.arange(1, 33, dtype=np.uint32)
    assert steered(row(), 1).run({"x": x}).outputs["y"].view(np.uint32)[0, 0] == 17
    assert steered(row(), 2).run({"x": x}).outputs["y"].view(np.uint32)[0, 0] == 3


@pytest.mark.parametrize(("how", "mark"), [(0, "pointer"), (1, "fill"), (2, "struct"), (3, None)])
def test_every_kind_of_access_through_a_pointer_is_seen(row, at, places, how, mark):
    launch = row()
    report = launch.play(("early_load", how, launch.tensor("x", 2, 64))).check()
    want = [("data_race", {at[mark], at["in_flight"]})] if mark else []
    assert [(it.code, places(it)) for it in report.findings] == want


def test_each_core_has_its_own_globals(row):
    assert row().play(*[("globals", 0)] * 3).check().verdict == "proved"


@pytest.mark.parametrize(
    ("how", "code", "words"),
    [
        (0, "tile_out_of_range", "is in no buffer"),
        (1, "tile_out_of_range", 'reads page 2 of "x", which has 2'),
        (2, "remote_buffer", "uses the buffer 5"),
        (3, "remote_buffer", "uses the semaphore 9"),
        (5, "remote_buffer", 'uses "ready" on the core (7, 0)'),
        (7, "buffer_overflow", "counts -1 pages"),
    ],
)
def test_what_the_launch_lacks_is_a_finding(row, how, code, words):
    launch = row()
    (finding,) = launch.play(("stray", how, launch.tensor("x", 2, 64))).check().findings
    assert finding.code == code and words in finding.message and finding.where.line
    assert launch.check(waive=code).verdict == "bounded"
    with pytest.raises(choreo.Fault, match=code):
        launch.program()


def test_what_is_not_modelled_is_never_proved(row, at):
    report = row().play(("stray", 4)).check()
    assert report.verdict == "bounded"
    assert f"cases.cpp:{at['trid'][1]} uses a barrier for one transaction id" in report.scope


@pytest.mark.parametrize(
    ("how", "code", "mark"),
    [
        (0, "kernel_crashed", "null"),
        (2, "limit_exceeded", "endless"),
        (3, "limit_exceeded", "greedy"),
        (4, "invalid_argument", "no_argument"),
        (5, "kernel_crashed", "recursion"),
    ],
)
def test_a_kernel_that_runs_wild_is_refused_at_its_line(row, at, how, code, mark):
    with pytest.raises(Refusal) as refusal:
        row(seconds=0.2, max_memory=1 << 30).play(("wild", how)).check()
    assert refusal.value.code == code and "{}:{}".format(*at[mark]) in refusal.value.message


@pytest.mark.parametrize(("how", "codes"), [(0, []), (1, ["data_race"]), (2, ["data_race"])])
def test_a_global_buffer_needs_its_reserve_and_the_right_flush(row, how, codes):
    launch = row()
    y, ring = launch.tensor("y", 8, 64, "output"), launch.global_buffer(31, ROW[0], ROW[1:], 2, 64)
    report = launch.play(("remote_sender", how), *[("remote_receiver", ring, y)] * 2).check()
    assert [it.code for it in report.findings][:1] == codes and report.complete


def test_a_global_buffer_that_the_launch_lacks_still_shows_its_source(row):
    assert row().play(("remote_sender", 0)).check().verdict == "bounded"
    assert row().play(("remote_sender", 2)).check().findings[0].code == "data_race"


def test_a_sharded_tensor_is_found_by_its_accessor(row):
    launch, data = row(), np.arange(256, dtype=np.uint8).reshape(4, 64)
    x, y = launch.tensor("x", 4, 64, cores=ROW[1:]), launch.tensor("y", 4, 64, "output")
    assert launch.accessor_args(x) == SHARDED
    assert launch.play(("gatherer", 0, x, y)).check().verdict == "proved"
    for runner in (launch, launch.program()):
        assert (runner.run({"x": data}).outputs["y"] == data).all()


@pytest.mark.parametrize("mark", ["tokens", "pointers"])
def test_a_ring_may_carry_only_tokens_or_only_pointers(row, mark):
    assert row().play((mark, 0)).check().verdict == "proved"


def test_a_loop_that_polls_a_ring_is_a_wait(row):
    assert row().play(("ring_poller", 0)).check().findings[0].code == "deadlock"
    assert row().play(("ring_poller", 1)).check().verdict == "bounded"


@pytest.mark.parametrize("how", [3, 4])
def test_a_poll_may_be_narrow_or_pause(row, how):
    assert row().play(("poller", how), ("teller", 3)).check().verdict == "proved"
    assert row().play(("poller", how), ("teller", 1)).check().findings[0].code == "deadlock"


def test_a_poll_that_counts_its_turns_is_a_doubt(row, at):
    report = row().play(("poller", 5), ("teller", 3)).check()
    assert report.verdict == "bounded" and f":{at['counts'][1]} uses a poll" in report.scope


def test_a_pop_of_what_nothing_pushed_is_a_fault(row):
    assert row().play(("stray", 6)).check().findings[0].code == "pop_before_wait"


def test_corners_in_the_other_nocs_order_are_named(row):
    assert "in the wrong order for their NoC" in row().play(("stray", 8)).check().scope
    assert "wrong order" not in multicast(row(), 0).check().scope


def test_a_poll_may_compare_a_difference(row):
    assert row().play(("poller", 6), ("teller", 8)).check().verdict == "proved"
    assert row().play(("poller", 6), ("teller", 6)).check().findings[0].code == "deadlock"


def test_a_scatter_is_not_blamed_for_indices_that_were_made_up(row):
    assert steered(row(), 3).check().verdict == "bounded"
    assert steered(row(), 3, [0] * 32).check().findings[0].code == "store_conflict"
