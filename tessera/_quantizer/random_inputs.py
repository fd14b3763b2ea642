"""Inputs for a model that has no samples: ids, masks and floats, the same on every host."""

import math
from collections.abc import Mapping

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows import sums
from tessera._layers.rows.matrices import slabs
from tessera._layers.values import RANGES, storage
from tessera._quantizer.evaluate import Tensors
from tessera._quantizer.lower import roles
from tessera._quantizer.lower.wiring import Wiring
from tessera._quantizer.noise import Noise
from tessera._quantizer.samples import Sizes
from tessera.importers.onnx.extension import Body

_LENGTHS = (48, 16, 96, 32)  # along an open axis, as near as its range has them
_OCTAVES = (4, 16)  # the sizes of the patches in which a float input's slower parts are constant
_LEAST_SIDE = 16  # of an axis along which an input is smooth
_BYTE_SPREAD = 48
_UNDONE = {"Add": np.subtract, "Sub": np.add, "Mul": np.divide, "Div": np.multiply}
_COMMON_IDS, _COMMON_RARITY = 16, 4  # one id in so many is one of those


def _table_of(wiring: Wiring, name: str) -> Array | None:
    """The shortest table that the input indexes, along its first axis."""
    tables, waiting = [], [name]
    while waiting:
        source = waiting.pop()
        for node in wiring.readers[source]:
            table = wiring.body.constants.get(node.inputs[0]) if node.inputs else None
            passes = node.kind == "Cast" or roles.moves(node)
            if node.kind == "Gather" and table is not None and table.size and table.ndim:
                tables.append(np.moveaxis(table, node.attributes.get("axis", 0), 0))
            elif node.kind == "Concat" or (passes and node.inputs[0] == source):
                waiting += filter(None, node.outputs)
    return min(tables, key=len, default=None)


def _first_steps(wiring: Wiring, name: str) -> list[tuple[str, Array]]:
    """The arithmetic with constants by which a model standardises its own input."""
    steps, constants = [], wiring.body.constants
    while (node := wiring.only_reader(name)) and node.kind in _UNDONE:
        constant = constants.get(node.inputs[node.inputs[0] == name])
        is_swapped = node.inputs[0] != name and node.kind in ("Sub", "Div")
        if constant is None or is_swapped or constant.size != max(constant.shape, default=1):
            break
        if not np.isfinite(constant).all() or (node.kind in ("Mul", "Div") and not constant.all()):
            break
        steps.append((node.kind, constant.astype(np.float64)))
        name = node.place
    return steps


def _common_ids(table: Array) -> Array:
    """The rows in which one channel stands out most.

    In a trained vocabulary those are the separators and the commonest words. Every text has some,
    and they drive a model's largest values.
    """
    rows = table.reshape(len(table), -1)
    parts = [
        np.abs(slab).max(0) / np.sqrt(sums.total(slab * slab) + 1e-30) for _, slab in slabs(rows)
    ]
    return np.argsort(-np.concatenate(parts), kind="stable")[:_COMMON_IDS]


def _smooth(noise: Noise, shape: tuple[int, ...]) -> Array:
    """Of variance 1. Along its last two long axes neighbours are alike, as in pictures."""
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
        tables = {name: _table_of(wiring, name) for name in body.inputs}
        self._tables = {
            name: table[: RANGES[body.declared[name].dtype][1] + 1]
            for name, table in tables.items()
            if table is not None and body.declared[name].dtype in RANGES
        }
        self._steps = {name: _first_steps(wiring, name) for name in body.inputs}
        self._common: dict[str, Array] = {}
        self._batches = {shape[0] for shape in shapes.values() if len(shape) > 1}

    def _kind(self, name: str) -> str:
        dtype, words = self._body.declared[name].dtype, name.lower()
        if "mask" in words or dtype == "bool":
            return "masks"
        if dtype == "float32":
            return "normal floats"
        if "position" in words:
            return "positions"
        if name in self._tables:
            return "ids"
        return "bytes" if dtype in ("int8", "uint8") else "lengths" if "len" in words else "ones"

    def __str__(self) -> str:
        return ", ".join(f"{self._kind(name)} for {name}" for name in self._body.inputs)

    def _size(self, size: int | range, number: int) -> int:
        if not isinstance(size, range):
            return size
        wanted = 1 if size in self._batches else _LENGTHS[number % len(_LENGTHS)]
        return size[min(max(-((size.start - wanted) // size.step), 0), len(size) - 1)]

    def _ids(self, name: str, shape: tuple[int, ...], noise: Noise) -> Array:
        if name not in self._common:
            self._common[name] = _common_ids(self._tables[name])
        common = self._common[name][noise.below(len(self._common[name]), shape)]
        is_common = noise.below(_COMMON_RARITY, shape) == 0
        return np.where(is_common, common, noise.below(len(self._tables[name]), shape))

    def _floats(self, name: str, shape: tuple[int, ...], noise: Noise, is_padded: bool) -> Array:
        x = _padded(noise, _smooth(noise, shape)) if is_padded else _smooth(noise, shape)
        for kind, constant in reversed(self._steps[name]):
            undone = _UNDONE[kind](x, constant)
            x = undone if undone.shape == shape else x
        return x

    def _values(
        self, name: str, shapes: Mapping[str, tuple[int, ...]], noise: Noise, number: int
    ) -> Array:
        kind, shape = self._kind(name), shapes[name]
        along = np.arange(shape[-1]) if shape else np.zeros((), np.int64)
        if kind == "masks":  # up to half is padding
            length = along.size - int(noise.below(along.size // 2 + 1))
            return np.asarray(along < length)
        if kind == "positions":
            return np.asarray(along % len(self._tables.get(name, along.ravel())))
        if kind == "ids":
            return self._ids(name, shape, noise)
        if kind == "bytes":
            low, high = RANGES[self._body.declared[name].dtype]
            levels = np.rint(_smooth(noise, shape) * _BYTE_SPREAD + (low + high) / 2)
            return np.asarray(np.clip(levels, low, high))
        if kind == "lengths":
            return np.asarray(max(max(other, default=1) for other in shapes.values()))
        if kind == "normal floats":
            return self._floats(name, shape, noise, is_padded=number % 2 == 0)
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
