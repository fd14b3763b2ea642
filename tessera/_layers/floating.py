"""Arithmetic with an exponent for each element, for recipes that fixed point cannot hold.

A variance, its inverse root or a masked score spans more than 64 bits, and matters to 24 of them
wherever it lies. So a `Floating` is exact while it fits 61 bits, and is then a mantissa and a
power of two, whose error is reckoned relative to its size. It is all integer nodes, several times
as many as fixed point takes.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, curves, layout, mantissas, reals, sizes
from tessera._layers.mantissas import BITS, ROUNDING, WIDE, ZERO_POWER, held, power_plus, reach
from tessera._layers.values import (
    Floating,
    Ints,
    Listed,
    Real,
    Term,
    Tie,
    Value,
    Weights,
    as_ints,
    each,
    largest,
    least_divisor,
    result_shape,
    squeezed,
)
from tessera.ops import Graph

INFINITY = 2.0**400  # stands in for it: no product with a float32 brings it back among them
FLOAT32_END = 2.0**128  # from here float32 is infinite
_ROOT_ERROR = 2.0**-24  # relative, of `mantissa_curve` for the square root
_MAX_EXPONENT = 8
_EXACT_BITS = 46  # of a constant that is kept whole, which leaves a long sum of it room


def _exact(ints: Ints, scale: Fraction) -> Floating:
    low, high = (float(end * scale) for end in ints.span)
    return Floating(ints, None, scale, low, high, max(-low, high))


def _finite(values: Any) -> Array:
    return np.nan_to_num(np.asarray(values, np.float64), posinf=INFINITY, neginf=-INFINITY)


def _from_array(array: Array, place: Callable[[Array], Ints]) -> Floating:
    """`place` makes a tensor of the mantissas, and one of the powers."""
    fractions, exponents = np.frexp(array)
    ints = np.rint(np.ldexp(fractions, BITS)).astype(np.int32)
    power = np.where(ints, exponents - BITS, ZERO_POWER).astype(np.int32)
    relative = 0.0 if np.array_equal(np.ldexp(fractions, BITS), ints) else ROUNDING
    ends = float(array.min(initial=INFINITY)), float(array.max(initial=-INFINITY))
    parts = place(ints), place(power), Fraction(1)
    return Floating(*parts, *ends, largest(array), relative, is_normal=True)


def _constant(g: Graph, values: Any) -> Floating:
    array = squeezed(_finite(values))
    unit = reals.unit_for(largest(array), _EXACT_BITS if array.ndim else 53)
    levels = np.rint(array / unit).astype(np.int64)
    if not np.array_equal(levels * unit, array):
        return _from_array(array, functools.partial(as_ints, g))
    common = int(np.gcd.reduce(levels, None)) or 1
    levels = np.asarray(levels // common, np.min_scalar_type(-int(largest(levels)) // common - 1))
    return _exact(as_ints(g, levels), Fraction(unit) * common)


def _from_term(g: Graph, term: Term) -> Floating:
    return multiply(g, _exact(term.centred(g), Fraction(1)), term.scale)


def _from_real(g: Graph, value: Real) -> Floating:
    parts = [_from_term(g, term) for term in value.terms]
    if value.offset.any() or not parts:
        parts.append(_constant(g, value.offset))
    x = functools.reduce(functools.partial(add, g), parts)
    x = clip(g, replace(x, error=x.error + value.error), value.low, value.high)
    return _spread(g, x, value.shape)


def _spread(g: Graph, x: Floating, shape: tuple[int, ...]) -> Floating:
    return replace(x, ints=layout.broadcast(g, x.ints, shape))


def lifted(g: Graph, value: Value) -> Floating:
    """Any float value as `Floating`. Nothing that it holds exactly is rounded past 30 bits."""
    if isinstance(value, Floating):
        return value
    if isinstance(value, np.ndarray | Weights):
        if isinstance(value, np.ndarray) and value.dtype.kind != "f":
            raise TypeError("an integer tensor stands where a float one must")
        floats = value.floats() if isinstance(value, Weights) else value
        return _spread(g, _constant(g, floats), value.shape)
    if isinstance(value, Listed):
        return _from_array(_finite(value.values), functools.partial(value.lookup, g))
    source = reals.as_real(g, value)
    if not source.lifted:  # one object for one tensor, so that a `Tie` knows it again
        source.lifted.append(_from_real(g, source))
    return source.lifted[0]


def negated(g: Graph, value: Value) -> Floating:
    x = lifted(g, value)
    return replace(x, ints=mantissas.times(g, x.ints, -1), low=-x.high, high=-x.low, void=None)


def magnitude(g: Graph, value: Value) -> Floating:
    x = lifted(g, value)
    ints = each(g, g.abs, x.ints, span=(0, reach(x)))
    return replace(x, ints=ints, low=x.least, high=x.bound, tie=Tie(x, 1.0, 1), void=None)


def _by(a: float, b: float) -> float:
    """A product of bounds, in which 0 outweighs infinity."""
    return a * b if a and b else 0.0


def _tied_product(a: Floating, b: Floating) -> tuple[Tie | None, float]:
    """The product's tie, and a bound that ties give it: x over its own norm is small."""
    if a is b:
        return Tie(a, 1.0, 2), math.inf
    for x, other in ((a, b), (b, a)):
        if (tie := x.tie) and tie.degree == -1 and tie.source is other:
            return None, tie.factor
    for x, other in ((a, b), (b, a)):
        if tie := x.tie:
            factor = other.least if tie.degree > 0 else other.bound
            if 0 < factor < math.inf:
                return replace(tie, factor=tie.factor * factor), math.inf
    return None, math.inf


