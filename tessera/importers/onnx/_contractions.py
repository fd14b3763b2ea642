"""Convolutions and matrix products."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, floating, layout, products, reals
from tessera._layers.movement import moved, reshaped, transposed
from tessera._layers.sizes import need_fixed
from tessera._layers.values import Ints, Real, Value, Weights, as_ints, channels_last, is_integer
from tessera.importers._compound import conv3d
from tessera.importers.onnx import _integers
from tessera.importers.onnx._rules import OnnxCall, rule
from tessera.importers.onnx._windows import WindowGeometry, as_image, from_image, window_of
from tessera.ops import Graph, Tensor

_NOTE = "weights per tensor, per channel, per block, or float"


def _fixed_convolution(
    op: OnnxCall,
    data: Value,
    weights: Value,
    bias: Value | None,
    window: WindowGeometry,
    emit: Callable[..., Tensor],
) -> Real:
    g, rank = op.g, len(weights.shape)
    x, w = pair = products.factors(g, data, tuple(range(rank)), weights, tuple(range(1, rank)))
    per_channel = (weights.shape[0],) + (1,) * (rank - 2)
    options: dict[str, Any] = {"groups": op.attr("group", 1), "x_zero": x.zero, "w_zero": w.zero}

    def build(whole: Array | None) -> Ints:
        image, order = window.framed(g, as_ints(g, x.levels), x.zero), channels_last(rank)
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
    return products.contracted(
        g, pair, math.prod(weights.shape[1:]), scale, bias, per_channel, build
    )


def _convolution(
    op: OnnxCall, weights: Value, window: WindowGeometry, emit: Callable[..., Tensor]
) -> Value:
    g, (filters, _, *kernel) = op.g, weights.shape
    if (named := op.attr("kernel_shape")) and list(named) != kernel:
        raise ValueError(f"its kernel_shape is {named}, and its weights' is {kernel}")
    bias = reshaped(g, op.value(2), [filters] + [1] * len(kernel)) if op.has(2) else None
    if not op.careful or not isinstance(weights, np.ndarray | Weights):
        return _fixed_convolution(op, op.value(), weights, bias, window, emit)
    sums = products.floating_contraction(
        g,
        op.value(),
        weights,
        tuple(range(1, len(weights.shape))),
        lambda x, limb: _fixed_convolution(op, x, limb, None, window, emit),
    )
    return sums if bias is None else floating.add(g, sums, bias)


@rule("Conv", note=f"1-D to 3-D; {_NOTE}")
def _conv(op: OnnxCall) -> Value:
    weights = op.value(1)
    return _convolution(op, weights, window_of(op, weights.shape[2:], 3, frames=True), op.g.conv)


def transposed_window(op: OnnxCall, kernel: tuple[int, ...]) -> WindowGeometry:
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
            need_fixed(total)
            before = max(total, 0) // 2 if mode == "SAME_UPPER" else (max(total, 0) + 1) // 2
            after = total - before
        pads.append((before, after - extra[axis]))
    return replace(window, pads=pads)


@rule("ConvTranspose", note=f"1-D and 2-D; {_NOTE}")
def _conv_transpose(op: OnnxCall) -> Value:
    g, groups = op.g, op.attr("group", 1)
    channels, filters, *kernel = op.value(1).shape

    def filters_first(weights: Any) -> Any:
        split = layout.reshape(g, weights, [groups, channels // groups, filters, *kernel])
        swapped = layout.transpose(split, [0, 2, 1, *range(3, len(kernel) + 3)])
        return layout.reshape(g, swapped, [groups * filters, channels // groups, *kernel])

    window = transposed_window(op, tuple(kernel))
    return _convolution(op, moved(g, op.value(1), filters_first), window, g.conv_transpose)


def _product(op: OnnxCall, a: Value, b: Value, bias: Value | None = None) -> Value:
    g = op.g
    if not op.careful or not isinstance(b, np.ndarray | Weights):
        return products.matmul(g, a, b, bias)
    summed = (len(b.shape) - 2,)
    sums = products.floating_contraction(g, a, b, summed, functools.partial(products.matmul, g))
    return sums if bias is None else floating.add(g, sums, bias)


@rule("MatMul", note=f"integers, wrapping; quantised operands, or {_NOTE}")
def _matmul(op: OnnxCall) -> Any:
    g, a, b = op.g, op.value(0), op.value(1)
    row, column = len(a.shape) == 1, len(b.shape) == 1
    a = reshaped(g, a, (1, *a.shape)) if row else a
    b = reshaped(g, b, (*b.shape, 1)) if column else b
    result = _integers.matmul(g, a, b) if is_integer(a) else _product(op, a, b)
    *shape, rows, columns = result.shape
    if not row:
        shape.append(rows)
    if not column:
        shape.append(columns)
    return reshaped(g, result, shape)


def _times(g: Graph, value: Value, factor: float) -> Value:
    if factor == 1:
        return value
    if isinstance(value, Weights):
        return replace(value, scale=np.asarray(value.scale * factor))
    return value * factor if isinstance(value, np.ndarray) else reals.scaled(g, value, factor)


@rule("Gemm", note=f"alpha, beta and both transposes; {_NOTE}")
def _gemm(op: OnnxCall) -> Any:
    g = op.g
    if is_integer(op.value()):
        raise Unsupported("it takes integers; MatMul does")
    a, b, beta = op.value(0), op.value(1), op.attr("beta", 1.0)
    rank = len(a.shape)  # any from 1 up, since operator set 29
    if op.attr("transA") and rank > 1:
        a = transposed(g, a, [*range(rank - 2), rank - 1, rank - 2])
    b = transposed(g, b, [1, 0]) if op.attr("transB") else b
    bias = _times(g, op.value(2), beta) if op.has(2) else None
    a = reshaped(g, a, (1, *a.shape)) if rank == 1 else a
    result = _product(op, a, _times(g, b, op.attr("alpha", 1.0)), bias)
    return reshaped(g, result, result.shape[1:]) if rank == 1 else result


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
def _einsum(op: OnnxCall) -> Any:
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
        if any({extents.get(it, own[it]), own[it]} > {1} for it in summed):
            raise Unsupported("it broadcasts an axis that it sums over")
        extents |= own
    sums = op.as_kind("MatMul", *matrices)
    sums = reshaped(g, sums, [*sums.shape[:-2], *(extents[it] for it in rows + columns)])
    return transposed(g, sums, [(batch + rows + columns).index(it) for it in result])
