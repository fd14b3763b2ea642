"""Scales and types that a kernel takes for granted, and files that have others."""

import itertools

import numpy as np
import pytest

import tessera
from conformance.tflite_models import oracles
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write


def load(*operators):
    return tessera.load(write(chain(*operators)), threads=1)


def refusal(*operators):
    with pytest.raises(tessera.Refusal) as raised:
        load(*operators)
    assert raised.value.code == "unsupported_operator"
    return raised.value.message


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(("side", "axis", "flips"), [*itertools.product((0, 1), range(3), (0, 1))])
def test_the_weights_of_a_batch_matmul_may_have_scales_along_any_axis(dtype, side, axis, flips):
    rng, top = np.random.default_rng(axis), np.iinfo(dtype).max
    values, x = rng.integers(-127, 128, (5, 5, 5)), rng.integers(-top, top, (5, 5, 5), dtype)
    scales = np.float32(rng.uniform(0.1, 1, 5) / 128)
    reals = values * np.expand_dims(scales.astype(float), [at for at in range(3) if at != axis])
    operands = [constant(values, "int8", scales, axis=axis), Tensor(x.shape, dtype, 0.25)]
    factors = [reals.swapaxes(1, 2) if flips else reals, x / 4]
    order, options = (-1 if side else 1), {"AdjY" if side else "AdjX": bool(flips)}
    y = Tensor(x.shape, dtype, 1.0)
    (output,) = load(Operator("BATCH_MATMUL", operands[::order], [y], "BatchMatMul", options)).run(
        x
    )
    # Two roundings, or for int16 a multiplier of 16 bits, add to the half step.
    assert np.abs(output - np.matmul(*factors[::order])).max() < 1


def test_scales_along_the_summed_axis_of_a_layer_are_unsupported_and_not_damage():
    weights = constant(np.ones((2, 3)), "int8", [1, 2, 3], axis=1)
    x, y = Tensor((1, 3), "int8", 1), Tensor((1, 2), "int8", 1)
    assert "along axis 1, which is summed" in refusal(
        Operator("FULLY_CONNECTED", [x, weights], [y])
    )


def test_int2_weights_lie_as_litert_reads_them():
    pytest.importorskip("ai_edge_litert")
    values = np.random.default_rng(0).integers(-2, 2, (4, 8))
    x, y = Tensor((8, 8), "int8", 1), Tensor((8, 4), "int8", 1)
    layer = Operator(
        "FULLY_CONNECTED", [x, constant(values, "int2", 1), None], [y], "FullyConnected"
    )
    inputs = [np.eye(8, dtype=np.int8)]
    np.testing.assert_array_equal(load(layer).run(*inputs)[0], values.T)
    np.testing.assert_array_equal(
        oracles.installed_litert(write(chain(layer)), [inputs])[0][0], values.T
    )


def test_a_constant_is_dequantised_along_its_own_axis():
    reals = Tensor((2, 2), "float32")
    weights = constant([[1, 2], [3, 4]], "int8", [1, 10], axis=0)
    model = load(
        Operator("DEQUANTIZE", [weights], [reals]),
        Operator("QUANTIZE", [reals], [Tensor((2, 2), "int8", 1)]),
    )
    assert model.run()[0].tolist() == [[1, 2], [30, 40]]


@pytest.mark.parametrize("scale", [1e-12, 1e-35, 1e-44])
def test_a_product_on_a_vanishing_scale_saturates(scale):
    x, y = Tensor((3,), "int16", 0.02), Tensor((3,), "int16", scale)
    model = load(Operator("MUL", [x, constant([3, 3, 3], "int16", 0.004)], [y], "Mul"))
    assert model.run(np.int16([-30000, 0, 1]))[0].tolist() == [-32768, 0, 32767]


def test_a_vast_scale_of_one_channel_leaves_the_others_exact():
    weights = constant([[100], [1]], "int8", [1e30, 0.5])
    x, y = Tensor((3, 1), "int8", 1), Tensor((3, 2), "int8", 1)
    (output,) = load(Operator("FULLY_CONNECTED", [x, weights], [y])).run(np.int8([[-8], [0], [90]]))
    assert output.tolist() == [[-128, -4], [0, 0], [127, 45]]


