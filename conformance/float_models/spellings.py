"""The ways in which exporters write a norm, an activation, a dense layer and a mask."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from conformance import Array
from conformance.onnx_models.writer import Net

_FLOAT, _BOOL = 1, 9  # in TensorProto.DataType
_EPSILON = 1e-5


def _mean(n: Net, x: str) -> Any:
    return n.ReduceMean(x, [-1])


def _torch_norm(n: Net, x: str, gain: Array, bias: Array) -> Any:
    centred = n.Sub(x, _mean(n, x))
    spread = n.Sqrt(n.Add(_mean(n, n.Pow(centred, 2.0)), _EPSILON))
    return n.Add(n.Mul(n.Div(centred, spread), gain), bias)


def _keras_norm(n: Net, x: str, gain: Array, bias: Array) -> Any:
    centred = n.Sub(x, mean := _mean(n, x))
    variance = _mean(n, n.Mul(centred, centred))
    scale = n.Mul(n.Reciprocal(n.Sqrt(n.Add(variance, _EPSILON))), gain)
    return n.Add(n.Mul(x, scale), n.Sub(bias, n.Mul(mean, scale)))


def _one_pass_norm(n: Net, x: str, gain: Array, bias: Array) -> Any:
    mean = _mean(n, x)
    variance = n.Max(n.Sub(_mean(n, n.Mul(x, x)), n.Mul(mean, mean)), 0.0)
    scale = n.Pow(n.Add(_EPSILON, variance), -0.5)
    return n.Add(bias, n.Mul(gain, n.Mul(n.Sub(x, mean), scale)))


def _rms_norm(n: Net, x: str, gain: Array, bias: Array) -> Any:
    scale = n.Div(1.0, n.Sqrt(n.Add(_mean(n, n.Pow(x, 2.0)), _EPSILON)))
    return n.Mul(gain, n.Mul(x, scale))


def _unit_length(n: Net, x: str, gain: Array, bias: Array) -> Any:
    length = n.Expand(n.Clip(n.ReduceL2(x, [-1]), 1e-12), n.Shape(x))
    return n.Mul(n.Div(x, length), gain * np.float32(math.sqrt(len(gain))))


NORMS: dict[str, Callable[[Net, str, Array, Array], Any]] = {
    "fused": lambda n, x, gain, bias: n.LayerNormalization(x, gain, bias),
    "torch": _torch_norm,
    "keras": _keras_norm,
    "one pass": _one_pass_norm,
    "rms": _rms_norm,
    "unit length": _unit_length,
}


def _gelu_tanh(n: Net, x: str) -> Any:
    inner = n.Mul(math.sqrt(2 / math.pi), n.Add(x, n.Mul(0.044715, n.Pow(x, 3.0))))
    return n.Mul(n.Mul(0.5, x), n.Add(1.0, n.Tanh(inner)))


def _gelu_fast(n: Net, x: str) -> Any:
    inner = n.Mul(n.Mul(x, 0.7978845608), n.Add(1.0, n.Mul(n.Mul(0.044715, x), x)))
    return n.Mul(x, n.Mul(n.Add(n.Tanh(inner), 1.0), 0.5))


ACTIVATIONS: dict[str, Callable[[Net, str], Any]] = {
    "gelu": lambda n, x: n.Gelu(x),
    "gelu by erf": lambda n, x: n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, 2**0.5)), 1.0)), 0.5),
    "gelu_tanh": _gelu_tanh,
    "gelu_tanh without a cube": _gelu_fast,
    "gelu_sigmoid": lambda n, x: n.Mul(x, n.Sigmoid(n.Mul(x, 1.702))),
    "silu": lambda n, x: n.Mul(n.Sigmoid(x), x),
    "mish": lambda n, x: n.Mul(x, n.Tanh(n.Softplus(x))),
    "relu": lambda n, x: n.Relu(x),
    "hard swish": lambda n, x: n.Div(n.Mul(x, n.Clip(n.Add(x, 3.0), 0.0, 6.0)), 6.0),
}


def _folded_gemm(n: Net, x: str, weights: Array, bias: Array) -> Any:
    rows = n.Gemm(n.Reshape(x, [-1, len(weights)]), weights.T.copy(), bias, transB=1)
    return n.Reshape(rows, n.Concat(n.Shape(x, end=-1), [len(bias)], axis=0))


# Each takes [batch, tokens, width], and weights[width, channels].
DENSES: dict[str, Callable[[Net, str, Array, Array], Any]] = {
    "matmul": lambda n, x, weights, bias: n.Add(bias, n.MatMul(x, weights)),
    "gemm": _folded_gemm,
    "einsum": lambda n, x, weights, bias: n.Add(n.Einsum(x, weights, equation="btk,kn->btn"), bias),
    "scaled": lambda n, x, weights, bias: n.Div(n.Sub(n.MatMul(x, weights * 4), bias * -4), 4.0),
}


def _complement(n: Net, scores: str, kept: str, depth: float) -> Any:
    return n.Add(scores, n.Mul(n.Sub(1.0, n.Cast(kept, to=_FLOAT)), depth))


def _sum_of_products(n: Net, scores: str, kept: str) -> Any:
    test = n.Cast(kept, to=_BOOL)
    hidden = n.Mul(-1e4, n.Cast(n.Not(test), to=_FLOAT))
    return n.Add(n.Mul(n.Cast(test, to=_FLOAT), scores), hidden)


# Each takes the scores, and 0 or 1 for each key as int64[batch, 1, 1, tokens].
MASKS: dict[str, Callable[[Net, str, str], Any]] = {
    "minus infinity": lambda n, s, kept: n.Add(s, n.Where(n.Cast(kept, to=_BOOL), 0.0, -math.inf)),
    "filled": lambda n, s, kept: n.Where(n.Equal(kept, 0), -math.inf, s),
    "least float": lambda n, s, kept: _complement(n, s, kept, float(np.finfo(np.float32).min)),
    "ten thousand": lambda n, s, kept: _complement(n, s, kept, -1e4),
    "sum of products": _sum_of_products,
}
