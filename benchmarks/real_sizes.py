"""Proofs at the sizes of real kernels, each in a fresh process: python -m benchmarks.real_sizes."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks._timing import hardware
from benchmarks.choreo import stream, verdict
from tessera import choreo
from tessera.schedule import Schedule

STAGES = 4


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the process's peak, with Python's own


def persistent_ring() -> Any:
    """A loader and a warpgroup share four stages, across tiles."""
    s = Schedule("persistent")
    tiles, steps = s.trip("tiles", 1, 16), s.trip("steps", 1, 128)
    a, b = (s.region(name, (64, 64), "f16", STAGES, align=128) for name in "ab")
    total = s.region("total", (64, 64), "f32", space="register")
    full, empty = s.barrier("full", stages=STAGES), s.barrier("empty", stages=STAGES)
    with s.role("loader", [0], solo=True) as r, r.loop(tiles) as i, r.loop(steps) as j:
        turn = i * steps + j
        r.wait(empty, turn, parity=turn // STAGES ^ 1)
        r.arrive(full, turn, bytes=a.nbytes + b.nbytes)
        r.load(a, turn, barrier=full)
        r.load(b, turn, barrier=full)
    with s.role("matmul", range(4, 8)) as r, r.loop(tiles) as i, r.loop(steps) as j:
        turn = i * steps + j
        r.wait(full, turn, parity=turn // STAGES)
        r.compute([a, b], [total], turn, instruction="m64n64k16", asynchronous=True)
        r.commit()
        r.wait_async(0)
        r.arrive(empty, turn)
    return s.verify("sm_90a")


def large_matmul() -> Any:
    return choreo.matmul(8192, 8192, 8192, "bf16", (8, 8)).check()


def long_stream() -> Any:
    return stream(10**6).check()


def measured(check: Callable[[], Any]) -> tuple[str, Cost]:
    start, cpu = time.perf_counter(), time.process_time()
    report = check()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return report.verdict, Cost(seconds, cpu_seconds, int(peak) * 1024 / 1e6)


def main() -> int:
    targets = {
        "ring of 16 tiles by 128 steps": (persistent_ring, "seconds", 1),
        "8192^3 matmul on 8 x 8": (large_matmul, "seconds", 10),
        "stream of 10^6 tiles": (long_stream, "megabytes", 200),
    }
    print(f"{hardware()}; one thread; notes and least depths included")
    missed = False
    for name, (check, unit, most) in targets.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            found, cost = pool.apply(measured, (check,))
        met = found == "proved" and getattr(cost, unit) <= most
        missed |= not met
        print(
            f"{name:31}{found:8}{cost.seconds:6.2f} s ({cost.cpu_seconds:.2f} of CPU)"
            f"{cost.megabytes:6.0f} MB  target {most} {unit}: {verdict(met)}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
