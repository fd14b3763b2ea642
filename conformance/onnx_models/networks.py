"""Small float networks of the kinds that people quantise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance._dice import Dice
from conformance.onnx_models.writer import Net


def conv(n: Net, x: str, channels: int, filters: int, *kernel: int, **options: Any) -> Any:
    options.setdefault("pads", [side // 2 for side in kernel] * 2)
    weights = n.weights(filters, channels // options.get("group", 1), *kernel)
    return n.Conv(x, weights, n.floats(filters, spread=0.3), **options)


def dense(n: Net, x: str, width: int, columns: int) -> Any:
    return n.Add(n.MatMul(x, n.weights(width, columns)), n.floats(columns, spread=0.3))


def mobile(dice: Dice) -> Net:
    """An inverted residual with squeeze and excitation, after a normalisation of the input."""
    n = Net(dice)
    x = n.Div(n.Sub(n.input(2, 3, 12, 10), n.floats(3, 1, 1)), np.abs(n.floats(3, 1, 1)) + 0.5)
    x = n.HardSwish(conv(n, x, 3, 8, 3, 3, strides=[2, 2]))
    y = n.Clip(conv(n, x, 8, 16, 1, 1), 0.0, 6.0)
    y = conv(n, y, 16, 16, 3, 3, group=16)
    y = n.Mul(y, n.Sigmoid(y))
    gate = n.HardSigmoid(conv(n, n.Relu(conv(n, n.GlobalAveragePool(y), 16, 4, 1, 1)), 4, 16, 1, 1))
    x = n.Relu(n.Add(x, conv(n, n.Mul(y, gate), 16, 8, 1, 1)))
    x = n.ReduceMean(x, [2, 3], keepdims=0)
    return n.giving(n.Softmax(n.Gemm(x, n.weights(5, 8), n.floats(5), transB=1)))


def detector(dice: Dice) -> Net:
    n = Net(dice, opset=13)
    x = n.LeakyRelu(conv(n, n.input(1, 3, 8, 8), 3, 8, 3, 3), alpha=0.1)
    left, right = n.Split(x, axis=1, results=2)
    pooled = n.MaxPool(right, kernel_shape=[3, 3], pads=[1] * 4)
    x = n.Concat(left, pooled, n.Tanh(conv(n, right, 4, 4, 3, 3)), axis=1)
    x = n.Reshape(n.Transpose(n.Reshape(x, [1, 3, 4, 8, 8]), perm=[0, 2, 1, 3, 4]), [1, -1, 8, 8])
    x = n.Transpose(n.Reshape(conv(n, x, 12, 6, 1, 1), [0, 6, -1]), perm=[0, 2, 1])
    centres = n.Add(n.Mul(n.Sigmoid(n.Slice(x, [0], [2], [2])), 2.0), n.floats(64, 2))
    sizes = n.Exp(n.Mul(n.Slice(x, [2], [4], [2]), 0.25))
    return n.giving(n.Concat(centres, sizes, axis=2), n.Sigmoid(n.Slice(x, [4], [6], [2])))


def decoder(dice: Dice) -> Net:
    n = Net(dice, opset=17)
    x = conv(n, n.input(1, 4, 4, 5), 4, 8, 3, 3)
    up = n.ConvTranspose(x, n.weights(8, 8, 4, 4), n.floats(8), strides=[2, 2], pads=[1] * 4)
    up = n.Relu(n.InstanceNormalization(up, n.floats(8), n.floats(8)))
    skip = n.Resize(
        x, None, np.array([1, 1, 2, 2], np.float32), mode=dice.choice(["nearest", "linear"])
    )
    x = n.Pad(n.Concat(up, skip, axis=1), [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")
    x = n.PRelu(conv(n, x, 16, 12, 3, 3, pads=[0] * 4), n.floats(12, 1, 1, spread=0.3))
    return n.giving(n.Tanh(n.DepthToSpace(x, blocksize=2, mode="CRD")))


def speech(dice: Dice) -> Net:
    """Causal 1-D convolutions with a gate."""
    n = Net(dice, opset=13)
    x = conv(n, n.Pad(n.input(1, 5, 20), [0, 0, 4, 0, 0, 0]), 5, 8, 3, dilations=[2], pads=[0, 0])
    statistics = n.floats(8), n.floats(8), n.floats(8), np.abs(n.floats(8)) + 0.2
    x = n.Elu(n.BatchNormalization(x, *statistics))
    x = n.Mul(n.Tanh(conv(n, x, 8, 8, 3, group=2)), n.Sigmoid(conv(n, x, 8, 8, 5, group=8)))
    x = n.AveragePool(n.MaxPool(x, kernel_shape=[2], strides=[2]), kernel_shape=[3], strides=[2])
    return n.giving(n.LogSoftmax(dense(n, n.Flatten(x), 32, 6)))


def perceptron(dice: Dice) -> Net:
    """Its reshape is worked out from its input's shape, as exporters write it."""
    n = Net(dice, opset=13)
    x = n.given(n.floats(1, 4, 6), ["batch", 4, 6])
    shape = n.Concat(n.Unsqueeze(n.Gather(n.Shape(x), 0), [0]), [-1], axis=0)
    x = n.Relu(n.Gemm(n.Reshape(x, shape), n.weights(24, 16), n.floats(16)))
    x = dense(n, n.Softplus(dense(n, x, 16, 12)), 12, 5)
    return n.giving(x, n.ArgMax(x, axis=1))


