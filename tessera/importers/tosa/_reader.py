"""A .tosa flatbuffer as plain records, with every offset and size checked."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._native import Refusal
from tessera.importers.tosa import _schema

BITS = {"bool": 1, "int4": 4, "int8": 8, "int16": 16, "int32": 32, "int48": 48, "int64": 64}
STORAGE = {name: name for name in BITS} | {"int4": "int8", "int48": "int64"}
_EXPANSION = 16  # a file may point at one table many times: the most it may make us read, by size


def malformed(cause: str) -> Refusal:
    return Refusal("model_malformed", f"the TOSA file is truncated or corrupt: {cause}")


def range_of(dtype: str) -> tuple[int, int]:
    half = 1 << BITS[dtype] - 1
    return (0, 1) if dtype == "bool" else (-half, half - 1)


@dataclass(frozen=True)
class TosaSlot:
    """A tensor or a shape, as the file declares it."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None  # a negative extent is left open
    data: Array  # bytes
    is_variable: bool = False

    def values(self) -> Array:
        dtype = "int64" if self.dtype == "shape" else self.dtype
        count, width = math.prod(self.shape or ()), max(BITS[dtype] // 8, 1)
        size = (count + 1) // 2 if dtype == "int4" else count * width
        if self.shape is None or min(self.shape, default=0) < 0 or self.data.size < size:
            raise malformed(f'constant "{self.name}" has {self.data.size:,} bytes, not {size:,}')
        raw = self.data[:size]
        if dtype == "int4":
            flat = np.stack([raw << 4, raw], 1).view(np.int8).ravel()[:count] >> 4
        elif dtype == "int48":
            flat = np.pad(raw.reshape(count, 6), [(0, 0), (2, 0)]).view("<i8") >> 16
        else:
            flat = raw != 0 if dtype == "bool" else raw.view(f"<i{width}")
        return np.array(flat, STORAGE[dtype]).reshape(self.shape)


@dataclass(frozen=True)
class TosaOperator:
    kind: str
    reads: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    has_unknown_field: bool = False  # in its attribute table, from a later schema


@dataclass(frozen=True)
class BasicBlock:
    operators: list[TosaOperator]
    slots: dict[str, TosaSlot]
    inputs: list[str]
    outputs: list[str]


class _TosaFile:
    """Reads a table's field by its position in the schema."""

    def __init__(self, data: bytes) -> None:
        self._data, self._budget = data, _EXPANSION * len(data)
        self._table = require("flatbuffers", "tosa").table.Table

    def _array(self, start: int, count: int, dtype: str) -> Array:
        size = count * np.dtype(dtype).itemsize
        self._budget -= size
        if start < 0 or size < 0 or start + size > len(self._data):
            raise malformed(
                f"it has {len(self._data):,} bytes, and points to byte {start + size:,}"
            )
        if self._budget < 0:
            raise malformed("its tables overlap")
        return np.frombuffer(self._data, dtype, count, start)

    def follow(self, at: int) -> int:
        return at + int(self._array(at, 1, "<u4")[0])

    def _field(self, table: int, index: int) -> int:
        offset = self._table(self._data, table).Offset(4 + 2 * index) if table else 0
        return table + offset if offset else 0

    def has_field_from(self, table: int, index: int) -> bool:
        if not table:
            return False
        layout = table - int(self._array(table, 1, "<i4")[0])
        count = int(self._array(layout, 1, "<u2")[0]) // 2 - 2
        return bool(self._array(layout + 4 + 2 * index, max(count - index, 0), "<u2").any())

    def number(self, table: int, index: int, dtype: str = "<i4", default: int = 0) -> int:
        at = self._field(table, index)
        return int(self._array(at, 1, dtype)[0]) if at else default

    def child(self, table: int, index: int) -> int:
        at = self._field(table, index)
        return self.follow(at) if at else 0

    def _items(self, vector: int, dtype: str) -> Array:
        count = int(self._array(vector, 1, "<u4")[0]) if vector else 0
        return self._array(vector + 4, count, dtype)

    def vector(self, table: int, index: int, dtype: str) -> Array:
        return self._items(self.child(table, index), dtype)

    def children(self, table: int, index: int) -> list[int]:
        vector = self.child(table, index)
        steps = self._items(vector, "<u4").tolist()
        return [vector + 4 + 4 * at + step for at, step in enumerate(steps)]

    def text(self, at: int) -> str:
        return self._items(at, "u1").tobytes().decode()

    def names(self, table: int, index: int) -> list[str]:
        return [self.text(at) for at in self.children(table, index)]

    def tensor(self, table: int) -> TosaSlot:
        code, data = self.number(table, 2), self.vector(table, 3, "u1")
        if not data.size and (offset := self.number(table, 7, "<u8")) > 1:
            data = self._array(offset, self.number(table, 8, "<u8"), "u1")
        shape = None if self.number(table, 5, "u1") else (*self.vector(table, 1, "<i4").tolist(),)
        name, is_variable = self.text(self.child(table, 0)), bool(self.number(table, 4, "u1"))
        dtype = _named(_schema.TYPES, code, "type")
        if self.number(table, 9) or self.number(table, 11):  # a type and a shape for its scales
            dtype = f"block-scaled {dtype}"
        return TosaSlot(name, dtype, shape, data, is_variable)

    def shape(self, table: int) -> TosaSlot:
        name, rank = self.text(self.child(table, 0)), self.number(table, 1)
        return TosaSlot(name, "shape", (rank,), self.vector(table, 2, "u1"))

    def operator(self, table: int) -> TosaOperator:
        kind = _named(_schema.OPERATORS, self.number(table, 0), "operator")
        fields, attributes = self.child(table, 2), dict[str, Any]()
        for index, (name, form) in enumerate(_schema.ATTRIBUTES.get(kind, {}).items()):
            dtype = "u1" if form in ("bool", "[ubyte]") else "<i4"
            if form.startswith("["):
                attributes[name] = self.vector(fields, index, dtype).tolist()
            else:
                attributes[name] = self.number(fields, index, dtype)
        if "acc_type" in attributes:
            attributes["acc_type"] = _named(_schema.TYPES, attributes["acc_type"], "type")
        if fields and attributes and self.number(table, 1, "u1") != self.number(table, 0):
            raise malformed(f"{kind} has the attributes of another operator")
        names = self.names(table, 3), self.names(table, 4)
        return TosaOperator(kind, *names, attributes, self.has_field_from(fields, len(attributes)))


def _named(names: Any, code: int, what: str) -> str:
    return str(names[code]) if 0 <= code < len(names) else f"{what} {code}"


def read(data: bytes) -> BasicBlock:
    """The main block."""
    file = _TosaFile(data)
    root = file.follow(0)
    version = file.child(root, 0)
    major, minor = file.number(version, 0, default=-1), file.number(version, 1, default=-1)
    if major < 0:
        raise malformed("it has no version")
    if major != 1:
        message = (
            f"the file is TOSA {major}.{minor}, and Tessera reads 1.x; convert the model again"
        )
        raise Refusal("unsupported_operator", message)
    if file.number(file.child(root, 3), 1, "<u8") & ~_schema.KNOWN_FEATURES:
        message = "the file needs a feature of a later TOSA serialiser; write it for TOSA 1.0"
        raise Refusal("unsupported_operator", message)
    blocks = [block for region in file.children(root, 1) for block in file.children(region, 1)]
    if not blocks:
        raise malformed("it has no block")
    main = next((at for at in blocks if file.text(file.child(at, 0)) == "main"), blocks[0])
    slots = [*map(file.tensor, file.children(main, 2)), *map(file.shape, file.children(main, 5))]
    operators = [file.operator(at) for at in file.children(main, 1)]
    block = BasicBlock(
        operators, {it.name: it for it in slots}, file.names(main, 3), file.names(main, 4)
    )
    for names in (block.inputs, block.outputs, *(it.reads + it.outputs for it in operators)):
        for name in names:
            if name not in block.slots:
                raise malformed(f'tensor "{name:.200}" is not declared')
    if not block.outputs:
        raise malformed("it has no outputs")
    return block
