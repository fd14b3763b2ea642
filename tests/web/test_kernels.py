"""The simd128 set under Node, held to this machine's interpreter."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

import tessera
from tessera.ops import Graph

from ..dense.cases import FAMILIES, ROUNDINGS
from ..rows import edges, linear_edges

pytestmark = pytest.mark.web

ROOT = Path(__file__).resolve().parents[2]
SHARE = 0.2  # of the contractions that the native sets get
RUN = """
const model = await load(file);
const hashes = inputs.flatMap((one) => model.run(...one).map((it) => sha256(it.data)));
return [await Promise.all(hashes), model.explain().map((it) => it.kernel)];
"""


def kernels_that_agree(node, name, sealed, inputs, kernels="reference"):
    model = tessera.load(sealed, 1, kernels)
    want = [hashlib.sha256(y.tobytes()).hexdigest() for one in inputs for y in model.run(*one)]
    got, used = node(RUN, file=sealed, inputs=inputs)
    assert got == want, name
    return {kernel for joined in used for kernel in joined.split("+")}


def names_in(file):
    return set(
        re.findall(r"\w+_\d+x\d+_simd128", (ROOT / "csrc/kernels/simd128" / file).read_text())
    )


def test_random_contractions_agree_and_reach_every_tile(node):
    used = set()
    for family, count in FAMILIES.items():
        for seed in range(round(count * SHARE)):
            case, name = family(seed), f"{family.__name__}({seed})"
            used |= kernels_that_agree(node, name, case.sealed, case.inputs, "auto")
    assert names_in("dense.c") <= used


def test_the_row_operators_agree_at_their_edges(node):
    used = set()
    for maker in [*edges.MAKERS, *linear_edges.MAKERS]:
        for name, sealed, inputs in maker():
            used |= kernels_that_agree(node, f"{maker.__name__}/{name}", sealed, [inputs], "auto")
    others = {f"{op}_simd128" for op in ("attention", "norm", "activate", "rotary", "embed")}
    assert names_in("linear.c") | others <= used


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("zero", "low"), [(-128, -128), (3, -128), (127, -128), (-128, 120)])
def test_an_estimate_gives_the_exact_byte_of_every_sum(node, rounding, zero, low):
    """Each column meets every 16-bit sum, and so some that come far nearer a tie than a float32."""
    generator, columns = np.random.default_rng(zero + low + 256), 48
    multipliers = generator.integers(2**30, 2**31, columns)
    multipliers[:4], multipliers[8:10] = 2**30, 0  # exact ties, and columns of one value
    shifts = generator.integers(36, 40, columns)
    g = Graph()
    sums = g.matmul(g.input("x", (65536, 1), "int16"), np.ones((1, columns), np.int8))
    settings = {"rounding": rounding, "y_zero": zero, "clamp": (low, 127), "dtype": "int8"}
    g.output("y", g.rescale(sums, multipliers, shifts, **settings))
    x = np.arange(-32768, 32768, dtype=np.int16).reshape(-1, 1)
    used = kernels_that_agree(node, rounding, g.seal(), [[x]], "portable")
    assert used == {"gemm_i16_4x8_simd128"}
