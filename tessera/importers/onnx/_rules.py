"""The table of rules, and what a rule is handed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import Floating, check_positions, folded
from tessera.importers.onnx._reader import OnnxNode
from tessera.ops import Graph

MICROSOFT = "com.microsoft."
_MAX_NUMBERS = 1 << 20  # in a list such as a shape, or the sizes of a Split


class NotConstant(Unsupported):
    """An input that the rule needs at import is computed at run time."""

    def __init__(self, what: str, index: int) -> None:
        super().__init__(f"its {what} must be constant, and is computed from an input")
        self.what, self.index = what, index


@dataclass(frozen=True)
class OnnxCall:
    """One node, with the values of its inputs and the graph that it is lowered into.

    A rule gets inputs and attributes through the methods, which note what it has read.
    """

    g: Graph
    node: OnnxNode
    given: Sequence[Any]  # None where an input is left out
    packed: Sequence[str | None] = ()  # each input's type, if it is narrower than its storage
    careful: bool = False  # fixed point has failed here, so floats are to be `Floating`
    origins: Callable[[], Sequence["OnnxCall"]] = tuple  # the float nodes that lead to it, in order
    attributes_read: set[str] = field(default_factory=set)
    inputs_read: set[int] = field(default_factory=set)

    @property
    def opset(self) -> int:
        return self.node.opset

    @property
    def is_floating(self) -> bool:
        return self.careful or any(isinstance(value, Floating) for value in self.given)

    @property
    def values(self) -> Sequence[Any]:
        self.inputs_read.update(range(len(self.given)))
        return self.given

    def has(self, index: int) -> bool:
        return index < len(self.given) and self.given[index] is not None

    def value(self, index: int = 0) -> Any:
        if not self.has(index):
            raise ValueError(f"input {index} is missing")
        self.inputs_read.add(index)
        return self.given[index]

    def dtype(self, index: int) -> str:
        """An input's type in ONNX."""
        stored = str(getattr(self.value(index), "dtype", "float32"))
        return (self.packed[index] if self.packed else None) or stored

    def attr(self, name: str, default: Any = None) -> Any:
        self.attributes_read.add(name)
        return self.node.attributes.get(name, default)

    def choice(self, name: str, default: Any, *others: Any) -> Any:
        """An attribute, of which only these values are supported."""
        value = self.attr(name, default)
        if value not in (default, *others):
            raise Unsupported(f"its {name} is {value!r:.60}")
        return value

    def static(self, index: int, what: str) -> Array:
        value = folded(self.value(index))
        if not isinstance(value, np.ndarray):
            raise NotConstant(what, index)
        return value

    def numbers(self, name: str, index: int) -> Any:
        """A list that is an attribute in old operator sets and an input in new ones, or None."""
        if self.has(index) and isinstance(sizes := self.value(index), Symbolic):
            return sizes.numbers()
        if self.has(index):
            array = self.static(index, name)
            check_positions(array.size, _MAX_NUMBERS)
            return array.ravel().tolist()
        return np.ravel(self.attr(name)).tolist() if name in self.node.attributes else None

    def axis(self, default: int, rank: int | None = None) -> int:
        return axis_in(
            self.attr("axis", default), len(self.value().shape) if rank is None else rank
        )

    def as_kind(self, kind: str, *values: Any, **attributes: Any) -> Any:
        """Lowers another operator, with this node's attributes."""
        node = replace(self.node, kind=kind, attributes=self.node.attributes | attributes)
        inner = replace(self, node=node, given=values, packed=(), inputs_read=set())
        return RULES[kind].lower(inner)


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
