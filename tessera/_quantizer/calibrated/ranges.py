"""A tensor's grid, from what the samples put in it and room for inputs that they do not show."""

import math
from dataclasses import dataclass

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows.balance import median
from tessera._layers.rows.sums import total
from tessera._quantizer.lower.plan import Measured

ROUNDING = 1 / math.sqrt(12)  # the root mean square of a rounding, in steps
_DEVIATIONS = 4  # that a channel is taken to stray from its mean, however few values were seen
LEAST_SHARE = 2.0**-16  # of the widest channel's range
_SPLITS = 64  # places that are tried for 0 among a grid's levels


@dataclass(frozen=True)
class Width:
    steps: int  # between its least level and its greatest
    headroom: float  # times the range that was seen
    lift: float = 32.0  # the most that a range grows besides, where others matter more

    @property
    def dtype(self) -> str:
        return "uint8" if self.steps < 1 << 8 else "int16" if self.steps < 1 << 15 else "int32"

    @property
    def bits(self) -> int:
        return self.steps.bit_length()


@dataclass(frozen=True)
class Lattice:
    """Channel c holds the multiples of `scale[c]` from `-below` of them to `steps - below`."""

    scale: Array  # one for each channel, or one for all
    below: int
    width: Width

    @property
    def zero(self) -> int:
        return self.below if self.width.dtype == "uint8" else 0

    @property
    def span(self) -> tuple[int, int]:
        return self.zero - self.below, self.zero - self.below + self.width.steps

    @property
    def ends(self) -> tuple[Array, Array]:
        return -self.below * self.scale, (self.width.steps - self.below) * self.scale


def _reaches(seen: Measured, limits: tuple[float, float]) -> Array:
    """How far each channel goes below 0, and above."""
    stray = _DEVIATIONS * np.sqrt(seen.variance)
    sides = -np.minimum(seen.low, seen.mean - stray), np.maximum(seen.high, seen.mean + stray)
    return _within(np.stack(sides), limits)


def _within(reaches: Array, limits: tuple[float, float]) -> Array:
    return np.asarray(np.clip(reaches, 0, np.maximum([[-limits[0]], [limits[1]]], 0)))


def _lifted(reaches: Array, importance: Array, most: float) -> Array:
    """Gives more room to the channels whose rounding matters least.

    A channel's effect is its range times its importance. Each range grows by the root of the
    greatest effect over its own. One that the samples hardly stir gets the usual effect, since
    other inputs may.
    """
    peaks = reaches.max(0)
    effects = peaks * importance
    if not effects.any():
        return reaches
    usual = np.minimum(median(effects[effects > 0]) / importance, peaks.max())
    lifted = np.minimum(np.sqrt(effects * effects.max()) / importance, peaks * most)
    typical = total(reaches.T)[:, None]
    sides = np.where(peaks > 0, reaches / np.where(peaks > 0, peaks, 1), typical / typical.max())
    return np.asarray(sides * np.maximum(lifted, usual))


def _split(reaches: Array, steps: int) -> tuple[Array, int]:
    """The scales, and how many steps lie below 0, that round least."""
    down, up = reaches
    if not down.any() or not up.any():
        return np.maximum(down, up) / steps, steps if down.any() else 0
    belows = np.maximum(np.arange(_SPLITS) * steps // _SPLITS, 1)
    scales = np.maximum(down[:, None] / belows, up[:, None] / (steps - belows))
    relative = scales / scales.min(1, keepdims=True).clip(scales.max() * LEAST_SHARE)
    best = int(np.argmin(total(relative * relative)))
    return scales[:, best], int(belows[best])


def lattice(
    seen: Measured, limits: tuple[float, float], width: Width, importance: Array | None
) -> Lattice:
    """No value passes `limits`. With no `importance` for each channel, they have one scale."""
    reaches = _reaches(seen, limits)
    if importance is None:
        reaches = reaches.max(1, keepdims=True)
    else:
        reaches = _lifted(reaches, importance, width.lift)
    if not reaches.any():
        reaches = np.ones_like(reaches)
    scale, below = _split(_within(reaches * width.headroom, limits), width.steps)
    return Lattice(np.maximum(scale, (scale.max() or 1.0) * LEAST_SHARE), below, width)
