"""A .tflite flatbuffer as plain records, with every index and size checked."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._layers import Unsupported
from tessera._native import Refusal, lib

INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
FLOATS = ("float16", "float32", "float64")
_SCHEMA_VERSION = 3
_MAX_EXPANSION = 1000  # elements of a sparse tensor for each byte of the file
_NAME_BYTES = 3500  # leaves room in the engine's limit for the suffixes of inner nodes


def malformed(cause: str) -> Refusal:
    return Refusal("model_malformed", f"the TFLite file is damaged: {cause}; export it again")


@dataclass(eq=False)
class Slot:
    """A tensor as the file declares it."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]  # the shape, with -1 for an extent that the caller may choose
    scales: Array  # float32; one, one a channel, or none
    zeros: Array
    data: Array | None
    is_variable: bool

    @property
    def has_fixed_shape(self) -> bool:
        """Whether the file gives a shape, and leaves no extent of it open."""
        return self.shape != () and self.shape == self.signature

    @property
    def quantized(self) -> bool:
        return self.scales.size > 0 and self.dtype in ("int8", "uint8", "int16")

    @property
    def scale(self) -> float:
        """The one scale, widened to float64."""
        if self.scales.size != 1:
            amount = "a scale for each channel" if self.scales.size else "no scale"
            raise Unsupported(f"one of its {self.dtype} tensors has {amount}")
        if self.scales[0] == 0 and self.data is not None and not self.data.any():
            return 0.0  # as the 16x8 converter writes a constant of zeros
        if not 0 < self.scales[0] < math.inf:
            raise malformed(f'tensor "{self.name}" has the scale {self.scales[0]}')
        return float(self.scales[0])

    @property
    def zero(self) -> int:
        zero = int(self.zeros[0]) if self.zeros.size else 0
        if abs(zero) >= 2**31:
            raise malformed(f'tensor "{self.name}" has the zero point {zero}')
        return zero


@dataclass(eq=False)
class Operator:
    kind: str  # the builtin's name, or a custom operator's own
    inputs: list[Slot | None]
    outputs: list[Slot]
    intermediates: list[Slot]
    options: Any  # a table of the schema, or None


@dataclass(eq=False)
class Subgraph:
    slots: list[Slot]
    inputs: list[Slot]
    outputs: list[Slot]
    operators: list[Operator]


@cache
def _names(enum: str) -> dict[int, str]:
    members = vars(getattr(require("tflite", "tflite"), enum))
    return {code: name for name, code in members.items() if not name.startswith("_")}


def _vector(table: Any, field: str, dtype: str = "int64") -> Array:
    """A vector field. The schema's readers give 0 for one that is absent."""
    found = getattr(table, f"{field}AsNumpy")() if table else 0
    return np.zeros(0, dtype) if isinstance(found, int) else found.astype(dtype, copy=False)


def _shape(table: Any, field: str, name: str) -> tuple[int, ...]:
    extents = _vector(table, field)
    if extents.size > 4 * lib.TSR_MAX_RANK:
        raise malformed(f'tensor "{name}" has rank {extents.size:,}')
    return tuple(extents.tolist())


