"""ONNX's and ONNX Runtime's operators for attention, spelt out. None may have a cache of keys."""

import math
from collections.abc import Sequence

from tessera._quantizer.source.building import BOOL, INT64, operands, swapped
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.fused import dequantized, plus, positions, spells
from tessera._quantizer.source.inference import TO_THE_END, Unknown
from tessera.importers.onnx.extension import MICROSOFT, OnnxNode

_HEADS_FIRST = [0, 2, 1, 3]


def _fixed(draft: Draft, x: str, axis: int) -> int:
    if not isinstance(size := draft.shape(x)[axis], int):
        raise Unknown
    return size


def _split_heads(draft: Draft, x: str, heads: int) -> str:
    """[batch, length, heads * width] as [batch, heads, length, width]."""
    parts = draft.add("Reshape", x, [0, 0, heads, _fixed(draft, x, -1) // heads])
    return draft.add("Transpose", parts, perm=_HEADS_FIRST)


def _joined_heads(draft: Draft, x: str) -> str:
    width = _fixed(draft, x, 1) * _fixed(draft, x, 3)
    return draft.add("Reshape", draft.add("Transpose", x, perm=_HEADS_FIRST), [0, 0, width])


def _additive(draft: Draft, kept: str, depth: float = -math.inf) -> str:
    return draft.add("Where", kept, 0.0, depth)


def _causal(draft: Draft, q: str, k: str) -> str:
    rows = draft.add("Unsqueeze", positions(draft, q, 2), [1])
    return _additive(draft, draft.add("LessOrEqual", positions(draft, k, 2), rows))


def _attended(draft: Draft, node: OnnxNode, heads: Sequence[str], masks: Sequence[str]) -> str:
    (q, k, v), said = heads, node.attributes
    scale = said.get("scale") or 1 / math.sqrt(_fixed(draft, q, -1))
    scores = draft.add("Mul", draft.add("MatMul", q, swapped(draft, k)), scale)
    if cap := said.get("softcap"):
        scores = draft.add("Mul", draft.add("Tanh", draft.add("Div", scores, cap)), cap)
    for mask in masks:
        scores = plus(draft, scores, mask)
    if said.get("is_causal") or said.get("unidirectional"):
        scores = plus(draft, scores, _causal(draft, q, k))
    weights = draft.add("Softmax", scores, axis=-1)
    if any(masks):  # a query with no key gives 0
        weights = draft.add("Where", draft.add("IsNaN", weights), 0.0, weights)
    return draft.add("MatMul", weights, v)


def _repeated(draft: Draft, x: str, heads: int) -> str:
    """Keys or values, with a head for each head of the queries."""
    own = _fixed(draft, x, 1)
    if own in (1, heads):
        return x
    return draft.add("Gather", x, [head * own // heads for head in range(heads)], axis=1)


@spells("Attention", domain="")
def _standard(draft: Draft, node: OnnxNode) -> str | None:
    (q, k, v, mask), said = operands(node, 4), node.attributes
    windows = [said.get(f"{side}_window_size", -1) for side in ("left", "right")]
    if any(node.inputs[4:]) or max(windows) >= 0:
        return None
    if is_flat := len(draft.shape(q)) == 3:
        q = _split_heads(draft, q, said["q_num_heads"])
        k, v = (_split_heads(draft, x, said["kv_num_heads"]) for x in (k, v))
    k, v = (_repeated(draft, x, _fixed(draft, q, 1)) for x in (k, v))
    if mask and draft.facts(mask).dtype != "float32":
        mask = _additive(draft, mask)
    result = _attended(draft, node, (q, k, v), [mask])
    return _joined_heads(draft, result) if is_flat else result


def _padding(draft: Draft, node: OnnxNode, mask: str, k: str) -> str:
    """From the length of each item, or from 0 and 1 for each key or for each query and key."""
    if not mask:
        return ""
    rank = len(draft.shape(mask))
    if rank == 1 and (draft.shape(mask) == draft.shape(k)[:1] or draft.maker(mask, "ReduceSum")):
        lengths = draft.add("Unsqueeze", draft.add("Cast", mask, to=INT64), [1])
        kept, rank = draft.add("Less", positions(draft, k, 2), lengths), 2
    elif rank in (2, 3):
        kept = draft.add("Cast", mask, to=BOOL)
    else:
        raise Unknown
    kept = draft.add("Unsqueeze", kept, [1, 2] if rank == 2 else [1])
    return _additive(draft, kept, node.attributes.get("mask_filter_value", -1e4))


@spells("Attention", "QAttention")
def _with_projections(draft: Draft, node: OnnxNode) -> str | None:
    said = node.attributes
    if node.kind == MICROSOFT + "QAttention":
        x, weights, bias, scale, step, mask, zero, origin, past = operands(node, 9)
        x, added = dequantized(draft, x, scale, zero), ""
        weights = dequantized(draft, weights, step, origin)
    else:
        x, weights, bias, mask, past, added = operands(node, 6)
    if past or said.get("do_rotary"):
        return None
    widths = said.get("qkv_hidden_sizes") or [_fixed(draft, weights, 1) // 3] * 3
    packed = plus(draft, draft.add("MatMul", x, weights), bias)
    parts = draft.add_like(OnnxNode("Split", (), ("q", "k", "v"), {"axis": -1}), packed, widths)
    heads = [_split_heads(draft, part, said["num_heads"]) for part in parts]
    masks = _padding(draft, node, mask, heads[1]), added
    return _joined_heads(draft, _attended(draft, node, heads, masks))


@spells("MultiHeadAttention")
def _multi_head(draft: Draft, node: OnnxNode) -> str | None:
    *parts, bias, mask, added = operands(node, 6)
    if any(node.inputs[6:]) or any(len(draft.shape(part)) != 3 for part in parts):
        return None
    heads, start = [], 0
    for part in parts:
        end = start + _fixed(draft, part, -1)
        own = bias and draft.add("Slice", bias, [start], [end])
        heads.append(_split_heads(draft, plus(draft, part, own), node.attributes["num_heads"]))
        start = end
    masks = _padding(draft, node, mask, heads[1]), added
    return _joined_heads(draft, _attended(draft, node, heads, masks))


@spells("RotaryEmbedding", domain="")
def _rotary(draft: Draft, node: OnnxNode) -> str | None:
    (x, cosines, sines, places), said = operands(node, 4), node.attributes
    if said.get("interleaved"):
        return None
    if is_flat := len(draft.shape(x)) == 3:
        x = _split_heads(draft, x, said["num_heads"])
    width = _fixed(draft, x, -1)
    turned = said.get("rotary_embedding_dim") or width

    def part(start: int, end: int) -> str:
        return draft.add("Slice", x, [start], [end], [-1])

    def doubled(table: str) -> str:
        rows = draft.add("Gather", table, places) if places else table
        return draft.add("Unsqueeze", draft.add("Concat", rows, rows, axis=-1), [1])

    halves = draft.add("Neg", part(turned // 2, turned)), part(0, turned // 2)
    across = draft.add("Mul", draft.add("Concat", *halves, axis=-1), doubled(sines))
    along = draft.add("Mul", x if turned == width else part(0, turned), doubled(cosines))
    result = draft.add("Add", along, across)
    if turned < width:
        result = draft.add("Concat", result, part(turned, TO_THE_END), axis=-1)
    return _joined_heads(draft, result) if is_flat else result
