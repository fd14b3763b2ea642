"""QuantizeLinear and DequantizeLinear, and the operators that are those around a float one."""

from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, grids, layout, reals
from tessera._layers.grids import Grid
from tessera._layers.sizes import need_fixed
from tessera._layers.values import (
    RANGES,
    Ints,
    Weights,
    channels_last,
    each,
    is_integer,
    positions,
    real,
    result_shape,
    span_of,
    squeezed,
)
from tessera.importers.onnx._casts import cast_type
from tessera.importers.onnx._reader import OnnxNode, type_name
from tessera.importers.onnx._rules import MICROSOFT, RULES, OnnxCall, axis_in, rule

QUANTIZE = ("QuantizeLinear", MICROSOFT + "QuantizeLinear")
DEQUANTIZE = ("DequantizeLinear", MICROSOFT + "DequantizeLinear")


def is_fused(node: OnnxNode) -> bool:
    """Whether it has its own quantisers, so that its only floats are scales."""
    return node.kind.rpartition(".")[2].startswith(("QLinear", "QGemm"))


def packed_result(op: OnnxCall) -> str | None:
    """The type of a node's result, wherever that may be narrower than its storage."""
    kind = op.node.kind
    if kind in QUANTIZE:
        return op.dtype(2) if op.has(2) else type_name(op.attr("output_dtype", 0))
    if kind in ("Cast", "CastLike"):
        return cast_type(op)
    if kind in ("Constant", "ConstantOfShape"):
        return getattr(op.attr("value"), "dtype", None)
    return op.packed[0] if kind == "Concat" or (kind in RULES and RULES[kind].moves) else None


