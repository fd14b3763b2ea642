"""Operations that are not sums or products, for operands too wide to list."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, curves, reals
from tessera._layers.curves import ONE
from tessera._layers.values import Real, Term, Value, each, largest, least_divisor, real
from tessera.ops import Graph, Tensor

_CURVE_FRACTION = 24  # bits of a curve's argument
_CURVE_REACH = 16


def extreme(kind: Literal["min", "max"], g: Graph, a: Value, b: Value) -> Real:
    for tensor, end in ((a, b), (b, a)):
        if isinstance(end, np.ndarray) and end.size == 1 and end.ndim <= len(tensor.shape):
            ends = (end.item(), math.inf) if kind == "max" else (-math.inf, end.item())
            return reals.clip(g, tensor, *ends)
    ends = (0, math.inf) if kind == "max" else (-math.inf, 0)
    return reals.add(g, b, reals.clip(g, reals.subtract(g, a, b), *ends))


def magnitude(g: Graph, x: Value) -> Real:
    term, error = reals.fixed(g, x)
    return real(each(g, g.abs, term.centred(g), span=(0, term.reach)), term.scale, 0, error)


def _kept(g: Graph, value: Any, keep: Any) -> Real:
    """`value` where the 0 or 1 of `keep` says so, and 0 elsewhere."""
    if isinstance(keep, np.ndarray):
        return reals.scaled(g, value, keep)
    return reals.multiply(g, value, real(keep, 1))


def choose(g: Graph, condition: Any, a: Value, b: Value) -> Real:
    constant = isinstance(condition, np.ndarray)
    other = np.asarray(~condition) if constant else each(g, g.equal, condition, 0, span=(0, 1))
    return reals.add(g, _kept(g, a, condition), _kept(g, b, other))


def divide(g: Graph, a: Value, b: Value) -> Real:
    """A zero divisor gives a value past all that any other divisor gives.

    So a quotient's bound is vast, and 30 bits of it are coarse: clip or quantise it next.
    """
    if isinstance(b, np.ndarray):
        return reals.scaled(g, a, 1 / b.astype(np.float64))
    table = reals.listed(b)
    if table and table.values.size <= 256:
        return reals.multiply(g, a, replace(table, values=1 / table.values.astype(np.float64)))
    (top, top_error), (bottom, bottom_error) = reals.fixed(g, a), reals.fixed(g, b)
    lift = 60 - top.reach.bit_length()
    reach = top.reach << lift

    def build(x: Tensor, y: Tensor) -> Tensor:
        signed = g.mul(g.mul(x, 1 << lift), g.clamp(y, -1, 1))
        quotient = g.div(signed, g.max(g.abs(y), 1), rounding="half_even")
        return g.select(y, quotient, g.mul(g.clamp(x, -1, 1), reach))

    ints = each(g, build, top.centred(g), bottom.centred(g), span=(-reach, reach))
    unit = float(top.scale / bottom.scale) / 2**lift
    least = max(least_divisor(bottom.bound), float(bottom.scale))
    drift = bottom_error * top.bound / (16 * least)
    return real(ints, unit, 0, unit + (top_error + drift) / least)


def root(g: Graph, x: Value) -> Real:
    """The square root, and 0 below zero."""
    term, error = reals.fixed(g, x, 50)
    square = term.centred(g)
    mantissa, pairs = curves.mantissa_curve(g, square.like(square.tensor, (0, term.reach)), np.sqrt)
    most = pairs.span[1]
    roots = g.rescale(mantissa.tensor, 1, g.sub(most, pairs.tensor))
    ints = square.like(g.select(g.less(0, square.tensor), roots, 0), (0, ONE))
    unit = math.sqrt(term.scale) * 2**most / ONE
    error /= 2 * least_divisor(unit * ONE)
    return real(ints, unit, 0, error + unit * ONE * curves.ROOT_ERROR / 8)


def power(g: Graph, x: Value, exponent: Value) -> Value:
    count = exponent.item() if isinstance(exponent, np.ndarray) and exponent.size == 1 else None
    if count == 0.5:
        return root(g, x)
    if count == -0.5:
        return divide(g, np.ones((), np.float32), root(g, x))
    if count not in (1, 2, 3, 4):
        raise Unsupported("it computes in float32, and not from one quantised tensor")
    result = x
    for _ in range(int(count) - 1):
        result = reals.multiply(g, result, x)
    return result


def in_steps(g: Graph, x: Value, fraction: int, low: float, high: float) -> tuple[Term, float]:
    """`x`, clipped, in units of `2^-fraction`, and its error."""
    term, error = reals.fixed(g, reals.clip(g, x, low, high))
    span = int(low * 2**fraction), int(high * 2**fraction)
    ints, error = reals.in_units(g, Real(x.shape, (term,), error=error), 2.0**-fraction)
    return Term(ints.like(g.clamp(ints.tensor, *span), span), 0, np.asarray(2.0**-fraction)), error


def curve(g: Graph, x: Value, function: Callable[[Array], Array], high: int = _CURVE_REACH) -> Real:
    """A function between -1 and 1, with a slope of at most 2, that is flat outside [-16, high]."""
    term, error = in_steps(g, x, _CURVE_FRACTION, -_CURVE_REACH, high)
    knots = np.arange(-_CURVE_REACH * 256, high * 256 + 1) / 256
    bend = largest(np.diff(function(knots), 2)) / 8
    ints = term.ints
    line = curves.polyline(g, ints.tensor, ints.span, 16, lambda v: function(v * term.scale) * ONE)
    return real(ints.like(line, (-ONE, ONE)), 1 / ONE, 0, 2 * error + bend + 2**-22)
