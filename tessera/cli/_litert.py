"""The tensors that an installed LiteRT computes, for `tessera diff`."""

import contextlib
import warnings
from collections.abc import Sequence
from pathlib import Path

from tessera import _files
from tessera._arrays import Array
from tessera._extras import require
from tessera._native import Refusal
from tessera.cli import _dumps
from tessera.ops import Model

# What --against calls each of LiteRT's sets of kernels.
RESOLVERS = {
    "litert": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "litert-reference": "BUILTIN_REF",
    "litert-xnnpack": "BUILTIN",
}


def tensors(path: Path, model: Model, inputs: Sequence[Array], against: str) -> dict[str, Array]:
    if (
        not model.lowering.startswith("tflite/")
        or (data := _files.read_bytes(path))[4:8] != b"TFL3"
    ):
        raise Refusal("invalid_argument", f"--against {against} needs the .tflite file itself")
    litert = require("ai_edge_litert.interpreter", "litert")
    resolver = getattr(litert.OpResolverType, RESOLVERS[against])
    given = {port.name: array for port, array in zip(model.inputs, inputs, strict=True)}
    try:
        with warnings.catch_warnings(action="ignore"):
            interpreter = litert.Interpreter(
                model_content=data,
                experimental_op_resolver_type=resolver,
                experimental_preserve_all_tensors=True,
            )
        ports = interpreter.get_input_details()
        arrays = inputs if len(ports) == len(inputs) else [given.get(it["name"]) for it in ports]
        fed = [(port, it) for port, it in zip(ports, arrays, strict=True) if it is not None]
        for port, array in fed:
            if tuple(port["shape"]) != array.shape:
                interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
        for port, array in fed:
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
    except (ValueError, RuntimeError) as error:
        raise Refusal("peer_failed", f"LiteRT cannot run {path}: {error}") from None
    # State is read after the step there, and before it here.
    wanted = {node.name: node for node in _dumps.layers(model) if node.op != "state"}
    found = {}
    for detail in interpreter.get_tensor_details():
        node = wanted.pop(detail["name"] or f"tensor_{detail['index']}", None)
        if node and detail["dtype"] == node.dtype:
            with contextlib.suppress(ValueError):  # a delegate keeps this one to itself
                found[node.name] = interpreter.get_tensor(detail["index"]).reshape(node.shape)
    return found
