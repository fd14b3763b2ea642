"""Softmax, and the normalisations by a mean and a variance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera._layers import Unsupported, norms
from tessera._layers.movement import reshaped
from tessera._layers.softmax import floating_log_softmax, floating_softmax, log_softmax, softmax
from tessera._layers.values import Value
from tessera.importers.onnx._rules import OnnxCall, rule


@rule("Softmax", "LogSoftmax", note="any axis; a trailing Softmax gives float32 (EDGE-3)")
def _softmax(op: OnnxCall) -> Any:
    g, x, shape = op.g, op.value(), op.value().shape
    axis = op.axis(-1 if op.opset >= 13 else 1)
    if op.opset < 13 and math.prod(shape[axis + 1 :]) > 1:  # these took all the later axes too
        x = reshaped(g, x, [*shape[:axis], math.prod(shape[axis:])])
    if op.node.kind == "Softmax":
        result = (floating_softmax if op.is_floating else softmax)(g, x, axis)
        return reshaped(g, result, shape)
    return reshaped(g, (floating_log_softmax if op.is_floating else log_softmax)(g, x, axis), shape)


def _standardized(op: OnnxCall, x: Value, axes: Sequence[int], centre: bool = True) -> Any:
    standardized = norms.floating_standardized if op.is_floating else norms.standardized
    return standardized(op.g, x, axes, op.attr("epsilon", 1e-5), centre=centre)


def _affine(op: OnnxCall, x: Any, shape: Sequence[int] | None = None) -> Any:
    """`x * scale + bias`, from inputs 1 and 2."""
    for index, kind in ((1, "Mul"), (2, "Add")):
        if op.has(index):
            operand = op.value(index) if shape is None else reshaped(op.g, op.value(index), shape)
            x = op.as_kind(kind, x, operand)
    return x


def _per_channel(x: Value) -> list[int]:
    return [*x.shape[1:2]] + [1] * (len(x.shape) - 2)


@rule(
    "LayerNormalization",
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    note="without the statistics as outputs",
)
def _layer(op: OnnxCall) -> Any:
    axes = range(op.axis(-1), len(op.value().shape))
    centre = op.node.kind == "LayerNormalization"
    return _affine(op, _standardized(op, op.value(), axes, centre))


@rule("InstanceNormalization", note="any rank")
def _instance(op: OnnxCall) -> Any:
    x = op.value()
    normal = _standardized(op, x, range(2, len(x.shape)))
    return _affine(op, normal, _per_channel(x))


@rule("GroupNormalization", note="any rank")
def _group(op: OnnxCall) -> Any:
    g, x, groups = op.g, op.value(), op.attr("num_groups")
    grouped = reshaped(g, x, [x.shape[0], groups, math.prod(x.shape[1:]) // groups])
    normal = _standardized(op, grouped, [2])
    if op.value(1).shape != (x.shape[1],):  # before version 21, a scale for each group
        return reshaped(g, _affine(op, normal, [groups, 1]), x.shape)
    return _affine(op, reshaped(g, normal, x.shape), _per_channel(x))


@rule("LpNormalization", note="p = 2")
def _unit_length(op: OnnxCall) -> Any:
    if op.attr("p", 2) != 2:
        raise Unsupported("its p is not 2")
    x, axis = op.value(), op.axis(-1)
    if op.is_floating:
        length = op.as_kind("ReduceL2", x, axes=[axis], keepdims=1)
        return op.as_kind("Div", x, length)
    return norms.unit_length(op.g, x, axis)


@rule("LRN", note="a positive bias, and beta up to 1")
def _local_response(op: OnnxCall) -> Any:
    g, size, beta = op.g, op.attr("size"), op.attr("beta", 0.75)
    bias, alpha = op.attr("bias", 1.0), op.attr("alpha", 1e-4)
    return norms.local_response(g, op.value(), size, bias, alpha, beta)


@rule("BatchNormalization", note="not in training")
def _batch(op: OnnxCall) -> Any:
    if op.attr("training_mode") or (op.opset < 7 and not op.attr("is_test")):
        raise Unsupported("it is in training mode")
    g, x = op.g, op.value()
    shape = _per_channel(x)
    if not op.attr("spatial", 1):  # statistics for each element of an image
        is_flat = op.value(1).shape == x.shape[1:2]
        shape = shape if is_flat else list(x.shape[1:])
    scale, bias, mean, variance = (
        op.static(index, "statistics").astype(np.float64).reshape(shape) for index in range(1, 5)
    )
    return norms.batch_norm(g, x, mean, variance, op.attr("epsilon", 1e-5), scale, bias)
