"""Means, sums and extremes along axes."""

import math

from tessera._functions import FLOAT32
from tessera._layers import Unsupported, sizes
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._rules import NUMBERS, PLAIN, TfliteCall, rule
from tessera.ops import Tensor, axis_of

_MAX_FACTORS = 64  # of a product, which takes a node for each
_EXTREMES = {"REDUCE_MAX": "max", "REDUCE_MIN": "min"}


def _axes(op: TfliteCall) -> list[int]:
    shape = op.x().shape
    return sorted({axis_of(axis, shape) for axis in op.ints(1, "axis")}) if shape else []


def _fold(op: TfliteCall, kind: str, dtype: str | None = None, x: Tensor | None = None) -> Tensor:
    """Axes that lie apart, as a group norm's do, fold in turn: the kernels take neighbours."""
    x, run = x or op.x(), list[int]()
    for axis in _axes(op):
        if run and math.prod(x.shape[run[-1] + 1 : axis]) > 1:
            x, run = op.g.reduce(x, kind, run), []
        run.append(axis)
    return op.g.reduce(x, kind, run, dtype=dtype)


def _shaped(op: TfliteCall, folded: Tensor) -> Tensor:
    if op.option("KeepDims"):
        return folded
    axes = _axes(op)
    return op.g.reshape(folded, [n for axis, n in enumerate(folded.shape) if axis not in axes])


def _open_mean(op: TfliteCall, count: int) -> Tensor:
    """As `mean`, with the multiplier that each run's own count gives."""
    g = op.g
    divisor = g.max(sizes.count_of(g, count if op.kind == "MEAN" else 1).tensor, 1)
    if not op.out.quantized:
        return g.div(_fold(op, "sum"), divisor, rounding="trunc")
    multiplier, exponent = map(int, _fixed.split(op.slot().scale / op.out.scale))
    if exponent > 31:
        sizes.need_fixed(count)
    room = g.clamp(g.sub(g.bit_length(divisor), 1), 0, min(32, 31 + exponent))
    share = g.clamp(g.div(g.shift_left(multiplier, room), divisor), 0, multiplier)
    sums, shift = _fold(op, "sum", x=op.centered()), g.add(room, 31 - exponent)
    return g.rescale(sums, share, shift, rounding=op.rounding, **op.onto_output())


@rule("MEAN", "SUM", types=NUMBERS)
def mean(op: TfliteCall) -> Tensor:
    count = math.prod(op.x().shape[axis] for axis in _axes(op))
    if sizes.is_open(count):
        return _shaped(op, _open_mean(op, count))
    divisor = max(count, 1) if op.kind == "MEAN" else 1
    sums = _fold(op, "sum")
    if not op.out.quantized:
        if op.out.dtype not in PLAIN:
            op.departures.append("its tensors have no scale, and TFLite Micro then divides 0 by 0")
        return _shaped(op, op.g.div(sums, divisor, rounding="trunc") if divisor > 1 else sums)
    multiplier, exponent = map(int, _fixed.split(op.slot().scale / op.out.scale))
    room = min(divisor.bit_length() - 1, 32, 31 + exponent)
    multiplier, exponent = (multiplier << room) // divisor, exponent - room
    zero = op.slot().zero * count
    return _shaped(op, op.multiply(sums, multiplier, exponent, x_zero=zero, **op.onto_output()))


@rule(*_EXTREMES, types=NUMBERS)
def extreme(op: TfliteCall) -> Tensor:
    return _shaped(op, _fold(op, _EXTREMES[op.kind], op.out.dtype))


@rule("REDUCE_ANY", "REDUCE_ALL", types=("bool",))
def any_or_all(op: TfliteCall) -> Tensor:
    return _shaped(op, _fold(op, "max" if op.kind == "REDUCE_ANY" else "min", "bool"))


@rule("REDUCE_PROD", types=("int8", "int16", *PLAIN), note=f"at most {_MAX_FACTORS} factors")
def product(op: TfliteCall) -> Tensor:
    g, x, axes = op.g, op.x(), _axes(op)
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    sizes.need_fixed(count)
    if not 0 < count <= _MAX_FACTORS:
        raise Unsupported(f"it has {count:,} factors, and takes 1 to {_MAX_FACTORS}")
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    rows = g.reshape(g.transpose(x, [*axes, *kept]), (count, *shape))
    result, *factors = (g.sub(g.gather(rows, at), op.slot().zero) for at in range(count))
    if not op.out.quantized:
        for factor in factors:
            result = g.clamp(g.mul(result, factor), dtype=op.out.dtype)
        return _shaped(op, result)
    # Each factor brings an equal share of the change of scale.
    real = op.slot().scale / float(FLOAT32.unrounded("power", op.out.scale, 1 / count))
    for factor in factors:
        result = op.scale_wide(g.mul(result, factor), real, clamp=_fixed.INT32)
    return _shaped(op, op.scale_wide(result, real, **op.onto_output()))


@rule("ARG_MAX", "ARG_MIN", types=("bool", *NUMBERS))
def arg_extreme(op: TfliteCall) -> Tensor:
    return _shaped(op, _fold(op, op.kind.replace("_", "").lower(), op.out.dtype))


def _running_sum(op: TfliteCall, x: Tensor, axis: int) -> Tensor:
    """Each element takes in its neighbour at distance 1, 2, 4 and so on."""
    extent, reverse = x.shape[axis], op.option("Reverse")

    def moved(tensor: Tensor, distance: int) -> Tensor:
        pads, start = [(0, 0)] * len(x.shape), [0] * len(x.shape)
        pads[axis] = (0, distance) if reverse else (distance, 0)
        start[axis] = distance if reverse else 0
        return op.g.slice(op.g.pad(tensor, pads), start, x.shape)

    total = moved(x, 1) if op.option("Exclusive") else x
    for power in range((extent - 1).bit_length()):
        total = op.g.add(total, moved(total, 1 << power))
    return total


@rule("CUMSUM", types=("int8", *PLAIN))
def cumsum(op: TfliteCall) -> Tensor:
    (axis,), source = _axes(op), op.slot()
    if not op.out.quantized:
        return _running_sum(op, op.x(), axis)
    total = _running_sum(op, op.scale(op.x(), 0.5, left=20, x_zero=source.zero), axis)
    real = 2 * source.scale / (2**20 * op.out.scale)
    # TFLite Micro starts the sum at minus the zero point.
    return op.scale(total, real, x_zero=source.zero << 19, **op.onto_output())
