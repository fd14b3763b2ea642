"""Random single operators, in any type and shape, with attributes loaded toward their limits."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from conformance import Dice
from conformance.ops.draft import Draft
from conformance.ops.oracle.terms import GEOMETRY, KINDS, ROUNDINGS, TYPES, held, need

STORED = [name for name in TYPES if name]
BINARY = ("add", "sub", "mul", "min", "max", "bit_and", "bit_or", "bit_xor", "equal", "less")


class Player(Draft):
    """A draft with dice. Its helpers make the operands that an operator can take."""

    def __init__(self, dice: Dice, profile: str) -> None:
        super().__init__(profile)
        self.dice = dice
        self.most = 2**16 + 8  # elements of a tensor: enough to pass TSR_MAX_CHANNELS
        self.limit = held("int32" if profile == "acc32" else "int64")

    def extent(self, most: int = 7) -> int:
        return 0 if self.dice.chance(0.015) else self.dice.between(1, most)

    def any_shape(self) -> list[int]:
        rank = self.dice.choice((0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8))
        shape = [self.extent((7, 70, 24, 9, 7, 4, 3, 2, 2)[rank]) for _ in range(rank)]
        if 0 < rank < 5 and self.dice.chance(0.3):
            shape[-1] = self.dice.choice((8, 15, 16, 17, 31, 32, 33, 64, 65, 130))
        return shape

    def bounds(self, dtype: str) -> tuple[int, int]:
        """All that the type and the profile hold, or some part of that."""
        low, high = max(held(dtype)[0], self.limit[0]), min(held(dtype)[1], self.limit[1])
        if self.dice.chance(0.6 if high < 2**16 else 0.15):
            return low, high
        cut = self.dice.between(0, high.bit_length() - 1)
        ends = [self.dice.edgy(low >> cut, high >> cut) for _ in range(2)]
        return (min(ends), max(ends)) if self.dice.chance(0.5) else (low >> cut, high >> cut)

    def type_for(self, low: int, high: int) -> str:
        """A type that holds this range: mostly a narrow one."""
        fitting = [name for name in STORED if held(name)[0] <= low and high <= held(name)[1]]
        return self.dice.choice(fitting[:2] if self.dice.chance(0.7) else fitting)

    def source(
        self, shape: Sequence[int], bounds: Sequence[int] | None = None, fixed: float = 0.6
    ) -> int:
        """A new constant, with the chance `fixed`, or a new input."""
        need(math.prod(shape) <= self.most, "limit_exceeded")
        wide = ["int32", "int64", "int64"] if self.profile == "acc64" else []
        dtype = self.type_for(*bounds) if bounds else self.dice.choice([*STORED, "int8", *wide])
        bounds = bounds or self.bounds(dtype)
        if self.dice.chance(fixed):
            return self.constant(self.dice.array(shape, dtype, *bounds))
        return self.input(shape, dtype, bounds)

    def partner(self, x: int, bounds: Sequence[int] | None = None, fixed: float = 0.6) -> int:
        """A tensor that broadcasts with `x`: an earlier one, or a new one."""
        dice, shape = self.dice, self.shape(x)
        if dice.chance(0.35):
            other = dice.choice([i for i, node in enumerate(self.nodes) if node["shape"] == shape])
            return self.add("clamp", [other], bounds) if bounds else other
        grown = [dice.between(1, 3) if extent == 1 else extent for extent in shape]
        holes = [1 if dice.chance(0.4) else extent for extent in grown]
        choices: tuple[list[int], ...] = (
            [],
            shape[-1:],
            shape,
            holes,
            holes[dice.between(0, len(shape)) :],
            [2, *holes][-8:],
        )
        return self.source(dice.choice(choices), bounds, fixed)

    def zero(self, x: int) -> int:
        """A zero point for `x`."""
        if self.dice.chance(0.04):
            return self.dice.edgy(self.limit[0] + 1, self.limit[1])
        return self.dice.edgy(*self.span(x)) if self.dice.chance(0.7) else 0

    def image(self, x: int) -> int:
        """`x` with rank 4."""
        shape = [1] * 4 + self.shape(x)
        if len(shape) == 8:
            return x
        return self.add("reshape", [x], [], self.type(x), [math.prod(shape[:-3]), *shape[-3:]])

    def geometry(self, sides: Sequence[int], size: Sequence[int]) -> list[int]:
        """Strides, dilations and pads under which the window fits."""
        dice = self.dice
        far = dice.chance(0.03)
        stride = [GEOMETRY if far else dice.choice((1, 1, 1, 2, 2, 3, 5)) for _ in range(2)]
        dilation = [dice.choice((1, 1, 1, 1, 2, 3)) for _ in range(2)]
        if dice.chance(0.6):
            stride, dilation = stride[:1] * 2, dilation[:1] * 2
        style, pads = dice.choice(("valid", "same", "same", "any")), []
        for axis in range(2):
            dilation[axis] = GEOMETRY // size[axis] if far else dilation[axis]
            reach = (size[axis] - 1) * dilation[axis] + 1
            before = {"valid": 0, "same": (reach - 1) // 2, "any": dice.between(0, reach)}[style]
            after = {"valid": 0, "same": reach // 2, "any": dice.between(0, reach)}[style]
            pads += [before, max(after, reach - sides[axis] - before)]
        return [*stride, *dilation, *pads]

    def store(self, x: int) -> int:
        """Gives the last node a type that holds it, unless it has one."""
        node = self.nodes[-1]
        if x == len(self.nodes) - 1 and not node["type"] and self.dice.chance(0.6):
            node["type"] = self.type_for(*self.span(x))
            self.rewind(x)
            self.append(node)
        return x


def binary(p: Player, x: int) -> int:
    return p.add(p.dice.choice(BINARY), p.dice.sample([x, p.partner(x)], 2))


def unary(p: Player, x: int) -> int:
    return p.add(p.dice.choice(("abs", "bit_length")), [x])


def clamp(p: Player, x: int) -> int:
    around = p.span(x) if p.dice.chance(0.6) else held(p.dice.choice(STORED))
    return p.add("clamp", [x], sorted(p.dice.edgy(*around) for _ in range(2)))


def select(p: Player, x: int) -> int:
    condition = p.add("less", [x, p.partner(x, p.span(x))], [], "bool") if p.dice.chance(0.6) else x
    return p.add("select", [condition, *p.dice.sample([x, p.partner(condition)], 2)])


def divide(p: Player, x: int) -> int:
    most = p.dice.choice((2, 2, 4, 9, 49, 256, 2**15, p.limit[1]))
    bounds = p.dice.choice(((1, most), (1, most), (most, most), (-most, -1), (0, most)))
    rounding = p.dice.choice([code for code, name in enumerate(ROUNDINGS) if name != "double"])
    return p.add("div", [x, p.partner(x, bounds, 0.7)], [rounding])


def shift_left(p: Player, x: int) -> int:
    room = p.limit[1].bit_length() - max(p.span(x)[1], ~p.span(x)[0]).bit_length()
    return p.add("shift_left", [x, p.partner(x, (0, max(p.dice.edgy(0, max(room, 0) + 1), 0)))])


def rescale(p: Player, x: int) -> int:
    dice, bits = p.dice, max(map(abs, p.span(x))).bit_length()
    gain = dice.choice((0, 1, 2, 15, 31, 31, max(62 - bits, 0), max(63 - bits, 0)))
    most = 2**gain - dice.between(1 if gain == 63 else 0, 1)
    multiplier = p.partner(x, dice.choice(((most // 2, most), (most, most), (-most, most))), 0.85)
    shift = min(dice.edgy(max(gain - 2, 0), gain + bits), 63 if dice.chance(0.05) else 62)
    shifts = p.partner(x, (max(shift - dice.choice((0, 0, 3, 62)), 0), shift), 0.85)
    dtype = dice.choice([*STORED, None])
    low, high = p.bounds(dtype) if dtype else held(None)
    zeros = p.zero(x), dice.edgy(low, high) if dtype and dice.chance(0.6) else 0
    return p.add("rescale", [x, multiplier, shifts], [dice.between(0, 5), *zeros, low, high], dtype)


def table(p: Player, x: int) -> int:
    low, high = p.span(x)
    if high - low > 2**16 or (high - low > 600 and p.dice.chance(0.8)):
        low = p.dice.edgy(low, high - 600)
        high = low + p.dice.edgy(0, 600)
        x = p.store(p.add("clamp", [x], (low, high)))
    first = max(low - p.dice.choice((0, 0, 3)), held(None)[0])
    count = high - first + p.dice.choice((0, 1, 1, 1, 1, 1, 1, 4))
    return p.add("table", [x, p.source([count], fixed=0.9)], [first])


def pool(p: Player, x: int) -> int:
    x, kind = p.image(x), p.dice.between(0, 1)
    sides = p.shape(x)[1:3]
    size = [p.dice.choice((1, 2, 2, 3, 3, 4, min(max(side, 1), 9))) for side in sides]
    return p.add("pool", [x], [kind, 0 if kind else p.zero(x), *size, *p.geometry(sides, size)])


def reduce(p: Player, x: int) -> int:
    rank, kind = len(p.shape(x)), p.dice.choice((0, 0, 0, 1, 1, 2, 3, 4))
    one = 1 << max(rank - 1 - p.dice.choice((0, p.dice.between(0, rank))), 0)
    mask = one if KINDS[kind].startswith("arg") else p.dice.choice((one, 6, p.dice.getrandbits(8)))
    return p.add("reduce", [x], [kind, mask % 2**rank])


def resize(p: Player, x: int) -> int:
    x, dice, grid = p.image(x), p.dice, list[int]()
    batch, *sides, channels = p.shape(x)
    size = [dice.choice((2 * side, 2 * side, p.extent(2 * side + 3))) for side in sides]
    style = dice.between(0, 4)
    for old, new in zip(sides, size, strict=True):
        wild = dice.edgy(1, GEOMETRY), dice.edgy(0, GEOMETRY), dice.edgy(-GEOMETRY, GEOMETRY)
        corners, centres = (max(new - 1, 1), old - 1, 0), (2 * new or 1, 2 * old, old - new)
        fixed = 1024, 1024 * old // max(new, 1), dice.choice((0, -256, 512))
        grid += ((new or 1, old, 0), corners, centres, fixed, wild)[style]
    attributes = [dice.between(0, 1), p.zero(x) if dice.chance(0.4) else 0, *grid]
    return p.add("resize", [x], attributes, None, [batch, *size, channels])


def reshape(p: Player, x: int) -> int:
    count, shape = math.prod(p.shape(x)), []
    for _ in range(p.dice.between(0, 4)):
        shape.append(p.dice.choice([n for n in range(1, 34) if count % n == 0]))
        count //= shape[-1]
    if count != 1:
        shape.append(count)
    return p.add("reshape", [x], [], None, p.dice.sample(shape, len(shape)))


def transpose(p: Player, x: int) -> int:
    return p.add("transpose", [x], p.dice.sample(range(len(p.shape(x))), len(p.shape(x))))


def slice_(p: Player, x: int) -> int:
    shape, attributes = [], []
    for extent in p.shape(x):
        start, step = p.dice.edgy(0, max(extent - 1, 0)), p.dice.choice((1, 1, 2, 3, -1, -2, 0))
        most = len(range(start, extent if step > 0 else -1, step)) if step else 4
        whole = p.dice.chance(0.4) or not extent
        shape.append(extent if whole else p.dice.choice((most, p.extent(most))))
        attributes += [0, 1] if whole else [start, step if shape[-1] > 1 else -GEOMETRY]
    return p.add("slice", [x], attributes, None, shape)


def _margin(dice: Dice, share: float) -> int:
    width = dice.between(0, 3)
    return width if dice.chance(share) else 0


def pad(p: Player, x: int) -> int:
    share = min(0.6, 2 / max(len(p.shape(x)), 1))
    pads = [[_margin(p.dice, share), _margin(p.dice, share)] for _ in p.shape(x)]
    shape = [extent + sum(both) for extent, both in zip(p.shape(x), pads, strict=True)]
    return p.add("pad", [x], [p.zero(x), *(before for before, _ in pads)], None, shape)


def concat(p: Player, x: int) -> int:
    shape, parts = p.shape(x), [x]
    axis = p.dice.between(0, max(len(shape) - 1, 0))
    for _ in range(p.dice.between(0, 3)):
        other = [*shape[:axis], p.dice.between(0, 5), *shape[axis + 1 :]]
        bounds = p.span(x) if p.dice.chance(0.6) else None
        parts.append(x if p.dice.chance(0.3) else p.source(other, bounds, 0.3))
    return p.add("concat", p.dice.sample(parts, len(parts)), [axis])


def gather(p: Player, x: int) -> int:
    shape = p.shape(x)
    need(shape, "shape_mismatch")
    axis = p.dice.between(0, len(shape) - 1)
    indices = [p.extent(5) for _ in range(min(p.dice.between(0, 2), 9 - len(shape)))]
    last = shape[axis] if p.dice.chance(0.05) else max(shape[axis] - 1, 0)
    return p.add("gather", [x, p.source(indices, (0, last))], [axis])


def contraction(p: Player, x: int) -> int:
    """In any types. ops.layers has the ones that networks use."""
    dice, op = p.dice, p.dice.choice(("conv", "conv_transpose", "matmul"))
    x = p.image(x) if op != "matmul" or len(p.shape(x)) < 2 else x
    *batch, rows, depth = p.shape(x)
    if op == "matmul":
        lead = [dice.choice((1, n)) if n != 1 else dice.between(1, 2) for n in batch]
        outputs, rest = p.extent(9), []
        shape = [*lead[dice.between(0, len(lead)) :], depth, outputs]
    else:
        groups = dice.choice([n for n in (1, 1, 2, 3, depth) if n and depth % n == 0])
        outputs, size = groups * p.extent(3), [dice.between(1, 4), dice.between(1, 4)]
        rest, shape = (
            [groups, *p.geometry([batch[1], rows], size)],
            [outputs, *size, depth // groups],
        )
        if op == "conv_transpose":
            rest[5:] = [dice.between(-2, 2) for _ in range(4)]
    w = p.source(shape, dice.choice((None, None, (-3, 3), (0, 1))), 0.75)
    bias = [p.source([outputs], fixed=0.85)] if dice.chance(0.5) else []
    return p.add(op, [x, w, *bias], [p.zero(x), p.zero(w), *rest])


def past_limit(p: Player, x: int) -> int:
    """Moves `x` to the very end of what a type holds, or one past it."""
    dtype = p.dice.choice([name for name in STORED if name != "bool"])
    end = p.dice.between(0, 1)
    distance = held(dtype)[end] - p.span(x)[end]
    if p.dice.chance(0.3):
        distance += 1 if end else -1
    need(held(None)[0] <= distance <= held(None)[1], "accumulator_overflow")
    return p.add(
        "add", [x, p.constant(np.int64(distance))], [], dtype if p.dice.chance(0.6) else None
    )


Move = Callable[[Player, int], int]
ELEMENTWISE: list[Move] = [
    *[binary] * 5,
    *[rescale] * 3,
    *(clamp, unary, select, divide, shift_left, table),
]
MOVEMENT: list[Move] = [reshape, transpose, slice_, pad, concat, gather]
ANY: list[Move] = [*ELEMENTWISE, *MOVEMENT, *[contraction, pool, reduce] * 2, resize, past_limit]
