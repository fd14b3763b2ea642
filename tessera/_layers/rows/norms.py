"""Norms of rows. Their results have a known length, so bounds start afresh at each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.rows import fixed, sums
from tessera._layers.rows.fixed import NARROW, Rows, exponent_for, integers, magnitude
from tessera.ops import Graph, Tensor

MOST_WIDTH = 16384  # NORM-1
_UNIT_BITS = 30  # NORM-4


@dataclass(frozen=True)
class Norm:
    """A layer norm with `center`, and otherwise an RMS norm."""

    gain: Array
    bias: Array
    epsilon: float
    center: bool

    def times(self, factor: Array) -> "Norm":
        return replace(self, gain=self.gain * factor, bias=self.bias * factor)


def unit_length(width: int) -> Norm:
    return Norm(np.full(width, 1 / math.sqrt(width)), np.zeros(width), 0.0, center=False)


def _node(g: Graph, x: Rows, norm: Norm, exponent: int) -> Tensor:
    assert x.is_plain
    epsilon = round(math.ldexp(math.sqrt(norm.epsilon), -x.exponent))
    if epsilon > 2**47:
        raise Unsupported(f"a norm's epsilon of {norm.epsilon} dwarfs its input")
    gain = integers(norm.gain * math.sqrt(x.width), exponent)
    bias = integers(norm.bias, exponent) if norm.bias.any() else None
    return g.norm(x.tensor, gain, bias, center=norm.center, epsilon=epsilon, shift=_UNIT_BITS)


def normalize(g: Graph, x: Rows, norm: Norm, bits: int = NARROW) -> Rows:
    """Plain rows, in so many bits."""
    reach = magnitude(norm.gain) * math.sqrt(x.width)
    peak = reach + magnitude(norm.bias)
    exponent = exponent_for(peak, bits)
    return fixed.rows(_node(g, x, norm, exponent), exponent, peak, reach + sums.length(norm.bias))


def balanced(g: Graph, x: Rows, norm: Norm, factors: Array) -> Rows:
    """For dense layers to read: without the bias, and with each channel divided by its factor."""
    bare = replace(norm, gain=norm.gain / factors, bias=np.zeros(x.width))
    return replace(normalize(g, x, bare), scale=factors, offset=norm.bias)
