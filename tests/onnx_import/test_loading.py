"""Shapes, cuts, external data, refusals and broken files."""

import numpy as np
import pytest

import tessera
from conformance import Dice

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from conformance.onnx_models import answers, networks  # noqa: E402
from conformance.onnx_models.writer import Net  # noqa: E402


def refused(code, *arguments, **options):
    with pytest.raises(tessera.Refusal) as refusal:
        tessera.load(*arguments, **options)
    assert refusal.value.code == code, refusal.value
    return refusal.value.message


@pytest.fixture(scope="module")
def perceptron():
    return networks.perceptron(Dice()).quantized("qdq-int8")


def test_a_symbolic_batch_is_one_unless_shapes_says_otherwise(perceptron):
    x = Net().floats(3, 4, 6)
    one, three = tessera.load(perceptron), tessera.load(perceptron, shapes={"x0": [3, 4, 6]})
    assert one.inputs[0].shape == (1, 4, 6)
    np.testing.assert_array_equal(three.run(x)[0][2:], one.run(x[2:])[0])


def test_other_symbols_need_shapes_and_bind_every_input():
    n = Net()
    a, b = (n.given(np.ones((1, 2), np.int8), ["batch", "length"]) for _ in range(2))
    data = n.giving(n.Add(a, b)).to_bytes()
    assert 'shapes={"x0": [1, length]}' in refused("shape_mismatch", data)
    assert tessera.load(data, shapes={"x0": (2, 7)}).inputs[1].shape == (2, 7)
    assert "length = 7" in refused("shape_mismatch", data, shapes={"x0": (2, 7), "x1": (2, 8)})
    assert '"x0"' in refused("invalid_argument", data, shapes={"x": (2, 7)})


def test_a_shape_must_keep_the_fixed_extents(perceptron):
    assert "[1, 4, 7]" in refused("shape_mismatch", perceptron, shapes={"x0": (1, 4, 7)})


def test_a_cut_and_a_trace_give_the_sources_name_layout_and_grid():
    net = networks.detector(Dice())
    data, name = net.quantized("qoperator-uint8"), "conv0_0_quantized"
    cut = tessera.load(data, outputs=[name, "leakyrelu1_0_quantized"])
    levels = cut.run(net.examples)[0]
    assert (levels.shape, levels.dtype) == ((1, 8, 8, 8), np.uint8)
    np.testing.assert_array_equal(levels, tessera.load(data).trace(net.examples)[name])
    stored = {
        it.name: onnx.numpy_helper.to_array(it)
        for it in onnx.load_from_string(data).graph.initializer
    }
    port = cut.outputs[0]
    assert (port.scale, port.zero_point) == (stored["conv0_0_scale"], stored["conv0_0_zero_point"])
    assert name in refused("invalid_argument", data, outputs=["conv0_quantized"])


def test_a_token_outside_the_table_is_refused_at_run_time():
    n = Net()
    tokens = n.given(np.array([2, -3]))
    model = tessera.load(n.giving(n.Gather(np.array([7, 8, 9], np.int8), tokens)).to_bytes())
    assert model.run(n.examples)[0].tolist() == [9, 7]
    with pytest.raises(tessera.Refusal, match="field_range"):
        model.run(np.array([3, 0]))


def test_an_input_with_two_quantisers_serves_both():
    n = Net()
    x = n.given(n.floats(200, spread=5))
    n.giving(n.QuantizeLinear(x, 0.01, np.int8(3)), n.QuantizeLinear(n.Relu(x), 0.3))
    assert answers.hold(n.to_bytes(), n.examples)[1] < 0.01


def test_an_input_is_never_saturated_for_a_quantiser_that_it_was_not_scaled_for():
    n = Net()
    x = n.given(n.floats(200, spread=500))
    n.giving(n.QuantizeLinear(x, 0.01), n.QuantizeLinear(n.Div(x, n.Cast(n.Size(x), to=1)), 0.1))
    assert "Div: it computes in float32" in refused("unsupported_operator", n.to_bytes())


def test_a_branch_on_a_shape_is_taken_at_import():
    def branch(kind):
        node, result = onnx.helper.make_node(kind, ["x0"], [kind]), onnx.ValueInfoProto(name=kind)
        return onnx.helper.make_graph([node], kind, [], [result])

    n = Net()
    single = n.Equal(n.Size(n.given(np.array([3], np.int8), ["count"])), 1)
    data = n.giving(n.If(single, then_branch=branch("Neg"), else_branch=branch("Sign"))).to_bytes()
    assert tessera.load(data).run([3])[0].tolist() == [-3]
    assert tessera.load(data, shapes={"x0": [2]}).run([3, -4])[0].tolist() == [1, -1]


