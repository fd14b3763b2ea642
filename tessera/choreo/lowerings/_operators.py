"""What each operator computes, as a term. A new operator is one function and one row."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from tessera._arrays import INT64_RANGE
from tessera._native import Refusal
from tessera.choreo import expr
from tessera.choreo._values import node, value_of
from tessera.choreo.lowerings._terms import (
    COL,
    FOLDED,
    ROW,
    STEP,
    TILE,
    Item,
    Term,
    among,
    broadcast,
    constant,
    fetch,
    fetch_at,
    here,
    spread,
    unravel,
    within,
)
from tessera.choreo.lowerings._windows import PAGE_BYTES
from tessera.ops import FOLDS, RESIZE_MODES, ROUNDINGS


@dataclass(frozen=True)
class FoldedTerm:
    """`term` folded over `steps` values of STEP. `result` makes the operator's value of that.

    The kind "product" has no term: it is the tile matmul of `factors`.
    """

    term: Term
    steps: int = 1
    kind: str = "sum"
    seed: int = 0  # what no element beats
    result: Term = FOLDED
    factors: Sequence[Item] = ()


def _clamp(x: Term, low: int, high: int) -> Term:
    x = x if low == INT64_RANGE[0] else expr.maximum(x, low)
    return x if high == INT64_RANGE[1] else expr.minimum(x, high)


def _rescale(it: Item, x: Term, multiplier: Term, shift: Term) -> Term:
    given = it.attributes
    product = (value_of(x) - given.x_zero) * multiplier
    scaled = expr.shift_right(product, shift, ROUNDINGS[given.rounding])
    return _clamp(scaled + given.y_zero, given.low, given.high)


def _entries(it: Item) -> Item:
    entries = it.operands[1]
    return entries if entries.value is None else constant(entries.name, entries.value, True)


def _table(it: Item, x: Term) -> Term:
    entries = _entries(it)
    index = among(value_of(x) - it.attributes.first, 0, entries.size - 1)
    return fetch(entries, [index])


def _same_name(it: Item, *operands: Term) -> Term:
    return node(it.op, *operands)


ELEMENTWISE: dict[str, Callable[..., Term]] = {
    **dict.fromkeys(("add", "sub", "mul", "min", "max", "abs", "bit_length"), _same_name),
    **dict.fromkeys(("bit_and", "bit_or", "bit_xor", "shift_left"), _same_name),
    **dict.fromkeys(("equal", "less", "select"), _same_name),
    "div": lambda it, a, b: expr.div(a, b, ROUNDINGS[it.attributes.rounding]),
    "clamp": lambda it, x: _clamp(x, it.attributes.low, it.attributes.high),
    "rescale": _rescale,
    "table": _table,
}


def _bias(it: Item) -> Term:
    return fetch_at(it.operands[2], 0, COL) if len(it.operands) > 2 else 0


def _under_window(
    x: Item, at: Sequence[Term], tap: Sequence[Term], window: SimpleNamespace, transposed: bool
) -> tuple[list[Term], list[Term]]:
    """The pixel of `x` that meets output `at` through a window's `tap`, and when there is one."""
    pixel, when = [at[0]], []
    for axis in range(2):
        offset = value_of(tap[axis]) * window.dilation[axis] - window.pad[axis].before
        if transposed:
            distance = at[axis + 1] - offset
            pixel.append(distance // window.stride[axis])
            when.append(distance % window.stride[axis] == 0)
        else:
            pixel.append(at[axis + 1] * window.stride[axis] + offset)
        when.append(within(pixel[-1], x.shape[axis + 1]))
    return pixel, when


def _conv(it: Item) -> FoldedTerm:
    (x, w, *_), given = it.operands, it.attributes
    x_zero, w_zero, groups = given.x_zero, given.w_zero, given.groups
    *tap, channel = unravel(STEP, w.shape[1:])
    pixel, when = _under_window(x, here(it.shape), tap, given.window, it.op == "conv_transpose")
    first = 0 if groups == 1 else COL // (w.shape[0] // groups) * w.shape[3]
    if groups == x.shape[3] == w.shape[0]:
        first, channel = COL, 0
    steps = math.prod(w.shape[1:])
    element = fetch(x, [*pixel, first + channel], when, x_zero)
    if w.value is None:
        weight = fetch(w, [COL, *tap, channel])
    else:
        weight = fetch_at(constant(w.name, w.value.reshape(len(w.value), steps).T), STEP, COL)
    term = (value_of(element) - x_zero) * (value_of(weight) - w_zero)
    return FoldedTerm(term, steps, result=FOLDED + _bias(it))


def _patches(it: Item) -> FoldedTerm:
    """Each output pixel's window as a row, with `x_zero` where it is outside the image."""
    (x,), given = it.operands, it.attributes
    *tap, channel = unravel(COL, given.taps)
    pixel, when = _under_window(x, here(it.shape), tap, given.window, given.transposed)
    return FoldedTerm(fetch(x, [*pixel, channel], when, given.x_zero))


def _product(it: Item) -> FoldedTerm:
    """`a` by constant weights. `offset` is the term that a's zero point leaves."""
    a, weights = it.operands[:2]
    result = FOLDED + fetch_at(it.attributes.offset, 0, COL) + _bias(it)
    return FoldedTerm(0, a.tiles[1], "product", result=result, factors=(a, weights))


def _matmul(it: Item) -> FoldedTerm:
    (a, b, *_), given = it.operands, it.attributes
    *batch, row, _ = here(it.shape)
    left = fetch(a, [*spread(batch, a.shape[:-2]), row, STEP])
    right = fetch(b, [*spread(batch, b.shape[:-2]), STEP, COL])
    term = (value_of(left) - given.a_zero) * (value_of(right) - given.b_zero)
    return FoldedTerm(term, a.shape[-1], result=FOLDED + _bias(it))


def _pool(it: Item) -> FoldedTerm:
    (x,), given = it.operands, it.attributes
    pixel, when = _under_window(x, here(it.shape), unravel(STEP, given.size), given.window, False)
    kind, steps = FOLDS[given.kind], math.prod(given.size)
    if kind == "max":
        return FoldedTerm(fetch(x, [*pixel, COL], when, x.range[0]), steps, "max", x.range[0])
    if kind != "sum":
        raise Refusal("unsupported", f'a pool by "{kind}" has no lowering')
    return FoldedTerm(value_of(fetch(x, [*pixel, COL], when, given.x_zero)) - given.x_zero, steps)


def _reduce(it: Item) -> FoldedTerm:
    (x,), kind, axes = it.operands, FOLDS[it.attributes.kind], it.attributes.axes
    extents = [extent if axes >> axis & 1 else 1 for axis, extent in enumerate(x.shape)]
    folded, at = unravel(STEP, extents), here(it.shape)
    element = fetch(x, [folded[i] if axes >> i & 1 else at[i] for i in range(len(at))])
    low, high = x.range
    seed = {"max": low, "argmax": low, "min": high, "argmin": high}.get(kind, 0)
    return FoldedTerm(element, math.prod(extents), kind, seed)


def _resize(it: Item) -> FoldedTerm:
    (x,), mode, x_zero = it.operands, RESIZE_MODES[it.attributes.mode], it.attributes.x_zero
    if mode not in ("nearest", "bilinear"):
        raise Refusal("unsupported", f'a resize by "{mode}" has no lowering')
    bilinear = mode == "bilinear"
    at, weight = here(it.shape), 1
    neighbour = unravel(STEP, (2, 2)) if bilinear else [0, 0]
    for axis, far, grid in zip((1, 2), neighbour, it.attributes.grid, strict=True):
        position, unit = value_of(at[axis] * grid.step + grid.offset), grid.unit
        at[axis] = expr.clamp(position // unit + far, 0, x.shape[axis] - 1)
        if bilinear:
            weight *= expr.select(far, position % unit, unit - position % unit)
    return FoldedTerm((value_of(fetch(x, at)) - x_zero) * weight, 4 if bilinear else 1)


def _reshape(it: Item) -> FoldedTerm:
    (x,) = it.operands
    if x.plane == it.plane:
        return FoldedTerm(fetch_at(x, ROW, COL))
    return FoldedTerm(fetch_at(x, *unravel(ROW * it.plane[1] + COL, x.plane)))


def _transpose(it: Item) -> FoldedTerm:
    at = dict(zip(it.attributes.axes, here(it.shape), strict=True))
    return FoldedTerm(fetch(it.operands[0], [at[axis] for axis in sorted(at)]))


def _slice(it: Item) -> FoldedTerm:
    moves = zip(here(it.shape), it.attributes.axis, strict=True)
    return FoldedTerm(fetch(it.operands[0], [index * by.step + by.start for index, by in moves]))


def _placed(x: Item, shape: Sequence[int], before: Sequence[int], fill: int) -> Term:
    at = [index - count for index, count in zip(here(shape), before, strict=True)]
    when = [within(at[i], extent) for i, extent in enumerate(x.shape) if extent < shape[i]]
    return fetch(x, at, when, fill)


def _pad(it: Item) -> FoldedTerm:
    return FoldedTerm(_placed(it.operands[0], it.shape, it.attributes.before, it.attributes.value))


def _concat(it: Item) -> FoldedTerm:
    before, term = [0] * len(it.shape), 0
    for x in it.operands:
        term += _placed(x, it.shape, before, 0)
        before[it.attributes.axis] += x.shape[it.attributes.axis]
    return FoldedTerm(term)


def _look_up(x: Item, at: list[Any], axis: int, index: Term) -> FoldedTerm:
    """Each step has one stretch of `axis` in local memory, and serves the indices within it."""
    room = PAGE_BYTES // x.tile_bytes // 4 * TILE * (TILE if x.wrapped else 1)
    stretch = max(room // max(math.prod(x.shape[axis + 1 : -1]), 1), 1)
    first, index = STEP * stretch, value_of(index)
    at[axis] = among(index, first, expr.minimum(first + stretch, x.shape[axis]) - 1)
    return FoldedTerm(fetch(x, at, [within(index - first, stretch)]), -(-x.shape[axis] // stretch))


def _gather(it: Item) -> FoldedTerm:
    (x, indices), axis, at = it.operands, it.attributes.axis, here(it.shape)
    end = axis + len(indices.shape)
    return _look_up(x, [*at[:axis], None, *at[end:]], axis, fetch(indices, at[axis:end]))


def _long_table(it: Item) -> FoldedTerm:
    index = broadcast(it.operands[0], it.shape) - it.attributes.first
    return _look_up(_entries(it), [None], 0, index)


def _alone(it: Item) -> FoldedTerm:
    return FoldedTerm(ELEMENTWISE[it.op](it, *(broadcast(x, it.shape) for x in it.operands)))


def _quantize(it: Item) -> FoldedTerm:
    """EDGE-1. The accumulator rounds the quotient to float32, and all that follows is exact."""
    edge, scale, zero = it.attributes.edge, it.attributes.scale, it.attributes.zero
    number = FOLDED + expr.bounded(FOLDED != FOLDED, 1)
    x = expr.clamp(number, it.range[0] - zero, it.range[1] - zero)
    up = (x + 0.5) // 1.0
    down = (up - x == 0.5) * (up % 2 if edge == "half_even" else x < 0)
    return FoldedTerm(fetch_at(it.operands[0], ROW, COL) / scale, result=up - down + zero)


def _dequantize(it: Item) -> FoldedTerm:
    scale, zero = it.attributes.scale, it.attributes.zero
    return FoldedTerm(broadcast(it.operands[0], it.shape) - float(zero), result=FOLDED * scale)


def _normalize(it: Item) -> FoldedTerm:
    x, total = (broadcast(operand, it.shape) for operand in it.operands)
    return FoldedTerm(x / expr.maximum(total, 1))


FOLDED_OPERATORS: dict[str, Callable[[Item], FoldedTerm]] = {
    **dict.fromkeys(ELEMENTWISE, _alone),
    "table": _long_table,
    "conv": _conv,
    "conv_transpose": _conv,
    "patches": _patches,
    "product": _product,
    "matmul": _matmul,
    "pool": _pool,
    "reduce": _reduce,
    "resize": _resize,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "gather": _gather,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "normalize": _normalize,
}
