"""A program's types, and its tensors as numpy arrays."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tessera import _extras
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal, lib
from tessera.choreo._refusals import malformed

Array: TypeAlias = npt.NDArray[Any]

DTYPES = {
    "bool": lib.TSR_BOOL,
    "int8": lib.TSR_INT8,
    "uint8": lib.TSR_UINT8,
    "int16": lib.TSR_INT16,
    "uint16": lib.TSR_UINT16,
    "int32": lib.TSR_INT32,
    "uint32": lib.TSR_UINT32,
    "int64": lib.TSR_INT64,
    "fp16": lib.TSR_FLOAT16,
    "bf16": lib.TSR_BFLOAT16,
    "fp32": lib.TSR_FLOAT32,
}
_SPELLINGS = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "f16": "fp16",
    "f32": "fp32",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
}
FLOATS = ("fp16", "bf16", "fp32")


def dtype_name(dtype: Any) -> str:
    """The name in a program of a type given by any of its spellings, or as numpy's."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
    name = _SPELLINGS.get(name, name)
    if name not in DTYPES:
        raise malformed(f"{dtype!r} is not a type; use one of {', '.join(DTYPES)}")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The numpy type of a tensor whose `dtype` is `name`."""
    if name == "bf16":
        return _extras.bfloat16()
    return np.dtype(name.replace("fp", "float"))


@in_default_float_mode
def conform(name: str, value: Any, shape: tuple[int, ...], dtype: str) -> Array:
    """`value` as the tensor holds it. Floats round by way of fp32; integers must fit."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Refusal("shape_mismatch", f'"{name}" is no array: {error}') from None
    wanted = numpy_dtype(dtype)
    whole = array.dtype.kind in "biu" or not array.size
    if not (whole or (dtype in FLOATS and "float" in array.dtype.name)):
        raise Refusal("dtype_mismatch", f'"{name}" takes {dtype}, not {array.dtype}')
    if shape not in (array.shape, (1,) * (len(shape) - array.ndim) + array.shape):
        message = f'"{name}" must have shape {list(shape)}, not {list(array.shape)}'
        raise Refusal("shape_mismatch", message)
    if array.dtype != wanted and dtype in FLOATS:
        with np.errstate(over="ignore", invalid="ignore"):
            array = array.astype(np.float32).astype(wanted)
    elif array.dtype != wanted and array.size:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
        if int(array.min()) < low or int(array.max()) > high:
            raise Refusal("field_range", f'"{name}" has a value that {dtype} does not hold')
    return np.asarray(array, wanted, order="C").reshape(shape)


def little_endian(array: Array) -> bytes:
    """The elements as a sealed program stores them."""
    size = array.dtype.itemsize
    return array.reshape(-1).view(f"u{size}").astype(f"<u{size}").tobytes()
