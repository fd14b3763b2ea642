"""The sublayers of a transformer, as nodes. Decoders and encoders share them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.rows import attention, balance, dense, matrices, norms, sums
from tessera._layers.rows.activations import activate
from tessera._layers.rows.dense import Dense, Precision, Product
from tessera._layers.rows.fixed import Rows
from tessera._layers.rows.norms import Norm
from tessera.ops import Graph, Tensor
from tessera.text._convert.parts import Attention, FeedForward, Projection, Sublayer, Transformer

# Attends with the queries, keys and values of a run's tokens, each [T, heads, depth].
Attend = Callable[[Attention, Rows, Rows, Rows], Rows]


@dataclass(frozen=True)
class _Reader:
    """A layer that reads the stream, with the likely size of each of its results."""

    layer: Dense
    sizes: Array


def loudnesses(model: Transformer, rarity: int) -> tuple[list[Array], Array]:
    """Of the stream after each sublayer's norm, and after the last norm."""
    strongest, found = np.zeros(model.width), []
    for sublayer in model.sublayers:
        found.append(balance.after_norm(sublayer.norm.gain, strongest, rarity))
        strongest = np.maximum(strongest, balance.written(sublayer.branch.out.weights()))
    return found, balance.after_norm(model.last_norm.gain, strongest, rarity)


def _read(
    g: Graph, x: Rows, norm: Norm, loud: Array, projections: Sequence[Projection]
) -> tuple[Rows, list[_Reader]]:
    """The normalised stream, balanced against all the layers that read it."""
    layers = [projection.read() for projection in projections]
    surveys = [balance.survey(layer.weights, loud) for layer in layers]
    factors = balance.factors(loud, sums.total(np.stack([it.columns for it in surveys])))
    sizes = [np.sqrt(it.rows) * balance.median(np.abs(norm.gain)) for it in surveys]
    readers = [_Reader(*pair) for pair in zip(layers, sizes, strict=True)]
    return norms.balanced(g, x, norm, factors), readers


def _for_each_head(part: Attention, values: Array) -> Array:
    """One number for each channel of the groups, repeated for the heads that share them."""
    return np.repeat(values.reshape(part.groups, -1), part.heads // part.groups, axis=0).ravel()


def _key_factors(part: Attention, q: _Reader, k: _Reader) -> Array:
    """What balances the keys against the queries, which each keep 15 bits of a head's length.

    Qwen's have biases and gains in the hundreds. Two channels that rotate together share a factor.
    """
    if part.head_norms:
        groups, (queries, keys) = 1, (it.gain * it.gain for it in part.head_norms)
    else:
        groups = part.groups
        queries, keys = (it.sizes * it.sizes + it.layer.bias * it.layer.bias for it in (q, k))
    depth = len(keys) // groups
    pairs = depth if depth % 2 else depth // 2
    by_pair = (sums.total(it.reshape(groups, -1, pairs).swapaxes(0, 1)) for it in (keys, queries))
    factors = balance.between(*(it.ravel() for it in by_pair))
    return np.tile(factors.reshape(groups, pairs), depth // pairs).ravel()


def _value_factors(part: Attention, v: _Reader, out: Dense) -> Array:
    """What balances the values against the output layer."""
    loud = balance.loudness(v.sizes)
    columns = balance.survey(out.weights, _for_each_head(part, loud)).columns
    by_group = columns.reshape(part.groups, part.heads // part.groups, -1)
    return balance.factors(loud, sums.total(by_group.swapaxes(0, 1)).ravel())


@dataclass(frozen=True)
class Stack:
    """How a model's sublayers are built. With `keeps_norms`, a branch adds to its normed input."""

    g: Graph
    attend: Attend
    precision: Precision
    keeps_norms: bool

    def run(
        self,
        stream: Rows,
        sublayers: Sequence[Sublayer],
        louds: Sequence[Array],
        advance: Callable[[], object],
    ) -> Rows:
        for sublayer, loud in zip(sublayers, louds, strict=True):
            try:
                with self.g.scope(sublayer.name):
                    stream = self._sublayer(stream, sublayer, loud)
            except Unsupported as error:
                raise Unsupported(f"in {sublayer.name}, {error}") from None
            advance()
        return stream

    def _sublayer(self, stream: Rows, sublayer: Sublayer, loud: Array) -> Rows:
        part = sublayer.branch
        x, readers = _read(self.g, stream, sublayer.norm, loud, part.inward)
        if isinstance(part, Attention):
            result = self._attention(x, readers, part)
        else:
            result = self._feed_forward(x, readers, part)
        return dense.add_to(self.g, x if self.keeps_norms else stream, result)

    def _prepare(self, x: Rows, layer: Dense, gains: Array | float = 1.0) -> Product:
        return dense.prepare(self.g, x, layer, self.precision, gains)

    def _attention(self, x: Rows, readers: list[_Reader], part: Attention) -> Product:
        g, (q, k, v), out = self.g, readers, part.out.read()
        key_factors, value_factors = _key_factors(part, q, k), _value_factors(part, v, out)
        query_gains = key_factors * (part.factor * attention.LOG2_E)
        values = self._prepare(x, v.layer, 1 / value_factors)
        products = (
            self._prepare(x, q.layer, 1 if part.head_norms else _for_each_head(part, query_gains)),
            self._prepare(x, k.layer, 1 if part.head_norms else 1 / key_factors),
            replace(values, bias=np.zeros(len(values.bias))),  # a mean of values has their bias too
        )
        flat = dense.together(g, products, attention.BITS)
        counts = part.heads, part.groups, part.groups
        queries, keys, bare = (attention.heads(g, *pair) for pair in zip(flat, counts, strict=True))
        if part.head_norms:
            query_norm, key_norm = part.head_norms
            queries = norms.normalize(g, queries, query_norm.times(query_gains), attention.BITS)
            keys = norms.normalize(g, keys, key_norm.times(1 / key_factors), attention.BITS)
        mixed = replace(
            self.attend(part, queries, keys, bare),
            scale=_for_each_head(part, value_factors),
            offset=_for_each_head(part, values.bias * value_factors),
        )
        return self._prepare(mixed, out)

    def _feed_forward(self, x: Rows, readers: list[_Reader], part: FeedForward) -> Product:
        g, out, first = self.g, part.out.read(), self._prepare(x, readers[0].layer)
        if part.up is None:
            return self._prepare(activate(g, dense.within(g, first), part.activation), out)
        loud = balance.loudness(readers[0].sizes * readers[1].sizes)
        factors = balance.factors(loud, balance.survey(out.weights, loud).columns)
        gate, up = dense.together(g, [first, self._prepare(x, readers[1].layer, 1 / factors)])
        return self._prepare(activate(g, gate, part.activation, replace(up, scale=factors)), out)


def embed(g: Graph, ids: Tensor, table: Array) -> Rows:
    """Rows of a table that nothing else reads. Its mean row is kept exactly."""
    common = matrices.mean_row(table)
    (matrix,) = matrices.quantize(g, table, np.ones(len(common)), common=common)
    return replace(dense.embed(g, ids, matrix), offset=common)
