"""Activations, alone or as the gate of another tensor."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers.movement import transposed
from tessera._layers.rows.activations import activate
from tessera._layers.rows.fixed import NARROW
from tessera._layers.sizes import same_shape
from tessera._layers.values import Real, Term, plain
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.passage import Magnitudes, Steps
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall

_COARSEST = -12  # the exponent at which 256 steps lie between two entries of any gate's table


def steps_for(bound: float, sizes: Magnitudes) -> Steps:
    """Of an activation's input."""
    exponent = min(passage.steps_for(bound, sizes, NARROW, NARROW).exponent, _COARSEST)
    return Steps(exponent, math.ldexp(1, exponent + NARROW))


def _argument(site: Site, call: OnnxCall) -> Term:
    term = passage.operand(site, call)
    if term.reach >= 2 << NARROW or term.scale > math.ldexp(1, _COARSEST):
        steps = steps_for(term.bound, passage.magnitudes(site, call.node.inputs[0]))
        ints = passage.summed(site.g, Real(term.ints.shape, (term,)), steps)
        term = Term(ints, 0, np.asarray(math.ldexp(1, steps.exponent)))
    return term


def lower(site: Site, call: OnnxCall) -> Any:
    """It works in the order in which its input is stored."""
    x = site.shared["argument", call.node.place] = _argument(site, call)
    stored = passage.as_rows(site, replace(x, ints=plain(x.ints.tensor, x.ints.span)))
    result = passage.as_value(site, activate(site.g, stored, call.attr("name")))
    return transposed(site.g, result, np.argsort(x.ints.order).tolist())


def gated(site: Site, call: OnnxCall) -> Real | None:
    """An activation times a tensor of its shape is one node. No step computes the first alone."""
    for index, name in enumerate(call.node.inputs):
        own, other = call.value(index), call.value(1 - index)
        is_gate = ("argument", name) in site.shared
        if is_gate and isinstance(other, Real) and same_shape(other.shape, own.shape):
            factor = passage.as_rows(site, passage.operand(site, call, 1 - index, NARROW))
            x, gate = passage.as_rows(site, site.shared["argument", name]), site.wiring.makers[name]
            product = activate(site.g, x, gate.attributes["name"], factor, passage.LONG)
            return passage.as_value(site, product)
    return None
