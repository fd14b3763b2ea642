"""MatMul, Gemm and Einsum with constant weights, as Linear."""

import math

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.source.building import (
    LINEAR,
    RESHAPES,
    operands,
    reshaped,
    swapped,
    transposed,
)
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.inference import labels_of
from tessera.importers.onnx.extension import OnnxNode


def _is_weights(draft: Draft, name: str) -> bool:
    return name in draft.constants and draft.constants[name].dtype == np.float32


def _linear(draft: Draft, x: str, weights: Array, bias: Array | None = None) -> str:
    """Rows that were folded into a matrix for the product are taken as they were before."""
    bias = np.zeros(len(weights), np.float32) if bias is None else bias
    if (fold := draft.maker(x, *RESHAPES)) and len(draft.facts(x).shape or ()) == 2:
        before = draft.facts(fold.inputs[0]).shape or ()
        if len(before) > 2 and before[-1] == weights.shape[1]:
            rows = draft.add(LINEAR, fold.inputs[0], weights, bias)
            return draft.add("Reshape", rows, [-1, len(weights)])
    return draft.add(LINEAR, x, weights, bias)


def _matmul(draft: Draft, a: str, b: str) -> str | None:
    x, name = (a, b) if _is_weights(draft, b) else (b, a)
    if not _is_weights(draft, name):
        return None
    weights = draft.array(name)
    if weights.ndim > 2:
        if math.prod(weights.shape[:-2]) != 1 or len(draft.shape(x)) < weights.ndim:
            return None
        weights = weights.reshape(weights.shape[-2:])
    if weights.ndim == 1:
        return draft.add("Squeeze", _linear(draft, x, weights[None]), [-1]) if x == a else None
    if x == a:
        return _linear(draft, x, weights.T)
    if len(draft.shape(x)) == 1:
        return _linear(draft, x, weights)
    return swapped(draft, _linear(draft, swapped(draft, x), weights))


def _gemm(draft: Draft, node: OnnxNode) -> str | None:
    (x, b, c), said = operands(node, 3), node.attributes
    if not _is_weights(draft, b):
        return None
    weights = draft.array(b) if said.get("transB") else draft.array(b).T
    if (alpha := said.get("alpha", 1.0)) != 1:
        weights = weights * np.float32(alpha)
    x = transposed(draft, x, [1, 0]) if said.get("transA") else x
    if c and (beta := said.get("beta", 1.0)) != 1:
        c = draft.add("Mul", c, beta)
    if c in draft.constants and draft.array(c).shape == weights.shape[:1]:
        return _linear(draft, x, weights, draft.array(c))
    return draft.add("Add", _linear(draft, x, weights), c) if c else _linear(draft, x, weights)


def _arranged(draft: Draft, x: str, labels: str, wanted: str) -> str:
    return transposed(draft, x, [*map(labels.index, wanted)])


def _einsum(draft: Draft, node: OnnxNode) -> str | None:
    """One with weights is a Linear, and one that is a product of matrices is a MatMul."""
    if len(node.inputs) != 2:
        return None
    ranks = [len(draft.shape(name)) for name in node.inputs]
    (left, right), result = labels_of(node.attributes["equation"], ranks)
    a, b = node.inputs
    if _is_weights(draft, a):
        a, b, left, right = b, a, right, left
    batch = "".join(it for it in result if it in left and it in right)
    inner = "".join(it for it in left if it in right and it not in result)
    rows = "".join(it for it in left if it in result and it not in right)
    columns = "".join(it for it in right if it in result and it not in left)
    if not inner or [len(batch + inner + side) for side in (rows, columns)] != ranks:
        return None
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        return None
    x = _arranged(draft, a, left, batch + rows + inner)
    if _is_weights(draft, b) and not batch:
        weights = draft.array(b).transpose([*map(right.index, columns + inner)])
        outer, width = draft.shape(x)[: len(rows)], math.prod(weights.shape[len(columns) :])
        y = _linear(draft, reshaped(draft, x, (*outer, width)), weights.reshape(-1, width))
        y = reshaped(draft, y, outer + weights.shape[: len(columns)])
    elif len(rows) == len(inner) == len(columns) == 1:
        y = draft.add("MatMul", x, _arranged(draft, b, right, batch + inner + columns))
    else:
        return None
    return _arranged(draft, y, batch + rows + columns, result)


def recognise(draft: Draft, node: OnnxNode) -> str | None:
    if node.kind == "MatMul":
        return _matmul(draft, *node.inputs)
    if node.kind == "Gemm":
        return _gemm(draft, node)
    return _einsum(draft, node) if node.kind == "Einsum" else None


def split(draft: Draft, node: OnnxNode) -> list[str] | None:
    """A Linear whose result is only split, as for queries, keys and values, is several."""
    if node.kind != "Split" or not (whole := draft.maker(node.inputs[0], LINEAR)):
        return None
    x, weights, bias = whole.inputs
    is_last = draft.query(node).axis(0) == len(draft.shape(x)) - 1
    widths = [draft.shape(name)[-1] for name in node.outputs]
    fixed = [width for width in widths if isinstance(width, int)]
    if not is_last or fixed != widths or not draft.has_one_reader(node.inputs[0]):
        return None
    ends = np.cumsum(fixed[:-1])
    parts = zip(
        np.split(draft.array(weights), ends), np.split(draft.array(bias), ends), strict=True
    )
    return [draft.add(LINEAR, x, *part) for part in parts]
