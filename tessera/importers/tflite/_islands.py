"""Float operators between a DEQUANTIZE and a QUANTIZE.

A dequantised tensor takes few values. An island lists them, and keeps the integer tensor that
picks among them; a float operator maps the list, and the QUANTIZE at the end makes it a table.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._functions import FLOAT32
from tessera._layers import Unsupported
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._activations import (
    RELU_BOUNDS,
    float_elu,
    float_gelu,
    float_hard_swish,
    float_rsqrt,
)
from tessera.importers.tflite._constants import FLOATS
from tessera.importers.tflite._reader import Slot
from tessera.importers.tflite._rules import (
    ACTIVATIONS,
    QUANTIZED,
    RULES,
    TfliteCall,
    dequantized_levels,
    levels,
    quantize,
)
from tessera.importers.tflite._softmax import gaps
from tessera.ops import FOLDS, Tensor

_MAX_ENTRIES = 1 << 20
_MAX_TRANSCENDENTALS = 1 << 16  # each takes mpmath some 20 microseconds
_SOFTMAX_ONE = 2**31 - 1


class InFloats(Unsupported):
    def __init__(self, dtype: str = "float32") -> None:
        super().__init__(f"it computes in {dtype}")


@dataclass(frozen=True)
class Island:
    """The float32 tensor `values[index - first]`."""

    index: Tensor
    first: int
    values: Array
    grid: Slot | None = None  # if the values are just `index` dequantised, its scale and zero point


@dataclass(frozen=True)
class FloatSoftmax:
    """The float32 tensor of `weights`, each over the sum of its row (EDGE-3)."""

    weights: Tensor


@dataclass(frozen=True)
class FloatSteps:
    """The float32 tensor `steps * unit`, which has too many values to list."""

    steps: Tensor
    unit: float  # a power of two


def whole_numbers(x: Tensor, low: int, high: int) -> Island:
    """Integers of this range, as floats."""
    unit = Slot("", x.dtype or "int32", (), (), np.ones(1, np.float32), np.zeros(1), None)
    return Island(x, low, np.arange(low, high + 1).astype(np.float32), unit)


def dequantized(index: Tensor, grid: Slot) -> Island:
    return Island(index, dtype_range(grid.dtype)[0], dequantized_levels(grid), grid)


def _clip(x: Array, low: float | None, high: float | None) -> Array:
    return x if low is None else np.clip(x, low, high)


_COMPARISONS = {
    "EQUAL": np.equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "NOT_EQUAL": np.not_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}
_EXACT: dict[str, Callable[..., Any]] = {
    "ABS": np.abs,
    "NEG": np.negative,
    "SIGN": np.sign,
    "SQUARE": np.square,
    "SQRT": np.sqrt,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "ROUND": np.rint,
    "RSQRT": float_rsqrt,
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "FLOOR_MOD": np.mod,
    **_COMPARISONS,
    **{kind: lambda x, ends=ends: _clip(x, *ends) for kind, ends in RELU_BOUNDS.items()},
    "FLOOR_DIV": lambda a, b: np.floor(a / b),
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
    "HARD_SWISH": float_hard_swish,
    "PRELU": lambda x, alpha: np.where(x >= 0, x, x * alpha),
    "LEAKY_RELU": lambda x, alpha: np.where(x > 0, x, x * np.float32(alpha)),
}
_TRANSCENDENTAL: dict[str, Callable[..., Any]] = {
    **{
        kind: partial(FLOAT32.named, kind.lower())
        for kind in ("EXP", "LOG", "SIN", "COS", "TANH", "ATAN2")
    },
    "LOGISTIC": FLOAT32.sigmoid,
    "ELU": float_elu,
    "GELU": float_gelu,
    "POW": partial(FLOAT32.named, "power"),
}
_OPTION_OF = {"LEAKY_RELU": "Alpha", "GELU": "Approximate"}
FUNCTIONS = _EXACT | _TRANSCENDENTAL
MIXING = {"CONCATENATION": 0, "PACK": 0, "SELECT": 1, "SELECT_V2": 1}  # the first float operand
RANKING = ("ARG_MAX", "ARG_MIN")


def _is_float(value: Any) -> bool:
    return isinstance(value, Island) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def as_island(op: TfliteCall, value: Island | Array) -> Island:
    """A constant, as an island over its distinct values."""
    if isinstance(value, Island):
        return value
    bits, index = np.unique(value.astype(np.float32).view(np.uint32), return_inverse=True)
    return Island(op.g.constant(index.reshape(value.shape), "int32"), 0, bits.view(np.float32))


def _joined(op: TfliteCall, a: Island, b: Island) -> tuple[Tensor, int, list[Array]]:
    """One index, its first value, and the two operands' values under it."""
    if a.index is b.index and (a.first, a.values.size) == (b.first, b.values.size):
        return a.index, a.first, [a.values, b.values]
    shape = np.broadcast_shapes(a.index.shape, b.index.shape)
    for wide, single in ((a, b), (b, a)):
        if single.values.size == 1 and wide.index.shape == shape:
            return wide.index, wide.first, [a.values, b.values]
    if (size := a.values.size * b.values.size) > _MAX_ENTRIES:
        raise Unsupported(f"it computes in float32, on {size:,} pairs of values: too many to list")
    index = op.g.add(op.g.mul(a.index, b.values.size), b.index)
    pairs = [np.repeat(a.values, b.values.size), np.tile(b.values, a.values.size)]
    return index, a.first * b.values.size + b.first, pairs


