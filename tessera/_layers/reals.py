"""Float tensors in fixed point: sums, products and clips.

Every rounding here adds to a `Real`'s error, and `grids.quantize` refuses a value whose error
could reach half a step. That is what keeps each layer within one step of its float definition.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, curves, layout, mantissas
from tessera._layers.values import (
    RANGES,
    Floating,
    Ints,
    Joined,
    Listed,
    Real,
    Shares,
    Term,
    Value,
    Weights,
    as_ints,
    each,
    folded,
    folded_shape,
    is_integer,
    largest,
    real,
    result_shape,
    squeezed,
)
from tessera.ops import Graph

BITS = 30  # of a fixed-point tensor, so that it and the sum of two fit int32
_HUGE = 1e39  # stands in for infinity
_MAX_LEVELS = 1 << 16
_MAX_ENTRIES = 1 << 20


def exponent(bound: float) -> int:
    """The least `n` with `bound < 2^n`."""
    return math.frexp(bound)[1]


def unit_for(bound: float, bits: int) -> float:
    """The power of two in which `bound` is under `2^bits`."""
    if not math.isfinite(bound):
        raise Unsupported("its values have no bound that fixed point can hold")
    return math.ldexp(1, exponent(bound) - bits)


def listed(value: Value) -> Listed | None:
    """`value` as a function of one tensor of few values, if it is one."""
    if isinstance(value, Listed):
        return value
    if not isinstance(value, Real) or (term := value.only) is None:
        return None
    if term.scale.ndim or value.offset.ndim or value.error:
        return None
    source = term.ints.listing
    if source is None:
        is_byte = term.ints.dtype in ("int8", "uint8")
        low, high = RANGES[term.ints.dtype] if is_byte else term.ints.span
        if high - low >= _MAX_LEVELS:
            return None
        source = Listed(term.ints, low, np.arange(low, high + 1))
    values = (source.values.astype(np.int64) - term.zero) * term.scale + value.offset
    return replace(source, values=np.clip(values, value.low, value.high).astype(np.float32))


def listed_by_channel(g: Graph, value: Value) -> Listed | None:
    """A byte tensor under scales and offsets that vary, as one list for each pair of them."""
    if not isinstance(value, Real) or (term := value.only) is None or value.error:
        return None
    (low, high), (scale, offset) = term.ints.span, np.broadcast_arrays(term.scale, value.offset)
    count = high - low + 1
    if count * scale.size > _MAX_ENTRIES:
        return None
    starts = np.arange(scale.size, dtype=np.int32).reshape(scale.shape) * count
    index = each(g, g.add, term.ints, starts, span=(low, low + count * scale.size - 1))
    values = np.arange(low - term.zero, high - term.zero + 1) * scale[..., None] + offset[..., None]
    return Listed(index, low, np.clip(values, value.low, value.high).astype(np.float32).ravel())


def entries_of(value: Listed, bits: int) -> tuple[Array, float, float]:
    """A list's values as integers of `bits` bits, with their unit and their error."""
    values = value.values.astype(np.float64)
    beyond = 16 * largest(values[np.isfinite(values)]) or _HUGE  # a mask's logarithm has only 0
    values = np.nan_to_num(values, posinf=beyond, neginf=-beyond)
    unit = unit_for(largest(values), bits)
    entries: Array = np.rint(values / unit).astype(np.int32 if bits <= BITS else np.int64)
    return entries, unit, largest(entries * unit - values)


def _from_listed(g: Graph, value: Listed, bits: int) -> Real:
    entries, unit, error = entries_of(value, bits)
    return real(value.lookup(g, entries), unit, error=error)


def _from_joined(g: Graph, value: Joined) -> Real:
    parts = [unclipped(g, part) for part in value.parts]
    unit = unit_for(max(part.bound for part in parts), BITS)
    fixed = [in_units(g, part, unit) for part in parts]
    joined = layout.concat(g, [ints for ints, _ in fixed], value.axis)
    return real(joined, unit, error=max(error for _, error in fixed))


