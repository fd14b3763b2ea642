"""Smooth functions of wide integers, by a table and a straight line between its entries."""

import math
from collections.abc import Callable

import numpy as np

from tessera._arrays import Array
from tessera._layers import layout
from tessera._layers.values import Ints, Real, Shares, each, real
from tessera.ops import Graph, Tensor

ONE = 1 << 30
ROOT_ERROR = 2.0**-20  # relative, of `mantissa_curve` for 1/x and the two square roots


def polyline(
    g: Graph, x: Tensor, span: tuple[int, int], bits: int, function: Callable[[Array], Array]
) -> Tensor:
    """`function(x)`, which is at most 2^30, from its values at every multiple of `2^bits`."""
    first, last = span[0] >> bits, span[1] >> bits
    knots = np.arange(first, last + 2, dtype=np.float64) * 2**bits
    heights = np.rint(function(knots)).astype(np.int32)
    segment = g.rescale(x, 1, bits, rounding="floor", clamp=(first, last))
    rise = g.rescale(g.table(segment, np.diff(heights), first), g.bit_and(x, (1 << bits) - 1), bits)
    total = g.add(g.table(segment, heights[:-1], first), rise)
    return g.clamp(total, int(heights.min()), int(heights.max()))


def mantissa_curve(g: Graph, x: Ints, function: Callable[[Array], Array]) -> tuple[Ints, Ints]:
    """For `x = m * 4^n >= 1` with `m` in [1/4, 1): `function(m) * 2^30`, and `n`."""
    most = (x.span[1].bit_length() + 1) // 2
    least = (max(x.span[0], 1).bit_length() + 1) // 2
    pairs = g.rescale(g.bit_length(x.tensor), 1, 1, clamp=(least, max(least, most)))
    bits, tensor = g.mul(pairs, 2), x.tensor
    if most > 15:
        tensor = g.rescale(tensor, 1, g.clamp(g.sub(bits, 30), 0, 62), clamp=(0, ONE))
        bits = g.min(bits, 30)
    span = ONE // 4, ONE
    mantissa = g.rescale(tensor, ONE, bits, clamp=span)
    curve = polyline(g, mantissa, span, 18, lambda m: function(m / ONE) * ONE)
    return x.like(curve, (0, ONE)), x.like(pairs, (least, max(least, most)))


def divided(g: Graph, shares: Shares) -> Real:
    """A softmax in fixed point. Rows of up to 256 sum within int32."""
    count = int(shares.shape[shares.axis])
    drop = count.bit_length() if count <= 256 else 0
    weights = shares.weights
    coarse = weights.like(g.rescale(weights.tensor, 1, drop), (0, ONE >> drop)) if drop else weights
    total = layout.reduce(g, coarse, "sum", [shares.axis])
    total = total.like(total.tensor, (ONE >> drop, max(total.span[1], ONE >> drop)))
    inverse, pairs = mantissa_curve(g, total, lambda m: 0.25 / m)
    shift = pairs.like(g.add(g.mul(pairs.tensor, 2), drop - 2))
    result = each(g, g.rescale, weights, inverse, shift, clamp=(0, ONE), span=(0, ONE))
    return real(result, 1 / ONE, 0, shares.error + ROOT_ERROR + math.ldexp(count, drop - 31) / 16)
