"""The names and codes of docs/operators.md, and the integers that the oracles compute on."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
GraphNode: TypeAlias = dict[str, Any]
Graph: TypeAlias = dict[str, Any]
Shape: TypeAlias = list[int]

ROW_OPERATORS = ["linear", "embed", "norm", "activate", "rotary", "attention", "masked_attention"]
SEQUENCE_OPERATORS = ["append", "positions", "reduce_spans"]
RANKING_OPERATORS = ["top", "suppress"]
# In each table, a name's position is its code.
OPERATORS = [
    *("input", "constant", "state", "conv", "conv_transpose", "matmul", "rescale", "add", "sub"),
    *("mul", "div", "min", "max", "bit_and", "bit_or", "bit_xor", "shift_left", "equal", "less"),
    *("select", "abs", "bit_length", "clamp", "table", "pool", "reduce", "resize", "reshape"),
    *("transpose", "slice", "pad", "concat", "gather"),
    *("linear", "embed", "norm", "activate", "rotary", "attention", "append", "positions"),
    *("reduce_spans", "masked_attention", "top", "suppress"),
]
ROUNDINGS = ["floor", "half_up", "half_away", "half_even", "double", "trunc"]
KINDS = ["sum", "max", "min", "argmax", "argmin"]
MODES = ["nearest", "bilinear"]
TYPES = [None, "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
EDGES = [None, "half_away", "half_even", "dequantize", "normalize"]

SOURCES = ["input", "constant", "state"]
ELEMENTWISE = [
    *("rescale", "add", "sub", "mul", "div", "min", "max", "bit_and", "bit_or", "bit_xor"),
    *("shift_left", "equal", "less", "select", "abs", "bit_length", "clamp"),
]
GEOMETRY = 2**31 - 1
MAX_SHIFT = 62


class Refused(Exception):
    """The docs refuse this, with the code that is the first argument."""


def need(condition: Any, code: str) -> None:
    if not condition:
        raise Refused(code)


def agree(condition: object) -> None:
    need(condition, "shape_mismatch")


def between(values: Iterable[int], low: int, high: int = GEOMETRY) -> None:
    need(all(low <= value <= high for value in values), "graph_malformed")


def held(dtype: str | None) -> tuple[int, int]:
    """What a storage type holds. An open one may grow to int64."""
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype or "int64")
    return int(limits.min), int(limits.max)


def exact(values: Any) -> Array:
    """VALUE-1: an array of Python's unbounded integers."""
    array = np.asarray(values)
    return (array.astype(np.uint8) if array.dtype == bool else array).astype(object)


def rounded(n: Any, d: Any, rounding: str) -> Any:
    """ROUND-1 to ROUND-6: `n / d`, for arrays of unbounded integers with at least one axis."""
    n, d = np.where(d < 0, -n, n), abs(d)
    if rounding == "floor":
        return n // d
    if rounding == "half_up":
        return (2 * n + d) // (2 * d)
    if rounding == "half_even":
        up = rounded(n, d, "half_up")
        return np.where((2 * (n % d) == d) & (up % 2 == 1), up - 1, up)
    if rounding == "double":
        first = np.minimum(d, 2**31)
        return rounded(rounded(n, first, "half_up"), d // first, "half_away")
    magnitude = rounded(abs(n), d, {"half_away": "half_up", "trunc": "floor"}[rounding])
    return np.where(n < 0, -magnitude, magnitude)
