"""The float operators that take a model's time, or that its quality is judged by."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers import Unsupported
from tessera._layers.rows.activations import GATES
from tessera._layers.values import check_result
from tessera._quantizer.evaluate import arithmetic, borrowed, windows
from tessera.importers.onnx.extension import (
    OnnxCall,
    WindowGeometry,
    axis_in,
    transposed_window,
    window_of,
)

Form = Callable[[OnnxCall], Any]
_FORMS: dict[str, Form] = {}


def _form(*kinds: str) -> Callable[[Form], Form]:
    def enter(form: Form) -> Form:
        _FORMS.update(dict.fromkeys(kinds, form))
        return form

    return enter


def has_form(kind: str) -> bool:
    return kind in _FORMS


def computed(call: OnnxCall) -> list[Array]:
    """A node's results. A form gives None for what it leaves to the importer."""
    data = call.given[-1 if call.node.kind == "Where" else 0] if call.given else None
    form = _FORMS.get(call.node.kind) if getattr(data, "dtype", None) == np.float32 else None
    if form is None or (results := form(call)) is None:
        return borrowed.by_rule(call)
    return [*map(np.asarray, results if isinstance(results, list) else [results])]


def of_kind(call: OnnxCall, kind: str, *operands: Any, **attributes: Any) -> Array:
    """Another operator's result, with this node's attributes."""
    node = replace(call.node, kind=kind, attributes=call.node.attributes | attributes)
    return computed(replace(call, node=node, given=operands))[0]


def _plain(function: Callable[..., Any]) -> Form:
    def form(call: OnnxCall) -> Any:
        if call.opset < 7 and len(call.given) > 1:  # their operands line up in another way
            return None
        check_result(np.broadcast_shapes(*(operand.shape for operand in call.values)))
        return function(*call.values)

    return form


def gated(x: Array, name: str) -> Array:
    return np.asarray(x * arithmetic.curve(GATES[name].function)(x))


def _bump(x: Array) -> Array:
    return FLOAT64.softplus(-np.abs(x))


_PLAIN: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Where": np.where,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "IsNaN": np.isnan,
    "Sum": lambda *terms: functools.reduce(np.add, terms),
    "Relu": lambda x: np.maximum(x, 0),
    "Exp": arithmetic.exp,
    "Sigmoid": arithmetic.sigmoid,
    "Sin": arithmetic.sine,
    "Cos": lambda x: arithmetic.sine(x, 1),
    "Erf": lambda x: arithmetic.curve(FLOAT64.erf)(x),
    "Tanh": lambda x: arithmetic.curve(FLOAT64.tanh)(x),
    "Softplus": lambda x: np.maximum(x, 0) + arithmetic.curve(_bump)(x),
    "Mish": lambda x: gated(x, "mish"),
}
_FORMS |= {kind: _plain(function) for kind, function in _PLAIN.items()}


@_form("tessera.Activate")
def _activate(call: OnnxCall) -> Array:
    return gated(call.value(), call.attr("name"))


@_form("Gelu")
def _gelu(call: OnnxCall) -> Array:
    return gated(call.value(), "gelu_tanh" if call.attr("approximate") == "tanh" else "gelu")


@_form("IsInf")
def _is_infinite(call: OnnxCall) -> Array:
    above = (call.value() == np.inf) & bool(call.attr("detect_positive", 1))
    return np.asarray(above | (call.value() == -np.inf) & bool(call.attr("detect_negative", 1)))


@_form("tessera.Linear")
def _linear(call: OnnxCall) -> Array:
    result = arithmetic.linear(call.value(), call.value(1))
    result += call.value(2)
    return result


@_form("MatMul")
def _matmul(call: OnnxCall) -> Array:
    a, b = call.values
    result = arithmetic.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return result.squeeze(tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1))


def gemm_operands(call: OnnxCall) -> list[Array]:
    pairs = zip(call.values, ("transA", "transB"), strict=False)
    return [x.swapaxes(-1, -2) if call.attr(name) and x.ndim > 1 else x for x, name in pairs]


@_form("Gemm")
def _gemm(call: OnnxCall) -> Array:
    result = of_kind(call, "MatMul", *gemm_operands(call)) * call.attr("alpha", 1.0)
    return np.asarray(result + call.value(2) * call.attr("beta", 1.0) if call.has(2) else result)


def _with_bias(call: OnnxCall, image: Array) -> Array:
    if call.has(2):
        image += _by_channel(call.value(2), image)
    return image


def _by_channel(vector: Array, image: Array) -> Array:
    return vector.reshape(-1, *[1] * (image.ndim - 2))


def window_in(call: OnnxCall) -> WindowGeometry:
    """Of a Conv or a ConvTranspose."""
    kernel = call.value(1).shape[2:]
    return (
        window_of(call, kernel, 3) if call.node.kind == "Conv" else transposed_window(call, kernel)
    )


@_form("Conv", "ConvTranspose")
def _convolution(call: OnnxCall) -> Array:
    x, weights, window = call.value(), call.value(1), window_in(call)
    is_transposed, sides = call.node.kind == "ConvTranspose", []
    for axis, side in enumerate(x.shape[2:]):
        margin, stride = sum(window.pads[axis]) - window.reach(axis), window.strides[axis]
        sides.append(
            (side - 1) * stride - margin if is_transposed else (side + margin) // stride + 1
        )
    if min(sides) < 1:
        raise ValueError(f"a window of {list(window.kernel)} does not fit {list(x.shape)}")
    check_result([len(x), *sides, weights.shape[is_transposed]])
    convolved = windows.scattered if is_transposed else windows.gathered
    return _with_bias(call, convolved(x, weights, call.attr("group", 1), window, sides))


