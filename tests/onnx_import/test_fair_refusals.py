"""A refusal names the real cause, gives advice that is still open, and comes before the memory."""

import tracemalloc

import numpy as np
import pytest

import tessera

onnx = pytest.importorskip("onnx")

from conformance.onnx_models.writer import Net  # noqa: E402

F = np.float32


def refusal(n, *outputs, **options):
    with pytest.raises(tessera.Refusal) as caught:
        tessera.load(n.giving(*outputs).to_bytes(), threads=1, **options)
    return caught.value


def floats(n, *shape, declared=None):
    return n.DequantizeLinear(n.given(np.zeros(shape, np.int8), declared), 0.5)


def test_a_quantised_model_is_not_told_to_quantise():
    n = Net()
    message = refusal(n, n.Det(floats(n, 2, 2))).message
    assert "Det" in message
    assert "Quantise" not in message


def test_a_model_that_is_quantised_in_part_is_told_to_quantise_the_rest():
    n = Net()
    message = refusal(n, n.Add(n.Tanh(n.input(2)), floats(n, 2))).message
    assert "quantised in part" in message
    assert "tessera quantize" in message


def test_a_qoperator_model_with_floats_is_sent_to_the_quantiser():
    n, grid = Net(), (0.5, np.uint8(0))
    levels = n.QuantizeLinear(n.Tanh(n.input(2, 2)), *grid)
    product = n.QLinearMatMul(levels, *grid, np.ones((2, 2), np.uint8), *grid, *grid)
    assert "in part. Give it to `tessera quantize`" in refusal(n, product).message


def test_what_follows_an_offence_is_not_blamed_for_it():
    n = Net()
    assert "IsNaN" not in refusal(n, n.IsNaN(n.Det(floats(n, 2, 2)))).message


@pytest.mark.parametrize(
    "layer",
    [
        lambda n, x: n.Conv(n.Unsqueeze(n.Transpose(x), [0]), np.ones((1, 2, 3), F)),
        lambda n, x: n.Reshape(x, [4, -1]),
        lambda n, x: n.Gather(x, 3),
        lambda n, x: n.ReduceMax(n.Slice(x, [2], [4]), [0]),
        lambda n, x: n.TopK(x, [2], axis=0, results=2)[0],
        lambda n, x: n.MatMul(np.ones((2, 4), F), x),
        lambda n, x: n.Split(x, [1, 3], results=2)[1],
    ],
)
def test_an_open_length_that_was_taken_as_1_is_named(layer):
    n = Net()
    refused = refusal(n, layer(n, floats(n, 4, 2, declared=["time", 2])))
    assert refused.code == "shape_mismatch"
    assert 'shapes={"x0": [time, 2]}' in refused.message
    assert tessera.load(n.to_bytes(), threads=1, shapes={"x0": (4, 2)}).inputs[0].shape == (4, 2)


def test_sizes_that_were_given_are_not_asked_for_again():
    n = Net()
    y = n.Reshape(floats(n, 4, 2, declared=["time", 2]), [4, -1])
    assert 'does not take the sizes in shapes={"x0": [3, 2]}' in str(
        refusal(n, y, shapes={"x0": (3, 2)})
    )


@pytest.mark.parametrize(
    "layer",
    [
        lambda n: n.Concat(np.array(["a"], object), np.array(["b"], object), axis=0),
        lambda n: n.Cast(floats(n, 2), to=onnx.TensorProto.STRING),
        lambda n: n.MaxPool(floats(n, 1, 1, 2, 2, 2, 2), kernel_shape=[1] * 4),
        lambda n: n.ReduceMax(floats(n, 2, 0), [1]),
        lambda n: n.Gemm(n.given(np.ones((2, 2), np.int32)), np.ones((2, 2), np.int32)),
        lambda n: n.DequantizeLinear(n.given(np.int8([1])), np.float16(1)),
    ],
)
def test_a_valid_file_is_never_called_malformed(layer):
    n = Net()
    refused = refusal(n, layer(n))
    onnx.checker.check_model(n.proto(), full_check=True)
    assert refused.code == "unsupported_operator"


VAST = 10**8


@pytest.mark.parametrize(
    "layer",
    [
        lambda n, x: n.Resize(x, None, None, [1, 1, VAST, VAST]),
        lambda n, x: n.Resize(x, None, F([1, 1, 1, VAST]), mode="linear"),
        lambda n, x: n.Pad(x, [0, 0, VAST, VAST] * 2, mode="reflect"),
        lambda n, x: n.Pad(x, [0, 0, VAST, VAST] * 2, 0.3),
        lambda n, x: n.Tile(x, [1, 1, VAST, VAST]),
        lambda n, x: n.AveragePool(x, kernel_shape=[VAST] * 2, pads=[VAST - 1] * 4),
        lambda n, x: n.Add(*(n.Range(0, 10**5, 1), n.Unsqueeze(n.Range(0, 10**5, 1), [1]))),
        lambda n, x: n.Trilu(n.Expand(n.ReduceMax(x), [10**4 * 2] * 2)),
    ],
)
def test_a_limit_is_checked_before_anything_is_allocated(layer):
    n = Net()
    y = layer(n, floats(n, 1, 1, 2, 2))
    tracemalloc.start()
    try:
        code, peak = refusal(n, y).code, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (code, peak < 2**24) == ("limit_exceeded", True)
