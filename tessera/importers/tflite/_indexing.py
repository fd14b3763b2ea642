"""Operators whose positions may be computed.

The certificate needs every index in range. An input that serves as an index declares that range
(see `_ports`), and a computed index is clamped to it.
"""

import math

import numpy as np

from tessera._layers import Unsupported, sizes
from tessera._layers.sizes import is_open
from tessera.importers._compound import take_at
from tessera.importers.tflite._rules import (
    NUMBERS,
    PLAIN,
    QUANTIZED,
    Integers,
    TfliteCall,
    listable,
    positions,
    rule,
)
from tessera.ops import Tensor, axis_of, same_size

_MAX_TOP = 256  # of TOPK_V2, which takes a few nodes for each


def _inside(op: TfliteCall, indices: Integers, extent: int) -> Integers:
    if isinstance(indices, Tensor):
        if is_open(extent):
            indices = op.g.min(indices, sizes.count_of(op.g, extent - 1).tensor)
        return op.g.clamp(indices, 0, max(int(extent) - 1, 0))
    if indices.size and (indices.min() < 0 or indices.max() >= sizes.least(extent)):
        raise ValueError(f"it has an index outside [0, {sizes.least(extent)})")
    return indices


def _gathered(op: TfliteCall, x: Tensor, indices: Integers, axis: int) -> Tensor:
    if is_open(x.shape[axis]) and isinstance(indices, Tensor):
        return sizes.take(op.g, x, indices, axis)
    return op.g.gather(x, indices, axis)


def _gather_batches(
    op: TfliteCall, x: Tensor, indices: Integers, axis: int, batches: int
) -> Tensor:
    """The leading axes and `axis` become one, and each index moves to its own row of that."""
    g, shape = op.g, x.shape
    batch, between = math.prod(shape[:batches]), math.prod(shape[batches:axis])
    if is_open(batch, between, shape[axis]):
        lines = g.reshape(g.positions(batch * between), (batch, between, 1))
        starts: Integers = g.mul(lines, sizes.count_of(g, shape[axis]).tensor)
    else:
        starts = positions(batch * between).reshape(batch, between, 1) * shape[axis]
    rows = g.add(g.reshape(indices, (batch, 1, -1)), starts)
    taken = _gathered(op, g.reshape(x, (-1, *shape[axis + 1 :])), rows, 0)
    return g.reshape(taken, (*shape[:axis], *indices.shape[batches:], *shape[axis + 1 :]))


@rule("GATHER", moves=True, note="with batch_dims")
def gather(op: TfliteCall) -> Tensor:
    x = op.x()
    axis, batches = axis_of(op.option("Axis"), x.shape), op.option("BatchDims")
    indices = _inside(op, op.value(1), x.shape[axis])
    if batches:
        leading = batches + len(indices.shape) if batches < 0 else batches
        return _gather_batches(op, x, indices, axis, leading)
    return _gathered(op, x, indices, axis)


@rule("EMBEDDING_LOOKUP", data=1, moves=True)
def embedding_lookup(op: TfliteCall) -> Tensor:
    return _gathered(op, op.x(1), _inside(op, op.value(0), op.x(1).shape[0]), 0)


@rule("GATHER_ND", moves=True)
def gather_nd(op: TfliteCall) -> Tensor:
    g, x, indices = op.g, op.x(), op.x(1)
    extents = x.shape[: indices.shape[-1]]
    sizes.need_fixed(indices.shape[-1])
    if is_open(*extents):
        columns = [g.gather(indices, at, -1) for at in range(len(extents))]
        return take_at(g, x, [_inside(op, *both) for both in zip(columns, extents, strict=True)])
    strides = [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]
    inside = g.min(g.max(indices, 0), [extent - 1 for extent in extents])
    rows = g.reduce(g.mul(inside, strides), "sum", -1, keepdims=False)
    return g.gather(g.reshape(x, (math.prod(extents), *x.shape[len(extents) :])), rows)


@rule("ONE_HOT", data=2)
def one_hot(op: TfliteCall) -> Tensor:
    shape = op.x().shape
    axis = axis_of(op.option("Axis"), (*shape, 1))
    indices = op.g.reshape(op.x(), (*shape[:axis], 1, *shape[axis:]))
    hot = op.g.equal(indices, positions(op.ints(1, "depth")[0], len(shape) - axis))
    return op.g.select(hot, op.x(2), op.x(3), dtype=op.out.dtype)


@rule("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(op: TfliteCall) -> Tensor:
    g, x, update = op.g, op.x(), op.x(1)
    covered = g.constant(True)
    for axis, (extent, size) in enumerate(zip(x.shape, update.shape, strict=True)):
        if not same_size(size, extent):
            sizes.need_fixed(size, extent)
            start = g.clamp(g.gather(op.x(2), [axis]), 0, extent - size)
            offsets = g.sub(positions(extent), start)
            inside = g.clamp(offsets, 0, size - 1)
            update = g.gather(update, inside, axis)
            along = (extent, *[1] * (len(x.shape) - axis - 1))
            covered = g.min(covered, g.reshape(g.equal(offsets, inside), along))
    return g.select(covered, update, x, dtype=op.out.dtype)


@rule("TOPK_V2", types=(*QUANTIZED, "int32"), note=f"a constant k of at most {_MAX_TOP}")
def top_k(op: TfliteCall) -> list[Tensor]:
    g, x, count = op.g, op.x(), op.ints(1, "k")[0]
    if not 0 < count <= (most := min(_MAX_TOP, sizes.least(x.shape[-1]))):
        raise Unsupported(f"its k of {count} is not in [1, {most}]")
    left, taken = x, int(np.iinfo(op.slot().dtype).min) - 1
    values: list[Tensor] = []
    indices: list[Tensor] = []
    for _ in range(count):
        if indices:
            places = g.positions(x.shape[-1]) if is_open(x.shape[-1]) else positions(x.shape[-1])
            left = g.select(g.equal(indices[-1], places), taken, left)
        values.append(g.reduce(left, "max", -1))
        indices.append(g.reduce(left, "argmax", -1))
    return [g.concat(values, -1), g.concat(indices, -1)]


@rule("SCATTER_ND", types=NUMBERS, data=1, note="a constant shape; indices outside it add nothing")
def scatter_nd(op: TfliteCall) -> Tensor:
    g, indices, shape = op.g, op.x(0), op.ints(2, "shape")
    sizes.need_fixed(indices.shape[-1])
    extents = shape[: indices.shape[-1]]
    listable(math.prod(extents) * len(extents))
    cells = np.stack(np.unravel_index(positions(math.prod(extents), 1), extents), axis=-1)
    matches = g.equal(g.reshape(indices, (-1, len(extents))), cells.astype(np.int32))
    hits = g.reduce(matches, "min", -1, keepdims=False, dtype="bool")
    return g.reshape(g.matmul(hits, g.reshape(op.x(1), (hits.shape[1], -1))), shape)


@rule("BUCKETIZE", types=PLAIN)
def bucketize(op: TfliteCall) -> Tensor:
    edges = np.asarray(op.option("Boundaries", ()), np.float64)
    below = np.ceil(np.clip(edges, -(2.0**62), 2.0**62)).astype(np.int64) - 1
    passed = op.g.less(below, op.g.reshape(op.x(), (*op.x().shape, 1)))
    return op.g.reduce(passed, "sum", -1, keepdims=False, dtype=op.out.dtype)
