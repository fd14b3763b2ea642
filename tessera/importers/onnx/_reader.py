"""An .onnx file as plain records. Nothing else in the importer touches the onnx package."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._layers.values import storage
from tessera._native import Refusal, lib

# By TensorProto.DataType.
_TYPES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string"),
    *("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8", "float8", "float8", "float8", "uint4", "int4", "float4", "float8", "uint2", "int2"),
)
_STANDARD = ("", "ai.onnx")


def malformed(message: str) -> Refusal:
    return Refusal("model_malformed", f"the ONNX file is truncated or corrupt: {message}")


def type_name(code: int) -> str:
    return _TYPES[code] if 0 <= code < len(_TYPES) else f"type {code}"


@dataclass(frozen=True)
class OnnxNode:
    kind: str  # with its domain in front, unless that is the standard one
    inputs: tuple[str, ...]  # "" where one is left out
    outputs: tuple[str, ...]
    attributes: dict[str, Any]

    @property
    def place(self) -> str:
        return next(filter(None, self.outputs), self.kind)

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from around them."""
        names = [name for name in self.inputs if name]
        for body in self.attributes.values():
            if isinstance(body, Body):
                own = {*body.constants, *body.inputs}
                own.update(name for node in body.nodes for name in node.outputs)
                used = [*(name for node in body.nodes for name in node.reads), *body.outputs]
                names += [name for name in used if name not in own]
        return names


@dataclass(frozen=True)
class Declared:
    """What the file says of a tensor. An extent is a number, a symbol, or "" if unknown."""

    dtype: str
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True)
class Body:
    nodes: list[OnnxNode]
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, Array]
    declared: dict[str, Declared]


def _text(name: Any) -> str:
    if not isinstance(name, str) or "\0" in name:  # protobuf gives bytes where UTF-8 is broken
        raise malformed(f"the name {name!r:.80} is not text")
    return name


def _external(tensor: Any, folder: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = _text(entries.get("location", ""))
    where = f'tensor "{tensor.name}" keeps its data in "{location}"'
    if folder is None:
        raise Refusal("external_data", f"{where}; load the model by its path, not as bytes")
    path = Path(os.path.realpath(folder / location))
    if not path.is_relative_to(os.path.realpath(folder)):
        message = f"{where}, which leads out of the model's folder; copy the file into that folder"
        raise Refusal("external_data", message)
    if not path.is_file():
        raise Refusal("external_data", f"{where}, which is missing; put it beside the model")
    size, offset = path.stat().st_size, int(entries.get("offset", 0))
    length = int(entries.get("length", size - offset))
    if min(offset, length) < 0 or offset + length > size:
        message = f"{where}, at bytes {offset:,} to {offset + length:,}; the file has {size:,}"
        raise Refusal("external_data", message)
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise Refusal("external_data", f"{where}: {error.strerror}") from None


def _array(tensor: Any, folder: Path | None) -> Array:
    onnx = require("onnx", "onnx")
    if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) > lib.TSR_MAX_ELEMENTS:
        raise malformed(f'tensor "{tensor.name}" has the shape {list(tensor.dims)}')
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor.raw_data = _external(tensor, folder)
        tensor.data_location = onnx.TensorProto.DEFAULT
    array: Array = onnx.numpy_helper.to_array(tensor)
    dtype = type_name(tensor.data_type)
    return array if storage(dtype) == dtype else array.astype(storage(dtype))


def _attribute(attribute: Any, folder: Path | None) -> Any:
    value = require("onnx", "onnx").helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return _array(value, folder)
    if attribute.type == attribute.GRAPH:
        return _body(value, folder)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _node(node: Any, folder: Path | None) -> OnnxNode:
    domain = "" if node.domain in _STANDARD else f"{_text(node.domain)}."
    attributes = {field.name: _attribute(field, folder) for field in node.attribute}
    inputs, outputs = (tuple(map(_text, names)) for names in (node.input, node.output))
    return OnnxNode(domain + _text(node.op_type), inputs, outputs, attributes)


def _declared(info: Any) -> Declared:
    if not info.type.HasField("tensor_type"):
        return Declared((info.type.WhichOneof("value") or "undefined").removesuffix("_type"), None)
    tensor = info.type.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param)
        for dim in tensor.shape.dim
    )
    return Declared(type_name(tensor.elem_type), shape if tensor.HasField("shape") else None)


def _body(graph: Any, folder: Path | None) -> Body:
    if graph.sparse_initializer:
        message = "the model has sparse initializers; store them as ordinary tensors"
        raise Refusal("unsupported_operator", message)
    constants = {_text(tensor.name): _array(tensor, folder) for tensor in graph.initializer}
    declared = {
        _text(info.name): _declared(info)
        for info in (*graph.value_info, *graph.output, *graph.input)
    }
    for tensor in graph.initializer:
        declared[tensor.name] = Declared(type_name(tensor.data_type), tuple(tensor.dims))
    nodes = [_node(node, folder) for node in graph.node]
    for node, proto in zip(nodes, graph.node, strict=True):
        if node.kind == "Constant" and isinstance(node.attributes.get("value"), np.ndarray):
            declared[node.place] = Declared(type_name(proto.attribute[0].t.data_type), None)
    inputs = [info.name for info in graph.input if info.name not in constants]
    return Body(nodes, inputs, [info.name for info in graph.output], constants, declared)


def read(data: bytes, folder: Path | None) -> tuple[Body, int]:
    """The main graph, and the version of the standard operator set."""
    model = require("onnx", "onnx").ModelProto.FromString(data)
    versions = [entry.version for entry in model.opset_import if entry.domain in _STANDARD]
    if not model.graph.output:
        raise malformed("it has no graph with outputs")
    if not model.opset_import:  # it follows the graph, so a cut file can end just before it
        raise malformed("it names no operator set")
    if model.functions:
        model = require("onnx.inliner", "onnx").inline_local_functions(model)
    return _body(model.graph, folder), max(versions, default=13)
