"""ONNX's NonMaxSuppression, and the operators on its padded result, against ONNX Runtime."""

import numpy as np
import pytest

import tessera
from conformance import Dice

pytest.importorskip("ai_edge_litert")
pytest.importorskip("onnxruntime")

from onnx import TensorProto, helper

from conformance.detectors import lane, selections
from conformance.detectors.selections import heads, ints
from conformance.onnx_models.writer import Net


def agreed(net):
    case = {"model": net.to_bytes(), "inputs": [*net.examples.values()]}
    model = tessera.load(case["model"])
    got = model.run(*case["inputs"])
    selections.compare(got, selections.wanted(case))
    return model, got


@pytest.mark.parametrize("form", selections.STEPS)
def test_generated_models_select_what_onnx_runtime_does(form):
    for index in range(2):
        assert [*lane.check(selections.drawn(Dice(form, index), form))] == [f"onnx:{form}"]


@pytest.mark.parametrize(("most", "rows"), [(0, 0), (2, 12), (2**63 - 1, 30)])
def test_the_result_has_the_stated_count_for_each_item_and_class(most, rows):
    net = Net()
    model, _ = agreed(net.giving(net.NonMaxSuppression(*heads(net, 2, 5, 3), ints(most), 0.5)))
    assert model.outputs[0].shape == (rows, 3)
    assert all(
        node.kernel == "best_first" for node in model.nodes if node.op in ("top", "suppress")
    )


@pytest.mark.parametrize(("side", "rows"), [(7, 2), (8, 1)])
def test_an_overlap_that_rounds_to_the_threshold_does_not_pass_it(side, rows):
    net = Net()
    boxes = net.DequantizeLinear(net.given(np.uint8([[[0, 0, 1, 10], [0, 0, 1, side]]])), 1.0)
    _, (kept,) = agreed(
        net.giving(net.NonMaxSuppression(boxes, np.ones((1, 1, 2), "f"), ints(2), 0.7))
    )
    assert (kept[:, 0] == 0).sum() == rows


@pytest.mark.parametrize("threshold", [[], [0.2]])
def test_scores_may_come_from_a_softmax_over_the_classes(threshold):
    net = Net()
    boxes, logits = heads(net, 1, 4, 3)
    net.examples["x1"][:] = [[-128, 0, 90, 5], [127, 30, -90, 7], [3, -70, 0, 100]]
    scores = net.Softmax(net.Mul(logits, 20.0), axis=1)
    agreed(net.giving(net.NonMaxSuppression(boxes, scores, ints(2), 0.5, *threshold)))


def test_an_open_batch_pads_to_each_runs_own_count():
    net = Net()
    boxes, scores = heads(net, 3, 9, 2)
    for port in net.inputs:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    kept = net.NonMaxSuppression(boxes, scores, ints(4), 0.3, 0.4)
    rows = net.GatherND(boxes, net.Gather(kept, ints(0, 2), axis=1))
    source = net.giving(kept, net.Reshape(rows, net.Shape(rows))).to_bytes()
    model = tessera.load(source, shapes={"x0": (range(1, 4), 9, 4)})
    for batch in (1, 3):
        inputs = [it[:batch] for it in net.examples.values()]
        got = model.run(*inputs)
        assert got[0].shape == (batch * 8, 3)
        selections.compare(got, selections.wanted({"model": source, "inputs": inputs}))


@pytest.mark.parametrize("least", [0.3, 2.0])
def test_an_if_may_skip_the_suppression_of_nothing(least):
    net = Net()
    boxes, scores = heads(net, 1, 9, 1)
    passes = net.Greater(net.Reshape(scores, ints(-1)), least)
    boxes, scores = net.Compress(boxes, passes, axis=1), net.Compress(scores, passes, axis=2)
    branches = {}
    for name, result in (
        ("then_branch", net.Identity(np.zeros((0, 3), np.int64))),
        ("else_branch", net.NonMaxSuppression(boxes, scores, ints(4), 0.5)),
    ):
        (node,) = (it for it in net.nodes if result in it.output)
        net.nodes.remove(node)
        port = helper.make_tensor_value_info(result, TensorProto.INT64, None)
        branches[name] = helper.make_graph([node], name, [], [port])
    _, (kept,) = agreed(net.giving(net.If(net.Equal(net.Size(boxes), np.int64(0)), **branches)))
    assert (kept >= 0).any() == (least < 1)