class _TfliteFile:
    def __init__(self, data: bytes) -> None:
        self._schema = require("tflite", "tflite")
        self._data = data
        self._model = self._schema.Model.GetRootAs(data, 0)
        self._taken: set[str] = set()
        if (version := self._model.Version()) != _SCHEMA_VERSION:
            raise malformed(f"it has schema version {version}, not {_SCHEMA_VERSION}")
        self._buffers = [self._buffer(table) for table in self._tables(self._model, "Buffers")]
        self._kinds = [self._kind(code) for code in self._tables(self._model, "OperatorCodes")]

    def subgraphs(self) -> list[Subgraph]:
        return [self._subgraph(table) for table in self._tables(self._model, "Subgraphs")]

    def _tables(self, parent: Any, field: str) -> list[Any]:
        count = getattr(parent, f"{field}Length")()
        if count > min(len(self._data) // 8, lib.TSR_MAX_NODES):
            raise malformed(f"it claims {count:,} {field.lower()} in {len(self._data):,} bytes")
        return [getattr(parent, field)(index) for index in range(count)]

    @staticmethod
    def _kind(code: Any) -> str:
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        kind = _names("BuiltinOperator").get(number, f"builtin {number}")
        if kind == "CUSTOM":
            return f"custom {(code.CustomCode() or b'')[:80].decode('utf-8', 'replace')}"
        return kind

    def _subgraph(self, table: Any) -> Subgraph:
        slots = [self._slot(*both) for both in enumerate(self._tables(table, "Tensors"))]
        operators = [self._operator(entry, slots) for entry in self._tables(table, "Operators")]
        inputs, outputs = self._pick(table, "Inputs", slots), self._pick(table, "Outputs", slots)
        return Subgraph(slots, inputs, outputs, operators)

    @staticmethod
    def _pick(table: Any, field: str, slots: list[Slot], optional: bool = False) -> list[Any]:
        indices = _vector(table, field)
        if indices.size > lib.TSR_MAX_OPERANDS:
            raise malformed(f"a list of {field.lower()} has {indices.size:,} entries")
        least = -1 if optional else 0  # -1 marks an operand that is left out
        for index in indices.tolist():
            if not least <= index < len(slots):
                raise malformed(f"it refers to tensor {index}, and has {len(slots)}")
        return [slots[index] if index >= 0 else None for index in indices.tolist()]

    def _operator(self, table: Any, slots: list[Slot]) -> Operator:
        if (code := table.OpcodeIndex()) >= len(self._kinds):
            raise malformed(f"it refers to operator code {code}, and has {len(self._kinds)}")
        options = None
        for union in ("BuiltinOptions", "BuiltinOptions2"):
            name = _names(union).get(getattr(table, f"{union}Type")(), "NONE")
            if name != "NONE" and (stored := getattr(table, union)()):
                options = getattr(self._schema, name)()
                options.Init(stored.Bytes, stored.Pos)
        return Operator(
            self._kinds[code],
            self._pick(table, "Inputs", slots, optional=True),
            self._pick(table, "Outputs", slots),
            self._pick(table, "Intermediates", slots),
            options,
        )

    def _unique(self, raw: bytes | None, index: int) -> str:
        name = (raw or b"")[:_NAME_BYTES].decode("utf-8", "ignore").replace("\0", "")
        name = name or f"tensor_{index}"
        while name in self._taken:
            name = f"{name}_{index}"
        self._taken.add(name)
        return name

    def _slot(self, index: int, table: Any) -> Slot:
        name = self._unique(table.Name(), index)
        dtype = _names("TensorType").get(table.Type(), f"type {table.Type()}").lower()
        shape = _shape(table, "Shape", name)
        if min(shape, default=0) < -1:
            raise malformed(f'tensor "{name}" has the shape {list(shape)}')
        signature = _shape(table, "ShapeSignature", name)
        signature = signature if len(signature) == len(shape) else shape
        shape = tuple(1 if extent < 0 else extent for extent in shape)
        quantization = table.Quantization()
        scales = _vector(quantization, "Scale", "float32")
        zeros = _vector(quantization, "ZeroPoint")
        data = None
        if (buffer := table.Buffer()) >= max(len(self._buffers), 1):
            raise malformed(f'tensor "{name}" is in buffer {buffer}, of {len(self._buffers)}')
        if buffer and (raw := self._buffers[buffer]):
            sparsity = table.Sparsity()
            data = (
                self._dense(sparsity, raw, dtype, shape, name)
                if sparsity
                else _elements(raw, dtype, shape, name)
            )
            dtype = "int8" if dtype == "int4" else dtype
        return Slot(name, dtype, shape, signature, scales, zeros, data, table.IsVariable())

    def _indices(self, level: Any, field: str) -> Array:
        table = getattr(
            self._schema, _names("SparseIndexVector")[getattr(level, f"{field}Type")()]
        )()
        stored = getattr(level, field)()
        table.Init(stored.Bytes, stored.Pos)
        return _vector(table, "Values")

    def _dense(
        self, sparsity: Any, raw: memoryview, dtype: str, shape: tuple[int, ...], name: str
    ) -> Array | None:
        """A pruned tensor is a tree with a level for each axis, then one for each blocked axis."""
        if math.prod(shape) > _MAX_EXPANSION * len(self._data):
            raise malformed(f'the sparse tensor "{name}" has the shape {list(shape)}')
        levels = self._tables(sparsity, "DimMetadata")
        order = _vector(sparsity, "TraversalOrder").tolist()
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        for axis in _vector(sparsity, "BlockMap").tolist():
            strides.append(strides[axis])
            strides[axis] *= levels[order.index(len(strides) - 1)].DenseSize()
        offsets = np.zeros(1, np.int64)
        for axis, level in zip(order, levels, strict=True):
            counts = np.full(offsets.size, level.DenseSize())
            if level.Format():
                counts = np.diff(self._indices(level, "ArraySegments"))
            if counts.sum() > math.prod(shape):
                raise malformed(f'the sparse tensor "{name}" has more elements than its shape')
            if level.Format():
                children = self._indices(level, "ArrayIndices")
            else:
                children = np.tile(np.arange(level.DenseSize()), offsets.size)
            offsets = np.repeat(offsets, counts) + children * strides[axis]
        if (kept := _elements(raw, dtype, offsets.shape, name)) is None:
            return None
        dense = np.zeros(shape, kept.dtype)
        dense.flat[offsets] = kept
        return dense

    def _buffer(self, table: Any) -> memoryview:
        if (start := table.Offset()) <= 1:
            return _vector(table, "Data", "uint8").data
        if start + table.Size() > len(self._data):  # it is stored after the flatbuffer
            raise malformed(f"it ends at byte {len(self._data):,}, before the end of a buffer")
        return memoryview(self._data)[start : start + table.Size()]


def _elements(raw: memoryview, dtype: str, shape: tuple[int, ...], name: str) -> Array | None:
    if dtype not in (*INTEGERS, *FLOATS, "int4"):
        return None
    count = math.prod(shape)
    size = (count + 1) // 2 if dtype == "int4" else count * np.dtype(dtype).itemsize
    if len(raw) < size:
        raise malformed(f'tensor "{name}" needs {size:,} bytes, and has {len(raw):,}')
    if dtype == "int4":
        pairs = np.frombuffer(raw, np.int8, size)
        nibbles: Array = np.stack([pairs << 4 >> 4, pairs >> 4], axis=1)
        return nibbles.ravel()[:count].reshape(shape)
    stored = np.dtype("uint8" if dtype == "bool" else dtype).newbyteorder("<")
    return np.frombuffer(raw, stored, count).astype(dtype, copy=False).reshape(shape)


def read(data: bytes) -> list[Subgraph]:
    """The file's subgraphs. The first is the model, and the others are its subroutines."""
    subgraphs = _TfliteFile(data).subgraphs()
    if not subgraphs or not subgraphs[0].outputs:
        raise malformed("it has no subgraph with an output")
    return subgraphs
