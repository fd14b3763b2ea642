"""The table of rules, and what a rule is handed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.values import folded
from tessera.importers.onnx._reader import OnnxNode
from tessera.ops import Graph

MICROSOFT = "com.microsoft."


@dataclass(frozen=True)
class OnnxCall:
    """One node, with the values of its inputs and the graph that it is lowered into."""

    g: Graph
    node: OnnxNode
    values: Sequence[Any]  # None where an input is left out
    opset: int
    types: Sequence[str | None] = ()  # of the inputs, where the file declares them

    def has(self, index: int) -> bool:
        return index < len(self.values) and self.values[index] is not None

    def value(self, index: int = 0) -> Any:
        if not self.has(index):
            raise ValueError(f"input {index} is missing")
        return self.values[index]

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    def static(self, index: int, what: str) -> Array:
        value = folded(self.value(index))
        if not isinstance(value, np.ndarray):
            raise Unsupported(f"its {what} must be constant, and is computed from an input")
        return value

    def numbers(self, name: str, index: int) -> Any:
        """A list that is an attribute in old operator sets and an input in new ones, or None."""
        if self.has(index):
            return self.static(index, name).ravel().tolist()
        return np.ravel(self.attr(name)).tolist() if name in self.node.attributes else None

    def axis(self, default: int, rank: int | None = None) -> int:
        return axis_in(
            self.attr("axis", default), len(self.value().shape) if rank is None else rank
        )

    def as_kind(self, kind: str, *values: Any, **attributes: Any) -> Any:
        """Lowers another operator, with this node's attributes."""
        node = replace(self.node, kind=kind, attributes=self.node.attributes | attributes)
        return RULES[kind].lower(OnnxCall(self.g, node, values, self.opset))


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


@dataclass(frozen=True)
class OnnxRule:
    lower: Callable[[OnnxCall], Any]  # gives a value, or a list of them
    note: str
    moves: bool  # it only picks elements of its first input, so it commutes with quantising


RULES: dict[str, OnnxRule] = {}


def rule(*kinds: str, note: str, moves: bool = False) -> Callable[[Callable[[OnnxCall], Any]], Any]:
    def enter(lower: Callable[[OnnxCall], Any]) -> Any:
        RULES.update(dict.fromkeys(kinds, OnnxRule(lower, note, moves)))
        return lower

    return enter
