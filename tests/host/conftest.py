import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def python(tmp_path):
    """Runs a script in a process of its own, and gives what it printed."""

    def run(script, *arguments):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """The path of a shared library made from one C file of the source tree."""

    def build(source):
        library = tmp_path_factory.mktemp("compiled") / "library.so"
        flags = ["-shared", "-fPIC", f"-I{ROOT / 'csrc'}", "-o", library]
        subprocess.run(["cc", ROOT / source, *flags, "-lm"], check=True)
        return str(library)

    return build
