"""The ranges of the row operators, and the limits that they put on their operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.ops.oracle.ranges import Proved, admit, hull
from conformance.ops.oracle.rows import near, unpacked
from conformance.ops.oracle.terms import Array, GraphNode, exact, held, need


def _limit(size: int, *operands: Proved) -> None:
    for operand in operands:
        admit(operand, -size, size)


def _either_sign(size: Any) -> Array:
    return exact([-size, size]).reshape(2, -1)


def _linear(
    node: GraphNode, sums: list[Array], x: Proved, weights: Proved, scales: Proved, *bias: Proved
) -> Array:
    _, limit, _, low, high = node["attributes"]
    _limit(2**61, x, *bias)
    w = unpacked(weights.node["value"], node["shape"][-1], x.node["shape"][-1])
    need(limit * int(abs(w).sum(1).max()) < 2**31, "accumulator_overflow")
    return exact([[low], [high]])


def _embed(
    node: GraphNode, sums: list[Array], indices: Proved, weights: Proved, scales: Proved
) -> Array:
    block, shift = node["attributes"]
    admit(indices, 0, scales.node["shape"][0] - 1)
    return _either_sign(near(128 * block * scales.span[1], shift))


def _norm(node: GraphNode, sums: list[Array], x: Proved, gain: Proved, *bias: Proved) -> Array:
    _limit(2**47, x)
    for operand in (gain, *bias):
        admit(operand, *held("int32"))
    size = near(2**30 * abs(gain.channels).max(0), node["attributes"][2])
    return exact(_either_sign(size) + sum(each.channels for each in bias))


def _activate(
    node: GraphNode, sums: list[Array], x: Proved, entries: Proved, *factors: Proved
) -> Array:
    admit(entries, 0, 32767)
    for operand in (x, *factors):
        admit(operand, *held("int32"))
    ends = hull(x.ends, np.zeros((1, 1), object))
    for factor in factors:
        ends = hull(ends * factor.ends[0], ends * factor.ends[1])
    return exact(near(ends, node["attributes"][1]))


def _rotary(
    node: GraphNode, sums: list[Array], x: Proved, table: Proved, positions: Proved
) -> Array:
    _limit(2**30, x, table)
    admit(positions, 0, table.node["shape"][0] - 1)
    size, turn = abs(x.whole).max(), abs(table.whole).max()
    return _either_sign(max(size, near(2 * size * turn, node["attributes"][0])))


def _attention(node: GraphNode, sums: list[Array], *operands: Proved) -> Array:
    _limit(2**26, *operands[:3])
    _limit(2**20, *operands[5:])
    return _either_sign(2**26)


def _masked_attention(node: GraphNode, sums: list[Array], *operands: Proved) -> Array:
    _limit(2**26, *operands[:3])
    for mask in operands[3:]:
        admit(mask, *held("int32"))
    return _either_sign(2**26)


RULES: dict[str, Callable[..., Array]] = {
    "linear": _linear,
    "embed": _embed,
    "norm": _norm,
    "activate": _activate,
    "rotary": _rotary,
    "attention": _attention,
    "masked_attention": _masked_attention,
}
