"""Families that compute element by element, or along axes."""

import numpy as np

from conformance.tflite_models.draw import Draw, family
from conformance.tflite_models.writer import Operator, Tensor, constant

SIGNED = "int8 int16"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
_ROW = (4, 256)


def _operands(d: Draw) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    shape = d.shape(1, 4, 8)
    a, b = d.tensor(shape), d.tensor(d.pick(shape, d.thinned(shape)))
    return (a, b, shape) if d.flag() else (b, a, shape)


def _maybe_constant(d: Draw, tensor: Tensor) -> Tensor:
    return d.filled(tensor) if d.flag() else tensor


@family("ADD", f"{SIGNED} int32", "uint8 int64")
@family("MUL", f"{SIGNED} int32", "uint8 int64")
@family("SUB", SIGNED, "uint8 int32 int64")
@family("DIV", "int8 int32", "uint8 int16")
def arithmetic(d: Draw) -> Operator:
    a, b, shape = _operands(d)
    y = d.tensor(shape, d.spread(10, 100))
    if d.kind == "DIV":
        d.nonzero.add(b)
    if d.kind == "DIV" and y.scale:  # a smaller quotient makes TFLite shift by over 31 bits
        limits = np.iinfo(d.dtype)
        d.ranges[b] = max(b.zero - 31, limits.min), min(b.zero + 31, limits.max)
        y.scale = a.scale / b.scale / d.spread(9, 30)
    return d.operator([a, _maybe_constant(d, b)], y, d.kind.title(), **d.activation())


@family("SQUARED_DIFFERENCE", f"{SIGNED} int32")
def squared_difference(d: Draw) -> Operator:
    a, b, shape = _operands(d)
    return d.operator([a, _maybe_constant(d, b)], d.tensor(shape, d.spread(30, 900)))


