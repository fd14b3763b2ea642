"""Makes the C that no person writes. It is the same for every compiler and machine."""

import os
import sys
from pathlib import Path

from buildlib import abi, derive, sources
from buildlib.abi import ROOT
from buildlib.commands import quoted, run_ninja
from buildlib.sources import lifted, translated

SINGLE_FILE = "build/source/tessera.c"
DIRECTIVES = "cdivision=True,boundscheck=False,wraparound=False,emit_code_comments=False"
_PYTHON = quoted(sys.executable)


def translate() -> None:
    """The tables to sources, Cython to C, and the engine's C to plain C."""
    for name, text in derive.files().items():
        sources.write_if_changed(ROOT / name, text)
    engine = sources.engine()
    cython = f"{_PYTHON} -m cython -3 -M -Werror -I . -I build -X {DIRECTIVES}"
    lines = [
        "rule cython",
        f"  command = {os.environ.get('CYTHON_LAUNCHER', '')} {cython} $in -o $out",
        "  depfile = $out.dep",
        "  deps = gcc",
        *(f"build {translated(it)}: cython {it}" for it in engine + sources.extensions()),
        "rule lift",
        f"  command = {_PYTHON} -SI buildlib/lift.py $in $out",
        "  restat = 1",
        *(f"build {lifted(it)}: lift {translated(it)} | buildlib/lift.py" for it in engine),
    ]
    run_ninja("build/cython", lines)


def single_file() -> Path:
    """Brings tessera.c up to date, with tessera.h beside it."""
    translate()
    path = ROOT / SINGLE_FILE
    inputs = [*map(lifted, sources.engine()), *derive.files(), "include/tessera.h"]
    inputs += sources.matching("csrc/**/*.[ch]") + sources.matching("buildlib/**/*.py")
    lines = [
        "rule join",  # ninja sees a file go only through the count in the command
        f"  command = {_PYTHON} -m buildlib.single_file $out {len(inputs)}",
        "  restat = 1",
        f"build {SINGLE_FILE}: join {' '.join(inputs)}",
    ]
    run_ninja("build/source", lines)
    sources.write_if_changed(path.with_suffix(".h"), abi.HEADER.read_text("utf-8"))
    return path
