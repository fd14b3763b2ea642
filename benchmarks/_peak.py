"""The most exact multiply-adds a second that one core does with a kernel set's instructions."""

import ctypes
import os
import shlex
import subprocess
import tempfile
import timeit
from pathlib import Path

from buildlib.native import ISA_FLAGS

TURNS = 500_000


def measure_peak(kernels: str) -> float | None:
    """None where peak.c has no loop for the machine, or there is no compiler."""
    flags = ISA_FLAGS.get(kernels, ("", ""))[1].split()
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("peak.c"), f"{folder}/peak.so"
        try:
            subprocess.run([*compiler, "-O2", "-shared", *flags, source, "-o", library], check=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        multiply_add = ctypes.CDLL(library).multiply_add
    multiply_add.argtypes, multiply_add.restype = [ctypes.c_int64], ctypes.c_int64
    seconds = min(timeit.repeat(lambda: multiply_add(TURNS), number=1, repeat=30))
    return float(multiply_add(TURNS) / seconds)
