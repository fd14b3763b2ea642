"""No check passes by skipping: a job names what it may lack, and anything else fails it."""

import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from conformance._skips import EXPECTED
from conformance._subjects import ROOT

TESTS = {
    "test_module.py": 'pytest.importorskip("lost_module.part")',
    "test_whole.py": 'pytest.skip("lost_board: it is unplugged", allow_module_level=True)',
    "test_each.py": """
def test_import():
    pytest.importorskip("lost_peer")

@pytest.mark.skipif(True, reason="lost-tool: not on the PATH")
def test_mark():
    pass

def test_fixture(corpus):
    pass

def test_no_name():
    pytest.skip("just because")

@pytest.mark.xfail
def test_known_to_fail():
    raise ValueError

def test_sound():
    pass
""",
}
NAMES = {"lost_module", "lost_board", "lost_peer", "lost-tool", "corpus", "unnamed", "xfail"}


@pytest.mark.parametrize(
    ("expected", "workers", "refused"),
    [
        (None, 0, set()),
        ("lost* corpus unnamed xfail", 0, set()),
        ("lost* corpus unnamed", 0, {"xfail"}),
        ("lost_peer corpus", 0, NAMES - {"lost_peer", "corpus"}),
        ("", 1, NAMES),
    ],
)
def test_pytest_fails_on_each_skip_that_is_not_listed(tmp_path, expected, workers, refused):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    for name, text in TESTS.items():
        (tmp_path / name).write_text(f"import pytest\n{text}\n")
    variables = os.environ | {"PYTHONPATH": str(ROOT), "TESSERA_CORPUS": None, EXPECTED: expected}
    options = [f"-n{workers}", "--continue-on-collection-errors"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env={name: it for name, it in variables.items() if it is not None},
        capture_output=True,
        text=True,
    )
    assert set(re.findall(r'does not list "(\S+)"', done.stdout)) == refused
    assert done.returncode == (1 if refused else 0), done.stdout
    assert "1 passed" in done.stdout


PARTIAL = """
from conformance import Skip

def generate(dice, profile):
    return {}

def check(case):
    return []

def gaps():
    return [Skip("isa:abacus", "no abacus"), Skip("old-peer", "no old peer")]
"""
ONE_CASE = "differential --cases 1 --workers 1 --lane"


@pytest.mark.parametrize(
    ("arguments", "expected", "refused"),
    [
        (f"{ONE_CASE} toy --lane absent", None, set()),
        (f"{ONE_CASE} toy --lane absent --require-coverage", None, {"old-peer", "lost_peer"}),
        (f"{ONE_CASE} toy --lane absent --require-coverage", "isa:* *peer", set()),
        (f"{ONE_CASE} toy --lane absent", "old-peer", {"isa:abacus", "lost_peer"}),
        ("vectors absent", "", {"lost_peer"}),
        ("refusals absent", "", {"lost_peer"}),
        ("refusals absent", "lost_peer", set()),
        ("refusals container", "", {"sources"}),
        ("refusals ops", "sources", {"heavy"}),
    ],
)
def test_a_command_fails_on_each_skip_that_is_not_listed(
    command, tmp_path, arguments, expected, refused
):
    (tmp_path / "conformance/toy").mkdir()
    (tmp_path / "conformance/toy/lane.py").write_text(PARTIAL)
    for stem in ("lane", "vectors", "refusals"):
        (tmp_path / f"conformance/toy/{stem}_absent.py").write_text("import lost_peer\n")
    done = command(f"{arguments} --json j --junit x", expected)
    assert set(re.findall(r'does not list "(\S+)"', done.stdout)) == refused
    assert done.returncode == (1 if refused else 0)
    assert json.loads((tmp_path / "j").read_text())["passed"] == (not refused)
    assert bool(ElementTree.parse(tmp_path / "x").findall(".//failure")) == bool(refused)


def test_a_tape_leaves_out_no_subject_unless_that_is_expected(command, tmp_path):
    (tmp_path / "conformance/ops/vectors_absent.py").write_text("import lost_peer\n")
    done = command("tape t", expected="")
    assert done.returncode == 1
    assert "FAILED vectors/absent: not installed: lost_peer" in done.stdout
    assert not (tmp_path / "t").exists()


def test_a_fixture_that_needs_an_absent_extra_is_a_skip_of_that_name(command):
    done = command("refusals schedules", expected="sources", without=("matplotlib",))
    assert re.findall(r'FAILED.* "(\S+)"\n', done.stdout) == ["matplotlib"]


def test_coverage_is_not_met_without_the_judge_of_uint8(command):
    pytest.importorskip("tflite_micro")
    pytest.importorskip("ai_edge_litert")
    done = command(f"{ONE_CASE} tflite --require-coverage", TESSERA_LITERT_PYTHON=None)
    assert 'does not list "litert-1.2.0"' in done.stdout


@pytest.mark.parametrize(("name", "peer"), [("tflite", "tflite_micro"), ("tosa", "tosa_tools")])
def test_stored_vectors_run_without_the_peer_that_wrote_them(command, tmp_path, name, peer):
    pytest.importorskip("tflite")
    stored, without = f"conformance/{name}_models/{name}.jsonl", (peer, "ai_edge_litert")
    assert command(f"vectors {name} --json j", peer, without).returncode == 0
    (suite,) = json.loads((tmp_path / "j").read_text())["suites"]
    count = len((tmp_path / stored).read_text().splitlines())
    assert (suite["cases"], suite["missing"]) == (count, [peer])

    writing = command(f"vectors {name} --write", None, without)
    assert writing.returncode == 2
    assert f"not installed: {peer}" in writing.stderr

    vector = json.loads((tmp_path / stored).read_text().splitlines()[0])
    wanted = vector["case"]["wanted"][0]
    (wanted[0] if name == "tflite" else wanted)["values"][0] ^= 1
    (tmp_path / "wrong.jsonl").write_text(json.dumps(vector))
    wrong = command("replay wrong.jsonl", None, without)
    assert wrong.returncode == 1
    assert "out0[0" in wrong.stdout