def _is_sign(x: Floating) -> bool:
    """Whether it is one constant, whose size is all in its scale."""
    return x.power is None and not x.shape and x.ints.span in ((1, 1), (-1, -1))


def multiply(g: Graph, left: Value, right: Value) -> Floating:
    a, b = lifted(g, left), lifted(g, right)
    (tie, most), is_square = _tied_product(a, b), a is b
    if reach(a) * reach(b) >> WIDE:
        a = mantissas.narrow(g, a)
        b = a if is_square else mantissas.narrow(g, b)
    corners = [p * q for p in a.ints.span for q in b.ints.span]
    ends = [_by(p, q) for p in (a.low, a.high) for q in (b.low, b.high)]
    low, high = (a.least * a.least if is_square else max(min(ends), -most)), min(max(ends), most)
    a, b = (b, a) if _is_sign(a) else (a, b)
    if _is_sign(b):
        ints = mantissas.times(g, a.ints, b.ints.span[0])
    else:
        span = 0 if is_square else min(corners), max(corners)
        ints = held(g, g.mul, a.ints, b.ints, span=span)
    relative = a.relative + b.relative + a.relative * b.relative
    error = (_by(a.error, b.size) + _by(b.error, a.size)) * (1 + relative) + a.error * b.error
    if is_square and 0 < a.error < (least := least_divisor(a.size)):
        # 2|x| is at most x^2 / least + least, so a small square has a small error.
        share = a.error * (1 + a.relative)
        relative, error = relative + share / least, share * (least + a.error)
    size, power = min(_by(a.size, b.size), most), power_plus(g, a.power, b.power)
    is_normal = a.is_normal and _is_sign(b)
    scale = a.scale * b.scale
    return Floating(ints, power, scale, low, high, size, relative, error, is_normal, tie)


def _exact_sum(g: Graph, a: Floating, b: Floating) -> tuple[Ints, Fraction] | None:
    """The sum in a unit that divides both scales, if that fits."""
    if a.power or b.power:
        return None
    ratio = a.scale / b.scale
    if (reach(a) or 1) * ratio.numerator + (reach(b) or 1) * ratio.denominator >> WIDE:
        return None
    p, q = (
        mantissas.times(g, a.ints, ratio.numerator),
        mantissas.times(g, b.ints, ratio.denominator),
    )
    return _plus(g, p, q), a.scale / ratio.numerator


def _plus(g: Graph, a: Ints, b: Ints) -> Ints:
    return each(g, g.add, a, b, span=(a.span[0] + b.span[0], a.span[1] + b.span[1]))


def _growing_tie(*operands: Floating) -> Tie | None:
    """A tie that holds for anything that is at least as large as each operand."""
    return next((x.tie for x in operands if x.tie and x.tie.degree > 0 and x.low >= 0), None)


