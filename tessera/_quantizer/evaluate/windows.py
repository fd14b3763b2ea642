"""Convolutions and pools, one tap of the window at a time. Images are held with channels last."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.evaluate import arithmetic
from tessera.importers.onnx.extension import WindowGeometry

Index = tuple[slice, ...]
Taps = Iterator[tuple[tuple[int, ...], Index, Index]]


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


def _taps(window: WindowGeometry, sides: Sequence[int], counts: Sequence[int]) -> Taps:
    """Each tap, the pixels that it reads, and those of the `counts` windows that have them."""
    axes = [
        _along(window, axis, *both) for axis, both in enumerate(zip(sides, counts, strict=True))
    ]
    for parts in itertools.product(*axes):
        tap, pixels, windows = zip(*parts, strict=True)
        yield tap, (slice(None), *pixels), (slice(None), *windows)


def _channels_last(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def _by_tap(weights: Array, groups: int) -> Array:
    """As `[*kernel, groups, filters of a group, channels of a group]`."""
    grouped = weights.reshape(groups, len(weights) // groups, *weights.shape[1:])
    return np.moveaxis(grouped, (0, 1, 2), (-3, -2, -1))


def _summed(x: Array, kernel: Array, taps: Taps, sides: Sequence[int]) -> Array:
    """Each tap mixes the channels of some pixels of `x`, and adds that to some of the result."""
    *window, groups, filters, width = kernel.shape
    if x.shape[1] != groups * width:
        raise ValueError(f"it has {x.shape[1]} channels, and weights for {groups * width}")
    image, shape = _channels_last(x), (len(x), *sides, groups * filters)
    if filters == width == 1:
        result = np.zeros(shape, np.float32)
        for tap, source, target in taps:
            result[target] += image[source] * kernel[tap].ravel()
        return np.moveaxis(result, -1, 1)
    kernel, places = np.ascontiguousarray(kernel), tuple(range(len(window)))
    for_image, for_kernel = arithmetic.balance(kernel, (*places, -2))
    terms, exact = math.prod(window) * width, np.zeros(shape)
    image, units = arithmetic.whole(image, for_image.ravel(), terms, tuple(range(1, x.ndim)))
    kernel, steps = arithmetic.whole(kernel, for_kernel, terms, (*places, -1))
    for tap, source, target in taps:
        rows = image[source].reshape(-1, groups, width).swapaxes(0, 1)
        mixed = rows @ kernel[tap].swapaxes(1, 2)
        exact[target] += mixed.swapaxes(0, 1).reshape(exact[target].shape)
    exact *= units * steps.ravel()
    return np.moveaxis(exact.astype(np.float32), -1, 1)


def gathered(
    x: Array, weights: Array, groups: int, window: WindowGeometry, counts: Sequence[int]
) -> Array:
    """A convolution with so many windows along each side."""
    return _summed(x, _by_tap(weights, groups), _taps(window, x.shape[2:], counts), counts)


def scattered(
    y: Array, weights: Array, groups: int, window: WindowGeometry, sides: Sequence[int]
) -> Array:
    """The transpose of `gathered`, onto an image with these sides."""
    taps = ((tap, windows, pixels) for tap, pixels, windows in _taps(window, sides, y.shape[2:]))
    return _summed(y, _by_tap(weights, groups).swapaxes(-1, -2), taps, sides)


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
