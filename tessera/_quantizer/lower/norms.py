"""Norms. One that linear layers read is centred and balanced for them, at no cost."""

from dataclasses import replace

import numpy as np

from tessera._layers import reals
from tessera._layers.rows import norms
from tessera._layers.rows.fixed import NARROW
from tessera._layers.rows.norms import MOST_WIDTH, Norm
from tessera._layers.values import Real
from tessera._quantizer.lower import attention, balancing, passage, spreads
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall


def lower(site: Site, call: OnnxCall) -> Real:
    g, name, center = site.g, call.node.place, bool(call.attr("center"))
    gain, bias = (call.static(index, "gain and bias").astype(np.float64) for index in (1, 2))
    norm = Norm(gain, bias, call.attr("epsilon"), center)
    if len(gain) > MOST_WIDTH:
        term = passage.operand(site, call, most=NARROW)
        normal = spreads.standardized(g, term, [len(term.ints.shape) - 1], norm.epsilon, center)
        return reals.add(g, reals.scaled(g, normal, gain), bias)
    x = passage.as_rows(site, passage.operand(site, call))
    if not (weights := balancing.readers_weights(site, name)):
        bits = attention.BITS if name in site.roles.attended else NARROW
        return passage.as_value(site, norms.normalize(g, x, norm, bits))
    chosen = balancing.balance_of(site, name, weights, bias)
    centred = replace(norm, bias=bias - chosen.centre).times(1 / chosen.factors)
    rows = replace(norms.normalize(g, x, centred), scale=chosen.factors, offset=chosen.centre)
    site.shared["rows", name] = rows
    return passage.as_value(site, rows)
