"""Inputs that broke other runtimes, ties, and operators that the quantiser's models lack."""

import math

import mpmath
import numpy as np
import pytest

import tessera
from conformance import Dice
from tessera._functions import FLOAT64
from tessera.ops import kernel_sets

pytest.importorskip("onnxruntime")

from conformance.onnx_models import answers, networks
from conformance.onnx_models.writer import Net

ZERO = np.int8(0)


def results(net):
    """The first output, which every kernel set gives alike."""
    data = net.to_bytes()
    first, *rest = (tessera.load(data, kernels=k).run(net.examples)[0] for k in kernel_sets())
    assert all(np.array_equal(first, other) for other in rest)
    return first.ravel().tolist()


@pytest.mark.parametrize("computed", [False, True])
def test_a_pair_of_byte_products_does_not_saturate(computed):
    n = Net()
    a, b = n.given(np.full((1, 2), 255, np.uint8)), np.full((2, 1), 127, np.int8)
    assert results(n.giving(n.MatMulInteger(a, n.given(b) if computed else b))) == [64770]


@pytest.mark.parametrize("computed", [False, True])
def test_a_matmul_integer_that_int32_cannot_hold_is_refused(computed):
    def dot(taps):
        n, b = Net(), np.full((taps, 1), 255, np.uint8)
        return n.giving(n.MatMulInteger(n.given(b.T.copy()), n.given(b) if computed else b))

    assert results(dot(33025)) == [33025 * 255 * 255]
    with pytest.raises(tessera.Refusal, match="matmulinteger0") as refusal:
        results(dot(33026))
    assert refusal.value.code == "accumulator_overflow"


@pytest.mark.parametrize(("alpha", "beta", "want"), [(2.0, 1.0, 32), (1.0, 3.0, 41), (0.5, 0.0, 6)])
def test_alpha_scales_the_product_alone(alpha, beta, want):
    n = Net()
    a = n.DequantizeLinear(n.given(np.array([[1, 2]], np.int8)), 1.0, ZERO)
    b = n.DequantizeLinear(np.array([[3], [4]], np.int8), 1.0, ZERO)
    bias = n.DequantizeLinear(np.array([10], np.int32), 1.0)
    n.giving(n.QuantizeLinear(n.Gemm(a, b, bias, alpha=alpha, beta=beta), 1.0, ZERO))
    assert results(n) == [want]


def test_a_16_bit_convolution_sums_past_int32():
    n = Net()
    x = n.DequantizeLinear(n.given(np.full((1, 517, 1, 1), 32767, np.int16)), 1.0, np.int16(0))
    weights = n.DequantizeLinear(np.full((1, 517, 1, 1), 127, np.int8), 1.0, ZERO)
    n.giving(n.QuantizeLinear(n.Conv(x, weights), 131072.0, np.int16(0)))
    assert results(n) == [16414]
    assert tessera.load(n.to_bytes()).certificate.profile == "acc64"


def test_ties_go_to_the_even_step_before_the_zero_point_is_added():
    n, one = Net(), np.ones((1, 1), np.int8)
    x = n.given(np.array([[1], [2], [-2], [5], [6], [10]], np.int8))
    n.giving(n.QLinearMatMul(x, 1.0, ZERO, one, 1.0, ZERO, 4.0, np.int8(1)))
    assert results(n) == [1, 1, 1, 2, 3, 3]


def test_ties_of_a_sum_go_to_the_even_step():
    n = Net()
    a, b = (n.given(np.array(it, np.int8)) for it in ([0, 1, 2, -1, -3], [1, 2, 3, 0, 0]))
    n.giving(n.node("com.microsoft.QLinearAdd", a, 0.1, ZERO, b, 0.1, ZERO, 0.2, ZERO))
    assert results(n) == [0, 2, 2, 0, -2]


def test_ties_of_a_mean_of_six_go_to_the_even_step():
    n, x = Net(), np.zeros((1, 4, 2, 3), np.int8)
    x[0, :, 0, 0] = 3, 9, 15, -9
    mean = n.GlobalAveragePool(n.DequantizeLinear(n.given(x), 0.3, ZERO))
    assert results(n.giving(n.QuantizeLinear(mean, 0.3, ZERO))) == [0, 2, 2, -2]


def test_an_infinite_mask_leaves_a_trailing_softmax_its_precision():
    n = Net()
    x = n.DequantizeLinear(n.given(Dice().array([5, 5], "int8")), 0.03, ZERO)
    mask = np.where(np.tri(5), 0, -np.inf).astype(np.float32)
    chosen = n.Where(n.given(np.tri(5, dtype=bool)), x, -math.inf)
    n.giving(n.Softmax(n.Add(x, mask)), n.Softmax(chosen))
    answers.hold(n.to_bytes(), n.examples)


@pytest.mark.parametrize("count", [256, 257, 3000])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_long_softmax_is_within_one_step(count, dtype):
    n = Net(Dice("softmax", count))
    x = n.DequantizeLinear(n.given(n.dice.array([8, count], "int8")), 0.1, ZERO)
    n.giving(n.QuantizeLinear(n.Softmax(x), 1 / np.iinfo(dtype).max, np.zeros((), dtype)))
    answers.hold(n.to_bytes(), n.examples)


