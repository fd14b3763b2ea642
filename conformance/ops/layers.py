"""The patterns that quantised networks are made of, at sizes that reach the fast kernels."""

import math
from collections.abc import Sequence

import numpy as np

from conformance.ops import moves
from conformance.ops.moves import Move, Player
from conformance.ops.oracle.terms import KINDS, ROUNDINGS, held, need

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 40, 48, 49, 63, 64, 65, 96, 130)
MAX_MULTIPLY_ADDS = 12_000_000


def activations(p: Player, elements: int) -> int:
    """An image of about so many elements. Some come in through a float edge."""
    dice = p.dice
    dtype = dice.choice(("int8",) * 4 + ("uint8", "uint8", "int16", "int16", "uint16", "int32"))
    bounds = (-(2**17), 2**17) if dtype == "int32" and dice.chance(0.7) else held(dtype)
    channels, batch = dice.choice(CHANNELS), dice.choice((1, 1, 1, 1, 2, 3))
    pixels = max(elements // channels // batch, 1)
    side = math.isqrt(pixels)
    rows = dice.choice((1, pixels, side, side, dice.between(1, side), dice.between(side, 2 * side)))
    shape = [batch, rows, max(pixels // rows, 1), channels]
    if dice.chance(0.12):
        edge, scale = dice.choice(("half_away", "half_even")), any_scale(p)
        return p.input(shape, dtype, bounds, edge=edge, scale=scale, zero_point=dice.edgy(*bounds))
    return p.input(shape, dtype, p.bounds(dtype) if dice.chance(0.15) else bounds)


def any_scale(p: Player) -> float:
    power = p.dice.choice((p.dice.between(-12, 2),) * 5 + (p.dice.edgy(-149, 126),))
    return math.ldexp(p.dice.choice((1.0, 1 + p.dice.random())), power)


def requantize(p: Player, x: int, dtype: str | None = None, terms: int = 1, zero: int = 0) -> int:
    """A rescale whose results mostly fall inside the type, and often on ties."""
    dice = p.dice
    dtype = dtype or dice.choice(("int8", "int8", "int8", "uint8", "uint8", "int16", "int32"))
    low, high = (-(2**20), 2**20) if dtype == "int32" else held(dtype)
    reach = max(abs(end - zero) for end in p.span(x)).bit_length()
    bits = min(dice.choice((31, 31, 31, 31, 24, 15, 15, 3, 1)), max(63 - reach, 1))
    shape = p.shape(x)[-1:] if dice.chance(0.5) else []
    multiplier = dice.array(shape, "int32", 2 ** (bits - 1), 2**bits - 1)
    if dice.chance(0.25):
        multiplier = multiplier >> max(bits - 2, 0) << max(bits - 2, 0)
    if dice.chance(0.08):
        multiplier = multiplier * dice.array(shape, "int32", -1, 1)
    shift = (
        bits + reach - (high - low).bit_length() + 1 - dice.between(0, terms.bit_length() // 2 + 2)
    )
    shifts = np.clip(shift + dice.array(dice.choice((shape, [])), "int8", -1, 1), 0, 62)
    rounding = dice.choice(("double", "double", "half_up", "half_even", *ROUNDINGS))
    y_zero = dice.choice((0, low, (low + high) // 2, dice.edgy(low, high)))
    clamp = dice.choice(
        ((low, high), (low, high), (y_zero, high), (y_zero, dice.edgy(y_zero, high)))
    )
    return p.rescale(x, multiplier, shifts, rounding, dtype, (zero, y_zero), clamp)


def _weights(p: Player, shape: Sequence[int]) -> tuple[int, int]:
    """Constant weights and their zero point."""
    dice = p.dice
    dtype, low, high = dice.choice(
        [("int8", -127, 127)] * 4
        + [("int8", -128, 127), ("uint8", 0, 255), ("uint8", 0, 255), ("int8", -2, 2)]
        + [("int16", -4096, 4096), ("int16", -32768, 32767), ("int32", -70000, 70000)]
    )
    values = dice.array(shape, dtype, low, high)
    if dice.chance(0.08):  # with a flat input, the sums then reach their certified ends
        values[...] = dice.choice((low, high))
    zero = dice.choice((128, dice.edgy(0, 255))) if dtype == "uint8" else 0
    return p.constant(values), dice.edgy(-128, 127) if dice.chance(0.05) else zero


def contract(p: Player, op: str, x: int, shape: Sequence[int], rest: Sequence[int]) -> int:
    dice, outputs = p.dice, shape[-1 if op == "matmul" else 0]
    pixels = math.prod(p.shape(x)[:-1])
    need(pixels * math.prod(shape) <= MAX_MULTIPLY_ADDS, "limit_exceeded")
    need(max(pixels * outputs, math.prod(shape)) <= p.most, "limit_exceeded")
    w, w_zero = _weights(p, shape)
    if op == "matmul" and dice.chance(0.2):
        w = p.input(shape, p.type(w), p.span(w))
    most = 2 ** dice.choice((4, 12, 12, 18, 30, 30 if p.profile == "acc32" else 40))
    bias = dice.array([outputs], "int32" if most < 2**31 else "int64", -most, most)
    operands = [x, w, p.constant(bias)] if dice.chance(0.8) else [x, w]
    sums = p.add(op, operands, [p.zero(x), w_zero, *rest])
    if dice.chance(0.1):
        return sums
    return requantize(
        p, sums, terms=math.prod(shape) // max(outputs, 1), zero=dice.choice((0,) * 9 + (77,))
    )


def conv(p: Player, x: int) -> int:
    x, dice = p.image(x), p.dice
    if dice.chance(0.12):
        shape = p.shape(x)
        shape[1:3] = [side + dice.between(1, 2) for side in shape[1:3]]
        x = p.add("pad", [x], [p.zero(x), 0, dice.between(0, 1), 1, 0], p.type(x), shape)
    _, *sides, channels = p.shape(x)
    groups = dice.choice(
        [n for n in (1, 1, 1, 1, 2, channels, channels, channels) if n and not channels % n]
    )
    outputs = groups * (dice.choice((1, 1, 1, 1, 2, 3)) if groups > 2 else dice.choice(CHANNELS))
    size = dice.choice(([1, 1], [3, 3], [3, 3], [5, 5], [dice.between(1, 7), dice.between(1, 7)]))
    rest = [groups, *p.geometry(sides, size)]
    return contract(p, "conv", x, [outputs, *size, channels // groups], rest)


def deep_conv(p: Player, x: int) -> int:
    """A window of 3 x 3 on many channels of few bits, as Winograd's method takes it."""
    x, dice = p.image(x), p.dice
    if np.dtype(p.type(x)).itemsize > 1:
        x = p.add(
            "clamp", [x], (dice.choice((0, -8191, -8192)), dice.choice((1023, 8191))), "int16"
        )
    if p.shape(x)[3] < 16:
        x = p.add("pad", [x], [0] * 5, p.type(x), [*p.shape(x)[:3], 16])
    shape = [dice.choice((30, 32, 64)), 3, 3, p.shape(x)[3]]
    return contract(p, "conv", x, shape, [1, 1, 1, 1, 1, *dice.choice(([1] * 4, [0] * 4))])


def bottleneck(p: Player, x: int) -> int:
    """Widen, filter each channel, narrow: neighbours that may run as one step."""
    x, dice = p.image(x), p.dice
    wide, plain = dice.choice(CHANNELS[5:16]), [1, 1, 1, 1, 1, 0, 0, 0, 0]
    x = contract(p, "conv", x, [wide, 1, 1, p.shape(x)[3]], plain)
    x = contract(p, "conv", x, [wide, 3, 3, 1], [wide, *p.geometry(p.shape(x)[1:3], [3, 3])])
    return contract(p, "conv", x, [dice.choice(CHANNELS[:12]), 1, 1, wide], plain)


def conv_transpose(p: Player, x: int) -> int:
    x, dice = p.image(x), p.dice
    channels = p.shape(x)[3]
    groups = dice.choice([n for n in (1, 1, 1, 2, channels) if n and not channels % n])
    outputs = groups * (dice.between(1, 2) if groups > 2 else dice.choice(CHANNELS[:16]))
    size = [dice.between(1, 5), dice.between(1, 5)]
    stride = dice.choice(([2, 2], [2, 2], [1, 1], [dice.between(1, 4), dice.between(1, 4)]))
    dilation = [dice.choice((1, 1, 1, 2, 3)) for _ in range(2)]
    pads = [dice.choice((0, 1, size[at // 2] // 2, -1)) for at in range(4)]
    shape = [outputs, *size, channels // groups]
    return contract(p, "conv_transpose", x, shape, [groups, *stride, *dilation, *pads])


def dense(p: Player, x: int) -> int:
    x, dice = p.image(x), p.dice
    batch, rows, columns, channels = p.shape(x)
    flat = [batch, rows * columns * channels], [batch * rows, columns * channels]
    shape = dice.choice((*flat, p.shape(x), [batch * rows * columns, channels]))
    x = p.add("reshape", [x], [], p.type(x), shape)
    lead = [dice.choice((1, n)) for n in shape[:-2]] if dice.chance(0.4) else []
    return contract(p, "matmul", x, [*lead, shape[-1], dice.choice(CHANNELS)], [])


def residual(p: Player, x: int) -> int:
    """Two tensors brought to one scale, combined, and narrowed again."""
    dice = p.dice
    alike = [i for i, node in enumerate(p.nodes) if node["shape"] == p.shape(x) and i != x]
    other = dice.choice(alike) if alike and dice.chance(0.6) else p.partner(x, p.span(x), 0.3)
    op, sides = dice.choice(("add", "add", "add", "sub", "mul", "max")), []
    for side in (x, other):
        lift = dice.choice((20, 15, 7)) if np.dtype(p.type(side)).itemsize == 1 else 7
        if op == "mul":
            sides.append(p.add("sub", [side, p.constant(p.zero(side))]))
            continue
        multiplier = dice.choice((2**30, dice.between(2**30, 2**31 - 1))) << lift
        shift, rounding = 31 + dice.between(0, 3), dice.choice(("double", *ROUNDINGS))
        sides.append(p.rescale(side, multiplier, shift, rounding, zeros=(p.zero(side), 0)))
    return requantize(p, p.add(op, sides), p.type(x) if p.span(x)[1] in (127, 255, 32767) else None)


def byte_add(p: Player, x: int) -> int:
    """Two whole tensors of bytes, added as TFLite adds them."""
    dice, sides = p.dice, []
    dtype = p.type(x) if p.type(x) in ("int8", "uint8") else "int8"
    x = x if p.type(x) == dtype else requantize(p, x, dtype)
    for side in (x, p.input(p.shape(x), dtype)):
        multiplier = dice.choice((2**30, dice.between(2**30, 2**31 - 1))) << 20
        zeros = dice.edgy(*held(dtype)), 0
        sides.append(p.rescale(side, multiplier, dice.between(31, 33), "double", zeros=zeros))
    total = p.add(dice.choice(("add", "add", "sub")), sides)
    multiplier, zero = dice.between(2**30, 2**31 - 1), dice.edgy(*held(dtype))
    return p.rescale(total, multiplier, dice.between(49, 51), "double", dtype, (0, zero))


def average(p: Player, x: int) -> int:
    """A pool or a mean, and its division."""
    x, dice = p.image(x), p.dice
    summed = moves.pool(p, x) if dice.chance(0.6) else p.add("reduce", [x], [0, 6])
    if KINDS[p.nodes[summed]["attributes"][0]] == "max":
        return retype(p, summed, p.type(x))
    if dice.chance(0.5):
        return requantize(p, summed, terms=9)
    counts = dice.array(dice.choice(([], [*p.shape(summed)[1:3], 1])), "int32", 1, 49)
    rounding = dice.choice(("floor", "half_up", "half_away", "half_away", "half_even", "trunc"))
    mean = p.add("div", [summed, p.constant(counts)], [ROUNDINGS.index(rounding)])
    return p.add("clamp", [mean], held(p.type(x)), p.type(x))


def upsample(p: Player, x: int) -> int:
    y = moves.resize(p, x)
    return requantize(p, y) if any(p.nodes[y]["attributes"][:2]) else retype(p, y, p.type(x))


def retype(p: Player, last: int, dtype: str) -> int:
    node = {**p.nodes[last], "type": dtype}
    p.rewind(last)
    return p.append(node)


def move(p: Player, x: int) -> int:
    return retype(p, p.dice.choice(moves.MOVEMENT)(p, x), p.type(x))


def chain(p: Player, x: int) -> int:
    for _ in range(p.dice.between(1, 5)):
        x = p.store(p.dice.choice(moves.ELEMENTWISE)(p, x))
        need(math.prod(p.shape(x)) <= p.most, "limit_exceeded")
    return requantize(p, x) if p.dice.chance(0.6) else x


def softmax(p: Player, x: int) -> int:
    """The distance from a row's maximum, a table, and a division by the row's sum."""
    mask = 1 << max(len(p.shape(x)) - 1, 0)
    below = p.add("sub", [p.add("reduce", [x], [1, mask], p.type(x)), x])
    entries = p.constant(p.dice.array([256], "int32", 1, 2**12))
    weights = p.add("table", [p.add("clamp", [below], (0, 255)), entries], [0])
    total = p.add("reduce", [weights], [0, mask])
    return requantize(p, p.add("div", [p.add("mul", [weights, p.constant(256)]), total], [1]))


LAYERS: list[Move] = [
    *[conv] * 7,
    *[bottleneck, byte_add, conv_transpose, dense, dense, residual, average, move, chain] * 2,
    *[deep_conv] * 3,
    *(upsample, softmax, moves.reduce, moves.table, requantize),
]
# These read each element about once, so only a huge tensor brings in their threads.
STREAMING: list[Move] = [
    *(moves.table, moves.reduce, moves.gather, moves.pool, upsample, residual, move, requantize)
]
