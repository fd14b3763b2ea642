"""Graphs whose windows, slices, pads and joins derive extents, some by the wrong formula."""

import math
from collections.abc import Sequence

from conformance import Case, Dice
from conformance.ops import drawing, layers
from conformance.ops.draft import Draft, port
from conformance.ops.moves import Move, Player
from conformance.ops.oracle.extents import products
from conformance.ops.oracle.formulas import Formula
from conformance.ops.oracle.terms import KINDS, GraphNode, agree

Size = tuple[int, list[int]]  # a factor, and a product of extents


class DerivedDraft(Draft):
    """A node is as open as its first operand, if of its shape, unless `following` says more."""

    following: Sequence[Size] | None = None  # the sizes of the next node that is no constant

    def extent_from(self, least: int, most: int) -> Size:
        self.extents.append({"least": least, "most": most, "total_of": -1})
        return 1, [len(self.extents) - 1]

    def derive(self, formula: Formula) -> Size:
        """A size that has this formula: fixed if it has one value, and else a new extent."""
        least, most = (formula.at([it[end] for it in self.extents]) for end in ("least", "most"))
        if least == most:
            agree(most > 0)
            return most, []
        agree(least >= 0 and most >= 2)
        record = {"total_of": -2, "formula": list(formula[:3]), "of": formula.product}
        self.extents.append({"least": least, "most": most, **record})
        return 1, [len(self.extents) - 1]

    def sizes(self, x: int) -> list[Size]:
        pairs = zip(self.shape(x), products(self.nodes[x]), strict=True)
        return [(size // self._most((1, product)), product) for size, product in pairs]

    def _most(self, size: Size) -> int:
        return size[0] * math.prod(self.extents[extent]["most"] for extent in size[1])

    def sized(
        self, op: str, operands: list[int], attributes: list[int], sizes: Sequence[Size]
    ) -> int:
        self.following = sizes
        try:
            is_sum = op == "pool" and KINDS[attributes[0]] == "sum"
            dtype = None if is_sum else self.type(operands[0]) if operands else "int8"
            return self.add(op, operands, attributes, dtype, [*map(self._most, sizes)])
        finally:
            self.following = None

    def open_input(self, sizes: Sequence[Size]) -> int:
        self.inputs.append(port(self.sized("input", [], [-128, 127], sizes)))
        return len(self.nodes) - 1

    def mark(self, node: GraphNode) -> None:
        if self.following and node["op"] != "constant":
            agree(node["shape"] == [*map(self._most, self.following)])
            node["open"], self.following = [sorted(product) for _, product in self.following], None
        elif node["operands"] and self.shape(node["operands"][0]) == node["shape"]:
            node["open"] = products(self.nodes[node["operands"][0]])


class DerivedPlayer(Player, DerivedDraft):
    def changed(self, size: Size, times: int = 1, offset: int = 0, divisor: int = 1) -> Size:
        """`(size * times + offset) // divisor`, written in one of several ways, or slightly off."""
        factor, product = size
        if not product:
            return self.derive(Formula(0, factor * times + offset, divisor, []))
        formula = Formula(factor * times, offset, divisor, product)
        if self.dice.chance(0.5):
            formula = formula.then(self.extents)
        a, b, c, product = formula
        if self.dice.chance(0.2):
            a, b, c = 3 * a, 3 * b + self.dice.between(0, 2), 3 * c
        if self.dice.chance(0.15):  # it may still agree at the most
            more = self._most((1, product))
            a, b = self.dice.choice(
                ((a, b + 1), (a, b - 1), (a + 1, b - more), (2 * a, b - a * more))
            )
        return self.derive(Formula(a, b, c, product))


def _window(p: DerivedPlayer, x: int) -> int:
    dice, (batch, *sides, (channels, _)) = p.dice, p.sizes(x)
    op = dice.choice(("conv", "conv", "pool", "pool", "conv_transpose"))
    choices = (1, 2, 3, 3), (1, 2, 2, 3), (1, 1, 1, 1, 2)
    size, stride, dilation = ([dice.choice(values) for _ in "yx"] for values in choices)
    pads = [dice.choice((0, 0, 1, 1, 2)) for _ in range(4)]
    for axis, side in enumerate(sides):
        more = sum(pads[2 * axis :][:2]) + stride[axis] - (size[axis] - 1) * dilation[axis] - 1
        terms = (stride[axis], -more, 1) if op == "conv_transpose" else (1, more, stride[axis])
        sides[axis] = p.changed(side, *terms)
    if op == "pool":
        attributes = [dice.between(0, 1), 0, *size, *stride, *dilation, *pads]
        return p.sized(op, [x], attributes, [batch, *sides, (channels, [])])
    groups = dice.choice((1, channels))
    outputs = dice.choice((1, 3, 8, 17)) if groups == 1 else channels
    p.following = [batch, *sides, (outputs, [])]
    try:
        shape = [outputs, *size, channels // groups]
        return layers.contract(p, op, x, shape, [groups, *stride, *dilation, *pads])
    finally:
        p.following = None


def _cut(p: DerivedPlayer, x: int) -> int:
    sizes, axis, attributes = p.sizes(x), p.dice.between(0, 2), [0, 1] * 4
    start, step = attributes[2 * axis : 2 * axis + 2] = p.dice.between(0, 2), p.dice.between(1, 3)
    sizes[axis] = p.changed(sizes[axis], 1, step - 1 - start - p.dice.between(0, 1), step)
    if p.dice.chance(0.3):  # down to an even count
        factor, product = p.changed(sizes[axis], 1, 0, 2)
        sizes[axis] = 2 * factor, product
    return p.sized("slice", [x], attributes, sizes)


def _fill(p: DerivedPlayer, x: int) -> int:
    sizes, axis, before = p.sizes(x), p.dice.between(0, 2), [0] * 4
    before[axis] = p.dice.between(0, 2)
    sizes[axis] = p.changed(sizes[axis], 1, before[axis] + p.dice.between(0, 2))
    return p.sized("pad", [x], [p.span(x)[0], *before], sizes)


def _join(p: DerivedPlayer, x: int) -> int:
    """With fixed rows, as a class token is, and perhaps with itself."""
    sizes, axis, rows = p.sizes(x), p.dice.between(0, 2), p.dice.between(1, 2)
    attributes = [word for at in range(4) for word in (0, int(at != axis))]
    first = p.sized("slice", [x], attributes, [*sizes[:axis], (rows, []), *sizes[axis + 1 :]])
    parts = p.dice.choice(([first, x], [x, first], [x, first, x]))
    sizes[axis] = p.changed(sizes[axis], len(parts) - 1, rows)
    return p.sized("concat", parts, [axis], sizes)


def _flatten(p: DerivedPlayer, x: int) -> int:
    batch, (a, rows), (b, columns), channels = p.sizes(x)
    return p.sized("reshape", [x], [], [batch, (1, []), (a * b, sorted(rows + columns)), channels])


_MOVES: list[Move] = [*[_window] * 4, _cut, _fill, _join, _flatten]  # type: ignore[list-item]


def draw(dice: Dice, profile: str) -> Case:
    """Its inputs have their greatest shapes."""
    p = DerivedPlayer(dice, profile)
    p.most = 30_000
    ranges = ((0, 1, 1), 3), ((1, 4, 9, 9), dice.between(10, 20)), ((0, 2, 6, 6), 9)
    sizes = [p.extent_from(dice.choice(leasts), most) for leasts, most in ranges]
    sizes[1] = dice.choice((sizes[1], sizes[1], (2, sizes[1][1])))
    sizes[2] = dice.choice((sizes[2], sizes[2], sizes[1], (5, [])))
    x = p.open_input([*sizes, (dice.choice((1, 3, 8)), [])])
    for _ in range(dice.between(1, 5)):
        x = drawing.play(p, _MOVES, x)
    if p.refused and dice.chance(0.35):
        case = drawing.refused(p.refused, profile)
        return {"graph": {**case["graph"], "extents": p.extents}, "steps": []}
    case = p.case([port(x)])
    case["steps"] = [[dice.array(p.shape(0), "int8")] for _ in range(dice.between(3, 5))]
    return case
