"""`inputs=`: a model of any format that starts at a tensor within it."""

import json
import re
import warnings

import numpy as np
import pytest

import tessera

pytest.importorskip("tflite")
onnx = pytest.importorskip("onnx")

from conformance.tflite_models.writer import Operator, Subgraph, Tensor, constant, write  # noqa: E402


def refusal(source, **options):
    with pytest.raises(tessera.Refusal) as raised:
        tessera.load(source, **options)
    return raised.value


def bytes_(name, width=2):
    return Tensor((1, width), "int8", 0.5, name=name)


def tflite_model():
    """y = (relu(x) split in two, and added) + other."""
    x, whole = bytes_("x", 4), bytes_("whole", 4)
    left, right, both, other, y = map(bytes_, ("left", "right", "both", "other", "y"))
    operators = [
        Operator("RELU", [x], [whole]),
        Operator("SPLIT", [constant(1, name="axis"), whole], [left, right]),
        Operator("ADD", [left, right], [both], "Add"),
        Operator("ADD", [both, other], [y], "Add"),
    ]
    return write(Subgraph([x, other], [y], operators))


def onnx_model():
    make, info = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    nodes = [
        make("Relu", ["x"], ["whole"]),
        make("Split", ["whole", "axis"], ["left", "right"], axis=1),
        make("Add", ["left", "right"], ["both"]),
        make("Add", ["both", "other"], ["y"]),
    ]
    x, other, y = (info(n, 3, ["batch", w]) for n, w in (("x", 4), ("other", 2), ("y", 2)))
    sizes = onnx.numpy_helper.from_array(np.int64([2, 2]), "axis")
    graph = onnx.helper.make_graph(nodes, "model", [x, other], [y], [sizes])
    return onnx.helper.make_model(graph).SerializeToString()


@pytest.fixture(params=[tflite_model, onnx_model])
def source(request):
    return request.param()


def test_the_named_tensors_come_first_and_inputs_that_are_still_needed_follow(source):
    model = tessera.load(source, inputs=["both"])
    assert [(it.name, it.shape) for it in model.inputs] == [("both", (1, 2)), ("other", (1, 2))]
    assert model.run([[-5, 7]], [[1, 2]])[0].tolist() == [[-4, 9]]


def test_one_result_of_an_operator_is_replaced_and_its_other_is_computed(source):
    model = tessera.load(source, inputs="right", outputs=["both"])
    assert [port.name for port in model.inputs] == ["right", "x"]
    assert model.run([[-10, -20]], [[1, -2, 3, 4]])[0].tolist() == [[-9, -20]]


def test_shapes_sizes_a_new_input(source):
    model = tessera.load(source, inputs=["whole"], outputs=["both"], shapes={"whole": (3, 4)})
    assert model.run(np.full((3, 4), -3, np.int8))[0].tolist() == [[-6, -6]] * 3


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (["hole"], 'no tensor "hole"; it has "whole"'),
        (["axis"], '"axis" is a constant'),
        (["whole", "both"], 'no output depends on "whole"'),
        ([], "one or more"),
        ([3], "one or more"),
        ({"both": 1}, "one or more"),
    ],
)
def test_a_start_that_cannot_be_is_refused_by_name(source, inputs, words):
    refused = refusal(source, inputs=inputs)
    assert refused.code == "invalid_argument" and words in refused.message


def test_a_sealed_model_cannot_be_cut(source):
    assert "sealed" in refusal(tessera.load(source).to_bytes(), inputs=["both"]).message


@pytest.mark.parametrize(
    "name", ["core/kws_ref_model.tflite", "tosa/kws_ref_model.tosa", "onnx/cnn_qoperator_u8.onnx"]
)
def test_the_rest_of_a_real_model_gives_the_bytes_of_the_whole(corpus, name):
    whole, random = tessera.load(corpus / name), np.random.default_rng(0)
    x = random.integers(-3, 100, whole.inputs[0].shape).astype(whole.inputs[0].dtype)
    trace = whole.trace(x)
    layers = [it for it, array in trace.items() if "#" not in it and array.itemsize == 1]
    start = layers[-3]
    rest = tessera.load(corpus / name, inputs=[start])
    assert [port.name for port in rest.inputs] == [start] and len(rest.nodes) < len(whole.nodes)
    np.testing.assert_array_equal(rest.run(trace[start])[0], whole.run(x)[0], strict=True)


def test_a_qdq_model_starts_before_at_or_after_a_quantiser():
    from conformance.onnx_models.writer import Net

    net, grid = Net(), (0.5, np.int8(3))
    before = net.Einsum(net.Det(net.input(2, 3, 3)), equation="i->i")
    levels = net.QuantizeLinear(before, *grid)
    after = net.DequantizeLinear(levels, *grid)
    source = net.giving(net.QuantizeLinear(net.Mul(after, after), *grid)).to_bytes()
    for start, x in ((before, [1.1, -2]), (levels, [5, -1]), (after, [1, -2])):
        assert tessera.load(source, inputs=[start]).run(x)[0].tolist() == [5, 11]


def test_yamnet_gives_literts_scores_from_the_features_that_its_refusal_names(corpus):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    path = corpus / "whole/yamnet.tflite"
    (start,) = json.loads(re.search(r"inputs=(\[.*?\])", refusal(path).message)[1])
    with warnings.catch_warnings(action="ignore"):
        peer = litert.Interpreter(
            str(path),
            experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
    peer.allocate_tensors()
    index = {it["name"]: it["index"] for it in peer.get_tensor_details()}
    peer.set_tensor(index["waveform_binary"], np.sin(np.arange(15600, dtype=np.float32) / 5) / 2)
    peer.invoke()
    for name in (start, "log_mel_spectrogram", "tfl.quantize"):
        model = tessera.load(path, inputs=[name])
        (scores,) = model.run(peer.get_tensor(index[name]))
        np.testing.assert_array_equal(scores, peer.get_tensor(index[model.outputs[0].name]))
        assert scores.max() > 0.5
