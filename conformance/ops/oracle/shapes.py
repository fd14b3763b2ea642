"""The shape that each operator gives, and what it refuses before any range is known.

An attribute outside its rule is `graph_malformed`. Shapes that disagree are `shape_mismatch`.
"""

import math
from collections.abc import Callable, Sequence

from conformance.ops.oracle import extents, ranking, row_shapes
from conformance.ops.oracle.terms import (
    ELEMENTWISE,
    GEOMETRY,
    KINDS,
    ROUNDINGS,
    GraphNode,
    Refused,
    Shape,
    agree,
    between,
    held,
    need,
)


def broadcast(*shapes: Shape) -> Shape:
    """VALUE-4."""
    rank, result = max(map(len, shapes)), []
    for sizes in zip(*([1] * (rank - len(shape)) + shape for shape in shapes), strict=True):
        others = set(sizes) - {1}
        agree(len(others) <= 1)
        result.append(others.pop() if others else 1)
    return result


def window(sides: Shape, size: Shape, geometry: Sequence[int], transposed: bool = False) -> Shape:
    """CONV-3 and CONVT-2."""
    result = []
    for axis in range(2):
        stride, dilation, pads = geometry[axis], geometry[2 + axis], geometry[4 + 2 * axis :][:2]
        between([size[axis], stride, dilation], 1)
        between(pads, -GEOMETRY if transposed else 0)
        reach = (size[axis] - 1) * dilation + 1
        if transposed:
            result.append((sides[axis] - 1) * stride + reach - sum(pads))
            agree(result[-1] >= 0)
        else:
            agree(sides[axis] + sum(pads) >= reach)
            result.append((sides[axis] + sum(pads) - reach) // stride + 1)
    return result


def _conv(node: GraphNode, x: Shape, w: Shape, bias: Shape | None = None) -> Shape:
    _, _, groups, *geometry = node["attributes"]
    agree(len(x) == len(w) == 4)
    between([groups], 1)
    agree(x[3] == w[3] * groups and w[0] % groups == 0)
    sides = window(x[1:3], w[1:3], geometry, node["op"] == "conv_transpose")
    agree(bias in (None, w[:1]))
    return [x[0], *sides, w[0]]


def _matmul(node: GraphNode, a: Shape, b: Shape, bias: Shape | None = None) -> Shape:
    agree(len(a) >= 2 and len(b) >= 2 and a[-1] == b[-2] and bias in (None, b[-1:]))
    return [*broadcast(a[:-2], b[:-2]), a[-2], b[-1]]


def _elementwise(node: GraphNode, *operands: Shape) -> Shape:
    op, attributes = node["op"], node["attributes"]
    if op in ("rescale", "div"):
        between(attributes[:1], 0, len(ROUNDINGS) - 1)
        need(op == "rescale" or ROUNDINGS[attributes[0]] != "double", "graph_malformed")
    if op in ("rescale", "clamp"):
        need(attributes[-2] <= attributes[-1], "graph_malformed")
    return broadcast(*operands)


def _table(node: GraphNode, x: Shape, entries: Shape) -> Shape:
    agree(len(entries) == 1)
    return x


def _pool(node: GraphNode, x: Shape) -> Shape:
    kind, x_zero, rows, columns, *geometry = node["attributes"]
    agree(len(x) == 4)
    between([kind], 0, 1)
    shape = [x[0], *window(x[1:3], [rows, columns], geometry), x[3]]
    if KINDS[kind] == "max" and node["shape"] in (None, shape):
        for axis, size in enumerate((rows, columns)):
            stride, dilation, before = geometry[axis], geometry[2 + axis], geometry[4 + 2 * axis]
            for i in range(shape[1 + axis]):
                taps = range(i * stride - before, i * stride - before + size * dilation, dilation)
                few, many = sorted((taps, range(x[1 + axis])), key=len)
                need(any(place in many for place in few), "graph_malformed")
        between([x_zero], 0, 0)
    return shape


def _reduce(node: GraphNode, x: Shape) -> Shape:
    kind, mask = node["attributes"]
    between([kind], 0, len(KINDS) - 1)
    between([mask], 0, 2 ** len(x) - 1)
    folded = [extent for axis, extent in enumerate(x) if mask >> axis & 1]
    need(len(folded) == 1 or not KINDS[kind].startswith("arg"), "graph_malformed")
    agree(0 not in folded or KINDS[kind] == "sum")
    return [1 if mask >> axis & 1 else extent for axis, extent in enumerate(x)]


def _resize(node: GraphNode, x: Shape) -> Shape:
    mode, _, *grid = node["attributes"]
    agree(len(x) == 4)
    between([mode], 0, 1)
    between([*x[1:3], *grid[0::3]], 1)
    between(grid[1::3], 0)
    between(grid[2::3], -GEOMETRY)
    return [x[0], *node["shape"][1:3], x[3]]


def _reshape(node: GraphNode, x: Shape) -> Shape:
    agree(math.prod(x) == math.prod(node["shape"]))
    return list(node["shape"])


def _transpose(node: GraphNode, x: Shape) -> Shape:
    axes = node["attributes"]
    need(sorted(axes) == list(range(len(axes))), "graph_malformed")
    agree(len(axes) == len(x))
    return [x[axis] for axis in axes]


def _slice(node: GraphNode, x: Shape) -> Shape:
    shape, attributes = list(node["shape"]), node["attributes"]
    agree(len(x) == len(shape))
    for extent, count, start, step in zip(x, shape, attributes[::2], attributes[1::2], strict=True):
        between([start, step], -GEOMETRY)
        agree(0 in shape or (0 <= start < extent and 0 <= start + (count - 1) * step < extent))
    return shape


def _pad(node: GraphNode, x: Shape) -> Shape:
    agree(len(x) == len(node["shape"]))
    for extent, padded, before in zip(x, node["shape"], node["attributes"][1:], strict=True):
        between([before], 0, padded - extent)
    return list(node["shape"])


def _concat(node: GraphNode, *parts: Shape) -> Shape:
    (axis,) = node["attributes"]
    between([axis], 0, len(parts[0] if node["shape"] is None else node["shape"]) - 1)
    agree(axis < len(parts[0]) and len({len(part) for part in parts}) == 1)
    agree(len({(*part[:axis], *part[axis + 1 :]) for part in parts}) == 1)
    return [*parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :]]


