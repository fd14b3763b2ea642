"""Every kernel set gives the interpreter's bytes. TESSERA_SEEDS=FIRST:END picks other cases."""

import os

import numpy as np
import pytest

import tessera
from tests.dense.cases import FAMILIES

FAST_SETS = [name for name in tessera.kernel_sets() if name != "reference"]


def seeds_of(family):
    chosen = os.environ.get("TESSERA_SEEDS")
    return range(*map(int, chosen.split(":"))) if chosen else range(FAMILIES[family])


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_one_dense_kernel_runs_the_whole_graph_and_gives_the_reference_bytes(family):
    for seed in seeds_of(family):
        case = family(seed)
        reference = tessera.load(case.sealed, kernels="reference")
        wanted = [reference.run(*arrays)[0] for arrays in case.inputs]
        for kernels in FAST_SETS:
            model = tessera.load(case.sealed, kernels=kernels, threads=1 + seed % 3)
            replay = f"{model.explain()}\n(replay: TESSERA_SEEDS={seed}:{seed + 1})"
            (kernel,) = {node.kernel for node in model.explain()}
            assert kernel.startswith(("gemm_", "depthwise_")), replay
            assert kernel.endswith(f"_{kernels}"), replay
            for arrays, want in zip(case.inputs, wanted, strict=True):
                np.testing.assert_array_equal(model.run(*arrays)[0], want, replay)