def _apply(op: TfliteCall, operands: list[Array]) -> Array:
    size = math.prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
    if size > (_MAX_TRANSCENDENTALS if op.kind in _TRANSCENDENTAL else 1 << 26):
        raise Unsupported(f"it computes in float32, on {size:,} values: too many to list")
    if (activation := op.option("FusedActivationFunction")) not in ACTIVATIONS:
        raise InFloats
    extra = [op.option(_OPTION_OF[op.kind])] if op.kind in _OPTION_OF else []
    return np.asarray(_clip(FUNCTIONS[op.kind](*operands, *extra), *ACTIVATIONS[activation]))


def _elementwise(op: TfliteCall) -> Any:
    if not any(isinstance(value, Island) for value in op.values):
        return _apply(op, [value.astype(np.float32) for value in op.values])
    a, *others = (as_island(op, value) for value in op.values)
    index, first, operands = _joined(op, a, *others) if others else (a.index, a.first, [a.values])
    values = _apply(op, operands)
    if values.dtype == bool:
        return op.g.table(index, values, first)
    return Island(index, first, values)


def on_grid(op: TfliteCall, value: Island | Array, grid: Slot) -> Tensor | Array:
    """`value`, quantised."""
    if not isinstance(value, Island):
        return quantize(value, grid)
    entries = quantize(value.values, grid)
    if value.index.dtype == grid.dtype and np.array_equal(entries, levels(grid.dtype)):
        return value.index
    return op.g.table(value.index, entries, value.first)


def _steps_on_grid(op: TfliteCall, value: FloatSteps) -> Tensor:
    ratio = min(value.unit / op.out.scale, 2.0**18)  # past that, one step saturates
    reach = min(math.ceil(2**18 / ratio), 2**37)
    shift = min(24 - math.frexp(ratio)[1], 62)
    steps, multiplier = op.g.clamp(value.steps, -reach, reach), round(math.ldexp(ratio, shift))
    onto = op.onto_output(dtype_range(op.out.dtype))
    return op.g.rescale(steps, multiplier, shift, rounding="half_away", **onto)


def fixed_point(values: Array) -> tuple[Array, float] | None:
    """Integers and a power of two whose products are exactly `values`, if 63 bits hold them."""
    if not np.isfinite(values).all():
        return None
    fractions, exponents = np.frexp(values[values != 0].astype(np.float64))
    mantissas = np.ldexp(fractions, 24).astype(np.int64)
    unit = float(np.ldexp(mantissas & -mantissas, exponents - 24).min(initial=1))
    steps = values.astype(np.float64) / unit
    if np.abs(steps).max() >= 2.0**63 or unit < 2.0**-126:  # a host may flush a subnormal scale
        return None
    return steps.astype(np.int32 if np.abs(steps).max() < 2.0**31 else np.int64), unit


