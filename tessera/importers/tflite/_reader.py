"""A .tflite flatbuffer as plain records, with every index and size checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tessera._arrays import Array
from tessera._extras import require
from tessera._layers import Unsupported
from tessera._native import Refusal, lib
from tessera.importers.tflite import _constants, _schema
from tessera.importers.tflite._constants import FLOATS, INTEGERS, PACKED
from tessera.importers.tflite._schema import malformed, tables, vector

_SCHEMA_VERSION = 3
_MAX_EXPANSION = 1000  # elements of all sparse tensors, for each byte of the file
_NAME_BYTES = 3500  # leaves room in the engine's limit for the suffixes of inner nodes
_COMPRESSED = b"COMPRESSION_METADATA"  # says which buffers hold indices into tables of values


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
    is_variable: bool = False
    axis: int = 0  # along which the scales lie
    has_rank: bool = True  # without it, an empty shape may stand for any
    objection: str = ""  # what it has that no operator can take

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
        if self.scales[0] < 0:
            raise malformed(f'tensor "{self.name}" has the scale {self.scales[0]}')
        if not 0 < self.scales[0] < math.inf:
            message = (
                f'tensor "{self.name}" has the scale {self.scales[0]}, on which no value has a '
                "place; calibrate on samples that keep it finite and not all 0"
            )
            raise Refusal("model_malformed", message)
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
    options: Mapping[str, Any]  # those that `_fields` lists as read; empty without a table
    objection: str  # what it has that Tessera cannot follow


@dataclass(eq=False)
class Subgraph:
    slots: list[Slot]
    inputs: list[Slot]
    outputs: list[Slot]
    operators: list[Operator]


def _shape(table: Any, field: str, name: str) -> tuple[int, ...]:
    extents = vector(table, field)
    if extents.size > 4 * lib.TSR_MAX_RANK:
        message = f'tensor "{name}" has rank {extents.size:,}, past {lib.TSR_MAX_RANK}'
        raise Refusal("limit_exceeded", message)
    return tuple(extents.tolist())


def _pick(table: Any, field: str, slots: list[Slot], optional: bool = False) -> list[Any]:
    indices = vector(table, field)
    if indices.size > lib.TSR_MAX_OPERANDS:
        message = f"a list has {indices.size:,} {field.lower()}, past {lib.TSR_MAX_OPERANDS:,}"
        raise Refusal("limit_exceeded", message)
    least = -1 if optional else 0  # -1 marks an operand that is left out
    for index in indices.tolist():
        if not least <= index < len(slots):
            raise malformed(f"it refers to tensor {index}, and has {len(slots)}")
    return [slots[index] if index >= 0 else None for index in indices.tolist()]


def _kind(code: Any) -> str:
    number = _schema.builtin_number(code)
    kind = _schema.names("BuiltinOperator").get(number, f"builtin {number}")
    if kind == "CUSTOM":
        return f"custom {(code.CustomCode() or b'')[:80].decode('utf-8', 'replace')}"
    return kind


class _TfliteFile:
    def __init__(self, data: bytes) -> None:
        self._data = data
        model = require("tflite", "tflite").Model.GetRootAs(data, 0)
        self._taken: set[str] = set()
        self._expanded = 0
        if (version := model.Version()) != _SCHEMA_VERSION:
            raise malformed(f"it has schema version {version}, not {_SCHEMA_VERSION}")
        self._subgraphs = tables(model, "Subgraphs")
        if any(entry.Name() == _COMPRESSED for entry in tables(model, "Metadata")):
            message = "the weights are compressed for TFLite Micro; load the model from before that"
            raise Refusal("unsupported", message)
        self._buffers = [(one, self._bytes_of(one)) for one in tables(model, "Buffers")]
        self._codes = [
            (_kind(one), _schema.objection(one)) for one in tables(model, "OperatorCodes")
        ]

    def subgraphs(self) -> list[Subgraph]:
        return [self._subgraph(table) for table in self._subgraphs]

    def _subgraph(self, table: Any) -> Subgraph:
        slots = [self._slot(*both) for both in enumerate(tables(table, "Tensors"))]
        operators = [self._operator(entry, slots) for entry in tables(table, "Operators")]
        inputs, outputs = _pick(table, "Inputs", slots), _pick(table, "Outputs", slots)
        return Subgraph(slots, inputs, outputs, operators)

    def _operator(self, table: Any, slots: list[Slot]) -> Operator:
        if (code := table.OpcodeIndex()) >= len(self._codes):
            raise malformed(f"it refers to operator code {code}, and has {len(self._codes)}")
        kind, to_code = self._codes[code]
        options, to_options = _schema.options(table, kind)
        return Operator(
            kind,
            _pick(table, "Inputs", slots, optional=True),
            _pick(table, "Outputs", slots),
            _pick(table, "Intermediates", slots),
            options,
            to_code or to_options or _schema.objection(table),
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
        dtype = _schema.names("TensorType").get(table.Type(), f"type {table.Type()}").lower()
        shape = _shape(table, "Shape", name)
        if min(shape, default=0) < -1:
            raise malformed(f'tensor "{name}" has the shape {list(shape)}')
        signature = _shape(table, "ShapeSignature", name)
        if (number := table.Buffer()) >= max(len(self._buffers), 1):
            raise malformed(f'tensor "{name}" is in buffer {number}, of {len(self._buffers)}')
        buffer, raw = self._buffers[number] if number else (None, None)
        quantization, sparsity = table.Quantization(), table.Sparsity()
        slot = Slot(
            name,
            dtype,
            tuple(1 if extent < 0 else extent for extent in shape),
            signature if len(signature) == len(shape) else shape,
            vector(quantization, "Scale", "float32"),
            vector(quantization, "ZeroPoint"),
            None,
            table.IsVariable(),
            quantization.QuantizedDimension() if quantization else 0,
            bool(shape) or table.HasRank(),
            _schema.objection(table, buffer, quantization, *_constants.parts_of(sparsity)),
        )
        if raw and not slot.objection and dtype in (*INTEGERS, *FLOATS, *PACKED):
            slot.data = self._elements(slot, raw, sparsity)
            slot.dtype = "int8" if dtype in PACKED else dtype
        return slot

    def _elements(self, slot: Slot, raw: memoryview, sparsity: Any) -> Array:
        if not sparsity:
            return _constants.elements(raw, slot.dtype, slot.shape, slot.name)
        self._expanded += math.prod(slot.shape)
        if self._expanded > _MAX_EXPANSION * len(self._data):
            message = (
                f'the sparse tensors up to "{slot.name}" have {self._expanded:,} elements, '
                f"past {_MAX_EXPANSION:,} for each byte of the file"
            )
            raise Refusal("limit_exceeded", message)
        return _constants.expanded(sparsity, raw, slot.dtype, slot.shape, slot.name)

    def _bytes_of(self, buffer: Any) -> memoryview:
        if (start := buffer.Offset()) <= 1:
            return vector(buffer, "Data", "uint8").data
        if start + buffer.Size() > len(self._data):  # it is stored after the flatbuffer
            raise malformed(f"it ends at byte {len(self._data):,}, before the end of a buffer")
        return memoryview(self._data)[start : start + buffer.Size()]


def read(data: bytes) -> list[Subgraph]:
    """The file's subgraphs. The first is the model, and the others are its subroutines."""
    subgraphs = _TfliteFile(data).subgraphs()
    if not subgraphs or not subgraphs[0].outputs:
        raise malformed("it has no subgraph with an output")
    return subgraphs
