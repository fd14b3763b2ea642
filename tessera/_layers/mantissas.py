"""The integer side of `Floating`: normalising, aligning, ordering, and the way to fixed point."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from tessera._layers import Unsupported, layout
from tessera._layers.values import Floating, Ints, Real, Span, as_ints, each, real
from tessera.ops import Graph, Tensor

BITS = 30  # of a normal mantissa
WIDE = 61  # the most bits of any mantissa
ROUNDING = 2.0**-BITS  # relative, of normalising
ZERO_POWER = -4096  # a normal zero has it, so that any other number outweighs it
_MAX_POWER = 1 << 20
_MAX_SCALE_BITS = 900  # so that float64 holds a scale


def held(g: Graph, build: Callable[..., Tensor], *operands: Any, span: Span) -> Ints:
    """An elementwise result that lies in `span` for a reason that the certificate cannot see."""
    return each(g, lambda *laid: g.clamp(build(*laid), *span), *operands, span=span)


def reach(x: Floating) -> int:
    return max(map(abs, x.ints.span))


def power_plus(g: Graph, power: Ints | None, more: Ints | int | None) -> Ints | None:
    if isinstance(more, int):
        more = as_ints(g, np.array(more, np.int32)) if more else None
    if power is None or more is None:
        return power or more
    span = power.span[0] + more.span[0], power.span[1] + more.span[1]
    if max(map(abs, span)) > _MAX_POWER:
        raise Unsupported("its values have no bound that fixed point can hold")
    return each(g, g.add, power, more, span=span)


def power_of(g: Graph, x: Floating) -> Ints:
    return x.power or as_ints(g, np.zeros((), np.int32))


def _exponent(scale: Fraction) -> int:
    """The `n` with `2^n <= scale < 2^(n + 1)`."""
    n = scale.numerator.bit_length() - scale.denominator.bit_length()
    return n if Fraction(2) ** n <= scale else n - 1


def float_scale(x: Floating) -> float:
    if abs(_exponent(x.scale)) > _MAX_SCALE_BITS:
        raise Unsupported("its values have no bound that fixed point can hold")
    return float(x.scale)


def _signed(span: Span, most: int) -> Span:
    return -most if span[0] < 0 else 0, most if span[1] > 0 else 0


def normal(g: Graph, x: Floating) -> Floating:
    """`x` with mantissas of 30 bits. Only wider ones round."""
    if x.is_normal:
        return x
    ints, width = x.ints, reach(x).bit_length()
    span, relative = _signed(ints.span, 1 << BITS), x.relative
    length = ints.like(g.bit_length(ints.tensor), (0, width))
    tensor, shift = ints.tensor, length.tensor
    if width > BITS:
        tensor = g.rescale(tensor, 1, g.clamp(g.sub(shift, BITS), 0, 62), clamp=span)
        shift, relative = g.min(shift, BITS), relative + ROUNDING
    mantissa = ints.like(g.rescale(tensor, 1 << BITS, shift, clamp=span), span)
    power = power_plus(g, length, power_plus(g, x.power, -BITS))
    assert power is not None
    ends = min(power.span[0], ZERO_POWER), power.span[1]
    power = held(g, g.select, ints, power, ZERO_POWER, span=ends)
    return replace(x, ints=mantissa, power=power, relative=relative, is_normal=True)


def narrow(g: Graph, x: Floating) -> Floating:
    """`x` with mantissas of at most 30 bits."""
    return x if reach(x) <= 1 << BITS else normal(g, x)


def times(g: Graph, ints: Ints, factor: int) -> Ints:
    low, high = sorted(end * factor for end in ints.span)
    return ints if factor == 1 else each(g, g.mul, ints, factor, span=(low, high))


def on_scale(g: Graph, x: Floating, scale: Fraction) -> Floating:
    """`x` with the ratio of the two scales in its mantissas and powers."""
    ratio = x.scale / scale
    n = _exponent(ratio)
    if ratio == Fraction(2) ** n:
        return replace(x, power=power_plus(g, x.power, n), scale=scale)
    x = narrow(g, x)
    bits = WIDE - 1 - reach(x).bit_length()
    ints = times(g, x.ints, round(ratio * Fraction(2) ** (bits - n)))
    power, relative = power_plus(g, x.power, n - bits), x.relative + 2.0 ** -(bits + 1)
    return replace(x, ints=ints, power=power, scale=scale, relative=relative, is_normal=False)


def alike(g: Graph, a: Floating, b: Floating) -> tuple[Floating, Floating]:
    """Both as normal numbers with one scale: that of the wider, so that the other loses least."""
    scale = a.scale if reach(a) >= reach(b) else b.scale
    return normal(g, on_scale(g, a, scale)), normal(g, on_scale(g, b, scale))


def aligned(g: Graph, x: Floating, top: Ints, room: int) -> Ints:
    """The normal `x` in units of `2^(top - room)`, where `top` is at least its power."""
    shift = held(g, g.sub, top, power_of(g, x), span=(0, 62))
    span = _signed(x.ints.span, 1 << BITS + room)
    return each(g, g.rescale, x.ints, 1 << room, shift, clamp=span, span=span)


def keys(g: Graph, x: Floating) -> Ints:
    """Integers in the order of the normal `x`: its power above its mantissa, with its sign."""
    power = power_of(g, x)
    most = (power.span[1] - power.span[0] + 1) << BITS

    def build(mantissa: Tensor, exponent: Tensor) -> Tensor:
        # A mantissa of 2^30 and one of 2^29 at the next power are equal, and so are their keys.
        steps = g.mul(g.sub(exponent, power.span[0]), 1 << BITS - 1)
        return g.add(g.mul(steps, g.clamp(mantissa, -1, 1)), mantissa)

    return held(g, build, x.ints, power, span=_signed(x.ints.span, most))


def extreme_along(g: Graph, x: Floating, kind: str, axes: list[int]) -> Floating:
    """The "max" or "min" along `axes`, which keep extent 1."""
    x = normal(g, x)
    order, half = keys(g, x), 1 << BITS - 1
    key, power = layout.reduce(g, order, kind, axes), power_of(g, x)
    sizes = g.abs(key.tensor)
    steps = g.max(g.sub(g.rescale(sizes, 1, BITS - 1, rounding="floor"), 1), 0)
    span = _signed(x.ints.span, 1 << BITS)
    mantissa = g.mul(g.sub(sizes, g.mul(steps, half)), g.clamp(key.tensor, -1, 1))
    ends = power.span[0], power.span[1] + 1
    exponent = key.like(g.clamp(g.add(steps, power.span[0]), *ends), ends)
    ints = key.like(g.clamp(mantissa, *span), span)
    return replace(x, ints=ints, power=exponent, tie=None, void=None)


def settled(g: Graph, x: Floating, limit: float, bits: int) -> Real:
    """`x` in fixed point of `bits` bits, from 29 to 60. It may saturate past `limit`."""
    limit, scale = min(limit, x.bound), float_scale(x)
    if x.power is None and reach(x) <= 1 << bits:
        return real(x.ints, scale, 0, x.error + x.relative * min(limit, x.size))
    if not math.isfinite(limit / scale):
        raise Unsupported("its values have no bound that fixed point can hold")
    x, room = normal(g, x), bits - BITS + 1
    unit = math.frexp(limit / scale * (1 + 2**-12))[1] - bits
    # A shift that would be negative leaves 2^bits or more, which saturates as it should.
    shift = held(g, g.sub, room + unit, power_of(g, x), span=(0, 62))
    span = _signed(x.ints.span, 1 << bits)
    ints = each(g, g.rescale, x.ints, 1 << room, shift, clamp=span, span=span)
    step = math.ldexp(scale, unit)
    return real(ints, step, 0, x.error + x.relative * min(limit, x.size) + step / 2)
