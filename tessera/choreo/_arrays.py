"""Tensors as numpy arrays."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tessera import _extras
from tessera._native import Refusal
from tessera.choreo._forms import DTYPES, SPELLINGS, malformed

Array: TypeAlias = npt.NDArray[Any]


def dtype_name(dtype: Any) -> str:
    """The name in a program of a type given by any of its spellings, or as numpy's."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
    name = SPELLINGS.get(name, name)
    if name not in DTYPES:
        raise malformed(f"{dtype!r} is not a type; use one of {', '.join(DTYPES)}")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bf16":
        return _extras.bfloat16()
    return np.dtype(name.replace("fp", "float"))


def conform(name: str, value: Any, shape: tuple[int, ...], dtype: str) -> Array:
    """`value` as the tensor holds it. Floats round by way of fp32; integers must fit."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Refusal("shape_mismatch", f'"{name}" is no array: {error}') from None
    wanted = numpy_dtype(dtype)
    whole = array.dtype.kind in "biu" or not array.size
    if not (whole or ("f" in dtype and "float" in array.dtype.name)):
        raise Refusal("dtype_mismatch", f'"{name}" takes {dtype}, not {array.dtype}')
    if shape not in (array.shape, (1,) * (len(shape) - array.ndim) + array.shape):
        message = f'"{name}" must have shape {list(shape)}, not {list(array.shape)}'
        raise Refusal("shape_mismatch", message)
    if array.dtype != wanted and "f" in dtype:
        with np.errstate(over="ignore", invalid="ignore"):
            array = array.astype(np.float32).astype(wanted)
    elif array.dtype != wanted and array.size:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
        if not low <= int(array.min()) <= int(array.max()) <= high:
            raise Refusal("field_range", f'"{name}" has a value that {dtype} does not hold')
    return np.asarray(array, wanted, order="C").reshape(shape)


def little_endian(array: Array) -> bytes:
    size = array.dtype.itemsize
    return array.reshape(-1).view(f"u{size}").astype(f"<u{size}").tobytes()
