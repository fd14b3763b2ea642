"""Families that rearrange elements. numpy gives each result's shape."""

import math
from typing import Any

import numpy as np

from conformance.tflite_models.draw import Draw, family
from conformance.tflite_models.writer import Operator, Tensor, constant

SIGNED = "int8 int16"


def _axis(d: Draw, rank: int) -> int:
    return d.between(-rank, rank - 1)


def _with(shape: tuple[int, ...], axis: int, *extents: int) -> tuple[int, ...]:
    axis %= len(shape)
    return (*shape[:axis], *extents, *shape[axis + 1 :])


@family("RESHAPE", SIGNED, "uint8")
def reshape(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    y = d.like(x, d.shuffled([*x.shape, 1]))
    shape = np.array(d.pick(y.shape, (-1, *y.shape[1:])), np.int32)
    return d.operator([x, constant(shape)][: d.pick(1, 2)], y, "Reshape", NewShape=shape)


@family("DENSIFY", "", "int8")
def densify(d: Draw) -> Operator:
    (rows, runs), block = d.shape(2, 2), d.pick(1, 4, 16)
    kept = d.integers(0, 1, (rows, runs, 1))
    kept[0, 0] = 1
    values = d.integers(1, 127, (rows, runs, block)) * kept
    x = constant(values.reshape(rows, -1), "int8", 0.5, block=block)
    return d.operator([x], d.like(x))


@family("SQUEEZE", SIGNED)
def squeeze(d: Draw) -> Operator:
    x = d.tensor((d.between(2, 4), 1, d.between(1, 2), 1))
    axes = d.pick((), (1,), (-1,), (1, 3))
    y = d.like(x, np.zeros(x.shape).squeeze(axes or None).shape)
    return d.operator([x], y, "Squeeze", SqueezeDims=np.array(axes, np.int32))


@family("EXPAND_DIMS", SIGNED)
def expand_dims(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    axis = _axis(d, len(x.shape) + 1)
    return d.operator([x, constant([axis])], d.like(x, np.expand_dims(d.values(x), axis).shape))


@family("TRANSPOSE", SIGNED, "uint8")
def transpose(d: Draw) -> Operator:
    x = d.tensor(d.shape(1, 5))
    order = d.shuffled(range(len(x.shape)))
    return d.operator([x, constant(order)], d.like(x, [x.shape[axis] for axis in order]))


@family("SLICE", SIGNED, "uint8 int32")
def slice_(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    starts = [d.between(0, extent - 1) for extent in x.shape]
    rests = [extent - start for extent, start in zip(x.shape, starts, strict=True)]
    sizes = [d.pick(-1, d.between(1, rest)) for rest in rests]
    shape = [rest if size < 0 else size for rest, size in zip(rests, sizes, strict=True)]
    if d.dtype == "int32":  # a computed start
        start = Tensor((len(shape),), "int32")
        d.ranges[start], shape = (0, min(starts)), rests
        return d.operator([x, start, constant(shape)], d.like(x, shape))
    return d.operator([x, constant(starts), constant(sizes)], d.like(x, shape))


@family("STRIDED_SLICE", SIGNED, "uint8 int32")
def strided_slice(d: Draw) -> Operator:
    x = d.tensor(d.shape(2, 4))
    entries: list[Any] = []
    for n in x.shape:
        start, stop = (d.pick(None, d.between(-n - 1, n + 1)) for _ in range(2))
        span = slice(start, stop, d.pick(1, 1, 2, -1, -2))
        entries.append(d.pick(*[span if range(n)[span] else slice(None)] * 3, d.between(-n, n - 1)))
    if d.dtype in ("uint8", "int32"):  # TFLite Micro knows only three of the masks
        entries[d.between(0, len(entries) - 1)] = d.pick(..., slice(None))
        entries.insert(d.between(0, len(entries)), None)
    spans = [entry if isinstance(entry, slice) else slice(0, 0) for entry in entries]
    spans = [
        slice(at, at + 1) if isinstance(at, int) else s
        for at, s in zip(entries, spans, strict=True)
    ]
    masks = {
        "BeginMask": [span.start is None for span in spans],
        "EndMask": [span.stop is None for span in spans],
        "EllipsisMask": [entry is ... for entry in entries],
        "NewAxisMask": [entry is None for entry in entries],
        "ShrinkAxisMask": [isinstance(entry, int) for entry in entries],
    }
    options = {
        name: sum(1 << at for at, on in enumerate(bits) if on) for name, bits in masks.items()
    }
    limits = zip(
        *((span.start or 0, span.stop or 0, span.step or 1) for span in spans), strict=True
    )
    y = d.like(x, d.values(x)[tuple(entries)].shape)
    return d.operator([x, *map(constant, limits)], y, "StridedSlice", **options)


@family("REVERSE_V2", SIGNED, "uint8")
def reverse(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    return d.operator([x, constant([d.between(0, len(x.shape) - 1)])], d.like(x))


@family("SPLIT SPLIT_V", SIGNED, "uint8")
@family("UNPACK", SIGNED, "uint8")
def split(d: Draw) -> Operator:
    shape, count = d.shape(2, 4), d.between(1, 4)
    axis = _axis(d, len(shape))
    sizes = list(d.shape(count, count))
    sizes = {"SPLIT": sizes[:1] * count, "UNPACK": [1] * count}.get(d.kind, sizes)
    x = d.tensor(_with(shape, axis, sum(sizes)))
    if d.kind == "UNPACK":
        outputs = [d.like(x, _with(shape, axis)) for _ in sizes]
        return Operator(d.kind, [x], outputs, "Unpack", {"Num": count, "Axis": axis})
    outputs = [d.like(x, _with(shape, axis, size)) for size in sizes]
    if d.kind == "SPLIT":
        return Operator(d.kind, [constant(axis), x], outputs, "Split", {"NumSplits": count})
    inputs = [x, constant([d.pick(-1, sizes[0]), *sizes[1:]]), constant(axis)]
    return Operator(d.kind, inputs, outputs, "SplitV", {"NumSplits": count})


@family("CONCATENATION", f"{SIGNED} int32", "uint8")
def concatenation(d: Draw) -> Operator:
    shape, sizes = d.shape(), d.shape(2, 4)
    axis = _axis(d, len(shape))
    y = d.tensor(_with(shape, axis, sum(sizes)))
    parts = [d.like(y, _with(shape, axis, size)) for size in sizes]
    if d.dtype == "uint8":
        parts[0] = d.tensor(parts[0].shape)
    return d.operator(parts, y, "Concatenation", Axis=axis)


@family("PACK", f"{SIGNED} int32", "uint8")
def pack(d: Draw) -> Operator:
    x, count = d.tensor(d.shape(0, 3)), d.between(1, 4)
    axis = _axis(d, len(x.shape) + 1)
    y = d.like(x, np.stack([d.values(x)] * count, axis).shape)
    return d.operator([d.like(x) for _ in range(count)], y, "Pack", ValuesCount=count, Axis=axis)


@family("PAD PADV2", SIGNED, "uint8")
@family("MIRROR_PAD", "int8", "uint8 int16")
def pad(d: Draw) -> Operator:
    x, symmetric = d.tensor(d.shape()), d.between(0, 1)
    pads = [[d.between(0, extent - 1 + symmetric) for _ in range(2)] for extent in x.shape]
    y = d.like(x, np.pad(d.values(x), pads).shape)
    if d.kind == "MIRROR_PAD":
        return d.operator([x, constant(pads)], y, "MirrorPad", Mode=symmetric)
    fill = [d.filled(d.like(x, ()))] if d.kind == "PADV2" else []
    return d.operator([x, constant(pads), *fill], y)


@family("TILE", "", f"{SIGNED} uint8 int32")
def tile(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    counts = d.shape(len(x.shape), len(x.shape), 3)
    return d.operator([x, constant(counts)], d.like(x, np.tile(d.values(x), counts).shape))


@family("BROADCAST_TO", SIGNED)
def broadcast_to(d: Draw) -> Operator:
    y = d.tensor(d.shape())
    return d.operator([d.like(y, d.thinned(y.shape)), constant(y.shape)], y)


@family("FILL", "int8 int32")
def fill(d: Draw) -> Operator:
    y = d.tensor(d.shape())
    return d.operator([constant(y.shape), d.like(y, ())], y)


@family("ZEROS_LIKE", "int8 int32")
def zeros_like(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    return d.operator([x], d.like(x))


@family("SHAPE", "int8")
@family("RANK", "", "int8")
def shape_of(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    if d.kind == "RANK":
        return d.operator([x], Tensor((), "int32"))
    return d.operator([x], Tensor((len(x.shape),), "int32"), "Shape", OutType=2)


@family("DEPTH_TO_SPACE SPACE_TO_DEPTH", "int8", "uint8")
def shuffle(d: Draw) -> Operator:
    (n, h, w, c), block = d.shape(4, 4, 3), d.between(1, 3)
    deep = d.tensor((n, h, w, c * block * block))
    wide = d.like(deep, (n, h * block, w * block, c))
    x, y = (deep, wide) if d.kind == "DEPTH_TO_SPACE" else (wide, deep)
    return d.operator([x], y, d.kind.title().replace("_", ""), BlockSize=block)


@family("BATCH_TO_SPACE_ND", "int8", "uint8 int16")
@family("SPACE_TO_BATCH_ND", "", f"{SIGNED} uint8")  # TFLite Micro pads with stale memory
def batches(d: Draw) -> Operator:
    blocks, (n, c) = d.shape(1, 2, 3), d.shape(2, 2, 3)
    coarse = [d.between(3, 5) for _ in blocks]
    pads = [[d.between(0, block), d.between(0, block)] for block in blocks]
    sides = np.multiply(coarse, blocks) - np.sum(pads, 1)
    space = d.tensor((n, *sides.tolist(), c))
    batch = d.like(space, (n * math.prod(blocks), *coarse, c))
    x, y = (space, batch) if d.kind == "SPACE_TO_BATCH_ND" else (batch, space)
    return d.operator([x, constant(blocks), constant(pads)], y)


def _indices(d: Draw, shape: tuple[int, ...], extent: int, may_be_constant: bool = True) -> Tensor:
    indices = Tensor(shape, "int32")
    d.ranges[indices] = (0, extent - 1)
    return d.filled(indices) if may_be_constant and d.flag() else indices


@family("GATHER", "int8", "uint8 int16 int32")
def gather(d: Draw) -> Operator:
    x = d.tensor(d.shape(1, 3))
    axis = d.between(0, len(x.shape) - 1)
    shared, own = d.between(0, axis), d.shape(0, 2)
    indices = _indices(d, (*x.shape[:shared], *own), x.shape[axis])
    y = d.like(x, _with(x.shape, axis, *own))
    return d.operator([x, indices], y, "Gather", Axis=axis, BatchDims=shared)


@family("GATHER_ND", "int8", "uint8 int16")
def gather_nd(d: Draw) -> Operator:
    x, leading = d.tensor(d.shape()), d.shape(1, 2)
    depth = d.between(1, len(x.shape))
    indices = _indices(d, (*leading, depth), min(x.shape[:depth]))
    return d.operator([x, indices], d.like(x, (*leading, *x.shape[depth:])))


@family("EMBEDDING_LOOKUP", "int8")
def embedding_lookup(d: Draw) -> Operator:
    table, count = d.filled(d.tensor(d.shape(2, 3))), d.between(1, 9)
    table.zero = 0
    tokens = _indices(d, (count,), table.shape[0], may_be_constant=False)
    return d.operator([tokens, table], d.like(table, (count, *table.shape[1:])))


@family("ONE_HOT", "", "int8 int32")
def one_hot(d: Draw) -> Operator:
    depth, indices = d.between(1, 6), _indices(d, d.shape(1, 3), 7, may_be_constant=False)
    axis, on = d.between(-1, len(indices.shape)), d.filled(d.tensor(()))
    y = d.like(on, _with(np.expand_dims(d.values(indices), axis).shape, axis, depth))
    return d.operator([indices, constant(depth), on, d.filled(d.like(on))], y, "OneHot", Axis=axis)


@family("DYNAMIC_UPDATE_SLICE", "int8 int32")
def dynamic_update_slice(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    update = d.like(x, [d.between(1, extent) for extent in x.shape])
    return d.operator([x, update, _indices(d, (len(x.shape),), 6)], d.like(x))


@family("TOPK_V2", "", "int8 uint8 int16 int32")
def top_k(d: Draw) -> Operator:
    x = d.tensor(d.shape(1, 3, 9))
    d.ranges[x], count = (0, 9), d.between(1, x.shape[-1])
    shape = (*x.shape[:-1], count)
    return Operator(d.kind, [x, constant(count)], [d.like(x, shape), Tensor(shape, "int32")])


@family("SCATTER_ND", "", "int32")
def scatter_nd(d: Draw) -> Operator:
    y, leading = d.tensor(d.shape(1, 3)), d.shape(1, 2)
    depth = d.between(1, len(y.shape))
    indices = _indices(d, (*leading, depth), min(y.shape[:depth]))
    return d.operator([indices, d.like(y, (*leading, *y.shape[depth:])), constant(y.shape)], y)


@family("BUCKETIZE", "", "int32")
def bucketize(d: Draw) -> Operator:
    x = d.tensor(d.shape())
    d.ranges[x] = (-6, 6)
    edges = np.sort(d.integers(-10, 9, d.between(1, 6))).astype(np.float32) / 2
    return d.operator([x], d.like(x), "Bucketize", Boundaries=edges)