@family("ADD_N", "int8", "int32")
def add_n(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    return d.operator([d.like(x) for _ in range(d.between(2, 4))], d.tensor(x.shape, 50))


@family("MAXIMUM MINIMUM", f"{SIGNED} int32", "uint8")
@family("FLOOR_DIV FLOOR_MOD", "", "int8 int16 int32")
@family("BITWISE_XOR RIGHT_SHIFT", "", "int8 uint8 int16 int32")
@family("LOGICAL_AND LOGICAL_OR", "bool")
def on_one_scale(d: Draw) -> Operator:
    a, b, shape = _operands(d)
    if d.kind not in ("MAXIMUM", "MINIMUM"):
        a.scale, a.zero = None, 0
    b = d.like(a, b.shape)
    if d.kind.startswith("FLOOR"):
        d.nonzero.add(b)
        d.ranges[a] = (-127, 127)
    if d.kind == "RIGHT_SHIFT":
        d.ranges[b] = (0, 40)
    return d.operator([a, _maybe_constant(d, b)], d.like(a, shape))


@family(COMPARISONS, "int8 int32", "uint8")
def compare(d: Draw) -> Operator:
    a, b, shape = _operands(d)
    b = d.like(a, b.shape) if d.flag() else b
    return d.operator([a, _maybe_constant(d, b)], Tensor(shape, "bool"))


@family("SELECT_V2", SIGNED, "uint8 int32")
@family("SELECT", "", "int8 int32")
def select(d: Draw) -> Operator:
    a, b, shape = _operands(d)
    if d.kind == "SELECT":
        condition, a, b = d.pick(shape, shape[:1]), d.like(a, shape), d.like(a, shape)
    else:
        condition, b = d.thinned(shape), d.like(a, b.shape)
    return d.operator([Tensor(condition, "bool"), a, b], d.like(a, shape))


@family("PRELU", SIGNED, "uint8")
def prelu(d: Draw) -> Operator:
    x = d.tensor(d.shape(2, 4, 8))
    alpha = d.tensor(d.thinned(x.shape), 2, "int8" if d.dtype == "int16" else d.dtype)
    return d.operator([x, _maybe_constant(d, alpha)], d.tensor(x.shape))


@family("RELU RELU6", SIGNED, "uint8")
@family("RELU_N1_TO_1 RELU_0_TO_1", "", "int8 uint8")
@family("HARD_SWISH", "int8", "uint8")
@family("ABS", SIGNED, "int32")
@family("ELU", "int8")
@family("LOGICAL_NOT", "bool")
@family("EXP", "", SIGNED)
def unary(d: Draw) -> Operator:
    x = d.tensor(_ROW)
    return d.operator([x], d.pick(d.like(x), d.tensor(_ROW), d.tensor(_ROW)))


@family("NEG", "", f"{SIGNED} int32")
@family("SIGN", "", "int32")
def about_zero(d: Draw) -> Operator:
    x = d.tensor(_ROW)
    x.zero, d.ranges[x] = 0, (-127, 127)
    return d.operator([x], d.like(x))


@family("RSQRT", SIGNED)
@family("LOG SQRT", "", SIGNED)
def of_positives(d: Draw) -> Operator:
    x = d.tensor(_ROW)
    d.ranges[x] = (x.zero, np.iinfo(d.dtype).max)
    return d.operator([x], d.tensor(_ROW))


@family("LEAKY_RELU", "int8", "uint8 int16")
def leaky_relu(d: Draw) -> Operator:
    alpha = d.pick(0.01, 0.2, d.spread(0.01, 2))
    return d.operator([d.tensor(_ROW)], d.tensor(_ROW), "LeakyRelu", Alpha=alpha)


@family("GELU", "", f"{SIGNED} uint8")
def gelu(d: Draw) -> Operator:
    return d.operator([d.tensor(_ROW)], d.tensor(_ROW), "Gelu", Approximate=d.flag())


def _fixed(shape: tuple[int, ...], dtype: str, low: float, high: float) -> Tensor:
    """The grid that the format prescribes for results in [low, high]."""
    if dtype == "int16":
        return Tensor(shape, dtype, 2.0**-15)
    scale = (high - low) / 256
    return Tensor(shape, dtype, scale, min(round(-low / scale), 255) + np.iinfo(dtype).min)


@family("LOGISTIC TANH", SIGNED, "uint8")
def sigmoid(d: Draw) -> Operator:
    x = d.tensor(_ROW, d.spread(1, 100))
    if d.dtype == "int16" and d.flag():
        x.scale = 2.0 ** d.between(-13, -10)
    return d.operator([x], _fixed(_ROW, d.dtype, -1 if d.kind == "TANH" else 0, 1))


def _rows(d: Draw) -> tuple[int, ...]:
    return (*d.shape(1, 3), d.pick(1, 2, 10, d.between(3, 200)))


@family("SOFTMAX", SIGNED, "uint8")
def softmax(d: Draw) -> Operator:
    x = d.tensor(_rows(d), d.spread(1, 100))
    y = _fixed(x.shape, d.dtype, 0, 1)
    if d.dtype == "int8" and d.flag():
        y = Tensor(x.shape, "int16", 2.0**-16, -32768)
    return d.operator([x], y, "Softmax", Beta=d.pick(1.0, d.spread(0.3, 3)))


@family("LOG_SOFTMAX", "int8", "uint8")
def log_softmax(d: Draw) -> Operator:
    x = d.tensor(_rows(d), d.spread(1, 100))
    return d.operator([x], _fixed(x.shape, d.dtype, -16, 0))


@family("L2_NORMALIZATION", "int8", "uint8")
def l2_normalization(d: Draw) -> Operator:
    x = d.tensor(_rows(d))
    return d.operator([x], _fixed(x.shape, d.dtype, -1, 1), "L2Norm")


@family("QUANTIZE", f"{SIGNED} float32", "uint8")
def quantize(d: Draw) -> Operator:
    targets = {
        "int16": ("int8", "int16"),
        "uint8": ("int8", "uint8"),
        "int8": ("int8", "uint8", "int16"),
    }
    x, y = d.tensor(_ROW), d.tensor(_ROW, None, d.pick(*targets.get(d.dtype, ("int8", "int16"))))
    if x.dtype in ("int8", "int16") and d.between(0, 3) == 0:
        y = Tensor(_ROW, "int32", d.spread(1e-4, 1e-2))
    if "8" in x.dtype and "8" in y.dtype and d.flag():
        y.scale = x.scale
    return d.operator([x], y)


@family("DEQUANTIZE", f"{SIGNED} uint8")
def dequantize(d: Draw) -> Operator:
    return d.operator([d.tensor(_ROW)], Tensor(_ROW, "float32"))


@family("CAST", "", "bool int8 uint8 int16 int32 int64")
def cast(d: Draw) -> Operator:
    target = d.pick("bool", "int8", "uint8", "int16", "int32", "int64", "float32")
    target = "int16" if target == "float32" and d.dtype in ("int32", "int64") else target
    return d.operator([Tensor(_ROW, d.dtype)], Tensor(_ROW, target))


@family("MEAN SUM", SIGNED, "uint8 int32")
@family("REDUCE_MAX REDUCE_MIN", "int8", "uint8 int16 int32")
@family("REDUCE_ANY REDUCE_ALL", "", "bool")
def reduce(d: Draw) -> Operator:
    x, keeps = d.tensor(d.shape(1, 4, 9)), d.flag()
    axes = [d.between(-len(x.shape), len(x.shape) - 1) for _ in range(d.between(1, 3))]
    if len(x.shape) == 4 and d.flag():
        axes = [1, 2]
    folded = tuple({axis % len(x.shape) for axis in axes})
    shape = np.zeros(x.shape).sum(folded, keepdims=keeps).shape
    y = d.tensor(shape) if d.kind in ("MEAN", "SUM") and d.flag() else d.like(x, shape)
    return d.operator([x, constant(axes)], y, "Reducer", KeepDims=keeps)


@family("REDUCE_PROD", "", f"{SIGNED} int32")
def product(d: Draw) -> Operator:
    x, keeps = d.tensor(d.shape(3, 3, 2), 3), d.flag()
    axes = d.pick((0,), (-1,), (0, 2), (1, 2))
    d.ranges[x] = (
        (max(x.zero - 99, -128), min(x.zero + 99, 127)) if d.dtype != "int16" else (-20000, 20000)
    )
    y = d.tensor(np.zeros(x.shape).sum(axes, keepdims=keeps).shape, 3)
    return d.operator([x, constant(axes)], y, "Reducer", KeepDims=keeps)


@family("ARG_MAX ARG_MIN", "int8", "uint8 int32")
def arg_extreme(d: Draw) -> Operator:
    x = d.tensor(d.shape(2, 4))
    d.ranges[x], axis = (0, 5), d.between(-len(x.shape), len(x.shape) - 1)
    y = Tensor(np.zeros(x.shape).sum(axis).shape, "int32")
    return d.operator([x, constant([axis])], y, d.kind.title().replace("_", ""), OutputType=2)


@family("CUMSUM", "int8", "int32")
def cumsum(d: Draw) -> Operator:
    x = d.tensor(d.shape(1, 4, 7))
    axis = constant(d.between(-len(x.shape), len(x.shape) - 1))
    return d.operator(
        [x, axis], d.tensor(x.shape, 60), "Cumsum", Exclusive=d.flag(), Reverse=d.flag()
    )
