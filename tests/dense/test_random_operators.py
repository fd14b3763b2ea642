"""Every kernel set gives the interpreter's bytes. TESSERA_SEEDS=FIRST:END picks other cases."""

import os

import numpy as np
import pytest

import tessera
from tests.dense.cases import FAMILIES, chain, winograd

FAST_SETS = [name for name in tessera.kernel_sets() if name != "reference"]


def seeds_of(family):
    chosen = os.environ.get("TESSERA_SEEDS")
    return range(*map(int, chosen.split(":"))) if chosen else range(FAMILIES[family])


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_dense_kernels_run_the_whole_graph_and_give_the_reference_bytes(family):
    for seed in seeds_of(family):
        case = family(seed)
        reference = tessera.load(case.sealed, kernels="reference")
        wanted = [reference.run(*arrays)[0] for arrays in case.inputs]
        for kernels in FAST_SETS:
            model = tessera.load(case.sealed, kernels=kernels, threads=1 + seed % 3)
            replay = f"{model.explain()}\n(replay: TESSERA_SEEDS={seed}:{seed + 1})"
            used = {node.kernel for node in model.explain()}
            assert len(used) == 1 or family is chain, replay
            for kernel in used:
                assert kernel.startswith(("gemm_", "depthwise_")), replay
                assert kernel.endswith(f"_{kernels}"), replay
            for arrays, want in zip(case.inputs, wanted, strict=True):
                np.testing.assert_array_equal(model.run(*arrays)[0], want, replay)


@pytest.mark.parametrize("kernels", FAST_SETS)
def test_most_random_chains_run_as_one_step(kernels):
    models = [tessera.load(chain(seed).sealed, kernels=kernels) for seed in range(FAMILIES[chain])]
    lengths = [model.explain()[0].kernel.count("+") + 1 for model in models]
    assert set(lengths) >= {2, 3, 4} and lengths.count(1) < len(lengths) / 3


@pytest.mark.parametrize("kernels", FAST_SETS)
def test_winograd_takes_some_of_its_cases_and_leaves_those_past_its_ranges(kernels):
    cases = map(winograd, range(FAMILIES[winograd]))
    used = [tessera.load(case.sealed, kernels=kernels).explain()[0].kernel for case in cases]
    assert 3 <= sum(name.startswith("gemm_winograd_") for name in used) <= len(used) - 8
