"""Random generic operations."""

from collections.abc import Sequence
from typing import Any, TypeVar

from conformance import Dice

Choice = TypeVar("Choice")
Entry = dict[str, Any]

FOLDS = ("sum", "max", "min", "argmax", "argmin")
ROUNDINGS = ("floor", "half_up", "half_away", "half_even", "trunc", "double")
EITHER = ("add", "sub", "mul", "min", "max", "equal", "less", "select", "abs", "relu", "bounded")
DIVISIONS = ("div", "shift_left", "shift_right")
WHOLE = ("bit_and", "bit_or", "bit_xor", "bit_length")
REAL = ("divide", "exp", "ln", "reciprocal", "rsqrt", "silu")
_UNARY = ("abs", "relu", "bounded", "bit_length", *REAL[1:])
REALS = (0.5, -0.0, 1.0, 0.1, -3.75, 1e-40, 65520.0, 3.4e38, 700.5, "nan", "inf", "-inf")


def pick(dice: Dice, choices: Sequence[Choice]) -> Choice:
    """Unlike `choice`, it keeps its stream in every Python, so vectors may use it."""
    return choices[dice.between(0, len(choices) - 1)]


class Draft:
    """A body being drawn. Most keep their operands in range, so that few end in a fault."""

    def __init__(self, dice: Dice, real: bool, operands: Sequence[Any], tile: int) -> None:
        self.dice, self.real, self.operands, self.tile = dice, real, operands, tile
        self.nodes: list[Entry] = []

    def add(self, op: str, **fields: Any) -> int:
        self.nodes.append({"op": op, **fields})
        return len(self.nodes) - 1

    def earlier(self) -> int:
        return len(self.nodes) - 1 - min(self.dice.between(0, len(self.nodes) - 1) for _ in "ab")

    def between(self, node: int, low: int, high: int) -> int:
        if self.dice.chance(0.03):
            return node
        if self.real:
            node = self.add("less", a=node, b=self.add("position", value={"col": 1}))
        node = self.add("max", a=node, b=self.add("constant", value=low))
        return self.add("min", a=node, b=self.add("constant", value=high))

    def index(self, usual: str) -> Entry:
        if self.dice.chance(0.5):
            return {usual: 1}
        names = (pick(self.dice, ("const", "row", "col", "k", "i0", "x", "w0")) for _ in range(3))
        return {name: self.dice.between(-1, 2) for name in names}

    def load(self) -> int:
        fields = {"from": pick(self.dice, self.operands), "col": self.index("col")}
        if self.dice.chance(0.2):
            fields["flat"] = True
        else:
            fields["row"] = self.index("row")
        if self.nodes and self.dice.chance(0.3):
            axis = pick(self.dice, [it for it in ("row", "col") if it in fields])
            fields |= {axis: 0, f"{axis}_by": self.between(self.earlier(), 0, self.tile - 1)}
        return self.add("load", **fields)

    def leaf(self) -> int:
        if self.dice.chance(0.5):
            return self.load()
        if self.dice.chance(0.3):
            return self.add("position", value=self.index("k"))
        bits = pick(self.dice, (3, 3, 8, 8, 31, 62))
        whole = self.dice.edgy(-(2**bits), 2**bits)
        return self.add("constant", value=pick(self.dice, (*REALS, whole)) if self.real else whole)

    def operation(self) -> None:
        dice = self.dice
        name = pick(dice, (*EITHER, *DIVISIONS, *(REAL if self.real else WHOLE)))
        fields: Entry = {"a": self.earlier()}
        if name not in _UNARY:
            fields["b"] = self.leaf() if dice.chance(0.6) else self.earlier()
        if name == "select":
            fields["c"] = self.earlier()
        elif name == "bounded":
            fields = {"a": self.between(fields["a"], 0, 6), "bound": 7}
        elif name == "div" and not self.real and dice.chance(0.8):
            fields["b"] = self.add("bit_or", a=fields["b"], b=self.add("constant", value=2))
        elif name.startswith("shift"):
            fields["b"] = self.between(fields["b"], 0, 4 if name == "shift_left" else 40)
        if name in ("div", "shift_right") and not self.real:
            fields["rounding"] = pick(dice, ROUNDINGS[:-1] if name == "div" else ROUNDINGS)
        self.add(name, **fields)


def generic(dice: Dice, real: bool, operands: Sequence[Any], tile: int, room: int) -> Entry:
    """An operation on up to `room` accumulator tiles."""
    draft, op = Draft(dice, real, operands, tile), dict[str, Any](op="generic")
    draft.load()
    for _ in range(dice.between(0, 4)):
        draft.operation()
    for axis, most in (("rows", tile), ("cols", tile * room)):
        if dice.chance(0.2):
            op |= {axis: dice.between(1, 2 * tile + 1), f"fold_{axis}": pick(dice, FOLDS)}
        elif dice.chance(0.4):
            op[axis] = dice.between(1, most)
    if op.get("fold_cols") and op.get("rows", tile) == 1:
        op["cols"] = 70  # more than the evaluator takes at once
    return op | {"depth": pick(dice, (1, 1, 2, 3)), "body": draft.nodes}