def _layer_norm(n: Net, x: str, width: int) -> Any:
    gain, bias = 1 + n.floats(width, spread=0.2), n.floats(width, spread=0.2)
    if n.opset >= 17:
        return n.LayerNormalization(x, gain, bias)
    centred = n.Sub(x, n.ReduceMean(x, axes=[-1]))
    spread = n.Sqrt(n.Add(n.ReduceMean(n.Pow(centred, 2.0), axes=[-1]), 1e-5))
    return n.Add(n.Mul(n.Div(centred, spread), gain), bias)


def _gelu(n: Net, x: str) -> Any:
    if n.opset >= 20:
        return n.Gelu(x, approximate=n.dice.choice(["none", "tanh"]))
    return n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, 2**0.5)), 1.0)), 0.5)


def _transformer(dice: Dice, opset: int) -> Net:
    n, length, width = Net(dice, opset), 6, 16
    tokens = n.given(n.rng.integers(0, 30, (1, length)))
    mask = n.given(np.array([[1] * (length - 2) + [0, 0]]))
    x = n.Add(n.Gather(n.floats(30, width), tokens), n.floats(length, width))
    y = _layer_norm(n, x, width)
    q, k, v = (
        n.Transpose(n.Reshape(dense(n, y, width, width), [1, length, 2, 8]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = n.Div(n.MatMul(q, k), 8**0.5)
    if dice.chance(0.5):
        scores = n.Add(scores, n.Mul(n.Sub(1.0, n.Cast(n.Unsqueeze(mask, [1, 2]), to=1)), -30.0))
    else:
        scores = n.Where(np.tri(length, dtype=bool), scores, -30.0)
    y = n.Transpose(n.MatMul(n.Softmax(scores), v), perm=[0, 2, 1, 3])
    x = n.Add(x, dense(n, n.Reshape(y, [1, length, width]), width, width))
    x = n.Add(x, dense(n, _gelu(n, dense(n, _layer_norm(n, x, width), width, 32)), 32, width))
    return n.giving(n.Gather(_layer_norm(n, x, width), 0, axis=1))


def transformer(dice: Dice) -> Net:
    return _transformer(dice, 21)


def old_transformer(dice: Dice) -> Net:
    """Layer normalisation and GELU spelt out, as before they were operators."""
    return _transformer(dice, 13)


FAMILIES: dict[str, Callable[[Dice], Net]] = {
    family.__name__: family
    for family in (mobile, detector, decoder, speech, perceptron, transformer, old_transformer)
}
