"""Random graphs with extents: the moves of conformance.ops on open shapes, and a few more."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance import Array, Case, Dice
from conformance.detectors import drawing as ranking
from conformance.extents import derived, layers
from conformance.extents.draft import OpenDraft, with_runs
from conformance.ops import drawing, moves
from conformance.ops.draft import port
from conformance.ops.moves import Move, Player
from conformance.ops.oracle.terms import Refused, agree, need
from conformance.rows.drawing import DRAWS, RowDraft, masked_attention

# Primes that divide no size that the other generators draw.
_TOKENS, _OTHER, _LONG, _TOTAL = 19, 23, 547, 41


class OpenPlayer(Player, OpenDraft):
    def source(
        self, shape: Sequence[int], bounds: Sequence[int] | None = None, fixed: float = 0.6
    ) -> int:
        is_open = any(map(self.product_in, shape))
        return super().source(shape, bounds, min(fixed, 0.03) if is_open else fixed)

    def any_extent(self) -> int:
        return self.dice.choice([int(it["most"]) for it in self.extents if it["total_of"] < 0])


def _factors(p: OpenPlayer, size: int) -> list[int]:
    primes = [p.extents[index]["most"] for index in p.product_in(size)]
    rest = size // math.prod(primes)
    return [*primes, *((2, rest // 2) if rest % 2 == 0 else (rest,))]


def regroup(p: OpenPlayer, x: int) -> int:
    """A reshape that splits products of extents and joins them anew."""
    shape = [1]
    for factor in (each for size in p.shape(x) for each in _factors(p, size)):
        shape[-1:] = [shape[-1] * factor] if p.dice.chance(0.4) else [shape[-1], factor]
    return p.add("reshape", [x], [], p.dice.choice((p.type(x), p.type(x), None)), shape)


def move(p: OpenPlayer, x: int) -> int:
    """Any move, mostly with the type kept, as the fast paths need."""
    y = p.dice.choice([*moves.MOVEMENT, cut, fill, stack])(p, x)
    low, high = p.span(y)
    if p.span(x)[0] <= low and high <= p.span(x)[1]:
        node = {**p.nodes[y], "type": p.type(x)}
        p.rewind(y)
        p.append(node)
    return y


def cut(p: OpenPlayer, x: int) -> int:
    """A slice that changes one axis: halves it, takes its start, or repeats that."""
    shape = p.shape(x)
    need(shape, "shape_mismatch")
    axis, attributes = p.dice.between(0, len(shape) - 1), [0, 1] * len(shape)
    half = (shape[axis] // 2, p.dice.between(0, 1), 2)
    choices = half, (p.dice.between(1, 3), 0, 1), (p.any_extent(), 0, p.dice.between(0, 1))
    shape[axis], *attributes[2 * axis : 2 * axis + 2] = p.dice.choice(choices)
    return p.add("slice", [x], attributes, None, shape)


def fill(p: OpenPlayer, x: int) -> int:
    """A pad to twice an axis, or to a fixed size."""
    shape = [p.dice.choice((size, size, 2 * size, size + 2)) for size in p.shape(x)]
    before = [p.dice.between(0, min(a - b, 2)) for a, b in zip(shape, p.shape(x), strict=True)]
    return p.add("pad", [x], [p.zero(x), *before], None, shape)


def stack(p: OpenPlayer, x: int) -> int:
    parts = [x, p.source(p.shape(x), p.span(x))]
    return p.add("concat", parts, [p.dice.between(0, max(len(p.shape(x)) - 1, 0))])


def window(p: OpenPlayer, x: int) -> int:
    """A convolution or a pool, padded so that its stride alone scales the sides."""
    x, dice = p.image(x), p.dice
    op, size = dice.choice(("conv", "conv_transpose", "pool")), [dice.between(1, 3) for _ in "yx"]
    geometry = layers.same_padding(p, size)
    if op == "pool":
        return p.add(op, [x], [dice.between(0, 1), 0, *size, *geometry])
    weights = p.source([2, *size, p.shape(x)[3]], (-3, 3))
    return p.add(op, [x, weights], [p.zero(x), 0, 1, *geometry])


def gram(p: OpenPlayer, x: int) -> int:
    """A matmul by a computed tensor, which sums the last axis or the one before it."""
    rank = len(p.shape(x))
    agree(rank >= 2)
    turned = p.add("transpose", [x], [*range(rank - 2), rank - 1, rank - 2])
    a, b = p.dice.sample([x, turned], 2)
    bias = [p.source(p.shape(b)[-1:])] if p.dice.chance(0.3) else []
    return p.add("matmul", [a, b, *bias], [p.zero(x), p.zero(x)])


def spans(p: OpenPlayer, x: int) -> int:
    agree(p.shape(x))
    shape, rows = [p.dice.choice((p.any_extent(), p.extent(4)))], p.shape(x)[0]
    first = p.source(shape, p.dice.choice(((-1, 3), (0, rows), p.limit)))
    end = p.source(shape, p.dice.choice(((0, 5), (-2, rows + 2), p.limit)))
    return p.add("reduce_spans", [x, first, end], [p.dice.between(0, 2)])


def append(p: OpenPlayer, x: int) -> int:
    tokens = p.extents[0]["most"]
    alike = [i for i, node in enumerate(p.nodes) if node["shape"][:1] == [tokens]]
    x = x if x in alike or not alike or p.dice.chance(0.1) else p.dice.choice(alike[-3:])
    return p.appended(x, _TOTAL, p.dice.choice((p.type(x), p.type(x), None)))


def positions(p: OpenPlayer, x: int) -> int:
    """Adds its place to each element along one axis."""
    shape = p.shape(x)
    agree(shape)
    axis = p.dice.between(0, len(shape) - 1)
    counted = shape[axis] == p.extents[0]["most"] and p.dice.chance(0.7)
    places = p.positions(shape[axis], _TOTAL if counted else None)
    column = [shape[axis], *[1] * (len(shape) - 1 - axis)]
    return p.add("add", [x, p.add("reshape", [places], [], p.type(places), column)])


_OWN: list[Any] = [regroup, *[move] * 4, window, gram, spans, *[append] * 3, positions]
_MOVES: list[Move] = [*moves.ANY, *_OWN, *_OWN]


def _declare(p: OpenDraft, dice: Dice, tokens: int) -> None:
    p.extent_to(tokens, dice.choice((0, 1, 1, 1, 2, 5)))
    p.extent_to(_OTHER, dice.choice((0, 1, 1, 3, _OTHER)))
    p.total(tokens, _TOTAL)


def _first_shape(p: OpenPlayer) -> list[int]:
    tokens, width = p.extents[0]["most"], p.dice.choice((1, 3, 4, 8, 17, 64))
    if tokens == _LONG:
        return p.dice.choice(([tokens, width], [width, tokens], [tokens, 2, width // 2 + 1]))
    shapes = [[tokens], [tokens, width], [tokens, width], [width, tokens], [tokens, 2, width]]
    shapes += [[_OTHER, tokens], [2 * tokens, width], [_OTHER, tokens, 2], [_TOTAL, 3]]
    return p.dice.choice([*shapes, [tokens, 4, 3, 2], [1, 2 * tokens, 4, 2], [2, 2, tokens, 3]])


def _inside(values: Array, bounds: tuple[int, int]) -> Array:
    return np.array(np.clip(values.astype(np.int64), *bounds), values.dtype)


def _general(dice: Dice, profile: str) -> Case:
    p, states = OpenPlayer(dice, profile), []
    _declare(p, dice, _LONG if dice.chance(0.06) else _TOKENS)
    p.most = 40_000 if p.extents[0]["most"] == _LONG else 6000
    tensors = [p.source(_first_shape(p), fixed=0)]
    for _ in range(dice.between(1, 6)):
        x = tensors[-1] if dice.chance(0.8) else dice.choice(tensors)
        if dice.chance(0.2) and "open" not in p.nodes[x] and not any(map(p.product_in, p.shape(x))):
            state, x = drawing.remember(p, x)
            states.append(state)
        tensors.append(drawing.play(p, _MOVES, x))
    if p.refused and dice.chance(0.2):
        case = drawing.refused(p.refused, profile)
        return {"graph": {**case["graph"], "extents": p.extents}, "steps": []}
    for state in states:
        drawing.update(p, state)
    case = p.case([drawing.output(p, x) for x in {tensors[-1], dice.choice(tensors)}])
    case["steps"] = [
        [drawing.feed(dice, p.nodes[each["node"]], each) for each in p.inputs]
        for _ in range(dice.between(2, 5))
    ]
    if any(_TOTAL in p.shape(each["node"]) for each in p.inputs):  # `with_runs` must foresee totals
        ranges = [p.span(each["node"]) for each in p.inputs]
        case["steps"] = [list(map(_inside, step, ranges)) for step in case["steps"]]
    return case


def _network(dice: Dice, profile: str) -> Case:
    """Layers on an image with an open batch, open sides, or both."""
    p = OpenPlayer(dice, profile)
    _declare(p, dice, _LONG if dice.chance(0.1) else _TOKENS)
    p.most, tokens = 400_000, p.extents[0]["most"]
    shapes = [[tokens, 14, 4], [_OTHER, 2 * tokens, 3], [1, 2 * _OTHER, 2 * tokens], [2, 3, tokens]]
    shapes += [[tokens, 1, 1], [1, 1, 4 * tokens], [2, 2 * tokens, 1], [_OTHER, 2, tokens]]
    shape = dice.choice(shapes if tokens == _TOKENS else ([1, 2, 2 * tokens], [1, tokens, 2]))
    dtype = dice.choice(("int8", "int8", "uint8", "int16"))
    x = p.input([*shape, dice.choice((1, 3, 4, 8, 16, 17))], dtype)
    for _ in range(dice.between(1, 3)):
        x = drawing.play(p, layers.LAYERS, x)
    case = p.case([drawing.output(p, x)])
    case["steps"] = [
        [drawing.feed(dice, p.nodes[each["node"]], each) for each in p.inputs] for _ in range(3)
    ]
    return case


class OpenRows(RowDraft, OpenDraft):
    def leading(self) -> list[int]:
        return [[_TOKENS], [_TOKENS], [2, _TOKENS]][self.dice.between(0, 2)]


def _decoder(p: OpenRows) -> int:
    """Rotated queries and keys, and attention over every key so far or a window of them."""
    dice, groups, pairs = p.dice, p.pick(1, 2), p.size(4, 8, 32)
    heads = groups * p.pick(1, 2, 3)
    q, k, v = (p.rows([_TOKENS, count, 2 * pairs], 2**24, 0) for count in (heads, groups, groups))
    places = p.positions(_TOKENS, _TOTAL)
    if dice.chance(0.6):
        table = p.constant(dice.array([_TOTAL, 2, pairs], "int16"))
        q, k = (p.add("rotary", [x, table, places], [15]) for x in (q, k))
    first = p.add("sub", [places, p.constant(7)]) if dice.chance(0.3) else p.constant(0)
    end = p.add("add", [places, p.constant(1)])
    shift = max((p.span(q)[1] * p.span(k)[1]).bit_length() - dice.between(8, 18), 0)
    kept = [p.appended(x, _TOTAL, p.type(x)) for x in (k, v)]
    return p.add("attention", [q, *kept, first, end], [shift])


def _encoder(p: OpenRows) -> int:
    """Attention under a mask, in a batch that is fixed or open."""
    if p.dice.chance(0.5):
        return masked_attention(p, p.pick(1, 2), _TOKENS)
    p.extent_to(_OTHER, p.dice.between(0, 1))
    return masked_attention(p, _OTHER, _TOKENS)


_ON_OPEN_ROWS = {"attention": _decoder, "masked_attention": _encoder}


_RANKING = {op: functools.partial(it, open_size=_TOKENS) for op, it in ranking.DRAWS.items()}


def rows(dice: Dice, op: str, room: int = 70) -> Case:
    """A row operator on open rows, with inputs at their greatest shapes."""
    while True:
        p = OpenRows(dice, room)
        p.extent_to(_TOKENS, dice.between(0, 1))
        p.total(_TOKENS, _TOTAL)
        try:
            y = (DRAWS | _ON_OPEN_ROWS | _RANKING)[op](p)
        except Refused:  # a constant was drawn for an open operand
            continue
        return p.case([port(y)], *[p.fed] * 4)


def _run(dice: Dice, extents: Sequence[dict[str, int]]) -> dict[str, Any]:
    ranges = [(it["least"], it["most"]) for it in extents if it["total_of"] == -1]
    values = [min(dice.choice((low, low + 1, dice.edgy(low, high))), high) for low, high in ranges]
    values = [high for _, high in ranges] if dice.chance(0.15) else values
    return {"extents": values} | ({"back": dice.edgy(1, _TOTAL)} if dice.chance(0.15) else {})


def _fixed(dice: Dice, profile: str) -> Case:
    """Steps for fixed shapes run on a session's own nodes too, once the graph has an extent."""
    case = drawing.draw(dice, profile)
    graph = {**case["graph"], "extents": [{"least": 1, "most": 2, "total_of": -1}]}
    return {**case, "graph": graph, "runs": [{"extents": [1]} for _ in case["steps"]]}


def draw(dice: Dice, profile: str) -> Case:
    if dice.chance(0.1):
        return _fixed(dice, profile)
    if profile == "acc64" and dice.chance(0.05):
        case = rows(dice, dice.choice([*_RANKING]))
    elif profile == "acc64" and dice.chance(0.2):
        ops = "linear", "embed", "norm", "activate", *[*_ON_OPEN_ROWS] * 3
        case = rows(dice, dice.choice(ops))
    elif dice.chance(0.25):
        case = derived.draw(dice, profile)
    elif dice.chance(0.25):
        case = _network(dice, profile)
    else:
        case = _general(dice, profile)
    case = with_runs(dice, case, [_run(dice, case["graph"]["extents"]) for _ in case["steps"]])
    return case | {"threads": [1, dice.choice((2, 3))]}
