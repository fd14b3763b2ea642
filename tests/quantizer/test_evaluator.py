"""The float evaluator: its results against ONNX Runtime's, its exactness, and its gradients."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tessera import Refusal
from tessera._quantizer.evaluate import arithmetic, check_operators, evaluate, gradients
from tessera._quantizer.evaluate.statistics import Recorder
from tessera._quantizer.noise import Noise
from tessera.importers.onnx.extension import inlined, read
from tests.quantizer.canonical import normal, relative

onnxruntime = pytest.importorskip("onnxruntime")
from conformance.onnx_models.writer import Net  # noqa: E402

SHAPE = 2, 4, 7, 6
# Each takes the net and its input. Those of the first table have an exact gradient.
SMOOTH = {
    "conv": lambda n, x: n.Conv(x, n.weights(5, 4, 3, 2), n.floats(5), pads=[2, 0, 1, 1]),
    "grouped conv": lambda n, x: n.Conv(
        x, n.weights(6, 2, 3, 3), group=2, strides=[2, 3], dilations=[2, 1], pads=[1, 2, 3, 0]
    ),
    "depthwise conv": lambda n, x: n.Conv(x, n.weights(4, 1, 5, 5), group=4, auto_pad="SAME_LOWER"),
    "1-d conv": lambda n, x: n.Conv(n.Reshape(x, [2, 4, 42]), n.weights(3, 4, 5), strides=[2]),
    "3-d conv": lambda n, x: n.Conv(n.Reshape(x, [1, 2, 4, 7, 6]), n.weights(3, 2, 2, 3, 3)),
    "transposed conv": lambda n, x: n.ConvTranspose(
        x, n.weights(4, 3, 3, 3), group=2, strides=[2, 2], pads=[1] * 4, output_padding=[1, 0]
    ),
    "matmul": lambda n, x: n.MatMul(x, n.Transpose(x, perm=[0, 1, 3, 2])),
    "softmax": lambda n, x: n.Add(n.Softmax(x, axis=1), n.LogSoftmax(x)),
    "layer norm": lambda n, x: n.LayerNormalization(x, n.floats(7, 6), n.floats(7, 6), axis=2),
    "instance norm": lambda n, x: n.InstanceNormalization(x, n.floats(4), n.floats(4)),
    "group norm": lambda n, x: n.GroupNormalization(x, n.floats(4), n.floats(4), num_groups=2),
    "batch norm": lambda n, x: n.BatchNormalization(x, *n.floats(3, 4), abs(n.floats(4))),
    "curves": lambda n, x: n.Sum(n.Gelu(x), n.Tanh(x), n.Erf(x), n.Mish(x), n.Softplus(x)),
    "waves": lambda n, x: n.Mul(n.Sin(x), n.Cos(x)),
    "quotient": lambda n, x: n.Div(n.Sigmoid(x), n.Exp(n.ReduceMean(x, [1, 3]))),
    "lengths": lambda n, x: n.Sub(n.ReduceL2(x, [2]), n.GlobalAveragePool(x)),
    "moves": lambda n, x: n.Concat(
        n.Pad(x, [0, 0, 1, 0, 0, 0, 0, 0], 3.0), n.Gather(x, [1, 1, 0], axis=2), axis=2
    ),
    "average pool": lambda n, x: n.AveragePool(x, kernel_shape=[2, 3], strides=[2, 1]),
    "max pool": lambda n, x: n.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "nearest resize": lambda n, x: n.Resize(x, None, np.float32([1, 1, 2, 3])),
}
OTHERS = {
    "gemm": lambda n, x: n.Gemm(n.Flatten(x), n.weights(5, 168), n.floats(5), transB=1, alpha=2.0),
    "linear resize": lambda n, x: n.Resize(x, None, np.float32([1, 1, 1.5, 2]), mode="linear"),
    "local norm": lambda n, x: n.LRN(x, size=3, alpha=0.5),
    "far waves": lambda n, x: n.Sin(n.Mul(x, 3000.0)),
    "top": lambda n, x: n.node("TopK", x, [3], results=2)[0],
}


def written(build):
    net = Net()
    net.outputs = [build(net, net.input(*SHAPE))]
    data = net.to_bytes()
    return data, inlined(*read(data, None)), net.examples


@pytest.mark.parametrize("name", SMOOTH | OTHERS)
def test_an_operator_gives_what_onnx_runtime_gives(name):
    data, body, inputs = written((SMOOTH | OTHERS)[name])
    (got,) = evaluate(body, inputs).values()
    assert got.dtype == np.float32
    assert relative(got, onnxruntime.InferenceSession(data).run(None, inputs)[0]) < 1e-5


@pytest.mark.parametrize("name", SMOOTH)
def test_a_gradient_predicts_what_a_small_change_does(name):
    _, body, inputs = written(SMOOTH[name])
    tape, change = [], normal(*SHAPE, seed=3) / 2000
    ((output, y),) = evaluate(body, inputs, lambda *step: tape.append(step)).items()
    seed = normal(*y.shape, seed=4)
    found = gradients.backward(tape, {output: seed}, body.constants, Noise(0))
    gradient = {name: dy for name, _, dy in found}["x0"]
    above, below = (evaluate(body, {"x0": inputs["x0"] + it})[output] for it in (change, -change))
    wanted = np.vdot(seed, above.astype(float) - below) / 2
    assert abs(np.vdot(gradient, change) - wanted) < np.linalg.norm(gradient) / 2000 * 0.03


def test_a_product_has_the_same_bits_in_any_order_of_its_terms():
    """So it has them under any BLAS. Every term is near the largest, which is the hardest case."""
    a, b = 2 - abs(normal(9, 4096)) / 99, 2 - abs(normal(70, 4096, seed=2)) / 99
    order = np.random.default_rng(0).permutation(4096)
    assert (
        arithmetic.product(a, b).tobytes() == arithmetic.product(a[:, order], b[:, order]).tobytes()
    )
    assert (a @ b.T).tobytes() != (a[:, order] @ b[:, order].T).tobytes()


def test_sums_of_whole_numbers_stay_exact():
    for terms in (1, 2, 3, 4096, 4097):
        numbers, _ = arithmetic.whole(np.float32([1 - 2**-24]), np.ones(1), terms)
        assert 2**49 / terms < numbers[0] ** 2 <= 2**53 / terms


def test_a_small_feature_with_a_large_weight_keeps_its_bits():
    sizes = np.float32([1e9, 1e-9, 1])
    a, b = normal(5, 3) * sizes, normal(4, 3, seed=2) / sizes
    assert relative(arithmetic.product(a, b), a.astype(float) @ b.T) < 1e-6


def test_a_sum_adds_halves():
    terms = np.float32([2**24, 1, -(2**24), 1])  # from the left it is 1
    assert arithmetic.total(terms, [0]).tolist() == [float(sum(map(Fraction, terms.tolist())))]


def test_the_exponential_is_close_everywhere_and_has_its_limits():
    x = np.linspace(-87, 88.7, 9999, dtype=np.float32)
    assert np.allclose(arithmetic.exp(x), np.exp(x.astype(float)), 5e-7, 0)
    with np.errstate(all="ignore"):
        ends = arithmetic.exp(np.float32([-np.inf, -200, 0, 89, np.inf]))
    assert ends.tolist() == [0, 0, 1, math.inf, math.inf]


def test_statistics_are_those_of_all_the_inputs_together():
    parts, recorder = [normal(2, 3, 5), normal(1, 3, 5, seed=2) + 4], Recorder([("x", 1)])
    for part in parts:
        recorder.record({"x": part})
    x, seen = np.concatenate(parts).astype(float), recorder.statistics["x", 1]
    wanted = x.mean((0, 2)), x.var((0, 2)), x.mean(2).var(0), x.min((0, 2)), x.max((0, 2))
    assert np.allclose([seen.mean, seen.variance, seen.between, seen.low, seen.high], wanted)
    recorder.record({"x": np.full((1, 2, 1), 9, np.float32)})
    assert np.allclose(recorder.statistics["x", 1].mean, [(x.sum() + 18) / (x.size + 2)])


def test_every_unknown_operator_is_named_with_its_place():
    _, body, _ = written(lambda n, x: n.Det(n.Hardmax(x)))
    with pytest.raises(Refusal, match=r'(?s)Hardmax.*"hardmax0_0".*Det.*"det1_0"') as refused:
        check_operators(body)
    assert refused.value.code == "unsupported_operator"
