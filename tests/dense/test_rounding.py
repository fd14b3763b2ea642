"""A matmul by 1 hands chosen sums to the finish, so each step of a rescale can be probed."""

import numpy as np
import pytest

import tessera
from tessera.ops import Graph

ROUNDINGS = ["floor", "half_up", "half_away", "half_even", "double", "trunc"]
CLAMPS = {
    "relu": ("int8", -128, (-128, 127)),
    "signed": ("int8", 5, (-128, 127)),
    "narrow": ("uint8", 100, (3, 250)),
    "int16": ("int16", 0, (-32768, 32767)),
}


def outputs_by_set(graph, x):
    sealed = graph.seal()
    for kernels in tessera.kernel_sets():
        model = tessera.load(sealed, kernels=kernels)
        assert kernels == "reference" or model.explain()[-1].kernel.startswith("gemm_")
        yield model.run(x)[0]


def assert_exact(multiplier, shift, bias, rounding, clamp):
    """Column c sees every sum within 16 of bias[c]."""
    dtype, zero, bounds = CLAMPS[clamp]
    g = Graph()
    sums = g.matmul(g.input("x", (33, 1), "int8"), np.ones((1, len(bias)), np.int8), bias)
    options = {"rounding": rounding, "y_zero": zero, "clamp": bounds, "dtype": dtype}
    g.output("y", g.rescale(sums, multiplier, shift, **options))
    want, *others = outputs_by_set(g, np.arange(-16, 17, dtype=np.int8)[:, None])
    for got in others:
        np.testing.assert_array_equal(got, want, f"{multiplier} >> {shift}")
    return want


@pytest.mark.parametrize("clamp", CLAMPS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_results_change_at_the_same_sums_as_in_the_interpreter(rounding, clamp):
    rng = np.random.default_rng(1)
    steps = np.arange(-2 * 140, 2 * 260, 5) / 2  # results change at wholes or at halves
    changing = 0
    for shift in [*range(27, 53), 2, 9, 20]:
        bits = min(31, shift + 3)
        multiplier = rng.integers(2 ** (bits - 1), 2**bits, len(steps))
        multiplier = multiplier >> (cut := rng.choice([0, 0, min(7, bits - 1), bits - 2])) << cut
        bias = np.round(steps * 2.0**shift / multiplier).astype(np.int64)
        want = assert_exact(multiplier, shift, bias, rounding, clamp)
        changing += np.count_nonzero(want[0] != want[-1])
    assert changing > 800


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_sums_at_the_ends_of_32_bits_saturate(rounding):
    edges = [2**bits + offset for bits in (23, 24, 30, 31) for offset in (-129, 0, 129)]
    for edge in [*edges, *(-edge for edge in edges)]:
        for shift in (0, 31, 33, 40, 48, 55, 62):
            assert_exact(2**31 - 1, shift, np.array([edge, 7]), rounding, "signed")
