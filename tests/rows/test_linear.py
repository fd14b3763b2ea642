"""The kernels of linear and embed run, and give the interpreter's bytes."""

import numpy as np
import pytest

import tessera
from tessera.ops import Graph
from tests.rows.linear_edges import LIMITS, MAKERS, layer, weights_of

FAST_SETS = [name for name in tessera.kernel_sets() if name != "reference"]


@pytest.mark.parametrize("maker", MAKERS, ids=lambda maker: maker.__name__)
def test_each_set_runs_its_own_kernel_and_gives_the_reference_bytes(maker):
    for name, sealed, inputs in maker():
        wanted = tessera.load(sealed, kernels="reference").run(*inputs)
        for kernels in FAST_SETS:
            for threads in (1, 2, 3):
                model = tessera.load(sealed, kernels=kernels, threads=threads)
                for node in model.explain():
                    assert node.kernel.startswith(node.op) and node.kernel.endswith(kernels)
                for i, (got, want) in enumerate(zip(model.run(*inputs), wanted, strict=True)):
                    title = f"{name}, result {i}, {kernels} on {threads} threads"
                    np.testing.assert_array_equal(got, want, title, strict=True)


def open_layers(limit):
    rng, g = np.random.default_rng(limit), Graph()
    ids = g.input("ids", (g.extent("tokens", range(61)),), "int32", range=(0, 49))
    x = g.embed(ids, *weights_of(rng, 50, 72), width=72, block=8, shift=4)
    for i, outputs in enumerate([200, 24, 24]):
        g.output(f"y{i}", g.linear(x, **layer(rng, outputs, 72, block=8, limit=limit)))
    return g.build().to_bytes()


@pytest.mark.parametrize("kernels", FAST_SETS)
@pytest.mark.parametrize("limit", LIMITS)
def test_a_row_gives_the_same_bytes_among_any_number_of_rows(kernels, limit):
    sealed, ids = open_layers(limit), np.arange(60, dtype=np.int32) % 50
    wanted = tessera.load(sealed, kernels="reference").run(ids)
    model = tessera.load(sealed, kernels=kernels, threads=2)
    assert all(node.kernel.endswith(kernels) for node in model.explain())
    for rows in [60, *range(14), 47, 48, 49]:
        for got, want in zip(model.run(ids[:rows]), wanted, strict=True):
            np.testing.assert_array_equal(got, want[:rows], f"{rows} rows", strict=True)


@pytest.mark.skipif("avx2" not in FAST_SETS, reason="isa:avx2: this CPU does not run avx2")
@pytest.mark.parametrize(
    ("rows", "limit", "form"),
    [(5, 127, "i8"), (5, 128, "i15"), (5, 32639, "i15"), (5, 32640, "i16"), (4, 127, "i16")],
)
def test_avx2_takes_the_fastest_form_that_is_exact(rows, limit, form):
    g = Graph()
    x = g.input("x", (rows, 8), "int32")
    g.output("y", g.linear(x, **layer(np.random.default_rng(0), 3, 8, limit=limit)))
    assert [node.kernel for node in g.build(kernels="avx2").explain()] == [
        f"linear_{form}_4x16_avx2"
    ]
