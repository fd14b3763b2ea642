"""The shapes that the row operators give, and what they refuse before any range is known."""

from collections.abc import Callable

from conformance.ops.oracle.terms import MAX_SHIFT, GraphNode, Shape, agree, between, need


def _constant(tensor: GraphNode, dtype: str | None = None) -> None:
    need(tensor["op"] == "constant" and dtype in (None, tensor["type"]), "graph_malformed")


def _weights(weights: GraphNode, scales: GraphNode, width: int, block: int) -> None:
    """LINEAR-1."""
    _constant(weights, "int8")
    _constant(scales, "uint16")
    agree(len(scales["shape"]) == 1)
    between([block], 1, 256)
    (outputs,) = scales["shape"]
    agree(width and outputs)
    need(block.bit_count() == 1 and width % block == 0, "graph_malformed")
    agree(weights["shape"] == [-(-outputs // 16), -(-width // 4), 16, 4])


def _linear(
    node: GraphNode, x: GraphNode, weights: GraphNode, scales: GraphNode, *biases: GraphNode
) -> Shape:
    block, limit, shift, low, high = node["attributes"]
    agree(x["shape"])
    _weights(weights, scales, x["shape"][-1], block)
    between([limit], 1, 32767)
    between([shift], 0, 126)
    need(-(2**61) <= low <= high <= 2**61, "graph_malformed")
    for bias in biases:
        _constant(bias)
        agree(bias["shape"] == scales["shape"])
    return [*x["shape"][:-1], *scales["shape"]]


def _embed(node: GraphNode, indices: GraphNode, weights: GraphNode, scales: GraphNode) -> Shape:
    block, shift = node["attributes"]
    agree(node["shape"] and node["shape"][:-1] == indices["shape"])
    _weights(weights, scales, node["shape"][-1], block)
    between([shift], 0, MAX_SHIFT)
    return list(node["shape"])


def _norm(node: GraphNode, x: GraphNode, *by_channel: GraphNode) -> Shape:
    center, epsilon, shift = node["attributes"]
    agree(x["shape"] and 1 <= x["shape"][-1] <= 16384)
    between([center], 0, 1)
    between([epsilon], 0, 2**47)
    between([shift], 0, MAX_SHIFT)
    agree(all(each["shape"] == x["shape"][-1:] for each in by_channel))
    return list(x["shape"])


def _activate(node: GraphNode, x: GraphNode, entries: GraphNode, *factors: GraphNode) -> Shape:
    step, shift = node["attributes"]
    _constant(entries, "int16")
    agree(len(entries["shape"]) == 1)
    between([step], 0, 31)
    between([shift], 0, MAX_SHIFT)
    agree(2 <= entries["shape"][0] <= 65537)
    agree(all(each["shape"] == x["shape"] for each in factors))
    return list(x["shape"])


def _rotary(node: GraphNode, x: GraphNode, table: GraphNode, positions: GraphNode) -> Shape:
    agree(len(x["shape"]) == 3)
    _constant(table)
    agree(len(table["shape"]) == 3 and positions["shape"] == x["shape"][:1])
    between(node["attributes"], 0, MAX_SHIFT)
    agree(table["shape"][1] == 2 and 2 <= 2 * table["shape"][2] <= x["shape"][2])
    return list(x["shape"])


def _heads(q: Shape, k: Shape, v: Shape) -> None:
    """ATTEND-1."""
    agree(len(q) == len(k) == len(v) == 3)
    agree(k[1] and q[1] % k[1] == 0 and k[2] == q[2] and v[:2] == k[:2])
    agree(1 <= q[2] <= 512 and 1 <= v[2] <= 512 and k[0] <= 2**22)


def _attention(node: GraphNode, *operands: GraphNode) -> Shape:
    q, k, v, first, end, *biases = (each["shape"] for each in operands)
    _heads(q, k, v)
    agree(first in ([], q[:1]) and end in ([], q[:1]))
    agree(all(len(bias) == 2 and bias[0] == q[1] and bias[1] % 2 for bias in biases))
    between(node["attributes"], 0, MAX_SHIFT)
    return [*q[:2], v[2]]


def _masked_attention(node: GraphNode, *operands: GraphNode) -> Shape:
    q, k, v, *masks = (each["shape"] for each in operands)
    _heads(q[1:], k[1:], v[1:])
    agree(q[0] == k[0] == v[0])
    for mask in masks:
        agree(len(mask) == 4 and mask[3] == k[1])
        agree(mask[0] in (1, q[0]) and mask[1] in (1, q[2]) and mask[2] in (1, q[1]))
    between(node["attributes"], 0, MAX_SHIFT)
    return [*q[:3], v[3]]


# These see their operands' nodes, since some must be constants.
RULES: dict[str, Callable[..., Shape]] = {
    "linear": _linear,
    "embed": _embed,
    "norm": _norm,
    "activate": _activate,
    "rotary": _rotary,
    "attention": _attention,
    "masked_attention": _masked_attention,
}
