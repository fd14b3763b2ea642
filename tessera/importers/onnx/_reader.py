"""An .onnx file as plain records, and what the onnx package knows of its operators."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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
NEWEST_OPSET = 29  # the last whose changes the rules know
_WITHOUT_STANDARD_SET = 13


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
    opset: int = NEWEST_OPSET  # the standard operator set of its model, or of its function
    overload: str = ""

    @property
    def place(self) -> str:
        return next(filter(None, self.outputs), self.kind)

    @property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from around them."""
        names = [name for name in self.inputs if name]
        for body in self.attributes.values():
            if isinstance(body, Body):
                own = set(body.names)
                used = [*(name for node in body.nodes for name in node.reads), *body.outputs]
                names += [name for name in used if name not in own]
        return names


@dataclass(frozen=True)
class TensorLiteral:
    """A tensor that is an attribute. Its array is of a wider type where its own is packed."""

    array: Array
    dtype: str


@dataclass(frozen=True)
class Reference:
    """An attribute within a function, whose value is the call's attribute of this name."""

    name: str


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

    @property
    def names(self) -> list[str]:
        """Of the tensors that it defines."""
        results = (name for node in self.nodes for name in node.outputs if name)
        return [*self.inputs, *self.constants, *results]


@dataclass(frozen=True)
class LocalFunction:
    body: Body
    defaults: dict[str, Any]  # of its attributes


Functions = Mapping[tuple[str, str], LocalFunction]  # by kind and overload


@dataclass(frozen=True)
class _Context:
    folder: Path | None  # of external data
    opset: int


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
    if min(tensor.dims, default=0) < 0:
        raise malformed(f'tensor "{tensor.name}" has the shape {list(tensor.dims)}')
    if (count := math.prod(tensor.dims)) > lib.TSR_MAX_ELEMENTS:
        raise Refusal("limit_exceeded", f'tensor "{tensor.name}" has {count:,} elements')
    if tensor.data_type > max(onnx.TensorProto.DataType.values()):
        message = f'tensor "{tensor.name}" has a type that this onnx package lacks'
        raise Refusal("unsupported_operator", message)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor.raw_data = _external(tensor, folder)
        tensor.data_location = onnx.TensorProto.DEFAULT
    array: Array = onnx.numpy_helper.to_array(tensor)
    dtype = type_name(tensor.data_type)
    return array if storage(dtype) == dtype else array.astype(storage(dtype))


def _attribute(attribute: Any, context: _Context) -> Any:
    if attribute.ref_attr_name:
        return Reference(attribute.ref_attr_name)
    value = require("onnx", "onnx").helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return TensorLiteral(_array(value, context.folder), type_name(value.data_type))
    if attribute.type == attribute.GRAPH:
        return _body(value, context)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _kind(domain: Any, name: Any) -> str:
    return _text(name) if domain in _STANDARD else f"{_text(domain)}.{_text(name)}"


def _node(node: Any, context: _Context) -> OnnxNode:
    attributes = {_text(field.name): _attribute(field, context) for field in node.attribute}
    if len(attributes) < len(node.attribute):
        raise malformed(f"a {node.op_type} node has two attributes of one name")
    inputs, outputs = (tuple(map(_text, names)) for names in (node.input, node.output))
    kind = _kind(node.domain, node.op_type)
    return OnnxNode(kind, inputs, outputs, attributes, context.opset, node.overload)


def _declared(info: Any) -> Declared:
    if not info.type.HasField("tensor_type"):
        return Declared((info.type.WhichOneof("value") or "undefined").removesuffix("_type"), None)
    tensor = info.type.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param)
        for dim in tensor.shape.dim
    )
    return Declared(type_name(tensor.elem_type), shape if tensor.HasField("shape") else None)


