"""Operators that move elements and compute nothing, and those that make constants."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tessera._layers import Unsupported, layout, reals, sizes, symbolic
from tessera._layers.movement import as_tensor, moved, reshaped, transposed
from tessera._layers.sizes import Stretch, greater, is_open, lesser, same_shape
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import (
    MAX_POSITIONS,
    RANGES,
    Ints,
    Joined,
    Real,
    Term,
    check_folded,
    check_positions,
    check_result,
    each,
    folded,
    is_constant,
    is_integer,
    positions,
    real,
    result_shape,
)
from tessera.importers._compound import tiled
from tessera.importers.onnx import _integers
from tessera.importers.onnx._rules import OnnxCall, axis_in, rule
from tessera.importers.onnx._spread import Spread, spread
from tessera.ops import Graph, Tensor, same_size

ANY = "any tensor"


@rule("Identity", note=ANY, moves=True)
def _identity(op: OnnxCall) -> Any:
    return op.value()


@rule("Dropout", note="not in training", moves=True)
def _dropout(op: OnnxCall) -> Any:
    if op.opset < 7:
        trains = not op.attr("is_test") and op.attr("ratio", 0.5)
    else:
        trains = op.has(2) and op.static(2, "training_mode").any()
    if trains:
        raise Unsupported("it is in training mode")
    kept, shape = np.ones((), bool if op.opset >= 10 else np.float32), op.value().shape
    return [op.value(), Spread(kept, shape) if is_open(*shape) else np.broadcast_to(kept, shape)]


@rule("Transpose", note=ANY, moves=True)
def _transpose(op: OnnxCall) -> Any:
    return transposed(op.g, op.value(), op.attr("perm", range(len(op.value().shape))[::-1]))


@rule("Reshape", note=ANY, moves=True)
def _reshape(op: OnnxCall) -> Any:
    old, shape = op.value().shape, op.numbers("shape", 1)
    if not op.attr("allowzero"):
        shape = [extent or old[axis] for axis, extent in enumerate(shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = math.prod(old) // -math.prod(shape)
    return reshaped(op.g, op.value(), shape)


@rule("Flatten", note=ANY, moves=True)
def _flatten(op: OnnxCall) -> Any:
    shape, axis = op.value().shape, op.attr("axis", 1)
    return reshaped(op.g, op.value(), [math.prod(shape[:axis]), math.prod(shape[axis:])])


@rule("Squeeze", note=ANY, moves=True)
def _squeeze(op: OnnxCall) -> Any:
    shape = op.value().shape
    axes = {axis_in(axis, len(shape)) for axis in op.numbers("axes", 1) or ()}
    axes = axes or {axis for axis, extent in enumerate(shape) if extent == 1}
    return reshaped(op.g, op.value(), [n for axis, n in enumerate(shape) if axis not in axes])


@rule("Unsqueeze", note=ANY, moves=True)
def _unsqueeze(op: OnnxCall) -> Any:
    shape, axes = list(op.value().shape), op.numbers("axes", 1)
    for axis in sorted(axis_in(axis, len(op.value().shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshaped(op.g, op.value(), shape)


def _sliced(g: Graph, value: Any, picks: Mapping[int, Stretch]) -> Any:
    if any(stretch.is_open for stretch in picks.values()):
        value = as_tensor(g, value)
    return moved(g, value, lambda x: layout.strided(g, x, picks)) if picks else value


@rule("Slice", note=ANY, moves=True)
def _slice(op: OnnxCall) -> Any:
    shape, starts, ends = op.value().shape, op.numbers("starts", 1), op.numbers("ends", 2)
    axes = op.numbers("axes", 3) or range(len(starts))
    steps = op.numbers("steps", 4) or [1] * len(starts)
    picks = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        extent = shape[axis_in(axis, len(shape))]
        picks[axis % len(shape)] = Stretch.sliced(extent, greater(start, -extent), end, step)
    return _sliced(op.g, op.value(), picks)


def _whole(numbers: list[Any]) -> list[int]:
    """The first operator sets give counts in the data's type."""
    return [number if is_open(number) else int(number) for number in numbers]


