"""Long float recipes between two quantisers, and forms that the quantiser never writes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper

from conformance._dice import Dice
from conformance.onnx_models.networks import conv, dense
from conformance.onnx_models.writer import Net

_LOWEST = float(np.finfo(np.float32).min)


def _quotient(n: Net, x: str, square: str) -> Any:
    """`x / sqrt(square)`, in each of the ways that exporters write it."""
    forms: list[Callable[[], Any]] = [
        lambda: n.Div(x, n.Sqrt(square)),
        lambda: n.Mul(x, n.Reciprocal(n.Sqrt(square))),
        lambda: n.Mul(x, n.Div(1.0, n.Sqrt(square))),
        lambda: n.Mul(n.Pow(square, -0.5), x),
    ]
    return n.dice.choice(forms)()


def _square(n: Net, x: str) -> Any:
    return n.Pow(x, 2.0) if n.dice.chance(0.5) else n.Mul(x, x)


def spelt_norm(d: Dice) -> Net:
    """A layer or RMS norm of a residual sum, with only the matrix products quantised."""
    n, width = Net(d), d.choice([16, 96, 384])
    n.only_quantizing("MatMul")
    source = n.input(1, 5, 8)
    x = dense(n, source, 8, width)
    x = n.Add(x, n.MatMul(source, n.weights(8, width))) if d.chance(0.5) else x
    x = n.Sub(x, n.ReduceMean(x, [-1])) if d.chance(0.6) else x
    variance = n.Add(n.ReduceMean(_square(n, x), [-1]), d.choice([1e-12, 1e-6, 1e-5]))
    x = n.Mul(_quotient(n, x, variance), 1 + n.floats(width, spread=0.2))
    return n.giving(n.MatMul(n.Add(x, n.floats(width, spread=0.2)), n.weights(width, 4)))


def divisive_norm(d: Dice) -> Net:
    """The GDN of learned codecs, or its inverse, in floats between two quantised convolutions."""
    n, channels = Net(d), d.choice([8, 32, 128])
    x = conv(n, n.input(1, 3, 4, 4), 3, channels, 3, 3)
    gamma = 0.1 * np.eye(channels) + n.rng.uniform(0, 0.02, (channels, channels))
    beta = n.rng.uniform(0.2, 2, channels).astype(np.float32)
    norm = n.Conv(_square(n, x), gamma.astype(np.float32)[..., None, None], beta)
    n.only_quantizing("Conv", nodes_to_exclude=[n.nodes[-1].name])
    x = n.Mul(x, n.Sqrt(norm)) if d.chance(0.3) else _quotient(n, x, norm)
    return n.giving(conv(n, x, channels, 3, 1, 1))


def unit_mean(d: Dice) -> Net:
    """The end of a sentence encoder: a mean over the tokens, by PyTorch's `normalize`."""
    n, width = Net(d), d.choice([16, 96])
    n.only_quantizing("MatMul")
    keep = n.Cast(n.given(np.arange(6).reshape(1, 6, 1) < d.between(1, 6)), to=1)
    sums = n.ReduceSum(n.Mul(dense(n, n.input(1, 6, 8), 8, width), keep), [1], keepdims=0)
    mean = n.Div(sums, n.Clip(n.ReduceSum(keep, [1], keepdims=0), 1e-9))
    return n.giving(n.Div(mean, n.Expand(n.Clip(n.ReduceL2(mean, [-1]), 1e-12), [1, width])))


def _masked(n: Net, scores: str, length: int) -> tuple[Any, bool]:
    """The masked scores, and whether they may be minus infinity."""
    d, keep = n.dice, n.rng.random((1, 1, length, length)) < 0.7
    keep[..., 0] = True
    if d.chance(0.4):
        off = n.Sub(1.0, n.Cast(n.given(keep.astype(np.int64)), to=1))
        depth = d.choice([-30.0, -1e4, _LOWEST])
        mask = n.Mul(off, depth) if d.chance(0.6) else n.Where(n.Cast(off, to=9), depth, off)
        return n.Add(scores, mask), False
    depth = d.choice([-1e9, _LOWEST, -np.inf, -np.inf])
    keep[..., 1, :] &= depth != -np.inf  # a whole row, which the guard must catch
    where = n.given(keep) if d.chance(0.7) else keep
    if d.chance(0.5):
        return n.Where(where, scores, depth), depth == -np.inf
    return n.Add(scores, n.Where(where, 0.0, depth)), depth == -np.inf


def masked_attention(d: Dice) -> Net:
    """With the Flatten of ONNX's version converter, and PyTorch's guard against NaN."""
    n, length = Net(d), d.between(4, 12)
    n.only_quantizing("MatMul")
    queries = n.given(n.floats(1, 2, length, 8, spread=d.choice([1, 10])))
    scores = n.Div(n.MatMul(queries, n.input(1, 2, 8, length)), 8**0.5)
    scores, is_infinite = _masked(n, scores, length)
    if d.chance(0.5):
        shares = n.Reshape(n.Softmax(n.Flatten(scores, axis=3)), [1, 2, length, length])
    else:
        shares = n.Softmax(scores)
    if is_infinite or d.chance(0.3):
        shares = n.Where(n.IsNaN(shares), 0.0, shares)
    return n.giving(n.MatMul(shares, n.input(1, 2, length, 8)))


