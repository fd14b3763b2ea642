"""EXTENT-1 to EXTENT-3 and EXTENT-6, and OPEN-1 to OPEN-6, which hold a node for every value.

A graph may have `extents`, each a dict of `least`, `most` and `total_of`, an index or -1. Derived
ones come last, with a `total_of` of -2, a `formula` of multiplier, offset and divisor, and the
product that it is `of`. A node may have `open`: for each axis, the indices of the extents in its
product, with repeats.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from conformance.ops.oracle import formulas
from conformance.ops.oracle.formulas import Formula
from conformance.ops.oracle.terms import ELEMENTWISE, KINDS, Graph, GraphNode, Shape, agree, need

Extents: TypeAlias = Sequence[dict[str, Any]]
Products: TypeAlias = list[list[int]]


def products(node: GraphNode) -> Products:
    return [sorted(each) for each in node.get("open") or [[]] * len(node["shape"])]


def is_fixed(*nodes: GraphNode) -> bool:
    return not any(any(products(node)) for node in nodes)


def declared(extents: Extents) -> Extents:
    """The open extents and the totals."""
    return [it for it in extents if "formula" not in it]


def shape_at(node: GraphNode, extents: Extents, given: Sequence[int]) -> Shape:
    """Derived extents that have no value in `given` take their own."""
    values = list(given)
    for it in extents[len(values) :]:
        values.append(formulas.formula_of(it).at(values))
    return [
        size
        // math.prod(extents[e]["most"] for e in product)
        * math.prod(values[e] for e in product)
        for size, product in zip(node["shape"], products(node), strict=True)
    ]


def least_shape(node: GraphNode, extents: Extents) -> Shape:
    return shape_at(node, extents, [it["least"] for it in extents])


def check_sizes(graph: Graph) -> None:
    """EXTENT-3."""
    for node in graph["nodes"]:
        for size, product in zip(node["shape"], products(node), strict=True):
            unit = math.prod(graph["extents"][e]["most"] for e in product)
            need(not product or (size and size % unit == 0), "graph_malformed")


def _sizes(node: GraphNode, x: GraphNode, axis: int, extents: Extents) -> set[tuple[int, int]]:
    """The pairs of sizes that an axis can have in the node and in `x`. Those of different products
    count as unrelated."""
    used = {*products(node)[axis], *products(x)[axis]}
    ends = itertools.product(
        *(
            {it["least"], max(it["least"], 1), it["most"]} if index in used else [1]
            for index, it in enumerate(extents)
        )
    )
    pairs = {(shape_at(node, extents, at)[axis], shape_at(x, extents, at)[axis]) for at in ends}
    if products(node)[axis] == products(x)[axis]:
        return pairs
    return set(itertools.product(*zip(*pairs, strict=True)))


def _broadcasts(node: GraphNode, x: GraphNode, skipped: int = 0) -> None:
    axes = zip(x["shape"][::-1], products(x)[::-1], products(node)[::-1], strict=False)
    agree(all(size == 1 or own == result for size, own, result in list(axes)[skipped:]))


def _elementwise(node: GraphNode, extents: Extents, *operands: GraphNode) -> Products:
    for operand in operands:
        _broadcasts(node, operand)
    return products(node)


def _alike(node: GraphNode, extents: Extents, *operands: GraphNode) -> Products:
    agree(all(products(operand) == products(node) for operand in operands))
    return products(node)


def _table(node: GraphNode, extents: Extents, x: GraphNode, entries: GraphNode) -> Products:
    agree(is_fixed(entries))
    return products(x)


def _rows(node: GraphNode, extents: Extents, x: GraphNode, *others: GraphNode) -> Products:
    agree(is_fixed(*others) and not products(x)[-1])
    return products(x)


def _formula(node: GraphNode, axis: int, extents: Extents, times: int = 1) -> Formula:
    product = products(node)[axis]
    factor = times * node["shape"][axis] // math.prod(extents[e]["most"] for e in product)
    return (Formula(factor, 0, 1, product) if product else Formula(0, factor, 1, [])).then(extents)


def _follows(node: GraphNode, axis: int, formula: Formula, extents: Extents) -> bool:
    """OPEN-6."""
    if formula.is_lost:
        return False
    if products(node)[axis]:
        return _formula(node, axis, extents) == formula
    return bool(formula.at([it["least"] for it in extents]) == node["shape"][axis])


def _scales(node: GraphNode, x: GraphNode, side: int, stride: int) -> bool:
    fine, coarse = (node, x) if node["op"] == "conv_transpose" else (x, node)
    is_in_step = products(x)[side] == products(node)[side]
    return is_in_step and fine["shape"][side] == coarse["shape"][side] * stride


def _window(
    node: GraphNode, extents: Extents, x: GraphNode, size: Sequence[int], geometry: Sequence[int]
) -> Products:
    """OPEN-3."""
    for side in (1, 2):
        stride, dilation = geometry[side - 1], geometry[side + 1]
        if not products(x)[side] + products(node)[side] or _scales(node, x, side, stride):
            continue
        reach, pads = (size[side - 1] - 1) * dilation + 1, sum(geometry[2 * side + 2 :][:2])
        if node["op"] == "conv_transpose":
            formula = _formula(x, side, extents, stride).then(extents, reach - stride - pads)
        else:
            formula = _formula(x, side, extents).then(extents, pads + stride - reach, stride)
        agree(_follows(node, side, formula, extents))
        agree(least_shape(x, extents)[side] and least_shape(node, extents)[side])
    return [products(x)[0], *products(node)[1:3], products(x)[3]]


def _conv(node: GraphNode, extents: Extents, x: GraphNode, *others: GraphNode) -> Products:
    agree(is_fixed(*others) and not products(x)[3])
    return _window(node, extents, x, others[0]["shape"][1:3], node["attributes"][3:])


def _pool(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    kind, _, height, width, *geometry = node["attributes"]
    for side, size in ((1, height), (2, width)):
        if KINDS[kind] == "max" and products(x)[side]:
            agree(geometry[side + 1] == 1)
            agree(geometry[2 * side + 3] < size or _scales(node, x, side, geometry[side - 1]))
    return _window(node, extents, x, (height, width), geometry)


def _matmul(
    node: GraphNode, extents: Extents, a: GraphNode, b: GraphNode, *biases: GraphNode
) -> Products:
    _broadcasts(node, a, 2)
    _broadcasts(node, b, 2)
    agree(products(a)[-1] == products(b)[-2])
    agree(all(products(bias) == products(b)[-1:] for bias in biases))
    return [*products(node)[:-2], products(a)[-2], products(b)[-1]]


def _reduce(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    kind, mask = node["attributes"]
    folded = [size for axis, size in enumerate(least_shape(x, extents)) if mask >> axis & 1]
    agree(KINDS[kind] == "sum" or 0 not in folded)
    return [[] if mask >> axis & 1 else each for axis, each in enumerate(products(x))]


def _resize(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    sides = [products(node if least_shape(x, extents)[side] else x)[side] for side in (1, 2)]
    return [products(x)[0], *sides, products(x)[3]]


def _reshape(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    agree(sorted(itertools.chain(*products(x))) == sorted(itertools.chain(*products(node))))
    return products(node)


def _slice(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    for axis in range(len(x["shape"])) if 0 not in node["shape"] else ():
        start, step = node["attributes"][2 * axis : 2 * axis + 2]
        room = _formula(x, axis, extents).then(extents, step - 1 - start, max(step, 1))
        if step > 0 and formulas.never_exceeds(_formula(node, axis, extents), room, extents):
            continue
        for count, size in _sizes(node, x, axis, extents):
            agree(count == 0 or max(start, start + (count - 1) * step) < size)
    return products(node)


def _pad(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    for axis, before in enumerate(node["attributes"][1:]):
        end = _formula(x, axis, extents).then(extents, before)
        if not formulas.never_exceeds(end, _formula(node, axis, extents), extents):
            agree(all(before + size <= room for room, size in _sizes(node, x, axis, extents)))
    return products(node)


def _concat(node: GraphNode, extents: Extents, *parts: GraphNode) -> Products:
    (axis,), own = node["attributes"], products(node)
    if any(products(part)[axis] != own[axis] for part in parts):
        joined = formulas.total([_formula(part, axis, extents) for part in parts], extents)
        agree(own[axis] and _follows(node, axis, joined, extents))
    for part in parts:
        agree([*products(part)[:axis], own[axis], *products(part)[axis + 1 :]] == own)
    return own


def _gather(node: GraphNode, extents: Extents, x: GraphNode, indices: GraphNode) -> Products:
    (axis,) = node["attributes"]
    return [*products(x)[:axis], *products(indices), *products(x)[axis + 1 :]]


def _activate(
    node: GraphNode, extents: Extents, x: GraphNode, entries: GraphNode, *factors: GraphNode
) -> Products:
    return _alike(node, extents, x, *factors)


def _rotary(
    node: GraphNode, extents: Extents, x: GraphNode, table: GraphNode, positions: GraphNode
) -> Products:
    agree(products(x) == [*products(positions), [], []])
    return products(x)


def _attention(node: GraphNode, extents: Extents, *operands: GraphNode) -> Products:
    q, k, v, first, end = map(products, operands[:5])
    agree(q[1:] == k[1:] == [[], []] and k == v and is_fixed(*operands[5:]))
    agree(first in ([], q[:1]) and end in ([], q[:1]))
    return q


def _masked_attention(node: GraphNode, extents: Extents, *operands: GraphNode) -> Products:
    q, k, v = map(products, operands[:3])
    agree(q[2:] == k[2:] == [[], []] and k == v and q[0] == k[0])
    for mask in operands[3:]:
        *rows, keys = products(mask)
        pairs = zip(mask["shape"], rows, (q[0], q[2], q[1]), strict=False)
        agree(keys == k[1] and all(size == 1 or own == other for size, own, other in pairs))
    return q


def _spans(
    node: GraphNode, extents: Extents, x: GraphNode, first: GraphNode, end: GraphNode
) -> Products:
    agree(products(first) == products(end))
    return [*products(first), *products(x)[1:]]


def _places(node: GraphNode, extents: Extents, scores: GraphNode, *boxes: GraphNode) -> Products:
    agree(all(products(each) == [*products(scores)[::2], []] for each in boxes))
    return [*products(scores)[:-1], products(node)[-1]]


def _starts_with(node: GraphNode, extents: Extents, index: int) -> bool:
    return products(node)[:1] == [[index]] and node["shape"][0] == extents[index]["most"]


def _append(node: GraphNode, extents: Extents, x: GraphNode) -> Products:
    found = [
        e for e, it in enumerate(extents) if it["total_of"] >= 0 and _starts_with(node, extents, e)
    ]
    agree(found and _starts_with(x, extents, extents[found[0]]["total_of"]))
    agree(not any(products(x)[1:]))
    return [found, *products(x)[1:]]


def _positions(node: GraphNode, extents: Extents) -> Products:
    (total,) = node["attributes"]
    if total != -1:
        need(0 <= total < len(extents) and extents[total]["total_of"] >= 0, "graph_malformed")
        agree(_starts_with(node, extents, extents[total]["total_of"]))
    return products(node)


# Each gives the products that the result must have.
_RULES: dict[str, Callable[..., Products]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(("constant", "state"), lambda node, *_: [[]] * len(node["shape"])),
    **dict.fromkeys(("conv", "conv_transpose"), _conv),
    **dict.fromkeys(("linear", "norm"), _rows),
    "input": lambda node, extents: products(node),
    "transpose": lambda node, extents, x: [products(x)[axis] for axis in node["attributes"]],
    "embed": lambda node, extents, indices, *_: [*products(indices), []],
    "concat": _concat,
    "table": _table,
    "matmul": _matmul,
    "pool": _pool,
    "reduce": _reduce,
    "resize": _resize,
    "reshape": _reshape,
    "slice": _slice,
    "pad": _pad,
    "gather": _gather,
    "activate": _activate,
    "rotary": _rotary,
    "attention": _attention,
    "masked_attention": _masked_attention,
    "reduce_spans": _spans,
    **dict.fromkeys(("top", "suppress"), _places),
    "append": _append,
    "positions": _positions,
}


def check(node: GraphNode, nodes: Sequence[GraphNode], extents: Extents) -> None:
    """Refuses a node that keeps its operator's rules at the most, but may not at every value."""
    operands = [nodes[index] for index in node["operands"]]
    if not is_fixed(node, *operands) or node["op"] in ("append", "positions"):
        agree(_RULES[node["op"]](node, extents, *operands) == products(node))
