"""Runs a tool or the recorder as a child process, which ends with all that it has started."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tessera._native import Refusal

_MOST_OUTPUT = 1 << 26


class Ending(NamedTuple):
    status: int | None  # None if its time ran out
    output: str


def run_child(
    command: Sequence[str | Path],
    folder: Path,
    seconds: float,
    given: str = "",
    quiet: bool = False,
) -> Ending:
    """The output goes by a file in `folder`, so that a talkative child cannot fill memory."""
    with open(folder / "output", "w+b") as output:
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | {"LC_ALL": "C"},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL if quiet else output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            message = f"reading kernels needs {command[0]}: {error.strerror}"
            raise Refusal("tool_missing", message) from None
        with child:
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.communicate(given.encode(), seconds)
                status = child.returncode
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
        output.seek(0)
        return Ending(status, os.fsdecode(output.read(_MOST_OUTPUT)))
