"""The passage between the importer's values and rows in fixed point.

A value is a sum of terms that is not carried out yet. A row operator needs one tensor whose step is
a power of two. That step follows from the value's proved bound. What was measured only says when
the bound is so loose that the tensor needs more than 32 bits.
"""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tessera._layers import Imprecise, layout, mantissas, reals
from tessera._layers.rows import fixed
from tessera._layers.rows.fixed import NARROW, Rows, exponent_for
from tessera._layers.values import Floating, Ints, Real, Term, as_ints, each, plain, real
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall
from tessera.ops import Graph

_SMALL_BITS = 12  # the least that a quiet channel's usual value gets
LONG = 37  # the bits of a bound in int64, which leave a multiplier 24
_SUM_BITS = 60
_FEW = 1 << 20  # steps. A row operator rounds to its input's, so a tensor with fewer gets more
_HEADROOM = 16  # the least that a saturating tensor has over its largest measured value
_MOST_ERROR = 2.0**-8  # of a float recipe, over the median channel's usual value
_MOVES = ("reshape", "transpose", "slice", "gather")
_BOUNDED = ("input", "constant", "clamp", "linear", "embed", "norm", "activate", "masked_attention")


class Magnitudes(NamedTuple):
    """Of a tensor, as it was measured. Both are 0 if it was not."""

    small: float = 0.0  # the root mean square of a quiet channel
    peak: float = 0.0


class Steps(NamedTuple):
    exponent: int
    ceiling: float  # where values saturate, if their bound lies past it


