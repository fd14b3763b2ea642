import itertools
import json
import xml.etree.ElementTree as xml

import pytest

from tessera.pipeline import PLANNERS, plan, read_csv


@pytest.mark.parametrize("name", PLANNERS)
def test_no_rank_is_double_booked_and_no_action_precedes_its_input(name):
    made = plan(name, 3, 7)
    forward = [0.1 * (1 + stage % 4) for stage in range(made.stages)]
    spans = made.simulate(forward, 0.3, 0.7, communication=0.15).spans()
    assert all(a.end <= b.start for a, b in itertools.pairwise(spans) if a.rank == b.rank)
    at = {span.action: span for span in spans}
    for a, b in made.dependencies():
        assert at[a].end + 0.15 * (at[a].rank != at[b].rank) <= at[b].start


def test_figures_are_given_for_each_rank():
    run = plan("1f1b", 2, 2).simulate([1, 2], 1, 1, communication=0.5, activation=[10, 30])
    assert (run.makespan, run.peak_activations, run.peak_memory) == (12, 2, 30)
    assert run.per_rank == ((6, 6, 0.5, 2, 20), (8, 4, 4 / 12, 1, 30))
    assert run.bubble == pytest.approx(10 / 24)


def test_the_terminal_shows_each_action_in_its_time():
    assert plan("1f1b", 2, 2).simulate().text(34).splitlines()[1:3] == [
        "rank 0 F0 F1 ......B0    ...B1    ",
        "rank 1 ...F0 B0    F1 B1    ......",
    ]


@pytest.mark.parametrize("count", [8, 300])
def test_a_long_timeline_wraps_or_is_squeezed_to_the_width(count):
    lines = plan("zbv", 4, count).simulate().text(80).splitlines()
    rows = [line for line in lines if line.startswith("rank")]
    assert max(map(len, rows)) <= 80
    assert len(rows) == (12 if count == 8 else 4)


def test_a_trace_has_a_slice_for_each_action_and_follows_memory(tmp_path):
    run = plan("zero-bubble", 2, 3).simulate(activation=5)
    run.save(tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = [(it["pid"] - 1, it["name"], it["ts"], it["dur"]) for it in events if it["ph"] == "X"]
    assert slices == [(it.rank, str(it.action), 1000 * it.start, 1000) for it in run.spans()]
    assert max(it["args"]["memory"] for it in events if it["ph"] == "C") == run.peak_memory


def test_pictures_show_the_actions_and_keep_a_files_name_as_text(tmp_path):
    image = pytest.importorskip("matplotlib.image")
    path = tmp_path / "<b>&$x^$\x1b[2J.csv"
    plan("1f1b", 2, 3).write_csv(path)
    run = read_csv(path).simulate()
    assert "\x1b" not in run.text()
    run.save(tmp_path / "t.svg")
    assert "<b>&$x^$?[2J.csv: makespan 12" in "".join(
        xml.parse(tmp_path / "t.svg").getroot().itertext()
    )
    for shown in (run, plan("gpipe", 4, 2600).simulate()):
        shown.save(tmp_path / "t.png")
        red, _, blue = image.imread(tmp_path / "t.png")[..., :3].T
        backward, forward = (red > blue + 0.3).sum(), (blue > red + 0.3).sum()
        assert backward / forward == pytest.approx(2, abs=0.15)
