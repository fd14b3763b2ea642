"""Inputs on which other runtimes have been reported wrong, and the roundings on offer."""

import numpy as np
import pytest

import tessera
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write
from tessera.ops import kernel_sets


def results(data, x, **options):
    """The one answer of every kernel set."""
    outputs = [tessera.load(data, kernels=name, **options).run(x)[0] for name in kernel_sets()]
    assert all(np.array_equal(output, outputs[0]) for output in outputs)
    return outputs[0].ravel().tolist()


def rescaled(sums, scales, zero=0, **options):
    """A fully connected layer whose accumulators are its biases."""
    x, y = Tensor((1, 1), "int8", scales[0]), Tensor((1, len(sums)), "int8", scales[2], zero)
    weights = constant(np.ones((len(sums), 1)), "int8", scales[1])
    layer = Operator("FULLY_CONNECTED", [x, weights, constant(sums)], [y], "FullyConnected")
    return results(write(chain(layer)), np.zeros((1, 1), np.int8), **options)


def test_a_quarter_scale_rounds_twice():
    assert rescaled([1, 2, -2, 5, 6], (0.5, 0.5, 1)) == [1, 1, -1, 2, 2]


def test_a_fully_connected_layer_does_not_multiply_in_floats():
    scales = 0.05296124517917633, 0.024093778803944588, 0.11484327912330627
    assert rescaled([585], scales, -126) == [-119]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("double", [1, 1, -1, 2, 2, -2, 0]),
        ("single", [0, 1, 0, 1, 2, -1, 0]),
        ("half_even", [0, 0, 0, 1, 2, -2, 0]),
        ("half_away", [0, 1, -1, 1, 2, -2, 0]),
        ("floor", [0, 0, -1, 1, 1, -2, -1]),
    ],
)
def test_each_rounding_rounds_as_named(rounding, expected):
    assert rescaled([1, 2, -2, 5, 6, -6, -1], (0.5, 0.5, 1), rounding=rounding) == expected


def test_an_unknown_rounding_is_refused_with_the_known_ones():
    with pytest.raises(tessera.Refusal, match=r"invalid_argument.*double, single"):
        rescaled([1], (1, 1, 1), rounding="up")


def test_a_16x8_convolution_past_int32_is_acc64_and_does_not_wrap():
    taps, total = 517, 517 * 32767 * 127
    x, y = Tensor((1, 1, 1, taps), "int16", 1), Tensor((1, 1, 1, 1), "int16", 2**17)
    operands = [x, constant(np.full(x.shape, 127), "int8", 1), constant([0], "int64", 1)]
    data = write(chain(Operator("CONV_2D", operands, [y], "Conv2D", {"StrideH": 1, "StrideW": 1})))
    assert total > 2**31 and round(total / 2**17, 2) == 16414.25
    assert tessera.load(data).certificate.profile == "acc64"
    assert results(data, np.full(x.shape, 32767, np.int16)) == [16414]


def test_a_pair_of_largest_products_does_not_saturate_16_bits():
    x, y = Tensor((1, 2), "int8", 1, -128), Tensor((1, 1), "int32", 1)
    layer = Operator("FULLY_CONNECTED", [x, constant([[127, 127]], "int8", 1)], [y])
    assert results(write(chain(layer)), np.full((1, 2), 127, np.int8)) == [64770]


@pytest.mark.parametrize(("dtype", "width"), [("int8", 32000), ("int16", 70000)])
def test_a_softmax_wider_than_its_sum_can_hold_does_not_wrap(dtype, width):
    scale, zero = (1 / 256, -128) if dtype == "int8" else (2.0**-15, 0)
    x, y = Tensor((2, width), dtype, 0.1), Tensor((2, width), dtype, scale, zero)
    data = write(chain(Operator("SOFTMAX", [x], [y], "Softmax", {"Beta": 1.0})))
    rows = np.full(x.shape, -128, dtype)
    rows[1, 7] = 127
    flat, peaked = tessera.load(data).run(rows)[0].astype(int) - zero
    assert flat.max() <= 1 and peaked.argmax() == 7 and peaked[7] > 250


def test_uint8_bilinear_is_the_exact_value_rounded_half_up():
    x, y = Tensor((1, 1, 2, 1), "uint8", 1), Tensor((1, 1, 7, 1), "uint8", 1)
    options = {"AlignCorners": True}
    data = write(
        chain(Operator("RESIZE_BILINEAR", [x, constant([1, 7])], [y], "ResizeBilinear", options))
    )
    assert results(data, np.array([0, 3], np.uint8).reshape(x.shape)) == [0, 1, 1, 2, 2, 3, 3]


def test_an_int16_softmax_takes_the_scale_that_a_causal_mask_gives_its_logits():
    logits, shares = Tensor((1, 4), "int16", 7.241038e33), Tensor((1, 4), "int16", 2**-15)
    data = write(chain(Operator("SOFTMAX", [logits], [shares], "Softmax", {"Beta": 1.0})))
    (output,) = tessera.load(data).run(np.array([[0, 0, -1, -32767]], np.int16))
    # The table of exponentials ends at exp(-10), which is 2 steps.
    np.testing.assert_array_equal(output, [[16383, 16383, 1, 1]])


def test_a_mean_onto_a_vanishing_scale_saturates():
    # The converter gives such a scale to the mean of centred values in a layer norm.
    x, mean = Tensor((3, 2), "int16", 1.15e-4), Tensor((3,), "int16", 1.42e-12)
    data = write(chain(Operator("MEAN", [x, constant([1])], [mean], "Reducer")))
    (output,) = tessera.load(data).run(np.array([[-900, 7], [5, -5], [900, -7]], np.int16))
    np.testing.assert_array_equal(output, [-32768, 0, 32767])


def test_a_group_norms_sum_over_axes_that_lie_apart_runs_in_kernels():
    x, total = Tensor((1, 6, 5, 4, 3), "int8", 1.0), Tensor((1, 4), "int8", 1.0)
    data = write(chain(Operator("SUM", [x, constant([1, 2, 4])], [total], "Reducer")))
    values = np.random.default_rng(0).integers(-1, 2, x.shape, np.int8)
    for kernels in kernel_sets():
        model = tessera.load(data, kernels=kernels)
        np.testing.assert_array_equal(model.run(values)[0], values.sum((1, 2, 4)), kernels)
    assert not any(node.declined for node in tessera.load(data).explain() if node.op == "reduce")


def test_a_constant_of_zeros_may_have_the_scale_0():
    def subtracted_from(values):
        x, y = Tensor((4,), "int16", 0.5), Tensor((4,), "int16", 0.25)
        return write(chain(Operator("SUB", [constant(values, "int16", 0.0), x], [y], "Sub")))

    (output,) = tessera.load(subtracted_from([0] * 4)).run(np.array([-9, 0, 1, 700], np.int16))
    np.testing.assert_array_equal(output, [18, 0, -2, -1400])
    with pytest.raises(tessera.Refusal, match=r"has the scale 0\.0"):
        tessera.load(subtracted_from([0, 0, 1, 0]))
