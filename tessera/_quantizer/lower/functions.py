"""Functions of a wide tensor, which the importer has only as tables of a narrow one."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers import curves, floating, reals
from tessera._layers.rows.attention import cos_and_sin
from tessera._layers.values import RANGES, Ints, Real, Term, is_constant, is_integer, real, storage
from tessera._quantizer.lower import masks, passage
from tessera._quantizer.lower.passage import Magnitudes, Steps
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, type_name
from tessera.ops import Graph

_TURN_BITS = 24
_SEGMENT_BITS = 12  # so a turn has 4,096 straight pieces, which are true to 3e-7
_MOST_TURNS = 2.0**36
_FRACTION = 24  # bits, of what is made whole
_MOST_WHOLE = 2.0**31
_SLACK = 1 << 6  # steps within which a number counts as whole, since 6 * (1 / 3) must floor to 2
_OWN_POWERS = (-0.5, 0.5, 1, 2, 3, 4)  # that the importer takes


def _is_wide(value: Any) -> bool:
    return not (is_constant(value) or is_integer(value) or reals.listed(value))


def wave(site: Site, call: OnnxCall) -> Real | None:
    """Sin and Cos, as rotary and sinusoidal positions have them."""
    g, value = site.g, call.value()
    if is_constant(value):
        return None
    turns = reals.scaled(g, passage.as_real(g, value, Magnitudes()), 1 / (2 * math.pi))
    if turns.bound > _MOST_TURNS:
        return None
    angle = passage.summed(g, turns, Steps(-_TURN_BITS, _MOST_TURNS))
    span, row = (0, (1 << _TURN_BITS) - 1), int(call.node.kind == "Sin")

    def curve(steps: Array) -> Array:
        return np.asarray(cos_and_sin(steps / (1 << _TURN_BITS))[row] * curves.ONE)

    line = curves.polyline(g, g.bit_and(angle.tensor, span[1]), span, _SEGMENT_BITS, curve)
    return real(angle.like(line, (-curves.ONE, curves.ONE)), 1 / curves.ONE)


def logarithm_of(g: Graph, steps: Ints, reach: int, step: float) -> Real:
    """Of `steps * step`. Anything below one step counts as one step."""
    span = 1, max(reach, 1)
    positive = steps.like(g.clamp(steps.tensor, *span), span)
    mantissa, pairs = curves.mantissa_curve(g, positive, lambda m: -FLOAT64.log(m) / 2)
    ln4, offset = FLOAT64.log(np.array([4.0, step]))
    terms = Term(pairs, 0, np.asarray(ln4)), Term(mantissa, 0, np.asarray(-2 / curves.ONE))
    return Real(steps.shape, terms, np.asarray(offset))


def _logarithm(site: Site, call: OnnxCall) -> Real:
    sizes = passage.magnitudes(site, call.node.inputs[0])
    x = passage.settled(site.g, call.value(), sizes, passage.LONG)
    return logarithm_of(site.g, x.ints, x.reach, float(x.scale))


def logarithm(site: Site, call: OnnxCall) -> Real | None:
    """In a mask, that of 0 leaves a key out."""
    if not _is_wide(call.value()):
        return None
    result = _logarithm(site, call)
    if call.node.place not in site.roles.masks:
        return result
    is_zero = call.as_kind("LessOrEqual", call.value(), np.zeros((), np.float32))
    return reals.add(site.g, result, real(is_zero, -masks.SHALLOW))


def power(site: Site, call: OnnxCall) -> Any:
    """With a fractional exponent, whose base is not negative."""
    exponent = call.value(1)
    if not _is_wide(call.value()) or not isinstance(exponent, np.ndarray) or exponent.ndim:
        return None
    if exponent.item() in _OWN_POWERS or not exponent.item() % 1:
        return None
    product = reals.scaled(site.g, _logarithm(site, call), exponent)
    return replace(call, careful=True).as_kind("Exp", product)


def softsign(site: Site, call: OnnxCall) -> Any:
    g, x = site.g, call.value()
    if not _is_wide(x):
        return None
    below = floating.add(g, floating.magnitude(g, x), np.ones((), np.float32))
    return reals.clip(g, floating.divide(g, x, below), -1, 1)


def whole(site: Site, call: OnnxCall) -> Any:
    """Floor, Ceil, Round, and a Cast to integers, which saturates."""
    g, kind, value = site.g, call.node.kind, call.value()
    to = call.node.attributes.get("to")
    dtype = type_name(to) if isinstance(to, int) else ""
    is_to_integers = dtype in RANGES and dtype != "bool" and storage(dtype) == dtype
    if not _is_wide(value) or (kind == "Cast" and not is_to_integers):
        return None
    source = reals.tamed(g, passage.as_real(g, value, Magnitudes(peak=1 << 15)), _MOST_WHOLE)
    x = passage.summed(g, source, Steps(-_FRACTION, _MOST_WHOLE))
    up = (1 << _FRACTION) - 1 - _SLACK
    nudge = {"Floor": _SLACK, "Ceil": up, "Round": 0}.get(kind)
    nudged = g.add(x.tensor, g.select(g.less(x.tensor, 0), up, _SLACK) if nudge is None else nudge)
    least, most = RANGES[dtype or "int64"]
    ends = (x.span[0] >> _FRACTION) - 1, (x.span[1] >> _FRACTION) + 2
    low, high = (min(max(end, least), most) for end in ends)
    rounding = "half_even" if kind == "Round" else "floor"
    tensor = g.rescale(
        nudged, 1, _FRACTION, rounding=rounding, clamp=(low, high), dtype=dtype or None
    )
    result = x.like(tensor, (low, high))
    return result if call.attr("to") else real(result, 1)