def _body(graph: Any, context: _Context) -> Body:
    if graph.sparse_initializer:
        message = "the model has sparse initializers; store them as ordinary tensors"
        raise Refusal("unsupported_operator", message)
    constants = {_text(it.name): _array(it, context.folder) for it in graph.initializer}
    declared = {
        _text(info.name): _declared(info)
        for info in (*graph.value_info, *graph.output, *graph.input)
    }
    for tensor in graph.initializer:
        declared[tensor.name] = Declared(type_name(tensor.data_type), tuple(tensor.dims))
    nodes = [_node(node, context) for node in graph.node]
    inputs = [info.name for info in graph.input if info.name not in constants]
    return Body(nodes, inputs, [info.name for info in graph.output], constants, declared)


def _with_opset(context: _Context, imports: Any) -> _Context:
    versions = [entry.version for entry in imports if entry.domain in _STANDARD]
    opset = max(versions, default=context.opset)
    newest = max(NEWEST_OPSET, require("onnx", "onnx").defs.onnx_opset_version())
    if opset > newest:
        message = f"the model uses operator set {opset}; export it with one up to {newest}"
        raise Refusal("unsupported_operator", message)
    return replace(context, opset=opset)


def _function(function: Any, around: _Context) -> LocalFunction:
    context = _with_opset(around, function.opset_import)
    inputs, outputs = ([*map(_text, names)] for names in (function.input, function.output))
    declared = {_text(info.name): _declared(info) for info in function.value_info}
    body = Body([_node(node, context) for node in function.node], inputs, outputs, {}, declared)
    defaults = {field.name: _attribute(field, context) for field in function.attribute_proto}
    return LocalFunction(body, defaults)


def read(data: bytes, folder: Path | None) -> tuple[Body, Functions]:
    """The main graph, and the functions that the model defines."""
    try:
        model = require("onnx", "onnx").ModelProto.FromString(data)
    except require("google.protobuf.message", "onnx").DecodeError as error:
        if "alloc failed" in str(error):  # protobuf has no class for this
            raise MemoryError from None
        raise
    if not model.graph.output:
        raise malformed("it has no graph with outputs")
    if not model.opset_import:  # it follows the graph, so a cut file can end just before it
        raise malformed("it names no operator set")
    context = _with_opset(_Context(folder, _WITHOUT_STANDARD_SET), model.opset_import)
    functions = {
        (_kind(it.domain, it.name), it.overload): _function(it, context) for it in model.functions
    }
    return _body(model.graph, context), functions


def inferred(data: bytes) -> dict[str, Declared]:
    """What the onnx package works out of the tensors within a model that `read` has taken."""
    onnx = require("onnx", "onnx")
    try:
        graph = onnx.shape_inference.infer_shapes(data, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    return {info.name: _declared(info) for info in (*graph.value_info, *graph.output)}


def outline(data: bytes) -> tuple[dict[str, Declared], set[str]]:
    """The main graph's inputs, and where its weights' external data lie. It makes no arrays."""
    graph = require("onnx", "onnx").ModelProto.FromString(data).graph
    weights = {tensor.name for tensor in graph.initializer}
    entries = (entry for tensor in graph.initializer for entry in tensor.external_data)
    inputs = {_text(info.name): _declared(info) for info in graph.input if info.name not in weights}
    return inputs, {_text(entry.value) for entry in entries if entry.key == "location"}


def _schema(node: OnnxNode) -> Any:
    defs = require("onnx", "onnx").defs
    try:
        return defs.get_schema(node.kind, max(node.opset, 0))
    except defs.SchemaError:
        return None


def last_change(node: OnnxNode) -> int:
    """The operator set that last changed the node's operator, or 0 if it is not a standard one."""
    return int(schema.since_version) if (schema := _schema(node)) else 0


def has_default(node: OnnxNode, name: str) -> bool:
    """Whether an attribute says only what leaving it out would."""
    known = schema.attributes.get(name) if (schema := _schema(node)) else None
    if known is None or not known.default_value.type:
        return False
    return bool(
        _attribute(known.default_value, _Context(None, node.opset)) == node.attributes[name]
    )
