"""What each channel of a float tensor holds, over the inputs that were tried."""

import math
from collections.abc import Iterable

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.evaluate import Tensors
from tessera._quantizer.evaluate.arithmetic import total
from tessera.importers.onnx.extension import OnnxCall

Key = tuple[str, int]  # a tensor's name, and the axis of its channels


def by_channel(x: Array, axis: int) -> Array:
    """As `[items, places, channels]`. A tensor without that axis is one channel."""
    if x.ndim < 2:
        return x.reshape(1, 1, -1) if axis == -1 else x.reshape(1, -1, 1)
    moved = np.moveaxis(x, axis, -1)
    return moved.reshape(len(x), math.prod(moved.shape[1:-1]), moved.shape[-1])


class Moments:
    """Running sums for one tensor. An item is one entry of its first axis."""

    def __init__(self, channels: int) -> None:
        self.count = self.items = 0
        self.low, self.high = np.full(channels, np.inf), np.full(channels, -np.inf)
        self._sum, self._squares, self._squared_means = np.zeros((3, channels))

    def add(self, items: Array) -> None:
        places = items.shape[1]
        sums = total(items, [1]).astype(np.float64)
        self.count += len(items) * places
        self.items += len(items)
        self._sum += total(sums, [0]).ravel()
        self._squares += total(np.square(items, dtype=np.float64), [1, 0]).ravel()
        self._squared_means += total(sums * sums, [0]).ravel() / places
        self.low = np.minimum(self.low, items.min((0, 1)))
        self.high = np.maximum(self.high, items.max((0, 1)))

    def merged(self) -> "Moments":
        """With all of its channels as one."""
        one = Moments(1)
        one.count, one.items = self.count * len(self.low), self.items
        one.low, one.high = self.low.min(keepdims=True), self.high.max(keepdims=True)
        one._sum, one._squares = total(self._sum, [0]), total(self._squares, [0])
        one._squared_means = total(self._squared_means, [0])
        return one

    @property
    def mean(self) -> Array:
        return self._sum / self.count

    @property
    def square(self) -> Array:
        return self._squares / self.count

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.square - self.mean * self.mean, 0))

    @property
    def between(self) -> Array:
        """The variance of the items' own means."""
        return np.asarray(np.maximum(self._squared_means / self.count - self.mean * self.mean, 0))


class Recorder:
    """Measures the tensors that are `wanted`, as an evaluation passes them.

    Where the number of channels changes from one input to the next, they count as one. Infinities
    and NaN, which masks have, count as 0.
    """

    def __init__(self, wanted: Iterable[Key]) -> None:
        self._axes: dict[str, list[int]] = {}
        for name, axis in dict.fromkeys(wanted):
            self._axes.setdefault(name, []).append(axis)
        self.statistics: dict[Key, Moments] = {}

    def __call__(self, call: OnnxCall, results: list[Array]) -> None:
        self.record(dict(zip(call.node.outputs, results, strict=False)))

    def record(self, tensors: Tensors) -> None:
        for name, x in tensors.items():
            if name not in self._axes or x.dtype != np.float32 or not x.size:
                continue
            if not (is_finite := np.isfinite(x)).all():
                x = np.where(is_finite, x, np.float32(0))
            for axis in self._axes[name]:
                self._add((name, axis), by_channel(x, axis))

    def _add(self, key: Key, items: Array) -> None:
        known = self.statistics.setdefault(key, Moments(items.shape[-1]))
        if len(known.low) != items.shape[-1]:
            known = self.statistics[key] = known.merged()
            items = items.reshape(len(items), -1, 1)
        known.add(items)
