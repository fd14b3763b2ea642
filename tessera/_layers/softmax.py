"""Softmax and its logarithm, from how far each element lies below the largest."""

import math
from dataclasses import replace

import numpy as np

from tessera._functions import FLOAT64
from tessera._layers import curves, layout, nonlinear, reals
from tessera._layers.curves import ONE
from tessera._layers.values import Real, Shares, Term, Value, each
from tessera.ops import Graph

_FAINT = 22  # exp(-22) is under half of 2^-30
_GAP_FRACTION = 24


def _gaps(g: Graph, value: Value, axis: int, faint: bool) -> tuple[Term, float]:
    """How far each element is below the largest along `axis`. Masks are cut down if `faint`."""
    x = reals.as_real(g, value)
    if faint and not x.grid and not x.clipped:
        offset = x.offset.reshape((1,) * (len(x.shape) - x.offset.ndim) + x.offset.shape)
        x = replace(x, offset=offset - offset.max(axis, keepdims=True))
        sizes = sorted(term.bound for term in x.terms)
        x = reals.tamed(g, x, 2 * _FAINT + (math.fsum(sizes[:-1]) or math.fsum(sizes)))
    term, error = reals.fixed(g, x, reals.BITS - 1)
    span = 0, term.ints.span[1] - term.ints.span[0]
    gaps = each(g, g.sub, layout.reduce(g, term.ints, "max", [axis]), term.ints, span=span)
    return Term(gaps, 0, term.scale), 2 * error


def _shares(g: Graph, gaps: Term, error: float, axis: int) -> Shares:
    count = int(min(gaps.reach, _FAINT / float(gaps.scale) + 1)) + 1
    if count <= 1 << 16:
        entries = np.rint(FLOAT64.exp(-np.arange(count) * gaps.scale) * ONE).astype(np.int32)
        index = gaps.ints.like(g.clamp(gaps.ints.tensor, 0, count - 1, dtype="int32"))
        return Shares(index.like(g.table(index.tensor, entries), (0, ONE)), axis, error)
    value = Real(gaps.ints.shape, (gaps,), error=error)
    term, error = nonlinear.in_steps(g, value, _GAP_FRACTION, 0, _FAINT)
    ints, unit = term.ints, float(term.scale)
    line = curves.polyline(g, ints.tensor, ints.span, 16, lambda v: FLOAT64.exp(-v * unit) * ONE)
    return Shares(ints.like(line, (0, ONE)), axis, error + 2**-19)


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
