"""Integers that are in the order of floats, for comparisons and for the places of extremes."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from tessera._arrays import Array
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


def _fixed(g: Graph, value: Value, bits: int) -> Term:
    term, error = reals.fixed(g, value, bits)
    if error > COARSE and isinstance(value, Real) and value.error:
        raise Imprecise("it orders floats that fixed point cannot hold")
    return term


def _snapped(constant: Array, term: Term) -> Array:
    """`constant`, but exactly on the grid wherever float32 rounds a level to it."""
    exact = np.rint(constant / term.scale) * term.scale
    return np.where(exact.astype(np.float32) == constant, exact, constant)


def _shares_a_level(gap: Real) -> bool:
    """Whether two exact terms can cancel, though 30 bits would round them."""
    if gap.error or len(gap.terms) != 2 or any(term.scale.ndim for term in gap.terms):
        return False
    a, b = gap.terms
    scales = [Fraction(abs(float(term.scale))) for term in (a, b)]
    unit = Fraction(reals.unit_for(gap.bound * (1 + 2**-12), reals.BITS))
    if not all(scales) or all(scale % unit == 0 for scale in scales):
        return False
    ratio = scales[0] / scales[1]
    return ratio.denominator <= a.reach and ratio.numerator <= b.reach


def difference(g: Graph, a: Value, b: Value) -> Ints:
    """An integer with the sign of `a - b`."""
    if isinstance(a, Floating) or isinstance(b, Floating):
        return floating.subtract(g, a, b).ints
    a, b = folded(a), folded(b)
    if isinstance(a, Real) and a.grid and isinstance(b, np.ndarray):
        b = _snapped(b, a.grid)
    if isinstance(b, Real) and b.grid and isinstance(a, np.ndarray):
        a = _snapped(a, b.grid)
    gap = reals.subtract(g, a, b)
    is_fine = len(gap.terms) == 1 or _shares_a_level(gap)
    return _fixed(g, gap, _FINE_BITS if is_fine else reals.BITS).centred(g)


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
