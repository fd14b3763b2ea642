"""A Dask worker runs cases on several threads of one process, and none may disturb another."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance import _store, _subjects
from conformance._workers import Batch, run_batch

THREADS = 4


def side_by_side(function, items):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, items))


@pytest.mark.parametrize("name", _subjects.names("lanes"))
def test_a_lane_gives_on_threads_what_it_gives_alone(name):
    if skip := _subjects.obstacle("lanes", name):
        pytest.skip(f"{skip.name}: {skip}")
    profile = getattr(_subjects.module("lanes", name), "PROFILES", ["any"])[0]
    batches = [Batch(name, profile, 11, range(at, at + 2)) for at in range(0, 2 * THREADS, 2)]
    shared = sys.stdout, logging.root.manager.disable
    together = side_by_side(run_batch, batches)
    assert (sys.stdout, logging.root.manager.disable) == shared
    assert [tally.failed for tally in together] == [{}] * THREADS
    assert [it.covered for it in together] == [run_batch(batch).covered for batch in batches]


@pytest.fixture
def judge():
    """Gives TFLite Micro's answer to the n-th of a few models, as text."""
    pytest.importorskip("tflite_micro")
    from conformance.tflite_models import FAMILIES, oracles

    family = next(it for it in FAMILIES if str(it) == "MUL-int8")
    samples = [family.case(seed) for seed in range(THREADS)]
    return lambda n: _store.dumps(oracles.micro(samples[n].model, samples[n].steps))


def test_each_thread_gets_the_answer_to_its_own_request(judge):
    alone = [judge(n) for n in range(THREADS)]
    assert len(set(alone)) == THREADS
    assert side_by_side(judge, [*range(THREADS)] * 50) == alone * 50


def test_an_answer_that_nobody_waited_for_reaches_no_later_request(judge, monkeypatch):
    def interrupted(pipe):
        raise InterruptedError

    wanted = judge(0)
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr("pickle.load", interrupted)
        judge(1)
    assert judge(0) == wanted


def test_threads_that_write_one_file_each_write_it_whole(tmp_path):
    texts = [bytes([n]) * 10_000 for n in range(100)]
    side_by_side(lambda text: _store.replace(tmp_path / "report", text), texts)
    assert [path.read_bytes() in texts for path in tmp_path.iterdir()] == [True]


HANGS = """
import threading
from conformance._workers import Watchdog

watchdog = Watchdog(0.5)

def quick_cases():
    while True:
        with watchdog.watching():
            pass

def hanging_case():
    with watchdog.watching():
        threading.Thread(target=quick_cases, daemon=True).start()
        threading.Event().wait()

hanging_case()
"""


def test_other_threads_cases_do_not_call_off_the_watch_on_a_hung_one():
    command = [sys.executable, "-c", HANGS]
    done = subprocess.run(command, cwd=_subjects.ROOT, capture_output=True, text=True, timeout=200)
    assert done.returncode == 1
    assert "hanging_case" in done.stderr