def add(g: Graph, left: Value, right: Value) -> Floating:
    a, b = lifted(g, left), lifted(g, right)
    power, rounding = None, 0.0
    if exact := _exact_sum(g, a, b):
        ints, scale = exact
    else:
        a, b = mantissas.alike(g, a, b)
        powers = [mantissas.power_of(g, x) for x in (a, b)]
        span = max(it.span[0] for it in powers), max(it.span[1] for it in powers)
        top, room = each(g, g.max, *powers, span=span), BITS - 1
        ints = _plus(g, *(mantissas.aligned(g, x, top, room) for x in (a, b)))
        power, scale, rounding = power_plus(g, top, -room), a.scale, 2.0**-56
    # What cancels takes its relative error along, as an absolute one.
    cancels = min(max(min(a.high, -b.low), min(b.high, -a.low), 0), a.size, b.size)
    error = a.error + b.error + _by(a.relative + b.relative, cancels)
    relative = max(a.relative, b.relative) + rounding
    tie = _growing_tie(a, b) if min(a.low, b.low) >= 0 else None
    bounds = a.low + b.low, a.high + b.high, a.size + b.size
    return Floating(ints, power, scale, *bounds, relative, error, tie=tie)


def subtract(g: Graph, a: Value, b: Value) -> Floating:
    return add(g, a, negated(g, b))


def total(g: Graph, value: Value, axes: list[int]) -> Floating:
    """The sum over `axes`, which keep extent 1."""
    x = source = lifted(g, value)
    fewest, count = sizes.ends(math.prod(x.shape[axis] for axis in axes))
    ints, power, rounding = x.ints, None, 0.0
    if x.power or reach(x) * count >> WIDE:
        x, room = mantissas.normal(g, x), max(WIDE - 1 - BITS - count.bit_length(), 0)
        powers = layout.broadcast(g, mantissas.power_of(g, x), x.shape)
        top = layout.reduce(g, powers, "max", axes)
        ints, power = mantissas.aligned(g, x, top, room), power_plus(g, top, -room)
        rounding = math.ldexp(count, -BITS - room)
    relative, error = x.relative + rounding, x.error * count
    if x.low < 0 < x.high:
        relative, error = 0.0, error + _by(relative, x.size * count)
    low, high = (
        _by(x.low, count if x.low < 0 else fewest),
        _by(x.high, count if x.high > 0 else fewest),
    )
    bounds = low, high, _by(x.size, count)
    sums = layout.reduce(g, ints, "sum", axes)
    tie = _growing_tie(x) or (Tie(source, 1.0, 1) if x.low >= 0 else None)
    return Floating(sums, power, x.scale, *bounds, relative, error, tie=tie)


def divided_by(x: Floating, count: Fraction) -> Floating:
    """By a positive number, exactly."""
    by = float(count)
    tie = x.tie and replace(x.tie, factor=x.tie.factor / by)
    bounds = {name: getattr(x, name) / by for name in ("low", "high", "size", "error")}
    return replace(x, scale=x.scale / count, tie=tie, void=None, **bounds)


def reciprocal(g: Graph, value: Value) -> Floating:
    """That of 0 is positive, and past any other."""
    x = mantissas.normal(g, lifted(g, value))
    one, power = 1 << 2 * BITS - 1, mantissas.power_of(g, x)
    span = -(1 << BITS) if x.ints.span[0] < 0 else 0, 1 << BITS
    divisor = g.max(g.abs(x.ints.tensor), 1 << BITS - 1)
    tensor = g.div(one, divisor, rounding="half_up")
    if span[0]:
        tensor = g.select(g.less(x.ints.tensor, 0), g.sub(0, tensor), tensor)
    exponent = power_plus(g, mantissas.times(g, power, -1), 1 - 2 * BITS)
    least = max(x.least, least_divisor(x.size))
    drift = x.relative + (x.error / least if x.error else 0.0)
    relative = (drift / (1 - drift) if drift < 1 else math.inf) + ROUNDING
    most, size = (1 / end if end else math.inf for end in (x.least, least))
    fewest = 1 / x.bound if x.bound else 0.0
    low = fewest if x.low >= 0 else -most
    high = -fewest if x.high < 0 else most
    tie = Tie(x.tie.source, 1 / x.tie.factor, -x.tie.degree) if x.tie and x.tie.factor else None
    ints = x.ints.like(g.clamp(tensor, *span), span)
    return Floating(ints, exponent, 1 / x.scale, low, high, size, relative, 0.0, True, tie)