def reduced_axes(call: OnnxCall) -> list[int]:
    rank = call.value().ndim
    if call.node.kind.startswith("Global"):
        return list(range(2, rank))
    given = sorted({axis_in(axis, rank) for axis in call.numbers("axes", 1) or ()})
    return given if given or call.attr("noop_with_empty_axes") else list(range(rank))


_FOLDS: dict[str, Callable[[Array, Sequence[int]], Array]] = {
    "ReduceSum": arithmetic.total,
    "ReduceMean": arithmetic.mean,
    "GlobalAveragePool": arithmetic.mean,
    "ReduceL1": lambda x, axes: arithmetic.total(np.abs(x), axes),
    "ReduceSumSquare": lambda x, axes: arithmetic.total(x * x, axes),
    "ReduceL2": lambda x, axes: np.sqrt(arithmetic.total(x * x, axes)),
}


@_form(*_FOLDS)
def _fold(call: OnnxCall) -> Array:
    axes = reduced_axes(call)
    result = _FOLDS[call.node.kind](call.value(), axes)
    return result if call.attr("keepdims", 1) else result.squeeze(tuple(axes))


@_form("ArgMax", "ArgMin")
def _place(call: OnnxCall) -> Array:
    x, axis, last = call.value(), call.axis(0), call.attr("select_last_index")
    find = np.argmax if call.node.kind == "ArgMax" else np.argmin
    place = find(np.flip(x, axis) if last else x, axis, keepdims=bool(call.attr("keepdims", 1)))
    return np.asarray(x.shape[axis] - 1 - place if last else place, np.int64)


@_form("TopK")
def _top(call: OnnxCall) -> list[Array]:
    x, axis, (count,) = call.value(), call.axis(-1), call.numbers("k", 1)
    order = np.argsort(-x if call.attr("largest", 1) else x, axis, kind="stable")
    places = order.take(np.arange(count), axis).astype(np.int64)
    return [np.take_along_axis(x, places, axis), places]


def softmax_axes(call: OnnxCall) -> list[int]:
    return [call.axis(-1)] if call.opset >= 13 else list(range(call.axis(1), call.value().ndim))


@_form("Softmax")
def _softmax(call: OnnxCall) -> Array:
    return arithmetic.softmax(call.value(), softmax_axes(call))


@_form("LogSoftmax")
def _log_softmax(call: OnnxCall) -> Array:
    axes = softmax_axes(call)
    below = call.value() - call.value().max(tuple(axes), keepdims=True)
    return np.asarray(below - arithmetic.log(arithmetic.total(arithmetic.exp(below), axes)))


def attention_shares(call: OnnxCall) -> Array:
    """What each query takes of each key's value. One with no key takes nothing."""
    scores = arithmetic.matmul(call.value(0), call.value(1))
    scores *= call.attr("scale", 1.0)
    if call.has(3):
        scores = scores + call.value(3)
    if call.attr("causal"):
        queries, keys = scores.shape[-2:]
        scores[..., ~np.tri(queries, keys, keys - queries, bool)] = -np.inf
    shares = arithmetic.softmax(scores, [-1])
    shares[scores.max(-1, initial=-np.inf) == -np.inf] = 0
    return shares


@_form("tessera.Attention")
def _attention(call: OnnxCall) -> Array:
    return arithmetic.matmul(attention_shares(call), call.value(2))


class Normalized:
    """A norm of any kind, as one over `axes` of its input in another shape."""

    KINDS = (
        *("tessera.Norm", "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"),
        *("InstanceNormalization", "GroupNormalization"),
    )

    def __init__(self, call: OnnxCall) -> None:
        x, kind, is_by_channel = call.value(), call.node.kind, call.node.kind in self.KINDS[-2:]
        self.center = bool(call.attr("center", kind not in self.KINDS[2:4]))
        if is_by_channel:
            groups = call.attr("num_groups", x.shape[1])
            rows = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
        else:
            first = call.axis(-1)
            rows = x.reshape(*x.shape[:first], math.prod(x.shape[first:]))
        self.unit, self.spread = arithmetic.standardized(
            rows, [-1], call.attr("epsilon", 1e-5), self.center
        )
        self.gain, self.bias = call.value(1), call.value(2) if call.has(2) else np.float32(0)
        if is_by_channel:  # before operator set 21, a group's channels share theirs
            self.gain, self.bias = (
                _by_channel(np.repeat(it, x.shape[1] // it.size), x)
                for it in (self.gain, self.bias)
            )


@_form(*Normalized.KINDS)
def _norm(call: OnnxCall) -> Array:
    if any(call.node.outputs[1:]):
        raise Unsupported("its statistics are not computed as outputs")
    norm = Normalized(call)
    return np.asarray(norm.unit.reshape(call.value().shape) * norm.gain + norm.bias)


@_form("LpNormalization")
def _unit_length(call: OnnxCall) -> Array | None:
    x, axes = call.value(), [call.axis(-1)]
    length = _FOLDS["ReduceL2"](x, axes)
    return x / np.where(length == 0, 1, length) if call.attr("p", 2) == 2 else None


@_form("BatchNormalization")
def _batch_norm(call: OnnxCall) -> Array | None:
    if call.attr("training_mode") or not call.attr("spatial", 1):
        return None
    x = call.value()
    gain, bias, mean, variance = (_by_channel(call.value(index), x) for index in range(1, 5))
    return np.asarray((x - mean) * (gain / np.sqrt(variance + call.attr("epsilon", 1e-5))) + bias)
