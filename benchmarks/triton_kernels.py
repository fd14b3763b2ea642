"""The command of each example kernel, in a fresh process: python -m benchmarks.triton_kernels."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from benchmarks._timing import hardware
from benchmarks.choreo import verdict

ROOT = Path(__file__).resolve().parent.parent
TARGET_SECONDS = 10


def command_of(example: Path) -> list[str]:
    """The one that its docstring gives."""
    (line,) = re.findall(r"^tessera .*", example.read_text().replace("\\\\\n", ""), re.MULTILINE)
    return [sys.executable, "-m", *shlex.split(line), "--json"]


def main() -> int:
    print(f"{hardware()}; Python's start and Triton's compiler included")
    missed = False
    for example in sorted(ROOT.glob("examples/kernels/*.py")):
        start, cpu = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(command_of(example), cwd=ROOT, stdout=subprocess.PIPE, check=False)
        seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
        found = json.loads(done.stdout).get("verdict", "refused")
        met = found == "proved" and seconds <= TARGET_SECONDS
        missed |= not met
        print(
            f"{example.name:22}{found:8}{seconds:6.2f} s ({cpu:.2f} of CPU)"
            f"  target {TARGET_SECONDS} s: {verdict(met)}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
