"""Numbers in text, which have no type and may have no shape, for a tensor that has both."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._native import Refusal

_WHOLE = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_HEX = re.compile(r"[+-]?0[xX][\da-fA-F]{1,16}")
_REAL = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.ASCII | re.I)


@dataclass(frozen=True)
class Wanted:
    """The tensor that a file is read for. With `cases`, the file may hold several."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    title: str = "its tensor"
    cases: bool = False

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def real(self) -> bool:
        return self.dtype.kind not in "biu"

    def holds(self, value: int) -> bool:
        if self.real:
            return True
        low, high = dtype_range(self.dtype.name)
        return low <= value <= high


def malformed(place: str, problem: str) -> Refusal:
    return Refusal("text_malformed", f"{place}: {problem}")


def _from_bits(value: int, dtype: np.dtype[Any]) -> int:
    """Two's complement in `dtype`, or in a wider type that printf has extended it to."""
    if dtype.kind == "i":
        least = -(1 << (8 * dtype.itemsize - 1))
        for width in (8, 16, 32, 64):
            if width >= 8 * dtype.itemsize and least <= value - (1 << width) < 0:
                return value - (1 << width)
    return value


def number(word: str, dtype: np.dtype[Any] | None = None) -> int | float | None:
    """Hexadecimal gives the bits of a `dtype`, so 0xfe is -2 in an int8."""
    word = word.replace("\N{MINUS SIGN}", "-")
    if _WHOLE.fullmatch(word):
        return int(word)
    if _HEX.fullmatch(word):
        return int(word, 16) if dtype is None else _from_bits(int(word, 16), dtype)
    return float(word) if _REAL.fullmatch(word) else None


def array(numbers: Any, name: str) -> Array:
    """int64 or float64, in the shape of the nesting."""
    try:
        made = np.array(numbers)
    except ValueError:
        raise malformed(name, "its lists have different lengths") from None
    if made.dtype.kind not in "bif":
        raise malformed(name, "it holds something other than numbers of up to 64 bits")
    return made


def cuts(shape: Sequence[int]) -> set[int]:
    """Into how many equal runs each axis, with those before it, divides the elements."""
    return {1, *accumulate(shape, operator.mul)}


def regroups(shape: Sequence[int], other: Sequence[int]) -> bool:
    """Whether one is the other with neighbouring axes merged, which moves no element."""
    nested = cuts(shape) <= cuts(other) or cuts(other) <= cuts(shape)
    return nested and math.prod(shape) == math.prod(other)


def shaped(given: Array, wanted: Wanted, name: str) -> Array:
    """An array that has a shape of its own, in the tensor's; or with a first axis of cases."""
    if wanted.cases and given.ndim > 2 and given.shape[1:] == wanted.shape:
        return given
    if regroups(given.shape, wanted.shape):
        return given.reshape(wanted.shape)
    if wanted.cases and given.ndim > 1 and regroups(given.shape[1:], wanted.shape):
        return given.reshape(len(given), *wanted.shape)
    found = f"{name} has shape {list(given.shape)}"
    order = "; are its axes in another order?" if given.size == wanted.count else ""
    raise Refusal("shape_mismatch", f"{found}, but {wanted.title} has {list(wanted.shape)}{order}")
