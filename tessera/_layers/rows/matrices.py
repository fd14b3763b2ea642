"""A float matrix as the rotated 8-bit weights of LINEAR-1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows.fixed import magnitude
from tessera._layers.rows.sums import total
from tessera.ops import Graph, Tensor, pack_weights

MOST_WEIGHT = 127
_MOST_BLOCK = 256
_MOST_SCALE = 65535
_SLAB = 1 << 16  # elements that are worked on at once, which stay in cache
_LEAST_SCALE = 2.0**-40  # of a matrix, so that one of zeros has an exponent that shifts can reach


@dataclass(frozen=True)
class Matrix:
    """Row n, rotated, is `weights[n] * scales[n] * 2^exponent`. `lengths` are the rows' own."""

    weights: Tensor
    scales: Tensor
    exponent: int
    width: int
    lengths: Array

    @property
    def block(self) -> int:
        return block_of(self.width)


def block_of(width: int) -> int:
    """The most channels that can be rotated together."""
    return min(width & -width, _MOST_BLOCK)


def slabs(weights: Array) -> Iterator[tuple[slice, Array]]:
    """Runs of rows, each as a float64 copy of shape [K, rows]. Sums along K are then vectors."""
    count = max(16, _SLAB // weights.shape[1])
    for start in range(0, len(weights), count):
        run = slice(start, start + count)
        yield run, weights[run].T.astype(np.float64, order="C")


def times(weights: Array, vector: Array) -> Array:
    """The product of a matrix and a vector."""
    if not vector.any():
        return np.zeros(len(weights))
    return np.concatenate([total(slab * vector[:, None]) for _, slab in slabs(weights)])


def mean_row(weights: Array) -> Array:
    return total(np.stack([total(slab.T) for _, slab in slabs(weights)])) / len(weights)


def _signs(width: int) -> Array:
    """The Rudin-Shapiro signs of LINEAR-3."""
    block = block_of(width)
    signs = [-1.0 if (j & (j >> 1)).bit_count() % 2 else 1.0 for j in range(block)]
    return np.tile(signs, width // block)


def _hadamard(slab: Array) -> Array:
    """Each block of the first axis times the Hadamard matrix. It overwrites `slab`."""
    other = np.empty_like(slab)
    for stage in range(block_of(len(slab)).bit_length() - 1):
        shape = -1, 2, slab.shape[1] << stage
        pairs, results = slab.reshape(shape), other.reshape(shape)
        np.add(pairs[:, 0], pairs[:, 1], results[:, 0])
        np.subtract(pairs[:, 0], pairs[:, 1], results[:, 1])
        slab, other = other, slab
    return slab


def quantize(
    g: Graph,
    weights: Array,
    columns: Array,
    gains: Array | float = 1.0,
    common: Array | None = None,
) -> Matrix:
    """`(weights - common) * columns`, with row n then multiplied by the positive `gains[n]`."""
    count, width = weights.shape
    gains, signed = np.broadcast_to(gains, count), (columns * _signs(width))[:, None]
    digits, scales = np.empty((count, width), np.int8), np.empty(count)
    squares = np.empty(count, np.int64)
    # A row's scale is rounded up to 16 bits of the largest, so that must be known first.
    for run, slab in slabs(weights):
        scales[run] = np.abs(_rotated(slab, common, signed)).max(axis=0) * gains[run] / MOST_WEIGHT
    exponent = math.frexp(max(magnitude(scales), _LEAST_SCALE) / _MOST_SCALE)[1]
    scales = np.maximum(np.ceil(np.ldexp(scales, -exponent)), 1)
    steps = np.ldexp(scales, exponent)
    for run, slab in slabs(weights):
        slab = _rotated(slab, common, signed)
        slab *= gains[run] / steps[run]
        whole = np.rint(slab, slab).astype(np.int16)
        digits[run] = whole.T
        squares[run] = (whole * whole).sum(axis=0, dtype=np.int64)
    lengths = np.sqrt(squares / block_of(width)) * steps
    packed, scales = pack_weights(digits), scales.astype(np.uint16)
    return Matrix(g.constant(packed), g.constant(scales), exponent, width, lengths)


def _rotated(slab: Array, common: Array | None, signed: Array) -> Array:
    if common is not None:
        slab -= common[:, None]
    slab *= signed
    return _hadamard(slab)
