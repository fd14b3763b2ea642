"""Operators that are several standard ones in one node, spelt out. Most are ONNX Runtime's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tessera._quantizer.source.building import INT64, operands, swapped, transposed
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.inference import Unknown
from tessera.importers.onnx.extension import MICROSOFT, OnnxNode, axis_in

Spelling = Callable[[Draft, OnnxNode], Any]
_SPELLINGS: dict[str, Spelling] = {}
# The attributes that an activation's parameters stand for, in their order.
_PARAMETERS = {"Clip": ("min", "max"), "LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta")}


def spells(*kinds: str, domain: str = MICROSOFT) -> Callable[[Spelling], Spelling]:
    def enter(spelling: Spelling) -> Spelling:
        _SPELLINGS.update({domain + kind: spelling for kind in kinds})
        return spelling

    return enter


def spell(draft: Draft, node: OnnxNode) -> Any:
    return _SPELLINGS[node.kind](draft, node) if node.kind in _SPELLINGS else None


def plus(draft: Draft, x: str, other: str) -> str:
    """`other` may be left out."""
    return draft.add("Add", x, other) if other else x


def _without(node: OnnxNode, kind: str, *prefixes: str) -> OnnxNode:
    kept = {name: it for name, it in node.attributes.items() if not name.startswith(prefixes)}
    return replace(node, kind=kind, attributes=kept, outputs=node.outputs[:1])


@spells("Erfc", domain="")  # no operator of ONNX, but tf2onnx leaves it in Keras's GELU
def _erfc(draft: Draft, node: OnnxNode) -> str:
    return draft.add("Sub", 1.0, draft.add("Erf", *node.inputs))


@spells("ReduceLogSum", "ReduceLogSumExp", domain="")
def _log_of_sum(draft: Draft, node: OnnxNode) -> str | None:
    (x, *_), rank = node.inputs, len(draft.shape(node.inputs[0]))
    if node.attributes.get("noop_with_empty_axes"):
        return None
    axes = draft.query(node).axes(rank) or list(range(rank))
    top = draft.add("ReduceMax", x, axes) if node.kind.endswith("Exp") else ""
    terms = draft.add("Exp", draft.add("Sub", x, top)) if top else x
    result = plus(draft, draft.add("Log", draft.add("ReduceSum", terms, axes)), top)
    return result if node.attributes.get("keepdims", 1) else draft.add("Squeeze", result, axes)


@spells("OneHot", domain="")
def _one_hot(draft: Draft, node: OnnxNode) -> str:
    indices, depth, values = node.inputs
    count, (off, on) = int(draft.array(depth).item()), draft.array(values)
    axis = axis_in(node.attributes.get("axis", -1), rank := len(draft.shape(indices)) + 1)
    given = draft.add("Unsqueeze", draft.add("Cast", indices, to=INT64), [axis])
    tests = []
    for first in (0, -count):  # an index may count from the end
        classes = draft.add("Range", first, first + count, 1)
        classes = draft.add("Reshape", classes, [-1] + [1] * (rank - 1 - axis))
        tests.append(draft.add("Equal", given, classes))
    return draft.add("Where", draft.add("Or", *tests), on, off)


@spells("Gelu", "BiasGelu", "FastGelu")
def _gelu(draft: Draft, node: OnnxNode) -> str:
    form = "tanh" if node.kind.endswith("FastGelu") else "none"
    return draft.add("Gelu", plus(draft, *operands(node, 2)), approximate=form)


@spells("QuickGelu")
def _quick_gelu(draft: Draft, node: OnnxNode) -> str:
    scaled = draft.add("Mul", *node.inputs, node.attributes.get("alpha", 1.702))
    return draft.add("Mul", *node.inputs, draft.add("Sigmoid", scaled))


def _normalized(draft: Draft, node: OnnxNode, kind: str, *inputs: str) -> str:
    return draft.add(kind, *filter(None, inputs), epsilon=node.attributes.get("epsilon", 1e-12))


@spells("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_norm(draft: Draft, node: OnnxNode) -> list[str] | None:
    x, skip, gain, bias, offset = operands(node, 5)
    kind = "RMSNormalization" if "Simplified" in node.kind else "LayerNormalization"
    if kind == "RMSNormalization":
        bias, offset = "", bias
    if any(node.outputs[1:3]):
        return None
    total = draft.add("Add", plus(draft, x, offset), skip)
    return [_normalized(draft, node, kind, total, gain, bias), "", "", total]


def positions(draft: Draft, x: str, axis: int) -> str:
    """0, 1, 2 and so on, along an axis of a tensor."""
    return draft.add("Range", 0, draft.add("Gather", draft.add("Shape", x), axis), 1)


@spells("EmbedLayerNormalization")
def _embed_norm(draft: Draft, node: OnnxNode) -> list[str] | None:
    ids, segments, words, places, kinds, gain, bias, mask, order = operands(node, 9)
    if not mask and any(node.outputs[1:2]):
        return None
    total = draft.add("Gather", words, ids)
    total = draft.add("Add", total, draft.add("Gather", places, order or positions(draft, ids, 1)))
    if segments:
        total = draft.add("Add", total, draft.add("Gather", kinds, segments))
    lengths = mask and draft.add("ReduceSum", mask, [1], keepdims=0)
    return [_normalized(draft, node, "LayerNormalization", total, gain, bias), lengths, total]


@spells("FusedMatMul")
def _fused_matmul(draft: Draft, node: OnnxNode) -> str | None:
    said = node.attributes
    if said.get("transBatchA") or said.get("transBatchB"):
        return None
    pairs = zip(node.inputs, ("transA", "transB"), strict=True)
    result = draft.add("MatMul", *(swapped(draft, x) if said.get(flag) else x for x, flag in pairs))
    return draft.add("Mul", result, said.get("alpha", 1.0))


def _activated(draft: Draft, x: str, kind: str, parameters: list[float]) -> str:
    if kind == "Clip":
        return draft.add(kind, x, *parameters)
    if kind not in ("Relu", "Sigmoid", "Tanh", *_PARAMETERS):
        raise Unknown
    return draft.add(kind, x, **dict(zip(_PARAMETERS.get(kind, ()), parameters, strict=False)))


@spells("FusedConv", "FusedGemm")
def _fused_layer(draft: Draft, node: OnnxNode) -> str:
    said, plain = node.attributes, _without(node, node.kind[-4:], "activation")
    result = plus(draft, draft.add_like(plain, *node.inputs[:3])[0], operands(node, 4)[3])
    given = [said[name] for name in ("activation_alpha", "activation_beta") if name in said]
    if "activation" not in said:
        return result
    return _activated(draft, result, said["activation"], said.get("activation_params", given))


def dequantized(draft: Draft, x: str, scale: str, zero: str, axis: int = -1) -> str:
    return draft.add("DequantizeLinear", x, scale, *filter(None, [zero]), axis=axis)


@spells("QuantizeLinear", "DequantizeLinear")
def _standard(draft: Draft, node: OnnxNode) -> str:
    return draft.add(node.kind.removeprefix(MICROSOFT), *node.inputs, **node.attributes)


@spells("DynamicQuantizeMatMul")
def _dynamic_matmul(draft: Draft, node: OnnxNode) -> str:
    x, weights, scale, zero, bias = operands(node, 5)
    return plus(draft, draft.add("MatMul", x, dequantized(draft, weights, scale, zero)), bias)


@spells("MatMulIntegerToFloat")
def _matmul_to_float(draft: Draft, node: OnnxNode) -> str:
    a, b, a_scale, b_scale, a_zero, b_zero, bias = operands(node, 7)
    factors = dequantized(draft, a, a_scale, a_zero, -2), dequantized(draft, b, b_scale, b_zero)
    return plus(draft, draft.add("MatMul", *factors), bias)


@spells("QEmbedLayerNormalization")
def _quantized_embed_norm(draft: Draft, node: OnnxNode) -> Any:
    given = operands(node, 18)
    grids = zip(given[2:7], given[8:13], given[13:], strict=True)
    tables = (levels and dequantized(draft, levels, scale, zero) for levels, scale, zero in grids)
    return _embed_norm(draft, replace(node, inputs=(*given[:2], *tables, given[7])))


def _triple(draft: Draft, node: OnnxNode, first: int, axis: int = -1) -> str:
    x, scale, zero = operands(node, first + 3)[first:]
    return dequantized(draft, x, scale, zero, axis)


def _requantized(draft: Draft, node: OnnxNode, result: str, scale: int) -> str:
    return draft.add("QuantizeLinear", result, *filter(None, node.inputs[scale : scale + 2]))


def _plain(draft: Draft, node: OnnxNode, *inputs: str) -> str:
    """The float operator. Its first input and its result may have their channels last."""
    kind = node.kind.removeprefix(MICROSOFT).removeprefix("QLinear")
    plain = _without(node, kind, "channels_last", "opset")
    if kind == "Softmax":
        plain = replace(plain, opset=node.attributes["opset"])
        plain = replace(plain, attributes={"axis": -1} | plain.attributes)
    elif kind == "ReduceMean":
        plain = replace(plain, opset=13)
    if not node.attributes.get("channels_last"):
        return draft.add_like(plain, *inputs)[0]
    last = len(draft.shape(inputs[0])) - 1
    x = transposed(draft, inputs[0], [0, last, *range(1, last)])
    return transposed(draft, draft.add_like(plain, x, *inputs[1:])[0], [0, *range(2, last + 1), 1])


def _bias(draft: Draft, node: OnnxNode, index: int) -> list[str]:
    """An int32 one, whose scale is the product of the scales at inputs 1 and 4."""
    if not (bias := operands(node, index + 1)[index]):
        return []
    scale = draft.add("Mul", node.inputs[1], node.inputs[4])
    return [dequantized(draft, bias, scale, "")]


@spells("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearReduceMean")
@spells("QLinearAveragePool", "QLinearGlobalAveragePool")
def _unary(draft: Draft, node: OnnxNode) -> str:
    return _requantized(draft, node, _plain(draft, node, _triple(draft, node, 0)), 3)


@spells("QLinearAdd", "QLinearMul")
@spells("QLinearMatMul", domain="")
def _binary(draft: Draft, node: OnnxNode) -> str:
    result = _plain(draft, node, _triple(draft, node, 0, -2), _triple(draft, node, 3))
    return _requantized(draft, node, result, 6)


@spells("QLinearConv")
@spells("QLinearConv", domain="")
def _conv(draft: Draft, node: OnnxNode) -> str:
    inputs = _triple(draft, node, 0), _triple(draft, node, 3, 0), *_bias(draft, node, 8)
    return _requantized(draft, node, _plain(draft, node, *inputs), 6)


@spells("QLinearConcat")
def _concat(draft: Draft, node: OnnxNode) -> str:
    parts = [_triple(draft, node, first) for first in range(2, len(node.inputs), 3)]
    return _requantized(draft, node, _plain(draft, node, *parts), 0)


@spells("QLinearWhere")
def _where(draft: Draft, node: OnnxNode) -> str:
    inputs = node.inputs[0], _triple(draft, node, 1), _triple(draft, node, 4)
    return _requantized(draft, node, _plain(draft, node, *inputs), 7)


@spells("QGemm")
def _gemm(draft: Draft, node: OnnxNode) -> str:
    said = node.attributes
    inputs = _triple(draft, node, 0), _triple(draft, node, 3, 0 if said.get("transB") else 1)
    result = draft.add("Gemm", *inputs, *_bias(draft, node, 6), **said, beta=said.get("alpha", 1.0))
    return _requantized(draft, node, result, 7) if any(node.inputs[7:]) else result
