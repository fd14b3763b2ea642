"""Inputs for a model that has no samples: ids, masks and floats, the same on every host."""

import math
from collections.abc import Mapping

import numpy as np

from tessera._arrays import Array
from tessera._layers.values import RANGES, storage
from tessera._quantizer.evaluate import Tensors
from tessera._quantizer.lower.wiring import Wiring
from tessera._quantizer.noise import Noise
from tessera._quantizer.samples import Sizes
from tessera.importers.onnx.extension import RULES, Body

_LENGTHS = (48, 16, 96, 32)  # along an open axis, as near as its range has them
_OCTAVES = (4, 16)  # the sizes of the patches in which a float input's slower parts are constant
_LEAST_SIDE = 16  # of an axis along which an input is smooth
_BYTE_SPREAD = 48


def _table_rows(wiring: Wiring, name: str) -> int | None:
    """Of the smallest table that the input indexes."""
    rows, waiting = [], [name]
    while waiting:
        source = waiting.pop()
        for node in wiring.readers[source]:
            table = wiring.body.constants.get(node.inputs[0]) if node.inputs else None
            moves = node.kind in ("Cast", "Concat") or (
                node.kind in RULES and RULES[node.kind].moves
            )
            if node.kind == "Gather" and table is not None and table.ndim:
                rows.append(table.shape[node.attributes.get("axis", 0)])
            elif moves and (node.inputs[0] == source or node.kind == "Concat"):
                waiting += filter(None, node.outputs)
    return min(rows, default=None)


def _smooth(noise: Noise, shape: tuple[int, ...]) -> Array:
    """Of variance 1. Along its last two long axes neighbours are alike, as in pictures and sound."""
    sides = [axis for axis, n in enumerate(shape) if axis and n >= _LEAST_SIDE][-2:]
    result = noise.normal(shape)
    if len(shape) < 3 or not sides:
        return result
    for size in _OCTAVES:
        part = noise.normal([-(-n // size) if axis in sides else n for axis, n in enumerate(shape)])
        for axis in sides:
            part = part.take(np.arange(shape[axis]) // size, axis)
        result += part
    return np.asarray(result / math.sqrt(1 + len(_OCTAVES)))


def _padded(noise: Noise, x: Array) -> Array:
    """With one value in the last three quarters of its longest axis, as silence or a backdrop has.

    Equal tokens have equal rounding errors, which then add up where others cancel.
    """
    if x.ndim < 3 or (length := max(x.shape[1:])) < _LEAST_SIDE:
        return x
    later = x.ndim - 1 - x.shape.index(length, 1)
    is_kept = np.arange(length).reshape(-1, *[1] * later) < length // 4
    return np.where(is_kept, x, -np.abs(noise.normal([1])))


class RandomInputs:
    def __init__(self, body: Body, shapes: Mapping[str, Sizes]) -> None:
        self._body, self._shapes = body, shapes
        wiring = Wiring(body)
        self._rows = {name: _table_rows(wiring, name) for name in body.inputs}
        self._batches = {shape[0] for shape in shapes.values() if len(shape) > 1}

    def _kind(self, name: str) -> str:
        dtype, words = self._body.declared[name].dtype, name.lower()
        if "mask" in words or dtype == "bool":
            return "masks"
        if dtype == "float32":
            return "normal floats"
        if "position" in words:
            return "positions"
        if self._rows[name]:
            return "ids"
        return "bytes" if dtype in ("int8", "uint8") else "lengths" if "len" in words else "ones"

    def __str__(self) -> str:
        return ", ".join(f"{self._kind(name)} for {name}" for name in self._body.inputs)

    def _size(self, size: int | range, number: int) -> int:
        if not isinstance(size, range):
            return size
        wanted = 1 if size in self._batches else _LENGTHS[number % len(_LENGTHS)]
        return size[min(max(-((size.start - wanted) // size.step), 0), len(size) - 1)]

    def _values(self, name: str, shapes: Mapping[str, tuple[int, ...]], noise: Noise, number: int) -> Array:
        kind, shape, rows = self._kind(name), shapes[name], self._rows[name]
        along = np.arange(shape[-1]) if shape else np.zeros((), np.int64)
        if kind == "masks":  # up to a quarter is padding
            length = along.size - int(noise.below(along.size // 4 + 1))
            return np.asarray(along < length)
        if kind == "positions":
            return np.asarray(along % (rows or along.size))
        if kind == "ids" and rows:
            return noise.below(min(rows, RANGES[self._body.declared[name].dtype][1] + 1), shape)
        if kind == "bytes":
            low, high = RANGES[self._body.declared[name].dtype]
            return np.clip(
                np.rint(_smooth(noise, shape) * _BYTE_SPREAD + (low + high) / 2), low, high
            )
        if kind == "lengths":
            return np.asarray(max(max(other, default=1) for other in shapes.values()))
        if kind == "normal floats":
            return _smooth(noise, shape) if number % 2 else _padded(noise, _smooth(noise, shape))
        return np.ones(())

    def case(self, number: int) -> Tensors:
        noise = Noise(number)
        shapes = {
            name: tuple(self._size(size, number) for size in self._shapes[name])
            for name in self._body.inputs
        }
        return {
            name: np.broadcast_to(self._values(name, shapes, noise, number), shape).astype(
                storage(self._body.declared[name].dtype), order="C"
            )
            for name, shape in shapes.items()
        }
