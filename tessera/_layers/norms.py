"""Normalisations by a mean and a variance, a length, or the neighbouring channels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers import Unsupported, curves, floating, layout, means, nonlinear, reals, sizes
from tessera._layers.curves import ONE
from tessera._layers.values import (
    Floating,
    Ints,
    Real,
    Term,
    Tie,
    Value,
    channels_last,
    least_divisor,
    real,
)
from tessera.ops import Graph, Tensor


def _centred(
    g: Graph, x: Term, axes: Sequence[int], count: Tensor | int, most: int
) -> tuple[Ints, Ints]:
    """`x` less its mean rounded down, and what that leaves of the sum: in `[0, count)`."""
    sums, width = layout.reduce(g, x.ints, "sum", axes), x.ints.span[1] - x.ints.span[0]
    mean = g.div(sums.tensor, count)
    rest = g.clamp(g.sub(sums.tensor, g.mul(mean, count)), 0, most - 1)
    deviations = g.clamp(g.sub(x.ints.tensor, mean), -width, width)
    return sums.like(deviations, (-width, width)), sums.like(rest, (0, most - 1))


def _times(g: Graph, number: float, most: int, count: Tensor | int) -> Tensor | int:
    """`number`, which is for `most` elements, in proportion to `count`."""
    if isinstance(count, int):
        return round(number)
    shift = max(min(60 - reals.exponent(number), 30), 0)
    return g.rescale(count, round(math.ldexp(number / most, shift)), shift)


def standardized(
    g: Graph, value: Value, axes: Sequence[int], epsilon: float, *, centre: bool = True
) -> Real:
    """`(x - mean) / sqrt(variance + epsilon)`. The sums are exact, and only the root rounds.

    Without `centre` the mean counts as 0, which is an RMS norm. A gain and a bias follow by
    `reals.multiply` and `reals.add`. The graph will need acc64.
    """
    count = math.prod(value.shape[axis] for axis in axes)
    result = _as_if_most(g, value, axes, epsilon, centre)
    if not sizes.is_open(count):
        return result
    # The error that is reckoned already is that of this product, so only the root's is added.
    root = nonlinear.root(g, real(sizes.count_of(g, count), 1 / int(count)))
    product = reals.multiply(g, replace(result, error=0.0), root)
    return replace(product, error=product.error + result.error)


def _as_if_most(g: Graph, value: Value, axes: Sequence[int], epsilon: float, centre: bool) -> Real:
    """`standardized`, but at the Euclidean length that the run with most elements has."""
    size = math.prod(value.shape[axis] for axis in axes)
    count, now = (
        int(size),
        g.max(sizes.count_of(g, size).tensor, 1) if sizes.is_open(size) else size,
    )
    x, error = reals.fixed(g, value, min(24, (54 - count.bit_length()) // 2))
    d, rest = _centred(g, x, axes, now, count) if centre else (x.centred(g), None)
    reach = max(map(abs, d.span)) + 1
    floor = epsilon * count / float(x.scale * x.scale)
    bound = max(count * reach * reach + floor, count * count)
    if not (floor >= 0 and bound < 2**60):
        raise Unsupported("its epsilon is out of all proportion to its input")
    # `spread` is count * (variance + epsilon) * 4^lift, and `top` is (x - mean) * 2^fine.
    lift, fine = min((60 - reals.exponent(bound)) // 2, 12), reals.BITS - reach.bit_length()
    squares = layout.reduce(g, d.like(g.mul(d.tensor, d.tensor), (0, 0)), "sum", axes)
    spread = g.add(g.mul(squares.tensor, 4**lift), _times(g, floor * 4**lift, count, now))
    top = g.mul(d.tensor, 1 << fine)
    if rest:
        spread = g.sub(spread, g.div(g.mul(g.mul(rest.tensor, rest.tensor), 4**lift), now))
        top = g.sub(top, g.div(g.mul(rest.tensor, 1 << fine), now, rounding="half_up"))
    span = 1, int(bound + 1) * 4**lift
    inverse, pairs = curves.mantissa_curve(
        g, d.like(g.clamp(spread, *span), span), lambda m: 0.5 / np.sqrt(m)
    )
    # The quotient is at most 1. `kept` fraction bits of it remain.
    kept = min(reals.BITS - 1, fine + 30 - lift)
    shift = g.clamp(g.add(pairs.tensor, fine + 29 - lift - kept), 0, 62)
    ends = -(1 << kept), 1 << kept
    ints = d.like(g.rescale(top, inverse.tensor, shift, clamp=ends), ends)
    deviation = max(math.sqrt(epsilon), least_divisor(x.bound))
    error = 4 * curves.ROOT_ERROR + (error / deviation if error else 0.0)
    return real(ints, math.sqrt(count) / 2**kept, 0, error)


def floating_standardized(
    g: Graph, value: Value, axes: Sequence[int], epsilon: float, *, centre: bool = True
) -> Floating:
    """`standardized`, for an input or a result that fixed point is too coarse for."""

    def mean(of: Value) -> Floating:
        return means.floating_mean(g, of, axes)

    x = floating.subtract(g, value, mean(value)) if centre else floating.lifted(g, value)
    variance = floating.add(g, mean(floating.multiply(g, x, x)), np.array(float(epsilon)))
    return floating.divide(g, x, floating.root(g, variance))


def floating_length(g: Graph, value: Value, axes: Sequence[int]) -> Floating:
    """The Euclidean length. It is off by no more than the length of the elements' errors."""
    x = floating.lifted(g, value)
    bare = replace(x, error=0.0)
    length = floating.root(g, floating.total(g, floating.multiply(g, bare, bare), list(axes)))
    error = x.error * math.sqrt(math.prod(x.shape[axis] for axis in axes)) * (1 + length.relative)
    return replace(length, error=error, tie=Tie(x, 1.0, 1))


