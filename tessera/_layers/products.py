"""Contractions of floats: one integer sum, whose scale is the product of the two scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, floating, reals
from tessera._layers.sizes import is_open
from tessera._layers.values import (
    Floating,
    Ints,
    Real,
    Value,
    Weights,
    check_result,
    folded_shape,
    is_constant,
    largest,
    plain,
    real,
    span_of,
    squeezed,
)
from tessera.ops import Graph, Tensor

_FLOAT_WEIGHT_BITS = 23
_LIMB_BITS = 20


@dataclass(frozen=True)
class Factor:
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


def _constant_factor(value: Any, summed: tuple[int, ...], bits: int) -> Factor:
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
    sizes = np.abs(np.subtract(levels, zero, dtype=np.int32 if levels.itemsize < 4 else np.int64))
    return Factor(
        levels, zero, scale, error, span_of(sizes)[1], span_of(sizes.sum(summed, np.int64))[1]
    )


def _weight_bits(weights: Value, summed: tuple[int, ...], data: Value) -> int:
    """Data of 16 bits leads to finer steps, so its weights get more bits where the sum has room."""
    grid = data.grid if isinstance(data, Real) else None
    count = math.prod(weights.shape[axis] for axis in summed)
    if grid is None or not 2**8 <= grid.reach < 2**16:
        return _FLOAT_WEIGHT_BITS
    return max(_FLOAT_WEIGHT_BITS, min(reals.BITS, 43 - count.bit_length()))


def _factor(g: Graph, value: Value, summed: tuple[int, ...], bits: int, other: Value) -> Factor:
    if is_constant(value):
        return _constant_factor(value, summed, _weight_bits(value, summed, other))
    source = reals.as_real(g, value)
    term, error = source.only, source.error
    scale = _separable(term.scale, len(source.shape), summed) if term else None
    is_plain = not source.clipped and not source.offset.any()
    if not term or scale is None or not is_plain or term.reach >= 2**bits:
        term, error = reals.fixed(g, source, bits)
        scale = term.scale
    count = math.prod(int(source.shape[axis]) for axis in summed)
    return Factor(term.ints, term.zero, scale, error, term.reach, term.reach * count)


def factors(
    g: Graph, a: Value, a_summed: tuple[int, ...], b: Value, b_summed: tuple[int, ...]
) -> tuple[Factor, Factor]:
    """Both operands, narrow enough for their sums to fit 64 bits."""
    right = _factor(g, b, b_summed, 24, a)
    bits = max(min(reals.BITS, 60 - right.mass.bit_length()), 17)
    return _factor(g, a, a_summed, bits, b), right


def contracted(
    g: Graph,
    pair: tuple[Factor, Factor],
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
        floats = reals.as_real(g, bias).offset
        folded_shape(floats, scale)
        steps = np.rint(np.nan_to_num(floats / scale))
        spread = np.broadcast_shapes(steps.shape, bias_shape)[-len(bias_shape) :]
        per_channel = spread == bias_shape and not is_open(*bias_shape)
        per_channel = per_channel and steps.size <= math.prod(bias_shape)
        if per_channel and largest(steps) < 2**31:
            whole = np.broadcast_to(steps.ravel(), bias_shape[:1]).astype(np.int32)
            bias = np.asarray(floats - steps * scale)
    sums = build(whole)
    reach = a.reach * b.mass + (0 if whole is None else int(largest(whole.astype(np.int64))))
    error = a.error * b.mass * largest(b.scale)
    error += b.error * count * (a.reach * largest(a.scale) + a.error)
    result = real(sums.like(sums.tensor, (-reach, reach)), scale, 0, error)
    return result if bias is None else reals.add(g, result, bias)


def matmul(g: Graph, left: Value, right: Value, bias: Value | None = None) -> Real:
    """`left @ right + bias`, for operands of rank 2 or more. A constant may be float."""
    check_result([left.shape[-2], right.shape[-1]])
    a, b = pair = factors(g, left, (len(left.shape) - 1,), right, (len(right.shape) - 2,))

    def build(whole: Array | None) -> Ints:
        sums = g.matmul(a.tensor(g), b.tensor(g), whole, a_zero=a.zero, b_zero=b.zero)
        return plain(sums, (0, 0))

    folded_shape(a.scale, b.scale)
    return contracted(
        g, pair, int(left.shape[-1]), a.scale * b.scale, bias, right.shape[-1:], build
    )


def _limbs(weights: Array | Weights, summed: tuple[int, ...]) -> list[Value]:
    """Float weights as a coarse part, which multiplies exactly, and the small rest."""
    if isinstance(weights, Weights) or not np.isfinite(weights).all():
        return [weights]
    peaks = np.abs(weights).max(summed, keepdims=True, initial=0)
    units = np.ldexp(1.0, np.frexp(peaks)[1] - _LIMB_BITS)
    levels = np.rint(weights / units).astype(np.int32)
    coarse, rest = (
        Weights(levels, np.zeros((), np.int64), squeezed(units)),
        weights - levels * units,
    )
    return [coarse, rest] if rest.any() else [coarse]


def floating_contraction(
    g: Graph,
    x: Value,
    weights: Array | Weights,
    summed: tuple[int, ...],
    contract: Callable[[Value, Value], Real],
) -> Floating:
    """`contract(x, weights)` with twice the bits for the weights, and with its sign if known."""
    data = reals.as_real(g, x)
    parts = [floating.lifted(g, contract(data, limb)) for limb in _limbs(weights, summed)]
    result = parts[0] if len(parts) == 1 else floating.add(g, *parts)
    floats = weights.floats() if isinstance(weights, Weights) else weights
    if isinstance(x, Floating) and x.low >= 0 and floats.min(initial=0) >= 0:
        return replace(result, low=0.0)
    return result