def test_a_nearly_constant_row_is_normalised_within_one_step():
    n, x = Net(), np.full((3, 768), 100, np.int8)
    x[0, 5], x[1, :384] = 101, 99
    normal = n.LayerNormalization(n.DequantizeLinear(n.given(x), 0.5, ZERO), np.ones(768, "f4"))
    answers.hold(n.giving(n.QuantizeLinear(normal, 0.25, ZERO)).to_bytes(), n.examples)


def test_runtimes_own_operators_match_it():
    d, n, point = Dice(), Net(), np.uint8(120)
    x, y = (n.given(d.array([1, 4, 6, 3], "uint8")) for _ in range(2))
    grids, condition = (0.1, point, 0.07, point), n.given(d.array([3], "bool"))
    weights, rows = d.array([3, 5], "int8"), n.given(d.array([2, 3], "uint8"))
    overhang = {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    n.outputs += [
        n.node("com.microsoft.QLinearAveragePool", x, *grids, **overhang),
        n.node("com.microsoft.QLinearWhere", condition, x, *grids[:2], y, 0.2, point, *grids[2:]),
        n.node("com.microsoft.QLinearAveragePool", x, *grids, kernel_shape=[2, 3], channels_last=1),
        n.node("com.microsoft.QLinearGlobalAveragePool", x, *grids, channels_last=1),
        n.node(
            "com.microsoft.QLinearSoftmax", x, 0.1, point, 1 / 256, np.uint8(0), opset=11, axis=2
        ),
        n.node(
            "com.microsoft.QGemm",
            rows,
            0.1,
            point,
            weights,
            0.1,
            ZERO,
            np.arange(5, dtype="i4"),
            alpha=2.0,
        ),
        n.node(
            "com.microsoft.MatMulIntegerToFloat", rows, weights, 0.1, 0.2, point, ZERO, n.floats(5)
        ),
    ]
    answers.hold(n.to_bytes(), n.examples)


def test_weights_in_blocks_are_within_one_step():
    n = Net()
    weights = n.DequantizeLinear(
        n.dice.array([8, 3], "int8"), np.abs(n.floats(2, 3)) / 100, axis=0, block_size=4
    )
    x = n.DequantizeLinear(n.given(n.dice.array([9, 8], "int8")), 0.1, ZERO)
    answers.hold(n.giving(n.QuantizeLinear(n.MatMul(x, weights), 0.2, ZERO)).to_bytes(), n.examples)


@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        ("exp", mpmath.exp, np.linspace(-80, 80, 301)),
        ("log", mpmath.log, np.ldexp(np.linspace(1, 2, 200), np.arange(-100, 100))),
        ("erf", mpmath.erf, np.linspace(-7, 7, 301)),
        ("tanh", mpmath.tanh, np.linspace(-20, 20, 301)),
    ],
)
def test_a_series_is_good_to_thirteen_digits(name, exact, points):
    wanted = [float(exact(point)) for point in points.tolist()]
    np.testing.assert_allclose(getattr(FLOAT64, name)(points), wanted, rtol=1e-13)


def test_importing_calls_no_function_of_the_hosts_libm(monkeypatch):
    models = [family(Dice()).quantized("qdq-int8") for family in networks.FAMILIES.values()]
    for name in ("exp", "expm1", "exp2", "log", "log1p", "log2", "tanh", "erf", "pow", "power"):
        for module in (np, math):
            monkeypatch.setattr(module, name, None, raising=False)
    assert all(tessera.load(model).digest for model in models)


@pytest.mark.parametrize(
    ("old", "new", "mode", "rounding", "at", "want"),
    [
        (7, 4, "asymmetric", "round_prefer_ceil", 2, 4),
        (20, 6, "half_pixel", "round_prefer_ceil", 4, 15),
        (14, 19, "half_pixel", "round_prefer_floor", 9, 6),
    ],
)
def test_a_tie_that_float32_misses_is_a_tie(old, new, mode, rounding, at, want):
    n = Net()
    x = n.given(np.arange(old, dtype=np.uint8).reshape(1, 1, 1, old))
    options = {"coordinate_transformation_mode": mode, "nearest_mode": rounding}
    assert results(n.giving(n.Resize(x, None, None, [1, 1, 1, new], **options)))[at] == want


def test_the_norm_of_16_bit_data_is_held_to_a_fine_step():
    n, zero = Net(), np.int16(0)
    levels = np.random.default_rng(1).integers(-3000, 3000, (3, 64)).astype(np.int16)
    norms = n.ReduceL2(n.DequantizeLinear(n.given(levels), 2.0**-13, zero), [1])
    got = results(n.giving(n.QuantizeLinear(norms, 2.0**-13, zero)))
    assert got == np.rint(np.linalg.norm(levels.astype(float), axis=1)).tolist()


@pytest.mark.parametrize("weights_first", [False, True])
def test_float_weights_beside_16_bit_data_are_held_to_a_fine_step(weights_first):
    n, zero, rng = Net(), np.int16(0), np.random.default_rng(2)
    levels = rng.integers(-300, 300, (64, 64)).astype(np.int16)
    weights = rng.uniform(-2, 2, (64, 64)).astype(np.float32)
    order = slice(None, None, -1 if weights_first else 1)
    x = n.DequantizeLinear(n.given(levels), 2.0**-13, zero)
    got = results(n.giving(n.QuantizeLinear(n.MatMul(*[x, weights][order]), 2.0**-14, zero)))
    want = 2 * np.matmul(*[levels.astype(float), weights][order])
    assert np.abs(got - want.ravel()).max() < 0.51
