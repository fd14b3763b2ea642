"""Inputs on which a shortcut would be wrong, and the digests of models on which it is right."""

import numpy as np
import pytest

import tessera

onnx = pytest.importorskip("onnx")

from conformance.onnx_models import answers  # noqa: E402
from conformance.onnx_models.writer import Net  # noqa: E402

F = np.float32


def results(net, *outputs):
    model = tessera.load(net.giving(*outputs).to_bytes(), threads=1)
    return [result.tolist() for result in model.run(net.examples)]


def floats(n, levels, scale=1.0, dtype="int8"):
    return n.DequantizeLinear(n.given(np.array(levels, dtype)), scale)


def test_shares_are_ranked_across_a_softmax_by_their_own_size():
    n = Net()  # the rows are [1/2, 1/2, 0] and [0.42, 0.16, 0.42]; each has a weight of 1 in front
    shares = n.Softmax(floats(n, [[1, 0, 1], [9, 9, -9]]), axis=1)
    places = n.ArgMax(shares, axis=0), n.TopK(shares, [1], axis=0, results=2)[1]
    assert results(n, *places) == [[[1, 1, 0]]] * 2


def test_shares_too_faint_for_fixed_point_keep_their_order():
    n = Net()
    shares = n.Softmax(floats(n, [0, -30, -60, -40]))
    assert results(n, n.ArgMin(shares), n.TopK(shares, [4], results=2)[1]) == [[2], [0, 1, 3, 2]]


def test_faint_shares_keep_their_order_when_they_are_moved():
    n = Net()
    shares = n.Softmax(floats(n, [[0, -60, -30, -40], [0, -50, -45, -70]]))
    without_background = n.ArgMax(n.Slice(shares, [1], [4], [1]), axis=1)
    across = n.ArgMax(n.Reshape(shares, [2, 2, 2]), axis=0)
    ranks = n.TopK(n.Unsqueeze(shares, [0]), [3], results=2)[1]
    want = [[[1], [1]], [[[0, 1], [0, 0]]], [[[0, 2, 3], [0, 2, 1]]]]
    assert results(n, without_background, across, ranks) == want


