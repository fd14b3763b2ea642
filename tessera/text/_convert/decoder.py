"""The graph of a language model: ids in, and the logits of the rows that are wanted out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows import attention, balance, dense, fixed, matrices, norms
from tessera._layers.rows.fixed import Rows
from tessera._layers.rows.matrices import Matrix
from tessera._layers.rows.norms import Norm
from tessera._native import Refusal, lib
from tessera.ops import Graph, Tensor
from tessera.text._convert import stack
from tessera.text._convert.parts import Attention, DecoderParts

_RUN = 256  # the most tokens of one run
_CACHE_BYTES = lib.TSR_DEFAULT_WORKSPACE // 4 * 3  # the rest is for the tensors of a run
_MOST_CONTEXT = 1 << 17  # unless more is asked for, since each position has a row of rotations
_STREAM_BITS = 24  # of the embedding's bound
_LOGIT_EXPONENT = -16
_RARITY = 32  # of loud channels in the stream
_FREQUENT = 16  # one token in so many, from the first, has 15 bits in the output layer


def context_of(model: DecoderParts, wanted: int | None) -> int:
    """The checkpoint's context, cut to what its keys and values leave of the workspace."""
    if model.positions < 2:
        raise Refusal("checkpoint_malformed", "config.json gives a language model one position")
    branches = (sublayer.branch for sublayer in model.sublayers)
    channels = sum(len(it.k.bias) + len(it.v.bias) for it in branches if isinstance(it, Attention))
    room = min(_CACHE_BYTES // (4 * channels), attention.MOST_KEYS)
    if wanted is None:
        return int(min(model.positions, room, _MOST_CONTEXT))
    if wanted > room:
        message = f"a context of {wanted:,} is past the {room:,} tokens that the workspace holds"
        raise Refusal("limit_exceeded", message)
    return wanted


@dataclass(frozen=True)
class _Head:
    """The output layer, less its mean row.

    That row moves every logit alike, but is often as long as the rest, and would take their bits.
    """

    matrix: Matrix
    rest: Matrix  # what rounding left of the first rows, since vocabularies go by frequency
    common: Array
    factors: Array  # of its columns
    bias: Array  # what the whole layer makes of the last norm's


def _head(g: Graph, weights: Array, norm: Norm, loud: Array) -> _Head:
    common = matrices.mean_row(weights)
    factors = balance.factors(loud, balance.survey(weights, loud, common).columns)
    refined = math.ceil(len(weights) / _FREQUENT)
    matrix, rest = matrices.quantize(g, weights, factors, common=common, refined=refined)
    return _Head(matrix, rest, common, factors, matrices.times(weights, norm.bias))


def _logits(g: Graph, x: Rows, head: _Head) -> Rows:
    mean, frequent = matrices.quantize(g, head.common[None], head.factors), len(head.rest.lengths)
    products = [
        dense.Product(x, [head.matrix], head.bias, dense.FINE.limit),
        dense.Product(x, [head.rest], np.zeros(frequent), dense.FINE.limit),
        dense.Product(x, mean, np.zeros(1), dense.FINE.limit),
    ]
    peak = math.fsum(product.peak for product in products)
    exponent = max(fixed.exponent_for(peak, fixed.NARROW), _LOGIT_EXPONENT)
    own, rest, shared = (dense.emit(g, product, exponent) for product in products)
    padded = g.pad(rest.tensor, [(0, 0), (0, own.width - frequent)])
    return fixed.add(g, fixed.add(g, own, fixed.rows(padded, exponent, rest.peak)), shared)


def _embedded(g: Graph, ids: Tensor, model: DecoderParts, head: _Head) -> Rows:
    if model.head is not None:
        return stack.embed(g, ids, model.tokens())
    return replace(dense.embed(g, ids, head.matrix), scale=1 / head.factors, offset=head.common)


def build(g: Graph, model: DecoderParts, length: int, advance: Callable[[], object]) -> None:
    most = min(_RUN, length)
    tokens, wanted = g.extent("tokens", range(1, most + 1)), g.extent("wanted", range(most + 1))
    context = g.total("context", tokens, most=length)
    ids = g.input("ids", (tokens,), "int32", (0, model.vocabulary - 1))
    rows = g.input("rows", (wanted,), "int32", (0, most - 1))
    positions = g.positions(tokens, context)
    start, end = g.constant(0, "int32"), g.add(positions, 1)
    table = None
    if model.frequencies is not None:
        table = attention.rotary_table(g, model.frequencies, length)

    def attend(part: Attention, q: Rows, k: Rows, v: Rows) -> Rows:
        if table is not None:
            q, k = (attention.rotate(g, it, table, positions) for it in (q, k))
        first = start if part.window is None else g.sub(end, part.window)
        k, v = (replace(it, tensor=g.append(it.tensor, context)) for it in (k, v))
        return attention.attend(g, q, k, v, (first, end))

    louds, last_loud = stack.loudnesses(model, _RARITY)
    with g.scope("embedding"):
        head = _head(g, (model.head or model.tokens)(), model.last_norm, last_loud)
        x = _embedded(g, ids, model, head)
        if model.places is None:
            x = fixed.plain(g, x, fixed.exponent_for(x.whole_peak, _STREAM_BITS))
        else:
            x = fixed.add_row(g, x, model.places(), positions, _STREAM_BITS)
    advance()
    layers = stack.Stack(g, attend, dense.COARSE, keeps_norms=False)
    x = layers.run(x, model.sublayers, louds, advance)
    with g.scope("head"):
        x = replace(x, tensor=g.reduce_spans(x.tensor, rows, g.add(rows, 1), kind="max"))
        logits = _logits(g, norms.balanced(g, x, model.last_norm, head.factors), head)
    g.output("logits", logits.tensor, scale=math.ldexp(1, logits.exponent))
