"""The names and codes of tessera-ops/1, as docs/operators.md pins them."""

from typing import Any

import numpy as np

from tessera._native import Refusal

OPSET = "tessera-ops/1"
# A name's position is its code.
OPERATORS = (
    *("input", "constant", "state", "conv", "conv_transpose", "matmul", "rescale"),
    *("add", "sub", "mul", "div", "min", "max", "bit_and", "bit_or", "bit_xor", "shift_left"),
    *("equal", "less", "select", "abs", "bit_length", "clamp", "table", "pool", "reduce"),
    *("resize", "reshape", "transpose", "slice", "pad", "concat", "gather"),
)
ROUNDINGS = ("floor", "half_up", "half_away", "half_even", "double", "trunc")
FOLDS = ("sum", "max", "min", "argmax", "argmin")
RESIZE_MODES = ("nearest", "bilinear")
DTYPES = (None, "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
EDGES = (None, "half_away", "half_even", "dequantize", "normalize")
PROFILES = ("acc32", "acc64")


def code_of(name: object, table: tuple[str | None, ...], what: str) -> int:
    """The code of `name` in one of the tables above."""
    if name not in table:
        known = ", ".join(entry for entry in table if entry)
        raise Refusal("graph_malformed", f"{what} {name!r} is not one of {known}")
    return table.index(name)


def dtype_name(dtype: Any) -> str | None:
    """The storage type that `dtype` spells; None stays open."""
    try:
        name = None if dtype is None else np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    return DTYPES[code_of(name, DTYPES, "type")]
