"""Types, fills and the transcendentals."""

import base64
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Entry: TypeAlias = Mapping[str, Any]

FLOATS = ("bf16", "fp16", "fp32")
_HIGH, _LOW = 0.6931471803691238, 1.9082149292705877e-10


class Fault(Exception):
    """Its arguments are codes. An operation that breaks several rules may report any of them."""


def need(condition: Any, code: str) -> None:
    if not condition:
        raise Fault(code)


def affine(value: Any, variables: Mapping[str, int]) -> int:
    if not isinstance(value, dict):
        return int(value)
    return sum(it * (1 if name == "const" else variables[name]) for name, it in value.items())


def limits(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def size_of(dtype: str) -> int:
    return {"bf16": 2, "fp16": 2, "fp32": 4}.get(dtype) or np.dtype(dtype).itemsize


def is_real(values: Array) -> bool:
    return values.dtype.kind == "f"


def _bf16(value: float) -> float:
    """To 8 significant bits, ties to even, with float32's exponents."""
    if not math.isfinite(value) or value == 0:
        return value
    unit = 2.0 ** max(math.frexp(value)[1] - 8, -133)
    return math.copysign(round(value / unit) * unit, value)


def _whole(value: float, low: int, high: int) -> int:
    if math.isnan(value):
        return 0
    return low if value <= low else high if value >= high else round(value)


def narrow(values: Array, dtype: str) -> Array:
    if dtype not in FLOATS:
        whole = [_whole(it, *limits(dtype)) for it in values.ravel().tolist()]
        return np.array(whole, np.int64).reshape(values.shape)
    single = values.astype(np.float32)
    if dtype == "bf16":
        nearest = [_bf16(it) for it in single.ravel().tolist()]
        return np.array(nearest).astype(np.float32).reshape(values.shape)
    return single.astype(np.float16).astype(np.float32) if dtype == "fp16" else single


def spread(number: Any, shape: tuple[int, ...], dtype: str) -> Array:
    real = not isinstance(number, int)
    return narrow(np.full(shape, float(number) if real else number, "f4" if real else "i8"), dtype)


def _mix(state: int) -> int:
    z = (state + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def initial(tensor: Entry) -> Array:
    """A tensor's elements before a run, in row-major order."""
    count, dtype, fill = math.prod(tensor["shape"]), tensor["dtype"], tensor.get("fill", 0)
    real = dtype in FLOATS
    if "base64" in tensor:
        raw = base64.b64decode(tensor["base64"])
        if dtype == "bf16":
            return (np.frombuffer(raw, "<u2").astype(np.uint32) << 16).view(np.float32)
        stored = np.dtype(dtype.replace("fp", "float")).newbyteorder("<")
        return narrow(np.frombuffer(raw, stored), dtype)
    if "values" in tensor:
        return narrow(np.array(tensor["values"], "f4" if real else "i8").ravel(), dtype)
    if not isinstance(fill, dict):
        return narrow(np.arange(count), dtype) if fill == "iota" else spread(fill, (count,), dtype)
    low, width = fill["low"], fill["high"] - fill["low"]
    hashes = [_mix(_mix(fill.get("seed", 0)) + i) for i in range(count)]
    drawn = [low + (width * (h >> 40) / 2**24 if real else h % (width + 1)) for h in hashes]
    return narrow(np.array(drawn), dtype)


def exp(x: float) -> float:
    if math.isnan(x) or abs(x) > 800:
        return 0.0 if x < 0 else x * math.inf
    k = math.floor(x * 1.4426950408889634 + 0.5)
    r, t = (x - k * _HIGH) - k * _LOW, 1.0
    for n in range(13, 0, -1):
        t = 1 + t * (r / n)
    return float(np.ldexp(t, k))


def ln(x: float) -> float:
    if not 0 < x < math.inf:
        return -math.inf if x == 0 else x if x > 0 else math.nan
    m, k = math.frexp(x)
    if 2 * m <= math.sqrt(2):
        m, k = 2 * m, k - 1
    s, t = (m - 1) / (m + 1), 0.0
    for n in range(23, 0, -2):
        t = 1 / n + t * (s * s)
    return k * _HIGH + (2 * s * t + k * _LOW)
