"""Sines and cosines of computed angles, as rotary and sinusoidal positions have them."""

import math

import numpy as np

from tessera._arrays import Array
from tessera._layers import curves, reals
from tessera._layers.rows.attention import cos_and_sin
from tessera._layers.values import Real, is_constant, real
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.passage import Magnitudes, Steps
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall

_TURN_BITS = 24
_SEGMENT_BITS = 12  # so a turn has 4,096 straight pieces, which are true to 3e-7
_MOST_TURNS = 2.0**36


def lower(site: Site, call: OnnxCall) -> Real | None:
    g, value = site.g, call.value()
    if is_constant(value):
        return None
    turns = reals.scaled(g, passage.as_real(g, value, Magnitudes()), 1 / (2 * math.pi))
    if turns.bound > _MOST_TURNS:
        return None
    angle = passage.summed(g, turns, Steps(-_TURN_BITS, _MOST_TURNS))
    span, row = (0, (1 << _TURN_BITS) - 1), int(call.node.kind == "Sin")

    def wave(steps: Array) -> Array:
        return np.asarray(cos_and_sin(steps / (1 << _TURN_BITS))[row] * curves.ONE)

    line = curves.polyline(g, g.bit_and(angle.tensor, span[1]), span, _SEGMENT_BITS, wave)
    return real(angle.like(line, (-curves.ONE, curves.ONE)), 1 / curves.ONE)
