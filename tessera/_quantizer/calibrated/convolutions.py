"""A convolution on a grid, with weights of 8 bits or more."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._layers import reals
from tessera._layers.movement import reshaped
from tessera._layers.values import Term, Weights, is_constant, real
from tessera._quantizer.calibrated import rounding, weights
from tessera._quantizer.calibrated.ranges import ROUNDING
from tessera._quantizer.calibrated.scheme import source_of
from tessera._quantizer.calibrated.weights import Filters, Room
from tessera._quantizer.evaluate.arithmetic import total
from tessera._quantizer.lower.plan import Level, Measured
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, OnnxNode, by_importer

_TYPES = ("int8", "int16")  # by level
_BYTE_COST = 64  # of storing and reading one byte of weights, in 8-bit multiplications


class _Rounded(NamedTuple):
    weights: Array  # in the source's layout
    bias: Array
    steps: list[Array]  # each filter's, by level


def filters_of(site: Site, node: OnnxNode) -> Filters:
    stored = site.wiring.body.constants[node.inputs[1]]
    return Filters.of(stored, node.attributes.get("group", 1), node.kind == "ConvTranspose")


def room_of(site: Site, node: OnnxNode) -> Room:
    kernel = site.wiring.body.constants[node.inputs[1]].shape[2:]
    plain = [*node.attributes.get("dilations", ()), _stride(node), node.attributes.get("group", 1)]
    is_winograd = node.kind == "Conv" and kernel == (3, 3) and set(plain) == {1}
    return weights.WINOGRAD if is_winograd else weights.DIRECT


def _stride(node: OnnxNode) -> int:
    return int(math.prod(node.attributes.get("strides", [1])))


def work(site: Site, node: OnnxNode, shape: tuple[int, ...]) -> int:
    """Its multiplications, on an input of this shape."""
    pixels = int(shape[0]) * math.prod(map(int, shape[2:]))
    return (
        pixels
        * filters_of(site, node).weights.size
        // (_stride(node) if node.kind == "Conv" else 1)
    )


def _share_met(node: OnnxNode) -> float:
    """Of the taps, by one pixel of the result. A transposed convolution's strides skip some."""
    return 1 if node.kind == "Conv" else 1 / _stride(node)


def _rounded(site: Site, call: OnnxCall, x: Term, seen: Measured, level: int) -> _Rounded:
    """The bias takes up what rounding the weights does to the mean result."""
    filters, room = filters_of(site, call.node), room_of(site, call.node)
    room = next(it for it in (room, weights.DIRECT, weights.LONG) if x.reach <= it.steps)
    groups, count, *_ = filters.weights.shape
    has_bias = call.has(2) and is_constant(call.value(2))
    bias = call.value(2).astype(np.float64) if has_bias else np.zeros(groups * count)
    exact = filters.weights * filters.by_input(x.scale)
    span = x.ints.span[0] - x.zero, x.ints.span[1] - x.zero
    steps = weights.steps(exact, bias, span, room)
    exact /= steps[level].reshape(groups, count, 1, 1)
    whole = weights.rounded(exact, room.weight if level else weights.BYTE_WEIGHT)
    means = filters.by_input(seen.mean) / filters.by_input(x.scale)
    lost = total(total(exact - whole, [3]) * means, [2]).ravel() * _share_met(call.node)
    laid = whole if call.node.kind == "Conv" else whole.swapaxes(1, 2)
    stored = laid.astype(_TYPES[level]).reshape(call.value(1).shape)
    return _Rounded(stored, np.rint(bias / steps[level] + lost).astype(np.int64), steps)


def _levels(site: Site, node: OnnxNode, x: Term, seen: Measured, steps: list[Array]) -> list[Level]:
    filters = filters_of(site, node)
    _, count, _, taps = filters.weights.shape

    def length(variances: Array) -> Array:
        """Of what each filter reads, in steps of the input."""
        squares = filters.by_input(variances) / np.square(filters.by_input(x.scale))
        return np.repeat(np.sqrt(total(squares, [2])) * ROUNDING, count)

    varying, steady = length(seen.variance * taps * _share_met(node)), length(seen.between)
    cost = work(site, node, x.ints.shape) // 2 + filters.weights.size * _BYTE_COST
    return [
        Level(f"{8 * size}-bit weights", cost * size, step * varying, step * steady)
        for size, step in enumerate(steps, 1)
    ]


def lower(site: Site, call: OnnxCall) -> Any:
    node, x = call.node, rounding.plain_term(call.value())
    seen = site.plan.statistics.get((source_of(site.wiring, node.inputs[0]), 1))
    if x is None or seen is None or x.reach > weights.LONG.steps:
        return None
    level = min(site.plan.levels.get(node.place, 0), len(_TYPES) - 1)
    rounded = site.remembered(
        ("filters", node.place),
        (level, x.scale.tobytes(), x.ints.span, x.zero),
        lambda: _rounded(site, call, x, seen, level),
    )
    site.choose(node, tuple(_levels(site, node, x, seen, rounded.steps)))
    constants = [Weights(it, np.zeros((), np.int64), np.ones(())) for it in rounded[:2]]
    sums = by_importer(replace(call, given=[real(x.ints, 1, x.zero), *constants], careful=False))
    shape = [len(rounded.bias)] + [1] * (len(sums.shape) - 2)
    result = reals.scaled(site.g, sums, rounded.steps[level].reshape(shape))
    if call.has(2) and not is_constant(call.value(2)):
        return reals.add(site.g, result, reshaped(site.g, call.value(2), shape))
    return result
