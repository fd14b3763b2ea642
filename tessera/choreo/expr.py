"""The functions of a generic body. Python's operators give the rest."""

from tessera.choreo._values import COL, ROW, K, Operand, Value, function_for, node
from tessera.choreo._vocabulary import NODES

__all__ = [
    "COL",
    "ROW",
    "K",
    "bit_length",
    "bounded",
    "clamp",
    "div",
    "exp",
    "ln",
    "maximum",
    "minimum",
    "reciprocal",
    "relu",
    "rsqrt",
    "select",
    "shift_right",
    "silu",
]


def minimum(a: Operand, b: Operand) -> Value:
    return node("min", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return node("max", a, b)


def clamp(x: Operand, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def select(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition is not 0, else `b`. Both are computed, so either may fault."""
    return node("select", condition, a, b)


def div(a: Operand, b: Operand, rounding: str = "floor") -> Value:
    """round(a / b), in any rounding of the operator set but "double"."""
    return node("div", a, b, rounding=rounding)


def shift_right(a: Operand, shift: Operand, rounding: str = "floor") -> Value:
    """round(a / 2**shift), in any rounding of the operator set, for a shift from 0 to 62."""
    return node("shift_right", a, shift, rounding=rounding)


def bounded(index: Operand, bound: int) -> Value:
    """`index` itself, and the fault gather_out_of_range unless 0 <= index < bound."""
    return node("bounded", index, bound=bound)


def bit_length(x: Operand) -> Value:
    return node("bit_length", x)


def relu(x: Operand) -> Value:
    return node("relu", x)


def exp(x: Operand) -> Value:
    return node("exp", x)


def ln(x: Operand) -> Value:
    return node("ln", x)


def reciprocal(x: Operand) -> Value:
    return node("reciprocal", x)


def rsqrt(x: Operand) -> Value:
    return node("rsqrt", x)


def silu(x: Operand) -> Value:
    return node("silu", x)


# A function written above only adds types.
for _row in NODES.values():
    if _row.usage.startswith(f"expr.{_row.name}(") and _row.name not in __all__:
        globals()[_row.name] = function_for(_row)
        __all__ += [_row.name]
