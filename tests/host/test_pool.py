"""The pool on the host files of other systems, which Linux can run too."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("flags", "workers"),
    [("", 3), ("-U__linux__", 3), ("-U__linux__ -U__unix__", 1), ("-DTESSERA_NO_THREADS", 1)],
    ids=["linux", "macos_and_other_posix", "a_c_library_alone", "no_threads"],
)
def test_each_part_is_done_once_by_all_workers_after_sleep_and_fork(tmp_path, flags, workers):
    sources = ["tests/host/pool.c", "csrc/pool.c", *ROOT.glob("csrc/platform/*.c")]
    options = ["-Wall", "-Wextra", "-Werror", "-pthread", "-Icsrc", "-Iinclude", *flags.split()]
    subprocess.run(["cc", *options, *sources, "-lm", "-o", tmp_path / "pool"], cwd=ROOT, check=True)
    said = subprocess.check_output([tmp_path / "pool"], text=True, timeout=60)
    assert said.split() == [str(workers)] * 3
