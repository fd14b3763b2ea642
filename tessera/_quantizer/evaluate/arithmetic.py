"""Float arithmetic on large arrays whose bits are the same on every host.

IEEE 754 fixes the four operations and the square root. A sum's order is fixed here, functions come
from those operations, and BLAS gets only whole numbers whose sums are exact in any order.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers.rows import sums

Axes = int | tuple[int, ...]
_EXACT_BITS = 53
_SLAB = 1 << 19  # elements of an operand that are widened at once
_BAND = 1 << 22
_RUN = 1 << 15  # elements that go through a function together, and stay in cache
_KNOTS, _FLAT = 1024, 16  # a curve has so many knots to a unit, and is flat this far from 0
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # multiples of the first are exact
_QUARTER_HIGH, _QUARTER_LOW = 1.5707963267341256, 6.077100506506192e-11  # of a turn, likewise


def total(x: Array, axes: Sequence[int]) -> Array:
    """The sum over `axes`, which keep extent 1."""
    for axis in axes:
        if x.shape[axis]:
            x = np.expand_dims(sums.total(np.moveaxis(x, axis, 0)), axis)
        else:
            x = x.sum(axis, keepdims=True)
    return x


def mean(x: Array, axes: Sequence[int]) -> Array:
    return total(x, axes) / math.prod(x.shape[axis] for axis in axes)


def energy(x: Array) -> float:
    """The sum of the squares."""
    return float(total(np.square(x, dtype=np.float64).ravel(), [0])[0])


def _peaks(x: Array, axes: Axes) -> Array:
    ends = x.max(axes, keepdims=True, initial=0), x.min(axes, keepdims=True, initial=0)
    return np.asarray(np.maximum(ends[0], -ends[1]))


def balance(weights: Array, axes: Axes) -> tuple[Array, Array]:
    """Powers of two for an input and for its weights, which bring those to one size over `axes`.

    A small feature with a large weight then keeps its bits.
    """
    peaks = _peaks(weights, axes)
    sizes = np.ldexp(1.0, np.frexp(peaks)[1])
    return sizes * (peaks != 0), 1 / sizes


def whole(x: Array, factors: Array, terms: int, axes: Axes = -1) -> tuple[Array, Array]:
    """`x * factors` as whole numbers, and their unit, which is one over `axes`.

    A sum of so many products of two such numbers is exact in float64.
    """
    wide, bits = x * factors, (_EXACT_BITS - (terms - 1).bit_length()) // 2
    units = np.ldexp(1.0, np.frexp(_peaks(wide, axes))[1] - bits)
    wide *= 1 / units
    return np.rint(wide, wide), units


def _runs(x: Array, most: int) -> list[slice]:
    count = max(64, most * x.shape[-2] // max(x.size, 1))
    return [slice(start, start + count) for start in range(0, x.shape[-2], count)]


def product(a: Array, b: Array) -> Array:
    """`[..., M, K]` by `[..., N, K]`, as `[..., M, N]`, to about 20 bits of each row."""
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"rows of {a.shape[-1]} do not meet weights for {b.shape[-1]}")
    if a.shape[-1] == 1:
        return np.asarray(a * b.swapaxes(-1, -2))
    terms, (for_a, for_b) = a.shape[-1], balance(b, -2)
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = np.empty((*leading, a.shape[-2], b.shape[-2]), np.float32)
    for rows in _runs(max(a, result, key=np.size), _BAND):
        left, left_units = whole(a[..., rows, :], for_a, terms)
        for columns in _runs(b, _SLAB):
            right, right_units = whole(b[..., columns, :], for_b, terms)
            exact = left @ right.swapaxes(-1, -2)
            exact *= left_units
            np.multiply(exact, right_units.swapaxes(-1, -2), result[..., rows, columns])
    return result


def linear(x: Array, weights: Array) -> Array:
    """`[..., K]` by `[N, K]`."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return product(rows, weights).reshape(*x.shape[:-1], len(weights))


def matmul(a: Array, b: Array) -> Array:
    """Of operands of rank 2 or more."""
    return linear(a, b.T) if b.ndim == 2 else product(a, b.swapaxes(-1, -2))


def _in_runs(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def mapped(x: Array) -> Array:
        result = np.empty_like(x, np.float32)
        flags: Any = "external_loop", "buffered", "zerosize_ok"
        modes: Any = ["readonly"], ["writeonly"]
        with np.nditer([x, result], flags, modes, buffersize=_RUN) as runs:
            for source, target in runs:
                target[...] = function(source)
        return result

    return mapped


@_in_runs
def exp(x: Array) -> Array:
    x = np.clip(x, -110, 90)
    doublings = np.rint(x * (1 / (_LN2_HIGH + _LN2_LOW)))
    rest = x - doublings * _LN2_HIGH - doublings * _LN2_LOW
    series = rest * (1 / 720)
    for order in range(5, 0, -1):
        series += 1 / math.factorial(order)
        series *= rest
    series += 1
    first = doublings.astype(np.int32) >> 1  # a power of two past 2^127 takes two factors
    for half in (first, doublings.astype(np.int32) - first):
        series *= ((half + 127) << 23).view(np.float32)
    return np.asarray(series)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + exp(-x)))


def log(x: Array) -> Array:
    return FLOAT64.log(x.astype(np.float64)).astype(np.float32)


@functools.cache
def curve(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A smooth function that is flat far from 0, as straight lines between its knots."""
    heights = function(np.arange(-_FLAT * _KNOTS, _FLAT * _KNOTS + 2) / _KNOTS)
    starts, rises = heights.astype(np.float32), np.diff(heights).astype(np.float32)

    @_in_runs
    def interpolated(x: Array) -> Array:
        places = np.clip(x, -_FLAT, _FLAT) * _KNOTS
        knots = np.floor(places)
        index = knots.astype(np.intp) + _FLAT * _KNOTS
        rise = rises.take(index, mode="clip") * (places - knots)
        return np.asarray(starts.take(index, mode="clip") + rise)

    return interpolated


def sine(x: Array, quarters: int = 0) -> Array:
    """Of `x` and so many quarters of a turn."""
    wide = x.astype(np.float64)
    turned = np.rint(wide / _QUARTER_HIGH)
    rest = wide - turned * _QUARTER_HIGH - turned * _QUARTER_LOW
    odd, even = np.ones_like(rest), np.ones_like(rest)
    for order in range(12, 0, -2):
        odd = 1 - odd * rest * rest / (order * (order + 1))
        even = 1 - even * rest * rest / (order * (order - 1))
    quadrant = np.mod(turned + quarters, 4)
    size = np.where(quadrant % 2 == 0, odd * rest, even)
    return np.where(quadrant < 2, size, -size).astype(np.float32)


def softmax(x: Array, axes: Sequence[int]) -> Array:
    weights = exp(x - x.max(tuple(axes), keepdims=True, initial=-np.inf))
    weights /= total(weights, axes)
    return weights


def standardized(
    x: Array, axes: Sequence[int], epsilon: float, center: bool
) -> tuple[Array, Array]:
    """`x`, less its mean with `center`, over its root mean square; and that divisor."""
    x = x - mean(x, axes) if center else x
    spread = np.sqrt(mean(x * x, axes) + epsilon)
    return x / spread, spread
