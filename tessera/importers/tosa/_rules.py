"""The table of rules, and what a rule is handed."""

import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessera._arrays import Array, dtype_range
from tessera._layers import Unsupported
from tessera._layers.symbolic import Symbolic
from tessera.importers._compound import wrapped
from tessera.importers.tosa._reader import STORAGE, TosaSlot, range_of
from tessera.ops import Graph, Tensor

_DEPTH = 6  # of the nodes that `span` looks through
_KEEPS_VALUES = ("reshape", "transpose", "slice", "gather")


def span(x: Tensor, depth: int = _DEPTH) -> tuple[int, int]:
    """A range that holds `x`, from the few nodes before it."""
    if x.value is not None:
        return (int(x.value.min()), int(x.value.max())) if x.value.size else (0, 0)
    low, high = dtype_range(x.dtype)
    if not depth:
        return low, high
    if x.op in _KEEPS_VALUES:
        return span(x.operands[0], depth - 1)
    if x.op == "table":
        _, entries = x.operands
        return span(entries, depth - 1)
    if x.op in ("clamp", "rescale"):
        low, high = x.attributes.low, x.attributes.high
    if x.op not in ("add", "sub", "mul", "clamp", "rescale"):
        return low, high
    spans = [span(operand, depth - 1) for operand in x.operands]
    if x.op == "clamp":
        ends = [*spans[0]]
    elif x.op == "rescale":
        x_zero, y_zero = x.attributes.x_zero, x.attributes.y_zero
        exact = [((q - x_zero) * m >> s) + y_zero for q, m, s in itertools.product(*spans)]
        ends = [min(exact), max(exact) + 1]
    else:
        ends = list(itertools.starmap(getattr(operator, x.op), itertools.product(*spans)))
    return min(max(min(ends), low), high), min(max(max(ends), low), high)


@dataclass(frozen=True)
class TosaCall:
    """One operator, with the values of its operands and the graph that it is lowered into."""

    g: Graph
    kind: str
    attributes: dict[str, Any]
    values: list[Any]  # tensors, or arrays where they are constant
    slots: list[TosaSlot]
    out: TosaSlot
    alone: bool  # nothing else reads its first operand

    @property
    def dtype(self) -> str:
        """The result's storage."""
        return STORAGE[self.out.dtype]

    def x(self, index: int = 0) -> Tensor:
        value = self.values[index]
        return value if isinstance(value, Tensor) else self.g.constant(value)

    def static(self, index: int, what: str) -> Array:
        value: Tensor | Array = self.values[index]
        if isinstance(self.values[index], Symbolic):
            raise Unsupported(f"open sizes change its {what}; fix them in shapes=")
        if isinstance(value, Tensor):
            raise Unsupported(f"its {what} must be constant, and is computed from an input")
        return value

    def ints(self, index: int, what: str) -> list[int]:
        return [int(value) for value in self.static(index, what).flat]

    def sizes(self, index: int) -> list[int]:
        """As `ints`, for a shape whose sizes may be open."""
        value = self.values[index]
        return value.numbers() if isinstance(value, Symbolic) else self.ints(index, "shape")

    def zero(self, index: int) -> int:
        (zero,) = self.ints(index, "zero point")
        return zero

    def axis(self) -> int:
        axis: int = self.attributes["axis"]
        if not 0 <= axis < len(self.values[0].shape):
            raise ValueError(f"shape {list(self.values[0].shape)} has no axis {axis}")
        return axis

    def pool_window(self) -> list[list[int]]:
        """The kernel, the stride and the pad: attributes, or an adaptive pool's last operands."""
        names = "kernel", "stride", "pad"
        if self.kind.endswith("_ADAPTIVE"):
            first = 3 if self.kind.startswith("AVG") else 1
            return [self.ints(first + at, name) for at, name in enumerate(names)]
        return [self.attributes[name] for name in names]

    def saturated(self, x: Tensor) -> Tensor:
        return self.g.clamp(x, *range_of(self.out.dtype), dtype=self.dtype)

    def wrapped(self, x: Tensor) -> Tensor:
        (low, high), (least, most) = span(x), range_of(self.out.dtype)
        if least <= low and high <= most:
            return self.saturated(x)
        return wrapped(self.g, x, least, most, self.dtype)

    def unsigned(self, index: int = 0) -> Any:
        """An operand's bits, read without a sign."""
        value, (_, most) = self.values[index], range_of(self.slots[index].dtype)
        if self.slots[index].dtype == "int64":
            raise Unsupported("it reads int64 as unsigned")
        if isinstance(value, Tensor):
            return value if span(value)[0] >= 0 else self.g.bit_and(value, 2 * most + 1)
        return np.asarray(value.astype(np.int64) & 2 * most + 1)


@dataclass(frozen=True)
class TosaRule:
    lower: Callable[[TosaCall], Any]
    note: str


RULES: dict[str, TosaRule] = {}


def rule(*kinds: str, note: str = "") -> Callable[[Callable[[TosaCall], Any]], Any]:
    def enter(lower: Callable[[TosaCall], Any]) -> Any:
        RULES.update(dict.fromkeys(kinds, TosaRule(lower, note)))
        return lower

    return enter
