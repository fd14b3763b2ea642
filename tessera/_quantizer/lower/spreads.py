"""Norms over axes that the `norm` operator cannot take: open ones, long ones, or not the last.

As that operator does, they shift each group to a known size first. So a loose bound costs nothing.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera._layers import curves, layout
from tessera._layers.movement import reshaped
from tessera._layers.rows.fixed import NARROW
from tessera._layers.sizes import count_of
from tessera._layers.values import Ints, Real, Term, each, is_constant, real
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall
from tessera.ops import Graph

_MOST_BITS = 24  # of a group's largest element, after its shift
_SUM_BITS = 61
_MOST_EPSILON = 1 << 40


def _mean(g: Graph, x: Ints, axes: Sequence[int]) -> Ints:
    count = g.max(count_of(g, math.prod(x.shape[axis] for axis in axes)).tensor, 1)
    mean = g.div(layout.reduce(g, x, "sum", axes).tensor, count, rounding="half_up")
    return x.like(g.clamp(mean, *x.span))


def standardized(g: Graph, term: Term, axes: Sequence[int], epsilon: float, center: bool) -> Real:
    """`term` over the root of its mean square plus `epsilon`, after its mean with `center`."""
    x, reach = term.ints, 2 * term.reach
    count = int(math.prod(x.shape[axis] for axis in axes))
    if center:
        x = each(g, g.sub, x, _mean(g, x, axes), span=(-reach, reach))
    least = min(round(math.sqrt(epsilon) / float(term.scale)), _MOST_EPSILON)
    bits = min(_MOST_BITS, (_SUM_BITS - count.bit_length()) // 2)
    most, peaks = 1 << bits, layout.reduce(g, x.like(g.abs(x.tensor)), "max", axes)
    excess = g.clamp(g.sub(g.bit_length(g.max(peaks.tensor, least)), bits), 0, 62)
    span = -most, most
    small = each(g, g.rescale, x, 1, peaks.like(excess), clamp=span, span=span)
    floor = g.rescale(least, 1, excess, clamp=(0, most))
    squares = small.like(g.abs(g.mul(small.tensor, small.tensor)), (0, most * most))
    variance = g.max(g.add(_mean(g, squares, axes).tensor, g.mul(floor, floor)), 1)
    inverse, pairs = curves.mantissa_curve(
        g, peaks.like(variance, (1, 2 * most * most)), lambda m: 0.5 / np.sqrt(m)
    )
    whole = (count.bit_length() + 1) // 2  # no element is past the root of their count
    span, shift = (-(1 << NARROW - 1), 1 << NARROW - 1), pairs.like(g.add(pairs.tensor, whole))
    result = each(g, g.rescale, small, inverse, shift, clamp=span, span=span)
    return real(result, math.ldexp(1, whole + 1 - NARROW))


def lower(site: Site, call: OnnxCall) -> Any:
    """A transformer's InstanceNormalization or GroupNormalization."""
    g, shape = site.g, call.value().shape
    if not site.roles.has_attention or not all(map(is_constant, call.given[1:])):
        return None
    term, axes = passage.operand(site, call, most=NARROW), range(2, len(shape))
    if call.node.kind == "GroupNormalization":
        groups = call.attr("num_groups")
        split = reshaped(g, term.ints, [shape[0], groups, shape[1] // groups, *shape[2:]])
        term, axes = Term(split, 0, term.scale), range(2, len(shape) + 1)
    normal = reshaped(g, standardized(g, term, axes, call.attr("epsilon", 1e-5), True), shape)
    given = (call.static(index, "scale and bias") for index in (1, 2))
    gain, bias = (
        np.repeat(it, shape[1] // len(it)).reshape(-1, *[1] * (len(shape) - 2)) for it in given
    )
    return call.as_kind("Add", call.as_kind("Mul", normal, gain), bias)
