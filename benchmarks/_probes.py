"""The time and the memory of a few statements, in a fresh process."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

# Each probe runs in a fresh process, and prints its seconds and the memory that it added.
_PROBE = """
import json, re, sys, time
import numpy as np
def resident(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
path = sys.argv[1]
{prepare}
before, start = resident("VmRSS"), time.perf_counter()
{measured}
print(json.dumps([time.perf_counter() - start, resident("VmHWM") - before, resident("VmHWM")]))
"""


def command_of(prepare: str, measured: str, path: Path) -> list[str]:
    return [sys.executable, "-c", _PROBE.format(prepare=prepare, measured=measured), str(path)]


def probe(prepare: str, measured: str, path: Path, rounds: int = 5) -> list[float]:
    """The medians of seconds, added peak bytes and peak bytes."""
    command = command_of(prepare, measured, path)
    runs = [subprocess.run(command, capture_output=True, check=True) for _ in range(rounds)]
    columns = zip(*(json.loads(run.stdout) for run in runs), strict=True)
    return [statistics.median(column) for column in columns]
