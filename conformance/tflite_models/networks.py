"""Short networks of common layers, for what the planner fuses across operators."""

import math

from conformance.tflite_models.draw import Draw, family
from conformance.tflite_models.layers import bias_of, weights_of
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, constant

_SPAN = 8.0  # of every tensor, roughly, so that layers neither vanish nor saturate


def _convolution(d: Draw, earlier: list[Tensor]) -> Operator:
    x, size, stride = earlier[-1], d.pick(1, 3, 3, 5), d.pick(1, 1, 1, 2)
    batch, *sides, depth = x.shape
    options = {"StrideH": stride, "StrideW": stride, **d.activation()}
    if d.flag():
        kind, table, count = "CONV_2D", "Conv2D", d.pick(depth, 8, 16, d.between(1, 40))
        weights = weights_of(d, (count, size, size, depth))
    else:
        kind, table, count, depth = "DEPTHWISE_CONV_2D", "DepthwiseConv2D", depth, 1
        weights, options["DepthMultiplier"] = weights_of(d, (1, size, size, count), 3), 1
    weights.scale = weights.scale * 2 / math.sqrt(size * size * depth)
    y = d.tensor((batch, *(-(-side // stride) for side in sides), count), _SPAN)
    return Operator(kind, [x, weights, bias_of(d, x, weights, count)], [y], table, options)


def _join(d: Draw, earlier: list[Tensor]) -> Operator:
    x, kind = earlier[-1], d.pick("ADD", "ADD", "SUB", "MUL")
    fits = (x.shape, (x.shape[0], 1, 1, x.shape[3]))
    other = d.pick(*(tensor for tensor in earlier if tensor.shape in fits))
    return Operator(kind, [x, other], [d.tensor(x.shape, 2 * _SPAN)], kind.title(), d.activation())


def _pool(d: Draw, earlier: list[Tensor]) -> Operator:
    x, size, stride = earlier[-1], d.between(2, 3), d.between(1, 2)
    y = d.like(x, (x.shape[0], *(-(-side // stride) for side in x.shape[1:3]), x.shape[3]))
    options = {"StrideH": stride, "StrideW": stride, "FilterHeight": size, "FilterWidth": size}
    return Operator(d.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [x], [y], "Pool2D", options)


def _pad(d: Draw, earlier: list[Tensor]) -> Operator:
    x, before = earlier[-1], d.between(0, 1)
    y = d.like(x, (x.shape[0], *(side + before + 1 for side in x.shape[1:3]), x.shape[3]))
    return Operator("PAD", [x, constant([[0, 0], [before, 1], [before, 1], [0, 0]])], [y])


def _function(d: Draw, earlier: list[Tensor]) -> Operator:
    x = earlier[-1]
    kind = d.pick("RELU", "QUANTIZE", "HARD_SWISH" if d.dtype != "int16" else "ABS")
    y = d.tensor(x.shape, _SPAN)
    y.scale = max(y.scale, x.scale / 2)
    return Operator(kind, [x], [y])


def _mean(d: Draw, earlier: list[Tensor]) -> Operator:
    x = earlier[-1]
    y = d.tensor((x.shape[0], 1, 1, x.shape[3]), _SPAN)
    return Operator("MEAN", [x, constant([1, 2])], [y], "Reducer", {"KeepDims": True})


@family("NETWORK", "int8 int16", "uint8")
def network(d: Draw) -> list[Subgraph]:
    tensors = [d.tensor((d.pick(1, 1, 2), *d.shape(2, 2, 20), d.pick(1, 3, 16, 24)), _SPAN)]
    operators = []
    for _ in range(d.between(3, 9)):
        layer = d.pick(*[_convolution] * 6, _join, _join, _join, _pool, _pad, _function, _mean)
        operators.append(layer(d, tensors))
        tensors += operators[-1].outputs
    outputs = dict.fromkeys([tensors[-1], d.pick(*tensors[1:])])
    return [Subgraph(tensors[:1], list(outputs), operators)]
