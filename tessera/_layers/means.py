"""Means of as many elements as a run has. Their precision is that of the largest run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from tessera._layers import floating, layout, reals, sizes
from tessera._layers.values import Floating, Ints, Real, Term, Value, each, real
from tessera.ops import Graph, Tensor


def quotient(g: Graph, sums: Ints, counts: Ints, term: Term, error: float) -> Real:
    """`sums / counts`, where each is a sum of `term` less its zero point. No elements give 0."""
    lift = max(reals.BITS - term.reach.bit_length(), 0)
    span = -(term.reach << lift), term.reach << lift

    def build(total: Tensor, count: Tensor) -> Tensor:
        return g.clamp(g.div(g.mul(total, 1 << lift), g.max(count, 1), rounding="half_even"), *span)

    unit = float(term.scale) / 2**lift
    return real(each(g, build, sums, counts, span=span), unit, 0, error + unit / 2)


def mean(g: Graph, value: Value, axes: Sequence[int]) -> Real:
    """Over `axes`, which keep extent 1."""
    term, error = reals.fixed(g, value)
    count = sizes.count_of(g, math.prod(value.shape[axis] for axis in axes))
    return quotient(g, layout.reduce(g, term.centred(g), "sum", axes), count, term, error)


def floating_mean(g: Graph, value: Value, axes: Sequence[int]) -> Floating:
    """`mean`, for floats that fixed point is too coarse for. Its axes may be fixed too."""
    x, count = floating.lifted(g, value), math.prod(value.shape[axis] for axis in axes)
    at_most = floating.divided_by(floating.total(g, x, list(axes)), Fraction(max(int(count), 1)))
    if not sizes.is_open(count):
        return at_most
    # A sum's bounds and errors grow with its count, so a mean's are the same in every run.
    shortfall = floating.reciprocal(g, real(sizes.count_of(g, count), 1))
    shortfall = floating.divided_by(shortfall, Fraction(1, int(count)))
    result = floating.multiply(g, at_most, shortfall)
    return replace(
        result, low=x.low, high=x.high, size=x.size, error=at_most.error, tie=at_most.tie
    )
