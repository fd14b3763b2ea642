"""Operators that move elements, constants, and arithmetic on shapes."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tessera._layers import sizes, symbolic
from tessera._layers.sizes import Stretch, is_open, need_fixed
from tessera._layers.values import check_positions, positions
from tessera.importers._compound import take_at, tiled
from tessera.importers.tosa._rules import TosaCall, rule
from tessera.ops import Graph, Tensor

_INDEX = "an index outside the tensor is clamped to it"


@rule("CONST", "CONST_SHAPE")
def _constant(op: TosaCall) -> Any:
    return op.out.values()


@rule("IDENTITY")
def _identity(op: TosaCall) -> Any:
    return op.values[0]


rule("VARIABLE_READ", "VARIABLE_WRITE", note="a variable is a session's state")(_identity)


@rule("RESHAPE")
def _reshape(op: TosaCall) -> Any:
    x, shape = op.values[0], op.sizes(1)
    return op.g.reshape(x, shape) if isinstance(x, Tensor) else x.reshape(shape)


@rule("TRANSPOSE")
def _transpose(op: TosaCall) -> Any:
    x, axes = op.values[0], op.attributes["perms"]
    return op.g.transpose(x, axes) if isinstance(x, Tensor) else x.transpose(axes)


@rule("CONCAT")
def _concat(op: TosaCall) -> Tensor:
    return op.g.concat(op.values, op.axis())


@rule("PAD")
def _pad(op: TosaCall) -> Tensor:
    counts, (value,) = op.ints(1, "padding"), op.ints(2, "value")
    return op.g.pad(op.x(), list(zip(counts[::2], counts[1::2], strict=True)), value)


@rule("SLICE")
def _slice(op: TosaCall) -> Tensor:
    x, start = op.x(), op.ints(1, "start")
    counts = zip(op.sizes(2), x.shape, start, strict=True)
    return op.g.slice(x, start, [whole - at if n == -1 else n for n, whole, at in counts])


@rule("REVERSE")
def _reverse(op: TosaCall) -> Tensor:
    x, axis = op.x(), op.axis()
    stretches = [Stretch(0, size) for size in x.shape]
    stretches[axis] = Stretch(x.shape[axis] - 1, x.shape[axis], -1)
    return sizes.cut(op.g, x, stretches)


@rule("TILE")
def _tile(op: TosaCall) -> Tensor:
    return tiled(op.g, op.x(), op.sizes(1))


def _rows(g: Graph, values: Tensor, indices: Tensor) -> Tensor:
    """`values[n, indices[n, w]]`."""
    batch, count, width = values.shape
    if is_open(batch, count):
        inside = g.min(g.max(indices, 0), sizes.count_of(g, count - 1).tensor)
        return take_at(g, values, [g.reshape(g.positions(batch), [batch, 1]), inside])
    starts = positions(batch, np.int32)[:, None] * count
    flat = g.add(g.clamp(indices, 0, count - 1), starts)
    return g.gather(g.reshape(values, [batch * count, width]), flat)


@rule("GATHER", note=_INDEX)
def _gather(op: TosaCall) -> Tensor:
    return _rows(op.g, op.x(0), op.x(1))


@rule("ROW_GATHER", note=_INDEX)
def _gather_runs(op: TosaCall) -> Tensor:
    g, values, indices, (count,) = op.g, op.x(0), op.x(1), op.ints(2, "row count")
    need_fixed(values.shape[1])
    if not 0 < count <= values.shape[1]:
        raise ValueError(f"it takes {count} of {values.shape[1]} rows")
    firsts = g.reshape(g.clamp(indices, 0, values.shape[1] - count), [*indices.shape, 1])
    runs = g.add(firsts, positions(count, np.int32))
    return _rows(g, values, g.reshape(runs, [indices.shape[0], -1]))


@rule("SCATTER", note="an index outside the tensor is ignored, and of equal ones the first counts")
def _scatter(op: TosaCall) -> Tensor:
    g, old, indices = op.g, op.x(0), op.x(1)
    rows = positions(old.shape[1], np.int32)[:, None]
    hits = g.equal(g.reshape(indices, [indices.shape[0], 1, -1]), rows)
    new = _rows(g, op.x(2), g.reduce(hits, "argmax", 2, keepdims=False))
    return g.select(g.reduce(hits, "max", 2), new, old, dtype=op.dtype)


_ON_SHAPES: dict[str, Callable[..., int]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "MOD": operator.mod,
    "MAX": sizes.greater,
    "MIN": sizes.lesser,
    "DIV_FLOOR": operator.floordiv,
    "DIV_CEIL": lambda a, b: -(-a // b),
    "EXP2": lambda a: 1 << min(a, 63),
    "LOG2_FLOOR": lambda a: a.bit_length() - 1,
    "LOG2_CEIL": lambda a: (a - 1).bit_length(),
}
_MAX_SHAPE = 1 << 16  # numbers in a shape, which each CONCAT_SHAPE may double
_FOLDED = "folded at import"


def _shapes(op: TosaCall) -> list[list[int]]:
    return [op.sizes(index) for index in range(len(op.values))]


def _shape(numbers: list[int]) -> Any:
    return symbolic.listed(numbers, "int64") if is_open(*numbers) else np.array(numbers, np.int64)


@rule(*(f"{name}_SHAPE" for name in _ON_SHAPES), note=_FOLDED)
def _shape_arithmetic(op: TosaCall) -> Any:
    function = _ON_SHAPES[op.kind.removesuffix("_SHAPE")]
    if op.kind.startswith(("EXP2", "LOG2")):
        need_fixed(*op.sizes(0))
    return _shape([function(*row) for row in zip(*_shapes(op), strict=True)])


@rule("DIM", note=_FOLDED)
def _dim(op: TosaCall) -> Any:
    return _shape([op.values[0].shape[op.axis()]])


@rule("CONCAT_SHAPE", note=_FOLDED)
def _concat_shape(op: TosaCall) -> Any:
    check_positions(sum(math.prod(value.shape) for value in op.values), _MAX_SHAPE)
    return _shape([extent for shape in _shapes(op) for extent in shape])


@rule("SLICE_SHAPE", note=_FOLDED)
def _slice_shape(op: TosaCall) -> Any:
    shape, (start,), (size,) = _shapes(op)
    need_fixed(start, size)
    return _shape(shape[start : start + size])
