"""The shared layers with no front end: each is within its own reckoned error of float64."""

import math
import subprocess
import sys

import numpy as np
import pytest

from tessera._functions import FLOAT64
from tessera._layers import Unsupported, edges, movement, nonlinear, norms, products, reals
from tessera._layers.grids import Grid, quantize
from tessera._layers.softmax import log_softmax, softmax
from tessera._layers.values import Joined, Weights
from tessera.ops import Graph

SHAPE = (3, 6, 16)
WEIGHTS = np.random.default_rng(1).normal(0, 0.3, (16, 5)).astype(np.float32)
GAIN = np.linspace(0.5, 2, 16, dtype=np.float32)
CAUSAL = np.triu(np.full((6, 16), -np.inf, np.float32), 1)


def declared(g, dtype):
    """An input that spans about [-4, 4], and values that lie on its grid."""
    scale = 4 / 2 ** (np.iinfo(dtype).bits - 1)
    limits = np.iinfo(dtype)
    levels = np.random.default_rng(0).integers(limits.min, limits.max, SHAPE, endpoint=True)
    return edges.quantized_input(g, "x", SHAPE, scale, 3, dtype), (levels - 3) * scale


def float_softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def float_standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def float_local_response(x):
    squares = np.pad(x * x, [(0, 0), (1, 1), (0, 0)])
    return x / (2 + 0.5 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3) ** 0.75


def attention(g, x):
    scores = products.matmul(g, x, movement.transposed(g, x, [0, 2, 1]))
    return products.matmul(g, softmax(g, reals.scaled(g, scores, 0.25), 2), x)


def above_one(g, x):
    return reals.add(g, nonlinear.magnitude(g, x), np.float32(1))


# Each layer, and what it stands for.
LAYERS = {
    "affine": (
        lambda g, x: reals.subtract(g, reals.scaled(g, x, GAIN), GAIN),
        lambda x: x * GAIN - GAIN,
    ),
    "square": (lambda g, x: reals.multiply(g, x, x), np.square),
    "clip": (lambda g, x: reals.clip(g, x, -0.3, 1.7), lambda x: x.clip(-0.3, 1.7)),
    "quotient": (
        lambda g, x: reals.clip(g, nonlinear.divide(g, x, above_one(g, x)), -1, 1),
        lambda x: x / (abs(x) + 1),
    ),
    "inverse_root": (
        lambda g, x: reals.clip(g, nonlinear.power(g, above_one(g, x), np.array(-0.5)), 0, 1),
        lambda x: (abs(x) + 1) ** -0.5,
    ),
    "tanh": (lambda g, x: nonlinear.curve(g, x, FLOAT64.tanh), np.tanh),
    "matmul": (
        lambda g, x: products.matmul(g, x, WEIGHTS, GAIN[:5]),
        lambda x: x @ WEIGHTS + GAIN[:5],
    ),
    "softmax": (lambda g, x: softmax(g, x, 1), lambda x: float_softmax(x, 1)),
    "masked_softmax": (
        lambda g, x: softmax(g, reals.add(g, x, CAUSAL), 2),
        lambda x: float_softmax(x + CAUSAL, 2),
    ),
    "log_softmax": (lambda g, x: log_softmax(g, x, 2), lambda x: np.log(float_softmax(x, 2))),
    "layer_norm": (
        lambda g, x: reals.multiply(g, norms.standardized(g, x, [1, 2], 1e-5), GAIN),
        lambda x: float_standardized(x, (1, 2)) * GAIN,
    ),
    "rms_norm": (
        lambda g, x: norms.standardized(g, x, [2], 1e-5, centre=False),
        lambda x: x / np.sqrt((x * x).mean(2, keepdims=True) + 1e-5),
    ),
    "unit_length": (
        lambda g, x: norms.unit_length(g, x, 2),
        lambda x: x / np.linalg.norm(x, axis=2, keepdims=True),
    ),
    "batch_norm": (
        lambda g, x: norms.batch_norm(g, x, np.array(1.0), np.array(3.0), 1.0, GAIN, GAIN),
        lambda x: (x - 1) / 2 * GAIN + GAIN,
    ),
    "local_response": (
        lambda g, x: norms.local_response(g, x, 3, 2.0, 0.5, 0.75),
        float_local_response,
    ),
    "joined": (
        lambda g, x: Joined((6, 6, 16), (x, reals.scaled(g, x, 0.3)), 0),
        lambda x: np.concatenate([x, 0.3 * x]),
    ),
    "attention": (attention, lambda x: float_softmax(x @ x.transpose(0, 2, 1) / 4, 2) @ x),
}


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_within_the_error_that_it_reckons(name, dtype):
    layer, definition = LAYERS[name]
    g = Graph()
    x, values = declared(g, dtype)
    term, error = reals.fixed(g, layer(g, x))
    g.output("y", term.ints.laid(g))
    (levels,) = g.build().run(values.astype(np.float32))
    got = (levels.astype(np.int64) - term.zero) * term.scale
    assert np.abs(got - definition(values)).max() <= error + 1e-12  # float64's own rounding
    assert error < 2**-9


@pytest.mark.parametrize("name", ["affine", "softmax", "layer_norm", "attention"])
def test_a_quantised_layer_is_within_one_step(name):
    layer, definition = LAYERS[name]
    g, grid = Graph(), Grid(np.array(2.0**-5), np.array(100), "uint8")
    x, values = declared(g, "int8")
    g.output("y", quantize(g, layer(g, x), grid).laid(g))
    (levels,) = g.build().run(values.astype(np.float32))
    exact = (definition(values) / grid.scale + 100).clip(0, 255)
    assert levels.dtype == np.uint8
    assert np.abs(levels - exact).max() < 1


def test_a_grid_finer_than_the_error_is_refused():
    g = Graph()
    x, _ = declared(g, "int16")
    smooth = nonlinear.curve(g, x, FLOAT64.tanh)
    quantize(g, smooth, Grid(np.array(4 * smooth.error), np.array(0), "int16"))
    with pytest.raises(Unsupported, match="within one step"):
        quantize(g, smooth, Grid(np.array(smooth.error), np.array(0), "int16"))


def test_quantised_weights_multiply_exactly():
    g = Graph()
    x, _ = declared(g, "int8")
    weights = Weights(np.ones((16, 5), np.int8), np.array(0), GAIN[:5].astype(np.float64))
    assert products.matmul(g, x, weights).error == 0


def test_floats_cross_both_edges():
    g, unit = Graph(), reals.unit_for(8.0, reals.BITS)
    x = edges.fine_input(g, "x", SHAPE, unit)
    edges.float_output(g, "shares", softmax(g, x, 2))
    edges.float_output(g, "normal", norms.standardized(g, x, [2], 1e-5))
    values = np.random.default_rng(0).normal(0, 2, SHAPE).astype(np.float32)
    shares, normal = g.build().run(values)
    np.testing.assert_allclose(shares, float_softmax(values.astype(float), 2), atol=1e-5)
    np.testing.assert_allclose(normal, float_standardized(values.astype(float), 2), atol=1e-4)


def test_a_value_with_no_bound_is_refused():
    with pytest.raises(Unsupported, match="no bound"):
        reals.unit_for(math.inf, reals.BITS)


def test_the_layers_load_no_front_end(request):
    code = (
        "import sys; from tessera._layers import edges, grids, movement, norms, products, softmax;"
        "print({'onnx', 'mpmath', 'tessera.importers'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, cwd=request.config.rootpath)
    assert done.stdout.strip() == b"set()"
