"""Softmax and its logarithm, from how far each element lies below the largest."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tessera._functions import FLOAT64
from tessera._layers import Imprecise, curves, floating, layout, mantissas, nonlinear, reals
from tessera._layers.curves import ONE
from tessera._layers.values import COARSE, Floating, Ints, Real, Shares, Term, Value, each
from tessera.ops import Graph

_UNDERFLOW = 150  # 2^-150 is 0 in float32
_FAINT = 22  # exp(-22) is under half of 2^-30
_GAP_FRACTION = 24
_FLOAT32_ROUNDING = 2.0**-24
_RECKONED = 128  # the size of argument past which float32 itself rounds more than is reckoned


def _spread(term: Term) -> float:
    """The most by which two elements of a term can differ."""
    low, high = (end - term.zero for end in term.ints.span)
    ends = [end * scale for end in (low, high) for scale in (term.scale.min(), term.scale.max())]
    return float(max(ends) - min(ends))


def _cut_masks(g: Graph, x: Real, axis: int) -> Real:
    """`x` with masks that are no deeper than hiding takes. `Imprecise` if that would show."""
    offset = x.offset.reshape((1,) * (len(x.shape) - x.offset.ndim) + x.offset.shape)
    x = replace(x, offset=offset - offset.max(axis, keepdims=True))
    sizes = sorted(term.bound for term in x.terms)
    cut = reals.tamed(g, x, 2 * _FAINT + (math.fsum(sizes[:-1]) or math.fsum(sizes)))
    depth = -float(cut.offset.min(initial=0))
    shows = depth < -x.offset.min(initial=0) and depth < sum(map(_spread, x.terms)) + _FAINT
    for old, new in zip(x.terms, cut.terms, strict=True):
        # Only levels that count whole numbers are a mask. Scores differ however large they are.
        shows |= new.ints is not old.ints and np.abs(old.scale).min() < 1
        shows |= np.unique(old.scale[old.scale != new.scale]).size > 1
    if shows:
        raise Imprecise("its argument spans more than fixed point can hold")
    return cut


def _gaps(g: Graph, value: Value, axis: int, faint: bool) -> tuple[Term, float]:
    """How far each element is below the largest along `axis`. Masks are cut down if `faint`."""
    x = reals.as_real(g, value)
    if faint and not x.grid and not x.clipped:
        x = _cut_masks(g, x, axis)
    term, error = reals.fixed(g, x, reals.BITS - 1)
    span = 0, term.ints.span[1] - term.ints.span[0]
    gaps = each(g, g.sub, layout.reduce(g, term.ints, "max", [axis]), term.ints, span=span)
    if any(it.reach >= 2**32 and not it.scale.all() for it in x.terms):
        # The certificate pairs a chosen element's multiplier with a dropped one's shift.
        gaps = gaps.like(g.clamp(gaps.tensor, *span))
    return Term(gaps, 0, term.scale), 2 * error


def _shares(g: Graph, gaps: Term, error: float, axis: int) -> Shares:
    count = int(min(gaps.reach, _FAINT / float(gaps.scale) + 1)) + 1
    least = float(FLOAT64.exp(np.array(-gaps.bound))) * ONE / max(gaps.ints.shape[axis], 1)
    is_faint = least * min(max(float(gaps.scale), COARSE), 1) < 2
    if count <= 1 << 16:
        entries = np.rint(FLOAT64.exp(-np.arange(count) * gaps.scale) * ONE).astype(np.int32)
        index = gaps.ints.like(g.clamp(gaps.ints.tensor, 0, count - 1, dtype="int32"))
        is_strict = count > gaps.reach and bool(np.all(np.diff(entries) < 0))
        weights = index.like(g.table(index.tensor, entries), (0, ONE))
        return Shares(weights, axis, error, is_strict, is_faint)
    value = Real(gaps.ints.shape, (gaps,), error=error)
    term, error = nonlinear.in_steps(g, value, _GAP_FRACTION, 0, _FAINT)
    ints, unit = term.ints, float(term.scale)
    line = curves.polyline(g, ints.tensor, ints.span, 16, lambda v: FLOAT64.exp(-v * unit) * ONE)
    return Shares(ints.like(line, (0, ONE)), axis, error + 2**-19, False, is_faint)


def _log_shares(g: Graph, gaps: Term, error: float, shares: Shares) -> Real:
    total = layout.reduce(g, shares.weights, "sum", [shares.axis])
    total = total.like(total.tensor, (ONE, total.span[1]))
    mantissa, pairs = curves.mantissa_curve(g, total, lambda m: -FLOAT64.log(m) / 2)
    ln4 = float(FLOAT64.log(np.array(4.0)))
    terms = (
        replace(gaps, scale=-gaps.scale),
        Term(mantissa, 0, np.array(2 / ONE)),
        Term(pairs, 15, np.array(-ln4)),
    )
    return Real(shares.shape, terms, error=error + shares.error + curves.ROOT_ERROR)


def softmax(g: Graph, x: Value, axis: int) -> Shares:
    """Along `axis`. A mask may be added to `x` first, however negative, infinity included."""
    gaps, error = _gaps(g, x, axis, faint=True)
    return _shares(g, gaps, error, axis)


def log_softmax(g: Graph, x: Value, axis: int) -> Real:
    gaps, error = _gaps(g, x, axis, faint=False)
    return _log_shares(g, gaps, error, _shares(g, gaps, error, axis))


def _floating_gaps(g: Graph, value: Value, axis: int) -> tuple[Floating, Ints]:
    """How far each element is below the largest along `axis`, and whether that one is infinite."""
    x = mantissas.normal(g, floating.lifted(g, value))
    reckoned = min(x.size, _RECKONED) if x.relative < _FLOAT32_ROUNDING else x.size
    error = x.error + (x.relative * reckoned if x.relative else 0.0)
    x = replace(x, relative=0.0, error=0.0)
    top = mantissas.extreme_along(g, x, "max", [axis])
    excess = floating.subtract(g, floating.magnitude(g, top), np.array(floating.FLOAT32_END)).ints
    gaps = floating.subtract(g, top, x)
    return replace(gaps, low=0.0, error=error), each(g, g.less, -1, excess, span=(0, 1))


def _decay(g: Graph, gaps: Floating) -> Floating:
    """`exp(-gaps)`: whole halvings go into the power, and the rest is a curve."""
    ln2 = float(FLOAT64.log(np.array(2.0)))
    unbounded = mantissas.normal(
        g, mantissas.on_scale(g, replace(gaps, high=math.inf), Fraction(ln2))
    )
    # From 128 to 255 halvings take 8 bits, so 30 of the 38 are the fraction.
    fixed = mantissas.settled(g, unbounded, _UNDERFLOW * ln2, 38)
    ints = fixed.terms[0].ints
    wholes = g.rescale(ints.tensor, 1, 30, rounding="floor", clamp=(0, _UNDERFLOW))
    rest = g.bit_and(ints.tensor, ONE - 1)
    line = curves.polyline(g, rest, (0, ONE - 1), 20, lambda v: FLOAT64.exp(-v / ONE * ln2) * ONE)
    mantissa = ints.like(g.select(g.less(wholes, _UNDERFLOW), line, 0), (0, ONE))
    power = ints.like(g.sub(0, wholes), (-_UNDERFLOW, 0))
    relative = fixed.error * (1 + fixed.error) + 2.0**-23
    return Floating(mantissa, power, Fraction(1, ONE), 0.0, 1.0, 1.0, relative, 2.0**-_UNDERFLOW)


def floating_exp(g: Graph, value: Value) -> Floating:
    """For a softmax that is spelt out: the decay of what is below 0, over that of what is above."""
    x = floating.lifted(g, value)
    result = _decay(g, floating.clip(g, floating.negated(g, x), 0, math.inf))
    if x.high > 0:
        result = floating.divide(g, result, _decay(g, floating.clip(g, x, 0, math.inf)))
    if x.high > _RECKONED / 2:  # float32 is near its end, so no bound is worth having
        return result
    high = float(FLOAT64.exp(np.array(max(x.high, 0.0))))
    return replace(result, high=high, size=high)


def floating_softmax(g: Graph, value: Value, axis: int) -> Floating:
    """`softmax`, for arguments of any range, for the finest grids, and for its faintest shares."""
    gaps, void = _floating_gaps(g, value, axis)
    weights = _decay(g, gaps)
    total = replace(floating.total(g, weights, [axis]), low=1.0)  # the largest weight is 1
    return replace(floating.divide(g, weights, total), void=void)


def floating_log_softmax(g: Graph, value: Value, axis: int) -> Floating:
    gaps, _ = _floating_gaps(g, value, axis)
    term, error = nonlinear.in_steps(g, gaps, _GAP_FRACTION, 0, _FAINT)
    logarithm = _log_shares(g, term, error, _shares(g, term, error, axis))
    of_the_sum = replace(logarithm, terms=logarithm.terms[1:])
    return floating.subtract(g, of_the_sum, gaps)
