"""Attention over spans of keys, and rotary positions."""

import math

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.rows import fixed
from tessera._layers.rows.fixed import Rows, checked_shift
from tessera.ops import Graph, Tensor

MOST_DEPTH, MOST_KEYS = 512, 1 << 22  # ATTEND-1
BITS = 24  # of queries, keys and values. A rotation doubles their range, and ATTEND-1 allows 26
LOG2_E = 1.4426950408889634  # scores count in bits, so this belongs in the scale of the queries
_SCORE_EXPONENT = -12
_MOST_BIAS = 2**20
_TABLE_BITS = 30


def heads(g: Graph, x: Rows, count: int) -> Rows:
    """Plain rows [T, H * D] as [T, H, D]."""
    assert x.is_plain
    tensor = g.reshape(x.tensor, (x.tensor.shape[0], count, x.width // count))
    return fixed.rows(tensor, x.exponent, x.peak, x.length)


def cos_and_sin(turns: Array) -> Array:
    """By their series, to 1e-12. The result has a new axis of 2 before the last."""
    angle = (turns - np.rint(turns)) * (2 * math.pi)
    square, cos, sin = angle * angle, np.ones_like(angle), np.ones_like(angle)
    for n in range(24, 0, -2):
        cos = 1 - cos * square / (n * (n - 1))
        sin = 1 - sin * square / (n * (n + 1))
    return np.stack([cos, sin * angle], axis=-2)


def rotary_table(g: Graph, frequencies: Array, positions: int) -> Tensor:
    """The table of ROTARY-1, for frequencies in radians a position."""
    table = np.empty((positions, 2, len(frequencies)), np.int32)
    for start in range(0, positions, 256):
        places = np.arange(start, min(start + 256, positions), dtype=np.float64)
        turns = places[:, None] * (frequencies / (2 * math.pi))
        table[start : start + 256] = fixed.integers(cos_and_sin(turns), -_TABLE_BITS)
    return g.constant(table)


def rotate(g: Graph, x: Rows, table: Tensor, positions: Tensor) -> Rows:
    tensor = g.rotary(x.tensor, table, positions, shift=_TABLE_BITS)
    return fixed.rows(tensor, x.exponent, 2 * x.peak, x.length)


def distance_bias(g: Graph, bias: Array) -> Tensor:
    """The bias of ATTEND-4, from one in the units of a softmax's input."""
    scores = bias * LOG2_E
    if math.ldexp(fixed.magnitude(scores), -_SCORE_EXPONENT) > _MOST_BIAS:
        raise Unsupported(f"an attention bias of {fixed.magnitude(bias):.3g} is past 177")
    return g.constant(fixed.integers(scores, _SCORE_EXPONENT))


def attend(
    g: Graph, q: Rows, k: Rows, v: Rows, span: tuple[Tensor, Tensor], bias: Tensor | None = None
) -> Rows:
    """The heads side by side, as [T, H * E]. `q . k` is a score in bits."""
    shift = checked_shift(_SCORE_EXPONENT - q.exponent - k.exponent)
    tensor = g.attention(q.tensor, k.tensor, v.tensor, *span, bias, shift=shift)
    tokens, count, depth = tensor.shape
    # ATTEND-6 rounds each weight of a block, so they may sum to a little more than 1.
    return fixed.rows(g.reshape(tensor, (tokens, count * depth)), v.exponent, v.peak * 1.01)
