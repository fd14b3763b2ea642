"""What lies between convolutions, where the importer's rule would widen a tensor first."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import reals
from tessera._layers.rows.activations import GATES
from tessera._layers.values import Listed, Real, each, is_constant, is_integer, real
from tessera._quantizer.calibrated import rounding
from tessera._quantizer.calibrated.scheme import SPATIAL
from tessera._quantizer.lower.functions import logarithm_of
from tessera.importers.onnx.extension import OnnxCall, by_importer

_GATE_BITS, _MOST_GATE = 15, 2
_LOG_BITS = 56


def _keeps_channels(call: OnnxCall) -> bool:
    """Whether each channel of the result comes from the same one alone, and grows as that does."""
    kind, rank = call.node.kind, len(call.value().shape)
    if not all(is_constant(it) for it in call.given[1:] if it is not None):
        return kind in SPATIAL
    if kind == "Pad" and not call.has(3) and (pads := call.numbers("pads", 1)):
        return not any([pads[1], pads[rank + 1], *(call.numbers("value", 2) or ())])
    if kind in ("ReduceMean", "ReduceMax"):
        return all(axis % rank > 1 for axis in call.numbers("axes", 1) or [0])
    return kind in SPATIAL


def by_channel(call: OnnxCall) -> Any:
    """A pool or the like on the bare integers, whose result then gets their scales."""
    term, order = rounding.plain_term(call.value()), call.node.attributes.get("perm")
    is_transpose = call.node.kind == "Transpose" and order is not None
    if term is None or not term.scale.ndim or not (is_transpose or _keeps_channels(call)):
        return None
    result = by_importer(replace(call, given=[real(term.ints, 1, term.zero), *call.given[1:]]))
    scale = term.scale.reshape(1, -1, *[1] * (len(result.shape) - 2))
    if is_transpose:
        return reals.scaled(call.g, result, scale.transpose(order))
    return reals.scaled(call.g, result, scale) if result.shape[1] == scale.size else None


def gated(call: OnnxCall) -> Real | None:
    """A product of two narrow tensors, or of one and a gate, in 32 bits."""
    g, (a, b) = call.g, sorted(call.values, key=lambda it: -math.prod(map(int, it.shape)))
    first, second = rounding.plain_term(a), rounding.plain_term(b)
    if first is None or first.reach > rounding.NARROW or is_constant(b) or is_integer(b):
        return None
    if second is None or second.reach > rounding.NARROW:
        if max(map(abs, rounding.limits_of(b))) > _MOST_GATE:
            return None
        second, _ = reals.fixed(g, b, _GATE_BITS)
    reach = first.reach * second.reach
    product = each(g, g.mul, first.centred(g), second.centred(g), span=(-reach, reach))
    return real(product, first.scale * second.scale)


def activated(call: OnnxCall) -> Listed | None:
    if (table := reals.listed(call.value())) is None:
        return None
    x = table.values.astype(np.float64)
    return replace(table, values=(x * GATES[call.attr("name")].function(x)).astype(np.float32))


def logarithm(call: OnnxCall) -> Real | None:
    """From a mantissa and an exponent, so that a small value is as exact as a large one."""
    g, x = call.g, call.value()
    if is_constant(x) or reals.listed(x):
        return None
    term, _ = reals.fixed(g, x, _LOG_BITS)
    return logarithm_of(g, term.centred(g), term.reach, float(term.scale))
