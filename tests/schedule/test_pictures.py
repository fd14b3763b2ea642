"""A picture lists every finding, and marks its steps wherever they are."""

import runpy
from pathlib import Path

from typer.testing import CliRunner

from tessera.cli.schedule import app
from tessera.schedule import Schedule
from tests.choreo.test_pictures import texts
from tests.test_waivers import HARMLESS, kernel

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "schedules"


def drawn(schedule, target, folder):
    schedule.draw(folder / "s.svg", target)
    return texts((folder / "s.svg").read_bytes())


def test_two_races_far_apart_each_have_both_their_sides(tmp_path):
    s = Schedule("two races")
    early, late = s.region("early", (8, 8), "f16"), s.region("late", (8, 8), "f16")
    for name, warp in (("writer", 0), ("reader", 1)):
        with s.role(name, [warp]) as r:
            r.load(early) if name == "writer" else r.compute(reads=[early])
            with r.loop(100):
                r.sync()
            r.load(late) if name == "writer" else r.compute(reads=[late])
    shown = drawn(s, "sm_90a", tmp_path)
    assert {"1a", "1b", "2a", "2b"} <= set(shown)
    assert sum(" unsynchronised_handoff: " in it for it in shown) == 2
    assert shown.count("sync") < 100


def test_a_cluster_has_its_blocks_its_tensor_memory_and_its_repair(tmp_path):
    build = runpy.run_path(str(EXAMPLES / "blackwell_matmul.py"))["build"]
    document = build().to_dict()
    for trip in document["trips"]:
        trip["high"] = 1
    drain = document["roles"][2]["actions"][1]["actions"]
    drain[:] = [it for it in drain if it.get("side") != "after"]
    shown = drawn(Schedule.from_dict(document), "sm_100a", tmp_path)
    assert {"1a", "1b", "block 1", "empty[0] @0, 1"} <= set(shown)
    assert "Tensor memory: 512 of 512 columns" in shown
    assert any(it.startswith('repair: add tensor_fence("after")') for it in shown)


def test_the_commands_waive_and_say_so(tmp_path):
    kernel().save(file := tmp_path / "s.json")
    given = [str(file), "--target", "portable", *(f"--waive={it}" for it in HARMLESS)]
    for command in ("verify", "lower"):
        assert CliRunner().invoke(app, [command, *given[:-1]]).exit_code == 1
        done = CliRunner().invoke(app, [command, *given])
        assert done.exit_code == 0 and "proved, with 2 waived" in done.stdout
