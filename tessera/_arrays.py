"""What every part of the package says of numpy arrays."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

INT64_RANGE = (-(2**63), 2**63 - 1)


@lru_cache
def dtype_range(dtype: str | None) -> tuple[int, int]:
    """The least and greatest value of an integer type or of "bool". None counts as int64."""
    if dtype == "bool":
        return 0, 1
    limits = np.iinfo(dtype or "int64")
    return int(limits.min), int(limits.max)
