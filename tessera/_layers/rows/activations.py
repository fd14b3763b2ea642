"""Activations of the form x * gate(x), where the gate lies between 0 and 1 (ACTIVATE-1)."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers import Unsupported
from tessera._layers.rows import fixed
from tessera._layers.rows.fixed import WIDE, Rows, checked_shift, exponent_for
from tessera.ops import Graph

_ONE = 32767


class Gate(NamedTuple):
    function: Callable[[Array], Array]
    spacing: int | None  # entries are 2^spacing apart, or as close as they can be
    reach: int  # the entries on each side of 0


def _tanh_gate(x: Array) -> Array:
    return np.where(x == 0, 1, FLOAT64.tanh(x) / np.where(x == 0, 1, x))


# Up to 129 entries stay in vector registers, and 257 in twice as many.
GATES = {
    "gelu": Gate(FLOAT64.normal_cdf, -4, 64),
    "gelu_tanh": Gate(lambda x: FLOAT64.normal_cdf(x, approximate=True), -4, 64),
    "gelu_sigmoid": Gate(lambda x: FLOAT64.sigmoid(1.702 * x), -3, 64),
    "silu": Gate(FLOAT64.sigmoid, -3, 128),
    "mish": Gate(lambda x: FLOAT64.tanh(FLOAT64.softplus(x)), -3, 128),
    "relu": Gate(lambda x: (1 + np.sign(x)) / 2, None, 2),
    "identity": Gate(np.ones_like, None, 1),
    "tanh": Gate(_tanh_gate, -6, 512),
}
_TANH_FLAT = 8  # where its table ends, and it is 1 to six digits


@functools.cache
def _entries(name: str) -> Array:
    """The last entries stand for all that lies beyond them, so they hold the gate's limits."""
    gate = GATES[name]
    points = np.ldexp(np.arange(-gate.reach, gate.reach + 1.0), gate.spacing or 0)
    if name != "tanh":
        points[[0, -1]] = -16, 16
    return np.asarray(np.minimum(np.rint(gate.function(points) * 32768), _ONE), np.int16)


def activate(g: Graph, x: Rows, name: str, factor: Rows | None = None, bits: int = WIDE) -> Rows:
    """The activation of plain rows in int32, times `factor`, which may have a scale.

    The bound of that product has so many `bits`.
    """
    assert x.is_plain and (factor is None or not factor.offset.any())
    spacing = GATES[name].spacing
    step = 0 if spacing is None else spacing - 8 - x.exponent
    if step < 0:
        raise Unsupported(f"the input of {name} can reach {x.peak:.3g}, too far for its table")
    if name == "tanh" and x.peak > _TANH_FLAT:
        flat = _TANH_FLAT << -x.exponent
        x = fixed.rows(g.clamp(x.tensor, -flat, flat), x.exponent, _TANH_FLAT)
    if factor is None:
        return replace(x, tensor=g.activate(x.tensor, _entries(name), step=step))
    peak = x.peak * factor.peak
    exponent = max(exponent_for(peak, bits), x.exponent + factor.exponent)
    shift = checked_shift(exponent - x.exponent - factor.exponent)
    tensor = g.activate(x.tensor, _entries(name), factor.tensor, step=step, shift=shift)
    return replace(fixed.rows(tensor, exponent, peak, x.peak * factor.length), scale=factor.scale)
