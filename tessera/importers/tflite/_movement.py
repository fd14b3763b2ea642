"""Operators that rearrange elements at positions known at import."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tessera._layers import Unsupported, sizes, symbolic
from tessera._layers.sizes import Stretch, is_open, least
from tessera._layers.values import result_shape
from tessera._native import Refusal
from tessera.importers.tflite._rules import (
    Integers,
    TfliteCall,
    levels,
    listable,
    positions,
    rule,
    saturate,
)
from tessera.importers.tflite._schema import malformed
from tessera.ops import Tensor, axis_of, same_size


@rule("RESHAPE", moves=True)
def reshape(op: TfliteCall) -> Tensor:
    if op.has(1) and len(op.value(1).shape) == 1:
        shape = op.result_shape(1)
    else:
        shape = op.option_list("NewShape")
    if not shape or (shape == [0] and 0 not in op.x().shape):  # old files name it only there
        shape = list(op.out.shape)
    return op.g.reshape(op.x(), shape)


@rule("DENSIFY", moves=True, note="sparse constants are made dense as they are read")
def densify(op: TfliteCall) -> Integers:
    return op.value()


@rule("SQUEEZE", moves=True)
def squeeze(op: TfliteCall) -> Tensor:
    shape = op.x().shape
    axes = [axis_of(axis, shape) for axis in op.option_list("SqueezeDims")]
    axes = axes or [axis for axis, extent in enumerate(shape) if extent == 1]
    return op.g.reshape(op.x(), [extent for axis, extent in enumerate(shape) if axis not in axes])


def _expanded(op: TfliteCall, x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, (*x.shape, 1))
    return op.g.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@rule("EXPAND_DIMS", moves=True)
def expand_dims(op: TfliteCall) -> Tensor:
    return _expanded(op, op.x(), op.ints(1, "axis")[0])


@rule("TRANSPOSE", moves=True)
def transpose(op: TfliteCall) -> Tensor:
    return op.g.transpose(op.x(), op.ints(1, "permutation"))


def _whole(shape: Sequence[int]) -> list[Stretch]:
    return [Stretch(0, size) for size in shape]


def _along(op: TfliteCall, x: Tensor, axis: int, stretch: Stretch) -> Tensor:
    return sizes.cut(op.g, x, [*_whole(x.shape[:axis]), stretch, *_whole(x.shape[axis + 1 :])])


@rule("SLICE", moves=True, note="the start may be computed, and is kept inside the tensor")
def slice_(op: TfliteCall) -> Tensor:
    g, x, counts = op.g, op.x(), op.ints(2, "size")
    if isinstance(op.value(1), Tensor) and min(counts, default=0) >= 0:
        for axis, count in enumerate(counts):
            if not same_size(count, x.shape[axis]):
                sizes.need_fixed(x.shape[axis])
                start = g.clamp(g.gather(op.x(1), [axis]), 0, x.shape[axis] - count)
                x = g.gather(x, g.add(start, positions(count)), axis)
        return x
    stretches = []
    for at, count, size in zip(op.ints(1, "start"), counts, x.shape, strict=True):
        end = size if sizes.is_less(count, 0) else at + count
        if is_open(at) and not (least(at) >= 0 and sizes.never_exceeds(end, size)):
            raise ValueError(f"it takes from {at} to {end} of {size}")
        stretches.append(Stretch.between(at, end))
    return sizes.cut(g, x, stretches)


def _has_bit(mask: int, bit: int) -> bool:
    return bool(mask & (1 << bit))


@rule("STRIDED_SLICE", moves=True, note="all five masks, and offset")
def strided_slice(op: TfliteCall) -> Tensor:
    x = op.x()
    begins, ends, steps = (op.ints(index, "range") for index in (1, 2, 3))
    fresh, dots = op.option("NewAxisMask"), op.option("EllipsisMask")
    offset = op.option("Offset")  # each end counts from where its slice starts
    named = len([entry for entry in range(len(begins)) if not _has_bit(fresh | dots, entry)])
    ranges: list[Stretch] = []
    shape: list[int] = []
    for entry, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        if _has_bit(dots, entry):
            whole = x.shape[len(ranges) : len(ranges) + len(x.shape) - named]
            ranges, shape = [*ranges, *_whole(whole)], [*shape, *whole]
        elif _has_bit(fresh, entry):
            shape.append(1)
        else:
            size = x.shape[len(ranges)]
            start = None if _has_bit(op.option("BeginMask"), entry) else begin
            if _has_bit(op.option("ShrinkAxisMask"), entry):
                onward = Stretch.sliced(size, start, None)
                ranges.append(Stretch(onward.start, sizes.lesser(onward.count, 1)))
                continue
            stop = end + Stretch.sliced(size, start, None, step).start if offset else end
            to_the_end = _has_bit(op.option("EndMask"), entry)
            ranges.append(Stretch.sliced(size, start, None if to_the_end else stop, step))
            shape.append(ranges[-1].count)
    rest = x.shape[len(ranges) :]
    taken = sizes.cut(op.g, x, [*ranges, *_whole(rest)])
    return taken if taken.shape == (*shape, *rest) else op.g.reshape(taken, (*shape, *rest))


@rule("REVERSE_V2", moves=True)
def reverse(op: TfliteCall) -> Tensor:
    shape = op.x().shape
    axes = {axis_of(axis, shape) for axis in op.ints(1, "axis")}
    stretches = [
        Stretch.sliced(n, None, None, -1 if at in axes else 1) for at, n in enumerate(shape)
    ]
    return sizes.cut(op.g, op.x(), stretches)


def _pieces(op: TfliteCall, x: Tensor, axis: int, parts: Sequence[int]) -> list[Tensor]:
    if not same_size(sum(parts), x.shape[axis]) or min(map(least, parts)) < 0:
        message = f"an axis of {x.shape[axis]} does not split into {list(parts)}"
        raise Refusal("shape_mismatch", message)
    pairs = zip(itertools.accumulate(parts), parts, strict=True)
    return [_along(op, x, axis, Stretch(end - n, n)) for end, n in pairs]


@rule("SPLIT", data=1, moves=True)
def split(op: TfliteCall) -> list[Tensor]:
    x, count = op.x(1), len(op.operator.outputs)
    axis = axis_of(op.ints(0, "axis")[0], x.shape)
    return _pieces(op, x, axis, [x.shape[axis] // count] * count)


@rule("SPLIT_V", moves=True)
def split_v(op: TfliteCall) -> list[Tensor]:
    x, parts = op.x(), op.ints(1, "list of sizes")
    axis = axis_of(op.ints(2, "axis")[0], x.shape)
    return _pieces(op, x, axis, [x.shape[axis] - sum(parts) - 1 if n < 0 else n for n in parts])


@rule("UNPACK", moves=True)
def unpack(op: TfliteCall) -> list[Tensor]:
    x = op.x()
    axis = axis_of(op.option("Axis"), x.shape)
    pieces = _pieces(op, x, axis, [1] * len(op.operator.outputs))
    return [op.g.reshape(piece, x.shape[:axis] + x.shape[axis + 1 :]) for piece in pieces]


def _on_output_scale(op: TfliteCall, index: int) -> Tensor:
    """Only uint8 operands may differ from the output, and are brought to it in float32."""
    source, out = op.slot(index), op.out
    if out.dtype != "uint8" or not (source.quantized and out.quantized):
        return op.x(index)
    if (source.scale, source.zero) == (out.scale, out.zero):
        return op.x(index)
    ratio = np.float32(source.scale) * (np.float32(1) / np.float32(out.scale))
    steps = levels("uint8").astype(np.float32) * ratio + np.float32(-source.zero) * ratio
    return op.g.table(op.x(index), saturate(steps, out))


@rule("CONCATENATION")
def concatenation(op: TfliteCall) -> Tensor:
    parts = [_on_output_scale(op, index) for index in range(len(op.values))]
    joined = op.g.concat(parts, op.option("Axis"))
    if not op.option("FusedActivationFunction"):
        return joined
    return op.g.clamp(joined, *op.bounds(), dtype=op.out.dtype)


@rule("PACK")
def pack(op: TfliteCall) -> Tensor:
    axis = op.option("Axis")
    return op.g.concat([_expanded(op, op.x(at), axis) for at in range(len(op.values))], axis)


def _pairs(op: TfliteCall, index: int, what: str) -> list[list[int]]:
    pairs: list[list[int]] = op.static(index, what).reshape(-1, 2).tolist()
    if any(min(both) < 0 for both in pairs):
        raise malformed(f'"{op.out.name}" has the {what} {pairs}')
    return pairs


@rule("PAD", "PADV2")
def pad(op: TfliteCall) -> Tensor:
    value = op.ints(2, "fill value")[0] if op.has(2) else op.out.zero
    return op.g.pad(op.x(), _pairs(op, 1, "padding"), value)


@rule("MIRROR_PAD", moves=True, note="reflect and symmetric")
def mirror_pad(op: TfliteCall) -> Tensor:
    x = op.x()
    skip = 0 if op.option("Mode") else 1  # reflecting leaves out the edge itself
    for axis, (before, after) in enumerate(_pairs(op, 1, "padding")):
        size = x.shape[axis]
        if max(before, after) > max(least(size) - skip, 0):
            message = f"an axis of {least(size)} cannot mirror {max(before, after)} elements"
            raise Refusal("shape_mismatch", message)
        if before or after:
            head, tail = Stretch(skip + before - 1, before, -1), Stretch(size - 1 - skip, after, -1)
            x = op.g.concat([_along(op, x, axis, head), x, _along(op, x, axis, tail)], axis)
    return x


@rule("TILE", moves=True)
def tile(op: TfliteCall) -> Tensor:
    x = op.x()
    for axis, count in reversed(list(enumerate(op.ints(1, "list of multiples")))):
        if count != 1:
            outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
            copies = op.g.broadcast_to(op.g.reshape(x, (outer, 1, inner)), (outer, count, inner))
            shape = (*x.shape[:axis], count * x.shape[axis], *x.shape[axis + 1 :])
            x = op.g.reshape(copies, shape)
    return x


@rule("BROADCAST_TO", moves=True)
def broadcast_to(op: TfliteCall) -> Tensor:
    return op.g.broadcast_to(op.x(), op.ints(1, "shape"))


@rule("FILL", data=1, moves=True)
def fill(op: TfliteCall) -> Tensor:
    return op.g.broadcast_to(op.x(1), op.ints(0, "shape"))


@rule("ZEROS_LIKE", note="every stored value is 0, whatever the zero point")
def zeros_like(op: TfliteCall) -> Tensor:
    return op.g.broadcast_to(np.zeros((), op.out.dtype), op.x().shape)


def _shuffled(
    op: TfliteCall, x: Tensor, parts: Sequence[int], order: Sequence[int], shape: Sequence[int]
) -> Tensor:
    return op.g.reshape(op.g.transpose(op.g.reshape(x, parts), order), shape)


@rule("DEPTH_TO_SPACE", moves=True)
def depth_to_space(op: TfliteCall) -> Tensor:
    (n, h, w, _), block = op.x().shape, op.option("BlockSize")
    parts, shape = (n, h, w, block, block, -1), (n, h * block, w * block, -1)
    return _shuffled(op, op.x(), parts, (0, 1, 3, 2, 4, 5), shape)


@rule("SPACE_TO_DEPTH", moves=True)
def space_to_depth(op: TfliteCall) -> Tensor:
    (n, h, w, c), block = op.x().shape, op.option("BlockSize")
    parts, shape = (n, h // block, block, w // block, block, c), (n, h // block, w // block, -1)
    return _shuffled(op, op.x(), parts, (0, 1, 3, 2, 4, 5), shape)


def _blocks(op: TfliteCall) -> list[int]:
    blocks = op.ints(1, "block shape")
    if len(op.x().shape) != len(blocks) + 2 or len(blocks) > 3:
        raise Unsupported("its blocks must span the one to three axes between batch and channel")
    return blocks


@rule("SPACE_TO_BATCH_ND")
def space_to_batch(op: TfliteCall) -> Tensor:
    blocks, pads = _blocks(op), _pairs(op, 2, "padding")
    if np.any(pads) and op.out.zero:
        op.departures.append("TFLite Micro pads with stale memory, and not with the zero point")
    x = op.g.pad(op.x(), [(0, 0), *pads, (0, 0)], op.out.zero)
    n, *sides, c = x.shape
    coarse = [side // block for side, block in zip(sides, blocks, strict=True)]
    parts = [n, *(extent for both in zip(coarse, blocks, strict=True) for extent in both), c]
    last = len(parts) - 1
    order = (*range(2, last, 2), 0, *range(1, last, 2), last)
    return _shuffled(op, x, parts, order, (n * math.prod(blocks), *coarse, c))


@rule("BATCH_TO_SPACE_ND", moves=True)
def batch_to_space(op: TfliteCall) -> Tensor:
    blocks, crops = _blocks(op), _pairs(op, 2, "crop")
    (_, *coarse, c), rank = op.x().shape, len(blocks)
    sides = [side * block for side, block in zip(coarse, blocks, strict=True)]
    order = (rank, *(axis for at in range(rank) for axis in (rank + 1 + at, at)), 2 * rank + 1)
    x = _shuffled(op, op.x(), (*blocks, -1, *coarse, c), order, (-1, *sides, c))
    pairs = zip(sides, crops, strict=True)
    kept = [Stretch.between(before, side - after) for side, (before, after) in pairs]
    return sizes.cut(op.g, x, [Stretch(0, x.shape[0]), *kept, Stretch(0, c)])


@rule("SHAPE", "RANK", note="a constant, or formulas of the open sizes")
def shape_of(op: TfliteCall) -> Integers:
    shape = op.value().shape
    return np.array(shape if op.kind == "SHAPE" else len(shape), op.out.dtype)


@rule("BROADCAST_ARGS", note="constants and sizes")
def broadcast_args(op: TfliteCall) -> Any:
    shapes = [tuple(op.ints(index, "shape")) for index in (0, 1)]
    if is_open(*shapes[0], *shapes[1]):
        return symbolic.listed(result_shape(*shapes), op.out.dtype)
    return np.array(np.broadcast_shapes(*shapes), op.out.dtype)


@rule("RANGE", types=("int32", "int64"), note="constants and sizes")
def range_(op: TfliteCall) -> Integers:
    limits = [op.ints(index, "limit")[0] for index in range(3)]
    if is_open(*limits):
        return sizes.numbers_of(op.g, Stretch.between(*limits)).tensor
    span = range(*limits)
    listable(-((span.start - span.stop) // span.step))
    return np.arange(span.start, span.stop, span.step, dtype=op.out.dtype)
