"""Sees numpy arrays, buffers and DLPack tensors as arrays, without copying them."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.strided._dlpack import borrow


def as_array(value: Any, role: str) -> Array:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray):
        if hasattr(value, "mask"):
            raise Refusal(
                "invalid_argument", f"the {role} is masked; move its .data and its .mask apart"
            )
        return value.view(np.ndarray)
    if isinstance(value, np.generic):
        scalar = np.array(value)
        scalar.flags.writeable = False
        return scalar
    if hasattr(value, "__dlpack__"):
        return borrow(value, role)
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError) as cause:
        raise Refusal(
            "invalid_argument",
            f"the {role} is a {type(value).__name__}; pass an array, a buffer or a DLPack tensor",
        ) from cause


def common_dtype(dst: Array, src: Array) -> np.dtype[Any]:
    dtype = dst.dtype
    if dtype.hasobject or src.dtype.hasobject:
        raise Refusal(
            "unsupported_dtype",
            f"{dtype if dtype.hasobject else src.dtype} elements refer to Python objects, so "
            "their bytes cannot be moved; use numpy.copyto",
        )
    if dtype != src.dtype:
        raise Refusal(
            "dtype_mismatch",
            f"the destination is {dtype} and the source {src.dtype}; convert one with astype",
        )
    return dtype


def integers(values: Iterable[SupportsIndex], what: str, count: int | None = None) -> list[int]:
    try:
        listed = [operator.index(value) for value in values]
    except TypeError as cause:
        raise Refusal("invalid_argument", f"{what} must be integers, not {values!r}") from cause
    if count is not None and len(listed) != count:
        raise Refusal(
            "invalid_argument", f"{what} must have one entry for each of {count} axes, not {listed}"
        )
    return listed


def axis_numbers(axes: Iterable[SupportsIndex], rank: int, count: int | None = None) -> list[int]:
    """Distinct axes, of which negative ones count from the end."""
    given = integers(axes, "axes", count)
    for axis in given:
        if not -rank <= axis < rank:
            raise Refusal("invalid_argument", f"there is no axis {axis} at rank {rank}")
    numbers = [axis % rank for axis in given]
    if len(set(numbers)) != len(numbers):
        raise Refusal("invalid_argument", f"the axes {given} name one axis twice")
    return numbers
