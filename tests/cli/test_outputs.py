"""A writer fails loudly, and leaves the old files whole and nothing new."""

import contextlib
import io
import os
import resource
import signal
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tessera
from tessera import _files, _staging
from tessera.cli import _arrays

ROOT = Path(__file__).resolve().parents[2]


def tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextlib.contextmanager
def disk_full_after(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(params=["nameless", "named"])
def either_temporary(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(_staging, "_open_nameless", lambda *_: None)


@pytest.fixture
def model(identity):
    identity((1, 1000), "int8")
    np.save("x.npy", np.ones((1, 1000), np.int8))


@pytest.mark.parametrize(
    "line",
    [
        *(f"run m.tsr x.npy -o old.{suffix}" for suffix in ("npy", "npz", "csv", "bin")),
        "run m.tsr x.npy --dump new/deep --dump-format c",
        "run m.tsr x.npy ./m.tsr -o new",
        "convert photo --side 2 -o old.bin",
        "pipeline plan 1f1b -p 2 -m 2 -o old.csv --timeline new.json",
    ],
)
def test_a_full_disk_changes_nothing(shell, model, either_temporary, line):
    for suffix in ("npy", "npz", "csv", "bin"):
        Path(f"old.{suffix}").write_text("old")
    before = tree()
    with disk_full_after(600):
        done = shell(line)
    assert done.status == 2
    assert "file_unwritable" in done.err
    assert done.err.endswith("File too large\n")
    assert tree() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run m.tsr x.npy --dump new -o folder.npz", "Is a directory"),
        ("run m.tsr x.npy --dump new -o new/index.json/y.npy", "no folder"),
        ("run m.tsr x.npy --dump new --dump-format csv -o link.csv", "two different outputs"),
        ("run m.tsr in/a in/a.npz -o in", "in/a.npz is also read"),
        ("run m.tsr m.tsr link.csv -o in/a.npz", "m.tsr has"),
        ("decode ycbcr in/p.npy -o in/p.npy", "is also read"),
    ],
)
def test_one_failed_output_keeps_back_the_others(shell, identity, line, cause):
    identity((1, 2), "int8")
    np.save("x.npy", np.int8([[1, 2]]))
    Path("folder.npz").mkdir(), Path("in").mkdir()
    Path("in/a").write_bytes(b"\1\2"), np.savez("in/a.npz", x=np.int8([[1, 2]]))
    Path("in/p.npy").write_bytes(
        tessera.codecs.Decoder("ycbcr").payload(np.zeros((3, 2, 2), np.int8))
    )
    os.symlink("new/index.json", "link.csv")
    before = tree()
    done = shell(line)
    assert done.status == 2
    assert cause in done.err
    assert tree() == before


def test_a_replaced_file_keeps_its_mode_and_its_symbolic_link(either_temporary):
    Path("real").write_text("old")
    os.symlink("real", "link")
    for mode in (0o600, 0o775):
        os.chmod("real", mode)
        with _files.replacing("link") as file:
            file.write(b"new")
            assert all(it.stat().st_mode & 0o77 == 0 for it in Path().glob(".tessera-*"))
        assert stat.S_IMODE(os.stat("real").st_mode) == mode
    assert (os.readlink("link"), tree()) == ("real", {Path("link"): b"new", Path("real"): b"new"})


def test_a_new_file_has_the_mode_of_any_other(either_temporary):
    _files.write_bytes("ours", b"")
    Path("theirs").touch()
    assert os.stat("ours").st_mode == os.stat("theirs").st_mode


@pytest.mark.parametrize("name", ["loop", "absent/", "", "kept"])
def test_what_cannot_be_a_file_or_is_read_only_is_refused(monkeypatch, name):
    os.symlink("loop", "loop")
    Path("kept").write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # no mode would stop root
    before = tree()
    with pytest.raises(tessera.Refusal, match="file_unwritable"):
        _files.write_bytes(name, b"new")
    assert tree() == before


