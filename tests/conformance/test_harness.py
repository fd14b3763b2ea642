"""The harness itself: each of its checks can fail, and says how to get back to the failure."""

import dataclasses
import json
import os
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import tessera
from conformance import (
    Dice,
    Mismatch,
    Skip,
    _differential,
    _fixtures,
    _goldens,
    _store,
    same,
)
from conformance._outcome import Reports
from conformance._workers import Batch, Cluster, run_batch
from conformance.ops import answers, shrinking
from conformance.ops import refusals_container as container
from conformance.strided import lane as strided_lane
from conformance.strided import vectors as strided

TOY = """
import os
from conformance import same

def generate(dice, profile):
    return {"index": dice.index, "x": dice.array([6], "int8")}

def check(case):
    if case["index"] == 9:
        os.abort()
    same("<x>", case["index"] == 4 and len(case["x"]) > 1, False)
    return ["seen"]

def shrink(case):
    if case["index"] == 4:
        yield {**case, "x": case["x"][1:]}

def required():
    return ["seen", "unseen"]
"""


@pytest.fixture
def command(command, tmp_path):
    """The copy of the harness has two more lanes."""
    (tmp_path / "conformance/toy").mkdir()
    (tmp_path / "conformance/toy/lane.py").write_text(TOY)
    (tmp_path / "conformance/toy/lane_absent.py").write_text("import no_such_peer\n")
    return command


def test_failures_and_crashes_are_shrunk_saved_and_replayable(command, tmp_path):
    lanes = "--lane toy --lane absent --workers 1"
    done = command(
        f"differential {lanes} --seed 3 --cases 10 --require-coverage --json j --junit x",
        expected="no_such_peer",
    )
    assert done.returncode == 1
    assert "replay --lane toy --seed 3 --case 4" in done.stdout
    toy, absent = json.loads((tmp_path / "j").read_text())["suites"]
    assert (toy["cases"], toy["covered"], toy["unreached"]) == (10, {"seen": 8}, ["unseen"])
    assert sorted(f["name"] for f in toy["failures"]) == [
        "toy case 4",
        "toy case 9",
        "toy coverage",
    ]
    assert absent["skipped"] == "not installed: no_such_peer"
    junit = ElementTree.parse(tmp_path / "x")
    assert (len(junit.findall(".//failure")), len(junit.findall(".//skipped"))) == (3, 1)

    saved = tmp_path / "build/failures/toy-any-3-4.jsonl"
    assert _store.sealed(saved)
    assert len(_store.read(saved)[0][1].case["x"]) == 2
    assert command(f"replay {saved}").returncode == 1
    assert command("replay --lane toy --seed 3 --case 5").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("differential --duration soon", "90s, 10m or 1h"),
        ("differential --lane nope", "it has absent"),
        ("replay conformance/__init__.py", "line 1, is no vector"),
        ("falsify", "falsify needs the sources"),
        ("native asan", "native asan needs the sources"),
        ("fuzz", "fuzz needs the sources"),
    ],
)
def test_bad_input_is_named(command, arguments, words):
    done = command(arguments)
    assert done.returncode == 2
    assert words in done.stderr


def test_two_subjects_may_not_give_one_name(command, tmp_path):
    (tmp_path / "conformance/toy/lane_ops.py").write_text(TOY)
    done = command("differential")
    assert done.returncode == 2
    assert "are both lanes/ops" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    ["vectors pipeline", "refusals abi", "differential --lane ops --cases 2 --seed 1 --workers 1"],
)
def test_the_harness_runs_without_the_sources(command, tmp_path, arguments):
    assert command(f"{arguments} --json j", expected="sources isa:*").returncode == 0
    for suite in json.loads((tmp_path / "j").read_text())["suites"]:
        assert suite["cases"]
        assert suite["missing"] in (["sources"], ["isa:other"])


def test_a_worker_that_lacks_a_peer_says_so(monkeypatch):
    monkeypatch.setattr(strided_lane, "skip", lambda: Skip("peer", "no peer"), raising=False)
    with pytest.raises(_store.BadInput, match="a worker cannot run the lane strided: no peer"):
        run_batch(Batch("strided", "any", 1, range(1)))


