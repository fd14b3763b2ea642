"""A tensor of rows in fixed point, with bounds that hold for every input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera.ops import Graph, Tensor

NARROW = 30  # the bits of a bound that leave room for rounding in int32
WIDE = 46  # and in the operand of a norm (NORM-1)
_FINEST = -36  # the least exponent, so that a tensor of zeros has one too
_ROUNDING = 1 + 2.0**-10  # more than the operators' roundings can add to a bound


@dataclass(frozen=True)
class Rows:
    """Channel c stands for `tensor[..., c] * 2^exponent * scale[c] + offset[c]`.

    A dense layer takes the scale and the offset into its weights, so there they cost nothing.
    `peak` bounds an element of `tensor * 2^exponent`, and `length` a row's L2 length.
    """

    tensor: Tensor
    exponent: int
    peak: float
    length: float
    scale: Array
    offset: Array

    @property
    def width(self) -> int:
        return len(self.scale)

    @property
    def is_plain(self) -> bool:
        return bool((self.scale == 1).all() and not self.offset.any())

    @property
    def whole_peak(self) -> float:
        """The bound of an element with its scale and its offset."""
        return self.peak * magnitude(self.scale) + magnitude(self.offset)


def rows(tensor: Tensor, exponent: int, peak: float, length: float = math.inf) -> Rows:
    """Plain rows. The bounds are those of the real values, and are widened for their rounding."""
    width, step = tensor.shape[-1], math.ldexp(1, exponent)
    root = math.sqrt(width)
    length = min(length, peak * root) * _ROUNDING + step * root
    return Rows(tensor, exponent, peak * _ROUNDING + step, length, np.ones(width), np.zeros(width))


def magnitude(values: Array) -> float:
    return float(np.abs(values).max())


def exponent_for(peak: float, bits: int) -> int:
    """The least exponent at which values up to `peak`, rounded, stay below 2^bits."""
    return max(math.frexp(peak * _ROUNDING * _ROUNDING)[1] - bits, _FINEST) if peak else _FINEST


def integers(values: Array, exponent: int) -> Array:
    """`values` in steps of 2^exponent, as int32 if they fit."""
    steps = np.rint(np.ldexp(values, -exponent))
    return np.asarray(steps, np.int32 if magnitude(steps) < 2**31 else np.int64)


def checked_shift(shift: int, most: int = 62) -> int:
    if not 0 <= shift <= most:
        raise Unsupported("its values are too far apart in size for fixed point")
    return shift


def scaled(g: Graph, x: Rows, exponent: int) -> Rows:
    """`x` at this exponent, with its scale applied. Its offset is still to be added."""
    if (x.scale == 1).all() and exponent == x.exponent:
        return x
    gain = magnitude(x.scale)
    if (x.scale == 1).all():
        precision = min(0, exponent - x.exponent)
    else:
        room = min(NARROW, 61 - math.frexp(x.peak)[1] + x.exponent)
        precision = min(exponent_for(gain, room), exponent - x.exponent)
    shift = checked_shift(exponent - x.exponent - precision)
    tensor = g.rescale(x.tensor, integers(x.scale, precision), shift)
    return replace(rows(tensor, exponent, x.peak * gain, x.length * gain), offset=x.offset)


def plain(g: Graph, x: Rows, exponent: int) -> Rows:
    """`x` at this exponent, with its scale and its offset applied."""
    x = scaled(g, x, exponent)
    if x.is_plain:
        return x
    return rows(g.add(x.tensor, integers(x.offset, exponent)), exponent, x.whole_peak)


def add(g: Graph, a: Rows, b: Rows) -> Rows:
    """The sum of plain rows of one exponent."""
    assert a.is_plain and b.is_plain and a.exponent == b.exponent
    return rows(g.add(a.tensor, b.tensor), a.exponent, a.peak + b.peak, a.length + b.length)


def add_row(g: Graph, x: Rows, table: Array, indices: Tensor, bits: int) -> Rows:
    """`x + table[indices]`, in so many bits."""
    table = table.astype(np.float64) + x.offset
    x = replace(x, offset=np.zeros(x.width))
    exponent = exponent_for(x.whole_peak + magnitude(table), bits)
    chosen = rows(g.gather(integers(table, exponent), indices), exponent, magnitude(table))
    return add(g, scaled(g, x, exponent), chosen)


def concat(g: Graph, parts: Sequence[Rows]) -> Rows:
    """Rows side by side."""
    exponent = max(part.exponent for part in parts)
    parts = [plain(g, part, exponent) for part in parts]
    if len(parts) == 1:
        return parts[0]
    joined = g.concat([part.tensor for part in parts], -1)
    return rows(joined, exponent, max(part.peak for part in parts))
