"""A float32 model in the other forms that the quantiser takes.

Each gives the file, and a float32 model that computes what the file means.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance import Array

_FLOAT, _HALF = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
Form = Callable[[bytes], tuple[bytes, bytes]]


def _put(model: Any, name: str, array: Array) -> None:
    (tensor,) = (it for it in model.graph.initializer if it.name == name)
    tensor.CopyFrom(numpy_helper.from_array(array, name))


def _constants(model: Any) -> dict[str, Array]:
    tensors = model.graph.initializer
    return {it.name: numpy_helper.to_array(it) for it in tensors if it.data_type == _FLOAT}


def float16(data: bytes) -> tuple[bytes, bytes]:
    half, twin = (onnx.load_from_string(data) for _ in range(2))
    for name, array in _constants(twin).items():
        rounded = np.where(np.isfinite(array), array.clip(-65504, 65504), array).astype(np.float16)
        _put(half, name, rounded)
        _put(twin, name, rounded.astype(np.float32))
    for info in (*half.graph.input, *half.graph.output, *half.graph.value_info):
        if info.type.tensor_type.elem_type == _FLOAT:
            info.type.tensor_type.elem_type = _HALF
    for attribute in (it for node in half.graph.node for it in node.attribute):
        if attribute.name == "to" and attribute.i == _FLOAT:
            attribute.i = _HALF
    return half.SerializeToString(), twin.SerializeToString()


def _dynamic_product(node: Any, scale: str) -> list[Any]:
    """As ONNX Runtime's quantize_dynamic writes it."""
    (x, weights), (y,) = node.input[:2], node.output
    levels, step, zero, sums, floats, both = (f"{y}_{count}" for count in range(6))
    product = helper.make_node(f"{node.op_type}Integer", [levels, weights, zero], [sums])
    product.attribute.extend(node.attribute)
    return [
        helper.make_node("DynamicQuantizeLinear", [x], [levels, step, zero]),
        product,
        helper.make_node("Cast", [sums], [floats], to=_FLOAT),
        helper.make_node("Mul", [step, scale], [both]),
        helper.make_node("Mul", [floats, both], [y]),
    ]


def _dequantized_product(node: Any, scale: str) -> list[Any]:
    levels, node.input[1] = node.input[1], f"{node.input[1]}_floats"
    return [helper.make_node("DequantizeLinear", [levels, scale], [node.input[1]]), node]


def _with_levels(data: bytes, product: Callable[[Any, str], list[Any]]) -> tuple[bytes, bytes]:
    model, twin = (onnx.load_from_string(data) for _ in range(2))
    constants, nodes = _constants(twin), []
    for node in onnx.load_from_string(data).graph.node:
        if node.op_type in ("MatMul", "Conv") and (name := node.input[1]) in constants:
            scale = np.asarray(np.abs(constants[name]).max() / 127, np.float32)
            levels = np.rint(constants[name] / scale).astype(np.int8)
            _put(model, name, levels)
            _put(twin, name, levels * scale)
            model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}_scale"))
            nodes += product(node, f"{name}_scale")
        else:
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model.SerializeToString(), twin.SerializeToString()


FORMS: dict[str, Form] = {
    "float32": lambda data: (data, data),
    "float16": float16,
    "dynamic": lambda data: _with_levels(data, _dynamic_product),
    "weight-only": lambda data: _with_levels(data, _dequantized_product),
}
