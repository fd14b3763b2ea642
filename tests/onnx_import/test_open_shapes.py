"""A range in `shapes` gives one model for every size in it."""

import numpy as np
import pytest

import tessera
from conformance import Dice, _opening

pytest.importorskip("onnxruntime")

from conformance.onnx_models import exports, lane_open_onnx
from conformance.onnx_models.writer import Net


def case_of(family, seed=0):
    return lane_open_onnx.export_case(Dice(family, seed), family)


def texts(*symbols):
    """Two integer inputs, which the file describes by these symbols."""
    net = Net()
    return net, *(net.given(np.zeros((2, 3), np.int32), shape) for shape in symbols)


@pytest.mark.parametrize("family", exports.FAMILIES)
def test_a_model_that_computes_with_its_shapes_agrees_with_onnx_runtime_at_each_size(family):
    for seed in range(2):
        assert list(lane_open_onnx.check(case_of(family, seed))) == [f"open_onnx:{family}"]


@pytest.mark.parametrize("seed", range(5))
def test_a_text_keeps_its_bytes_in_any_batch_and_under_any_masked_padding(seed):
    case = case_of("encoder", seed)
    model, (ids, mask) = _opening.load_open(case), case["inputs"].values()
    states, means = model.run(ids, mask)
    for row, length in enumerate(mask.sum(1)):
        alone = model.run(ids[row : row + 1, :length], mask[row : row + 1, :length])
        assert alone[0].tobytes() == states[row, :length].tobytes()
        assert alone[1].tobytes() == means[row].tobytes()


def test_an_open_batch_has_the_bytes_of_a_fixed_one_on_fast_kernels():
    case = case_of("vision")
    (x,) = case["inputs"].values()
    model = tessera.load(case["model"], shapes={"x0": (range(1, 33), *x.shape[1:])})
    single = tessera.load(case["model"], shapes={"x0": (1, *x.shape[1:])})
    assert model.run(x)[1][-1].tobytes() == single.run(x[-1:])[1].tobytes()
    assert "reference" not in {node.kernel for node in model.nodes}


def test_a_sealed_model_keeps_its_formulas():
    net = Net()
    x = net.given(np.zeros((1, 1, 9), np.uint8), ["batch", 1, "time"])
    net.giving(net.MaxPool(x, kernel_shape=[3], strides=[2]))
    model = tessera.load(net.to_bytes(), shapes={"x0": (range(1, 3), 1, range(3, 100))})
    again = tessera.load(model.to_bytes())
    assert repr(again.outputs[0].shape) == "(batch, 1, (time-1)//2)"
    assert again.outputs[0].shape[2].at({"time": 10}) == 4
    assert list(again.extents) == ["batch", "time"]


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((5, 8), r'"batch" is 5, outside \[1, 4\], at axis 0 of input "x0"'),
        ((1, 20), r'is 20, outside \[4, 16\], at axis 1 of input "x0"'),
        ((1, 6), r'input "x0" must have shape \[batch, 4\*tokens/4\], not \[1, 6\]'),
    ],
)
def test_a_size_outside_its_range_is_refused_with_its_place(shape, words):
    net, x = texts(["batch", "tokens"])
    model = tessera.load(
        net.giving(net.Neg(x)).to_bytes(), shapes={"x0": (range(1, 5), range(4, 17, 4))}
    )
    assert model.run(np.ones((4, 12), np.int32))[0].sum() == -48
    with pytest.raises(tessera.Refusal, match=f"shape_mismatch: .*{words}"):
        model.run(np.ones(shape, np.int32))


def test_a_symbol_gives_its_range_to_every_input_that_has_it():
    net, x, y = texts(["batch", "tokens"], ["batch", "tokens"])
    data = net.giving(net.Add(x, y)).to_bytes()
    model = tessera.load(data, shapes={"x0": (range(1, 5), range(1, 9))})
    assert repr(model.inputs[1].shape) == "(batch, tokens)"
    with pytest.raises(tessera.Refusal, match=r"batch = range\(1, 5\).*not \[range\(1, 6\), 8\]"):
        tessera.load(data, shapes={"x0": (range(1, 5), 8), "x1": (range(1, 6), 8)})


def test_axes_of_one_range_are_tied_only_where_the_model_needs_them_equal():
    net, x, y = texts(["unk__1", "unk__2"], ["unk__3", "unk__4"])
    net.giving(net.Add(x, net.ReduceSum(y, [1])))
    model = tessera.load(net.to_bytes(), shapes=dict.fromkeys(("x0", "x1"), [range(1, 9)] * 2))
    assert repr([port.shape for port in model.inputs]) == "[(unk__1, unk__2), (unk__1, unk__4)]"
    assert (
        model.run(np.ones((2, 3), np.int32), np.ones((2, 5), np.int32))[0].tolist() == [[6] * 3] * 2
    )


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        (
            lambda net, x: net.Gather(np.arange(7), net.Range(0, net.Gather(net.Shape(x), 1), 1)),
            "shape_mismatch",
            r'Gather "gather3_0".*reach 7 on an axis of 7.*range\(1, 9\)',
        ),
        (
            lambda net, x: net.Slice(x, [0], [4], [1]),
            "shape_mismatch",
            r'Slice "slice0_0".*4 is less than tokens at some sizes',
        ),
        (lambda net, x: net.Reshape(x, [-1, 4]), "shape_mismatch", 'Reshape "reshape0_0"'),
        (lambda net, x: net.Add(x, np.ones(8, np.int32)), "shape_mismatch", 'Add "add0_0"'),
        (
            lambda net, x: net.ReduceProd(x, [1]),
            "unsupported_operator",
            'ReduceProd: it cannot take the open size tokens.*"reduceprod0_0"',
        ),
        (
            lambda net, x: net.Expand([1], net.Mod(net.Shape(x), 3)),
            "unsupported_operator",
            'Expand: open sizes change its shape.*"expand2_0"',
        ),
    ],
)
def test_a_range_that_an_operator_does_not_take_whole_is_refused_there(build, code, words):
    net, x = texts(["batch", "tokens"])
    with pytest.raises(tessera.Refusal, match=f"(?s){code}: .*{words}"):
        tessera.load(net.giving(build(net, x)).to_bytes(), shapes={"x0": (2, range(1, 9))})
