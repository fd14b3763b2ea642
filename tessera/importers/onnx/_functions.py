"""Real functions of float64 arrays that give the same bits on every host.

IEEE 754 fixes the four operations and the square root. The functions that 16-bit tables need by
the hundred thousand are series in those alone, good to 1e-13. The rare ones come from mpmath.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera.importers.onnx._values import Unsupported

_LN2 = 0.6931471805599453
_MAX_SLOW = 1 << 17


def exp(x: Array) -> Array:
    x = np.clip(x, -800.0, 800.0)
    doublings = np.rint(np.nan_to_num(x) / _LN2)
    rest, total = x - doublings * _LN2, np.ones_like(x)
    for n in range(14, 0, -1):
        total = 1 + total * rest / n
    return np.asarray(np.ldexp(total, doublings.astype(np.int32)))


def log(x: Array) -> Array:
    fraction, exponent = np.frexp(x * math.sqrt(2))
    fraction = np.ldexp(x, 1 - exponent)  # in [1/sqrt 2, sqrt 2)
    ratio, total = (fraction - 1) / (fraction + 1), np.zeros_like(x)
    for n in range(23, 0, -2):
        total = 1 / n + total * ratio * ratio
    finite = 2 * ratio * total + (exponent - 1) * _LN2
    return np.select([x == 0, x == np.inf, x > 0], [-np.inf, np.inf, finite], np.nan)


def erf(x: Array) -> Array:
    x = np.clip(x, -6.0, 6.0)
    term = total = x
    for n in range(3, 220, 2):  # every term has the sign of x, so nothing cancels
        term = term * 2 * x * x / n
        total = total + term
    return np.asarray(np.clip(total * exp(-x * x) * 2 / math.sqrt(math.pi), -1, 1))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + exp(-x)))


def tanh(x: Array) -> Array:
    return np.where(np.abs(x) < 1e-4, x, 2 * sigmoid(2 * x) - 1)


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + log(1 + exp(-np.abs(x))))


def normal_share(x: Array, approximate: bool) -> Array:
    """What GELU multiplies x by."""
    if approximate:
        curve = tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        curve = erf(x / math.sqrt(2))
    share: Array = (1 + curve) / 2
    return share


def power(x: Array, y: Array) -> Array:
    if y.size == 1 and y.item() in range(9):
        return np.asarray(math.prod([x] * int(y.item()), start=np.ones_like(x * y)))
    sign = np.where(x < 0, np.where(y == np.rint(y), 1 - 2 * np.abs(np.fmod(y, 2)), np.nan), 1)
    return np.where(y == 0, 1, sign * exp(y * log(np.abs(x))))


def slow(name: str) -> Callable[[Array], Array]:
    """mpmath's function `name`."""

    def apply(x: Array) -> Array:
        if x.size > _MAX_SLOW:
            raise Unsupported(f"it computes in float32, on {x.size:,} values")
        context = require("mpmath", "onnx").MPContext()

        def one(value: float) -> float:
            result: Any = getattr(context, name)(value) if abs(value) < 1e39 else None
            return float(result) if isinstance(result, context.mpf) else math.nan

        return np.array([one(value) for value in x.ravel().tolist()]).reshape(x.shape)

    return apply
