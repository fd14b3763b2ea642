"""Whole-number expressions of loop variables and trip counts."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from tessera._report import Where
from tessera.schedule._arguments import MAX_NUMBER, malformed, shown, whole

MAX_TERMS = 128
MAX_TEXT = 1024
_OPERATORS: dict[str, tuple[type[ast.AST], Callable[[int, int], int]]] = {
    "+": (ast.Add, operator.add),
    "-": (ast.Sub, operator.sub),
    "*": (ast.Mult, operator.mul),
    "//": (ast.FloorDiv, operator.floordiv),
    "%": (ast.Mod, operator.mod),
    "&": (ast.BitAnd, operator.and_),
    "|": (ast.BitOr, operator.or_),
    "^": (ast.BitXor, operator.xor),
    ">>": (ast.RShift, operator.rshift),
    "<": (ast.Lt, operator.lt),
    "<=": (ast.LtE, operator.le),
    ">": (ast.Gt, operator.gt),
    ">=": (ast.GtE, operator.ge),
    "==": (ast.Eq, operator.eq),
    "!=": (ast.NotEq, operator.ne),
}
_SIGNS = {node: sign for sign, (node, _) in _OPERATORS.items()}


def _method(sign: str, reflected: bool = False) -> Callable[["Index", "Index | int"], "Index"]:
    def apply(self: "Index", other: "Index | int") -> "Index":
        where = Where.caller()
        if not isinstance(other, Index):
            other = whole(where, f"an operand of {sign}", other, -MAX_NUMBER)
        return combine(where, sign, other, self) if reflected else combine(where, sign, self, other)

    return apply


class Index:
    """A loop variable, a trip count, or arithmetic on them. A comparison gives 0 or 1."""

    __slots__ = ("_operands", "_sign", "_terms")

    def __init__(self, sign: str, *operands: "Index | int") -> None:
        self._sign, self._operands = sign, operands  # a variable has its name and no operands
        self._terms: int = 1 + sum(it._terms if isinstance(it, Index) else 1 for it in operands)

    __add__, __radd__ = _method("+"), _method("+", True)
    __sub__, __rsub__ = _method("-"), _method("-", True)
    __mul__, __rmul__ = _method("*"), _method("*", True)
    __floordiv__, __rfloordiv__ = _method("//"), _method("//", True)
    __mod__, __rmod__ = _method("%"), _method("%", True)
    __and__, __rand__ = _method("&"), _method("&", True)
    __or__, __ror__ = _method("|"), _method("|", True)
    __xor__, __rxor__ = _method("^"), _method("^", True)
    __rshift__, __rrshift__ = _method(">>"), _method(">>", True)
    __lt__, __le__, __gt__, __ge__ = _method("<"), _method("<="), _method(">"), _method(">=")
    __eq__, __ne__ = _method("=="), _method("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Index":
        return 0 - self

    def __bool__(self) -> bool:
        raise malformed(Where.caller(), f"{self} has no value yet; use `with role.when(...)`")

    def __repr__(self) -> str:
        parts = (
            f"({it})" if isinstance(it, Index) and it._operands else str(it)
            for it in self._operands
        )
        return f" {self._sign} ".join(parts) or self._sign


Expression: TypeAlias = Index | int


def combine(where: Where, sign: str, left: Expression, right: Expression) -> Index:
    index = Index(sign, left, right)
    if index._terms > MAX_TERMS:
        raise malformed(where, f"an expression may have at most {MAX_TERMS} terms and operators")
    return index


def evaluate(value: Expression, variables: Mapping[str, int]) -> int:
    """Raises what Python's own operators raise."""
    if isinstance(value, int):
        return value
    if not value._operands:
        return variables[value._sign]
    left, right = value._operands
    return int(_OPERATORS[value._sign][1](evaluate(left, variables), evaluate(right, variables)))


def names_in(value: Expression | None) -> Iterator[str]:
    if isinstance(value, Index):
        if not value._operands:
            yield value._sign
        for operand in value._operands:
            yield from names_in(operand)


def _from_syntax(where: Where, node: ast.expr) -> Expression:
    match node:
        case ast.Name(name):
            return Index(name)
        case ast.Constant(int(number)):
            return whole(where, "a number", number)
        case ast.UnaryOp(ast.USub(), operand):
            inner = _from_syntax(where, operand)
            return -inner if isinstance(inner, int) else combine(where, "-", 0, inner)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _SIGNS:
            sides = _from_syntax(where, left), _from_syntax(where, right)
            return combine(where, _SIGNS[type(op)], *sides)
    raise SyntaxError


def as_value(where: Where, what: str, value: Any) -> Expression:
    """A number, an Index, or an expression as text."""
    if isinstance(value, Index):
        return value
    if not isinstance(value, str):
        return whole(where, what, value, -MAX_NUMBER)
    try:
        if len(value) > MAX_TEXT or "\0" in value:
            raise SyntaxError
        return _from_syntax(where, ast.parse(value.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError, UnicodeError):
        rule = f"names, whole numbers, brackets and {' '.join(_OPERATORS)}"
        raise malformed(where, f"{what} {shown(value)} is not an expression of {rule}") from None
