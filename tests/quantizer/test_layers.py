"""Linear layers, norms, activations, tables and convolutions, lowered with no samples."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import tessera
from tessera._layers.rows import matrices
from tests.quantizer.canonical import Net, normal, relative

EXACT = 1e-3  # what the finest plan leaves


def test_each_level_has_the_noise_that_it_states():
    net = Net(x=normal(64, 128))
    y = net.linear(net.norm("x", 128), 128, 96)
    wanted, found = net.floats(y), []
    for level in range(4):
        lowered = net.lowered(y, net.plan(y, **{y: level}))
        (got,) = lowered.graph.build().run(net.inputs["x"])
        found.append(np.sqrt(np.mean(np.square(got - wanted))))
        layer = lowered.layers[y]
        assert layer.level == level
        stated = np.hypot(layer.levels[level].noise, layer.levels[level].steady)
        assert 0.7 < found[-1] / np.sqrt(np.mean(np.square(stated))) < 1.4
    assert found[0] > 1.1 * found[1] > 1.4 * found[2] > 30 * found[3]


def test_a_later_lowering_rounds_only_the_weights_that_changed(monkeypatch):
    net = Net(x=normal(1, 8, 32))
    y = net.block("x", 32)
    plan, calls, rounded = net.plan(y), [], matrices.rounded
    last = list(net.lowered(y, plan).layers)[-1]
    monkeypatch.setattr(matrices, "rounded", lambda *a, **k: calls.append(1) or rounded(*a, **k))
    again = net.lowered(y, replace(plan, levels={last: 3})).graph.seal()
    assert len(calls) == 1
    assert again == net.lowered(y, net.plan(y, **{last: 3})).graph.seal()


@pytest.mark.parametrize("is_after_norm", [True, False])
def test_loud_channels_and_a_large_mean_cost_no_precision(is_after_norm):
    net = Net(x=normal(64, 128))
    gain, bias = np.where(np.arange(128) % 32, 1.0, 100.0), 20 * normal(128)
    if is_after_norm:
        x = net.norm("x", 128, gain, bias)
    else:
        x = net("Add", net("Mul", net.norm("x", 128), gain), bias)
    weights = net.weights(64, 128) / gain
    y = net("tessera.Linear", x, weights, -weights @ bias)
    plan = net.plan(y, has_samples=not is_after_norm)
    assert net.error(y, plan, x=normal(64, 128, seed=2)) < 0.02


def test_an_input_far_from_the_measured_ones_does_not_saturate():
    net = Net(x=normal(1, 8, 32))
    y = net.block(net.linear(net("Relu", net.linear("x", 32, 32)), 32, 32), 32)
    assert net.error(y, net.finest(y), x=normal(1, 8, 32, seed=2) * 250) < EXACT


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
def test_the_grid_of_an_input_follows_its_samples(size):
    net = Net(x=normal(16, 32) * np.float32(size))
    y = net("tessera.Linear", "x", net.weights(8, 32) / size, np.zeros(8))
    assert net.error(y, net.finest(y, has_samples=True), x=net.inputs["x"] * 100) < EXACT


def test_features_of_very_different_sizes_all_count():
    sizes = np.float32(10.0 ** np.linspace(-3, 5, 32))
    net = Net(x=normal(64, 32) * sizes)
    y = net("tessera.Linear", "x", net.weights(8, 32) / sizes, np.zeros(8))
    assert net.error(y, net.plan(y, has_samples=True)) < 0.02


@pytest.mark.parametrize("activation", ["Relu", "Tanh", "gelu"])
def test_a_deep_network_without_norms_keeps_its_precision(activation):
    net, x = Net(x=normal(16, 64)), "x"
    for _ in range(12):
        x = net.linear(x, 64, 64, 1.4)
        x = net("tessera.Activate", x, name="gelu") if activation == "gelu" else net(activation, x)
    assert net.error(x, net.finest(x)) < 3 * EXACT


def test_a_gated_layer_is_one_activation():
    net = Net(x=normal(8, 32))
    x = net.norm("x", 32)
    gate = net("tessera.Activate", net.linear(x, 32, 64), name="silu")
    y = net.linear(net("Mul", gate, net.linear(x, 32, 64)), 64, 32)
    assert net.error(y, net.finest(y)) < EXACT
    nodes = net.lowered(y).graph.build().nodes
    assert [len(node.operands) for node in nodes if node.op == "activate"] == [2, 3]


@pytest.mark.parametrize(("level", "size", "most"), [(0, 1, 0.01), (1, 2, 1e-4)])
def test_a_large_table_takes_a_byte_or_two_for_each_number(level, size, most):
    net = Net(ids=np.array([[0, 5, 2047, -1]]))
    y = net("Gather", normal(2048, 64) + 3, "ids")
    plan = net.plan(y, **{y: level})
    assert net.error(y, plan) < most / 3
    assert len(net.lowered(y, plan).graph.seal()) < 2048 * 64 * size * 1.1


def test_sines_of_computed_positions_are_precise():
    net = Net(at=np.arange(0, 4000, 37).reshape(-1, 1))
    angles = net("Mul", net("Cast", "at", to=1), 2.0 ** -np.arange(8))
    y = net("Concat", net("Sin", angles), net("Cos", angles), axis=1)
    assert net.error(y) < 1e-5


@pytest.mark.parametrize(
    ("shape", "weights", "attributes"),
    [
        ((2, 3, 8, 12), (32, 3, 4, 4), {"strides": [4, 4]}),
        ((2, 3, 9, 14), (32, 3, 4, 4), {"strides": [4, 4]}),
        ((1, 3, 4, 4, 4), (32, 3, 2, 2, 2), {"strides": [2, 2, 2]}),
        ((2, 5, 17), (32, 5, 3), {"strides": [2], "pads": [1, 1]}),
        ((1, 4, 7, 6), (32, 4, 3, 2), {"dilations": [2, 1], "pads": [2, 0, 1, 1]}),
        ((1, 8, 9), (32, 2, 4), {"group": 4, "auto_pad": "SAME_UPPER"}),
        ((1, 32, 5, 5), (32, 1, 3, 3), {"group": 32, "pads": [1, 1, 1, 1]}),
        ((1, 16, 5), (32, 1, 3), {"group": 16}),
        ((1, 6, 3, 3), (32, 6, 1, 1), {}),
    ],
)
@pytest.mark.parametrize("is_first", [True, False])
def test_a_transformers_convolution_needs_no_samples(shape, weights, attributes, is_first):
    net, x = Net(x=normal(*shape)), "x"
    if not is_first:
        x = net("Conv", x, net.weights(shape[1], shape[1], *[1] * len(shape[2:])))
    x = net("Conv", x, net.weights(*weights), normal(32), **attributes)
    y = net.block(net("Transpose", net("Reshape", x, [0, 32, -1]), perm=[0, 2, 1]), 32)
    model = net.lowered(y, net.finest(y)).graph.build()
    assert relative(model.run(net.inputs["x"])[0], net.floats(y)) < EXACT
    assert "conv" not in {node.op for node in model.nodes}


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [("InstanceNormalization", {}), ("GroupNormalization", {"num_groups": 4})],
)
def test_a_norm_over_an_open_length_is_precise_at_any_size(kind, attributes):
    net = Net(x=normal(2, 4, 40))
    x = net("Conv", "x", net.weights(32, 4, 1), np.zeros(32))
    x = net(kind, x, 1 + normal(32) / 4, normal(32), epsilon=1e-5, **attributes)
    y = net.block(net("Transpose", x, perm=[0, 2, 1]), 32)
    model = net.lowered(y, net.finest(y), x=(range(1, 3), 4, range(2, 3000))).graph.build()
    for x in (normal(2, 4, 9) * 0.01, normal(1, 4, 50) * 200):
        assert relative(model.run(x)[0], net.floats(y, x=x)) < 2 * EXACT


def test_a_norm_may_be_wider_than_the_operator():
    net = Net(x=normal(2, 20000) + 3)
    assert net.error(net.norm("x", 20000, 1 + normal(20000) / 4, 0.5)) < 1e-5


def convolved(net, x, channels=32):
    return net("Conv", x, 1.3 * net.weights(32, channels, 3, 3), normal(32) / 10, pads=[1] * 4)


BETWEEN = {
    "a residual": lambda net, x: net("Relu", net("Add", convolved(net, x), x)),
    "a pool": lambda net, x: net("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]),
    "a join": lambda net, x: convolved(net, net("Concat", x, convolved(net, x), axis=1), 64),
    "a gate": lambda net, x: net("Mul", x, net("Sigmoid", net("GlobalAveragePool", x))),
    "a curve": lambda net, x: net("HardSwish", x),
}


@pytest.mark.parametrize("between", BETWEEN)
def test_the_importers_rules_keep_their_precision_far_from_any_norm(between):
    net, x = Net(x=normal(1, 32, 4, 4)), "x"
    for _ in range(4):
        x = convolved(net, net("Relu", x))
    x = BETWEEN[between](net, x)
    y = net.block(net("Transpose", net("Reshape", x, [0, 32, -1]), perm=[0, 2, 1]), 32)
    assert net.error(y, net.finest(y)) < 2 * EXACT


def test_a_stream_holds_values_far_past_any_that_was_measured():
    """Two channels are silent while it is measured, and then a million times the others."""
    net = Net(x=normal(8, 32) * (np.arange(32) > 1))
    gains = np.where(np.arange(32) > 1, 1.0, 1e6)
    loud = net("tessera.Linear", net.norm("x", 32, center=0), np.diag(gains), np.zeros(32))
    y = net.norm(net("Add", "x", loud), 32)
    assert net.error(y, net.finest(y), x=normal(8, 32, seed=2)) < 0.01


@pytest.mark.parametrize(
    ("kind", "operands"), [("Log", ()), ("Pow", (1.5,)), ("Pow", (-0.3,)), ("Softsign", ())]
)
def test_any_tensor_has_its_logarithm_and_its_powers(kind, operands):
    net = Net(x=np.float32(np.geomspace(0.01, 900, 50)))
    assert net.error(net(kind, "x", *operands)) < 1e-4


@pytest.mark.parametrize(
    ("kind", "attributes"), [("Floor", {}), ("Ceil", {}), ("Round", {}), ("Cast", {"to": 6})]
)
def test_any_tensor_can_be_made_whole(kind, attributes):
    net = Net(x=np.arange(-40, 40, dtype=np.float32) / 4)
    for by in (1.0, 3.0) if kind != "Round" else (1.0,):
        y = net(kind, net("Div", "x", by), **attributes)
        (got,) = net.lowered(y).graph.build().run(net.inputs["x"])
        assert got.dtype == net.floats(y).dtype and got.tolist() == net.floats(y).tolist()


def test_small_whole_numbers_are_not_rounded_by_a_norm():
    net = Net(x=np.arange(32).reshape(2, 16) % 3 == 0)
    assert net.error(net.norm(net("Cast", "x", to=1), 16)) < 1e-5


def test_products_of_computed_tensors_keep_their_precision():
    net = Net(x=normal(2, 9, 16))
    q, k = (net.linear("x", 16, 16) for _ in "qk")
    y = net("MatMul", q, net("MatMul", net("Transpose", k, perm=[0, 2, 1]), "x"))
    assert net.error(net("Sigmoid", y), net.finest(y)) < 3 * EXACT


@pytest.mark.parametrize("power", [0.5, 0.4])
def test_a_distance_keeps_its_precision(power):
    net = Net(x=normal(4, 16))
    apart = net("Sub", net.linear("x", 16, 32), net.linear("x", 16, 32))
    y = net("Pow", net("ReduceSum", net("Pow", apart, 2.0), [1]), power)
    assert net.error(y, net.finest(y)) < EXACT


def test_a_constant_may_be_larger_than_the_tensor_that_it_meets():
    centres, x = normal(16, 8, seed=2), normal(1, 8)
    text = """<ir_version: 9, opset_import: ["": 20]>
        net (float[1, 8] x) => (float[1, 16, 8] y) <int64[1] axes = {1}> {
            column = Unsqueeze(x, axes)
            y = Sub(column, centres)
        }"""
    source = onnx.parser.parse_model(text)
    source.graph.initializer.append(onnx.numpy_helper.from_array(centres, "centres"))
    (got,) = tessera.quantize(source.SerializeToString()).run(x)
    assert relative(got, x[:, None] - centres) < 1e-5
