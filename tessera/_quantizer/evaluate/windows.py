"""Convolutions and pools, one tap of the window at a time. Images are held with channels last."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.evaluate import arithmetic
from tessera.importers.onnx.extension import WindowGeometry

Index = tuple[slice, ...]


def _along(
    window: WindowGeometry, axis: int, side: int, count: int
) -> Iterator[tuple[int, slice, slice]]:
    stride = window.strides[axis]
    for at in range(window.kernel[axis]):
        start = at * window.dilations[axis] - window.pads[axis][0]
        first, end = max(0, -(start // stride)), min(count, -((start - side) // stride))
        if first < end:
            pixels = slice(start + first * stride, start + (end - 1) * stride + 1, stride)
            yield at, pixels, slice(first, end)


def _taps(
    window: WindowGeometry, sides: Sequence[int], counts: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Index, Index]]:
    """Each tap, the pixels that it reads, and those of the `counts` windows that have them."""
    axes = [
        _along(window, axis, *both) for axis, both in enumerate(zip(sides, counts, strict=True))
    ]
    for parts in itertools.product(*axes):
        tap, pixels, windows = zip(*parts, strict=True)
        yield tap, (slice(None), *pixels), (slice(None), *windows)


def _mixed(x: Array, weights: Array) -> Array:
    """`[..., G * K]` by `[G, N, K]`, group by group."""
    groups, filters, width = weights.shape
    if x.shape[-1] != groups * width:
        raise ValueError(f"it has {x.shape[-1]} channels, and weights for {groups * width}")
    if filters == width == 1:
        return np.asarray(x * weights.ravel())
    rows = x.reshape(math.prod(x.shape[:-1]), groups, width).swapaxes(0, 1)
    mixed = arithmetic.product(rows, np.ascontiguousarray(weights))
    return mixed.swapaxes(0, 1).reshape(*x.shape[:-1], groups * filters)


def _grouped(weights: Array, groups: int, tap: tuple[int, ...]) -> Array:
    index: tuple[slice | int, ...] = slice(None), slice(None), *tap
    return weights[index].reshape(groups, -1, weights.shape[1])


def _channels_last(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def gathered(
    x: Array, weights: Array, groups: int, window: WindowGeometry, counts: Sequence[int]
) -> Array:
    """A convolution with so many windows along each side."""
    image, result = _channels_last(x), np.zeros((len(x), *counts, len(weights)), np.float32)
    for tap, pixels, windows in _taps(window, x.shape[2:], counts):
        result[windows] += _mixed(image[pixels], _grouped(weights, groups, tap))
    return np.moveaxis(result, -1, 1)


def scattered(
    y: Array, weights: Array, groups: int, window: WindowGeometry, sides: Sequence[int]
) -> Array:
    """The transpose of `gathered`, onto an image with these sides."""
    source = _channels_last(y)
    image = np.zeros((len(y), *sides, weights.shape[1] * groups), np.float32)
    for tap, pixels, windows in _taps(window, sides, y.shape[2:]):
        image[pixels] += _mixed(source[windows], _grouped(weights, groups, tap).swapaxes(1, 2))
    return np.moveaxis(image, -1, 1)


def to_winners(shares: Array, x: Array, window: WindowGeometry) -> Array:
    """Gives each window's share to the first of its largest pixels."""
    taps = list(_taps(window, x.shape[2:], shares.shape[2:]))
    image, left = _channels_last(x), _channels_last(shares).copy()
    largest, result = np.full_like(left, -np.inf), np.zeros_like(image)
    for _, pixels, windows in taps:
        np.maximum(largest[windows], image[pixels], out=largest[windows])
    for _, pixels, windows in taps:
        taken = left[windows] * (image[pixels] == largest[windows])
        result[pixels] += taken
        left[windows] -= taken
    return np.moveaxis(result, -1, 1)
