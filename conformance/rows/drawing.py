"""Random row operators. Only raw bits are drawn, so the golden vectors use these too."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance import Array, Case, Dice
from conformance.ops.draft import Draft
from conformance.ops.oracle.rows import unpacked
from conformance.ops.oracle.terms import held

_NARROW = ("int8", "uint8", "int16", "uint16", "uint32")


class RowDraft(Draft):
    """A draft with dice, and the values of its inputs. `room` scales its sizes."""

    def __init__(self, dice: Dice, room: int) -> None:
        super().__init__()
        self.dice, self.room = dice, room
        self.fed: list[Array] = []

    def pick(self, *choices: int) -> int:
        return choices[self.dice.between(0, len(choices) - 1)]

    def size(self, *usual: int) -> int:
        """One of the `usual` sizes that there is room for, or any small one."""
        fitting = [size for size in usual if size <= self.room]
        return self.dice.between(1, 9) if self.dice.chance(0.3) else self.pick(1, *fitting)

    def values(self, shape: Sequence[int], bits: int) -> Array:
        """Within ±2^bits. Rows differ in size, and some are flat or have one large channel."""
        dice = self.dice
        values = dice.array(shape, "int64", -(2**bits), 2**bits)
        for row in values.reshape(-1, shape[-1]) if values.size and shape else ():
            kind, largest = dice.between(0, 15), row[0]
            if kind < 6:
                row >>= dice.between(0, bits if kind < 2 else min(bits, 4))
            if kind == 0:
                row[dice.between(0, len(row) - 1)] = largest
            if kind == 6:
                row[:] = dice.edgy(-(2**bits), 2**bits)
        return values

    def given(self, values: Array, low: int, high: int, fixed: float = 0.05) -> int:
        """An input in [low, high] that is fed these values, or by chance a constant."""
        usual = ["int32"] * 12 if held("int32")[0] <= low and high <= held("int32")[1] else []
        narrow = [name for name in _NARROW if held(name)[0] <= low and high <= held(name)[1]]
        types = ["int64", *usual, *narrow]
        values = np.array(np.clip(values, low, high), types[self.dice.between(0, len(types) - 1)])
        if self.dice.chance(fixed):
            return self.constant(values)
        self.fed.append(values)
        return self.input(values.shape, values.dtype.name, (low, high))

    def rows(self, shape: Sequence[int], most: int, fixed: float = 0.05) -> int:
        """A tensor within ±`most`, or within some smaller power of two."""
        bits = (most - 1).bit_length()
        bits = self.pick(bits, bits, min(bits, 26), self.dice.between(1, bits))
        size = min(most, 2**bits)
        return self.given(self.values(shape, bits), -size, size, fixed)

    def leading(self) -> list[int]:
        count = 0 if self.dice.chance(0.01) else self.size(1, 2, 3, 4, 6, 12, 16, 17, 33, 70)
        return [[count], [count], [count], [], [2, 1, count % 5]][self.dice.between(0, 4)]

    def result(self, op: str, operands: Sequence[int], *attributes: int, width: int = 0) -> int:
        shape = [*self.shape(operands[0]), width] if width else None
        dtype = "int64" if self.dice.chance(0.15) else None
        return self.add(op, operands, attributes, dtype, shape)


def _weights(p: RowDraft, outputs: int, width: int) -> tuple[int, int]:
    """Packed weights, with noise where they are not used, and their scales."""
    shape = [-(-outputs // 16), -(-width // 4), 16, 4]
    weights = p.dice.array(shape, "int8", p.pick(-128, -127))
    if p.dice.chance(0.1):
        weights[...] = p.pick(-128, 127)
    return p.constant(weights), p.constant(p.dice.array([outputs], "uint16"))


def _block(p: RowDraft) -> tuple[int, int]:
    """A block, and a width that it divides."""
    block = 1 << p.dice.between(0, min(8, p.room.bit_length()))
    return block, block * p.pick(1, 1, 2, 3, 3, 9 if block <= p.room else 1)


def linear(p: RowDraft) -> int:
    dice, (block, width) = p.dice, _block(p)
    outputs = p.size(15, 16, 17, 32, 48, 64, 100, 192, 1030 if width < 100 else 1)
    x = p.rows([*p.leading(), width], 2**61 if dice.chance(0.3) else 2**31 - 1)
    weights, scales = _weights(p, outputs, width)
    heaviest = int(abs(unpacked(p.nodes[weights]["value"], outputs, width)).sum(1).max())
    limit = min(p.pick(127, 127, 128, 32767, dice.edgy(1, 32767)), (2**31 - 1) // (heaviest or 1))
    size = p.pick(2**15 - 1, 2**26, 2**26, 2**31 - 1, 2**46, 2**61)
    low, high = (-size, size) if dice.chance(0.8) else sorted(dice.edgy(-size, size) for _ in "ab")
    reach = (p.span(x)[1] * width << 21).bit_length() - size.bit_length() + dice.between(-3, 12)
    shift = dice.edgy(0, 126) if dice.chance(0.1) else min(max(reach, 0), 126)
    bias = [p.rows([outputs], size, fixed=1)] if dice.chance(0.6) else []
    return p.result("linear", [x, weights, scales, *bias], block, limit, shift, low, high)


def embed(p: RowDraft) -> int:
    (block, width), count = _block(p), p.size(16, 17, 50, 300)
    indices = p.given(p.dice.array(p.leading(), "int32", 0, count - 1), 0, count - 1)
    shift = p.pick(0, p.dice.between(0, 20), p.dice.edgy(0, 62))
    return p.result("embed", [indices, *_weights(p, count, width)], block, shift, width=width)


def norm(p: RowDraft) -> int:
    dice, width = p.dice, p.size(8, 15, 16, 33, 64, 384, 577)
    shape = [2, 16384] if p.room > 500 and dice.chance(0.1) else [*p.leading(), width]
    x = p.rows(shape, 2**47 if dice.chance(0.4) else 2**31 - 1)
    by_channel = [p.rows(shape[-1:], 2**31 - 1, fixed=0.9) for _ in range(dice.between(1, 2))]
    epsilon = p.pick(0, 1, dice.edgy(0, 2**20), dice.edgy(0, 2**47))
    shift = p.pick(30, 31, dice.between(25, 40), dice.edgy(0, 62))
    return p.result("norm", [x, *by_channel], dice.between(0, 1), epsilon, shift)


def activate(p: RowDraft) -> int:
    dice, shape = p.dice, [*p.leading(), p.size(8, 15, 16, 33, 100, 1536)]
    x, count = p.rows(shape, 2**31 - 1), 1 + p.size(2, 16, 255, 1024)
    entries = p.constant(dice.array([count], "int16", 0))
    factor = [p.rows(shape, 2**31 - 1)] if dice.chance(0.5) else []
    fitting = p.span(x)[1].bit_length() - count.bit_length() - 7 + dice.between(-2, 1)
    step = dice.edgy(0, 31) if dice.chance(0.15) else max(fitting, 0)
    return p.result("activate", [x, entries, *factor], step, p.pick(0, 16, dice.edgy(0, 62)))


def rotary(p: RowDraft) -> int:
    dice, pairs, count = p.dice, p.size(4, 8, 16, 32, 64), p.size(40)
    shape = [p.size(5, 20), p.size(3), 2 * pairs + p.pick(0, 0, 0, 1, 8)]
    x, table = p.rows(shape, 2**30), p.rows([count, 2, pairs], p.pick(2**30, 32767), fixed=1)
    positions = p.given(dice.array(shape[:1], "int32", 0, count - 1), 0, count - 1)
    turn = max(map(abs, p.span(table))).bit_length()
    return p.result("rotary", [x, table, positions], p.pick(turn, turn, dice.edgy(0, 62)))


def _spans(p: RowDraft, tokens: int, keys: int) -> list[int]:
    """Causal, a window, texts end to end, everything, or anything."""
    dice, kind, own = p.dice, p.dice.between(0, 4), np.arange(tokens) + keys - tokens
    cuts = np.array(sorted({0, keys, *(dice.between(0, keys) for _ in range(dice.between(0, 4)))}))
    text = np.searchsorted(cuts, own, "right").clip(1, len(cuts) - 1)
    ends: Any = [
        (0, own + 1),
        (own - dice.between(0, keys), own + 1),
        (cuts[text - 1], cuts[text]),
        (0, keys),
        tuple(dice.array([tokens], "int64", -2, keys + 2) for _ in "ab"),
    ][kind]
    size = p.pick(2**31 - 1, 2**31 - 1, 2**62)
    return [p.given(np.array(end), -size, size, 0.1 if np.ndim(end) else 0.9) for end in ends]


def _score_shift(p: RowDraft, q: int, k: int) -> int:
    greatest = p.span(q)[1] * p.span(k)[1] * math.isqrt(p.shape(q)[-1])
    reach = greatest.bit_length() - p.dice.between(8, 20)
    return p.dice.edgy(0, 62) if p.dice.chance(0.1) else max(reach, 0)


def attention(p: RowDraft) -> int:
    dice, keys = p.dice, p.size(16, 17, 64, 128, 129, 150, 300)
    tokens = min(p.pick(1, keys, keys, p.size(8, 17, 40)), 6000 // keys)
    groups, width = p.pick(1, 1, 2, 3), p.size(8, 16, 32, 64, 128, 512 if keys < 20 else 1)
    heads = groups * p.pick(1, 1, 2, 3)
    q = p.rows([tokens, heads, width], 2**26)
    k = p.rows([keys, groups, width], 2**26)
    v = p.rows([keys, groups, width if dice.chance(0.8) else p.size(16, 33)], 2**26)
    spans = _spans(p, tokens, keys)
    bias = [p.rows([heads, 2 * dice.between(0, 20) + 1], 2**20, 0.9)] if dice.chance(0.3) else []
    return p.result("attention", [q, k, v, *spans, *bias], _score_shift(p, q, k))


def _mask(p: RowDraft, shape: Sequence[int]) -> int:
    """Padding at either end, causal, holes or anything; and perhaps biases for the kept keys."""
    dice, (*rows, keys) = p.dice, shape
    places = np.arange(keys)
    first, end = (dice.array([*rows, 1], "int32", 0, keys) for _ in "ab")
    own = np.arange(rows[-1])[:, None] + keys - rows[-1]
    holes = dice.array(shape, "int8", 0, p.pick(1, 20)) > 0
    left = places >= first
    kept = [places < end, left, places <= own, holes, holes & left, end >= 0]
    size = p.pick(0, 0, 0, 2**14, 2**14, 2**20 + 2, 2**31 - 1)
    left_out = p.pick(-(2**20), -(2**20) - 1, -(2**31))
    values = np.where(kept[dice.between(0, 5)], dice.array(shape, "int64", -size, size), left_out)
    return p.given(values, *held("int32"), 0.2)


def masked_attention(p: RowDraft, items: int = 0, tokens: int = 0) -> int:
    """`items` and `tokens` fix those axes, and then the keys are as many as the tokens."""
    dice, keys = p.dice, tokens or p.size(16, 17, 64, 128, 129, 150, 300)
    items = items or p.pick(1, 2, 3)
    tokens = tokens or min(p.pick(1, keys, keys, p.size(8, 17, 40)), 3000 // (keys * items))
    groups, width = p.pick(1, 1, 2, 3), p.size(8, 16, 32, 64)
    heads = groups * p.pick(1, 1, 2, 3)
    q = p.rows([items, tokens, heads, width], 2**26)
    k = p.rows([items, keys, groups, width], 2**26)
    v = p.rows([items, keys, groups, width if dice.chance(0.8) else p.size(16, 33)], 2**26)
    rows = [p.pick(1, size) for size in (items, heads, tokens)]
    mask = [_mask(p, [*rows, keys])] if dice.chance(0.85) else []
    return p.result("masked_attention", [q, k, v, *mask], _score_shift(p, q, k))


DRAWS: dict[str, Callable[[RowDraft], int]] = {
    each.__name__: each
    for each in (linear, embed, norm, activate, rotary, attention, masked_attention)
}


def drawn(dice: Dice, op: str, room: int) -> Case:
    """One node of `op` that the docs accept, and a step."""
    p = RowDraft(dice, room)
    return p.case([DRAWS[op](p)], p.fed)
