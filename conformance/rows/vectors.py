"""Every rule of the row operators: at its extremes by hand, and on a few drawn graphs."""

from collections.abc import Iterator

import numpy as np

from conformance import Case, Dice, Vector
from conformance.ops.answers import answered, check, record
from conformance.ops.draft import Draft
from conformance.ops.oracle.rows import rotation
from conformance.rows.drawing import drawn

__all__ = ["PAGES", "build", "check", "record"]

PAGES = ("docs/row-operators.md",)
_RULES = {
    "linear": ("LINEAR", 6),
    "embed": ("EMBED", 2),
    "norm": ("NORM", 5),
    "activate": ("ACTIVATE", 3),
    "rotary": ("ROTARY", 3),
    "attention": ("ATTEND", 7),
    "masked_attention": ("MASK", 3),
}


def _linear(size: int, limit: int, shift: int) -> Case:
    """Rows that rotate into one channel, into all alike, into nothing and into almost nothing."""
    g, signs = Draft(), rotation(256)
    rows = np.stack([signs[0], -signs[255], np.eye(256, dtype=int)[7], 0 * signs[0]]) * size
    x = g.input([5, 256], "int64", (-size, size))
    weights = np.stack([np.full((64, 16, 4), -128), Dice("weights").array([64, 16, 4], "int8")])
    scales = g.constant([65535, 1, 0, *range(40000, 40015)], "uint16")
    bias = g.constant([-(2**61), 2**61, *range(16)])
    attributes = 256, limit, shift, -(2**61), 2**61
    y = g.add("linear", [x, g.constant(weights, "int8"), scales, bias], attributes)
    return g.case([y], [np.vstack([rows, -signs[:1]])])


def _norm(center: int, epsilon: int) -> Case:
    g, size = Draft(), 2**47
    rows = [[size] * 4, [size, -size, -size, -size], [0] * 4, [1, 0, 0, 0], [-1, -1, 0, 0]]
    x = g.input([5, 4], "int64", (-size, size))
    gain = g.constant([-(2**31), 2**31 - 1, 1, 0], "int32")
    return g.case([g.add("norm", [x, gain, gain], (center, epsilon, 0))], [rows])


def _activate() -> Case:
    g, values = Draft(), [-(2**31), -257, -256, -255, -1, 0, 1, 128, 255, 256, 2**31 - 1]
    x = g.input([len(values)], "int32")
    entries = g.constant([32767, 0, 32767], "int16")
    outputs = [g.add("activate", [x, entries, *factor], (0, 0)) for factor in ([], [x])]
    return g.case(outputs, [values])


def _attention(shift: int) -> Case:
    """Three blocks of keys: one heavy key, flat ones, and rows on each side of an exponent."""
    g, size, keys = Draft(), 2**26, 260
    q = g.input([4, 1, 2], "int32", (-size, size))
    k = np.zeros((keys, 1, 2), np.int32)
    k[:4, 0] = [[size, -size], [2**15, 0], [2**15, 1], [-size, size]]
    v = Dice("values").array([keys, 1, 2], "int32", -size, size)
    v >>= np.arange(keys).reshape(-1, 1, 1) % 27
    spans = g.constant([0, 1, 5, 3], "int32"), g.constant([keys, 3, 5, keys + 1], "int32")
    operands = [q, g.constant(k), g.constant(v, "int32"), *spans]
    bias = g.constant([[-(2**20), 2**20, 0]], "int32")
    outputs = [g.add("attention", each, [shift]) for each in (operands, [*operands, bias])]
    return g.case(outputs, [[[[size, -size]], [[-(2**15), 0]], [[1, 1]], [[0, 0]]]])


def _attention_beside_a_giant() -> Case:
    """A row that would swamp the exponents of the spans that end just before it."""
    g, size = Draft(), 2**26
    q = g.input([3, 1, 1], "int32", (-size, size))
    rows = g.constant([[[1000]], [[-2001]], [[30001]], [[size]]], "int32")
    spans = g.constant(0, "int32"), g.constant([3, 4, 2], "int32")
    return g.case([g.add("attention", [q, rows, rows, *spans], [3])], [[[[1]], [[-1]], [[1]]]])


def _masked_giants() -> Case:
    """Giant keys that are left out, at the front and inside, beside each limit of a mask."""
    g, size, keys, edge = Draft(), 2**26, 140, 2**20
    q = g.input([1, 4, 1, 2], "int32", (-size, size))
    rows = Dice("rows").array([1, keys, 1, 2], "int32", -30000, 30000)
    rows[0, [0, 9], 0] = [[size, size], [-size, size]]
    mask = np.zeros((1, 1, 4, keys), np.int32)
    mask[..., [0, 9]] = -edge
    mask[0, 0, 1, 1:9], mask[0, 0, 1, 20:22] = -(2**31), [2**31 - 1, edge - 1000]
    mask[0, 0, 2], mask[0, 0, 3] = -edge, -edge
    mask[0, 0, 3, 130:132] = 1 - edge
    both = g.constant(rows, "int32")
    y = g.add("masked_attention", [q, both, both, g.constant(mask, "int32")], [5])
    return g.case([y], [[[[[3, -1]], [[0, 0]], [[1, 1]], [[-2, 1]]]]])


def _cases() -> Iterator[tuple[str, str, Case]]:
    yield "linear", "widest", _linear(2**61, 32767, 40)
    yield "linear", "multiplying", _linear(2**31, 127, 0)
    yield "linear", "vanishing", _linear(2**22, 1, 126)
    yield "norm", "rms", _norm(0, 0)
    yield "norm", "centred", _norm(1, 3)
    yield "activate", "ends", _activate()
    yield from (("attention", f"shift_{shift}", _attention(shift)) for shift in (0, 38, 62))
    yield "attention", "beside_a_giant", _attention_beside_a_giant()
    yield "masked_attention", "giants", _masked_giants()
    for op in _RULES:
        yield from ((op, f"drawn_{index}", drawn(Dice(op, index), op, 17)) for index in range(5))


def build() -> Iterator[Vector]:
    for op, name, case in _cases():
        prefix, count = _RULES[op]
        yield Vector(f"{op}_{name}", [f"{prefix}-{n + 1}" for n in range(count)], answered(case))