def test_a_pipe_and_a_device_are_written_in_place():
    os.mkfifo("pipe.npz")
    with open(os.open("pipe.npz", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        _arrays.write_npz(Path("pipe.npz"), [("a", np.arange(3))])
        assert np.load(io.BytesIO(reader.read()))["a"].tolist() == [0, 1, 2]
    with pytest.raises(tessera.Refusal, match="No space left"):
        _files.write_bytes("/dev/full", b"new")


def test_standard_output_in_a_file_is_added_to(capfd):
    os.write(1, b"before ")
    _files.write_bytes("/dev/stdout", b"after")
    assert capfd.readouterr().out == "before after"


@pytest.mark.parametrize(
    ("number", "first"),
    [
        (signal.SIGTERM, "pass"),
        (signal.SIGHUP, "import os; vars(os).pop('O_TMPFILE', None)"),
        (signal.SIGINT, "_files.make_folder('a/b'); _files.write_bytes('a/b/c', b'new')"),
    ],
)
def test_a_signal_ends_the_process_and_leaves_nothing_new(number, first):
    Path("old").write_text("old")
    code = (
        "import signal; from tessera import _files\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)  # which nohup would have ignored\n"
        "with _files.together():\n"
        f"    {first}\n"
        f"    _files.write_bytes('old', b'new'); signal.raise_signal({int(number)})\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, tree()) == (-number, {Path("old"): b"old"})


def test_ctrl_c_waits_until_all_files_have_their_names(monkeypatch):
    rename = os.replace
    monkeypatch.setattr(
        os, "replace", lambda *it: (rename(*it), signal.raise_signal(signal.SIGINT))
    )
    with pytest.raises(KeyboardInterrupt), _files.together():
        _files.write_bytes("a", b"1"), _files.write_bytes("b", b"2")
    assert tree() == {Path("a"): b"1", Path("b"): b"2"}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_no_name_in_an_archive_leads_out_of_its_folder():
    names = ["../../up", "a/../b", "..\\c", "/model/plain", "..", "d..e"]
    _arrays.write_npz(Path("y.npz"), [(name, np.arange(2)) for name in names])
    assert zipfile.ZipFile("y.npz").namelist() == [
        *("%2E%2E/%2E%2E/up.npy", "a/%2E%2E/b.npy", "%2E%2E\\c.npy"),
        *("/model/plain.npy", "...npy", "d..e.npy"),
    ]
    assert list(_arrays.read_numpy(Path("y.npz").read_bytes(), "y.npz")) == names


@pytest.mark.parametrize(
    "line",
    ["--help", "--version", "run --help", "inspect m.tsr", "inspect absent --json", "config"],
)
def test_a_failure_of_standard_output_is_no_finding(shell, model, monkeypatch, line):
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer, "w") as broken:
        for stream, cause in ((full, "No space left on device"), (None, "it is closed")):
            monkeypatch.setattr(sys, "stdout", stream)
            done = shell(line)
            assert done.status == 2
            assert done.err.endswith(f"file_unwritable: standard output: {cause}\n")
        monkeypatch.setattr(sys, "stdout", broken)
        assert shell(line).status == (2 if "absent" in line else 141)


def test_a_closed_pipe_and_a_full_standard_error_cost_no_file(model):
    reader, writer = os.pipe()
    os.close(reader)
    Path("x.csv").write_text("1," * 1000 + "\n,,\n")  # which is noted
    command = [sys.executable, "-m", "tessera", "run", "m.tsr", "x.csv", "-o", "y.npy"]
    with open("/dev/full", "w") as full, open(writer, "w") as broken:
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        assert (
            subprocess.run(command, env=environment, stdout=broken, stderr=full).returncode == 141
        )
    assert np.load("y.npy").tolist() == [[1] * 1000]


def test_a_character_that_the_terminal_lacks_is_escaped(shell, identity, monkeypatch):
    identity((1, 2), name="é入")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "latin-1"))
    assert shell("inspect m.tsr").status == 0
    assert b"\xe9\\u5165" in terminal.buffer.getvalue()


def test_a_progress_bar_takes_no_line_from_a_redirected_report(shell, model, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    np.save("other.npy", np.load("x.npy"))
    assert shell("run m.tsr x.npy other.npy").out.count("sha256") == 2
    assert "running" in terminal.getvalue()