@pytest.mark.parametrize("largest", [0, 1])
def test_a_top_k_of_hundreds_keeps_the_order_of_ties(largest):
    net = Net()
    x = net.DequantizeLinear(net.given(net.rng.integers(-9, 9, (700, 2), np.int8)), 0.5)
    agreed(net.giving(*net.TopK(x, ints(300), axis=0, largest=largest, results=2)))


@pytest.mark.parametrize(
    ("follow", "words"),
    [
        (lambda net, x: net.CumSum(x, np.int64(0)), "CumSum: the size of its input depends"),
        (lambda net, x: net.ReduceMean(x, ints(0)), "ReduceMean: it works along an axis"),
        (lambda net, x: net.Slice(x, ints(-2), ints(9)), "Slice: it counts back from the end"),
        (lambda net, x: net.Reshape(net.Transpose(x), ints(-1)), "Reshape: it merges an axis"),
        (lambda net, x: net.Reshape(x, ints(9)), "Reshape: it fixes a size"),
        (lambda net, x: net.Tile(x, ints(2, 1)), "Tile: it works along an axis"),
        (lambda net, x: net.Add(x, net.Unsqueeze(x, ints(1))), "Add: two of its axes"),
    ],
)
def test_an_operator_that_would_see_the_padding_is_refused(follow, words):
    net = Net()
    kept = net.NonMaxSuppression(*heads(net, 1, 5, 1), ints(3), 0.5)
    with pytest.raises(tessera.Refusal, match=words) as raised:
        tessera.load(net.giving(follow(net, kept)).to_bytes())
    assert raised.value.code == "unsupported_operator"


def test_a_count_that_is_an_input_is_refused_by_name():
    net = Net()
    kept = net.NonMaxSuppression(*heads(net, 1, 5, 1), net.given(ints(3)))
    with pytest.raises(tessera.Refusal, match="max_output_boxes_per_class must be constant"):
        tessera.load(net.giving(kept).to_bytes())


def float_detector():
    """A convolution gives 36 boxes and their scores for two classes."""
    net = Net()
    head = net.Conv(net.input(1, 3, 8, 8), net.weights(6, 3, 3, 3))
    places, scores = net.Split(net.Reshape(head, ints(1, 6, 36)), ints(4, 2), axis=1, results=2)
    return net, net.Transpose(net.Sigmoid(places), perm=[0, 2, 1]), net.Sigmoid(scores)


@pytest.mark.parametrize("by_top_k", [False, True])
def test_a_float_detector_is_quantised_whole_and_measured_before_it_selects(by_top_k):
    net, boxes, scores = float_detector()
    if by_top_k:
        _, order = net.TopK(net.ReduceMax(scores, ints(0, 1), keepdims=0), ints(2), results=2)
        rows = net.Gather(boxes, order, axis=1)
    else:
        kept = net.NonMaxSuppression(boxes, scores, ints(1), 0.5, 0.6)
        rows = net.GatherND(boxes, net.Gather(kept, ints(0, 2), axis=1))
    source = net.giving(rows).to_bytes()
    model = tessera.quantize(source, [{"x0": net.floats(1, 3, 8, 8)} for _ in range(16)])
    case = {"model": source, "inputs": [*net.examples.values()]}
    np.testing.assert_allclose(model.run(*case["inputs"])[0], selections.wanted(case)[0], atol=0.02)
    assert "before the model selects" in model.quality.inputs
    assert len(model.quality.outputs) == 2 and not model.quality.is_poor
