"""Families of the forms that converters other than TensorFlow's write, or that it writes seldom."""

import math

import numpy as np

from conformance.tflite_models import elementwise, layers
from conformance.tflite_models.draw import Draw, family
from conformance.tflite_models.layers import SIGNED, bias_of, weights_of
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant

_UNSET, _INT32, _INT64 = 0, 2, 4  # of the schema's TensorType


@family("BIAS_TYPE", "int16")
def bias_type(d: Draw) -> Operator:
    """Without a bias, an option says how wide the sums are."""
    builders = {
        "CONV_2D": layers.conv,
        "FULLY_CONNECTED": layers.fully_connected,
        "TRANSPOSE_CONV": layers.transpose_conv,
    }
    d.kind = d.pick(*builders)
    operator = builders[d.kind](d)
    operator.inputs = operator.inputs[: 3 if d.kind == "TRANSPOSE_CONV" else 2]
    operator.options["QuantizedBiasType"] = d.pick(_INT32, _INT32, _INT64, _UNSET)
    return operator


@family("NARROW_SUMS", "int16")
def narrow_sums(d: Draw) -> Operator:
    """The option's one value that changes the rounding, on outputs enough to show it."""
    depth = d.between(2, 8)
    x, weights = d.tensor((32, depth), 8), weights_of(d, (16, depth))
    y, options = d.tensor((32, 16), 8 * math.sqrt(depth)), {"QuantizedBiasType": _INT32}
    return Operator("FULLY_CONNECTED", [x, weights], [y], "FullyConnected", options)


@family("POWERS_OF_TWO", "int16")
def powers_of_two(d: Draw) -> Operator:
    d.kind = d.pick("ADD", "SUB")
    operator = elementwise.arithmetic(d)
    for tensor in filter(None, (*operator.inputs, *operator.outputs)):
        tensor.scale = math.ldexp(1, math.frexp(tensor.scale)[1])
    operator.options["PotScaleInt16"] = d.flag()
    return operator


@family("ANOTHER_TABLE", "int8")
def another_table(d: Draw) -> Operator:
    """An activation in the options of another builtin does not count."""
    d.kind, table = d.pick(("ADD", "Mul"), ("MUL", "Add"), ("QUANTIZE", "Add"), ("ABS", "Div"))
    operands = [d.tensor((64,)) for _ in range(2 if d.kind in ("ADD", "MUL") else 1)]
    return d.operator(operands, d.tensor((64,), 30), table, FusedActivationFunction=d.pick(2, 3))


@family("SLICE_BY_LENGTH", "", "int8 int32")  # TFLite Micro does not know the option
def slice_by_length(d: Draw) -> Operator:
    """With the option `offset`, each end counts from its start."""
    x, d.kind = d.tensor(d.shape(1, 4, 9)), "STRIDED_SLICE"
    begins, lengths, steps, masked = [], [], [], 0
    for axis, extent in enumerate(x.shape):
        step, start = d.pick(1, 1, 2, -1), d.between(0, extent - 1)
        begins.append(d.pick(start, start - extent))
        if d.between(0, 3) == 0:
            masked, start = masked | 1 << axis, 0 if step > 0 else extent - 1
        if start == 0:  # an end of -1 would count from the back
            step = abs(step) if not masked >> axis else 1
        lengths.append(d.between(1, extent - start) if step > 0 else -d.between(1, start))
        steps.append(step)
    y = d.like(x, [len(np.arange(0, *both)) for both in zip(lengths, steps, strict=True)])
    operands = [x, *map(constant, (begins, lengths, steps))]
    return d.operator(operands, y, "StridedSlice", Offset=True, BeginMask=masked)


@family("NEAREST_BY_BOTH_RULES", "", "int8")
def nearest_by_both_rules(d: Draw) -> Operator:
    d.kind = "RESIZE_NEAREST_NEIGHBOR"
    operator = layers.resize(d)
    operator.options = {"AlignCorners": True, "HalfPixelCenters": True}
    return operator


@family("PACKED_WEIGHTS", SIGNED)
def packed_weights(d: Draw) -> Operator:
    """A fully connected layer of int4 or int2. Its twin has the same weights as int8."""
    depth, count, (dtype, top) = *d.shape(2, 2, 40), d.pick(("int4", 7), ("int2", 1))
    scales = d.integers(300_000, 10**6, d.pick(1, count)) / 10**6 / top
    values = d.integers(-top - 1, top, (count, depth))
    x, weights = d.tensor((2, depth), 8), constant(values, dtype, scales)
    bias, y = bias_of(d, x, weights, count), d.tensor((2, count), 8 * math.sqrt(depth))
    twin = [x, constant(values, "int8", scales), bias]
    d.twin = [chain(Operator("FULLY_CONNECTED", twin, [y], "FullyConnected"))]
    return Operator("FULLY_CONNECTED", [x, weights, bias], [y], "FullyConnected")


def _flipped(d: Draw, x: Tensor) -> Operator:
    return Operator("TRANSPOSE", [x, constant([1, 0])], [d.like(x, x.shape[::-1])])


@family("MATMUL_BY_CHANNEL", "int8")
def matmul_by_channel(d: Draw) -> Operator:
    """Weights with a scale a channel, on either side. The twin is a fully connected layer."""
    (rows, depth), count = d.shape(2, 2, 14), d.between(2, 14)
    on_the_left, flips = d.flag(), d.flag()
    weights, x = weights_of(d, (count, depth)), d.tensor((rows, depth), 8)
    y = d.tensor((rows, count), 8 * math.sqrt(depth))
    dense = Operator("FULLY_CONNECTED", [x, weights], [y], "FullyConnected")
    if flips == on_the_left:
        weights = constant(np.asarray(weights.data).T, "int8", weights.scale, axis=1)
    if not on_the_left:
        d.twin = [chain(dense)]
        return Operator("BATCH_MATMUL", [x, weights], [y], "BatchMatMul", {"AdjY": flips})
    last = _flipped(d, y)
    d.twin = [chain(dense, last)]
    options = {"AdjX": flips, "AdjY": True}
    return Operator("BATCH_MATMUL", [weights, x], last.outputs, "BatchMatMul", options)


@family("PEAK_POSITION", "", "int8")
def peak_position(d: Draw) -> list[Subgraph]:
    """A pose decoder's end: the row or column of a heat map's peak, through floats to bytes."""
    (height, width), maps = d.shape(2, 2, 40), d.between(1, 4)
    flat, row, start, column = (Tensor((maps,), "int32") for _ in range(4))
    reals, heat = Tensor((maps,), "float32"), d.tensor((height * width, maps))
    return [
        chain(
            Operator("ARG_MAX", [heat, constant(0)], [flat], "ArgMax", {"OutputType": _INT32}),
            Operator("FLOOR_DIV", [flat, constant(width)], [row]),
            Operator("MUL", [row, constant(width)], [start], "Mul"),
            Operator("SUB", [flat, start], [column], "Sub"),
            Operator("CAST", [d.pick(row, column)], [reals]),
            Operator("QUANTIZE", [reals], [d.tensor((maps,), 80)]),
        )
    ]
