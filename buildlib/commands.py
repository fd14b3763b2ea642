"""Command lines as this system writes them, and ninja to run them."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import ninja

from buildlib.abi import ROOT
from buildlib.sources import write_if_changed


def split(line: str) -> list[str]:
    if sys.platform == "win32":  # where a backslash is part of a path
        return shlex.split(line.replace("\\", "\\\\"))
    return shlex.split(line)


def quoted(*words: str) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _usable_cpus() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_ninja(folder: str, lines: list[str]) -> None:
    """Builds all that `lines` describe. On Windows no shell reads their commands."""
    file = ROOT / folder / "build.ninja"
    write_if_changed(file, "\n".join([f"builddir = {folder}", *lines, ""]))
    command = [str(Path(ninja.BIN_DIR, "ninja")), "--quiet", "-k", "0", "-f", str(file)]
    if subprocess.call([*command, "-j", str(_usable_cpus())], cwd=ROOT):
        raise SystemExit("building libtessera failed; the compiler's message is above")
