"""tessera.c builds as a user would build it. `conformance native` plays whole tapes on it."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tessera
from buildlib import abi
from tessera._native import ffi, lib

ROOT = Path(__file__).resolve().parents[2]
SOURCE = Path(tessera.get_source())
STRICT = ["-Wall", "-Wextra", "-Werror"]


def symbols(path, *which):
    listing = subprocess.check_output(["nm", *which, path], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Unoptimised, and with both macros, since that is quickest to compile."""
    path = tmp_path_factory.mktemp("single") / "tessera.o"
    macros = ["-DTESSERA_NO_THREADS", "-DTESSERA_NO_CHECKERS"]
    subprocess.run(["cc", *STRICT, *macros, "-fPIC", "-c", SOURCE, "-o", path], check=True)
    return path


def test_config_prints_the_source_and_its_header_is_beside_it(cli):
    path = Path(cli("config", "--source").stdout.strip())
    assert path.name == "tessera.c"
    assert path.with_suffix(".h").read_bytes() == (ROOT / "include/tessera.h").read_bytes()


def test_it_holds_nothing_of_python_nor_of_the_machine_that_made_it():
    text = SOURCE.read_text("utf-8")
    assert re.findall(r"Python\.h|\b_*(?:Py[A-Z_x]|pyx_|PYX_|CYTHON_)\w*", text) == []
    assert re.findall(r'#\s*include "(.*)"', text) == ["tessera.h"]
    assert str(ROOT) not in text


def test_all_of_it_is_free_of_warnings():
    clang = shutil.which("clang") or pytest.skip("clang: not installed")
    subprocess.run([clang, *STRICT, "-std=c11", "-fsyntax-only", SOURCE], check=True)


def test_only_the_abi_is_external_and_all_of_it_is_there(small):
    assert symbols(small, "-g", "--defined-only") == set(abi.exports())


def test_without_threads_it_starts_none(small):
    assert [name for name in symbols(small, "-u") if "pthread" in name] == []


def test_it_links_with_no_library_and_runs_a_model(small, tmp_path):
    random, g = np.random.default_rng(0), tessera.ops.Graph()
    x = random.integers(-128, 128, (8, 64), dtype=np.int8)
    w = random.integers(-128, 128, (64, 32), dtype=np.int8)
    g.output("y", g.matmul(g.input("x", x.shape, "int8"), g.constant(w)))
    model = g.build()
    model.save(tmp_path / "m.tsr")
    x.tofile(tmp_path / "x.bin")
    example = ROOT / "examples/c/run_model.c"
    subprocess.run(["cc", "-I", SOURCE.parent, example, small, "-o", tmp_path / "run"], check=True)
    subprocess.run(["./run", "m.tsr", "x.bin", "y.bin"], cwd=tmp_path, check=True)
    (y,) = model.run(x)
    assert (tmp_path / "y.bin").read_bytes() == (x.astype(int) @ w).astype(y.dtype).tobytes()


def test_it_finds_this_cpus_kernels_and_refuses_what_is_left_out(small, tmp_path):
    subprocess.run(["cc", "-shared", small, "-o", tmp_path / "small.so"], check=True)
    it = ffi.dlopen(str(tmp_path / "small.so"))
    names = [ffi.string(it.tsr_kernel_set(i)).decode() for i in range(len(tessera.kernel_sets()))]
    assert names == list(tessera.kernel_sets())
    error, program = ffi.new("tsr_error *"), ffi.new("tsr_choreo **", ffi.cast("void *", 1))
    assert it.tsr_choreo_load(b"x", 1, ffi.NULL, program, error) == lib.TSR_UNSUPPORTED
    assert b"TESSERA_NO_CHECKERS" in ffi.string(error.message)
    assert program[0] == ffi.NULL


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_a_compile_error(flag):
    command = ["cc", flag, "-Wfatal-errors", "-fsyntax-only", SOURCE]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    assert "-fno-fast-math" in done.stderr
