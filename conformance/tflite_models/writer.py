"""Writes small .tflite files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
import tflite

Array = np.ndarray[Any, np.dtype[Any]]

# Which of an operator code's two numbers a file has. TensorFlow writes both, its releases before
# 2.4 the old one, and ai-edge-quantizer the new one.
NUMBERINGS = ("both", "new", "old")
_MOST_FIELDS = 32
_PACKED = {"int4": 4, "int2": 2}
_LATER_TYPES = {"int2": 19}  # than the package's schema


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: str
    scale: Any = None  # one, or one for each index of `axis`
    zero: int = 0
    axis: int = 0
    data: Array | None = None
    name: str | None = None
    variable: bool = False
    signature: tuple[int, ...] | None = None
    block: int = 0  # stores a matrix sparsely, as those runs of this many columns that are not 0


def constant(value: Any, dtype: str = "int32", scale: Any = None, **rest: Any) -> Tensor:
    data = np.asarray(value, "int8" if dtype in _PACKED else dtype)
    return Tensor(data.shape, dtype, scale, data=data, **rest)


@dataclass
class Operator:
    kind: str  # a builtin's name, or any other for a custom operator
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    table: str | None = None  # the options' table, without "Options"
    options: dict[str, Any] = field(default_factory=dict)
    intermediates: Sequence[Tensor] = ()
    custom: bytes = b""  # a custom operator's options


@dataclass
class Subgraph:
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    operators: Sequence[Operator]

    def tensors(self) -> list[Tensor]:
        groups = [(*op.inputs, *op.outputs, *op.intermediates) for op in self.operators]
        listed = [tensor for group in (self.inputs, *groups, self.outputs) for tensor in group]
        return list(dict.fromkeys(filter(None, listed)))


def _packed(values: Array, bits: int) -> Array:
    each = 8 // bits
    fields = np.pad(values.ravel().view(np.uint8), (0, -values.size % each)) & (1 << bits) - 1
    packed: Array = (fields.reshape(-1, each) << np.arange(0, 8, bits)).sum(axis=1)
    return packed.astype(np.uint8)


class _FileWriter:
    def __init__(self, forced: Mapping[str, Mapping[int, int]]) -> None:
        self.builder = flatbuffers.Builder(1024)
        self.forced = forced
        self.buffers = [self.table("Buffer")]
        self.kinds: list[str] = []

    def table(self, table: str, **fields: Any) -> int:
        stored = {name: self.stored(value) for name, value in fields.items() if value is not None}
        if forced := self.forced.get(table, {}):
            self.builder.StartObject(_MOST_FIELDS)
        else:
            getattr(tflite, f"{table}Start")(self.builder)
        for name, value in stored.items():
            getattr(tflite, f"{table}Add{name}")(self.builder, value)
        for position, value in forced.items():
            self.builder.PrependInt32Slot(position, value, None)
        return int(getattr(tflite, f"{table}End")(self.builder))

    def stored(self, value: Any) -> Any:
        """Text and arrays become offsets, as does a list of offsets."""
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, np.ndarray):
            self.builder.Prep(16, value.nbytes)
            return self.builder.CreateNumpyVector(value.ravel())
        if isinstance(value, list):
            self.builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                self.builder.PrependUOffsetTRelative(offset)
            return self.builder.EndVector()
        return value

    def sparse(self, matrix: Array, block: int) -> tuple[Array, int]:
        runs = matrix.reshape(len(matrix), -1, block)
        kept = np.asarray(runs.any(axis=2))
        fields = {"Segments": np.append(0, kept.sum(axis=1).cumsum()), "Indices": kept.nonzero()[1]}
        compressed = {"Format": tflite.DimensionType.SPARSE_CSR}
        for name, values in fields.items():
            compressed[f"Array{name}Type"] = tflite.SparseIndexVector.Int32Vector
            compressed[f"Array{name}"] = self.table("Int32Vector", Values=values.astype(np.int32))
        levels = {"DenseSize": len(matrix)}, compressed, {"DenseSize": block}
        return runs[kept], self.table(
            "SparsityParameters",
            TraversalOrder=np.arange(3, dtype=np.int32),
            BlockMap=np.ones(1, np.int32),
            DimMetadata=[self.table("DimensionMetadata", **level) for level in levels],
        )

    def tensor(self, tensor: Tensor, name: str) -> int:
        quantization = None
        if tensor.scale is not None:
            scales = np.atleast_1d(np.asarray(tensor.scale, np.float32))
            quantization = self.table(
                "QuantizationParameters",
                Scale=scales,
                ZeroPoint=np.full(scales.size, tensor.zero, np.int64),
                QuantizedDimension=tensor.axis,
            )
        sparsity = None
        if (data := tensor.data) is not None:
            if tensor.block:
                data, sparsity = self.sparse(data, tensor.block)
            raw = np.frombuffer(data.tobytes(), np.uint8)
            if tensor.dtype in _PACKED:
                raw = _packed(raw, _PACKED[tensor.dtype])
            self.buffers.append(self.table("Buffer", Data=raw))
        return self.table(
            "Tensor",
            Shape=np.array(tensor.shape, np.int32),
            ShapeSignature=tensor.signature and np.array(tensor.signature, np.int32),
            Type=_LATER_TYPES.get(tensor.dtype) or getattr(tflite.TensorType, tensor.dtype.upper()),
            Buffer=0 if tensor.data is None else len(self.buffers) - 1,
            Name=name if tensor.name is None else tensor.name,
            Quantization=quantization,
            Sparsity=sparsity,
            IsVariable=tensor.variable,
        )

    def operator(self, operator: Operator, numbers: Callable[..., Array]) -> int:
        if operator.kind not in self.kinds:
            self.kinds.append(operator.kind)
        table = operator.table and f"{operator.table}Options"
        union = (
            "BuiltinOptions2" if hasattr(tflite.BuiltinOptions2, str(table)) else "BuiltinOptions"
        )
        options = {}
        if table:
            options[f"{union}Type"] = getattr(getattr(tflite, union), table)
            options[union] = self.table(table, **operator.options)
        return self.table(
            "Operator",
            OpcodeIndex=self.kinds.index(operator.kind),
            Inputs=numbers(operator.inputs),
            Outputs=numbers(operator.outputs),
            Intermediates=numbers(operator.intermediates),
            CustomOptions=np.frombuffer(operator.custom, np.uint8) if operator.custom else None,
            **options,
        )

    def subgraph(self, subgraph: Subgraph) -> int:
        tensors = subgraph.tensors()

        def numbers(chosen: Sequence[Tensor | None]) -> Array:
            return np.array([tensors.index(one) if one else -1 for one in chosen], np.int32)

        return self.table(
            "SubGraph",
            Tensors=[self.tensor(tensor, f"t{at}") for at, tensor in enumerate(tensors)],
            Inputs=numbers(subgraph.inputs),
            Outputs=numbers(subgraph.outputs),
            Operators=[self.operator(operator, numbers) for operator in subgraph.operators],
        )

    def code(self, kind: str, numbering: str) -> int:
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        return self.table(
            "OperatorCode",
            BuiltinCode=None if numbering == "old" and number < 127 else number,
            DeprecatedBuiltinCode=None if numbering == "new" else min(number, 127),
            CustomCode=kind if number == tflite.BuiltinOperator.CUSTOM else None,
            Version=1,
        )

    def signature(self, model: Subgraph) -> int:
        tensors = model.tensors()
        inputs, outputs = (
            [
                self.table("TensorMap", Name=f"{side}{at}", TensorIndex=tensors.index(port))
                for at, port in enumerate(ports)
            ]
            for side, ports in (("in", model.inputs), ("out", model.outputs))
        )
        return self.table("SignatureDef", Inputs=inputs, Outputs=outputs, SignatureKey="model")


def write(
    *subgraphs: Subgraph,
    numbering: str = "both",
    signature: bool = False,
    metadata: str | None = None,
    forced: Mapping[str, Mapping[int, int]] | None = None,
) -> bytes:
    """A file whose model is the first subgraph.

    `forced` puts numbers in every table of a name, by position, known to the schema or not.
    """
    writer = _FileWriter(forced or {})
    root = writer.table(
        "Model",
        Version=3,
        Subgraphs=[writer.subgraph(subgraph) for subgraph in subgraphs],
        OperatorCodes=[writer.code(kind, numbering) for kind in writer.kinds],
        Buffers=writer.buffers,
        SignatureDefs=[writer.signature(subgraphs[0])] if signature else None,
        Metadata=[writer.table("Metadata", Name=metadata)] if metadata else None,
    )
    writer.builder.Finish(root, b"TFL3")
    return bytes(writer.builder.Output())


def chain(*operators: Operator) -> Subgraph:
    """Its inputs are the tensors that nothing computes, and its outputs the last operator's."""
    computed = {tensor for operator in operators for tensor in operator.outputs}
    read = dict.fromkeys(tensor for operator in operators for tensor in operator.inputs if tensor)
    inputs = [one for one in read if one not in computed and one.data is None and not one.variable]
    return Subgraph(inputs, operators[-1].outputs, operators)