def test_a_lost_dask_worker_loses_no_case():
    distributed = pytest.importorskip("distributed")
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs=loopback,
        silence_logs=60,
    ) as cluster:
        pool, sent = Cluster(cluster.scheduler_address), []
        victim, submit = cluster.workers[0].pid, pool.submit

        def submit_and_kill(*arguments):
            sent.append(submit(*arguments))
            if len(sent) == 3:  # both workers hold a batch
                os.kill(victim, 9)
            return sent[-1]

        pool.submit = submit_and_kill
        streams = _differential.streams_of(["strided"], ())
        plan = _differential.RunPlan(seed=2, cases=30)
        (suite,) = _differential.Differential(plan, streams, pool).run(Reports())
    assert len(sent) >= 3
    assert (suite.cases, suite.failures) == (30, [])
    assert suite.covered == run_batch(Batch("strided", "any", 2, range(30))).covered


@pytest.fixture
def goldens(tmp_path, monkeypatch):
    """Checks the tiler's vectors in a folder of their own, and gives the complaints."""
    pytest.importorskip("ml_dtypes")
    monkeypatch.setattr(_goldens, "path_of", lambda name: tmp_path / "strided.jsonl")
    return lambda **how: [f.message for f in _goldens.check("strided", **how).failures]


def test_an_edited_vector_fails_its_sidecar_and_then_its_regeneration(goldens, tmp_path):
    assert goldens(write=True) == []
    path = tmp_path / "strided.jsonl"
    edited = path.read_bytes().replace(b'"name":"reverse"', b'"name":"esrever"')
    path.write_bytes(edited)
    assert "sidecar" in goldens()[0]
    _store.write(path, edited)
    assert goldens() == ["the oracle no longer gives the stored bytes"]


def test_a_rule_without_a_vector_fails(goldens, monkeypatch):
    kept = [vector for vector in strided.build() if "COPY-3" not in vector.rules]
    monkeypatch.setattr(strided, "build", lambda: kept)
    assert goldens(write=True) == ["no vector holds this rule"]


def test_a_refusal_without_a_fixture_fails_and_so_does_another_code(monkeypatch):
    fixtures = [fixture for fixture in container.build() if fixture.name != "padding"]
    fixtures[0] = dataclasses.replace(fixtures[0], code="truncated")
    monkeypatch.setattr(container, "build", lambda: fixtures)
    first, second = (failure.message for failure in _fixtures.check("container").failures)
    assert first == "got no refusal, want truncated"
    assert "the padding before section" in second


def test_a_source_that_has_moved_is_missed(monkeypatch):
    monkeypatch.setattr(container, "SOURCES", ("tessera/moved.py",))
    assert [it.message for it in _fixtures.check("container").failures] == [
        "SOURCES names no such file"
    ]


def test_a_graph_shrinks_to_the_operator_at_fault(monkeypatch):
    """A Tessera that refuses every conv stands in for a faulty one."""

    def load(file, threads, kernels):
        model = tessera.load(file, threads, kernels)
        if any(node.op == "conv" for node in model.nodes):
            raise tessera.Refusal("unsupported", "conv")
        return model

    def fails(case):
        try:
            list(answers.check(case))
        except Mismatch:
            return True
        return False

    faulty = SimpleNamespace(load=load, Refusal=tessera.Refusal, kernel_sets=lambda: ["reference"])
    monkeypatch.setattr(answers, "tessera", faulty)
    drawn = map(Batch("ops", "acc32", 1, range(0)).case, range(100))
    case = next(case for case in drawn if len(case["graph"]["nodes"]) > 12 and fails(case))
    while smaller := next(filter(fails, shrinking.shrink(case)), None):
        case = smaller
    assert [n["op"] for n in case["graph"]["nodes"] if n["operands"]] == ["conv"]


def test_arrays_differ_by_any_bit():
    with pytest.raises(Mismatch, match=r"y\[1,0\]: got -0.0, want 0.0"):
        same("y", np.float32([[1], [-0.0]]), np.float32([[1], [0.0]]))
    with pytest.raises(Mismatch, match="got uint8"):
        same("y", np.uint8([1]), np.int8([1]))
    same("y", np.float32([np.nan]), np.float32([np.nan]))


def test_dice_reach_both_bounds_and_never_pass_them():
    for dtype, low, high in ("int64", -(2**63), 2**63 - 1), ("uint8", 3, 9), ("int32", -7, -5):
        values = np.concatenate([Dice("", i).array([50], dtype, low, high) for i in range(9)])
        assert (values.min(), values.max()) == (low, high)
