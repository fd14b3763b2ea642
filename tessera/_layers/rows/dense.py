"""Linear layers, and embeddings, which read the same kind of weights."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows import fixed, matrices, sums
from tessera._layers.rows.fixed import NARROW, WIDE, Rows, checked_shift, exponent_for, magnitude
from tessera._layers.rows.matrices import Matrix
from tessera.ops import Graph, Tensor

# The limits of LINEAR-1.
_QUICK_LIMIT, _COARSE_LIMIT, _FINE_LIMIT = 90, 127, 8191
_LEAST_COARSE_BLOCK = 16  # a smaller rotation leaves one large channel to set the whole row's step
_STREAM_BITS = 20  # of a normalised stream's bound, which is about 2^7 times a usual value
_SPARE_BITS = 4  # left when a stream is made coarser, so that the next layer need not do it again


@dataclass(frozen=True)
class Dense:
    """`weights @ x + bias`. The weights are [N, K], in any type of float."""

    weights: Array
    bias: Array


class Precision(NamedTuple):
    """The weights and the input of a layer each make about half of its error."""

    limit: int
    is_refined: bool  # by a second matrix


QUICK = Precision(_QUICK_LIMIT, False)  # twice the input's noise, and a sixth faster on AVX2
COARSE = Precision(_COARSE_LIMIT, False)
FINE = Precision(_FINE_LIMIT, False)  # leaves the weights' error, at up to twice the time
FULL = Precision(_FINE_LIMIT, True)  # leaves next to none, at twice the size and more time again


@dataclass(frozen=True)
class Product:
    """A quantised layer and its input, whose result has bounds but no exponent yet.

    The matrices have the scale of `x` in their columns, and `bias` what they make of its offset.
    """

    x: Rows
    matrices: Sequence[Matrix]
    bias: Array
    limit: int
    rest_limit: int = _COARSE_LIMIT  # for the matrices after the first

    def terms(self) -> Iterator["_Term"]:
        first, *others = self.matrices
        limit = self.limit if first.block >= _LEAST_COARSE_BLOCK else _FINE_LIMIT
        fitting = max(1, (2**31 - 1) // (matrices.MOST_WEIGHT * first.width))  # LINEAR-5
        yield _Term(self.x, first, self.bias, min(limit, fitting))
        for matrix in others:
            yield _Term(self.x, matrix, np.zeros(len(self.bias)), min(self.rest_limit, fitting))

    @property
    def peak(self) -> float:
        return math.fsum(magnitude(term.peaks) for term in self.terms())


class _Term(NamedTuple):
    """One `linear` node."""

    x: Rows
    matrix: Matrix
    bias: Array
    limit: int

    @property
    def peaks(self) -> Array:
        """By Cauchy and Schwarz, with half a step of LINEAR-4 added to each channel."""
        length = self.x.length * (1.01 + math.sqrt(self.x.width) * 0.51 / self.limit)
        return np.asarray(length * self.matrix.lengths + np.abs(self.bias))

    def emit(
        self, g: Graph, exponent: int, ceiling: float = math.inf, rectified: bool = False
    ) -> Rows:
        """The result saturates at `±ceiling`, and from below at 0 if it is `rectified`."""
        x, matrix, peaks = self.x, self.matrix, np.minimum(self.peaks, ceiling)
        shift = exponent - x.exponent - matrix.exponent + matrix.block.bit_length() - 1
        most = math.ceil(math.ldexp(magnitude(peaks), -exponent))
        tensor = g.linear(
            x.tensor,
            matrix.weights,
            matrix.scales,
            fixed.integers(self.bias, exponent) if self.bias.any() else None,
            block=matrix.block,
            limit=self.limit,
            shift=min(checked_shift(shift, 2**31), 126),  # by then every product rounds to 0
            clamp=(0 if rectified else -most, most),
        )
        return fixed.rows(tensor, exponent, magnitude(peaks), sums.length(peaks))


def prepare(
    g: Graph, x: Rows, layer: Dense, precision: Precision = COARSE, gains: Array | float = 1.0
) -> Product:
    """The layer on `x`, with each result multiplied by its positive gain."""
    bias = (layer.bias + matrices.times(layer.weights, x.offset)) * gains
    refined = len(bias) if precision.is_refined else 0
    quantized = matrices.quantize(g, layer.weights, x.scale, gains, refined=refined)
    return Product(x, quantized, bias, precision.limit)


def emit(g: Graph, layer: Product, exponent: int) -> Rows:
    return reduce(partial(fixed.add, g), [term.emit(g, exponent) for term in layer.terms()])


def together(g: Graph, layers: Sequence[Product], bits: int = NARROW) -> list[Rows]:
    """Results of one input, each as finely as so many bits hold it.

    Nodes that follow each other with one input and one limit quantise it once, so all the first
    matrices go first.
    """
    exponents = [exponent_for(layer.peak, bits) for layer in layers]
    parts = [
        [term.emit(g, exponent) for term, exponent in zip(terms, exponents, strict=True)]
        for terms in zip(*(layer.terms() for layer in layers), strict=True)
    ]
    return [reduce(partial(fixed.add, g), terms) for terms in zip(*parts, strict=True)]


def within(g: Graph, layer: Product, bits: int = NARROW) -> Rows:
    return together(g, [layer], bits)[0]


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
