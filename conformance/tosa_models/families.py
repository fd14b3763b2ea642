"""For each operator, a graph with random options whose result TOSA defines."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance._case import Array
from conformance._dice import Dice
from conformance.tosa_models.writer import Ref, TosaGraph, code, ends, storage, ts

Family = Callable[[TosaGraph, str], Ref]
FAMILIES: dict[str, Family] = {}
_INTEGERS = ("int8", "int16", "int32")
_NAN = ts.NanPropagationMode.PROPAGATE
_SINCE_1_1 = ("ARGMIN", "MATMUL_T", "ROW_GATHER", "MAX_POOL2D_ADAPTIVE", "AVG_POOL2D_ADAPTIVE")


def case(kind: str, dice: Dice, minor: int = 1) -> tuple[bytes, list[Array]]:
    """A file of TOSA 1.`minor`, or of the first version that has the operator, and its inputs."""
    graph = TosaGraph(dice, max(minor, 1) if kind in _SINCE_1_1 else minor)
    return graph.to_bytes(FAMILIES[kind](graph, kind)), graph.examples


def _family(*kinds: str) -> Callable[[Family], Family]:
    def enter(family: Family) -> Family:
        FAMILIES.update(dict.fromkeys(kinds, family))
        return family

    return enter


def _shape(d: Dice, least: int = 0) -> list[int]:
    return [d.between(1, 5) for _ in range(d.between(least, 4))]


def _narrowed(d: Dice, shape: Sequence[int]) -> list[int]:
    return [extent if d.chance(0.7) else 1 for extent in shape]


def _any(b: TosaGraph, least: int = 1) -> Ref:
    return b.input(b.dice.choice(("bool", *_INTEGERS)), _shape(b.dice, least))


def _window(d: Dice, count: int, dilated: bool) -> dict[str, list[int]]:
    """TOSA wants the last window to end on the padded edge, so the input's sides come last."""
    w: dict[str, list[int]] = {
        key: [] for key in ("kernel", "stride", "dilation", "pad", "in", "out")
    }
    while len(w["in"]) < count:
        kernel, stride = d.between(1, 4), d.between(1, 3)
        dilation = d.between(1, 2 if dilated else 1)
        pad, out = [d.between(0, kernel - 1) for _ in range(2)], d.between(1, 5)
        if (side := (out - 1) * stride + (kernel - 1) * dilation + 1 - sum(pad)) > 0:
            for key, more in zip(
                w, ([kernel], [stride], [dilation], pad, [side], [out]), strict=True
            ):
                w[key] += more
    return w


