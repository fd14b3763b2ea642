"""The graph of an encoder: texts laid end to end in, and one vector for each out."""

import math
from collections.abc import Callable

from tessera._layers.rows import attention, dense, fixed, norms
from tessera._layers.rows.fixed import Rows
from tessera.ops import Graph, Tensor
from tessera.text._convert import pooling, stack
from tessera.text._convert.modules import Pipeline
from tessera.text._convert.parts import Attention, EncoderParts

_RUN, _TEXTS = 2048, 256  # the most tokens of one run, unless a text is longer, and the most texts
_MOST_SHALLOW = 12  # sublayers
_RARITY = 12  # of loud channels. A special token may have nearly all its length in one


def _precision(model: EncoderParts) -> dense.Precision:
    """A short text's vector is a small difference of large ones, so 8-bit inputs turn it too far.

    A deep encoder magnifies the noise of 8-bit weights as much, in the odd token.
    """
    return dense.FINE if len(model.sublayers) <= _MOST_SHALLOW else dense.FULL


def _after_padding(g: Graph, ids: Tensor, positions: Tensor, first: Tensor, padding: int) -> Tensor:
    """RoBERTa's positions, which pass over a padding token even if the text itself spells one."""
    counts = g.select(g.equal(ids, padding), 0, 1, dtype="int32")
    so_far = g.reduce_spans(counts, first, g.add(g.add(first, positions), 1), kind="sum")
    return g.add(g.mul(so_far, counts), padding)


def build(
    g: Graph,
    model: EncoderParts,
    pipeline: Pipeline,
    length: int,
    advance: Callable[[], object],
) -> None:
    most = max(_RUN, length)
    tokens, texts = g.extent("tokens", range(1, most + 1)), g.extent("texts", range(1, _TEXTS + 1))
    ids = g.input("ids", (tokens,), "int32", (0, model.vocabulary - 1))
    positions = g.input("positions", (tokens,), "int32", (0, length - 1))
    first, end = (g.input(name, (tokens,), "int32", (0, most)) for name in ("first", "end"))
    starts, ends = (g.input(name, (texts,), "int32", (0, most)) for name in ("starts", "ends"))
    bias = None
    if model.distance_bias is not None:
        bias = attention.distance_bias(g, model.distance_bias)

    def attend(part: Attention, q: Rows, k: Rows, v: Rows) -> Rows:
        return attention.attend(g, q, k, v, (first, end), bias)

    with g.scope("embedding"):
        places = positions
        if model.padding is not None:
            places = _after_padding(g, ids, positions, first, model.padding)
            places = g.clamp(places, 0, model.padding + length)
        x = fixed.add_row(
            g, stack.embed(g, ids, model.tokens()), model.places(), places, fixed.NARROW
        )
    advance()
    layers = stack.Stack(g, attend, _precision(model), keeps_norms=True)
    x = layers.run(x, model.sublayers, stack.loudnesses(model, _RARITY)[0], advance)
    with g.scope("pooling"):
        x = norms.normalize(g, x, model.last_norm, pooling.BITS)
        x = pooling.pool(g, x, pooling.Spans(starts, ends, positions, length), pipeline.modes)
        for module in pipeline.modules:
            x = module(g, x)
    g.output("embeddings", x.tensor, scale=math.ldexp(1, x.exponent), dequantize=True)
