"""The names that a graph is built from, beside its operators, and their stored codes."""

from functools import lru_cache
from typing import Any

import numpy as np

from tessera._native import Refusal
from tessera.ops._operators import FORMAT, TABLE, VERSIONS

# Each version of the operator set, oldest first, with the operators that it has.
OPERATOR_SETS = {
    f"{FORMAT}/{version}": tuple(row.name for row in TABLE if row.since <= version)
    for version in sorted(VERSIONS)
}
OPSET = f"{FORMAT}/{min(VERSIONS)}"  # what the importers and decoders write
# A name's position is its code.
DTYPES = (None, "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
EDGES = (None, "half_away", "half_even", "dequantize", "normalize")
PROFILES = ("acc32", "acc64")


def code_of(name: object, table: tuple[str | None, ...], what: str) -> int:
    """The code of `name` in one of the tables of names."""
    if name not in table:
        known = ", ".join(entry for entry in table if entry)
        raise Refusal("graph_malformed", f"{what} {name!r} is not one of {known}")
    return table.index(name)


@lru_cache
def numpy_name(dtype: np.dtype[Any]) -> str:
    """`dtype.name`, which numpy works out anew, in Python, each time it is read."""
    return dtype.name


def dtype_name(dtype: Any) -> str | None:
    """The storage type that `dtype` spells; None stays open."""
    try:
        name = None if dtype is None else numpy_name(np.dtype(dtype))
    except TypeError:
        name = str(dtype)
    return DTYPES[code_of(name, DTYPES, "type")]
