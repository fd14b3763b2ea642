"""The int16 logistic and tanh: one polyline, since tanh(x) = 2 logistic(2x) - 1."""

import math

import numpy as np

from tessera._arrays import Array
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._rules import narrow
from tessera.ops import Graph, Tensor

# How much 65536 logistic(i / 24) rises from each i to the next. TFLite's samples are fitted to
# lessen the error between them, so they are listed and not computed.
_RISES = (
    683, 682, 680, 680, 676, 674, 670, 667, 661, 657, 651, 645, 638, 632, 624, 616, 608, 599, 591,
    581, 572, 562, 552, 542, 532, 521, 511, 500, 489, 478, 467, 456, 446, 434, 424, 412, 402, 391,
    381, 370, 360, 349, 340, 329, 320, 310, 300, 291, 283, 273, 264, 256, 248, 240, 231, 224, 216,
    209, 202, 195, 188, 182, 175, 169, 162, 158, 151, 146, 140, 136, 130, 126, 121, 117, 112, 108,
    104, 100, 96, 93, 89, 86, 82, 79, 76, 74, 70, 68, 65, 62, 60, 58, 56, 53, 51, 49, 48, 45, 44,
    42, 40, 38, 38, 35, 34, 33, 32, 30, 29, 28, 27, 26, 24, 24, 23, 22, 20, 21, 19, 18, 18, 17, 17,
    15, 15, 15, 14, 13, 13, 12, 12, 11, 11, 11, 10, 9, 9, 9, 9, 8, 7, 8, 7, 7, 7, 6, 6, 6, 5, 6, 5,
    5, 5, 4, 4, 5, 4, 3, 4, 4, 3, 3, 3, 3, 3, 3, 3, 2, 3, 2, 2, 2, 3, 1, 2, 2, 2, 2, 1, 2, 1, 2, 1,
    1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1,
    0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 1,
)  # fmt: skip
_HEIGHTS = np.cumsum(_RISES)
_KNOTS = np.concatenate([-_HEIGHTS[::-1], [0], _HEIGHTS])
_SEGMENT_BITS = 9
_REACH = len(_RISES) << _SEGMENT_BITS
_HALF = 1 << 14
_LARGEST = _fixed.INT16[1]


def nearest_power(scale: float) -> int:
    """The exponent of the power of two that is nearest to `scale` by ratio."""
    fraction, exponent = math.frexp(scale)
    return exponent - 1 if fraction * fraction < 0.5 else exponent


def gain(scale: float, is_tanh: bool) -> tuple[int, int]:
    """The multiplier and shift that bring an operand to steps of 1 / (3 * 4096)."""
    left = nearest_power(scale) + 12
    within = 1.0006933874625807  # 2^0.001: how near a power of two counts as one
    can_shift = left == 0 or (is_tanh and left == 1)
    if can_shift and 1 / within < math.ldexp(scale, 12 - left) < within:
        return 3 << left, 0
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= _LARGEST / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return int(min(multiplier, _fixed.ONE)), shift


def _curve(g: Graph, x: Tensor, multiplier: Array | int, shift: int = 0) -> Tensor:
    """2^25 (logistic - 1/2)."""
    position = g.rescale(x, multiplier, shift, clamp=(-_REACH, _REACH))
    return _fixed.interpolate(g, position, _KNOTS, _SEGMENT_BITS)


def logistic(g: Graph, x: Tensor, multiplier: int, shift: int) -> Tensor:
    curve = _curve(g, x, multiplier, shift)
    return _fixed.halve(g, curve, 10, y_zero=_HALF, clamp=(1, _LARGEST), dtype="int16")


def tanh(g: Graph, x: Tensor, multiplier: int, shift: int) -> Tensor:
    if shift:  # the operand is rounded before it is doubled
        x, multiplier = g.rescale(x, multiplier, shift, clamp=(-_REACH, _REACH)), 1
    curve = _curve(g, x, 2 * multiplier)
    return _fixed.halve(g, curve, 9, clamp=(-_LARGEST, _LARGEST), dtype="int16")


def mixed(g: Graph, x: Tensor, is_tanh: Array) -> Tensor:
    """Of int16 steps of 2^-12: tanh in the chosen channels, and the logistic in the others."""
    curve = _curve(g, x, narrow(np.where(is_tanh, 6, 3)))
    centered = _fixed.halve(g, curve, narrow(np.where(is_tanh, 9, 10)))
    result = g.add(centered, narrow(np.where(is_tanh, 0, _HALF)))
    return g.clamp(result, -_LARGEST, _LARGEST, dtype="int16")