def as_real(g: Graph, value: Value, bits: int = BITS) -> Real:
    """Any float value as a sum of terms. A list becomes a table of `bits` bits."""
    if isinstance(value, Real):
        return value
    if isinstance(value, Listed):
        return _from_listed(g, value, bits)
    if isinstance(value, Joined):
        return _from_joined(g, value)
    if isinstance(value, Shares):
        return curves.divided(g, value)
    if isinstance(value, Floating):
        return mantissas.settled(g, value, math.inf, min(max(bits, BITS), 60))
    if is_integer(value):
        raise TypeError("an integer tensor stands where a float one must")
    floats = value.floats() if isinstance(value, Weights) else np.asarray(value, np.float64)
    return Real(floats.shape, (), squeezed(np.nan_to_num(floats, posinf=_HUGE, neginf=-_HUGE)))


def _multiplier(ratio: Array, bits: int) -> tuple[Array, Array]:
    """`ratio` as `multiplier / 2^shift`, to `bits` bits."""
    shift = np.clip(bits - np.frexp(ratio * (1 + 2.0**-bits))[1], 0, 62)
    multiplier = np.rint(np.ldexp(ratio, shift)).astype(np.int64)
    narrow = multiplier.astype(np.int32) if largest(multiplier) < 2**31 else multiplier
    return squeezed(narrow), squeezed(shift.astype(np.int8))


def rounded_levels(levels: Array, ratio: Array) -> Array:
    """What `rescaled` makes of levels of up to 31 bits, for one ratio of scale to unit."""
    multiplier, shift = map(int, _multiplier(np.asarray(ratio), 31))
    return np.asarray((levels * multiplier + (1 << shift >> 1)) >> shift)


def rescaled(g: Graph, term: Term, unit: Any, **options: Any) -> tuple[Ints, float]:
    """`term / unit` by one rescale, and the error before its rounding."""
    error = 0.0
    if (excess := term.reach.bit_length() - 38) > 0:  # leaves the multiplier 24 bits
        reach = (term.reach >> excess) + 1
        ints = each(g, g.rescale, term.ints, 1, excess, x_zero=term.zero, span=(-reach, reach))
        term = Term(ints, 0, term.scale * 2**excess)
        error = largest(term.scale) / 2
    ratio = term.scale / unit if term.reach else np.zeros(())
    bits = min(31, 62 - term.reach.bit_length())
    reach = math.ceil(term.reach * largest(ratio) * (1 + 2.0 ** (1 - bits))) + 1
    span = options.get("clamp", (-reach, reach))
    operands = term.ints, *_multiplier(ratio, bits)
    return each(g, g.rescale, *operands, x_zero=term.zero, span=span, **options), error


def _plus(g: Graph, a: Ints, b: Ints) -> Ints:
    return each(g, g.add, a, b, span=(a.span[0] + b.span[0], a.span[1] + b.span[1]))


def in_units(g: Graph, value: Real, unit: Any) -> tuple[Ints, float]:
    """`value / unit` before its clip, rounded term by term, and the error of that."""
    parts, error = [], value.error
    for term in value.terms:
        ints, lost = rescaled(g, term, unit)
        parts.append(ints)
        bits = max(24, min(31, 62 - term.reach.bit_length()))
        error += lost + largest(unit) / 2 + math.ldexp(term.bound, -bits)
    offset = np.asarray(np.rint(value.offset / unit), np.int64)
    if offset.any() or not parts:
        parts.append(as_ints(g, offset.astype(np.int32) if largest(offset) < 2**31 else offset))
    total = functools.reduce(functools.partial(_plus, g), parts)
    return layout.broadcast(g, total, value.shape), error + largest(offset * unit - value.offset)


def tamed(g: Graph, value: Real, margin: float) -> Real:
    """The same value within `[-margin, margin]`, without the sizes that only say "beyond it"."""
    sizes = [term.bound for term in value.terms]
    room = math.fsum(sizes) + margin
    value = replace(value, offset=np.asarray(np.clip(value.offset, -room, room)))
    if not sizes:
        return value
    terms, top = list(value.terms), sizes.index(max(sizes))
    term = terms[top]
    room = math.fsum(sizes[:top] + sizes[top + 1 :]) + largest(value.offset) + margin
    ints, least = term.ints, float(np.abs(term.scale).min(initial=_HUGE))
    if term.reach > 2**BITS and term.reach * least > 256 * room:
        span = term.zero - math.ceil(room / least), term.zero + math.ceil(room / least)
        ints = ints.like(g.clamp(ints.tensor, *span), span)
    terms[top] = Term(ints, term.zero, np.asarray(np.clip(term.scale, -room, room)))
    return replace(value, terms=tuple(terms))