def divide(g: Graph, a: Value, b: Value) -> Floating:
    if isinstance(b, np.ndarray) and not squeezed(b).ndim and 0 < (by := b.flat[0]) < math.inf:
        x = divided_by(lifted(g, a), Fraction(float(by)))
        return _spread(g, x, result_shape(x.shape, b.shape))
    return multiply(g, a, reciprocal(g, b))


def root(g: Graph, value: Value) -> Floating:
    """The square root, and 0 below zero."""
    x = mantissas.narrow(g, lifted(g, value))
    power = mantissas.power_of(g, x)
    odd = power.like(g.bit_and(power.tensor, 1), (0, 1))
    square = held(g, g.shift_left, x.ints, odd, span=(0, 2 * max(x.ints.span[1], 1)))
    mantissa, pairs = curves.mantissa_curve(g, square, np.sqrt)
    ints = each(g, g.select, square, mantissa, 0, span=mantissa.span)
    span = power.span[0] >> 1, power.span[1] >> 1
    half = power.like(g.rescale(power.tensor, 1, 1, rounding="floor"), span)
    low, high, size = (math.sqrt(max(end, 0)) for end in (x.low, x.high, x.size))
    error = x.error / (2 * max(low, least_divisor(size))) if x.error and size else 0.0
    tie = x.tie and Tie(x.tie.source, math.sqrt(x.tie.factor), x.tie.degree / 2)
    exponent = power_plus(g, pairs, power_plus(g, half, -BITS))
    scale = Fraction(math.sqrt(mantissas.float_scale(x)))
    relative = x.relative * (1 + x.relative) / 2 + _ROOT_ERROR
    return Floating(ints, exponent, scale, low, high, size, relative, error, tie=tie)


def power(g: Graph, value: Value, exponent: Value) -> Floating:
    is_number = isinstance(exponent, np.ndarray) and exponent.size == 1
    halves = 2 * exponent.item() if isinstance(exponent, np.ndarray) and is_number else math.nan
    if not (0 < abs(halves) <= 2 * _MAX_EXPONENT and halves % 1 == 0):
        raise Unsupported("it computes in float32, and not from one quantised tensor")
    x = lifted(g, value)
    factors = [x] * int(abs(halves) // 2) + ([root(g, x)] if halves % 2 else [])
    result = functools.reduce(functools.partial(multiply, g), factors)
    return reciprocal(g, result) if halves < 0 else result


def _chosen(g: Graph, condition: Ints, a: Floating, b: Floating) -> Floating:
    """Of two that are `alike`."""

    def select(p: Ints, q: Ints) -> Ints:
        span = min(p.span[0], q.span[0]), max(p.span[1], q.span[1])
        return each(g, g.select, condition, p, q, span=span)

    parts = select(a.ints, b.ints), select(*(mantissas.power_of(g, x) for x in (a, b))), a.scale
    bounds = min(a.low, b.low), max(a.high, b.high), max(a.size, b.size)
    return Floating(*parts, *bounds, max(a.relative, b.relative), max(a.error, b.error), True)


def choose(g: Graph, condition: Ints | Array, a: Value, b: Value) -> Floating:
    if isinstance(condition, np.ndarray) and (condition.all() or not condition.any()):
        shape = result_shape(condition.shape, a.shape, b.shape)
        return _spread(g, lifted(g, a if condition.all() else b), shape)
    return _chosen(g, as_ints(g, condition), *mantissas.alike(g, lifted(g, a), lifted(g, b)))


def extreme(g: Graph, kind: str, left: Value, right: Value) -> Floating:
    """The elementwise "max" or "min"."""
    a, b = mantissas.alike(g, lifted(g, left), lifted(g, right))
    gap = subtract(g, *((b, a) if kind == "max" else (a, b))).ints
    x = _chosen(g, each(g, g.less, gap, 0, span=(0, 1)), a, b)
    pick = max if kind == "max" else min
    low, high = pick(a.low, b.low), pick(a.high, b.high)
    tie = _growing_tie(a, b) if kind == "max" else None
    return replace(x, low=low, high=high, size=min(x.size, max(-low, high)), tie=tie)


def clip(g: Graph, value: Value, low: float, high: float) -> Floating:
    x = lifted(g, value)
    if low > x.low:
        x = extreme(g, "max", x, np.array(low, np.float64))
    return extreme(g, "min", x, np.array(high, np.float64)) if high < x.high else x