def _gather(node: GraphNode, x: Shape, indices: Shape) -> Shape:
    (axis,) = node["attributes"]
    between([axis], 0, len(x) - 1)
    return [*x[:axis], *indices, *x[axis + 1 :]]


def _append(node: GraphNode, x: Shape) -> Shape:
    agree(x and node["shape"])
    return [node["shape"][0], *x[1:]]


def _positions(node: GraphNode) -> Shape:
    agree(len(node["shape"]) == 1)
    return list(node["shape"])


def _reduce_spans(node: GraphNode, x: Shape, first: Shape, end: Shape) -> Shape:
    agree(x)
    between(node["attributes"], 0, KINDS.index("min"))
    agree(len(first) == 1 and first == end)
    return [*first, *x[1:]]


def _source(node: GraphNode, initial: Shape | None = None) -> Shape:
    if node["op"] != "constant":
        low, high = node["attributes"][:2]
        least, most = held(node["type"])
        need(least <= low <= high <= most, "graph_malformed")
    return list(node["shape"] if initial is None else initial)


_RULES: dict[str, Callable[..., Shape]] = {
    **dict.fromkeys(("input", "constant", "state"), _source),
    **dict.fromkeys(("conv", "conv_transpose"), _conv),
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "matmul": _matmul,
    "table": _table,
    "pool": _pool,
    "reduce": _reduce,
    "resize": _resize,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "gather": _gather,
    "append": _append,
    "positions": _positions,
    "reduce_spans": _reduce_spans,
    **ranking.SHAPES,
}


def shape_of(node: GraphNode, nodes: Sequence[GraphNode]) -> Shape:
    """What the operands give. The node's own shape may be None, unless its operator reads it."""
    operands = [nodes[index] for index in node["operands"]]
    if node["op"] in row_shapes.RULES:
        return row_shapes.RULES[node["op"]](node, *operands)
    return _RULES[node["op"]](node, *(operand["shape"] for operand in operands))


def validate(nodes: Sequence[GraphNode], declared: extents.Extents = ()) -> None:
    for node in nodes:
        if node["op"] == "state":
            initial = nodes[node["operands"][0]]
            if (initial["op"], initial["type"]) != ("constant", node["type"]):
                raise Refused("graph_malformed")
        agree(shape_of(node, nodes) == node["shape"])
        if node["op"] == "state":
            between(node["attributes"][2:], 0, len(nodes) - 1)
            agree(nodes[node["attributes"][2]]["shape"] == node["shape"])
            agree(extents.is_fixed(nodes[node["attributes"][2]]))
        extents.check(node, nodes, declared)
