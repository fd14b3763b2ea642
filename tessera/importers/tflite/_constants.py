"""The elements of a constant tensor: plain, packed into bytes, or pruned."""

import math
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera.importers.tflite import _schema
from tessera.importers.tflite._schema import malformed, vector

INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
FLOATS = ("float16", "float32", "float64")
PACKED = {"int4": 4, "int2": 2}  # their bits. Each becomes int8


def elements(raw: memoryview, dtype: str, shape: tuple[int, ...], name: str) -> Array:
    count = math.prod(shape)
    bits = PACKED.get(dtype) or 8 * np.dtype(dtype).itemsize
    if len(raw) < (size := (count * bits + 7) // 8):
        raise malformed(f'tensor "{name}" needs {size:,} bytes, and has {len(raw):,}')
    if dtype in PACKED:  # the first element lies in the lowest bits
        to_the_top = np.arange(8 - bits, -1, -bits, dtype=np.int8)
        unpacked: Array = np.frombuffer(raw, np.int8, size)[:, None] << to_the_top >> 8 - bits
        return unpacked.ravel()[:count].reshape(shape)
    stored = np.dtype("uint8" if dtype == "bool" else dtype).newbyteorder("<")
    return np.frombuffer(raw, stored, count).astype(dtype, copy=False).reshape(shape)


def _list_of(level: Any, field: str) -> Any:
    """One of the two lists of a compressed level, or None."""
    name = _schema.names("SparseIndexVector").get(getattr(level, f"{field}Type")(), "NONE")
    return None if name == "NONE" else _schema.member(level, field, name)


def parts_of(sparsity: Any) -> list[Any]:
    """Every table of a pruned tensor's description."""
    levels = _schema.tables(sparsity, "DimMetadata") if sparsity else []
    lists = [_list_of(one, field) for one in levels for field in ("ArraySegments", "ArrayIndices")]
    return [sparsity, *levels, *lists]


def _offsets(sparsity: Any, shape: tuple[int, ...], name: str) -> Array:
    """A pruned tensor is a tree with a level for each axis, then one for each blocked axis."""
    levels, total = _schema.tables(sparsity, "DimMetadata"), math.prod(shape)
    order = vector(sparsity, "TraversalOrder").tolist()
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis in vector(sparsity, "BlockMap").tolist():
        strides.append(strides[axis])
        strides[axis] *= levels[order.index(len(strides) - 1)].DenseSize()
    offsets = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        counts = np.full(offsets.size, level.DenseSize())
        if level.Format():
            counts = np.diff(vector(_list_of(level, "ArraySegments"), "Values"))
        if counts.sum() > total:
            raise malformed(f'the sparse tensor "{name}" has more elements than its shape')
        if level.Format():
            children = vector(_list_of(level, "ArrayIndices"), "Values")
        else:
            children = np.arange(counts.sum()) % max(level.DenseSize(), 1)
        offsets = np.repeat(offsets, counts) + children * strides[axis]
    if offsets.size and not 0 <= offsets.min() <= offsets.max() < total:
        raise malformed(f'the sparse tensor "{name}" has an element outside its shape')
    return offsets


def expanded(
    sparsity: Any, raw: memoryview, dtype: str, shape: tuple[int, ...], name: str
) -> Array:
    offsets = _offsets(sparsity, shape, name)
    kept = elements(raw, dtype, offsets.shape, name)
    dense = np.zeros(shape, kept.dtype)
    dense.flat[offsets] = kept
    return dense
