"""Pooling and resizing."""

import math

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._layers.sizes import is_open, least, need_fixed
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._rules import (
    NUMBERS,
    QUANTIZED,
    TfliteCall,
    check_size,
    listable,
    narrow,
    rule,
)
from tessera.ops import Size, Tensor, same_size

_BILINEAR_BITS = 10  # of a signed type's source positions


def _pool(op: TfliteCall, kind: str, x: Tensor | None = None) -> Tensor:
    window, stride = (op.option("FilterHeight"), op.option("FilterWidth")), op.pair("Stride{}")
    fill = dtype_range(op.slot().dtype)[0] if kind == "max" else 0
    image, padding = op.framed(x or op.x(), window, fill)
    return op.g.pool(image, kind, window, stride=stride, padding=padding)


@rule("MAX_POOL_2D", types=QUANTIZED)
def max_pool(op: TfliteCall) -> Tensor:
    result, bounds = _pool(op, "max"), op.bounds()
    if bounds == dtype_range(op.out.dtype):
        return result
    return op.g.clamp(result, *bounds, dtype=op.out.dtype)


def _counts(side: int, outputs: int, window: int, stride: int) -> Array:
    """How many positions of each window lie inside the input."""
    listable(outputs)
    starts = np.arange(outputs) * stride - max((outputs - 1) * stride + window - side, 0) // 2
    counts: Array = np.minimum(starts + window, side) - np.maximum(starts, 0)
    return counts


def _window_counts(op: TfliteCall, sums: Tensor) -> Tensor | Array:
    if is_open(*(sides := op.x().shape[1:3])):
        ones = op.g.broadcast_to(np.ones((), np.int8), [1, *sides, 1])
        return op.g.max(_pool(op, "sum", ones), 1)
    stride_y, stride_x = op.pair("Stride{}")
    rows = _counts(op.x().shape[1], sums.shape[1], op.option("FilterHeight"), stride_y)
    columns = _counts(op.x().shape[2], sums.shape[2], op.option("FilterWidth"), stride_x)
    rows, columns = narrow(rows), narrow(columns)
    listable(rows.size * columns.size)
    return narrow(rows.reshape(-1, 1, 1) * columns.reshape(-1, 1))


@rule("AVERAGE_POOL_2D", types=QUANTIZED)
def average_pool(op: TfliteCall) -> Tensor:
    sums = _pool(op, "sum")
    mean = op.g.div(sums, _window_counts(op, sums), rounding="half_away")
    return op.g.clamp(mean, *op.bounds(), dtype=op.out.dtype)


def _sides(op: TfliteCall) -> list[tuple[int, int]]:
    """The old and new extent of the rows, and of the columns."""
    shape, size = op.x().shape, op.ints(1, "size")
    if len(shape) != 4 or len(size) != 2 or min(*shape[1:3], *size) < 1:
        raise ValueError(f"it resizes {list(shape)} to {size[:8]}")
    check_size((shape[0], *size, shape[3]))
    sides = list(zip(shape[1:3], size, strict=True))
    for old, new in sides:  # an open side needs one step in every run
        in_proportion = same_size(old * int(new), new * int(old)) and least(old) > 0
        if not in_proportion or (op.option("AlignCorners") and not same_size(old, new)):
            need_fixed(old, new)
    return sides


def _spans(op: TfliteCall, old: int, new: int) -> tuple[int, int]:
    """The source and result lengths whose ratio is the step."""
    return (old - 1, new - 1) if op.option("AlignCorners") and new > 1 else (old, new)


def _bilinear_axis(op: TfliteCall, old: int, new: int) -> tuple[int, int, int]:
    """RESIZE-1's unit, step and offset, in lowest terms."""
    if isinstance(old, Size) and isinstance(new, Size):
        # The step is rounded by a half at even sizes, and by least at the first odd one.
        first = least(old) // old.factor
        lines = {_bilinear_axis(op, old.factor * n, new.factor * n) for n in (first, first + 1)}
        if len(lines) > 1:
            need_fixed(old)
        return lines.pop()
    source, result = _spans(op, old, new)
    if op.out.dtype == "uint8":
        unit, step = 2 * result, 2 * source
    else:
        unit = 1 << _BILINEAR_BITS
        step = (unit * source + result // 2) // result
    offset = step // 2 - unit // 2 if op.option("HalfPixelCenters") else 0
    common = math.gcd(unit, step, offset)
    return unit // common, step // common, offset // common


@rule("RESIZE_BILINEAR", types=QUANTIZED, note="uint8 is the exact value, rounded half up")
def resize_bilinear(op: TfliteCall) -> Tensor:
    sides = _sides(op)
    unit, step, offset = zip(*(_bilinear_axis(op, *side) for side in sides), strict=True)
    size = [new for _, new in sides]
    sums = op.g.resize(op.x(), size, "bilinear", unit=unit, step=step, offset=offset)
    divisor, dtype = math.prod(unit), op.out.dtype
    if op.rounding == "half_up" and dtype != "uint8":  # a single rounding takes ties up here too
        return op.g.rescale(sums, 1, divisor.bit_length() - 1, dtype=dtype)
    if divisor.bit_count() == 1:
        return _fixed.halve(op.g, sums, divisor.bit_length() - 1, dtype=dtype)
    return op.g.div(sums, divisor, rounding="half_away", dtype=dtype)


def _nearest_axis(op: TfliteCall, old: int, new: int) -> tuple[Array, tuple[int, int, int] | None]:
    """The source indices as float32 gives them, and a RESIZE-1 that gives the same, if any."""
    listable(new)
    source, result = _spans(op, old, new)
    centered, rounds = op.option("HalfPixelCenters"), op.option("AlignCorners")
    positions = np.arange(new, dtype=np.float32) + np.float32(0.5 if centered else 0)
    positions *= np.float32(source) / np.float32(result)
    indices = np.minimum(_fixed.nearest(positions) if rounds else positions, old - 1)
    indices = indices.astype(np.int32)
    unit, step = 2 * result, 2 * source
    offset = (source if centered else 0) + (result if rounds else 0)
    exact = np.minimum((np.arange(new) * step + offset) // unit, old - 1)
    return indices, (unit, step, offset) if np.array_equal(exact, indices) else None


@rule("RESIZE_NEAREST_NEIGHBOR", types=NUMBERS, moves=True)
def resize_nearest(op: TfliteCall) -> Tensor:
    sides = _sides(op)
    (rows, by_row), (columns, by_column) = (_nearest_axis(op, *map(int, side)) for side in sides)
    if by_row is None or by_column is None:
        need_fixed(*op.x().shape[1:3])
        return op.g.gather(op.g.gather(op.x(), columns, 2), rows, 1)
    unit, step, offset = zip(by_row, by_column, strict=True)
    return op.g.resize(op.x(), [new for _, new in sides], unit=unit, step=step, offset=offset)
