"""A float value rounded onto a lattice, where it saturates."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import layout, reals
from tessera._layers.values import (
    Floating,
    Ints,
    Joined,
    Listed,
    Real,
    Shares,
    Term,
    Value,
    as_ints,
    each,
    folded,
    largest,
    real,
    squeezed,
)
from tessera._quantizer.calibrated.ranges import Lattice
from tessera.ops import Graph

NARROW = 1 << 16  # the reach of a term that can be multiplied in 32 bits
_NEGLIGIBLE = 2.0**-6  # of a step
_FRACTION = 8  # bits below the step, in a sum of wide terms
_COARSEST_MULTIPLIER = 2.0**-13  # relative


def plain_term(value: Any) -> Term | None:
    """The term that is the whole value, if its scales are positive and vary by channel alone."""
    term = value.only if isinstance(value, Real) and not value.clipped else None
    if term is None or value.offset.any() or term.scale.min() <= 0:
        return None
    padded = (1,) * (len(value.shape) - term.scale.ndim) + term.scale.shape
    return term if term.scale.size == 1 or padded[1:2] == (term.scale.size,) else None


def limits_of(value: Value) -> tuple[float, float]:
    """What it cannot pass, whatever the input."""
    if isinstance(value, Listed):
        return float(np.nanmin(value.values)), float(np.nanmax(value.values))
    if isinstance(value, Joined):
        lows, highs = zip(*map(limits_of, value.parts), strict=True)
        return min(lows), max(highs)
    if isinstance(value, Floating):
        return value.low, value.high
    if isinstance(value, Shares):
        return 0.0, 1.0
    if not isinstance(value, Real):
        return float(np.min(folded(value))), float(np.max(folded(value)))
    ends = [
        np.multiply.outer(np.subtract(term.ints.span, term.zero), term.scale)
        for term in value.terms
    ]
    low = math.fsum(float(part.min()) for part in (*ends, value.offset))
    high = math.fsum(float(part.max()) for part in (*ends, value.offset))
    return min(max(low, value.low), value.high), max(min(high, value.high), value.low)


def _levels(values: Array, scale: Array, lattice: Lattice) -> Array:
    levels = np.rint(np.nan_to_num(values / scale)) + lattice.zero
    return np.asarray(np.clip(levels, *lattice.span), lattice.width.dtype)


def _narrow_sum(g: Graph, value: Real, scale: Array) -> tuple[Ints, int] | None:
    """`value / scale` in 32 bits with a shift, if the multipliers keep enough bits there."""
    offset, most = value.offset / scale, 1.0
    for term in value.terms:
        offset = offset - term.zero * term.scale / scale
        most += max(map(abs, term.ints.span)) * largest(term.scale / scale)
    shift = min(31 - reals.exponent((most + largest(offset)) * 1.01), 24)
    drift = math.ldexp(sum(term.reach for term in value.terms), -1 - max(shift, 0))
    if shift < 1 or max(term.reach for term in value.terms) > NARROW:
        return None
    if drift > max(0.25, most * _COARSEST_MULTIPLIER):
        return None
    span, parts = (-(2**31), 2**31 - 1), []
    constant = np.rint(np.ldexp(value.offset / scale, shift))
    for term in value.terms:
        multiplier = np.rint(np.ldexp(term.scale / scale, shift))
        constant = constant - term.zero * multiplier
        parts.append(each(g, g.mul, term.ints, squeezed(multiplier.astype(np.int32)), span=span))
    if constant.any():
        parts.append(as_ints(g, squeezed(constant.astype(np.int32))))
    return functools.reduce(lambda a, b: each(g, g.add, a, b, span=span), parts), shift


def _rounded(g: Graph, value: Real, scale: Array, **options: Any) -> Ints:
    term: Term | None = value.only
    if term and largest(value.offset / scale) < _NEGLIGIBLE:
        return reals.rescaled(g, term, scale, **options)[0]
    found = _narrow_sum(g, value, scale) if value.terms else None
    total, shift = found or (reals.in_units(g, value, scale / 2**_FRACTION)[0], _FRACTION)
    total = layout.broadcast(g, total, value.shape)
    return each(g, g.rescale, total, 1, shift, span=options["clamp"], **options)


def _onto(g: Graph, value: Value, scale: Array, lattice: Lattice) -> Ints | Array:
    if isinstance(value := folded(value), np.ndarray):
        return _levels(value, scale, lattice)
    if isinstance(value, Joined):
        scales = [scale] * len(value.parts)
        if scale.ndim and value.axis == 1:
            scales = np.split(
                scale, np.cumsum([part.shape[1] for part in value.parts[:-1]], dtype=int)
            )
        parts = [_onto(g, *both, lattice) for both in zip(value.parts, scales, strict=True)]
        joined: Ints = layout.concat(g, parts, value.axis)
        return joined
    if isinstance(value, Listed) and not scale.ndim:
        return value.lookup(g, _levels(value.values, scale, lattice))
    beyond = 2 * max(map(largest, lattice.ends))
    if isinstance(value, Floating):
        value = reals.clip(g, value, -beyond, beyond)
    source = reals.tamed(
        g, reals.as_real(g, value, 15 if isinstance(value, Listed) else 30), beyond
    )
    low, high = (
        squeezed(_levels(np.asarray(end), scale, lattice)) for end in (source.low, source.high)
    )
    span, dtype = (int(low.min()), int(high.max())), lattice.width.dtype
    ints = _rounded(g, source, scale, y_zero=lattice.zero, clamp=span, dtype=dtype)
    for clip, end in ((g.max, low), (g.min, high)):
        ints = each(g, clip, ints, end, span=span, dtype=dtype) if end.ndim else ints
    return ints


def onto(g: Graph, value: Value, lattice: Lattice) -> Real:
    """The channels are the second axis. The rounding is measured, so it counts as no error."""
    scale = squeezed(lattice.scale.reshape(-1, *[1] * (len(value.shape) - 2)))
    ints = as_ints(g, _onto(g, value, scale, lattice))
    return real(replace(ints, listing=None), scale, lattice.zero)
