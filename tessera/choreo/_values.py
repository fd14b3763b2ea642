"""Values that a program computes: affine indices, and the nodes of a generic body."""

import numbers
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tessera._native import Refusal
from tessera.choreo._refusals import malformed
from tessera.choreo._vocabulary import ARGUMENT, Operation

Operand: TypeAlias = "Arithmetic | int | float"
Whole: TypeAlias = "Affine | int"


@dataclass(eq=False)
class Scope:
    """The `with` block of a loop or an engine, outside which its variables mean nothing."""

    owner: object
    open: bool = True


class Arithmetic:
    """What Python's operators make body nodes of."""

    __array_ufunc__ = None  # so that a numpy scalar on the left leaves the operator to us

    def _value(self) -> "Value":
        raise NotImplementedError

    def __add__(self, other: Operand) -> Any:
        return node("add", self, other)

    def __radd__(self, other: Operand) -> Any:
        return node("add", other, self)

    def __sub__(self, other: Operand) -> Any:
        return node("sub", self, other)

    def __rsub__(self, other: Operand) -> Any:
        return node("sub", other, self)

    def __mul__(self, other: Operand) -> Any:
        return node("mul", self, other)

    def __rmul__(self, other: Operand) -> Any:
        return node("mul", other, self)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> "Value":
        return node("abs", self)

    def __truediv__(self, other: Operand) -> "Value":
        return node("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Value":
        return node("divide", other, self)

    def __floordiv__(self, other: Operand) -> "Value":
        return node("div", self, other)

    def __rfloordiv__(self, other: Operand) -> "Value":
        return node("div", other, self)

    def __mod__(self, other: Operand) -> "Value":
        value = self._value()
        return node("sub", value, value // other * other)

    def __lshift__(self, other: Operand) -> "Value":
        return node("shift_left", self, other)

    def __rlshift__(self, other: Operand) -> "Value":
        return node("shift_left", other, self)

    def __rshift__(self, other: Operand) -> "Value":
        return node("shift_right", self, other)

    def __rrshift__(self, other: Operand) -> "Value":
        return node("shift_right", other, self)

    def __and__(self, other: Operand) -> "Value":
        return node("bit_and", self, other)

    def __or__(self, other: Operand) -> "Value":
        return node("bit_or", self, other)

    def __xor__(self, other: Operand) -> "Value":
        return node("bit_xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lt__(self, other: Operand) -> "Value":
        return node("less", self, other)

    def __gt__(self, other: Operand) -> "Value":
        return node("less", other, self)

    def __le__(self, other: Operand) -> "Value":
        return node("max", self < other, node("equal", self, other))

    def __ge__(self, other: Operand) -> "Value":
        return node("max", self > other, node("equal", self, other))

    def __eq__(self, other: Operand) -> Any:  # type: ignore[override]
        comparable = isinstance(other, Arithmetic | numbers.Real)
        return node("equal", self, other) if comparable else NotImplemented

    def __ne__(self, other: Operand) -> Any:  # type: ignore[override]
        comparable = isinstance(other, Arithmetic | numbers.Real)
        return 1 - node("equal", self, other) if comparable else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise malformed("this value is known only as the program runs; use expr.select, not `if`")


class Value(Arithmetic):
    """A node of a generic body. `fields` hold nodes, affine values, tiles or plain data."""

    def __init__(self, op: str, fields: Mapping[str, Any]) -> None:
        self.op, self.fields = op, fields

    def _value(self) -> "Value":
        return self


class Affine(Arithmetic):
    """A constant plus variables times strides."""

    def __init__(self, terms: Mapping[str, int], scopes: frozenset[Scope] = frozenset()) -> None:
        self.terms = {name: factor for name, factor in terms.items() if factor}
        self.scopes = scopes

    def _value(self) -> Value:
        return Value("position", {"value": self})

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Indirect):
            return other + self
        if not isinstance(other, Affine | numbers.Integral):
            return super().__add__(other)
        other = affine(other)
        sums = {name: self.terms.get(name, 0) + factor for name, factor in other.terms.items()}
        return Affine(self.terms | sums, self.scopes | other.scopes)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, numbers.Integral):
            return super().__mul__(other)
        return Affine({name: it * int(other) for name, it in self.terms.items()}, self.scopes)

    def __sub__(self, other: Any) -> Any:
        linear = isinstance(other, Affine | Indirect | numbers.Integral)
        return self + -other if linear else super().__sub__(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other if isinstance(other, numbers.Integral) else super().__rsub__(other)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"Affine({self.terms})"


@dataclass(frozen=True)
class Indirect:
    """A tile address with the term (v div per_tile) * stride, for a v that a page holds."""

    index: Mapping[str, Any]
    stride: int = 1
    offset: Any = 0

    def __add__(self, other: Whole) -> "Indirect":
        return Indirect(self.index, self.stride, affine(other) + self.offset)

    def __mul__(self, other: int) -> "Indirect":
        return Indirect(self.index, self.stride * whole(other), self.offset * whole(other))

    def __neg__(self) -> "Indirect":
        return self * -1

    def __sub__(self, other: Whole) -> "Indirect":
        return self + -other

    __radd__, __rmul__ = __add__, __mul__


def whole(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise malformed(f"{value!r} is not a whole number known as the program is built") from None


def affine(value: Any) -> Affine:
    if isinstance(value, Affine):
        return value
    if isinstance(value, Arithmetic | Indirect):
        raise Refusal(
            "unsupported",
            "this place takes a constant plus loop variables times strides. An element scatter is "
            "not supported; a tile address may add one index() term",
        )
    return Affine({"const": whole(value)})


def value_of(operand: Any) -> Value:
    if isinstance(operand, Arithmetic):
        return operand._value()
    if isinstance(operand, numbers.Integral):
        return Value("constant", {"value": int(operand)})
    if isinstance(operand, numbers.Real):
        return Value("constant", {"value": float(operand)})
    raise malformed(f"{operand!r} is not a number or a value of a generic body")


def node(op: str, *operands: Operand, **fields: Any) -> Value:
    return Value(op, {**dict(zip("abc", map(value_of, operands), strict=False)), **fields})


def function_for(row: Operation) -> Callable[..., Value]:
    """A node's function as its row alone gives it: the arguments, then other fields by name."""
    count = len([field for field in row.fields if field.form is ARGUMENT])

    def function(*operands: Operand, **fields: Any) -> Value:
        if len(operands) != count:
            raise TypeError(f"{row.name}() takes {count} operands, not {len(operands)}")
        return node(row.name, *operands, **fields)

    function.__name__, function.__doc__ = row.name, row.meaning
    return function


ROW, COL, K = Affine({"row": 1}), Affine({"col": 1}), Affine({"k": 1})
