"""Attention, with any leading axes and any mask."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera._layers import layout, reals
from tessera._layers.rows.attention import LOG2_E, MOST_DEPTH
from tessera._layers.rows.fixed import checked_shift
from tessera._layers.values import Ints, Term, real, result_shape
from tessera._quantizer.lower import masks, passage
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall
from tessera.ops import Graph

BITS = 25  # of the bounds of queries, keys and values, which ATTEND-1 holds to 26
_SCORE_EXPONENT = -12
_TOKENS_FIRST, _KEYS_FIRST = (0, 2, 1, 3), (0, 3, 1, 2)


def _operand(site: Site, call: OnnxCall, index: int, gain: float = 1.0) -> Term:
    """An input times `gain`. A linear layer has seen to it that this needs no node."""
    value, (small, peak) = call.value(index), passage.magnitudes(site, call.node.inputs[index])
    if gain != 1:
        value = reals.scaled(site.g, value, gain)
    if term := passage.lone_term(value):
        nearest = math.ldexp(1, math.frexp(float(term.scale) * math.sqrt(0.5))[1])
        if abs(term.scale / nearest - 1) < 2**-40:
            value = real(term.ints, nearest)
    sizes = passage.Magnitudes(small * abs(gain), peak * abs(gain))
    return passage.settled(site.g, value, sizes, BITS, BITS)


def _unit(value: Any) -> float:
    """The factor that makes a tensor's scale a power of two, if one does."""
    term = passage.lone_term(value)
    return 1 / math.frexp(float(term.scale))[0] if term else 1.0


def _batched(g: Graph, x: Ints, leading: Sequence[int], may_share: bool = False) -> Ints:
    """`x` with two leading axes: items and heads. One item may serve all if it `may_share`."""
    shape = (1,) * (len(leading) + 2 - len(x.shape)) + x.shape
    is_shared = may_share and all(extent == 1 for extent in shape[:-3])
    if not is_shared:
        x = layout.broadcast(g, layout.reshape(g, x, shape), (*leading[:-1], *shape[-3:]))
    items = 1 if is_shared else math.prod(leading[:-1])
    batched: Ints = layout.reshape(g, x, (items, *shape[-3:]))
    return batched


def _with_heads(g: Graph, x: Ints, count: int) -> Ints:
    spread: Ints = layout.broadcast(g, x, (x.shape[0], count, *x.shape[2:]))
    return spread


def _mask(site: Site, call: OnnxCall) -> Ints | None:
    """All the layers of a model share theirs."""
    g, name = site.g, call.node.inputs[3] if call.has(3) else ""
    given, is_causal = call.value(3) if name else None, bool(call.attr("causal"))
    queries, keys = call.value(0).shape[-2], call.value(1).shape[-1]
    key = "mask", name, is_causal, repr((queries, keys))
    return site.once(key, lambda: masks.scores(g, given, is_causal, queries, keys))


def _spelt_out(site: Site, call: OnnxCall) -> Any:
    """For heads that are too deep for ATTEND-1."""
    q, k, v = call.values[:3]
    scores = call.as_kind(
        "Mul", call.as_kind("MatMul", q, k), np.array(call.attr("scale", 1.0), np.float32)
    )
    if mask := _mask(site, call):
        scores = call.as_kind("Add", scores, real(mask, math.ldexp(1 / LOG2_E, _SCORE_EXPONENT)))
    return call.as_kind("MatMul", call.as_kind("Softmax", scores, axis=len(scores.shape) - 1), v)


def lower(site: Site, call: OnnxCall) -> Any:
    g, shapes = site.g, [call.value(index).shape for index in range(3)]
    if max(shapes[0][-1], shapes[2][-1]) > MOST_DEPTH:
        return _spelt_out(site, call)
    key_gain, value_gain = _unit(call.value(1)), _unit(call.value(2))
    q = _operand(site, call, 0, call.attr("scale", 1.0) * LOG2_E / key_gain)
    k, v = _operand(site, call, 1, key_gain), _operand(site, call, 2, value_gain)
    mask = _mask(site, call)
    outer = result_shape(*(it[:-2] for it in (*shapes, mask.shape if mask else ())))
    leading = outer or (1,)
    queries, keys, values = (_batched(g, it.ints, leading) for it in (q, k, v))
    groups = max(keys.shape[1], values.shape[1])
    exponent = math.frexp(float(q.scale * k.scale))[1] - 1
    mixed = g.masked_attention(
        _with_heads(g, queries, leading[-1]).laid(g, _TOKENS_FIRST),
        _with_heads(g, keys, groups).laid(g, _KEYS_FIRST),
        _with_heads(g, values, groups).laid(g, _TOKENS_FIRST),
        _batched(g, mask, leading, may_share=True).laid(g) if mask else None,
        shift=checked_shift(_SCORE_EXPONENT - exponent),
    )
    result = Ints(mixed, _TOKENS_FIRST, (-(2 << BITS), 2 << BITS))
    shape = (*outer, shapes[0][-2], shapes[2][-1])
    return real(layout.reshape(g, result, shape), v.scale / value_gain)
