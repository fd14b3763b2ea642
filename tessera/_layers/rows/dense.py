"""Linear layers, and embeddings, which read the same kind of weights."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows import fixed, matrices, sums
from tessera._layers.rows.fixed import NARROW, WIDE, Rows, checked_shift, exponent_for, magnitude
from tessera._layers.rows.matrices import Matrix
from tessera.ops import Graph, Tensor

# The limits of LINEAR-1. The fine one leaves only the weights' error, at up to twice the cost.
COARSE, FINE = 127, 8191
_LEAST_COARSE_BLOCK = 16  # a smaller rotation leaves one large channel to set the whole row's step
_STREAM_BITS = 20  # of a normalised stream's bound, which is about 2^7 times a usual value
_SPARE_BITS = 4  # left when a stream is made coarser, so that the next layer need not do it again


@dataclass(frozen=True)
class Dense:
    """`weights @ x + bias`. The weights are [N, K], in any type of float."""

    weights: Array
    bias: Array


@dataclass(frozen=True)
class Product:
    """A quantised layer and its input, whose result has bounds but no exponent yet."""

    x: Rows
    matrix: Matrix
    bias: Array
    limit: int

    @property
    def peaks(self) -> Array:
        """By Cauchy and Schwarz, with half a step of LINEAR-4 added to each channel."""
        length = self.x.length * (1.01 + math.sqrt(self.x.width) * 0.51 / self.limit)
        return np.asarray(length * self.matrix.lengths + np.abs(self.bias))

    @property
    def peak(self) -> float:
        return magnitude(self.peaks)


def product(x: Rows, matrix: Matrix, bias: Array, limit: int = COARSE) -> Product:
    """`matrix` has the scale of `x` in its columns, and `bias` what it makes of the offset."""
    if matrix.block < _LEAST_COARSE_BLOCK:
        limit = FINE
    fitting = (2**31 - 1) // (matrices.MOST_WEIGHT * x.width)  # LINEAR-5
    return Product(x, matrix, bias, max(1, min(limit, fitting)))


def prepare(
    g: Graph, x: Rows, layer: Dense, gains: Array | float = 1.0, limit: int = COARSE
) -> Product:
    """The layer on `x`, with each result multiplied by its positive gain."""
    bias = (layer.bias + matrices.times(layer.weights, x.offset)) * gains
    return product(x, matrices.quantize(g, layer.weights, x.scale, gains), bias, limit)


def emit(g: Graph, layer: Product, exponent: int) -> Rows:
    x, matrix = layer.x, layer.matrix
    shift = exponent - x.exponent - matrix.exponent + matrix.block.bit_length() - 1
    most = math.ceil(math.ldexp(layer.peak, -exponent))
    tensor = g.linear(
        x.tensor,
        matrix.weights,
        matrix.scales,
        fixed.integers(layer.bias, exponent) if layer.bias.any() else None,
        block=matrix.block,
        limit=layer.limit,
        shift=min(checked_shift(shift, 2**31), 126),  # by then every product rounds to 0
        clamp=(-most, most),
    )
    return fixed.rows(tensor, exponent, layer.peak, sums.length(layer.peaks))


def within(g: Graph, layer: Product, bits: int = NARROW) -> Rows:
    """The result, as finely as so many bits hold it."""
    return emit(g, layer, exponent_for(layer.peak, bits))


def add_to(g: Graph, stream: Rows, layer: Product) -> Rows:
    """`stream` plus the result.

    A plain stream keeps its exponent while the sum fits a norm. Any other needs a pass in any
    case, and takes one that keeps the sum in int32 if that is precise enough.
    """
    is_plain = stream.is_plain
    layer = replace(layer, bias=layer.bias + stream.offset)
    stream = replace(stream, offset=np.zeros(stream.width))
    peak = stream.whole_peak + layer.peak
    exponent = stream.exponent
    if not is_plain:
        exponent = min(exponent_for(peak, NARROW), exponent_for(stream.whole_peak, _STREAM_BITS))
    if exponent < exponent_for(peak, WIDE):
        exponent = exponent_for(peak, WIDE - _SPARE_BITS)
    result = emit(g, layer, exponent)
    return fixed.add(g, fixed.scaled(g, stream, exponent), result)


def embed(g: Graph, indices: Tensor, matrix: Matrix) -> Rows:
    """Rows of the matrix."""
    tensor = g.embed(
        indices, matrix.weights, matrix.scales, width=matrix.width, block=matrix.block, shift=0
    )
    exponent = matrix.exponent - matrix.block.bit_length() + 1
    return fixed.rows(tensor, exponent, math.ldexp(128 * 65535, matrix.exponent))  # EMBED-2
