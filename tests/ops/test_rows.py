"""The row operators against the real functions that they stand for."""

import numpy as np
import pytest

import tessera
from conformance.ops.oracle.rows import rotation, unpacked
from tessera.ops import Graph, pack_weights

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(5, 192)) * [[1e7], [1e6], [1e5], [1e7], [1e7]]).astype(np.int32)
WEIGHTS = RANDOM.integers(-127, 128, (37, 192), np.int8)
SCALES = RANDOM.integers(1000, 65536, 37, np.uint16)
MATRIX = (WEIGHTS.reshape(37, 3, 64) @ rotation(64)).reshape(37, 192) * SCALES[:, None]


def error(layer, want):
    """The worst row's, as a share of its length."""
    g = Graph()
    g.output("y", layer(g, g.input("x", X.shape, "int32", (-(2**26), 2**26))))
    (got,) = g.build().run(X)
    return (np.linalg.norm(got - want, axis=-1) / np.linalg.norm(want, axis=-1)).max()


@pytest.mark.parametrize(("limit", "most"), [(127, 1e-2), (30000, 2e-4)])
def test_linear_is_as_fine_as_its_limit_whatever_a_rows_size(limit, most):
    settings = {"block": 64, "limit": limit, "shift": 24, "clamp": (-(2**40), 2**40)}
    layer = lambda g, x: g.linear(x, pack_weights(WEIGHTS), SCALES, **settings)  # noqa: E731
    assert error(layer, X @ MATRIX.T / 2**24) < most


def test_embed_gives_the_rows_that_linear_multiplies_by():
    def layer(g, _):
        return g.embed([3, 36], pack_weights(WEIGHTS), SCALES, width=192, block=64, shift=0)

    assert error(layer, MATRIX[[3, 36]]) == 0


def test_norm_is_a_layer_norm():
    centred = X - X.mean(1, keepdims=True)
    want = centred / np.sqrt(centred.var(1, keepdims=True) + 1e10) / np.sqrt(192) * 2**24
    gain = np.full(192, 2**24)
    assert error(lambda g, x: g.norm(x, gain, center=True, epsilon=10**5, shift=30), want) < 1e-5


def test_activate_with_a_table_of_sigmoids_is_silu():
    entries = np.round(32767 / (1 + np.exp(-np.arange(-512, 513) / 32))).astype(np.int16)
    assert error(lambda g, x: g.activate(x, entries, step=10), X / (1 + np.exp(-X / 2**23))) < 2e-4


def test_rotary_multiplies_by_a_complex_number():
    turns, positions = np.exp(1j * np.outer(range(7), 0.8 ** np.arange(16))), [6, 0, 1, 2, 2]
    table = np.round(np.stack([turns.real, turns.imag], 1) * 2**30).astype(np.int32)
    heads = X.reshape(5, 6, 32)
    want = (heads[..., :16] + 1j * heads[..., 16:]) * turns[positions, None]
    layer = lambda g, x: g.rotary(g.reshape(x, heads.shape), table, positions, shift=30)  # noqa: E731
    assert error(layer, np.concatenate([want.real, want.imag], -1)) < 1e-5


def test_attention_keeps_a_long_tail_of_keys_beside_one_that_outweighs_it():
    """Weights of 15 bits in all would drop the tail, each of whose keys has 2^-17 of the first."""
    keys, values = np.zeros((20_000, 1, 1), np.int32), np.full((20_000, 1, 1), 2**20, np.int32)
    keys[0], values[0] = 17 * 4096, 0
    tail = 19_999 * 2.0**-17
    want = np.array([[[2**20 * tail / (1 + tail)]]])
    assert error(lambda g, _: g.attention([[[1]]], keys, values, 0, 20_000, shift=0), want) < 0.01


def test_attention_is_a_softmax_over_grouped_heads():
    k, v = (RANDOM.normal(size=(2, 300, 2, 32)) * 1e6).astype(np.int32)
    q = X.reshape(5, 6, 32)
    scores = np.einsum("thd,shd->ths", q.astype(float), k.repeat(3, 1)) / 2**45
    weights = 2 ** (scores - scores.max(-1, keepdims=True))
    want = np.einsum("ths,shd->thd", weights / weights.sum(-1, keepdims=True), v.repeat(3, 1))
    layer = lambda g, x: g.attention(g.reshape(x, q.shape), k, v, 0, 300, shift=33)  # noqa: E731
    assert error(layer, want) < 2e-3


@pytest.mark.parametrize("shape", [(1, 1), (16, 4), (17, 7), (33, 64)])
def test_packed_weights_read_back(shape):
    weights = RANDOM.integers(-128, 128, shape[::-1], np.int8).T
    assert np.array_equal(unpacked(pack_weights(weights), *shape), weights)


@pytest.mark.parametrize(
    ("weights", "code"),
    [(np.ones((2, 2)), "dtype_mismatch"), (np.ones(4, np.int8), "shape_mismatch")],
)
def test_only_a_matrix_of_bytes_is_packed(weights, code):
    with pytest.raises(tessera.Refusal, match=code):
        pack_weights(weights)


@pytest.mark.parametrize("kernels", tessera.kernel_sets())
def test_an_item_under_a_mask_has_the_same_bytes_in_any_batch_and_padding(kernels):
    g = Graph()
    items, tokens = g.extent("items", range(1, 4)), g.extent("tokens", range(1, 301))
    x = g.input("x", (items, tokens, 2, 8), "int32", (-(2**26), 2**26))
    mask = g.input("mask", (items, 1, 1, tokens), "int32")
    g.output("y", g.masked_attention(x, x, x, mask, shift=22))
    model, rng = g.build(kernels=kernels), np.random.default_rng(0)
    text = rng.integers(-(2**17), 2**17, (1, 140, 2, 8), np.int32)
    (alone,) = model.run(text, np.zeros((1, 1, 1, 140), np.int32))
    padded = rng.integers(-(2**26), 2**26, (3, 300, 2, 8), np.int32)
    masks = np.full((3, 1, 1, 300), -(2**20), np.int32)
    places = [np.s_[start : start + 140] for start in (0, 77, 160)]
    for item, place in enumerate(places):
        padded[item, place], masks[item, 0, 0, place] = text[0], 0
    (together,) = model.run(padded, masks)
    assert all(np.array_equal(together[i, place], alone[0]) for i, place in enumerate(places))
    assert len(np.unique(alone)) > 1000
