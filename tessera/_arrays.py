"""What every part of the package says of numpy arrays."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

INT64_RANGE = (-(2**63), 2**63 - 1)
_CACHE_LINE = 64


@lru_cache
def dtype_range(dtype: str | None) -> tuple[int, int]:
    """The least and greatest value of an integer type or of "bool". None counts as int64."""
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype or "int64")
    return int(limits.min), int(limits.max)


def aligned_bytes(array: Array, dtype: np.dtype[Any]) -> memoryview:
    """A read-only copy of the elements as `dtype`, dense, that starts on a cache line."""
    size = array.size * dtype.itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % _CACHE_LINE :][:size]
    copy.view(dtype).reshape(array.shape)[...] = array
    return copy.data.toreadonly()
