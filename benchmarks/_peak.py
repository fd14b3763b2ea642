"""The most exact multiply-adds a second that threads do with a kernel set's instructions."""

import ctypes
import os
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from buildlib.derive import kernel_sets

TURNS, ROUNDS = 5_000_000, 15


def measure_peaks(kernels: str, thread_counts: list[int]) -> dict[int, float]:
    """By thread count. Empty where peak.c has no loop for the machine, or there is no compiler."""
    flags = [] if kernels == "reference" else kernel_sets.named(kernels).flags.split()
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("peak.c"), f"{folder}/peak.so"
        try:
            subprocess.run([*compiler, "-O2", "-shared", *flags, source, "-o", library], check=True)
        except (OSError, subprocess.CalledProcessError):
            return {}
        multiply_add = ctypes.CDLL(library).multiply_add
    multiply_add.argtypes, multiply_add.restype = [ctypes.c_int64], ctypes.c_int64
    cpus = sorted(os.sched_getaffinity(0))

    def work(thread: int) -> int:
        os.sched_setaffinity(0, [cpus[thread % len(cpus)]])  # of this thread alone
        return int(multiply_add(TURNS))

    def rate(threads: int) -> float:
        start = time.perf_counter()
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - start)

    with ThreadPoolExecutor(max(thread_counts)) as pool:
        return {threads: max(rate(threads) for _ in range(ROUNDS)) for threads in thread_counts}
