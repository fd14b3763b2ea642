"""Integers that are in the order of floats, for comparisons and for the places of extremes."""

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tessera._layers import Imprecise, floating, mantissas, reals
from tessera._layers.values import (
    COARSE,
    Floating,
    Ints,
    Listed,
    Real,
    Shares,
    Term,
    Value,
    as_ints,
    each,
    folded,
    is_integer,
)
from tessera.ops import Graph

_FINE_BITS = 50
_MAX_TRIED = 1 << 16  # levels on each side of zero


def _fixed(g: Graph, value: Value, bits: int) -> Term:
    """`Imprecise` unless it is good to 2^-10, or to 10 bits of its largest value and to 2^-7."""
    term, error = reals.fixed(g, value, bits)
    allowed = COARSE * min(max(term.bound, 1), 8)
    if error > allowed and isinstance(value, Real) and value.error:
        raise Imprecise("it orders floats that fixed point cannot hold")
    return term


def _snapped(constant: Value, other: Value) -> Value:
    """`constant`, but exactly on the grid of `other` wherever float32 rounds a level to it."""
    term = other.grid if isinstance(other, Real) and not other.error else None
    if term is None or not isinstance(constant, np.ndarray):
        return constant
    exact = np.rint(constant / term.scale) * term.scale
    return np.where(exact.astype(np.float32) == constant, exact, constant)


def _drifts(gap: Real) -> set[int]:
    """The signs that two exact terms may sum to in 30 bits, at the levels where they cancel."""
    if gap.error or gap.offset.any() or len(gap.terms) != 2:
        return set()
    a, b = gap.terms
    if any(term.scale.ndim or not term.scale for term in gap.terms):
        return set()
    ratio = -Fraction(float(a.scale)) / Fraction(float(b.scale))
    count = min(a.reach // ratio.denominator, b.reach // abs(ratio.numerator))
    if count == 0:
        return set()
    unit = reals.unit_for(gap.bound * (1 + 2**-12), reals.BITS)
    if max(a.reach, b.reach) > _MAX_TRIED:
        return {-1, 1} if a.scale % unit or b.scale % unit else set()
    steps = np.arange(-count, count + 1)
    sums = reals.rounded_levels(steps * ratio.denominator, a.scale / unit)
    sums += reals.rounded_levels(steps * ratio.numerator, b.scale / unit)
    return set(np.sign(sums).tolist())


def difference(g: Graph, a: Value, b: Value, signs: Collection[int]) -> Ints:
    """An integer with the sign of `a - b`. Where they are equal, that is none of `signs`."""
    if isinstance(a, Floating) or isinstance(b, Floating):
        return floating.subtract(g, a, b).ints
    a, b = folded(a), folded(b)
    gap = reals.subtract(g, _snapped(a, b), _snapped(b, a))
    if _drifts(gap).intersection(signs):
        return floating.lifted(g, gap).ints
    return _fixed(g, gap, _FINE_BITS if len(gap.terms) == 1 else reals.BITS).centred(g)


def _of_shares(x: Shares, axis: int, only_largest: bool) -> Ints:
    """Weights have another divisor in each row, and the faintest of them are all 0."""
    if axis != x.axis or not (only_largest or x.is_strict) or x.error > COARSE:
        raise Imprecise("it orders shares that fixed point cannot hold")
    return x.weights


def _of_floating(g: Graph, x: Floating) -> Ints:
    """To the 24 bits of float32, so that what saturates there is equal here too."""
    keys, extra = mantissas.keys(g, mantissas.normal(g, x)), mantissas.BITS - 24
    span = keys.span[0] >> extra, (keys.span[1] >> extra) + 1
    return each(g, g.rescale, keys, 1, extra, rounding="half_even", span=span)


def _of_list(g: Graph, x: Listed) -> Ints:
    """Its table of 30 bits, or the ranks of its values where that table would merge some."""
    distinct, ranks = np.unique(x.values, return_inverse=True)
    if (
        np.unique(reals.entries_of(replace(x, values=distinct), reals.BITS)[0]).size
        == distinct.size
    ):
        return reals.fixed(g, x)[0].ints
    return x.lookup(g, ranks.astype(np.int32))


def in_order(g: Graph, x: Value, axis: int, *, only_largest: bool = False) -> Ints:
    """Integers in the order of `x` along `axis`; with `only_largest`, at least at the top."""
    if isinstance(x, Ints | np.ndarray) and is_integer(x):
        return as_ints(g, x)
    if isinstance(x, Shares):
        return _of_shares(x, axis, only_largest)
    if isinstance(x, Listed):
        return _of_list(g, x)
    if isinstance(x, Floating):
        return _of_floating(g, x)
    return _fixed(g, x, reals.BITS).ints
