"""The sublayers of a transformer, as nodes. Decoders and encoders share them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.rows import attention, balance, dense, matrices, norms, sums
from tessera._layers.rows.activations import activate
from tessera._layers.rows.dense import Dense, Product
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


def loudnesses(model: Transformer) -> list[Array]:
    """Of the stream after each sublayer's norm, and after the last norm."""
    strongest, found = np.zeros(model.width), []
    for sublayer in model.sublayers:
        found.append(balance.after_norm(sublayer.norm.gain, strongest))
        strongest = np.maximum(strongest, balance.written(sublayer.branch.out.weights()))
    return [*found, balance.after_norm(model.last_norm.gain, strongest)]


def _read(
    g: Graph, x: Rows, norm: Norm, loud: Array, projections: Sequence[Projection]
) -> tuple[Rows, list[_Reader]]:
    """The normalised stream, balanced against all the layers that read it."""
    layers = [projection.read() for projection in projections]
    surveys = [balance.survey(layer.weights, loud) for layer in layers]
    factors = balance.factors(loud, sums.total(np.stack([it.columns for it in surveys])))
    readers = [_Reader(layer, np.sqrt(it.rows)) for layer, it in zip(layers, surveys, strict=True)]
    return norms.balanced(g, x, norm, factors), readers


def _attention(
    g: Graph, x: Rows, readers: list[_Reader], part: Attention, attend: Attend
) -> Product:
    (q, k, v), out = readers, part.out.read()

    def for_each_head(values: Array) -> Array:
        return attention.for_each_head(values, part.groups, part.heads)

    loud = balance.loudness(v.sizes)
    survey = balance.survey(out.weights, for_each_head(loud))
    by_group = survey.columns.reshape(part.groups, part.heads // part.groups, -1)
    factors = balance.factors(loud, sums.total(by_group.swapaxes(0, 1)).ravel())

    gain = part.factor * attention.LOG2_E
    values = dense.prepare(g, x, v.layer, gains=1 / factors)
    products = (
        dense.prepare(g, x, q.layer, gains=1.0 if part.head_norms else gain),
        dense.prepare(g, x, k.layer),
        replace(values, bias=np.zeros(len(factors))),  # a mean of the values has their bias too
    )
    # Layers that follow each other on one input quantise it once.
    flat = [dense.within(g, product, attention.BITS) for product in products]
    counts = part.heads, part.groups, part.groups
    queries, keys, bare = (attention.heads(g, *pair) for pair in zip(flat, counts, strict=True))
    if part.head_norms:
        queries = norms.normalize(g, queries, part.head_norms[0].times(gain), attention.BITS)
        keys = norms.normalize(g, keys, part.head_norms[1], attention.BITS)
    mixed = attend(part, queries, keys, bare)
    mixed = replace(
        mixed, scale=for_each_head(factors), offset=for_each_head(values.bias * factors)
    )
    return dense.prepare(g, mixed, out)


def _feed_forward(g: Graph, x: Rows, readers: list[_Reader], part: FeedForward) -> Product:
    down, first = part.out.read(), dense.prepare(g, x, readers[0].layer)
    if part.up is None:
        inner = activate(g, dense.within(g, first), part.activation)
    else:
        loud = balance.loudness(readers[0].sizes * readers[1].sizes)
        survey = balance.survey(down.weights, loud)
        factors = balance.factors(loud, survey.columns)
        second = dense.prepare(g, x, readers[1].layer, gains=1 / factors)
        gate, up = dense.within(g, first), dense.within(g, second)
        inner = activate(g, gate, part.activation, replace(up, scale=factors))
    return dense.prepare(g, inner, down)


def run(
    g: Graph,
    stream: Rows,
    sublayers: Sequence[Sublayer],
    louds: Sequence[Array],
    attend: Attend,
    *,
    keeps_norms: bool,
    advance: Callable[[], object],
) -> Rows:
    """With `keeps_norms`, a branch adds to the normalised stream, as in an encoder."""
    for sublayer, loud in zip(sublayers, louds, strict=False):
        part = sublayer.branch
        try:
            with g.scope(sublayer.name):
                if isinstance(part, Attention):
                    x, readers = _read(g, stream, sublayer.norm, loud, [part.q, part.k, part.v])
                    result = _attention(g, x, readers, part, attend)
                else:
                    inward = [part.first] if part.up is None else [part.first, part.up]
                    x, readers = _read(g, stream, sublayer.norm, loud, inward)
                    result = _feed_forward(g, x, readers, part)
                stream = dense.add_to(g, x if keeps_norms else stream, result)
        except Unsupported as error:
            raise Unsupported(f"in {sublayer.name}, {error}") from None
        advance()
    return stream


def embed(g: Graph, ids: Tensor, table: Array) -> Rows:
    """Rows of a table that nothing else reads. Its mean row is kept exactly."""
    common = matrices.mean_row(table)
    (matrix,) = matrices.quantize(g, table, np.ones(len(common)), common=common)
    return replace(dense.embed(g, ids, matrix), offset=common)
