"""A float matrix as the rotated 8-bit weights of LINEAR-1."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows.fixed import magnitude
from tessera._layers.rows.sums import total
from tessera.ops import Graph, Tensor, pack_weights

MOST_WEIGHT = 127
ROUNDING = 0.0075  # the usual error of a rotated row at 8 bits, over its root mean square
_MOST_BLOCK = 256
_MOST_SCALE = 65535
_REST_BITS = 7  # that a second matrix adds to the first
_TILE_ROWS = 128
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


@dataclass(frozen=True)
class Rounded:
    """A `Matrix` that is in no graph yet."""

    weights: Array
    scales: Array
    exponent: int
    width: int
    lengths: Array

    def stored(self, g: Graph) -> Matrix:
        constants = g.constant(self.weights), g.constant(self.scales)
        return Matrix(*constants, self.exponent, self.width, self.lengths)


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


def _hadamard(tile: Array, spare: Array, block: int) -> Array:
    """Each block of the first axis times the Hadamard matrix. It overwrites both arrays."""
    for stage in range(block.bit_length() - 1):
        shape = -1, 2, tile.shape[1] << stage
        pairs, results = tile.reshape(shape), spare.reshape(shape)
        np.add(pairs[:, 0], pairs[:, 1], results[:, 0])
        np.subtract(pairs[:, 0], pairs[:, 1], results[:, 1])
        tile, spare = spare, tile
    return tile


def _rotated(
    weights: Array, columns: Array, common: Array | None
) -> Iterator[tuple[slice, slice, Array]]:
    """Tiles of rows and channels, as [channels, rows]. Each lasts until the next is asked for.

    A tile has one size whatever the matrix, so that the time for each weight is the same.
    """
    height, width = weights.shape
    signed, buffers = columns * _signs(width), np.empty((2, _TILE_ROWS * _MOST_BLOCK))
    for top, left in itertools.product(range(0, height, _TILE_ROWS), range(0, width, _MOST_BLOCK)):
        run, channels = slice(top, top + _TILE_ROWS), slice(left, left + _MOST_BLOCK)
        part = np.ascontiguousarray(weights[run, channels]).T
        tile, spare = (buffer[: part.size].reshape(part.shape) for buffer in buffers)
        tile[...] = part
        if common is not None:
            tile -= common[channels, None]
        tile *= signed[channels, None]
        yield run, channels, _hadamard(tile, spare, block_of(width))


def rounded(
    weights: Array,
    columns: Array,
    gains: Array | float = 1.0,
    common: Array | None = None,
    refined: int = 0,
) -> list[Rounded]:
    """`(weights - common) * columns`, with row n then multiplied by the positive `gains[n]`.

    If so many first rows are `refined`, a second matrix holds what rounding left of those.
    """
    height, width = weights.shape
    gains, peaks = np.broadcast_to(gains, height), np.zeros(height)
    # A row's scale is rounded up to 16 bits of the largest, so that must be known first.
    for run, _, tile in _rotated(weights, columns, common):
        peaks[run] = np.maximum(peaks[run], np.abs(tile, tile).max(axis=0))
    scales = peaks * gains / MOST_WEIGHT
    exponent = math.frexp(max(magnitude(scales), _LEAST_SCALE) / _MOST_SCALE)[1]
    scales = np.maximum(np.ceil(np.ldexp(scales, -exponent)), 1)
    steps = np.ldexp(scales, exponent)
    digits, rest = np.empty((height, width), np.int8), np.empty((refined, width), np.int8)
    for run, channels, tile in _rotated(weights, columns, common):
        tile *= gains[run] / steps[run]
        if count := len(rest[run]):
            left = tile[:, :count] - np.rint(tile[:, :count])
            rest[run, channels] = np.rint(left * (1 << _REST_BITS)).astype(np.int8).T
        digits[run, channels] = np.rint(tile, tile).astype(np.int8).T
    first = _packed(digits, scales, exponent)
    return [first, _packed(rest, scales[:refined], exponent - _REST_BITS)] if refined else [first]


def _packed(digits: Array, scales: Array, exponent: int) -> Rounded:
    width = digits.shape[1]
    squares = np.einsum("nk,nk->n", digits, digits, dtype=np.int64)
    lengths = np.sqrt(squares / block_of(width)) * np.ldexp(scales, exponent)
    return Rounded(pack_weights(digits), scales.astype(np.uint16), exponent, width, lengths)


def quantize(
    g: Graph,
    weights: Array,
    columns: Array,
    gains: Array | float = 1.0,
    common: Array | None = None,
    refined: int = 0,
) -> list[Matrix]:
    """The `rounded` matrices, as constants of the graph."""
    return [it.stored(g) for it in rounded(weights, columns, gains, common, refined)]
