"""Exported schedules on PyTorch's own runtime: two gloo processes over loopback."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from conformance.pipeline.answers import EXPORTED
from tessera.pipeline import best, plan

ROOT = Path(__file__).resolve().parents[2]

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch: not installed"),
]


def test_exported_schedules_give_the_unpipelined_gradients(tmp_path):
    # PyTorch's planners refuse 1F1B at 1, DualPipeV below 4, and interleaving at 5.
    plans = {f"{name}_{count}": plan(name, 2, count) for name in EXPORTED for count in (1, 3, 5)}
    plans["three_chunks"] = plan("interleaved-zero-bubble", 2, 7, 3)
    for placement in ([0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 1, 0, 0, 1]):
        forward, chunks = range(1, len(placement) + 1), len(placement) // 2
        found = best(2, 5, chunks, forward=forward, memory_limit=4, placement=placement, trials=50)
        plans[f"best_{''.join(map(str, placement))}"] = found.plan
    paths = []
    for name, made in plans.items():
        for communication in (False, True):
            paths.append(tmp_path / f"{name}_{communication}.csv")
            made.write_csv(paths[-1], communication=communication)
    done = subprocess.run(
        [sys.executable, ROOT / "examples/pipeline/train.py", *paths],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("gradients match") == len(paths)