def unit_length(g: Graph, x: Value, axis: int) -> Real:
    """`x` over its Euclidean length along `axis`."""
    normal = _as_if_most(g, x, [axis], 0.0, centre=False)
    return reals.scaled(g, normal, 1 / math.sqrt(x.shape[axis]))


def batch_norm(
    g: Graph, x: Value, mean: Array, variance: Array, epsilon: float, gain: Array, bias: Array
) -> Real:
    """By fixed statistics, which broadcast. It only changes the recipe's scales and offset."""
    factor = gain / np.sqrt(variance + epsilon)
    return reals.add(g, reals.scaled(g, x, factor), bias - mean * factor)


def _falling_power(g: Graph, x: Ints, unit: float, beta: float) -> Real:
    """`(x * unit) ^ -beta`, for a positive `x`: its mantissa's power times its exponent's."""

    def power(values: Array) -> Array:
        return FLOAT64.power(values, np.array(-beta))

    mantissa, pairs = curves.mantissa_curve(g, x, lambda m: power(4 * m))
    counts = np.arange(pairs.span[0], pairs.span[1] + 1, dtype=np.int32)
    factors = power(np.ldexp(unit, 2 * counts - 2))
    entries = np.rint(factors / factors[0] * ONE).astype(np.int32)
    ints = g.rescale(mantissa.tensor, g.table(pairs.tensor, entries, pairs.span[0]), 30)
    return real(x.like(ints, (0, ONE)), factors[0] / ONE, 0, factors[0] * curves.ROOT_ERROR)


def local_response(
    g: Graph, value: Value, size: int, bias: float, alpha: float, beta: float
) -> Real:
    """`x / (bias + alpha * s) ^ beta`, where `s` is the mean square of `size` along axis 1."""
    if not (bias > 0 and alpha > 0 and 0 < beta <= 1):
        raise Unsupported("it needs a positive bias and alpha, and beta up to 1")
    x, error = reals.fixed(g, value, 24)
    last = x.centred(g).laid(g, order := channels_last(len(value.shape)))
    squares = g.reshape(g.mul(last, last), [1, -1, last.shape[-1], 1])
    sums = g.pool(squares, "sum", (1, size), padding=((0, 0), ((size - 1) // 2, size // 2)))
    # In units of `unit`, the bias has some 30 bits, or what the largest sum leaves it.
    step, most = alpha / size * float(x.scale * x.scale), x.reach * x.reach * size
    lift = max(min(30 - reals.exponent(bias / step), 58 - most.bit_length()), 0)
    unit = step / 2**lift
    span = round(bias / unit), round(bias / unit) + (most << lift)
    total = g.add(g.mul(g.reshape(sums, last.shape), 1 << lift), span[0])
    factor = _falling_power(g, Ints(g.clamp(total, *span), order, span), unit, beta)
    return reals.multiply(g, Real(factor.shape, (x,), error=3 * error), factor)
