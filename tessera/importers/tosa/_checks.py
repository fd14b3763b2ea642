"""What TOSA calls an error, where the builder alone would give the graph a result."""

from collections.abc import Callable, Sequence

from tessera._layers.sizes import least, never_exceeds
from tessera.importers.tosa import _schema
from tessera.importers.tosa._reader import BITS
from tessera.importers.tosa._rules import TosaCall
from tessera.ops import same_size

_Check = Callable[[TosaCall], None]
_CHECKS: dict[str, list[_Check]] = {}

_NARROW = ("int8", "int16")
_WIDE = ("int32", "int64")
_INTEGERS = (*_NARROW, *_WIDE)
_BOOL = ("bool",)
_CONVOLUTIONS = ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D")
_MATMULS = ("MATMUL", "MATMUL_T")
_AVERAGES = ("AVG_POOL2D", "AVG_POOL2D_ADAPTIVE")
_POOLS = (*_AVERAGES, "MAX_POOL2D", "MAX_POOL2D_ADAPTIVE")
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL")
_SUM_TYPES = {"int8": "int32", "int16": "int48"}
_MAX_RESIZE_SIDE, _MAX_RESIZE_UNIT, _MAX_RESIZE_RATIO = 16383, 2048, 16

# The types that the first operand may have. The result has the same.
_PAIRS = {
    **dict.fromkeys(("ADD", "SUB", "INTDIV", "MAXIMUM", "MINIMUM"), _WIDE),
    **dict.fromkeys(("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"), _INTEGERS),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR"), _BOOL),
    **dict.fromkeys(("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"), _INTEGERS),
    "ARITHMETIC_RIGHT_SHIFT": _INTEGERS,
}
_SINGLES = {
    **dict.fromkeys(("ABS", "CLZ", "REDUCE_SUM"), _WIDE),
    **dict.fromkeys(("BITWISE_NOT", "NEGATE", "REDUCE_MAX", "REDUCE_MIN", "CLAMP"), _INTEGERS),
    **dict.fromkeys(("LOGICAL_NOT", "REDUCE_ALL", "REDUCE_ANY"), _BOOL),
    **dict.fromkeys(_POOLS, _NARROW),
    **dict.fromkeys(("PAD", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE"), tuple(BITS)),
    **dict.fromkeys(("CONCAT", "GATHER", "ROW_GATHER", "SCATTER", "IDENTITY"), tuple(BITS)),
}
_ZERO_POINTS_AT = {
    **dict.fromkeys(_CONVOLUTIONS, (3, 4)),
    **dict.fromkeys(_MATMULS, (2, 3)),
    **dict.fromkeys((*_AVERAGES, "NEGATE"), (1, 2)),
}


def check(op: TosaCall) -> None:
    """Raises an error that names the first rule of TOSA that the operator breaks."""
    for each in _CHECKS.get(op.kind, ()):
        each(op)


def _of(*kinds: str) -> Callable[[_Check], _Check]:
    def enter(function: _Check) -> _Check:
        for kind in kinds:
            _CHECKS.setdefault(kind, []).append(function)
        return function

    return enter


def _need(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(f"TOSA requires that {rule}")


def _typed(what: str, dtype: str, allowed: Sequence[str]) -> None:
    if dtype not in allowed:
        raise TypeError(f"TOSA requires that its {what} be {' or '.join(allowed)}, not {dtype}")


@_of(*_PAIRS, *_SINGLES)
def _keeps_its_type(op: TosaCall) -> None:
    _typed("input", op.slots[0].dtype, _PAIRS.get(op.kind) or _SINGLES[op.kind])
    _typed("result", op.out.dtype, [op.slots[0].dtype])


@_of(*_PAIRS, *_COMPARISONS, "MUL", "SELECT", "CONCAT")
def _operands_agree(op: TosaCall) -> None:
    count = {"SELECT": 3, "CONCAT": len(op.slots)}.get(op.kind, 2)
    _need(len({len(x.shape) for x in op.values[:count]}) == 1, "its operands have one rank")
    data = op.slots[1:] if op.kind == "SELECT" else op.slots[:count]
    _need(len({slot.dtype for slot in data}) == 1, "its operands have one type")


@_of(*_COMPARISONS)
def _comparison(op: TosaCall) -> None:
    _typed("input", op.slots[0].dtype, _WIDE)


@_of("SELECT")
def _select(op: TosaCall) -> None:
    _typed("condition", op.slots[0].dtype, _BOOL)
    _typed("result", op.out.dtype, [op.slots[1].dtype])


@_of("MUL")
def _multiply(op: TosaCall) -> None:
    dtype = op.slots[0].dtype
    _typed("input", dtype, _INTEGERS)
    _typed("result", op.out.dtype, ["int64" if dtype == "int64" else "int32"])


@_of("ARGMAX", "ARGMIN")
def _place(op: TosaCall) -> None:
    _typed("result", op.out.dtype, _WIDE)


@_of("GATHER", "ROW_GATHER", "SCATTER")
def _indexed(op: TosaCall) -> None:
    values, indices = op.values[:2]
    _typed("indices", op.slots[1].dtype, _WIDE)
    _need(len(indices.shape) == 2 and indices.shape[0] == values.shape[0], "its indices be [N, W]")
    if op.kind == "SCATTER":
        _need(op.values[2].shape == (*indices.shape, values.shape[2]), "its input be [N, W, C]")


@_of("TABLE")
def _table(op: TosaCall) -> None:
    dtype = op.slots[0].dtype
    _typed("input", dtype, _NARROW)
    _typed("table", op.slots[1].dtype, [dtype])
    size, result = (256, "int8") if dtype == "int8" else (513, "int32")
    _typed("result", op.out.dtype, [result])
    _need(op.values[1].shape == (size,), f"its table have {size} entries")


@_of(*_ZERO_POINTS_AT)
def _zero_points(op: TosaCall) -> None:
    for index in _ZERO_POINTS_AT[op.kind]:
        _need(op.slots[index].dtype == "int8" or not op.zero(index), "only int8 have a zero point")


@_of(*_CONVOLUTIONS, *_MATMULS)
def _sum_types(op: TosaCall) -> None:
    dtype = op.slots[0].dtype
    _typed("input", dtype, _NARROW)
    _typed("result", op.out.dtype, [_SUM_TYPES[dtype]])
    if op.kind in _MATMULS:
        _typed("second input", op.slots[1].dtype, [dtype])
    else:
        _typed("weights", op.slots[1].dtype, ["int8", "int4"] if dtype == "int8" else ["int8"])
        _typed("acc_type", op.attributes["acc_type"], [op.out.dtype])


@_of(*_AVERAGES)
def _average(op: TosaCall) -> None:
    _typed("acc_type", op.attributes["acc_type"], ["int32"])


def _ends_on_the_edge(
    sides: Sequence[int], reaches: Sequence[int], strides: Sequence[int], pads: Sequence[int]
) -> None:
    _need(len(pads) == 2 * len(sides) and min(pads) >= 0, "each side have a pad of 0 or more")
    for axis, (side, reach, stride) in enumerate(zip(sides, reaches, strides, strict=True)):
        room = side + pads[2 * axis] + pads[2 * axis + 1] - reach
        _need(stride > 0 and same_size(room % stride, 0), "the last window end on the padded edge")


@_of(*_CONVOLUTIONS)
def _convolution(op: TosaCall) -> None:
    given, shape = op.attributes, op.values[1].shape
    kernel = shape[:2] if op.kind == "DEPTHWISE_CONV2D" else shape[1:-1]
    if op.kind == "TRANSPOSE_CONV2D":
        crops_less = all(pad > -kernel[at // 2] for at, pad in enumerate(given["out_pad"]))
        return _need(crops_less, "out_pad crop less than the kernel")
    reaches = [(n - 1) * step + 1 for n, step in zip(kernel, given["dilation"], strict=True)]
    return _ends_on_the_edge(op.values[0].shape[1:-1], reaches, given["stride"], given["pad"])


@_of(*_POOLS)
def _pool(op: TosaCall) -> None:
    kernel, stride, pads = op.pool_window()
    _ends_on_the_edge(op.values[0].shape[1:-1], kernel, stride, pads)
    _need(all(pad < kernel[at // 2] for at, pad in enumerate(pads)), "a pad be under the kernel")


@_of("PAD")
def _pad(op: TosaCall) -> None:
    _need(min(op.ints(1, "padding"), default=0) >= 0, "no padding be negative")


@_of("SLICE")
def _slice(op: TosaCall) -> None:
    for start, size, whole in zip(
        op.ints(1, "start"), op.sizes(2), op.values[0].shape, strict=True
    ):
        end = whole if size == -1 else start + size
        is_inside = 0 <= start < least(end) and never_exceeds(end, whole)
        _need(is_inside, "the slice lie within its input, and not be empty")


@_of("TRANSPOSE")
def _transpose(op: TosaCall) -> None:
    axes = [*range(len(op.values[0].shape))]
    _need(sorted(op.attributes["perms"]) == axes, "perms name each axis once")


@_of("RESIZE")
def _resize(op: TosaCall) -> None:
    dtype, mode = op.slots[0].dtype, op.attributes["mode"]
    _need(mode in (_schema.NEAREST, _schema.BILINEAR), "its mode be NEAREST or BILINEAR")
    _typed("input", dtype, _NARROW)
    _typed("result", op.out.dtype, [dtype if mode == _schema.NEAREST else _SUM_TYPES[dtype]])
    scale, offsets, borders = op.ints(1, "scale"), op.ints(2, "offset"), op.ints(3, "border")
    axes = op.values[0].shape[1:3], scale[::2], scale[1::2], offsets, borders
    for side, unit, step, offset, border in zip(*axes, strict=True):
        far, room = _MAX_RESIZE_RATIO * unit, (side - 1) * unit - offset + border
        _need(0 < unit <= _MAX_RESIZE_UNIT, f"a numerator be from 1 to {_MAX_RESIZE_UNIT}")
        _need(0 < step < far, f"it shrink by less than {_MAX_RESIZE_RATIO} times")
        _need(-unit <= offset < far and -far <= border < unit, "offset and border be in range")
        _need(same_size(room % step, 0), "the last sample lie on the border")
        _need(max(side, room // step + 1) <= _MAX_RESIZE_SIDE, f"no side pass {_MAX_RESIZE_SIDE}")


@_of("RESCALE")
def _rescale(op: TosaCall) -> None:
    given, source, target = op.attributes, op.slots[0].dtype, op.out.dtype
    _typed("input", source, (*_INTEGERS, "int48"))
    _typed("result", target, _INTEGERS)
    _typed("multiplier", op.slots[1].dtype, ["int32" if given["scale32"] else "int16"])
    _need(not given["scale32"] or source != "int48", "int48 have a 16-bit multiplier")
    rounding = _schema.ROUNDINGS.get(given["rounding_mode"])
    _need(rounding, "it name a rounding mode")
    _need(given["scale32"] or rounding != "double", "double rounding have a 32-bit multiplier")
    signless = given["input_unsigned"], given["output_unsigned"]
    _need(not all(signless), "at most one side be unsigned")
    is_narrow = source in _NARROW and target in _NARROW
    _need(is_narrow or not any(signless), "both sides have 8 or 16 bits if one is unsigned")
    for index, dtype, is_unsigned in zip((3, 4), (source, target), signless, strict=True):
        allowed = (0, -32768) if is_unsigned else (0,)
        _need(dtype == "int8" or op.zero(index) in allowed, f"{dtype} have no such zero point")
    channels = op.values[0].shape[-1:] if given["per_channel"] else (1,)
    fits = channels and op.values[1].shape == op.values[2].shape == channels
    _need(fits, "it have a multiplier and a shift for each channel if per_channel, and else one")
