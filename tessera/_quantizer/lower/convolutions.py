"""The convolutions of a transformer, which need no samples: each window is a linear layer's row."""

import math
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import layout, reals
from tessera._layers.movement import transposed
from tessera._layers.rows.dense import Dense
from tessera._layers.sizes import same_shape
from tessera._layers.values import Ints, Joined, Real, Term, channels_last, real
from tessera._quantizer.lower import balancing, linear, passage
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, WindowGeometry, window_of
from tessera.ops import Graph, Tensor


def _sides(x: Ints, window: WindowGeometry) -> list[int]:
    """Of the result, for a padded input."""
    sides = enumerate(zip(x.shape[1:-1], window.strides, strict=True))
    return [(side - window.reach(axis)) // stride + 1 for axis, (side, stride) in sides]


def _tap(g: Graph, x: Ints, window: WindowGeometry, place: tuple[int, ...]) -> Ints:
    """What one place of the kernel reads."""
    starts = [at * dilation for at, dilation in zip(place, window.dilations, strict=True)]
    shape = x.shape[0], *_sides(x, window), x.shape[-1]
    tensor = g.slice(x.laid(g), [0, *starts, 0], shape, [1, *window.strides, 1])
    return Ints(tensor, tuple(range(len(shape))), x.span)


def _patches(g: Graph, x: Ints, window: WindowGeometry) -> Tensor:
    """Windows that tile the input, which are one move of it."""
    count, sides = len(window.kernel), _sides(x, window)
    split = [extent for pair in zip(sides, window.kernel, strict=True) for extent in pair]
    is_planar = x.order[-1] != count + 1
    if is_planar:
        source = x.laid(g, (0, count + 1, *range(1, count + 1)))
        tiles, first, channels = g.reshape(source, [x.shape[0], x.shape[-1], *split]), 2, 1
    else:
        tiles, first, channels = g.reshape(x.laid(g), [x.shape[0], *split, x.shape[-1]]), 1, -1
    outer = range(first, first + 2 * count, 2)
    return g.transpose(tiles, [0, *outer, *(axis + 1 for axis in outer), channels])


def _windows(g: Graph, x: Ints, window: WindowGeometry) -> Ints:
    """[N, *sides, C] as rows that hold each place of the kernel's channels in turn."""
    sides, places = _sides(x, window), list(np.ndindex(*window.kernel))
    shape = x.shape[0], *sides, len(places) * x.shape[-1]
    tiled = [side * size for side, size in zip(sides, window.kernel, strict=True)]
    is_tiling = [*window.strides] == [*window.kernel] and set(window.dilations) == {1}
    if is_tiling and same_shape(tiled, x.shape[1:-1]):
        tensor = x.laid(g) if len(places) == 1 else g.reshape(_patches(g, x, window), shape)
    else:
        tensor = g.concat([_tap(g, x, window, place).tensor for place in places], -1)
    return Ints(tensor, tuple(range(len(shape))), x.span)


def _by_channel(g: Graph, x: Term, window: WindowGeometry, weights: Array, bias: Array) -> Real:
    """A depthwise convolution, as a sum of its taps."""
    scales = x.scale * weights.reshape(len(weights), -1).T.astype(np.float64)
    places = zip(np.ndindex(*window.kernel), scales, strict=True)
    taps = [Term(_tap(g, x.ints, window, place), 0, scale) for place, scale in places]
    return Real(taps[0].ints.shape, tuple(taps), bias)


def _group(
    site: Site, call: OnnxCall, x: Term, window: WindowGeometry, source: Dense, part: int
) -> tuple[Real, linear.Levels]:
    g, name, width = site.g, call.node.inputs[0], source.weights.shape[1]
    own, taps = range(part * width, (part + 1) * width), math.prod(window.kernel)
    channels = x.ints
    if width != x.ints.shape[-1]:
        channels = layout.strided(g, x.ints, {len(x.ints.shape) - 1: own})
    moments = balancing.moments(site, name, x.ints.shape[-1], 1).of(np.tile(own, taps))
    weights = np.moveaxis(source.weights, 1, -1).reshape(len(source.bias), -1)
    rows = passage.as_rows(site, Term(_windows(g, channels, window), 0, x.scale))
    return linear.layer(site, call.node, rows, moments, Dense(weights, source.bias), part)


def lower(site: Site, call: OnnxCall) -> Any:
    is_constant = all(isinstance(it, np.ndarray) for it in call.given[1:] if it is not None)
    if not site.roles.has_attention or not is_constant:
        return None
    g, weights, groups = site.g, call.static(1, "weights"), call.attr("group", 1)
    (filters, width, *kernel), rank = weights.shape, weights.ndim
    if (call.attr("kernel_shape") or kernel) != kernel or call.value().shape[1] != width * groups:
        raise ValueError(f"weights of shape {list(weights.shape)} do not fit it")
    window = window_of(call, kernel, 3)
    bias = call.static(2, "bias").astype(np.float64) if call.has(2) else np.zeros(filters)
    term = passage.operand(site, call)
    image = layout.transpose(term.ints, channels_last(rank))
    if any(map(any, window.pads)):
        image = layout.pad(g, image, [(0, 0), *window.pads, (0, 0)], 0)
    x = Term(image, 0, term.scale)
    if width == 1 and filters == groups > 1:
        result = _by_channel(g, x, window, weights, bias)
    else:
        sources = map(Dense, np.split(weights, groups), np.split(bias, groups))
        each = (_group(site, call, x, window, it, part) for part, it in enumerate(sources))
        parts, levels = zip(*each, strict=True)
        site.choose(call.node, linear.joined(levels))
        shape = (*parts[0].shape[:-1], filters)
        result = parts[0] if groups == 1 else reals.as_real(g, Joined(shape, parts, rank - 1))
    if passage.lone_term(result) is None:
        name = call.node.place
        sizes, most = passage.magnitudes(site, name), passage.most_bits(site, name)
        term = passage.settled(g, result, sizes, most=most)
        result = real(term.ints, term.scale)
    return transposed(g, result, [0, rank - 1, *range(1, rank - 1)])