def ranked_shares(d: Dice) -> Net:
    """Along the softmax's axis the shares may be very faint. Across it none is near 1."""
    n, axis = Net(d), d.between(0, 1)
    n.is_quantized = True
    levels = n.rng.permutation(2**16)[:42].reshape(6, 7).astype(np.uint16)
    x = n.DequantizeLinear(n.given(levels), 1e-3 if axis == 1 else 1e-4)
    shares = n.Softmax(x, axis=1)
    if d.chance(0.5):
        return n.giving(n.node(d.choice(["ArgMax", "ArgMin"]), shares, axis=axis))
    return n.giving(n.TopK(shares, [4], axis=axis, largest=d.between(0, 1), results=2)[1])


def comparison(d: Dice) -> Net:
    """Of floats that are often equal."""
    n, scale = Net(d), d.choice([0.1, 0.37, 0.013])
    n.is_quantized = True
    levels = n.rng.integers(-60, 60, (2, 200)).astype(np.int8)
    levels[1, :150] = levels[0, :150]
    a = n.DequantizeLinear(n.given(levels[0]), scale)
    b = n.DequantizeLinear(n.given(levels[1]) if d.chance(0.5) else levels[1], scale)
    kind = d.choice(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
    return n.giving(n.node(kind, *d.sample([a, b], 2)))


def negative_scale(d: Dice) -> Net:
    n = Net(d)
    n.is_quantized = True
    scales = [d.choice([-0.02, -0.03, 0.03]) for _ in range(2)]
    first, second = ((scale, d.array([], "int8", -50, 50)) for scale in scales)
    x = n.DequantizeLinear(n.QuantizeLinear(n.input(1, 4, 5, 5), *first), *first)
    layers: list[Callable[[], Any]] = [
        lambda: n.MaxPool(x, kernel_shape=[2, 2]),
        lambda: n.ReduceMin(x, [1]),
        lambda: n.Relu(conv(n, x, 4, 4, 3, 3)),
        lambda: n.Clip(n.Add(x, n.Tanh(x)), -0.5, 1.0),
        lambda: n.Softmax(x),
    ]
    return n.giving(n.QuantizeLinear(d.choice(layers)(), *second))


def _referring(node: Any, name: str, to: str) -> Any:
    node.attribute.append(AttributeProto(name=name, type=AttributeProto.FLOAT, ref_attr_name=to))
    return node


def local_function(d: Dice) -> Net:
    """A call within a call. Each of the two may give the slope, have a default, or do neither."""
    n = Net(d)
    n.is_quantized = True
    leak = _referring(helper.make_node("LeakyRelu", ["a"], ["b"]), "alpha", "slope")
    inner = _referring(helper.make_node("Leak", ["a"], ["b"], domain="own"), "slope", "slope")
    imports = [helper.make_opsetid("", n.opset), helper.make_opsetid("own", 1)]
    for name, node, default in (("Leak", leak, 0.5), ("Outer", inner, 0.25)):
        function = helper.make_function("own", name, ["a"], ["b"], [node], imports)
        if d.chance(0.6):
            function.attribute_proto.append(helper.make_attribute("slope", default))
        else:
            function.attribute.append("slope")
        n.functions.append(function)
    slope = 0.75 if d.chance(0.3) else None
    x = n.DequantizeLinear(n.given(d.array([40], "int8")), 0.1)
    y = n.node(d.choice(["own.Leak", "own.Outer"]), x, slope=slope)
    return n.giving(n.QuantizeLinear(y, 0.1, np.int8(0)))


def narrow_type(d: Dice) -> Net:
    """A zero point of four bits gives the quantiser its type, through whatever carries it."""
    n, code = Net(d), d.choice([TensorProto.INT4, TensorProto.UINT4])
    n.is_quantized = True
    literal = helper.make_tensor("zero", code, [], [d.between(0, 7)])
    if d.chance(0.5):
        zero = n.Constant(value=literal)
    else:
        n.constants.append(literal)
        zero = literal.name
    for _ in range(d.between(0, 2)):
        zero = n.Identity(zero)
    x = n.DequantizeLinear(n.given(d.array([40], "int8")), 0.25)
    return n.giving(n.DequantizeLinear(n.QuantizeLinear(x, 1.0, zero), 1.0, zero))


def wide_mean(d: Dice) -> Net:
    """Of integers whose sum passes their type."""
    n = Net(d)
    x = d.array([3, 4, 5], "int32")
    return n.giving(n.ReduceMean(n.given(x) if d.chance(0.8) else x, [d.between(-3, 2)]))


FAMILIES: dict[str, Callable[[Dice], Net]] = {
    family.__name__: family
    for family in (
        *(spelt_norm, divisive_norm, unit_mean, masked_attention, ranked_shares, comparison),
        *(negative_scale, local_function, narrow_type, wide_mean),
    )
}