def _declared_range(x: Tensor, dtype: str) -> tuple[int, int]:
    """That of the input or the positions that `x` rearranges, or else that of its type."""
    while x.op in ("reshape", "transpose", "slice", "gather"):
        x = x.operands[0]
    if x.op == "reduce" and FOLDS[x.attributes.kind] in ("argmax", "argmin"):
        return 0, int(math.prod(x.operands[0].shape) // max(math.prod(x.shape), 1)) - 1
    return (x.attributes.low, x.attributes.high) if x.op == "input" else dtype_range(dtype)


def _from_integers(op: TfliteCall) -> Island | Array:
    source, value = op.slot(), op.value()
    if op.kind == "DEQUANTIZE":
        if source.dtype not in QUANTIZED or not source.scales.size:
            raise InFloats
        if isinstance(value, Tensor):
            return dequantized(value, source)
        along = (-1, *[1] * (value.ndim - 1 - source.axis)) if source.scales.size > 1 else ()
        zeros = source.zeros.reshape(along) if source.zeros.size > 1 else source.zero
        steps = value.astype(np.float32) - np.float32(zeros)
        return np.asarray(steps * source.scales.reshape(along))
    if not isinstance(value, Tensor):
        return value.astype(np.float32)
    low, high = _declared_range(value, source.dtype)
    if high - low >= _MAX_ENTRIES:
        low, high = _fixed.proved_range(value)
    if high - low >= _MAX_ENTRIES:
        raise Unsupported(f"it makes floats from {source.dtype}, which has too many values to list")
    return whole_numbers(value, low, high)


def _convert(op: TfliteCall) -> Any:
    value, dtype = op.values[0], op.out.dtype
    if not _is_float(value):
        return _from_integers(op)
    if dtype == "float32":
        return value if isinstance(value, Island) else value.astype(np.float32)
    if op.kind == "QUANTIZE" and dtype in QUANTIZED:
        return on_grid(op, value, op.out)
    if op.kind != "CAST" or dtype in FLOATS:
        raise InFloats(dtype)
    reals = value.values if isinstance(value, Island) else value
    low, high = dtype_range("int32" if dtype == "int64" else dtype)
    whole = np.trunc(np.nan_to_num(reals.astype(np.float64)))
    # What C leaves undefined saturates. For int64 it does so at int32, which keeps bounds small.
    whole = np.where((dtype == "int64") & (np.abs(whole) < 2.0**63), whole, whole.clip(low, high))
    entries = np.asarray(reals != 0 if dtype == "bool" else whole, dtype)
    return op.g.table(value.index, entries, value.first) if isinstance(value, Island) else entries


def _softmax(op: TfliteCall) -> FloatSoftmax:
    island = op.values[0]
    if not isinstance(island, Island) or island.grid is None or not op.option("Beta") > 0:
        raise InFloats
    step = island.grid.scale * op.option("Beta")
    # Past 23 the weight rounds to 0, which spares most of an int16 table.
    count = min(island.values.size, int(23 / step) + 2)
    weights = FLOAT32.exp(-np.arange(count) * step).astype(np.float64) * _SOFTMAX_ONE
    entries = _fixed.nearest(weights).astype(np.int32)
    return FloatSoftmax(op.g.table(gaps(op.g, island.index, count - 1), entries))


def _mix(op: TfliteCall, first: int) -> Island:
    """An operator that picks each element from one of its operands, from `first` on."""
    islands = [as_island(op, value) for value in op.values[first:]]
    merged = islands[0]
    indices = [island.index for island in islands]
    if any(
        one.first != merged.first or one.values.tobytes() != merged.values.tobytes()
        for one in islands
    ):
        merged = Island(merged.index, 0, np.concatenate([island.values for island in islands]))
        ends = np.cumsum([island.values.size for island in islands]).tolist()
        indices = [
            op.g.add(island.index, end - island.values.size - island.first)
            for island, end in zip(islands, ends, strict=True)
        ]
    index: Any = RULES[op.kind].lower(on_indices(op, [*op.values[:first], *indices]))
    return replace(merged, index=index)


def _position(op: TfliteCall) -> Any:
    """Only the order of the values matters, so their ranks stand for them."""
    island = as_island(op, op.values[0])
    if np.isnan(island.values).any():
        raise Unsupported("it orders floats that can be NaN")
    ranks = np.unique(island.values, return_inverse=True)[1].astype(np.int32)
    rises = np.all(np.diff(ranks) > 0)
    index = island.index if rises else op.g.table(island.index, ranks, island.first)
    return RULES[op.kind].lower(replace(op, values=[index, *op.values[1:]]))


def on_indices(op: TfliteCall, values: list[Any]) -> TfliteCall:
    """The operator as one on integers that stand for its floats."""
    outputs = [replace(slot, dtype="int32") for slot in op.operator.outputs]
    return replace(op, operator=replace(op.operator, outputs=outputs), values=values)


def lower(op: TfliteCall) -> Any:
    """An operator that has a float operand or result, and does not merely move it."""
    if op.kind == "QUANTIZE" and isinstance(op.values[0], FloatSteps) and op.out.quantized:
        return _steps_on_grid(op, op.values[0])
    if any(isinstance(value, FloatSoftmax | FloatSteps) for value in op.values):
        raise InFloats
    if op.kind in ("QUANTIZE", "DEQUANTIZE", "CAST") and op.out.dtype not in ("float16", "float64"):
        return _convert(op)
    if op.kind == "SOFTMAX" and op.out.dtype == "float32":
        return _softmax(op)
    if op.kind in RANKING and _is_float(op.values[0]) and op.out.dtype not in FLOATS:
        return _position(op)
    if op.kind == "ZEROS_LIKE" and isinstance(op.values[0], np.ndarray | Island):
        return Island(
            op.g.broadcast_to(0, as_island(op, op.values[0]).index.shape),
            0,
            np.zeros(1, np.float32),
        )
    if op.kind in (*MIXING, *FUNCTIONS):
        operands = op.values[MIXING.get(op.kind, 0) :]
        results = ("bool",) if op.kind in _COMPARISONS else FLOATS
        if op.out.dtype not in results or not all(map(_is_float, operands)):
            raise Unsupported("it mixes floats with integers")
    if op.kind in MIXING and not op.option("FusedActivationFunction"):
        return _mix(op, MIXING[op.kind])
    if op.kind in FUNCTIONS and op.out.dtype in ("bool", "float32"):
        return _elementwise(op)
    raise InFloats(op.out.dtype if op.out.dtype in FLOATS else "float32")