def _ranked(site: Site, name: str, rarity: int) -> Magnitudes:
    """One channel in `rarity` is quieter than `small`."""
    statistics = site.plan.statistics
    measured = statistics.get((name, -1)) or statistics.get((name, 1))
    if measured is None or not np.isfinite(measured.square).all():
        return Magnitudes()
    squares = np.sort(measured.square[measured.square > 0])
    if not squares.size:
        return Magnitudes()
    peak = max(fixed.magnitude(measured.low), fixed.magnitude(measured.high))
    return Magnitudes(math.sqrt(squares[len(squares) // rarity]), peak)


def magnitudes(site: Site, name: str) -> Magnitudes:
    return _ranked(site, name, 10)


def steps_for(bound: float, sizes: Magnitudes, bits: int = NARROW, most: int = LONG) -> Steps:
    """Steps in which `bound` has `bits`, or up to `most` if usual values would have too few."""
    exponent = exponent_for(bound, bits)
    if sizes.small and exponent > (needed := exponent_for(sizes.small, _SMALL_BITS)):
        exponent = min(needed, exponent_for(bound, most))
        exponent = max(exponent, exponent_for(min(bound, sizes.peak * _HEADROOM), most))
    return Steps(exponent, math.ldexp(1, exponent + most))


def _exponent_of(scale: Any) -> int | None:
    """`n`, if the scale is one number and that is 2^n."""
    if np.ndim(scale):
        return None
    mantissa, exponent = math.frexp(float(scale))
    return exponent - 1 if mantissa == 0.5 else None


def _certified(g: Graph, x: Ints) -> Ints:
    """`x` with a span that the certificate sees.

    That takes a rescale's largest multiplier with its least shift, so after the importer's
    arithmetic only a clamp says it.
    """
    source = x.tensor
    while source.op in _MOVES:
        source = source.operands[0]
    parts = source.operands if source.op == "add" else (source,)
    return x if all(it.op in _BOUNDED for it in parts) else x.like(g.clamp(x.tensor, *x.span))


def _in_steps(g: Graph, term: Term, exponent: int) -> Ints:
    own, term = _exponent_of(term.scale), replace(term, ints=_certified(g, term.ints))
    if own is None or term.zero or not -NARROW <= exponent - own <= 62:
        return reals.rescaled(g, term, math.ldexp(1, exponent))[0]
    (low, high), shift = term.ints.span, exponent - own
    if shift > 0:
        return each(g, g.rescale, term.ints, 1, shift, span=(low >> shift, (high >> shift) + 1))
    if shift < 0:
        return each(g, g.mul, term.ints, 1 << -shift, span=(low << -shift, high << -shift))
    return term.ints


def _plus(g: Graph, a: Ints, b: Ints) -> Ints:
    return each(g, g.add, a, b, span=(a.span[0] + b.span[0], a.span[1] + b.span[1]))


def summed(g: Graph, value: Real, steps: Steps) -> Ints:
    """`value` in these steps."""
    parts = [_in_steps(g, term, steps.exponent) for term in value.terms]
    if value.offset.any() or not parts:
        parts.append(as_ints(g, fixed.integers(value.offset, steps.exponent)))
    total: Ints = layout.broadcast(
        g, functools.reduce(functools.partial(_plus, g), parts), value.shape
    )
    low, high = (
        round(math.ldexp(min(max(end, -steps.ceiling), steps.ceiling), -steps.exponent))
        for end in (value.low, value.high)
    )
    if low <= total.span[0] and total.span[1] <= high:
        return _certified(g, total)
    low, high = (min(max(end, low), high) for end in total.span)
    return total.like(g.clamp(total.tensor, low, high), (low, high))


def lone_term(value: Any) -> Term | None:
    """The term that is the whole value, if it has one positive scale and no zero point."""
    if not isinstance(value, Real) or (term := value.only) is None:
        return None
    if term.scale.ndim or term.scale <= 0 or term.zero or value.offset.any():
        return None
    low, high = (end * float(term.scale) for end in term.ints.span)
    return term if value.low <= low and high <= value.high else None


def as_real(g: Graph, value: Any, sizes: Magnitudes) -> Real:
    if isinstance(value, Floating):
        return mantissas.settled(g, value, math.ldexp(sizes.peak, 16) or math.inf, LONG)
    return reals.as_real(g, value)


def settled(g: Graph, value: Any, sizes: Magnitudes, bits: int = NARROW, most: int = LONG) -> Term:
    """`value` as one tensor under 2^(most + 1), whose scale is a power of two."""
    source = as_real(g, value, sizes)
    term = lone_term(source)
    if term and _exponent_of(term.scale) is not None and _FEW <= term.reach < 2 << most:
        ints = _certified(g, term.ints)
        return term if ints is term.ints else replace(term, ints=ints)
    bound = min(source.bound, max(-source.low, source.high))
    steps = steps_for(max(bound, source.low, -source.high), sizes, bits, most)
    if exponent_for(source.bound, _SUM_BITS) > steps.exponent:
        source = reals.tamed(g, source, steps.ceiling)
        exponent = max(steps.exponent, exponent_for(source.bound, _SUM_BITS))
        steps = Steps(exponent, math.ldexp(1, exponent + most))
    return Term(summed(g, source, steps), 0, np.asarray(math.ldexp(1, steps.exponent)))


def is_rough(site: Site, name: str, value: Any) -> bool:
    """Whether the importer's fixed point may have lost what the layers after it keep."""
    if not isinstance(value, Real) or not value.error:
        return False
    return value.error > _ranked(site, name, 2).small * _MOST_ERROR > 0


def most_bits(site: Site, name: str) -> int:
    return LONG if name in site.roles.streams else NARROW


def operand(site: Site, call: OnnxCall, index: int = 0, most: int = LONG) -> Term:
    """An input of a node, `settled`. Its later readers get it so too, and do not sum it again."""
    name, value = call.node.inputs[index], call.value(index)
    sizes = magnitudes(site, name)
    if is_rough(site, name, value) and not call.careful:
        raise Imprecise("the float operators before it span more than fixed point can hold")
    bits = min(most, NARROW)
    if lone_term(value):
        return settled(site.g, value, sizes, bits, most)
    term = settled(site.g, value, sizes, bits, min(most, most_bits(site, name)))
    if most == LONG and not isinstance(value, np.ndarray):
        site.values[name] = real(term.ints, term.scale)
    return term


def as_rows(site: Site, term: Term) -> Rows:
    """A `settled` term, with the length of its rows if that is known."""
    tensor, exponent = term.ints.laid(site.g), _exponent_of(term.scale)
    assert exponent is not None
    length = site.shared.get(("length", tensor), math.inf) * float(term.scale)
    return fixed.rows(tensor, exponent, term.bound, length)


def as_value(site: Site, x: Rows, low: float = -math.inf) -> Real:
    """`low` bounds the tensor's own elements from below, in place of `-x.peak`."""
    site.shared["length", x.tensor] = math.ldexp(x.length, -x.exponent)
    span = (
        math.floor(math.ldexp(max(low, -x.peak), -x.exponent)),
        math.ceil(math.ldexp(x.peak, -x.exponent)),
    )
    value = real(plain(x.tensor, span), np.ldexp(x.scale, x.exponent))
    return replace(value, offset=x.offset) if x.offset.any() else value
