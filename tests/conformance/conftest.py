import os
import shutil
import subprocess
import sys

import pytest

from conformance import _subjects
from conformance._skips import EXPECTED


@pytest.fixture
def command(tmp_path):
    """Runs a copy of the harness, which has no source tree beside it.

    `expected` is the job's list of skips, and the modules in `without` cannot be found.
    """
    shutil.copytree(_subjects.PACKAGE, tmp_path / "conformance")
    (tmp_path / "site").mkdir()

    def run(arguments, expected=None, without=(), **variables):
        hiding = f"import sys\nsys.modules.update(dict.fromkeys({without!r}))\n"
        (tmp_path / "site/sitecustomize.py").write_text(hiding)
        path = os.pathsep.join([str(tmp_path / "site"), str(_subjects.ROOT)])
        variables |= {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1", EXPECTED: expected}
        done = subprocess.run(
            [sys.executable, "-m", "conformance", *arguments.split()],
            cwd=tmp_path,
            env={name: it for name, it in (os.environ | variables).items() if it is not None},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