@rule("Split", note=ANY, moves=True)
def _split(op: OnnxCall) -> Any:
    axis, count = op.axis(0), len(op.node.outputs)
    extent = op.value().shape[axis]
    if op.attr("num_outputs", count) != count:
        raise ValueError(f"it has {count} outputs, and num_outputs is {op.attr('num_outputs')}")
    even = -(-extent // count)
    parts = op.numbers("split", 1) or [even] * (count - 1) + [extent - even * (count - 1)]
    parts = _whole(parts)
    if not same_size(sum(parts), extent) or min(map(sizes.least, parts)) < 0:
        raise ValueError(f"parts of {parts} do not make {extent}")
    return [
        _sliced(op.g, op.value(), {axis: Stretch(end - n, n)})
        for n, end in zip(parts, itertools.accumulate(parts), strict=True)
    ]


@rule("Expand", note=ANY, moves=True)
def _expand(op: OnnxCall) -> Any:
    shape = result_shape(op.value().shape, op.numbers("shape", 1))
    return spread(op.g, op.value(), shape)


@rule("Tile", note=ANY, moves=True)
def _tile(op: OnnxCall) -> Any:
    shape, counts = op.value().shape, _whole(op.numbers("repeats", 1))
    if op.opset < 6 and op.has(2):  # one count, and its axis
        along = axis_in(int(op.numbers("axis", 2)[0]), len(shape))
        counts = [counts[0] if axis == along else 1 for axis in range(len(shape))]
    if min(counts, default=0) < 0:
        raise ValueError(f"it has the repeats {counts}")
    result = [extent * count for extent, count in zip(shape, counts, strict=True)]

    def tile(x: Any) -> Any:
        if not isinstance(x, Ints):
            check_folded(result)
            return np.tile(x, counts)
        check_result(result)
        longer = [n for n, count in zip(result, counts, strict=True) if count != 1]
        if is_open(*longer) or max(longer, default=0) > MAX_POSITIONS:
            return x.like(tiled(op.g, x.tensor, x.stored(counts)))
        for axis, count in enumerate(counts):
            if count != 1:
                x = layout.gather(op.g, x, positions(result[axis]) % max(shape[axis], 1), axis)
        return x

    return moved(op.g, as_tensor(op.g, op.value()) if is_open(*counts) else op.value(), tile)


@rule("DepthToSpace", "SpaceToDepth", note="both modes", moves=True)
def _shuffle(op: OnnxCall) -> Any:
    g, size = op.g, op.attr("blocksize")
    batch, channels, height, width = op.value().shape
    blocks_first = op.choice("mode", "DCR", "CRD") == "DCR"
    # Worked with channels last, so that the layout holds.
    if op.node.kind == "DepthToSpace":
        depth = channels // size**2
        split = [
            batch,
            height,
            width,
            *([size, size, depth] if blocks_first else [depth, size, size]),
        ]
        axes = [0, 1, 3, 2, 4, 5] if blocks_first else [0, 1, 4, 2, 5, 3]
        shape = [batch, height * size, width * size, depth]
    else:
        split = [batch, height // size, size, width // size, size, channels]
        axes = [0, 1, 3, 2, 4, 5] if blocks_first else [0, 1, 3, 5, 2, 4]
        shape = [batch, height // size, width // size, channels * size**2]

    def shuffle(x: Any) -> Any:
        blocks = layout.reshape(g, layout.transpose(x, [0, 2, 3, 1]), split)
        image = layout.reshape(g, layout.transpose(blocks, axes), shape)
        return layout.transpose(image, [0, 3, 1, 2])

    return moved(g, op.value(), shuffle)


@rule("Concat", note="any tensors, of any scales")
def _concat(op: OnnxCall) -> Any:
    g, parts, axis = op.g, list(op.values), op.axis(1)
    if is_integer(parts[0]) or all(map(is_constant, parts)):
        return layout.concat(g, [folded(part) for part in parts], axis)
    others = [(*part.shape[:axis], *part.shape[axis + 1 :]) for part in parts]
    if not all(same_shape(shape, others[0]) for shape in others):
        raise ValueError(f"shapes {[list(part.shape) for part in parts]} do not join")
    terms = [part.grid for part in parts if isinstance(part, Real) and part.grid]
    if len(terms) == len(parts) and len({(term.zero, float(term.scale)) for term in terms}) == 1:
        ints = layout.concat(g, [term.ints for term in terms], axis)
        return real(ints, terms[0].scale, terms[0].zero, max(part.error for part in parts))
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Joined(tuple(shape), tuple(parts), axis)


def _filled(g: Graph, value: Any, pads: list[tuple[int, int]], fill: Any) -> Any:
    value = as_tensor(g, value) if is_open(*(after for _, after in pads)) else value
    if is_integer(value) or is_constant(value):
        return layout.pad(g, folded(value), pads, fill)
    term: Term
    term, error = reals.fixed(g, value)
    level = np.rint(np.nan_to_num(fill / term.scale))
    least, most = RANGES[term.ints.tensor.dtype or "int32"]
    if np.float32(level * term.scale) == np.float32(fill) and least <= level + term.zero <= most:
        ints = layout.pad(g, term.ints, pads, int(level) + term.zero)
        return real(ints, term.scale, term.zero, error)
    inside = real(layout.pad(g, term.centred(g), pads, 0), term.scale, 0, error)
    frame = [n if any(both) else 1 for n, both in zip(value.shape, pads, strict=True)]
    if is_open(*frame, *(after for _, after in pads)):
        border = layout.pad(g, layout.broadcast(g, np.zeros((), np.int8), frame), pads, 1)
        return reals.add(g, inside, reals.scaled(g, real(border, 1), fill))
    return reals.add(g, inside, layout.pad(g, np.broadcast_to(0.0, frame), pads, fill))


def _sources(g: Graph, size: int, pads: tuple[int, int], mode: str) -> Any:
    """For each place of a padded axis, the index that it copies."""
    (before, after), last = pads, int(size) - 1
    if not is_open(size, before, after):
        check_positions(size + before + after)
        return np.pad(np.arange(size), pads, mode)  # type: ignore[call-overload]

    def build(place: Tensor, count: Tensor) -> Tensor:
        index = g.sub(place, sizes.count_of(g, before).tensor)
        if mode == "edge":
            return g.clamp(g.min(index, g.sub(count, 1)), 0, last)
        period = g.max(count if mode == "wrap" else g.mul(g.sub(count, 1), 2), 1)
        index = g.sub(index, g.mul(g.div(index, period), period))
        return g.clamp(index if mode == "wrap" else g.min(index, g.sub(period, index)), 0, last)

    places = sizes.positions_of(g, size + before + after)
    return each(g, build, places, sizes.count_of(g, size), span=(0, last))


@rule("Pad", note="every mode; negative pads crop", moves=True)
def _pad(op: OnnxCall) -> Any:
    g, shape, mode = op.g, op.value().shape, op.attr("mode", "constant")
    counts = op.numbers("paddings" if "paddings" in op.node.attributes else "pads", 1)
    axes = op.numbers("axes", 3) or range(len(shape))
    pads, crops = [(0, 0)] * len(shape), {}
    for axis, before, after in zip(axes, counts[: len(axes)], counts[len(axes) :], strict=True):
        pads[axis_in(axis, len(shape))] = greater(before, 0), greater(after, 0)
        if min(sizes.least(before), sizes.least(after)) < 0:
            more = greater(before, 0) + after if mode == "constant" else lesser(after, 0)
            crops[axis % len(shape)] = Stretch.between(greater(-before, 0), shape[axis] + more)
    if mode == "constant":  # a crop may reach into the other side's padding
        value = _filled(g, op.value(), pads, (op.numbers("value", 2) or [0])[0])
        return _sliced(g, value, crops)
    if mode not in ("edge", "reflect", "wrap"):
        raise Unsupported(f'it has the mode "{mode}"')

    def extend(x: Any) -> Any:
        result = [extent + sum(both) for extent, both in zip(x.shape, pads, strict=True)]
        (check_result if isinstance(x, Ints) else check_folded)(result)
        for axis, both in enumerate(pads):
            if any(both):
                x = layout.gather(g, x, _sources(g, x.shape[axis], both, mode), axis)
        return x

    value = _sliced(g, op.value(), crops)
    return moved(g, as_tensor(g, value) if is_open(*counts) else value, extend)


@rule("Shape", "Size", note="a constant, or formulas of the open sizes")
def _shape(op: OnnxCall) -> Any:
    shape = op.value().shape
    numbers = (
        math.prod(shape) if op.node.kind == "Size" else shape[op.attr("start", 0) : op.attr("end")]
    )
    return symbolic.listed(numbers, "int64") if is_open(*shape) else np.array(numbers, np.int64)


@rule("Constant", note="dense numbers")
def _constant(op: OnnxCall) -> Any:
    (name,) = (name for name in op.node.attributes if not name.startswith("__"))
    value = op.attr(name)
    if name == "value":
        return value.array
    if not name.startswith(("value_int", "value_float")):
        raise Unsupported(f"it holds a {name}")
    return np.array(value, np.int64 if name.startswith("value_int") else np.float32)


@rule("ConstantOfShape", note="of a shape that follows from constants and shapes")
def _constant_of_shape(op: OnnxCall) -> Any:
    literal = op.attr("value")
    value = np.zeros(1, np.float32) if literal is None else literal.array
    return spread(op.g, value.reshape(()), op.numbers("shape", 0))


def _open_range(op: OnnxCall) -> Any:
    g, dtype = op.g, op.dtype(0)
    (start,), (limit,), (step,) = numbers = [op.numbers("range", index) for index in range(3)]
    if not all(is_open(it) or it % 1 == 0 for (it,) in numbers):
        raise Unsupported("it counts up to an open size in fractions")
    ints = sizes.numbers_of(g, Stretch.between(*_whole([start, limit, step])))
    return _integers.typed(g, ints, dtype) if dtype in RANGES else real(ints, 1)


@rule("Range", note="of constants and sizes")
def _range(op: OnnxCall) -> Any:
    if any(isinstance(value, Symbolic) for value in op.given):
        return _open_range(op)
    start, limit, delta = (op.static(index, "range").reshape(()) for index in range(3))
    if start.dtype.kind not in "iu" and start.itemsize < 4:
        raise Unsupported(f"it computes in {start.dtype}")
    count = max(int(-((start.item() - limit.item()) // delta.item())), 0)
    check_folded([count])
    return start + np.arange(count).astype(start.dtype) * delta