def _spread(op: OnnxCall, parameter: Any, shape: tuple[int, ...], axis: int | None) -> Any:
    """A scale or zero point, in a shape that broadcasts."""
    block = op.attr("block_size", 0)
    if all(extent == 1 for extent in parameter.shape):
        return layout.reshape(op.g, parameter, ())
    if axis is None:
        raise Unsupported("it takes one scale and zero point for a whole tensor")
    axis = axis_in(axis, len(shape))
    need_fixed(shape[axis])
    if block:
        parameter = layout.gather(op.g, parameter, positions(shape[axis]) // block, axis)
    elif len(parameter.shape) == 1:
        later = [1] * (len(shape) - 1 - axis)
        parameter = layout.reshape(op.g, parameter, [*parameter.shape, *later])
    if result_shape(parameter.shape, shape) != shape:
        raise ValueError(f"scales of shape {list(parameter.shape)} do not fit {list(shape)}")
    return parameter if isinstance(parameter, Ints) else squeezed(parameter)


def _scale(op: OnnxCall, index: int, shape: tuple[int, ...], axis: int | None) -> Array:
    scale = op.static(index, "scale")
    if scale.dtype != np.float32:
        raise Unsupported(f"it computes in {scale.dtype}")
    if not np.isfinite(scale).all():
        raise Unsupported(
            "its scale is not finite, as when calibration meets an infinity; mask with a finite "
            "number, or put the masking nodes in nodes_to_exclude"
        )
    return np.asarray(_spread(op, scale, shape, axis), np.float64)


def dequantized(
    op: OnnxCall, data: int, scale: int | None, zero: int, axis: int | None = None
) -> Any:
    """The float tensor that three of a node's inputs stand for."""
    g, x = op.g, op.value(data)
    if not is_integer(x):
        raise Unsupported(f"it takes {getattr(x, 'dtype', 'float')} levels, not integers")
    step = np.ones(()) if scale is None else _scale(op, scale, x.shape, axis)
    point = _spread(op, op.value(zero), x.shape, axis) if op.has(zero) else np.zeros((), np.int64)
    if not isinstance(x, Ints) and not isinstance(point, Ints):
        return Weights(x, point.astype(np.int64), step)
    if not isinstance(point, Ints) and not point.ndim:
        return real(x, step, int(point))
    (low, high), (least, most) = span_of(x), span_of(point)
    return real(each(g, g.sub, x, point, span=(low - most, high - least)), step)


def grid_of(op: OnnxCall, scale: int, shape: tuple[int, ...], dtype: str, axis: int | None) -> Grid:
    """The grid of the scale at input `scale` and the zero point after it. `dtype` is a default."""
    zero = np.zeros((), np.int64)
    if op.has(scale + 1):
        zero, dtype = op.static(scale + 1, "zero point"), op.dtype(scale + 1)
    if dtype not in RANGES:
        raise Unsupported(f"it quantises to {dtype}")
    step = _scale(op, scale, shape, axis)
    return Grid(step, _spread(op, zero, shape, axis).astype(np.int64), dtype)


def target(op: OnnxCall, shape: tuple[int, ...]) -> Grid:
    """The grid of a QuantizeLinear."""
    if (division := type_name(op.attr("precision") or 1)) not in ("float32", "float64"):
        raise Unsupported(f"it divides in {division}")
    named = op.attr("output_dtype")
    grid = grid_of(op, 1, shape, type_name(named or 2), op.attr("axis", 1))
    if named and type_name(named) != grid.dtype:
        raise ValueError(f"its output_dtype is {type_name(named)}, and its zero point {grid.dtype}")
    return grid


@rule(*QUANTIZE, note="to integers of 2 to 16 bits; per tensor, axis or block")
def _quantize(op: OnnxCall) -> Any:
    x = op.value()
    grid = target(op, x.shape)
    return grids.quantize(op.g, real(x, 1) if isinstance(x, Ints) else x, grid)


@rule(*DEQUANTIZE, note="from integers of 2 to 32 bits; per tensor, axis or block")
def _dequantize(op: OnnxCall) -> Any:
    if (dtype := type_name(op.attr("output_dtype") or 1)) != "float32":
        raise Unsupported(f"it computes in {dtype}")
    return dequantized(op, 0, 1, 2, op.attr("axis", 1))


def _requantized(op: OnnxCall, result: Any, scale: int, like: int = 0) -> Any:
    grid = grid_of(op, scale, result.shape, op.dtype(like), None)
    return grids.quantize(op.g, result, grid)


def _triple(op: OnnxCall, first: int, axis: int | None = None) -> Any:
    return dequantized(op, first, first + 1, first + 2, axis)


def _channels_first(op: OnnxCall) -> OnnxCall:
    """Undoes the `channels_last` that ONNX Runtime's own operators may have."""
    if not op.attr("channels_last"):
        return op
    axes = np.argsort(channels_last(len(op.value().shape))).tolist()
    return replace(op, given=[layout.transpose(op.value(), axes), *op.given[1:]])


def _as_given(op: OnnxCall, result: Any) -> Any:
    last = op.attr("channels_last")
    return layout.transpose(result, channels_last(len(result.shape))) if last else result


def _plain_kind(op: OnnxCall) -> str:
    return op.node.kind.removeprefix(MICROSOFT).removeprefix("QLinear")


def _microsoft(*kinds: str) -> list[str]:
    return [f"{MICROSOFT}QLinear{kind}" for kind in kinds]


@rule(
    *_microsoft(
        "Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool", "ReduceMean", "Softmax"
    ),
    note="as the float operator, quantised",
)
def _unary(op: OnnxCall) -> Any:
    inner = replace(_channels_first(op), node=replace(op.node, opset=op.attr("opset", op.opset)))
    # Unlike AveragePool, QLinearAveragePool counts what `ceil_mode` adds as padding.
    options = {"axis": op.attr("axis", -1), "counts_overhang": True}
    result = inner.as_kind(_plain_kind(op), _triple(inner, 0), **options)
    return _as_given(op, _requantized(op, result, 3))


@rule(*_microsoft("Add", "Mul"), note="as the float operator, quantised")
def _binary(op: OnnxCall) -> Any:
    return _requantized(op, op.as_kind(_plain_kind(op), _triple(op, 0), _triple(op, 3)), 6)


@rule(*_microsoft("Concat"), note="as the float operator, quantised")
def _concat(op: OnnxCall) -> Any:
    parts = [_triple(op, first) for first in range(2, len(op.given), 3)]
    return _requantized(op, op.as_kind("Concat", *parts), 0, like=2)


@rule(*_microsoft("Where"), note="as the float operator, quantised")
def _where(op: OnnxCall) -> Any:
    return _requantized(op, op.as_kind("Where", op.value(), _triple(op, 1), _triple(op, 4)), 7, 1)


def _bias(op: OnnxCall, index: int, factor: float = 1.0) -> Weights | None:
    """An int32 bias, whose scale is the product of the scales at inputs 1 and 4."""
    if not op.has(index):
        return None
    scale = op.static(1, "scale").astype(np.float64).ravel() * op.static(4, "scale").ravel()
    return Weights(op.static(index, "bias"), np.zeros((), np.int64), squeezed(scale * factor))


@rule("QLinearConv", *_microsoft("Conv"), note="as Conv; weights per tensor or per channel")
def _conv(op: OnnxCall) -> Any:
    inner = _channels_first(op)
    sums = inner.as_kind("Conv", _triple(inner, 0), _triple(op, 3, 0), _bias(op, 8))
    return _as_given(op, _requantized(op, sums, 6))


@rule("QLinearMatMul", note="scales per tensor, row or column")
def _matmul(op: OnnxCall) -> Any:
    return _requantized(op, op.as_kind("MatMul", _triple(op, 0, -2), _triple(op, 3, -1)), 6)


@rule(MICROSOFT + "QGemm", note="weights per tensor or per column; a quantised or float result")
def _gemm(op: OnnxCall) -> Any:
    weights = _triple(op, 3, 0 if op.attr("transB") else 1)
    sums = op.as_kind("Gemm", _triple(op, 0), weights, _bias(op, 6, op.attr("alpha", 1.0)))
    return _requantized(op, sums, 7) if op.has(7) else sums


def _int32(op: OnnxCall, sums: Any) -> Ints:
    """The sums of a contraction with scales of 1. The certificate refuses them past int32."""
    ints: Ints = sums.terms[0].ints
    least, most = RANGES["int32"]
    span = max(ints.span[0], least), min(ints.span[1], most)
    ints.tensor.dtype = "int32"
    return ints.like(ints.tensor, span)


@rule("ConvInteger", note="exact; refused if a sum can pass int32")
def _conv_integer(op: OnnxCall) -> Any:
    x, weights = dequantized(op, 0, None, 2), dequantized(op, 1, None, 3, 0)
    return _int32(op, op.as_kind("Conv", x, weights))


@rule("MatMulInteger", MICROSOFT + "MatMulInteger16", note="exact; refused if a sum can pass int32")
def _matmul_integer(op: OnnxCall) -> Any:
    a, b = dequantized(op, 0, None, 2, -2), dequantized(op, 1, None, 3, -1)
    return _int32(op, op.as_kind("MatMul", a, b))


@rule(MICROSOFT + "MatMulIntegerToFloat", note="with constant scales")
def _matmul_to_float(op: OnnxCall) -> Any:
    sums = op.as_kind("MatMul", dequantized(op, 0, 2, 4, -2), dequantized(op, 1, 3, 5, -1))
    return reals.add(op.g, sums, op.value(6)) if op.has(6) else sums
