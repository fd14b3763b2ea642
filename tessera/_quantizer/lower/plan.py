"""What a lowering is given, and what it tells of each layer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from tessera._arrays import Array
from tessera.ops import Graph


class Measured(Protocol):
    """A float tensor over the inputs that were tried. Each array has one number a channel."""

    @property
    def items(self) -> int: ...  # the entries of its first axis, in all
    @property
    def mean(self) -> Array: ...
    @property
    def square(self) -> Array: ...  # the mean of the squares
    @property
    def variance(self) -> Array: ...
    @property
    def between(self) -> Array: ...  # the variance of the means of a batch's items
    @property
    def low(self) -> Array: ...
    @property
    def high(self) -> Array: ...


# By a tensor's name, and the axis of its channels: -1 or 1.
Statistics = Mapping[tuple[str, int], Measured]


@dataclass(frozen=True)
class Plan:
    """`levels` raises layers, by their places, above their cheapest precision, which is level 0."""

    statistics: Statistics
    has_samples: bool  # otherwise the statistics are of random inputs
    levels: Mapping[str, int] = field(default_factory=dict)
    # What one lowering of a model has worked out for the next, such as its quantised weights.
    memo: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class Level:
    """One precision that a layer can have."""

    label: str  # as in "8-bit inputs, 8-bit weights"
    cost: float  # its time in a run of the largest shapes, in 8-bit multiplications
    noise: float | Array  # the expected root mean square of the error that it adds, by channel
    steady: float | Array = 0.0  # likewise, of the part that is the same all over one item
    holds: tuple[Array, Array] | None = None  # each channel saturates past these


@dataclass(frozen=True)
class Layer:
    place: str  # the name of its result
    kind: str
    levels: tuple[Level, ...]  # from the cheapest up
    level: int

    @property
    def axis(self) -> int:
        """Of its result's channels."""
        return 1 if self.kind.startswith("Conv") or self.levels[0].holds else -1


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    layers: Mapping[str, Layer]  # by place, in the model's order
    values: Mapping[str, Any]  # each tensor as a `_layers.values.Value`, by name
