"""The table of rules, and what a rule sees of its operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._layers import Unsupported
from tessera._layers.sizes import is_open, need_fixed
from tessera._layers.symbolic import Symbolic
from tessera._native import Refusal, lib
from tessera.importers._compound import same_padded, same_varies
from tessera.importers.tflite import _fixed
from tessera.importers.tflite._constants import INTEGERS
from tessera.importers.tflite._reader import Operator, Slot
from tessera.importers.tflite._schema import malformed
from tessera.ops import Graph, Operand, Tensor, same_padding

BYTES = ("int8", "uint8")
QUANTIZED = (*BYTES, "int16")
PLAIN = ("int32", "int64")
NUMBERS = (*QUANTIZED, *PLAIN)
MAX_LISTED = 1 << 24  # elements of a constant that the file does not hold itself
_SATURATING = 2**32  # a factor that takes 1 past any int32, from any zero point
_MAY_WRAP = 2.0**15  # a ratio of scales that takes the product of two bytes to 32 bits

# The schema's fused activations, by code, as bounds on the real result.
ACTIVATIONS = {0: (None, None), 1: (0.0, None), 2: (-1.0, 1.0), 3: (0.0, 6.0)}

Padding: TypeAlias = str | list[tuple[int, int]]
Integers: TypeAlias = Tensor | Array  # computed, or known at import
Lower: TypeAlias = Callable[["TfliteCall"], Integers | Sequence[Integers]]
_LowerT = TypeVar("_LowerT", bound=Lower)


@dataclass(frozen=True)
class TfliteRule:
    lower: Lower
    types: tuple[str, ...]  # of operand `data`
    note: str
    data: int
    moves: bool  # it only rearranges operand `data`, so it commutes with any elementwise function


RULES: dict[str, TfliteRule] = {}


def rule(
    *kinds: str,
    types: tuple[str, ...] = INTEGERS,
    note: str = "",
    data: int = 0,
    moves: bool = False,
) -> Callable[[_LowerT], _LowerT]:
    """Enters a function in the table as the lowering of these builtins."""

    def enter(lower: _LowerT) -> _LowerT:
        RULES.update(dict.fromkeys(kinds, TfliteRule(lower, types, note, data, moves)))
        return lower

    return enter


def narrow(values: Any) -> Array:
    """`values` as int32 where they fit, and as one number where they are all the same."""
    array = np.asarray(values, np.int64)
    if array.size and array.min() == array.max():
        array = np.asarray(array.flat[0])
    return array.astype(np.int32) if np.all(np.abs(array) < 2**31) else array


def check_size(shape: Sequence[int]) -> None:
    if (count := math.prod(map(int, shape))) > lib.TSR_MAX_ELEMENTS:
        message = f"it has a tensor of {count:,} elements, past {lib.TSR_MAX_ELEMENTS:,}"
        raise Refusal("limit_exceeded", message)


def listable(count: int) -> None:
    """Refuses a constant of `count` positions before it is made, if those are too many."""
    need_fixed(count)
    if count > MAX_LISTED:
        message = f"it needs a list of {count:,} positions, past {MAX_LISTED:,}"
        raise Refusal("limit_exceeded", message)


def positions(extent: int, trailing: int = 0) -> Array:
    """The numbers below `extent`, along an axis that has `trailing` more behind it."""
    listable(extent)
    return np.arange(extent, dtype=np.int32).reshape(-1, *[1] * trailing)


def quantize(values: Any, slot: Slot) -> Array:
    """float32 `values` on the grid of `slot`, as QUANTIZE puts them there."""
    return saturate(np.asarray(values, np.float32) / np.float32(slot.scale), slot)


def saturate(steps: Array, slot: Slot) -> Array:
    """`steps` from the zero point, rounded and saturated. NaN becomes the zero point."""
    whole = _fixed.nearest(np.clip(np.nan_to_num(steps), -(2.0**40), 2.0**40)).astype(np.int64)
    return np.asarray(np.clip(whole + slot.zero, *dtype_range(slot.dtype)), slot.dtype)


def levels(dtype: str) -> Array:
    """Every value of a type of at most 16 bits, rising."""
    low, high = dtype_range(dtype)
    return np.arange(low, high + 1, dtype=np.int32)


def dequantized_levels(slot: Slot) -> Array:
    return (levels(slot.dtype) - slot.zero).astype(np.float32) * np.float32(slot.scale)


@dataclass
class TfliteCall:
    """One operator, with the values of its operands and the graph that it is lowered into."""

    g: Graph
    operator: Operator
    values: list[Any]
    rounding: str  # of a multiplier: "double", or the rule of a single rounding
    scales: str | None  # the type in which the caller's TFLite Micro combines scales
    # Ways in which TFLite Micro leaves this operator's result, for `tessera diff` to name.
    departures: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.operator.kind

    @property
    def out(self) -> Slot:
        return self.operator.outputs[0]

    def has(self, index: int) -> bool:
        return index < len(self.values) and self.values[index] is not None

    def slot(self, index: int = 0) -> Slot:
        slot = self.operator.inputs[index] if index < len(self.values) else None
        if slot is None:
            raise malformed(f'{self.kind} "{self.out.name}" lacks operand {index}')
        return slot

    def value(self, index: int = 0) -> Integers:
        self.slot(index)
        value: Integers = self.values[index]
        return value

    def x(self, index: int = 0) -> Tensor:
        value = self.value(index)
        return value if isinstance(value, Tensor) else self.g.constant(value)

    def centered(self, index: int = 0) -> Tensor:
        """An operand less its zero point."""
        zero = self.slot(index).zero
        return self.g.sub(self.x(index), zero) if zero else self.x(index)

    def static(self, index: int, what: str) -> Array:
        value = self.value(index)
        if isinstance(value, Tensor):
            raise Unsupported(f"its {what} must be constant, and is computed from an input")
        return value

    def ints(self, index: int, what: str) -> list[int]:
        if self.has(index) and isinstance(sizes := self.values[index], Symbolic):
            return sizes.numbers()
        return [int(value) for value in self.static(index, what).flat]

    def result_shape(self, index: int) -> list[int]:
        """The shape that an operand spells. If that is computed, the one that the file fixes."""
        if isinstance(self.value(index), Tensor) and self.out.has_fixed_shape:
            return list(self.out.shape)
        return self.ints(index, "output shape")

    def option(self, name: str, default: Any = 0) -> Any:
        """A field of the operator's options, by its name in the schema's readers."""
        return self.operator.options.get(name, default)

    def option_list(self, name: str) -> list[int]:
        return [int(value) for value in self.option(name, ())]

    def pair(self, name: str, default: int = 0) -> tuple[int, int]:
        """The options that `name` spells with H and with W in place of `{}`."""
        return self.option(name.format("H"), default), self.option(name.format("W"), default)

    @property
    def padding(self) -> str:
        return "valid" if self.option("Padding") else "same"

    def framed(self, x: Tensor, reaches: Sequence[int], fill: int) -> tuple[Tensor, Padding]:
        """An image and its padding. What "same" padding differs from run to run is in the image."""
        if self.padding == "valid" or not is_open(*x.shape[1:3]) or min(self.pair("Stride{}")) < 1:
            return x, self.padding
        pads = []
        for axis, window in enumerate(zip(reaches, self.pair("Stride{}"), strict=True), 1):
            varies = same_varies(x.shape[axis], *window)
            pads.append((0, 0) if varies else same_padding(x.shape[axis], *window))
            x = same_padded(self.g, x, axis, window, fill) if varies else x
        return x, pads

    @property
    def precision(self) -> Any:
        """The type in which scales combine: LiteRT's float32 for uint8, else TFLite Micro's."""
        return np.float32 if self.out.dtype == "uint8" else np.float64

    def versioned_precision(self, by_default: Any = np.float64) -> Any:
        """As `precision`, for the scales that TFLite Micro once combined in float32."""
        if self.out.dtype == "uint8":
            return np.float32
        return np.dtype(self.scales).type if self.scales else by_default

    def bounds(self) -> tuple[int, int]:
        """The output's range under the fused activation."""
        if (code := self.option("FusedActivationFunction")) not in ACTIVATIONS:
            raise Unsupported("its fused activation is not RELU, RELU6 or RELU_N1_TO_1")
        return self.bounds_of(*ACTIVATIONS[code])

    def bounds_of(self, *reals: float | None) -> tuple[int, int]:
        low, high = (
            limit if real is None else int(quantize(real, self.out) if self.out.quantized else real)
            for real, limit in zip(reals, dtype_range(self.out.dtype), strict=True)
        )
        return low, high

    def multiply(
        self, x: Operand, multiplier: Any, exponent: Any, *, left: int = 0, **rest: Any
    ) -> Tensor:
        """`x * 2^left` by a multiplier and exponent of `_fixed.split`, in the model's rounding."""
        shift = 31 - np.asarray(exponent)
        room = 62 - np.frexp(np.asarray(multiplier, np.float64))[1]  # what fills that saturates
        multiplier = np.asarray(multiplier, np.int64) << np.minimum(
            left + np.maximum(-shift, 0), room
        )
        return self._rescale(x, multiplier, np.maximum(shift, 0), rounding=self.rounding, **rest)

    def _rescale(self, x: Operand, multiplier: Array, shift: Array, **rest: Any) -> Tensor:
        """Where a product could pass 64 bits only to saturate, the sign of `x` stands for `x`."""
        g, saturates = self.g, (np.abs(multiplier) >= _SATURATING) & (shift == 0)
        if saturates.any() and "clamp" in rest and isinstance(x, Tensor):
            zero = rest.get("x_zero", 0)
            reach = max(abs(end - zero) for end in _fixed.proved_range(x))
            if reach * int(np.abs(multiplier).max()) >= 2**63:
                x = g.sub(x, rest.pop("x_zero", 0))
                limit = narrow(np.where(saturates, 1, reach))
                x = g.min(g.max(x, -limit), limit)
                multiplier = np.where(saturates, np.sign(multiplier) * _SATURATING, multiplier)
        return g.rescale(x, narrow(multiplier), narrow(shift), **rest)

    def scale(self, x: Operand, real: Any, **rest: Any) -> Tensor:
        if np.any(np.abs(real) >= _MAY_WRAP):
            self.departures.append(
                "its scales are so far apart that a value can pass 32 bits, where TFLite wraps "
                "and Tessera saturates"
            )
        return self.multiply(x, *_fixed.split(real), **rest)

    def scale_wide(self, x: Operand, real: Any, **rest: Any) -> Tensor:
        """A 64-bit sum by `real`: one rounding, and a multiplier cut to 16 bits."""
        multiplier, exponent = _fixed.split(real)
        short = np.minimum((multiplier + (1 << 15)) >> 16, 0x7FFF) << np.maximum(exponent - 15, 0)
        rounding = "half_up" if self.rounding == "double" else self.rounding
        shift = np.maximum(15 - exponent, 0)
        return self._rescale(x, short, shift, rounding=rounding, **rest)

    def onto_output(self, bounds: tuple[int, int] | None = None) -> dict[str, Any]:
        """The arguments with which a rescale gives the output."""
        return {"y_zero": self.out.zero, "clamp": bounds or self.bounds(), "dtype": self.out.dtype}

    def lookup(self, entries: Array) -> Tensor:
        """The output, from one entry for each value of the first operand's type."""
        dtype = self.slot().dtype
        if self.out.dtype == dtype and np.array_equal(entries, levels(dtype)):
            return self.x()
        return self.g.table(self.x(), entries.astype(self.out.dtype), dtype_range(dtype)[0])

    def tabulate(self, function: Callable[["TfliteCall", Tensor], Tensor]) -> Array:
        """`function` of every value of the first operand's type."""

        def build(g: Graph) -> Tensor:
            return function(replace(self, g=g), g.constant(levels(self.slot().dtype)))

        return _fixed.evaluate(build)

    def each(self, function: Callable[["TfliteCall", Tensor], Tensor]) -> Tensor:
        """An elementwise function of the first operand: a table if that has 8 bits."""
        if self.slot().dtype in BYTES:
            return self.lookup(self.tabulate(function))
        return function(self, self.x())