def test_a_table_is_ranked_by_its_values_however_far_apart_they_are():
    n = Net()
    assert results(n, n.ArgMin(n.Exp(floats(n, [-20, -40, 60, -30])))) == [[1]]


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
@pytest.mark.parametrize("kind", ["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
def test_equal_floats_compare_as_equal(kind, dtype):
    n, levels = Net(), np.arange(-128, 128)
    a, b = (floats(n, levels, 0.1, dtype) for _ in range(2))
    assert results(n, n.node(kind, a, b)) == [["Equal" in kind] * 256]


SCORES = {
    "biased": lambda n, x: n.Add(x, n.floats(16)),
    "summed": lambda n, x: n.Add(x, floats(n, n.rng.integers(-128, 128, (1, 8, 16)), 0.0713)),
    "shares": lambda n, x: n.Softmax(x),
    "heat_map": lambda n, x: n.Sigmoid(n.Add(x, n.floats(16))),
    "clipped": lambda n, x: n.Clip(x, -1.0, 2.0),
}


@pytest.mark.parametrize("name", SCORES)
def test_a_float_equals_the_maximum_that_is_taken_from_it(name):
    n = Net()
    y = SCORES[name](n, floats(n, n.rng.integers(-128, 128, (1, 8, 16)), 0.03))
    third = n.Slice(n.TopK(y, [3], results=2)[0], [2], [3], [2])
    peaks = n.MaxPool(y, kernel_shape=[3], pads=[1, 1])
    tests = n.Equal(y, n.ReduceMax(y, [2])), n.Less(y, third), n.Greater(peaks, y)
    got = results(n, *tests)
    assert got == [want.tolist() for want in answers.run(n.proto(), n.examples).values()]


def test_the_logarithm_of_a_mask_hides_what_is_0():
    n = Net()
    hidden = n.Log(n.Cast(n.given(np.array([True, False, True])), to=onnx.TensorProto.FLOAT))
    shares = n.QuantizeLinear(n.Softmax(n.Add(floats(n, [0, 99, 0]), hidden)), 1 / 128)
    assert results(n, shares, hidden) == [[64, 0, 64], [0, -np.inf, 0]]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_masked_softmax_may_be_spelt_out(dtype):
    n, top = Net(), np.iinfo(dtype).max
    x = floats(n, n.rng.integers(-top, top, (4, 8)), 20 / top, dtype)
    keep = n.Cast(n.given(np.arange(8) < 5), to=onnx.TensorProto.FLOAT)
    weights = n.Mul(n.Exp(n.Sub(x, n.ReduceMean(x, [1]))), keep)
    shares = n.Div(weights, n.ReduceSum(weights, [1]))
    n.giving(shares, n.QuantizeLinear(shares, 1 / 65535, np.uint16(0)))
    answers.hold(n.to_bytes(), n.examples)


def unit_length(n, x):
    return n.Div(x, n.Clip(n.ReduceL2(x, [-1]), 1e-12))


def test_a_sentence_embedding_may_end_in_a_layer_norm_a_mean_and_a_unit_length():
    n = Net()
    x = n.LayerNormalization(floats(n, n.rng.integers(-128, 128, (2, 384)), 0.1), F([1] * 384))
    answers.hold(n.giving(unit_length(n, n.ReduceMean(x, [0]))).to_bytes(), n.examples)


def test_a_level_equals_the_float32_that_it_rounds_to():
    n, levels = Net(), np.arange(-9, 9)
    assert results(n, n.Equal(floats(n, levels, 0.1), levels.astype(F) * F(0.1))) == [[True] * 18]


def test_any_float_but_zero_is_true():
    n = Net()
    off = n.Sub(1.0, n.Cast(n.given(np.int64([1, 0, 3, -(2**31)])), to=onnx.TensorProto.FLOAT))
    assert results(n, n.Cast(off, to=onnx.TensorProto.BOOL)) == [[False, True, True, True]]


@pytest.mark.parametrize(
    "carry",
    [
        lambda n, zero: n.Identity(zero),
        lambda n, zero: n.Reshape(zero, [1]),
        lambda n, zero: n.Squeeze(n.Unsqueeze(zero, [0])),
        lambda n, zero: n.CastLike(np.int8(0), zero),
        lambda n, zero: n.Cast(np.int8(0), to=onnx.TensorProto.INT4),
    ],
)
def test_a_type_of_four_bits_survives_what_carries_it(carry):
    n = Net()
    n.constants.append(onnx.helper.make_tensor("zero", onnx.TensorProto.INT4, [], [0]))
    levels = n.QuantizeLinear(floats(n, [-100, 5, 100]), 1.0, carry(n, "zero"))
    assert results(n, levels) == [[-8, 5, 7]]


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_mean_does_not_wrap_where_its_sum_would(is_constant):
    n, rows = Net(), np.int32([[2**31 - 1, 2**31 - 2], [-(2**31), 1 - 2**31]])
    mean = n.ReduceMean(rows if is_constant else n.given(rows), [1], keepdims=0)
    assert results(n, mean) == [[2**31 - 2, 1 - 2**31]]


def test_a_whole_power_of_an_integer_is_not_truncated_to_one_less():
    n = Net()
    assert results(n, n.Pow(np.int32([3, 7, 2]), F([6, 9, 0.5]))) == [[729, 7**9, 1]]


def test_a_negative_scale_turns_the_order_of_the_levels_round():
    n = Net()
    x = floats(n, [[[10, -30, 20]]], -0.5)
    top = n.QuantizeLinear(n.MaxPool(x, kernel_shape=[3]), -0.25, np.int8(0))
    assert results(n, top, n.ArgMax(x, axis=2)) == [[[[-60]]], [[[1]]]]


def test_a_mask_that_the_scores_can_outweigh_is_not_cut_short():
    n = Net()
    x = n.Add(floats(n, [0, 127], 100.0), F([0, -12800]))
    assert results(n, n.QuantizeLinear(n.Softmax(x), 1 / 255)) == [[255, 0]]


def test_the_guard_against_nan_zeroes_only_a_row_that_is_wholly_masked():
    n = Net()
    keep = n.given(np.array([[True, True], [False, True], [False, False]]))
    shares = n.Softmax(n.Where(keep, floats(n, np.zeros((3, 2))), -np.inf))
    guarded = n.QuantizeLinear(n.Where(n.IsNaN(shares), 0.0, shares), 1 / 128)
    assert results(n, guarded) == [[[64, 64], [0, 128], [0, 0]]]


def test_a_nan_that_is_not_tracked_is_not_called_absent():
    n = Net()
    quotient = n.Div(floats(n, [0, 1]), floats(n, [0, 1]))
    with pytest.raises(tessera.Refusal, match="IsNaN: the operators before it may make"):
        results(n, n.IsNaN(quotient))


def row(n):
    return floats(n, np.zeros((2, 8)), 0.1)


def peaks(n):
    heat = n.Sigmoid(floats(n, np.zeros((1, 1, 8)), 0.02))
    return n.Equal(n.MaxPool(heat, kernel_shape=[3], pads=[1, 1]), heat)


def face_embedding(n):
    gains = np.linspace(0.8, 1.2, 512, dtype=F)
    return unit_length(n, n.Add(n.Mul(floats(n, np.zeros(512), 1 / 64), gains), gains - 1))


def zero_shot(n):
    prompts = floats(n, np.zeros((2048, 2)), 1 / 3300)
    cosines = n.MatMul(n.LpNormalization(floats(n, np.zeros((1, 2048)), 0.1)), prompts)
    return n.Softmax(n.Mul(cosines, 100.0))


def last_token(n):
    shares = n.Reshape(n.Softmax(floats(n, np.zeros((2, 8, 3))), axis=1), [2, 1, 8, 3])
    return n.ArgMax(n.Gather(shares, 2, axis=3), axis=2)


KEPT = {
    "over_a_threshold": (lambda n: n.Greater(n.Softmax(row(n)), 0.25), "9451ee4e82fcf89e"),
    "along_a_softmax_that_is_moved": (last_token, "7642c2286017ce88"),
    "peaks_of_a_heat_map": (peaks, "ea2a9833a8a65a5f"),
    "face_embedding": (face_embedding, "5230fd67d6553bed"),
    "zero_shot": (zero_shot, "ceb7e9c4d23d563e"),
    "under_thresholds": (lambda n: n.Less(row(n), F([0.5, 0.25] * 4)), "9fb3c41a0b3f8086"),
    "along_a_softmax": (lambda n: n.ArgMax(n.Softmax(row(n)), axis=1), "86cd74f94f4a8c34"),
    "after_a_norm": (
        lambda n: n.ArgMax(n.LayerNormalization(n.Tanh(row(n)), F([1] * 8))),
        "67bbcb50fddd2adf",
    ),
    "less_on_one_scale": (lambda n: n.Less(row(n), row(n)), "9c74ac33713ab7c7"),
    "deep_mask": (lambda n: n.Softmax(n.Add(row(n), F([0] * 7 + [-1e9]))), "16d12ec2f716a634"),
    "mean_of_int64": (lambda n: n.ReduceMean(n.given(np.zeros(8, np.int64))), "59c6fb0dc4c3ccab"),
}


@pytest.mark.parametrize("name", KEPT)
def test_a_shortcut_whose_premise_holds_keeps_the_digest_of_the_first_release(name):
    build, digest = KEPT[name]
    n = Net()
    assert tessera.load(n.giving(build(n)).to_bytes(), threads=1).digest.startswith(digest)
