"""csrc/reals.h has IEEE 754's bits, under the flags that fuse products wherever they can."""

import shutil
import subprocess
from pathlib import Path

import cffi
import numpy as np
import pytest

HERE = Path(__file__).parent
INCLUDED = [f"-I{HERE.parents[1] / it}" for it in ("csrc", "include")]
FUSING = ["-O2", "-march=native", "-ffp-contract=fast"]

ffi = cffi.FFI()
ffi.cdef("""
double floor_of(double), root_of(double), product_plus(double, double, double);
void add_product(float *, const float *, const float *, int);
void scale_and_add(double *, const double *, int, double, double);
""")


def clang():
    return shutil.which("clang") or pytest.skip("clang: not installed")


@pytest.fixture(scope="module", params=["cc", "clang"])
def reals(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("reals") / "reals.so"
    cc = clang() if request.param == "clang" else "cc"
    flags = [*FUSING, *INCLUDED, "-shared", "-fPIC"]
    subprocess.run([cc, *flags, HERE / "reals.c", "-o", path], check=True)
    return ffi.dlopen(str(path))


def test_floor_and_root_are_libms(reals):
    sizes = [0, 5e-324, 0.3, 1, 1.5, 2**52 - 0.5, 2**52, 2**53 + 2, 2.0**63, 1e300, np.inf]
    x = np.array([*sizes, *np.random.default_rng(0).exponential(100, 200)])
    both = np.concatenate([x, -x])
    assert np.array([reals.floor_of(it) for it in both]).tobytes() == np.floor(both).tobytes()
    assert np.array([reals.root_of(it) for it in x]).tobytes() == np.sqrt(x).tobytes()
    assert np.isnan([reals.floor_of(np.nan), reals.root_of(-1)]).all()


def test_a_rounded_product_is_not_fused(reals):
    a = 1 + 2**-30
    assert reals.product_plus(a, a, -(a * a)) == 0
    assert np.signbit(reals.product_plus(-1, 0, -0.0))


def test_the_kernels_round_each_product(reals):
    random = np.random.default_rng(0)
    sums, a, b = random.standard_normal((3, 16, 16), np.float32)
    wanted = sums.copy()
    for k in range(16):
        wanted += a[:, k, None] * b[k]
    reals.add_product(*(ffi.from_buffer("float[]", it) for it in (sums, a, b)), 16)
    assert sums.tobytes() == wanted.tobytes()
    y, x = random.standard_normal((2, 100))
    wanted = 0.3 * x + 0.7 * y
    reals.scale_and_add(*(ffi.from_buffer("double[]", it) for it in (y, x)), 100, 0.3, 0.7)
    assert y.tobytes() == wanted.tobytes()


def test_clang_refuses_the_parts_of_fast_math_that_have_no_macro():
    flags = ["-ffast-math", "-fno-finite-math-only", *INCLUDED, "-fsyntax-only"]
    done = subprocess.run([clang(), *flags, HERE / "reals.c"], capture_output=True, text=True)
    assert done.returncode != 0
    assert "-fno-fast-math" in done.stderr