@_family("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D")
def _conv(b: TosaGraph, kind: str) -> Ref:
    d = b.dice
    given, weight, total = d.choice(
        [("int8", "int8", "int32")] * 2 + [("int8", "int4", "int32"), ("int16", "int8", "int48")]
    )
    w = _window(d, 3 if kind == "CONV3D" else 2, True)
    batch, channels = d.between(1, 2), d.between(1, 5)
    filters = channels * d.between(1, 3)
    shape, geometry = [filters, *w["kernel"], channels], [w["pad"], w["stride"], w["dilation"]]
    if kind == "DEPTHWISE_CONV2D":
        shape = [*w["kernel"], channels, filters // channels]
    if kind == "TRANSPOSE_CONV2D":
        pad = [d.between(-((side - 1) // 2), 2) for side in w["kernel"] for _ in range(2)]
        geometry = [pad, w["stride"]]
        w["out"] = [
            (w["in"][i] - 1) * w["stride"][i] + sum(pad[2 * i : 2 * i + 2]) + w["kernel"][i]
            for i in range(2)
        ]
    x = b.input(given, [batch, *w["in"], channels])
    weights = b.either(weight, shape, *((-7, 7) if weight == "int4" else ()))
    bias = b.constant(total, b.draw(total, [d.choice([1, filters, filters])], -(2**24), 2**24))
    operands = [x, weights, bias, b.zero(given), b.zero(weight)]
    return b.add(kind, operands, total, [batch, *w["out"], filters], *geometry, False, code(total))


@_family("MATMUL", "MATMUL_T")
def _matmul(b: TosaGraph, kind: str) -> Ref:
    given, total = b.dice.choice([("int8", "int32"), ("int16", "int48")])
    batch, rows, depth, columns = (b.dice.between(1, 9) for _ in range(4))
    right = [batch, columns, depth] if kind == "MATMUL_T" else [batch, depth, columns]
    operands = [b.input(given, [batch, rows, depth]), b.either(given, right)]
    return b.add(kind, [*operands, b.zero(given), b.zero(given)], total, [batch, rows, columns])


@_family("AVG_POOL2D", "MAX_POOL2D", "AVG_POOL2D_ADAPTIVE", "MAX_POOL2D_ADAPTIVE")
def _pool(b: TosaGraph, kind: str) -> Ref:
    dtype, w, average = b.dice.choice(_INTEGERS[:2]), _window(b.dice, 2, False), "AVG" in kind
    operands = [b.input(dtype, [2, *w["in"], 3])]
    if average:
        operands += [b.zero(dtype), b.zero(dtype)]
    geometry = [w["kernel"], w["stride"], w["pad"]]
    if kind.endswith("ADAPTIVE"):
        operands, geometry = operands + [b.constant("shape", each) for each in geometry], []
    last = code("int32") if average else _NAN
    return b.add(kind, operands, dtype, [2, *w["out"], 3], *geometry, last)


@_family("ARGMAX", "ARGMIN")
def _place(b: TosaGraph, kind: str) -> Ref:
    x = b.input(b.dice.choice(_INTEGERS[:2]), _shape(b.dice, 1))
    axis = b.dice.between(0, len(x.shape) - 1)
    return b.add(kind, [x], "int32", x.shape[:axis] + x.shape[axis + 1 :], axis, _NAN)


@_family("REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_SUM")
def _reduce(b: TosaGraph, kind: str) -> Ref:
    shape, extreme = _shape(b.dice, 1), kind in ("REDUCE_MAX", "REDUCE_MIN")
    if kind == "REDUCE_SUM":
        x = b.input("int32", shape, -(2**28), 2**28)
    else:
        x = b.input(b.dice.choice(_INTEGERS) if extreme else "bool", shape)
    axis = b.dice.between(0, len(shape) - 1)
    shape[axis] = 1
    attributes = [axis, _NAN] if extreme else [axis]
    return b.add(kind, [x], x.dtype, shape, *attributes)


@_family(*(f"{kind}_{name}" for kind in ("BITWISE", "LOGICAL") for name in ("AND", "OR", "XOR")))
@_family("ADD", "SUB", "MAXIMUM", "MINIMUM", "EQUAL", "GREATER", "GREATER_EQUAL")
def _binary(b: TosaGraph, kind: str) -> Ref:
    d, shape = b.dice, _shape(b.dice)
    dtype = {"BITWISE": d.choice(_INTEGERS), "LOGICAL": "bool"}.get(kind[:7], "int32")
    span = (-(2**30) + 1, 2**30 - 1) if kind in ("ADD", "SUB") else ()
    operands = [b.input(dtype, shape, *span), b.either(dtype, _narrowed(d, shape), *span)]
    result = "bool" if kind.startswith(("EQUAL", "GREATER")) else dtype
    attributes = [_NAN] if kind in ("MAXIMUM", "MINIMUM") else []
    return b.add(kind, d.sample(operands, 2), result, shape, *attributes)


@_family("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")
def _shift(b: TosaGraph, kind: str) -> Ref:
    dtype, shape = b.dice.choice(_INTEGERS), _shape(b.dice)
    count = b.either(dtype, _narrowed(b.dice, shape), 0, int(dtype[3:]) - 1)
    rounds = b.dice.chance(0.5)
    attributes = [rounds] if kind == "ARITHMETIC_RIGHT_SHIFT" else []
    return b.add(kind, [b.input(dtype, shape), count], dtype, shape, *attributes)


@_family("INTDIV")
def _divide(b: TosaGraph, kind: str) -> Ref:
    shape = _shape(b.dice)
    divisor = b.draw("int32", shape, *b.dice.choice([(-9, 9), (1, 300), ends("int32")]))
    divisor = np.asarray(np.where(divisor, divisor, 7), np.int32)
    right = b.dice.choice([b.given, b.constant])("int32", divisor)
    return b.add(kind, [b.input("int32", shape, 1 - 2**31, 2**31 - 1), right], "int32", shape)


@_family("MUL")
def _multiply(b: TosaGraph, kind: str) -> Ref:
    d, dtype, shape = b.dice, b.dice.choice(_INTEGERS), _shape(b.dice)
    shift = d.choice([0, d.between(1, 62)]) if dtype == "int32" else 0
    span = (-(2 ** (shift - 1)), 2 ** (shift - 1)) if 0 < shift < 32 else ()
    operands = [b.input(dtype, shape), b.either(dtype, _narrowed(d, shape), *span)]
    return b.add(kind, [*operands, b.constant("int8", [shift])], "int32", shape)


@_family("ABS", "CLZ", "BITWISE_NOT", "LOGICAL_NOT", "NEGATE", "IDENTITY")
def _unary(b: TosaGraph, kind: str) -> Ref:
    dtype = {"ABS": "int32", "CLZ": "int32", "LOGICAL_NOT": "bool"}.get(kind)
    dtype = dtype or b.dice.choice(_INTEGERS)
    x = b.input(dtype, _shape(b.dice), *((1 - 2**31, 2**31 - 1) if dtype == "int32" else ()))
    zeros = [b.zero(dtype), b.zero(dtype)] if kind == "NEGATE" else []
    return b.add(kind, [x, *zeros], dtype, x.shape)


@_family("SELECT")
def _select(b: TosaGraph, kind: str) -> Ref:
    x = _any(b, 0)
    condition, other = (b.either(dtype, _narrowed(b.dice, x.shape)) for dtype in ("bool", x.dtype))
    return b.add(kind, [condition, x, other], x.dtype, x.shape)


@_family("TABLE")
def _table(b: TosaGraph, kind: str) -> Ref:
    x = b.input(b.dice.choice(_INTEGERS[:2]), _shape(b.dice))
    if x.dtype == "int8":
        return b.add(kind, [x, b.constant("int8", b.draw("int8", [256]))], "int8", x.shape)
    entries = b.constant("int16", b.draw("int16", [513], -16384, 16383))
    return b.add(kind, [x, entries], "int32", x.shape)


@_family("CAST")
def _cast(b: TosaGraph, kind: str) -> Ref:
    source, target = b.dice.sample(("bool", *_INTEGERS), 2)
    x = b.input(source, _shape(b.dice))
    return b.add(kind, [x], target, x.shape, False)


def _rescaled(b: TosaGraph, source: str, target: str) -> Ref:
    d, shape = b.dice, _shape(b.dice, 1)
    wide, per_channel = source != "int48" and d.chance(0.7), d.chance(0.5)
    bits = min(int(source[3:]), d.between(8, 40))
    narrow = source in _INTEGERS[:2] and target in _INTEGERS[:2]
    unsigned = d.choice([(False, False), (narrow, False), (False, narrow)])
    x = b.input(source, shape, -(1 << bits - 1), (1 << bits - 1) - 1)
    count, kind = shape[-1] if per_channel else 1, "int32" if wide else "int16"
    multiplier = b.draw(kind, [count], 0, ends(kind)[1])
    usual = max(bits + int(kind[3:]) - int(target[3:]), bits + 2 if wide else 4) + 1
    shift = b.draw("int8", [count], min(usual, 62), min(usual + 6, 62))
    zeros = [
        b.constant("int16", [d.choice([0, -32768])]) if dtype == "int16" and bare else b.zero(dtype)
        for dtype, bare in zip((source, target), unsigned, strict=True)
    ]
    single, double = ts.RoundingMode.SINGLE_ROUND, ts.RoundingMode.DOUBLE_ROUND
    rounding = d.choice([single, double, double] if wide else [single])
    operands = [x, b.constant(kind, multiplier), b.constant("int8", shift), *zeros]
    return b.add("RESCALE", operands, target, shape, wide, rounding, per_channel, *unsigned)


@_family("RESCALE")
def _rescale(b: TosaGraph, kind: str) -> Ref:
    return _rescaled(b, b.dice.choice((*_INTEGERS, "int48")), b.dice.choice(_INTEGERS))


@_family("CLAMP")
def _clamp(b: TosaGraph, kind: str) -> Ref:
    dtype = b.dice.choice(_INTEGERS[:2])
    x = _rescaled(b, "int32", dtype) if b.dice.chance(0.5) else b.input(dtype, _shape(b.dice))
    bounds = [list(end.tobytes()) for end in np.sort(b.draw(dtype, [2])).astype(storage(dtype))]
    return b.add(kind, [x], dtype, x.shape, *bounds, _NAN)


@_family("CONCAT", "REVERSE")
def _along(b: TosaGraph, kind: str) -> Ref:
    x = _any(b)
    axis, shape, parts = b.dice.between(0, len(x.shape) - 1), list(x.shape), [x]
    others = b.dice.between(0, 3)
    if kind == "REVERSE":
        return b.add(kind, parts, x.dtype, shape, axis)
    for _ in range(others):
        parts.append(b.either(x.dtype, [*shape[:axis], b.dice.between(1, 3), *shape[axis + 1 :]]))
    shape[axis] = sum(part.shape[axis] for part in parts)
    return b.add(kind, parts, x.dtype, shape, axis)


@_family("PAD", "RESHAPE", "SLICE", "TILE", "TRANSPOSE")
def _move(b: TosaGraph, kind: str) -> Ref:
    d, x = b.dice, _any(b)
    order, counts = d.sample(range(len(x.shape)), len(x.shape)), [d.between(1, 3) for _ in x.shape]
    if kind == "TRANSPOSE":
        return b.add(kind, [x], x.dtype, [x.shape[axis] for axis in order], order)
    starts = [d.between(0, extent - 1) for extent in x.shape]
    sizes = [d.between(1, extent - start) for extent, start in zip(x.shape, starts, strict=True)]
    flat = [x.shape[-1], math.prod(x.shape[:-1])]
    forms: dict[str, tuple[list[Any], Any]] = {
        "PAD": ([np.ravel([starts, counts], "F")], np.add(x.shape, starts) + counts),
        "RESHAPE": ([flat], flat),
        "SLICE": ([starts, sizes], sizes),
        "TILE": ([counts], np.multiply(x.shape, counts)),
    }
    operands = [x, *(b.constant("shape", each) for each in forms[kind][0])]
    if kind == "PAD":
        operands.append(b.constant(x.dtype, b.draw(x.dtype, [1])))
    return b.add(kind, operands, x.dtype, [*map(int, forms[kind][1])])


@_family("GATHER", "ROW_GATHER", "SCATTER")
def _indexed(b: TosaGraph, kind: str) -> Ref:
    d, dtype = b.dice, b.dice.choice(_INTEGERS)
    batch, rows, width = (d.between(1, 6) for _ in range(3))
    x, count = b.input(dtype, [batch, rows, width]), d.between(1, rows)
    if kind == "SCATTER":
        indices = np.array([d.sample(range(rows), count) for _ in range(batch)], np.int32)
        operands = [x, b.given("int32", indices), b.either(dtype, [batch, count, width])]
        return b.add(kind, operands, dtype, x.shape)
    run = count if kind == "ROW_GATHER" else 1
    operands = [x, b.either("int32", [batch, 7], 0, rows - run)]
    if kind == "ROW_GATHER":
        operands.append(b.constant("int32", [run]))
    return b.add(kind, operands, dtype, [batch, 7 * run, width])


@_family("RESIZE")
def _resize(b: TosaGraph, kind: str) -> Ref:
    d, scale, offsets, borders, sides = b.dice, list[int](), [], [], list[int]()
    x = b.input(d.choice(_INTEGERS[:2]), [d.between(1, 2), d.between(1, 6), d.between(1, 6), 2])
    while len(sides) < 2:
        unit, step = d.between(1, 9), d.between(1, 9)
        offset, border = d.between(-unit, unit), d.between(-unit, unit - 1)
        room = (x.shape[1 + len(sides)] - 1) * unit - offset + border
        if room >= 0 and room % step == 0:
            scale += unit, step
            offsets.append(offset)
            borders.append(border)
            sides.append(room // step + 1)
    mode = d.choice([ts.ResizeMode.NEAREST, ts.ResizeMode.BILINEAR])
    wide = {"int8": "int32", "int16": "int48"}[x.dtype]
    operands = [x, *(b.constant("shape", each) for each in (scale, offsets, borders))]
    dtype = wide if mode == ts.ResizeMode.BILINEAR else x.dtype
    return b.add(kind, operands, dtype, [x.shape[0], *sides, 2], mode)
