"""Sends that wait, forward-only schedules, and waivers."""

import json

import pytest

from conformance.pipeline import oracle
from conformance.pipeline.answers import EXPORTED, read, sealed, written
from conformance.pipeline.vectors import UNBUFFERED
from tessera.pipeline import best, load, plan

CROSSED = UNBUFFERED["sends_that_cross"][1]


def codes(findings):
    return [it.code for it in findings]


def test_sends_that_cross_name_each_other_and_the_receive_to_move():
    (finding,) = read(CROSSED).check().findings
    assert "0SEND_F1 -> 1RECV_F1 -> 1SEND_B0 -> 0RECV_B0" in finding.message
    assert finding.repair == "move 1RECV_F1 before 1SEND_B0"
    assert read(CROSSED).check(buffered=True).verdict == "proved"
    assert read(CROSSED).simulate().makespan == 9


def test_a_hang_that_no_buffer_mends_is_not_blamed_on_sends():
    text = "0RECV_B0,0F0,0SEND_F0,0B0,0REDUCE_GRAD\n1RECV_F0,1F0,1B0,1SEND_B0,1REDUCE_GRAD\n"
    (finding,) = read(text).check().findings
    assert finding.message.startswith("the ranks hang")


@pytest.mark.parametrize("name", [*EXPORTED, "best"])
def test_derived_messages_finish_where_sends_wait(name):
    for ranks, count in ((2, 5), (3, 4), (5, 7)):
        made = best(ranks, count, 2, trials=5).plan if name == "best" else plan(name, ranks, count)
        assert made.in_form(communication=True).check().verdict == "proved"
        assert oracle.fault(written(made, True), count) is None


def test_a_forward_only_schedule_is_proved_timed_lowered_and_sealed():
    forwards = read("0F0,0F1,0F2,2F0,2F1,2F2\n1F0,1F1,1F2\n")
    assert forwards.check().verdict == "proved" and "forward only" in forwards.check().scope
    run = forwards.simulate(activation=[3, 5, 4])
    assert (run.makespan, run.peak_activations, run.peak_memory) == (6, 1, 5)
    lowered = read(written(forwards, True))
    assert "REDUCE" not in written(lowered) and "2RECV_F2" in written(lowered)
    assert (lowered.check().verdict, lowered.check().notes) == ("proved", [])
    assert load(sealed(lowered)).check().verdict == "proved"
    assert codes(read("0F0,2F0,0F1,2F1\n1F1,1F0\n").check().findings) == ["deadlock"]
    assert codes(read("0F0,0REDUCE_GRAD").check().notes) == ["needless_reduce_grad"]


def test_a_waived_reduction_hides_no_hang():
    unreduced = CROSSED.replace(",1REDUCE_GRAD", "")
    assert codes(read(unreduced).check(waive="missing_reduce_grad").findings) == ["deadlock"]
    report = read(unreduced).check(buffered=True, waive="missing_reduce_grad@schedule.csv:2")
    assert (report.verdict, codes(report.waived)) == ("proved", ["missing_reduce_grad"])


@pytest.mark.parametrize(
    ("text", "code"), [(CROSSED, "deadlock"), ("0F0,0B0\n1F0\n", "missing_action")]
)
def test_a_waived_finding_that_stops_a_rank_is_not_proved(text, code):
    assert read(text).check(waive=code).verdict == "bounded"


def test_waiving_every_finding_that_is_listed_shows_the_next():
    flood = read(",".join(f"0F{it}" for it in reversed(range(23))))
    places = [f"last_stage_order@schedule.csv:1:{it.where.column}" for it in flood.check().findings]
    assert (len(places), len(flood.check(waive=places).findings)) == (20, 2)
    assert flood.check(waive="last_stage_order").verdict == "proved"


def test_the_flags_choose_the_model_and_waive(cli, tmp_path):
    (tmp_path / "s.csv").write_text(CROSSED.replace(",1REDUCE_GRAD", ""))
    waiver = "--waive", "missing_reduce_grad"
    assert cli("pipeline", "simulate", "s.csv", *waiver).returncode == 1
    done = cli("pipeline", "check", "s.csv", *waiver, "--buffered", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], len(report["waived"])) == (0, "proved", 1)
