"""The layers over the row operators, beside the real functions that they stand for."""

import math

import numpy as np
import pytest

from tessera._layers.rows import activations, attention, balance, dense, fixed, norms, sums
from tessera.ops import Graph

EXPONENT = -20


def through(layers, x, peak=8):
    """What `layers(g, rows)` makes of the real rows `x`, and the bounds that it states."""
    g, most = Graph(), peak << -EXPONENT
    rows = fixed.rows(g.input("x", x.shape, "int64", (-most, most)), EXPONENT, peak)
    result = layers(g, rows)
    g.output("y", result.tensor)
    (y,) = g.build(threads=1).run(np.rint(np.ldexp(x, -EXPONENT)).astype(np.int64))
    y = np.ldexp(y.astype(float), result.exponent)
    assert np.abs(y).max() <= result.peak and np.linalg.norm(y, axis=-1).max() <= result.length
    return y * result.scale + result.offset


def error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def rms_norm(x, gain):
    return x / np.sqrt((x * x).mean(-1, keepdims=True)) * gain


def test_a_total_adds_the_second_half_to_the_first():
    assert sums.total(np.array([1e16, 1, -1e16, 1, 1])) == 3
    assert sums.total(np.array([1e16, -1e16, 1, 1, 1])) == 0


@pytest.mark.parametrize("width", [64, 50, 7, 768])
def test_the_input_that_reaches_a_bound_is_not_clamped(width):
    """By Cauchy and Schwarz, that is the row of weights itself."""
    weights = np.random.default_rng(width).normal(size=(20, width))
    norm = norms.Norm(np.ones(width), np.zeros(width), 0, center=False)
    products = []

    def layers(g, x):
        layer = dense.Dense(weights, np.zeros(20))
        products.append(dense.prepare(g, norms.normalize(g, x, norm), layer))
        return dense.within(g, products[0])

    got = through(layers, weights)
    assert got.diagonal() == pytest.approx((rms_norm(weights, 1) @ weights.T).diagonal(), rel=0.005)
    assert 0.8 * products[0].peak < got.max() < 0.995 * products[0].peak


def test_each_precision_leaves_less_error():
    rng = np.random.default_rng(3)
    x, layer = rng.normal(size=(30, 64)), dense.Dense(rng.normal(size=(40, 64)), np.ones(40))

    def error_at(precision):
        got = through(lambda g, rows: dense.within(g, dense.prepare(g, rows, layer, precision)), x)
        return error(got, x @ layer.weights.T + 1)

    coarse, fine, full = map(error_at, (dense.COARSE, dense.FINE, dense.FULL))
    assert coarse < 0.01 and fine < 0.8 * coarse and full < 0.05 * coarse


def test_balancing_keeps_the_product_and_takes_the_error_of_a_large_gain():
    rng = np.random.default_rng(1)
    x, gain, bias = rng.normal(size=(30, 128)), np.ones(128), rng.normal(size=128)
    gain[5] = 100
    layer = dense.Dense(rng.normal(size=(40, 128)) / gain, rng.normal(size=40))
    wanted = (rms_norm(x, gain) + bias) @ layer.weights.T + layer.bias

    def error_with(factors):
        def layers(g, rows):
            rows = norms.balanced(g, rows, norms.Norm(gain, bias, 0, center=False), factors)
            return dense.within(g, dense.prepare(g, rows, layer))

        return error(through(layers, x), wanted)

    loud = balance.loudness(gain)
    factors = balance.factors(loud, balance.survey(layer.weights, loud).columns)
    assert error_with(factors) < 0.008 and error_with(np.ones(128)) > 0.03


def test_a_stream_is_made_coarser_before_it_outgrows_a_norm():
    rng = np.random.default_rng(2)
    x, weights = rng.normal(size=(4, 32)), rng.normal(size=(32, 32)) * 1e9
    norm = norms.Norm(np.ones(32), np.zeros(32), 0, center=False)

    def layers(g, rows):
        stream = dense.add_to(g, rows, dense.prepare(g, rows, dense.Dense(weights, np.zeros(32))))
        assert stream.exponent > rows.exponent
        return norms.normalize(g, stream, norm)

    assert error(through(layers, x), rms_norm(x + x @ weights.T, 1)) < 0.02


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("gelu", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
        ("silu", lambda x: x / (1 + math.exp(-x))),
        ("relu", lambda x: max(x, 0)),
        ("tanh", math.tanh),
    ],
)
def test_an_activation_follows_its_function_past_its_table(name, function):
    x = np.linspace(-100, 100, 4001)[None]
    got = through(lambda g, rows: activations.activate(g, rows, name), x, peak=100)
    assert got[0] == pytest.approx([*map(function, x[0])], rel=4e-5, abs=5e-4)


def test_the_rotary_table_is_right_at_far_positions():
    g, frequencies = Graph(), np.array([1, 0.3, 1e-4])
    g.output("table", attention.rotary_table(g, frequencies, 40000))
    angles = np.arange(40000)[:, None] * frequencies
    wanted = np.stack([np.cos(angles), np.sin(angles)], 1) * 2**30
    assert np.abs(g.build(threads=1).run()[0] - wanted).max() < 0.6