def test_a_softmax_of_a_vanishing_scale_is_even():
    x, y = Tensor((1, 4), "int8", 1e-35), Tensor((1, 4), "int8", 1 / 256, -128)
    model = load(Operator("SOFTMAX", [x], [y], "Softmax", {"Beta": 1.0}))
    assert model.run(np.int8([[-128, 0, 5, 127]]))[0].tolist() == [[-64] * 4]


def test_a_comparison_takes_the_scale_of_a_mask():
    a, b = Tensor((3,), "int8", 7e33), Tensor((3,), "int8", 14e33)
    model = load(Operator("LESS", [a, b], [Tensor((3,), "bool")]))
    assert model.run(np.int8([1, 2, 3]), np.int8([1, 1, 1]))[0].tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("kind", "dtype", "real"),
    [
        ("SOFTMAX", "int8", 0.5),
        ("SOFTMAX", "int16", 0.5),
        ("LOGISTIC", "int8", 0.5),
        ("LOGISTIC", "int16", 0.5),
        ("TANH", "int16", 0),
        ("LOG_SOFTMAX", "int8", -11 / 16),
    ],
)
def test_a_result_comes_on_its_declared_scale_where_tflite_prescribes_another(kind, dtype, real):
    x, y = Tensor((1, 2), dtype, 0.1, 9), Tensor((1, 2), dtype, 1 / 32, 3)
    table = ("Softmax", {"Beta": 1.0}) if kind == "SOFTMAX" else ()
    (output,) = load(Operator(kind, [x], [y], *table)).run(np.full((1, 2), 9, dtype))
    assert output.tolist() == [[real * 32 + 3] * 2]


def test_values_are_not_copied_from_one_scale_to_another():
    def joined(scale):
        parts = [Tensor((1,), "int8", 1), Tensor((1,), "int8", scale)]
        return Operator("CONCATENATION", parts, [Tensor((2,), "int8", 1)])

    assert "different scales" in refusal(joined(1.5))
    assert load(joined(1.0001)).run(np.int8([5]), np.int8([127]))[0].tolist() == [5, 127]


def test_an_int16_fill_is_copied_whatever_its_scale_as_in_tflite_micro():
    pytest.importorskip("tflite_micro")
    operands = [Tensor((1, 2), "int16", 1), constant([[0, 0], [1, 0]]), constant([5], "int16", 2)]
    pad, x = Operator("PADV2", operands, [Tensor((1, 3), "int16", 1)]), np.int16([[7, 8]])
    assert load(pad).run(x)[0].tolist() == [[5, 7, 8]]
    assert oracles.micro(write(chain(pad)), [[x]])[0][0].tolist() == [[5, 7, 8]]


@pytest.mark.parametrize("kind", ["EXP", "LOG", "CONCATENATION", "MIRROR_PAD"])
def test_the_zero_point_of_an_int16_result_is_not_dropped(kind):
    def operator(zero):
        pads = [constant([[0, 0]])] if kind == "MIRROR_PAD" else []
        x, y = Tensor((2,), "int16", 1e-3), Tensor((2,), "int16", 1e-3, zero)
        return Operator(kind, [x, *pads], [y])

    assert "zero point" in refusal(operator(500))
    assert load(operator(0)).outputs[0].shape == (2,)


@pytest.mark.parametrize("kind", ["RELU", "SQUEEZE"])
def test_a_float_operator_with_an_integer_result_is_refused(kind):
    reals, mixed = Tensor((2,), "float32"), Tensor((2,), "int8", 0.1)
    assert "mixes floats with integers" in refusal(
        Operator("DEQUANTIZE", [Tensor((2,), "int8", 1)], [reals]),
        Operator(kind, [reals], [mixed]),
        Operator("DEQUANTIZE", [mixed], [Tensor((2,), "float32")]),
    )


def test_a_float_cast_to_int64_keeps_what_int32_cannot_hold():
    reals = Tensor((2,), "float32")
    model = load(
        Operator("DEQUANTIZE", [Tensor((2,), "int8", 2.0**40)], [reals]),
        Operator("CAST", [reals], [Tensor((2,), "int64")]),
    )
    assert model.run(np.int8([-3, 1]))[0].tolist() == [-3 << 40, 1 << 40]
