"""What the certificate knows of a tensor, and the arithmetic of its ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.ops.oracle.terms import Array, GraphNode, exact, held, need


@dataclass(frozen=True)
class Proved:
    """What is known of a tensor. `ends` is a row of lows and one of highs, by channel or whole."""

    node: GraphNode
    ends: Array
    partial: tuple[int, int] = (0, 0)
    type: str = ""
    least: Sequence[int] = ()  # its shape with every extent at its least

    @property
    def span(self) -> tuple[int, int]:
        return self.ends[0].min(), self.ends[1].max()

    @property
    def whole(self) -> Array:
        return hull(self.ends.reshape(-1, 1))

    @property
    def channels(self) -> Array:
        return np.broadcast_to(self.ends, (2, (self.node["shape"] or [1])[-1]))

    @property
    def as_terms(self) -> Array:
        """By channel, except that a constant whose channels are summed counts as a whole."""
        constant = self.node["op"] == "constant"
        return (replace(self, ends=self.whole) if constant else self).channels


def hull(*rows: Any) -> Array:
    """The least and the greatest of these arrays of rows, column by column."""
    stacked = np.stack(np.broadcast_arrays(*(row for each in rows for row in exact(each))))
    return np.stack([stacked.min(0), stacked.max(0)])


def within(values: Any, bounds: Sequence[int]) -> bool:
    array = exact(values)
    return not array.size or bool(bounds[0] <= array.min() and array.max() <= bounds[1])


def wide(values: Any) -> Array:
    """CERT-3: a value on the way."""
    need(within(values, held("int64")), "accumulator_overflow")
    return exact(values)


def admit(operand: Proved, low: int, high: int) -> None:
    need(within(operand.span, (low, high)), "operand_range")