def fixed(g: Graph, source: Value, bits: int = BITS, *, finest: bool = False) -> tuple[Term, float]:
    """`source` as one tensor under `2^bits` with one positive scale, and its error."""
    if isinstance(source, Weights) and not source.scale.ndim and not source.zero.ndim:
        source = real(as_ints(g, source.levels), source.scale, int(source.zero))
    value = as_real(g, source, bits)
    if (term := value.grid) and term.reach <= 2**bits and not finest:
        return term, value.error
    value = tamed(g, value, min(max(-value.low, value.high) * 2, _HUGE * _HUGE))
    ends = [abs(end) for end in (max(value.low, 0), min(value.high, 0))]
    unit = unit_for(max(value.bound, *ends) * (1 + 2**-12), bits)
    ints, error = in_units(g, value, unit)
    if value.clipped:
        low, high = (round(min(max(end * unit, value.low), value.high) / unit) for end in ints.span)
        ints, error = ints.like(g.clamp(ints.tensor, low, high), (low, high)), error + unit / 2
    term = Term(ints, 0, np.asarray(unit))
    if isinstance(source, Real):
        source.roundings.append((term, error))
    return term, error


def unclipped(g: Graph, source: Value) -> Real:
    """`source` as a plain sum."""
    value = as_real(g, source)
    if not value.clipped:
        return value
    term, error = fixed(g, value)
    return Real(value.shape, (term,), error=error)


def add(g: Graph, left: Value, right: Value) -> Real:
    a, b = unclipped(g, left), unclipped(g, right)
    shape = result_shape(a.shape, b.shape)
    folded_shape(a.offset, b.offset)
    offset = squeezed(a.offset + b.offset)
    return Real(shape, a.terms + b.terms, offset, error=a.error + b.error)


def subtract(g: Graph, a: Value, b: Value) -> Real:
    return add(g, a, scaled(g, b, -1))


def scaled(g: Graph, source: Value, by: Any) -> Real:
    """`source` times a constant."""
    value = unclipped(g, source)
    factor = squeezed(np.nan_to_num(np.asarray(by, np.float64), posinf=_HUGE, neginf=-_HUGE))
    shape = result_shape(value.shape, np.shape(by))
    for part in (value.offset, *(term.scale for term in value.terms)):
        folded_shape(part, factor)
    terms = tuple(replace(term, scale=squeezed(term.scale * factor)) for term in value.terms)
    return Real(shape, terms, squeezed(value.offset * factor), error=value.error * largest(factor))


def multiply(g: Graph, left: Value, right: Value) -> Real:
    for tensor, other in ((left, folded(right)), (right, folded(left))):
        if isinstance(other, np.ndarray):
            return scaled(g, tensor, other)
    a, a_error = fixed(g, left)
    b, b_error = (a, a_error) if right is left else fixed(g, right)
    error = a_error * b.bound + b_error * (a.bound + a_error)
    reach, operands = a.reach * b.reach, (a.centred(g), b.centred(g))
    if reach < 2**31:
        return real(each(g, g.mul, *operands, span=(-reach, reach)), a.scale * b.scale, 0, error)
    shift = reach.bit_length() - BITS
    unit, reach = float(a.scale * b.scale) * 2**shift, (reach >> shift) + 1
    product = each(g, g.rescale, *operands, shift, span=(-reach, reach))
    return real(product, unit, 0, error + unit / 2)


def clip(g: Graph, source: Value, low: float, high: float) -> Real:
    if isinstance(source, Floating):
        source = mantissas.settled(g, source, max(abs(low), abs(high)), BITS)
    value = as_real(g, source)
    low, high = (min(max(end, low), high) for end in (value.low, value.high))
    term = value.grid
    if term and term.reach < _MAX_LEVELS and (low, high) == (0, math.inf):  # stays on its grid
        span = max(term.ints.span[0], term.zero), max(term.ints.span[1], term.zero)
        ints = term.ints.like(g.clamp(term.ints.tensor, *span, dtype=term.ints.tensor.dtype), span)
        return real(ints, term.scale, term.zero, value.error)
    return replace(value, low=low, high=high)
