"""Convolutions and matrix products: one integer contraction, whose scale is the two scales'."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera.importers._compound import conv3d
from tessera.importers.onnx import _integers, _layout, _reals
from tessera.importers.onnx._movement import moved, reshaped, transposed
from tessera.importers.onnx._step import Step, rule
from tessera.importers.onnx._values import (
    Ints,
    Real,
    Unsupported,
    Value,
    Weights,
    as_ints,
    channels_last,
    is_constant,
    is_integer,
    largest,
    plain,
    real,
    span_of,
    squeezed,
)
from tessera.importers.onnx._windows import Window, as_image, from_image, window_of
from tessera.ops import Graph, Tensor

_FLOAT_WEIGHT_BITS = 23
_NOTE = "weights per tensor, per channel, per block, or float"


@dataclass(frozen=True)
class _Factor:
    """An operand whose scale does not vary along the axes that are summed over."""

    levels: Any  # an array, or Ints
    zero: int
    scale: Array  # rank 0, or the operand's rank
    error: float
    reach: int
    mass: int  # the most that |levels - zero| sums to over those axes

    def tensor(self, g: Graph, order: Any = None) -> Tensor:
        if isinstance(self.levels, Ints):
            return self.levels.laid(g, order)
        return g.constant(self.levels.transpose(order) if order else self.levels)


def _separable(scale: Array, rank: int, summed: tuple[int, ...]) -> Array | None:
    full = scale.reshape((1,) * (rank - scale.ndim) + scale.shape)
    return squeezed(full) if all(full.shape[axis] == 1 for axis in summed) else None


def _constant_factor(value: Any, summed: tuple[int, ...], bits: int) -> _Factor:
    rank, error, zero = len(value.shape), 0.0, 0
    scale = _separable(value.scale, rank, summed) if isinstance(value, Weights) else None
    if scale is None:
        floats = value.floats() if isinstance(value, Weights) else value.astype(np.float64)
        if not np.isfinite(floats).all():
            raise Unsupported("its weights are not all finite")
        peaks = np.abs(floats).max(summed, keepdims=True, initial=0)
        units = np.ldexp(1.0, np.frexp(peaks)[1] - bits)
        levels, scale = np.rint(floats / units).astype(np.int32), squeezed(units)
        error = largest(levels * units - floats)
    elif value.zero.ndim:
        levels = value.levels.astype(np.int64) - value.zero
        levels = levels.astype(np.min_scalar_type(-int(largest(levels)) - 1))
    else:
        levels, zero = value.levels, int(value.zero)
    sizes = np.abs(levels.astype(np.int64) - zero)
    return _Factor(levels, zero, scale, error, span_of(sizes)[1], span_of(sizes.sum(summed))[1])


def _weight_bits(weights: Value, summed: tuple[int, ...], data: Value) -> int:
    """Data of 16 bits leads to finer steps, so its weights get more bits where the sum has room."""
    grid = data.grid if isinstance(data, Real) else None
    count = math.prod(weights.shape[axis] for axis in summed)
    if grid is None or not 2**8 <= grid.reach < 2**16:
        return _FLOAT_WEIGHT_BITS
    return max(_FLOAT_WEIGHT_BITS, min(_reals.BITS, 43 - count.bit_length()))


def _factor(g: Graph, value: Value, summed: tuple[int, ...], bits: int, other: Value) -> _Factor:
    if is_constant(value):
        return _constant_factor(value, summed, _weight_bits(value, summed, other))
    source = _reals.as_real(g, value)
    term, error = source.only, source.error
    scale = _separable(term.scale, len(source.shape), summed) if term else None
    if not term or scale is None or source.clipped or source.offset.any() or term.reach >> bits:
        term, error = _reals.fixed(g, source, bits)
        scale = term.scale
    count = math.prod(source.shape[axis] for axis in summed)
    return _Factor(term.ints, term.zero, scale, error, term.reach, term.reach * count)


def _factors(
    g: Graph, a: Value, a_summed: tuple[int, ...], b: Value, b_summed: tuple[int, ...]
) -> tuple[_Factor, _Factor]:
    """Both operands, narrow enough for their sums to fit 64 bits."""
    right = _factor(g, b, b_summed, 24, a)
    bits = max(min(_reals.BITS, 60 - right.mass.bit_length()), 17)
    return _factor(g, a, a_summed, bits, b), right


def _summed(
    g: Graph,
    pair: tuple[_Factor, _Factor],
    count: int,
    scale: Array,
    bias: Value | None,
    bias_shape: tuple[int, ...],
    build: Callable[[Array | None], Ints],
) -> Real:
    """What `build` sums, with as much of a constant bias as whole units hold."""
    a, b = pair
    whole = None
    if bias is not None and is_constant(bias):
        floats = _reals.as_real(g, bias).offset
        steps = np.rint(np.nan_to_num(floats / scale))
        if np.broadcast_shapes(steps.shape, bias_shape)[-len(bias_shape) :] == bias_shape and (
            steps.size <= math.prod(bias_shape) and largest(steps) < 2**31
        ):
            whole = np.broadcast_to(steps.ravel(), bias_shape[:1]).astype(np.int32)
            bias = np.asarray(floats - steps * scale)
    sums = build(whole)
    reach = a.reach * b.mass + (0 if whole is None else int(largest(whole.astype(np.int64))))
    error = a.error * b.mass * largest(b.scale)
    error += b.error * count * (a.reach * largest(a.scale) + a.error)
    result = real(sums.like(sums.tensor, (-reach, reach)), scale, 0, error)
    return result if bias is None else _reals.add(g, result, bias)


def _convolution(
    op: Step, weights: Value, window: Window, emit: Callable[..., Tensor], **options: Any
) -> Real:
    g, rank = op.g, len(weights.shape)
    x, w = pair = _factors(g, op.value(), tuple(range(rank)), weights, tuple(range(1, rank)))
    per_channel = (weights.shape[0],) + (1,) * (rank - 2)
    bias = None
    if op.has(2):
        bias = reshaped(g, op.value(2), per_channel)
    options |= {"groups": op.attr("group", 1), "x_zero": x.zero, "w_zero": w.zero}

    def build(whole: Array | None) -> Ints:
        image, order = as_ints(g, x.levels), channels_last(rank)
        if rank == 5:
            sums = conv3d(g, image.laid(g, order), w.tensor(g, order), whole, **options)
            return Ints(sums, order, (0, 0))
        if isinstance(w.levels, Ints):
            kernel = as_image(g, w.levels)
        else:
            laid = w.levels.transpose(order)
            kernel = g.constant(laid if rank == 4 else laid[:, None])
        return from_image(g, emit(as_image(g, image), kernel, whole, **options), rank, (0, 0))

    options |= window.options()
    scale = x.scale * (w.scale.reshape(per_channel) if w.scale.ndim else w.scale)
    return _summed(g, pair, math.prod(weights.shape[1:]), scale, bias, per_channel, build)


@rule("Conv", note=f"1-D to 3-D; {_NOTE}")
def _conv(op: Step) -> Real:
    weights = op.value(1)
    return _convolution(op, weights, window_of(op, weights.shape[2:], 3), op.g.conv)


def _transposed_window(op: Step, kernel: tuple[int, ...]) -> Window:
    window = window_of(op, kernel, 2)
    sides, mode = op.value().shape[2:], op.attr("auto_pad", "NOTSET")
    extra = op.attr("output_padding", [0] * len(kernel))
    wanted = op.attr("output_shape")
    if wanted is None and mode.startswith("SAME"):
        wanted = [side * stride for side, stride in zip(sides, window.strides, strict=True)]
    pads = []
    for axis, (before, after) in enumerate(window.pads):
        if wanted is not None:
            full = (sides[axis] - 1) * window.strides[axis] + window.reach(axis) + extra[axis]
            total = full - wanted[axis - len(kernel)]
            before = max(total, 0) // 2 if mode == "SAME_UPPER" else (max(total, 0) + 1) // 2
            after = total - before
        pads.append((before, after - extra[axis]))
    return replace(window, pads=pads)


@rule("ConvTranspose", note=f"1-D and 2-D; {_NOTE}")
def _conv_transpose(op: Step) -> Real:
    g, groups = op.g, op.attr("group", 1)
    channels, filters, *kernel = op.value(1).shape

    def filters_first(weights: Any) -> Any:
        split = _layout.reshape(g, weights, [groups, channels // groups, filters, *kernel])
        swapped = _layout.transpose(split, [0, 2, 1, *range(3, len(kernel) + 3)])
        return _layout.reshape(g, swapped, [groups * filters, channels // groups, *kernel])

    window = _transposed_window(op, tuple(kernel))
    return _convolution(op, moved(g, op.value(1), filters_first), window, g.conv_transpose)


def product(g: Graph, left: Value, right: Value, bias: Value | None = None) -> Real:
    """`left @ right + bias`, for operands of rank 2 or more."""
    a, b = pair = _factors(g, left, (len(left.shape) - 1,), right, (len(right.shape) - 2,))

    def build(whole: Array | None) -> Ints:
        sums = g.matmul(a.tensor(g), b.tensor(g), whole, a_zero=a.zero, b_zero=b.zero)
        return plain(sums, (0, 0))

    return _summed(g, pair, left.shape[-1], a.scale * b.scale, bias, right.shape[-1:], build)


@rule("MatMul", note=f"integers, wrapping; quantised operands, or {_NOTE}")
def _matmul(op: Step) -> Any:
    g, a, b = op.g, op.value(0), op.value(1)
    row, column = len(a.shape) == 1, len(b.shape) == 1
    a = reshaped(g, a, (1, *a.shape)) if row else a
    b = reshaped(g, b, (*b.shape, 1)) if column else b
    result = _integers.matmul(g, a, b) if is_integer(a) else product(g, a, b)
    *batch, rows, columns = result.shape
    shape = (*batch, *([] if row else [rows]), *([] if column else [columns]))
    return reshaped(g, result, shape)


def _times(g: Graph, value: Value, factor: float) -> Value:
    if factor == 1:
        return value
    if isinstance(value, Weights):
        return replace(value, scale=np.asarray(value.scale * factor))
    return value * factor if isinstance(value, np.ndarray) else _reals.scaled(g, value, factor)


@rule("Gemm", note=f"alpha, beta and both transposes; {_NOTE}")
def _gemm(op: Step) -> Real:
    g = op.g
    if is_integer(op.value()):
        raise Unsupported("it takes integers; MatMul does")
    a, b = (
        transposed(g, op.value(index), [1, 0]) if op.attr(name) else op.value(index)
        for index, name in enumerate(("transA", "transB"))
    )
    bias = _times(g, op.value(2), op.attr("beta", 1.0)) if op.has(2) else None
    return product(g, a, _times(g, b, op.attr("alpha", 1.0)), bias)


def _labels(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The operands' subscripts and the result's, with digits in place of an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    extras = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    digits = "76543210"[8 - max(extras) :]
    if not arrow:
        result = "..." + "".join(
            sorted(it for it in given if it.isalpha() and given.count(it) == 1)
        )
    pairs = zip(terms, extras, strict=True)
    terms = [term.replace("...", digits[len(digits) - extra :]) for term, extra in pairs]
    return terms, result.replace("...", digits)


@rule("Einsum", note="a product of two operands, without diagonals")
def _einsum(op: Step) -> Any:
    g = op.g
    terms, result = _labels(op.attr("equation"), [len(value.shape) for value in op.values])
    lonely = [
        it for term in terms for it in term if it not in result and "".join(terms).count(it) < 2
    ]
    if len(terms) != 2 or lonely or any(len(set(term)) < len(term) for term in terms):
        raise Unsupported("its equation is not a product of two operands")
    batch = [it for it in result if it in terms[0] and it in terms[1]]
    summed = [it for it in terms[0] if it not in result]
    rows, columns = ([it for it in result if it in term and it not in batch] for term in terms)
    matrices, extents = [], dict[str, int]()
    for value, term, groups in zip(
        op.values, terms, ((rows, summed), (summed, columns)), strict=True
    ):
        own = dict(zip(term, value.shape, strict=True))
        moved_axes = transposed(g, value, [term.index(it) for it in batch + groups[0] + groups[1]])
        shape = [
            *(own[it] for it in batch),
            *(math.prod(own[it] for it in each) for each in groups),
        ]
        matrices.append(reshaped(g, moved_axes, shape))
        extents |= own
    sums = op.as_kind("MatMul", *matrices)
    sums = reshaped(g, sums, [*sums.shape[:-2], *(extents[it] for it in rows + columns)])
    return transposed(g, sums, [(batch + rows + columns).index(it) for it in result])
