"""The C examples write all their outputs whole, or none."""

import os
import resource
import subprocess

import pytest

import tessera


@pytest.fixture
def run(run_model, tmp_path):
    """Runs a model with an output of 1 byte and one of 1,000."""
    g = tessera.ops.Graph()
    x = g.input("x", (1000,), "int8")
    g.output("largest", g.reduce(x, "max", 0))
    g.output("y", g.bit_xor(x, 5, dtype="int8"))
    g.build().save(tmp_path / "m.tsr")
    (tmp_path / "x.bin").write_bytes(bytes(1000))
    (tmp_path / "old").write_text("old")
    return lambda *outputs, **settings: subprocess.run(
        [run_model, "m.tsr", "x.bin", *outputs], cwd=tmp_path, stderr=subprocess.PIPE, **settings
    )


def test_a_full_disk_leaves_the_old_file_and_nothing_new(run, tmp_path):
    done = run("old", "new", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)))
    assert (done.returncode, done.stderr) == (2, b"run_model: new: File too large\n")
    assert sorted(os.listdir(tmp_path)) == ["m.tsr", "old", "x.bin"]
    assert (tmp_path / "old").read_text() == "old"


def test_a_replaced_file_keeps_its_mode_and_its_link(run, tmp_path):
    (tmp_path / "old").chmod(0o640)
    (tmp_path / "link").symlink_to("old")
    assert run("/dev/stdout", "link", stdout=subprocess.PIPE).stdout[0] == 0
    assert (tmp_path / "old").read_bytes() == b"\5" * 1000
    assert (tmp_path / "old").stat().st_mode & 0o777 == 0o640


def test_a_failure_of_standard_output_is_reported(run):
    with open("/dev/full", "w") as full:
        assert run("a", "b", stdout=full).returncode == 2
