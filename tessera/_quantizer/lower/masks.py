"""Masks of attention. Their deep constants are made shallow, and the importer computes them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import layout, reals
from tessera._layers.rows.attention import LOG2_E
from tessera._layers.sizes import count_of
from tessera._layers.values import Ints, Listed, as_ints, each, plain, result_shape
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.passage import Magnitudes, Steps
from tessera._quantizer.lower.roles import moves
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, TensorLiteral, by_importer
from tessera.ops import Graph

_DEEP = 1e4  # a constant of this size only says that a key is left out
SHALLOW = 4096.0  # says the same, and leaves fixed point room for a bias beside it
_SCORE_STEPS = 4096 * LOG2_E  # in one unit of a softmax's argument
_LEFT_OUT = 1 << 20  # MASK-2
_MOST = 1 << 29
_CARRIERS = (
    *("Add", "Sub", "Mul", "Sum", "Min", "Max", "Clip", "Where", "Trilu", "Concat", "ScatterND"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "ConstantOfShape", "Cast"),
)


def _shallow(value: Any) -> Any:
    """`value` itself, unless it is a float constant with deep elements."""
    if isinstance(value, TensorLiteral):
        array = _shallow(value.array)
        return value if array is value.array else replace(value, array=array)
    if isinstance(value, Listed):
        values = _shallow(value.values)
        return value if values is value.values else replace(value, values=values)
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    deep = np.abs(value) >= _DEEP
    if not deep.any():
        return value
    return np.where(deep, np.copysign(SHALLOW, value), value).astype(value.dtype)


def tamed(site: Site, call: OnnxCall) -> Any:
    node = call.node
    if node.place not in site.roles.masks or not (node.kind in _CARRIERS or moves(node)):
        return None
    given = [_shallow(value) for value in call.given]
    attributes = {name: _shallow(value) for name, value in node.attributes.items()}
    pairs = zip(
        [*given, *attributes.values()], [*call.given, *node.attributes.values()], strict=True
    )
    if all(new is old for new, old in pairs):
        return None
    return by_importer(replace(call, given=given, node=replace(node, attributes=attributes)))


def _in_scores(g: Graph, mask: Any) -> Ints:
    if isinstance(mask, np.ndarray):
        steps = np.rint(np.clip(mask.astype(np.float64) * _SCORE_STEPS, -_MOST, _MOST))
        return as_ints(g, np.asarray(steps, np.int32))
    value = reals.scaled(g, passage.as_real(g, _shallow(mask), Magnitudes(peak=1.0)), _SCORE_STEPS)
    if value.bound > math.ldexp(1, 60):
        value = reals.tamed(g, value, _MOST)
    return passage.summed(g, value, Steps(0, _MOST))


def _causal(g: Graph, mask: Ints, queries: int, keys: int) -> Ints:
    """`mask` without the keys after each query's own. The last query's is the last key."""
    ahead = g.sub(g.positions(keys), g.reshape(g.positions(queries), (queries, 1)))
    last = g.sub(count_of(g, keys).tensor, count_of(g, queries).tensor)
    later = plain(g.less(last, ahead), (0, 1))
    return each(g, g.select, later, -_MOST, mask, span=(-_MOST, _MOST))


def _from_the_top(g: Graph, mask: Ints) -> Ints:
    """Less each row's largest, which changes no softmax, unless the whole row is left out.

    A bias that grows with the position then stays within MASK-3, and padding's mask is 0 elsewhere.
    """
    top = layout.reduce(g, mask, "max", [len(mask.shape) - 1])
    top = top.like(g.select(g.less(-_LEFT_OUT, top.tensor), top.tensor, 0))
    return each(g, g.sub, mask, top, span=(-2 * _MOST, 2 * _MOST))


def scores(g: Graph, given: Any, is_causal: bool, queries: int, keys: int) -> Ints | None:
    """A float mask, or None, as the integers of MASK-1. It is None if it would all be 0."""
    given = np.zeros(()) if given is None else given
    if isinstance(given, np.ndarray) and not given.any() and not is_causal:
        return None
    result_shape(given.shape[-2:], (queries, keys))  # which also finds equal open sizes
    mask = _in_scores(g, given)
    if is_causal:
        mask = _causal(g, mask, queries, keys)
    mask = layout.broadcast(g, mask, (*mask.shape[:-1], keys))
    is_small = isinstance(given, np.ndarray) and given.max() * _SCORE_STEPS < _LEFT_OUT
    return mask if is_small else _from_the_top(g, mask)
