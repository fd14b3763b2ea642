"""Which kernel a contraction gets, and why it may get none."""

import numpy as np
import pytest

import tessera
from tessera.ops import Graph

FAST_SETS = tessera.kernel_sets()[1:]
HAS_BYTES = {"avxvnni", "avx512vnni", "neondot"}
ONES = np.ones((2, 3, 3, 2), np.int8)


def plan(graph, kernels="auto", threads=1):
    """The nodes by operator, once the model has given the interpreter's result."""
    sealed, rng = graph.seal(), np.random.default_rng(0)
    model = tessera.load(sealed, kernels=kernels, threads=threads)
    inputs = [rng.integers(*p.range, p.shape, p.dtype, endpoint=True) for p in model.inputs]
    wanted = tessera.load(sealed, kernels="reference").run(*inputs)
    for got, want in zip(model.run(*inputs), wanted, strict=True):
        np.testing.assert_array_equal(got, want)
    return {node.op: node for node in model.explain()}


def conv_graph(dtype="int8", bounds=None, weights=ONES, **options):
    g = Graph()
    g.output("y", g.conv(g.input("x", (1, 6, 6, 2), dtype, bounds), weights, **options))
    return g


@pytest.mark.parametrize("kernels", FAST_SETS)
@pytest.mark.parametrize(
    ("bounds", "weight", "form"),
    [
        ((1000, 1255), 255, "i8"),
        ((1000, 1256), 1, "i16"),
        ((0, 255), 256, "i16"),
        ((0, 65535), 3000, "i16"),
        ((0, 65536), 1, "i32"),
        ((0, 255), 32768, "i32"),
        ((0, 65535), 4000, "i32"),  # the sums span more than 32 bits
    ],
)
def test_the_form_follows_the_ranges_and_not_the_types(kernels, bounds, weight, form):
    kernel = plan(conv_graph("int64", bounds, ONES.astype(np.int64) * weight), kernels)[
        "conv"
    ].kernel
    kernel = kernel.replace("i8x2", "i8")
    assert kernel.split("_")[1] == ("i16" if form == "i8" and kernels not in HAS_BYTES else form)


def computed_weights():
    g = Graph()
    g.output("y", g.conv(g.input("x", (1, 6, 6, 2), "int8"), g.input("w", ONES.shape, "int8")))
    return g


def computed_bias():
    g = Graph()
    g.output("y", g.conv(g.input("x", (1, 6, 6, 2), "int8"), ONES, g.input("b", (2,), "int8")))
    return g


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (conv_graph("int64", (0, 2**32)), "activations can pass 32 bits"),
        (conv_graph(weights=ONES.astype(np.int64) << 31), "weight, less its zero point"),
        (conv_graph(dilation=2**20, padding=2**20), "too large to stage"),
        (conv_graph(stride=2**31 - 1, padding=2**31 - 1), "too large to stage"),
        (computed_weights(), "weights are computed"),
        (computed_bias(), "bias is computed"),
    ],
)
def test_a_declined_conv_says_why_and_is_still_right(graph, reason):
    conv = plan(graph)["conv"]
    assert conv.kernel == "reference" and reason in conv.declined


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("kernels", FAST_SETS)
def test_padding_far_beyond_the_kernel_stays_fast(kernels, groups):
    weights = ONES[..., : 2 // groups]
    graph = conv_graph(weights=weights, groups=groups, padding=[(70, 3), (2, 900)], x_zero=5)
    assert plan(graph, kernels, threads=2)["conv"].kernel != "reference"


def test_a_transposed_conv_computes_only_what_its_padding_leaves():
    g = Graph()
    x = g.input("x", (1, 2000, 1, 2), "int8")
    g.output("y", g.conv_transpose(x, ONES, stride=(50, 1), padding=[(49_990, 49_900), (0, 0)]))
    assert plan(g)["conv_transpose"].kernel.startswith("gemm_")


@pytest.mark.parametrize(("value", "padding", "absorbed"), [(3, 1, 1), (9, 0, 1), (9, 1, 0)])
def test_a_pad_joins_its_conv_unless_that_pads_with_another_value(value, padding, absorbed):
    g = Graph()
    x = g.pad(g.input("x", (1, 5, 5, 2), "int8"), [(0, 0), (1, 2), (0, 1), (0, 0)], value)
    g.output("y", g.conv(x, ONES, padding=padding, x_zero=3))
    nodes = plan(g)
    assert nodes["conv"].kernel.startswith("gemm_")
    assert (nodes["pad"].computed_with == nodes["conv"].index) == absorbed


@pytest.mark.parametrize("obstacle", ["by pixel", "sums are read twice", "widens"])
def test_a_rescale_that_is_not_the_sums_own_stays_apart(obstacle):
    g = Graph()
    sums = g.conv(g.input("x", (1, 4, 4, 2), "int8"), ONES[: 1 if obstacle == "widens" else 2])
    multiplier = {"by pixel": [[3], [5]], "widens": [3, 5, 7]}.get(obstacle, 3)
    g.output("y", g.rescale(sums, multiplier, 4))
    if obstacle == "sums are read twice":
        g.output("sums", sums)
    conv = plan(g)["conv"]
    assert conv.kernel.startswith("gemm_") and conv.computed_with == conv.index


@pytest.mark.parametrize("kernels", FAST_SETS)
def test_byte_products_do_not_saturate(kernels):
    g = Graph()
    g.output("y", g.matmul(g.input("x", (9, 2), "uint8"), np.full((2, 1), 127, np.int8)))
    model = g.build(kernels=kernels)
    assert model.explain()[0].kernel.startswith("gemm_")
    assert model.run(np.full((9, 2), 255, np.uint8))[0].tolist() == [[64770]] * 9


def test_a_tall_window_over_a_wide_image_is_not_staged():
    g = Graph()
    x = g.input("x", (1, 1, 2**18, 1), "int8")
    weights = np.array([3, 5], np.int8).reshape(1, 2, 1, 1)
    g.output("y", g.conv(x, weights, dilation=(3_000_000, 1), padding=[(3_000_000, 0), (0, 0)]))
    assert "too large to stage" in plan(g)["conv"].declined