def test_nodes_may_come_in_any_order(perceptron):
    model = onnx.load_from_string(perceptron)
    model.graph.node.reverse()
    x = Net().floats(1, 4, 6)
    got, want = (tessera.load(data).run(x)[0] for data in (model.SerializeToString(), perceptron))
    np.testing.assert_array_equal(got, want)


@pytest.fixture
def external(perceptron, tmp_path):
    path = tmp_path / "models" / "net.onnx"
    path.parent.mkdir()
    model = onnx.load_from_string(perceptron)
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    return path


def test_external_data_gives_the_same_digest(perceptron, external):
    assert external.with_name("net.data").stat().st_size > 500
    assert tessera.load(external).digest == tessera.load(perceptron).digest


def test_external_data_that_cannot_be_read_is_named(external):
    data = external.with_name("net.data")
    assert "by its path" in refused("external_data", external.read_bytes())
    data.write_bytes(data.read_bytes()[:100])
    assert "the file has 100" in refused("external_data", external)
    data.unlink()
    assert '"net.data", which is missing' in refused("external_data", external)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_inside_the_models_folder(external, tmp_path, way):
    outside = external.with_name("net.data").rename(tmp_path / "net.data")
    external.with_name("net.data").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    location = {"parent": "../net.data", "absolute": str(outside), "link": "net.data"}[way]
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = location if entry.key == "location" else entry.value
    external.write_bytes(model.SerializeToString())
    assert "out of the model's folder" in refused("external_data", external)


def test_a_float_model_is_refused_with_its_operators_and_the_way_out():
    message = refused("unsupported_operator", networks.mobile(Dice()).to_bytes())
    for part in (
        "Conv: it computes in float32",
        "HardSwish",
        "Gemm",
        "Softmax",
        "tessera quantize",
    ):
        assert part in message


def test_dynamic_quantisation_is_refused_as_such():
    n = Net()
    levels, scale, zero = n.DynamicQuantizeLinear(n.input(2, 4), results=3)
    sums = n.MatMulInteger(levels, np.ones((4, 3), np.int8), zero)
    message = refused("unsupported_operator", n.giving(n.Mul(n.Cast(sums, to=1), scale)).to_bytes())
    assert "DynamicQuantizeLinear: it finds its scales at run time" in message
    assert "MatMulInteger" not in message


def test_one_refusal_lists_every_offence_and_a_cut_that_runs():
    n = Net()
    x = n.given(np.ones((1, 1, 4, 4), np.int8))
    kept = n.Abs(x)
    floats = n.Det(n.DequantizeLinear(kept, 0.5))
    _, places = n.MaxPool(kept, kernel_shape=[2, 2], results=2)
    data = n.giving(n.node("acme.Sparkle", floats), places).to_bytes()
    message = refused("unsupported_operator", data)
    for part in ("Det: ", "MaxPool: its second output", "acme.Sparkle: ", f'outputs=["{kept}"]'):
        assert part in message
    assert tessera.load(data, outputs=[kept]).run(n.examples)[0].shape == (1, 1, 4, 4)


def test_float_arithmetic_that_fixed_point_cannot_hold_is_refused():
    n = Net()
    a, b = (n.DequantizeLinear(n.given(np.ones(3, np.int8)), 1e6) for _ in range(2))
    data = n.giving(n.QuantizeLinear(n.Sub(a, n.Mul(b, 1.0000001)), 1e-3)).to_bytes()
    assert "within one step" in refused("unsupported_operator", data)


def test_a_cycle_is_malformed():
    n = Net()
    model = n.giving(n.Abs(n.Neg(n.given(np.ones(2, np.int8))))).proto()
    model.graph.node[0].input[0] = model.graph.node[1].output[0]
    assert "depends on itself" in refused("model_malformed", model.SerializeToString())


def test_a_truncated_file_is_refused(perceptron):
    for size in range(2, len(perceptron), 23):
        refused("model_malformed", perceptron[:size])


def test_a_corrupt_file_is_refused_or_runs(perceptron):
    dice, codes = Dice("corrupt"), set()
    for _ in range(150):
        data = bytearray(perceptron)
        data[dice.between(2, len(data) - 1)] = dice.between(0, 255)
        try:
            model = tessera.load(data, threads=1)
            model.run(*(np.zeros(port.shape, port.dtype) for port in model.inputs))
        except tessera.Refusal as refusal:
            codes.add(refusal.code)
    assert "model_malformed" in codes
