"""The kernels of attention, norm, activate and rotary run, and give the interpreter's bytes."""

import numpy as np
import pytest

import tessera
from tests.rows.edges import MAKERS

FAST_SETS = [name for name in tessera.kernel_sets() if name != "reference"]
INHERITS = {"avxvnni": "avx2", "neondot": "neon"}


def kernel_of(op, kernels):
    op = op.removeprefix("masked_")
    own = op == "attention" and kernels == "avxvnni"
    return f"{op}_{kernels if own else INHERITS.get(kernels, kernels)}"


@pytest.mark.parametrize("maker", MAKERS, ids=lambda maker: maker.__name__)
def test_each_set_runs_its_own_kernel_and_gives_the_reference_bytes(maker):
    for name, sealed, inputs in maker():
        wanted = tessera.load(sealed, kernels="reference").run(*inputs)
        for kernels in FAST_SETS:
            for threads in (1, 2, 3):
                model = tessera.load(sealed, kernels=kernels, threads=threads)
                assert all(node.kernel == kernel_of(node.op, kernels) for node in model.explain())
                for i, (got, want) in enumerate(zip(model.run(*inputs), wanted, strict=True)):
                    title = f"{name}, result {i}, {kernels} on {threads} threads"
                    np.testing.assert_array_equal(got, want, title, strict=True)
