"""Real functions of float32 arrays, the same on every host.

IEEE 754 fixes the four operations and the square root, so numpy does those. Every other function
comes from mpmath and is rounded to float32, in the places where TFLite calls its host's libm.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera.importers.tflite._fixed import INT16, nearest

Function = Callable[[Array], Array]
_HUGE = 2.0**128  # stands in for infinity: past every float32, and harmless to mpmath
_KNOTS = 512


@cache
def _context() -> Any:
    context = require("mpmath", "tflite").MPContext()
    context.prec = 64
    return context


def scalar(name: str, *arguments: float) -> float:
    """mpmath's function `name` in float64, or NaN where that is not real."""
    if any(map(math.isnan, arguments)):
        return math.nan
    context = _context()
    try:
        result = getattr(context, name)(*(min(max(value, -_HUGE), _HUGE) for value in arguments))
    except ZeroDivisionError:
        return math.inf
    return float(result) if isinstance(result, context.mpf) else math.nan


def exact(name: str) -> Callable[..., Array]:
    """mpmath's function `name`, element by element."""

    def apply(*arrays: Array) -> Array:
        spread = np.broadcast_arrays(*arrays)
        rows = zip(*(array.ravel().tolist() for array in spread), strict=True)
        results = np.array([scalar(name, *row) for row in rows], np.float64)
        return results.astype(np.float32).reshape(spread[0].shape)

    return apply


exp, log, tanh, erfc = exact("exp"), exact("log"), exact("tanh"), exact("erfc")
f32 = np.float32


def logistic(x: Array) -> Array:
    return f32(1) / (f32(1) + exp(-x))


def rsqrt(x: Array) -> Array:
    result: Array = f32(1) / np.sqrt(x)
    return result


def elu(x: Array) -> Array:
    return np.where(x < 0, exp(x) - f32(1), x)


def gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        inner = f32(0.7978845608028654) * (x + f32(0.044715) * x * x * x)
        return np.asarray(f32(0.5) * x * (f32(1) + tanh(inner)))
    return np.asarray(f32(0.5) * x * erfc(x * f32(-0.7071067811865476)))


def hard_swish(x: Array) -> Array:
    result: Array = x * np.clip(x + f32(3), f32(0), f32(6)) / f32(6)
    return result


def knots(function: Function, source: tuple[float, int], result: tuple[float, int]) -> Array:
    """TFLite's 513 samples of a function between two int16 grids, each a (scale, zero point).

    A sample is moved by half the error that interpolation makes in the middle of its segment.
    """
    low, high = (f32(source[0]) * f32(limit - source[1]) for limit in INT16)
    least, most = (f32(result[0]) * f32(limit - result[1]) for limit in INT16)
    step, gain = (high - low) / f32(_KNOTS), f32(65536) / (most - least)
    points = low + np.arange(_KNOTS + 1, dtype=np.float32) * step

    def sample(at: Array) -> Array:
        return np.clip(np.nan_to_num(function(at) * gain), f32(-(2**30)), f32(2**30))

    values = sample(points)
    rounded = nearest(values[:-1])
    error = nearest((values[1:] + rounded) / f32(2)) - nearest(sample(points[:-1] + step / f32(2)))
    samples = np.append(rounded - nearest(error / f32(2)), nearest(sample(np.array([high]))))
    return np.asarray(np.clip(samples, *INT16), np.int16)
