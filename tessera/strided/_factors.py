"""An update's type and factors, as the ABI takes them."""

import numbers
from typing import Any

import numpy as np

from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal, lib

Update = tuple[bytes, bytes, int, bool]  # alpha, beta, tsr_dtype, conjugate

_ARITHMETIC = (
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
_CODES = {name: getattr(lib, f"TSR_{name.upper()}") for name in _ARITHMETIC}
_KNOWN: dict[np.dtype[Any], int] = {}  # dtype.name takes microseconds


def dtype_code(dtype: np.dtype[Any]) -> int:
    if dtype not in _KNOWN:
        if not dtype.isnative or dtype.name not in _CODES:
            raise Refusal(
                "unsupported_dtype",
                f"an update takes {', '.join(_CODES)} in this machine's byte order, not {dtype}",
            )
        _KNOWN[dtype] = _CODES[dtype.name]
    return _KNOWN[dtype]


def _factor(given: Any, dtype: np.dtype[Any], name: str) -> bytes:
    value = given.item() if isinstance(given, np.generic | np.ndarray) and not given.ndim else given
    if not isinstance(value, int | float | numbers.Complex):
        raise Refusal("invalid_argument", f"{name} must be a number, not {given!r}")
    if dtype.kind != "c":
        if value.imag:
            raise Refusal("invalid_argument", f"{name} is {value}, but the arrays are {dtype}")
        value = value.real
    if dtype.kind in "iu":
        if value % 1 != 0:
            raise Refusal("invalid_argument", f"{name} is {value}; {dtype} needs a whole number")
        return np.array(int(value) % 256**dtype.itemsize, f"u{dtype.itemsize}").tobytes()
    if value in (0, 1):
        return np.array(value, dtype).tobytes()
    try:
        with np.errstate(over="raise"):
            return np.array(complex(value) if dtype.kind == "c" else float(value), dtype).tobytes()
    except (OverflowError, FloatingPointError) as cause:
        raise Refusal("invalid_argument", f"{name} is too large for {dtype}") from cause


@in_default_float_mode
def describe_update(dtype: np.dtype[Any], alpha: Any, beta: Any, conjugate: bool) -> Update:
    code = dtype_code(dtype)
    return _factor(alpha, dtype, "alpha"), _factor(beta, dtype, "beta"), code, bool(conjugate)
