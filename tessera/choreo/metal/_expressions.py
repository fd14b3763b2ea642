"""The arithmetic that a launch file may write in place of a number."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from tessera.choreo.metal._values import invalid

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MOST_CHARACTERS = 200


def _value(node: ast.expr, names: Mapping[str, Any]) -> int:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name() | ast.Attribute() if isinstance(names.get(ast.unparse(node)), int):
            return int(names[ast.unparse(node)])
        case ast.Name() | ast.Attribute():
            raise invalid(f"{ast.unparse(node)} is no number that the file has named before")
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return int(_OPERATORS[type(op)](_value(operand, names)))
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
            return int(_OPERATORS[type(op)](_value(a, names), _value(b, names)))
        case ast.IfExp(test, then, otherwise):
            return _value(then if _value(test, names) else otherwise, names)
    raise invalid(f"{ast.unparse(node)!r} is not arithmetic on whole numbers")


def evaluate(given: Any, names: Mapping[str, Any]) -> Any:
    """Anything but text is its own value. A name alone may stand for a list."""
    if not isinstance(given, str):
        return given
    if given in names:
        return names[given]
    if len(given) > _MOST_CHARACTERS:
        raise invalid(f"{given!r:.40} is longer than {_MOST_CHARACTERS} characters")
    try:
        value = _value(ast.parse(given.strip(), mode="eval").body, names)
    except (SyntaxError, ZeroDivisionError) as error:
        raise invalid(f"{given!r} has no value: {error.args[0]}") from None
    if abs(value) >= 2**64:
        raise invalid(f"{given!r} is past 64 bits")
    return value
