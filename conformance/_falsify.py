"""Plants small faults in a scratch copy of the tree, and shows that each turns the harness red."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from conformance import _subjects
from conformance._outcome import Suite, printable
from conformance._store import BadInput
from conformance._subjects import ROOT

COPIED = ("tessera", "web", "csrc", "include", "buildlib", "conformance", "docs")
# With their times, so that only a fault's files are remade.
BUILT = ("build/derived", "build/cython", "build/native")


@dataclass(frozen=True)
class PlantedFault:
    name: str
    file: str
    old: str
    new: str
    caught_by: str

    def planted(self, text: str) -> str:
        if (count := text.count(self.old)) != 1:
            raise BadInput(f"{self.name}: its old text is in {self.file} {count} times, not once")
        return text.replace(self.old, self.new)


def listed(chosen: Sequence[str] = ()) -> list[PlantedFault]:
    """The faults with these names, or of these subjects; by default, all."""
    faults, unknown = [], set(chosen)
    for subject, path in _subjects.files("faults", ".toml"):
        for row in tomllib.loads(path.read_text("utf-8"))["fault"]:
            fault = PlantedFault(**row)
            unknown -= {subject, fault.name}
            if not chosen or subject in chosen or fault.name in chosen:
                faults.append(fault)
    if unknown:
        raise BadInput(f'no fault or subject is "{min(unknown)}"; see conformance/*/faults*.toml')
    return faults


def _python(scratch: Path, arguments: str) -> subprocess.CompletedProcess[str]:
    # A fault can keep a file's size and second, by which cached bytecode is judged.
    environment = {**os.environ, "PYTHONPATH": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", *shlex.split(arguments)]
    return subprocess.run(
        command, cwd=scratch, env=environment, capture_output=True, text=True, errors="replace"
    )


def _try(scratch: Path, fault: PlantedFault, suite: Suite) -> None:
    path = scratch / fault.file
    original = path.read_text("utf-8")
    path.write_text(fault.planted(original), "utf-8")
    if (build := _python(scratch, "buildlib")).returncode:
        suite.fail(fault.name, f"it does not build:\n{build.stdout}{build.stderr}")
    else:
        done = _python(scratch, f"conformance {fault.caught_by}")
        red = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
        if done.returncode < 0 or (done.returncode == 1 and red):
            evidence = red[0] if red else f"signal {-done.returncode}"
            print(printable(f"caught {fault.name}: {evidence[:200]}"), flush=True)
        else:
            suite.fail(fault.name, f"`{fault.caught_by}` did not catch it\n{done.stderr[-500:]}")
    path.write_text(original, "utf-8")
    suite.cases += 1


def _copy_tree(scratch: Path) -> None:
    for name in (*COPIED, *BUILT):
        if (ROOT / name).exists():
            shutil.copytree(ROOT / name, scratch / name)
    shutil.copy2(ROOT / "pyproject.toml", scratch)


def falsify(faults: list[PlantedFault]) -> Suite:
    _subjects.need_sources("falsify")
    suite, start = Suite("falsify"), time.monotonic()
    for fault in faults:
        fault.planted((ROOT / fault.file).read_text("utf-8"))
    with tempfile.TemporaryDirectory(prefix="tessera-falsify-") as folder:
        scratch = Path(folder)
        _copy_tree(scratch)
        checks = sorted({f"conformance {fault.caught_by}" for fault in faults})
        for command in ("buildlib", *checks):
            if (done := _python(scratch, command)).returncode:
                suite.fail(command, f"it is red without a fault:\n{done.stdout}{done.stderr}")
        if not suite.failures:
            for fault in faults:
                _try(scratch, fault, suite)
    suite.seconds = time.monotonic() - start
    return suite
