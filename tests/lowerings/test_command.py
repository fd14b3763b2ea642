import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

from tessera import Refusal, choreo
from tessera.choreo.picture import picture
from tessera.choreo.timeline import Timeline
from tessera.cli.choreo import app
from tessera.ops import Graph

EXAMPLES = Path(__file__).parents[2] / "examples" / "choreographies"
A, B = np.arange(6).reshape(2, 3), np.arange(12).reshape(3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("p.json", "p.tsr"):
        choreo.matmul(2, 3, 4, "int8").save(name)
    Path("p.py").write_text(
        "from tessera import choreo\nprint('hello')\n"
        "def build():\n    return choreo.matmul(2, 3, 4, 'int8')\n"
    )
    np.save("a.npy", A)
    np.savetxt("b.csv", B, "%d", ",")


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("file", ["p.json", "p.tsr", "p.py"])
def test_each_form_of_a_program_runs(file):
    done = command("run", file, "b.csv", "a=a.npy", "-o", "c.npz", "--scheduler", "all", "--json")
    assert json.loads(done.stdout)["results"][0]["shape"] == [2, 4]
    assert np.array_equal(np.load("c.npz")["c"], A @ B)


@pytest.mark.parametrize("file", ["p.json", "p.tsr", "p.py"])
def test_each_form_of_a_program_is_checked(file):
    done = command("check", file, "--json")
    assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (0, "proved")


def test_a_check_short_of_a_proof_exits_with_1():
    done = command("check", "p.json", "--budget", 3, "--json")
    assert (done.exit_code, json.loads(done.stdout)["verdict"]) == (1, "bounded")


def test_a_check_traces_the_replay_of_its_finding():
    done = command("check", EXAMPLES / "hang.py", "--trace", "h.json")
    assert (done.exit_code, done.stdout.split()[-1]) == (1, "faulty")
    assert Path("h.json").read_text().count('"cat":"fault"') == 3


def test_a_program_past_its_target_is_a_finding():
    Path("far.json").write_text(
        '{"format": "tessera-choreo/1", "engines": [{"kind": "reader", "sites": [[8, 0]]}]}'
    )
    for name in ("run", "check"):
        done = command(name, "far.json", "--json", "--trace", "t.json")
        assert (done.exit_code, json.loads(done.stdout)["findings"][0]["code"]) == (
            1,
            "target_limit",
        )


def test_a_model_is_lowered_to_the_grid():
    g = Graph()
    g.output("y", g.matmul(g.input("x", (2, 3), "int8"), B))
    g.build().save("m.tsr")
    A.astype(np.int8).tofile("a.bin")
    assert command("run", "m.tsr", "a.bin", "--grid", "2x1", "-o", "y.npz").exit_code == 0
    assert np.array_equal(np.load("y.npz")["y"], A @ B)


def test_one_runs_results_give_the_next_its_state():
    Path("position.json").write_text("[41]")
    command("run", EXAMPLES / "cache.py", "-o", "one.npz")
    command("run", EXAMPLES / "cache.py", "one.npz", "position=position.json", "-o", "two.npz")
    assert np.array_equal(np.load("two.npz")["y"], 2 * np.load("one.npz")["y"])


def test_a_hang_exits_with_1_names_the_line_and_is_still_drawn(cli):
    done = cli("choreo", "run", EXAMPLES / "hang.py", "--picture", "h.svg", "--trace", "h.json")
    lines = (EXAMPLES / "hang.py").read_text().splitlines()
    assert done.returncode == 1
    assert f"hang.py:{lines.index('    e.wait(right)') + 1} " in done.stdout
    assert 'of "right"' in "".join(ElementTree.parse("h.svg").getroot().itertext())
    events = json.loads(Path("h.json").read_text())["traceEvents"]
    assert sum(it.get("cat") == "fault" for it in events) == 3


@pytest.mark.parametrize("scheduler", choreo.SCHEDULERS)
def test_a_trace_has_every_step_in_order_and_buffers_within_their_depth(scheduler):
    program = choreo.matmul(128, 512, 128, grid=(2, 2))
    program.save("p.tsr")
    command("run", "p.tsr", "--dry", "--trace", "t.json", "--scheduler", scheduler)
    tracks, levels = defaultdict(list), defaultdict(list)
    for it in json.loads(Path("t.json").read_text())["traceEvents"]:
        if it["ph"] == "X":
            tracks[it["tid"]].append(it)
        elif it["ph"] == "C":
            levels[it["name"]].append(it["args"]["pages"])
    steps = [it for track in tracks.values() for it in track if it["cat"] != "blocked"]
    assert len(steps) == program.run(dry=True).trace.steps
    assert all(a["ts"] + a["dur"] == b["ts"] for it in tracks.values() for a, b in pairwise(it))
    assert max(it["ts"] for it in steps) < len(steps) / 3
    assert [(min(levels[name]), max(levels[name])) for name in ("a", "partial")] == [(0, 2), (0, 1)]


def test_engines_leave_a_barrier_together():
    p, sites = choreo.Program(), choreo.rectangle((0, 0), (2, 0))
    group = p.group("all")
    for site in sites:
        with p.engine(site, "reader") as e, e.loop(3):
            for _ in range(site[0]):
                e.flush()
            e.barrier(group)
    for slices in Timeline("", p.run(events=True).trace).slices.values():
        assert [it.start for it in slices if it.label == "barrier"] == [2, 5, 8]


def test_a_barrier_joins_engines_in_different_sections():
    command("run", EXAMPLES / "cache.py", "--trace", "t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    reader, writer = (it["ts"] for it in events if it["name"] == "barrier")
    assert reader == writer


def test_names_stay_text_in_a_picture():
    p, name = choreo.Program(), "$\\x$ <b>&\x1b"
    with p.engine((0, 0), "reader", name=name) as e:
        e.reserve(p.buffer(name, (0, 0), 1, "int8"))
    drawn = picture(Timeline(name, p.run(events=True).trace), "svg")
    assert "".join(ElementTree.fromstring(drawn).itertext()).count("$\\x$ <b>&?") == 4


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("missing_input", "p.json a.npy"),
        ("input_count", "p.json a.npy b.csv a.npy"),
        ("input_count", "p.json z=a.npy"),
        ("shape_mismatch", "p.json b.csv a.npy"),
        ("invalid_argument", "p.json --dry -o c.npz"),
        ("invalid_argument", "p.json --dry --trace p.json"),
        ("invalid_argument", "p.json --dry --picture p.gif"),
        ("invalid_argument", "p.json --dry --picture p.png --site 7,7"),
        ("invalid_argument", "p.json --dry --scheduler fair"),
        ("budget_exhausted", "p.json --dry --budget 3"),
        ("program_malformed", "b.csv"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(code, arguments):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(Refusal) as refusal:
        command("run", *arguments.split())
    assert refusal.value.code == code
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1", "makes 0 programs"),
        ("\n1 / 0", "bad.py:2: ZeroDivisionError"),
        ("def (", "bad.py:1: SyntaxError"),
        ("from tessera import choreo\nchoreo.Program('gpu')", "bad.py:2: the target is"),
    ],
)
def test_a_python_file_that_builds_no_program_is_refused_with_its_line(text, words):
    Path("bad.py").write_text(text)
    with pytest.raises(Refusal, match=words):
        command("run", "bad.py")
