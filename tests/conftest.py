import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside models and schedules. A file missing from it is a failure."""
    if not os.environ.get("TESSERA_CORPUS"):
        pytest.skip("TESSERA_CORPUS is not set")
    return Path(os.environ["TESSERA_CORPUS"]).resolve()


@pytest.fixture
def cli(tmp_path):
    """Runs `tessera ARGUMENTS` in the test's own folder. A traceback fails the test."""

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "tessera", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
