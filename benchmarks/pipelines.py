"""What the search gains on uneven stages, and how long the largest plans take."""

import argparse
import sys
import time
from typing import Any

import numpy as np

from benchmarks._timing import hardware
from tessera import pipeline

RANKS, CHUNKS, MICROBATCHES, TARGET_SECONDS = 64, 4, 1024, 5.0
# These have a fixed count of chunks.
FIXED = {"gpipe": 1, "1f1b": 1, "zero-bubble": 1, "zbv": 2, "dualpipe-v": 2}


def model(sizes: Any, **others: Any) -> dict[str, Any]:
    """Stages of these sizes, each with the input gradient a little dearer than the weights'."""
    sizes = np.array(sizes, float)
    times = {"forward": sizes, "backward_input": 1.2 * sizes, "backward_weight": 0.8 * sizes}
    return times | others


# Ranks, micro-batches and chunks; then the costs and the limit.
MODELS = {
    "heavy last stage": ((4, 12, 1), model([1, 1, 1, 1.6], memory_limit=4)),
    "heavy first stage": ((4, 12, 1), model([1.6, 1, 1, 1], memory_limit=4)),
    "slow links": ((4, 16, 1), model([1, 1.2, 1, 1.1], communication=0.5, memory_limit=8)),
    "embedding and head": ((4, 12, 2), model([1.5, 1, 1, 1, 1, 1, 1, 2], memory_limit=12)),
    "tight memory": ((4, 12, 2), model([1, 1.3, 0.8, 1, 1.4, 0.9, 1, 1.2], memory_limit=8)),
    "shrinking activations": (
        (4, 16, 2),
        model(np.linspace(1.5, 0.8, 8), activation=[8, 8, 4, 4, 2, 2, 1, 1], memory_limit=64),
    ),
    "every third layer heavy": (
        (8, 24, 3),
        model(np.resize([1, 1, 1.8], 24) + np.arange(24) / 50, communication=0.1, memory_limit=32),
    ),
}


def gains() -> bool:
    print(f"{'model':25}{'p,m,v':9}{'fastest named that fits':32}    best    gain     gap")
    never_worse = True
    for label, (shape, costs) in MODELS.items():
        start, found = time.perf_counter(), pipeline.best(*shape, **costs)
        seconds = time.perf_counter() - start
        fitting = {
            n: t.makespan for n, t in found.named.items() if t.peak_memory <= costs["memory_limit"]
        }
        name = min(fitting, key=fitting.__getitem__)
        never_worse &= found.makespan <= fitting[name]
        print(
            f"{label:25}{','.join(map(str, shape)):9}{name:24}{fitting[name]:8.1f}"
            f"{found.makespan:8.1f}{fitting[name] / found.makespan:7.3f}x{found.gap:8.1%}"
            f"  in {seconds:.1f} s"
        )
    return never_worse


def scale() -> bool:
    print(
        f"{RANKS} ranks, {MICROBATCHES} micro-batches (target {TARGET_SECONDS:g} s); {hardware()}"
    )
    print(f"{'planner':24}{'chunks':>7}{'plan':>8}{'check':>8}{'simulate':>9}{'total':>8}")
    met = True
    for name in pipeline.PLANNERS:
        chunks, marks = FIXED.get(name, CHUNKS), [time.perf_counter()]
        plan = pipeline.plan(name, RANKS, MICROBATCHES, chunks)
        marks.append(time.perf_counter())
        met &= plan.check().verdict == "proved"
        marks.append(time.perf_counter())
        plan.simulate(communication=0.1)
        marks.append(time.perf_counter())
        steps, total = np.diff(marks), marks[-1] - marks[0]
        print(f"{name:24}{chunks:7}{steps[0]:8.2f}{steps[1]:8.2f}{steps[2]:9.2f}{total:8.2f}")
        met &= total <= TARGET_SECONDS
    return met


def main() -> int:
    parts = {"gains": gains, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    passed = [run() for name, run in parts.items() if chosen in (None, name)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
