"""Integers that are in the order of floats, for comparisons and for the places of extremes."""

import math
from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tessera._layers import Imprecise, floating, mantissas, reals
from tessera._layers.sizes import is_open
from tessera._layers.values import (
    COARSE,
    MAX_POSITIONS,
    Faint,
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


def _snapped(constant: Value, other: Value, signs: Collection[int]) -> Value:
    """`constant`, but exactly on the grid of `other` wherever float32 rounds a level to it.

    It stays as it is unless its excess over such a level has one of `signs`.
    """
    term = other.grid if isinstance(other, Real) and not other.error else None
    if term is None or not isinstance(constant, np.ndarray):
        return constant
    exact = np.rint(constant / term.scale) * term.scale
    snapped = np.where(exact.astype(np.float32) == constant, exact, constant)
    return snapped if np.isin(np.sign(constant - snapped), [*signs]).any() else constant


def _rounded_like(value: Real, other: Real) -> Real:
    """`value` as it was rounded before, if `other` bears the step and the error of that rounding.

    A maximum, or any other choice among a sum's elements, is taken from the rounded sum.
    """
    for term, error in value.roundings:
        if other.grid and term.scale == other.grid.scale and error == other.error:
            return Real(value.shape, (term,), error=error)
    return value


def _drifts(gap: Real) -> set[int]:
    """The signs that two terms may sum to in 30 bits, at the levels where they cancel."""
    if gap.offset.any() or len(gap.terms) != 2:
        return set()
    a, b = gap.terms
    if any(term.scale.ndim or not term.scale for term in gap.terms):
        return set()
    ratio = -Fraction(float(a.scale)) / Fraction(float(b.scale))
    count = min(a.reach // ratio.denominator, b.reach // abs(ratio.numerator))
    if count == 0 or (gap.error and ratio != 1):
        return set()
    unit = reals.unit_for(gap.bound * (1 + 2**-12), reals.BITS)
    table = next((term for term in gap.terms if term.ints.listing), None)
    if ratio == 1 and table and table.ints.listing:
        steps = table.ints.listing.values.astype(np.int64) - table.zero
    elif max(a.reach, b.reach) <= _MAX_TRIED:
        steps = np.arange(-count, count + 1)
    elif not (a.scale % unit or b.scale % unit):
        return set()
    else:  # equal scales that are a power of two round alike, but for halves, which both go up
        return {1} if ratio == 1 and abs(math.frexp(a.scale)[0]) == 0.5 else {-1, 1}
    sums = reals.rounded_levels(steps * ratio.denominator, a.scale / unit)
    sums += reals.rounded_levels(steps * ratio.numerator, b.scale / unit)
    return set(np.sign(sums).tolist())


def difference(g: Graph, a: Value, b: Value, signs: Collection[int]) -> Ints:
    """An integer with the sign of `a - b`. Where they are equal, that is none of `signs`."""
    if isinstance(a, Floating) or isinstance(b, Floating):
        return floating.subtract(g, a, b).ints
    a, b = folded(a), folded(b)
    right = reals.unclipped(g, _snapped(b, a, [-sign for sign in signs]))
    left = reals.unclipped(g, _snapped(a, b, signs))
    left, right = _rounded_like(left, right), _rounded_like(right, left)
    gap = reals.subtract(g, left, right)
    term = _fixed(g, gap, _FINE_BITS if len(gap.terms) == 1 else reals.BITS)
    # Sides that are rounded in different ways are equal only by chance.
    if left.error == right.error and _drifts(gap).intersection(signs):
        return floating.lifted(g, gap).ints
    return term.centred(g)


def _of_shares(x: Shares, axis: int, only_largest: bool) -> Ints:
    """Weights have another divisor in each row, and the faintest of them are all 0."""
    if axis != x.axis or not (only_largest or x.is_strict) or x.is_coarse:
        raise Imprecise("it orders shares that fixed point cannot hold")
    return x.weights


def _holds_whole_rows(faint: Faint, shape: tuple[int, ...], axis: int) -> bool:
    """Whether each line along `axis` has all of some row of the softmax, and so a large share."""
    if is_open(*faint.shape, *shape):
        return False
    count, size = faint.shape[faint.axis], math.prod(faint.shape)
    if max(size, math.prod(shape)) > MAX_POSITIONS or not 0 < count <= shape[axis]:
        return False
    others = [n for at, n in enumerate(faint.shape) if at != faint.axis]
    places = np.moveaxis(np.arange(size, dtype=np.int32).reshape(*others, count), -1, faint.axis)
    for move in faint.moves:
        places = move(places)
    if not isinstance(places, np.ndarray):  # it was gathered by indices that are computed
        return False
    lines = np.sort(np.moveaxis(places, axis, -1))
    firsts, lasts = lines[..., : shape[axis] - count + 1], lines[..., count - 1 :]
    is_row = (firsts % count == 0) & (lasts - firsts == count - 1)
    return bool(np.diff(lines).all() and is_row.any(-1).all())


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
    faint = x.faint if isinstance(x, Real) else None
    if faint and not (only_largest and _holds_whole_rows(faint, x.shape, axis)):
        raise Imprecise("it orders shares that fixed point cannot hold")
    return _fixed(g, x, reals.BITS).ints
