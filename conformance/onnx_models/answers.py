"""Holds a model to ONNX Runtime, operator by operator.

The model is cut at every integer tensor. Each piece gets Tessera's values as its inputs, so a
step of difference does not spread, and each operator is judged on its own.
"""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import tessera
from conformance._case import Array, Mismatch, same

# Of each operator that multiplies bytes: the positions of its weights and of their zero point.
_WEIGHTS_AT = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (1, 3)),
    "MatMulIntegerToFloat": (1, 5),
}


def _raise_operand(graph: Any, node: Any, at: int, new: str) -> None:
    """Gives `node` its operand `at` plus 128, as the uint8 tensor `new`. An absent one is 0."""
    node.input.extend([""] * (at + 1 - len(node.input)))
    raised = f"{new}: 128"
    graph.initializer.append(numpy_helper.from_array(np.array(128, np.int32), raised))
    if old := node.input[at]:
        half, wide, raised = raised, f"{new}: wide", f"{new}: raised"
        graph.node.append(helper.make_node("Cast", [old], [wide], to=TensorProto.INT32))
        graph.node.append(helper.make_node("Add", [wide, half], [raised]))
    graph.node.append(helper.make_node("Cast", [raised], [new], to=TensorProto.UINT8))
    node.input[at] = new


def _without_mixed_signs(source: Any) -> Any:
    """The same function, with int8 weights of uint8 data and their zero point both raised by 128.

    Without VNNI, ONNX Runtime adds pairs of uint8 by int8 products in 16 bits, and saturates.
    """
    model = copy.deepcopy(source)
    graph = model.graph
    types = {it.name: it.type.tensor_type.elem_type for it in graph.input}
    types |= {it.name: it.data_type for it in graph.initializer}
    graph.ClearField("node")
    for number, node in enumerate(copy.deepcopy(source).graph.node):
        if places := _WEIGHTS_AT.get(node.op_type):
            data, weights = types.get(node.input[0]), types.get(node.input[places[0]])
            if data == TensorProto.UINT8 and weights == TensorProto.INT8:
                for at in places:
                    _raise_operand(graph, node, at, f"operand {at} of node {number}, unsigned")
        graph.node.append(node)
    return model


def _packed(graph: Any) -> set[str]:
    """The computed tensors of four bits."""
    types = TensorProto.INT4, TensorProto.UINT4
    return {it.name for it in graph.value_info if it.type.tensor_type.elem_type in types}


def _skip_packed_identities(graph: Any) -> None:
    """ONNX Runtime has no Identity for them, so each reader takes the source."""
    packed, sources = _packed(graph), dict[str, str]()
    for node in list(graph.node):
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type == "Identity" and node.output[0] in packed:
            sources[node.output[0]] = node.input[0]
            graph.node.remove(node)


def run(model: Any, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """ONNX Runtime's unoptimised result."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(_without_mixed_signs(model).SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))


def _in_pieces(model: Any, seen: Mapping[str, Array]) -> tuple[dict[str, str], dict[str, Array]]:
    """Cuts `model` in place. Gives the operator behind each cut, and the new inputs."""
    graph, fed = model.graph, {}
    cuts = seen.keys() - _packed(graph)  # no array can feed those
    makers = {name: node.op_type for node in graph.node for name in node.output if name in cuts}
    for node in graph.node:
        for index, name in enumerate(node.input):
            if name in makers:
                node.input[index] = f"{name} as Tessera has it"
                fed[node.input[index]] = seen[name]
    for name, array in fed.items():
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
    known = {output.name for output in graph.output}
    graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(makers.keys() - known)))
    return makers, fed


def _near(what: str, got: Array, want: Array, tolerance: Any) -> None:
    same(f"{what}'s type and shape", np.zeros_like(got), np.zeros_like(want))
    wrong = ~(np.abs(got.astype(np.float64) - want) <= tolerance)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise Mismatch(f"{what}{list(at)}: got {got[at]}, want {want[at]}")


def hold(data: bytes, inputs: Mapping[str, Array], **options: Any) -> tuple[set[str], float]:
    """Raises a Mismatch, or gives the model's operators and the share of levels a step apart."""
    return hold_loaded(tessera.load(data, threads=1, **options), data, inputs)


def hold_loaded(
    model: tessera.Model, data: bytes, inputs: Mapping[str, Array]
) -> tuple[set[str], float]:
    source = onnx.ModelProto.FromString(data)
    names = [port.name for port in model.outputs]
    results = dict(zip(names, model.run(inputs), strict=True))
    reference = tessera.load(model.to_bytes(), kernels="reference")
    for name, result in zip(names, reference.run(inputs), strict=True):
        same(f"{model.kernels} {name}", results[name], result)
    seen = reference.trace(inputs)
    _skip_packed_identities(source.graph)
    makers, fed = _in_pieces(source, seen)
    apart = count = 0
    for name, want in run(source, {**inputs, **fed}).items():
        got = results.get(name, seen.get(name))
        assert got is not None
        if want.dtype.kind == "f":
            _near(name, got, want, 1e-4 * np.abs(want).max(initial=0) + 1e-6)
        elif makers.get(name, "").startswith(("Q", "Resize")):
            _near(f"{makers[name]} {name}", got, want, 1)
            apart, count = apart + int((got != want).sum()), count + want.size
        else:
            same(f"{makers.get(name)} {name}", got, want)
    return {node.op_type for node in source.graph.node}, apart / max(count, 1)
