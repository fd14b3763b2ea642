"""Floats of every width as float32, and the check that weights are numbers."""

from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera._quantizer.source.building import FLOAT32, LINEAR, NORM
from tessera.importers.onnx.extension import Body, OnnxNode, TensorLiteral, type_name

_FLOATS = ("float16", "bfloat16", "float64")
_TYPE_ATTRIBUTES = ("to", "dtype", "stash_type", "precision", "softmax_precision")
# Any other operator may have an infinity for a mask or for a missing bound.
_WEIGHTED = ("Conv", "ConvTranspose", "MatMul", "Gemm", "BatchNormalization", LINEAR, NORM)


def _array(array: Array) -> Array:
    return array.astype(np.float32) if "float" in array.dtype.name and array.dtype != "f" else array


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, Body):
        return in_float32(value)
    if isinstance(value, TensorLiteral) and "float" in value.dtype:
        return TensorLiteral(_array(value.array), "float32")
    is_type = name in (*_TYPE_ATTRIBUTES, "output_dtype") and isinstance(value, int)
    return FLOAT32 if is_type and type_name(value) in _FLOATS else value


def _node(node: OnnxNode) -> OnnxNode:
    return replace(node, attributes={k: _attribute(k, v) for k, v in node.attributes.items()})


def in_float32(body: Body) -> Body:
    """It empties the old body's constants as it goes, so that only one is ever held twice."""
    constants = {name: _array(body.constants.pop(name)) for name in list(body.constants)}
    declared = {
        name: replace(said, dtype="float32") if said.dtype in _FLOATS else said
        for name, said in body.declared.items()
    }
    return Body([*map(_node, body.nodes)], body.inputs, body.outputs, constants, declared)


def check_numbers(body: Body) -> None:
    """Refuses a NaN in any constant that is read, and an infinity in weights."""
    for node in body.nodes:
        for name in node.inputs:
            array = body.constants.get(name)
            if array is None or array.dtype != np.float32 or not array.size:
                continue
            ends = np.array([array.min(), array.max()])
            is_table = node.kind == "Gather" and array.ndim > 1
            is_weights = node.kind in _WEIGHTED or is_table
            if np.isnan(ends).any() or (is_weights and np.isinf(ends).any()):
                is_bad = np.isnan(array) if np.isnan(ends).any() else np.isinf(array)
                at = [*map(int, np.unravel_index(is_bad.argmax(), array.shape))]
                message = (
                    f'the constant "{name}", which {node.kind} "{node.place}" reads, has '
                    f"{'NaN' if np.isnan(ends).any() else 'an infinity'} at {at}; "
                    "export the model from weights that are finite"
                )
                raise Refusal("model_malformed", message)
