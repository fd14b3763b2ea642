"""Constants that are wide, deep or tall enough for each way in which the certificate reads them."""

import numpy as np

from conformance import Case, Dice
from conformance.ops.draft import Draft
from conformance.ops.oracle.terms import Refused, held

_TYPES = ("int8", "int8", "int8", "uint8", "uint8", "int16", "int32", "bool")


def _pick(dice: Dice, *choices: int) -> int:
    return choices[dice.between(0, len(choices) - 1)]


def _type(dice: Dice) -> str:
    return _TYPES[dice.between(0, len(_TYPES) - 1)]


def _zero(dice: Dice) -> int:
    return _pick(dice, 0, 0, dice.between(-128, 255), -129, -128, -1, 127, 128, 255, 256)


def _channels(g: Draft, dice: Dice, shape: list[int]) -> int:
    """An input whose channels have one range, or runs of ranges, of which some exclude 0."""
    size = 2 ** _pick(dice, 3, 7, 13, 14, 30)
    ends = sorted(dice.edgy(-size, size) for _ in range(2))
    x = g.input(shape, "int32", ends if dice.chance(0.7) else (-size, size))
    run = _pick(dice, 0, 1, 1, 7, 8, 70, 300)
    if not run:
        return x
    offsets = dice.array([shape[-1]], "int32", -size, size)
    return g.add("add", [x, g.constant(offsets[np.arange(shape[-1]) // run])])


def _weighted(g: Draft, dice: Dice, op: str, x: int, shape: list[int], rest: list[int]) -> int:
    dtype = _type(dice)
    extreme = held(dtype)[1] if dice.chance(0.15) else None  # which fills the narrow sums
    operands = [x, g.constant(dice.array(shape, dtype, extreme))]
    if dice.chance(0.5):
        operands.append(g.constant(dice.array([shape[-1 if op == "matmul" else 0]], "int32")))
    return g.add(op, operands, [_zero(dice), _zero(dice), *rest])


def _matmul(g: Draft, dice: Dice) -> int:
    deep = dice.chance(0.5)
    depth = _pick(dice, 255, 256, 257, 600) if deep else dice.between(1, 12)
    width = _pick(dice, 1, 63, 64, 70) if deep else _pick(dice, 128, 511, 512, 513, 1100)
    batch = [2] if dice.chance(0.2) else []
    return _weighted(g, dice, "matmul", _channels(g, dice, [1, depth]), [*batch, depth, width], [])


def _sparse(g: Draft, dice: Dice) -> int:
    """Each panel leaves out as many words as the next, but other ones."""
    depth, width = 4 * dice.between(135, 150), _pick(dice, 64, 128, 130)
    weights = dice.array([depth, width], "int8", 1, 100)
    for column in range(0, width, 64):
        weights[4 * dice.between(1, 130) :][:4, column : column + 64] = 0
    x = g.input([_pick(dice, 1, 9), depth], "int8")
    return g.add("matmul", [x, g.constant(weights)], [_zero(dice), 0])


def _conv(g: Draft, dice: Dice) -> int:
    depth, groups, pad = _pick(dice, 63, 64, 65, 200), dice.between(1, 2), dice.between(0, 1)
    x = _channels(g, dice, [1, 2, 2, depth * groups])
    op = "conv" if dice.chance(0.7) else "conv_transpose"
    return _weighted(g, dice, op, x, [2 * groups, 2, 1, depth], [groups, 1, 1, 1, 1, pad, 0, 0, 0])


def _tall(g: Draft, dice: Dice) -> int:
    """A few elements stand out, so a channel's range shows whether each row was read."""
    shape, dtype = [_pick(dice, 63, 64, 65), _pick(dice, 2, 5, 64, 130, 1030)], _type(dice)
    values = np.zeros(shape, dtype)
    for row in (0, dice.between(0, shape[0] - 1), -1):
        values[row] = dice.array(shape[1:], dtype)
    return g.add("gather", [g.constant(values), g.input([2], "uint8", (0, shape[0] - 1))], [0])


def _long(g: Draft, dice: Dice) -> int:
    """Its least and its greatest element are anywhere, and often near an end."""
    count, dtype = dice.between(250, 400), _type(dice)
    values = np.ones(count, dtype)
    for extreme in held(dtype):
        values[dice.edgy(0, count - 1)] = extreme
    return g.add("gather", [g.constant(values), g.input([1], "int16", (0, count - 1))], [0])


KINDS = {"matmul": _matmul, "sparse": _sparse, "conv": _conv, "tall": _tall, "long": _long}


def drawn(dice: Dice, kind: str) -> Case:
    g = Draft()
    try:
        result = KINDS[kind](g, dice)
    except Refused:
        assert g.refused is not None
        g.nodes = g.refused
        return g.case([len(g.nodes) - 1])
    sources = [port["node"] for port in g.inputs]
    return g.case([result], [dice.array(g.shape(x), g.type(x), *g.span(x)) for x in sources])
