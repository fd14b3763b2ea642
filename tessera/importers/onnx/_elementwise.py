"""Elementwise operators. Each has up to three forms, tried in this order.

1. On arrays. It folds constants, and maps the list of a function of one quantised tensor.
2. On integer tensors.
3. On float tensors in fixed point, or where that has failed as `Floating`.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers import Imprecise, Unsupported, floating, nonlinear, ordering, reals
from tessera._layers.movement import reshaped
from tessera._layers.softmax import floating_exp
from tessera._layers.values import (
    RANGES,
    Floating,
    Ints,
    Listed,
    each,
    folded,
    folded_shape,
    is_integer,
    result_shape,
    span_of,
)
from tessera.importers.onnx import _integers
from tessera.importers.onnx._rules import MICROSOFT, RULES, OnnxCall, axis_in, rule

Form = Callable[..., Any]  # of the step and the operands
_BOOL = (0, 1)
_MAX_RARE = 1 << 17  # values of a function that mpmath computes
_FLOATING: dict[str, Form] = {  # of the graph and the operands
    "Add": floating.add,
    "Sub": floating.subtract,
    "Mul": floating.multiply,
    "Div": floating.divide,
    "Pow": floating.power,
    "Neg": floating.negated,
    "Abs": floating.magnitude,
    "Sqrt": floating.root,
    "Reciprocal": floating.reciprocal,
    "Where": floating.choose,
    "Min": lambda g, a, b: floating.extreme(g, "min", a, b),
    "Max": lambda g, a, b: floating.extreme(g, "max", a, b),
}


@dataclass(frozen=True)
class _Forms:
    arrays: Form
    integers: Form | None = None
    floats: Form | None = None
    linear: bool = False  # its fixed-point form is exact and free, so a list is no gain
    untabled: Form | None = None  # as `Floating`, of the graph and an operand too wide to list

    @property
    def note(self) -> str:
        takes_any = self.floats or self.untabled
        takes = "floats" if takes_any else "floats as a table of one quantised tensor"
        return f"integers; {takes}" if self.integers else takes


def _data(op: OnnxCall, operands: list[Any]) -> Any:
    """The operand whose type the result has."""
    return operands[-1 if op.node.kind == "Where" else 0]


def _on_arrays(op: OnnxCall, forms: _Forms, arrays: list[Array]) -> Array:
    folded_shape(*arrays)
    wide = [array.astype(np.float64) if array.dtype.kind == "f" else array for array in arrays]
    result = np.asarray(forms.arrays(op, *wide))
    typed: Array = result if result.dtype == bool else result.astype(_data(op, arrays).dtype)
    return typed


def _as_one_list(operands: list[Any]) -> tuple[Listed, list[Array]] | None:
    """The operands' values, if each is a single number or a function of the same tensor."""
    shape, shared, arrays = result_shape(*(x.shape for x in operands)), None, []
    for operand in operands:
        if isinstance(operand, np.ndarray) and operand.size == 1:
            arrays.append(operand.reshape(()))
            continue
        table = reals.listed(operand)
        if table is None or table.shape != shape or (shared and shared.index is not table.index):
            return None
        shared = table
        arrays.append(table.values)
    return (shared, arrays) if shared else None


def _stays_listed(operands: list[Any]) -> bool:
    """Whether they are one table and numbers, which is exact whatever their range."""
    return any(isinstance(x, Listed) for x in operands) and _as_one_list(operands) is not None


def _apply(op: OnnxCall, forms: _Forms, *values: Any) -> Any:
    operands = [folded(value) for value in values]
    if all(isinstance(operand, np.ndarray) for operand in operands):
        return _on_arrays(op, forms, operands)
    for operand in operands:
        if isinstance(operand, np.ndarray) and operand.dtype.name not in (*RANGES, "float32"):
            raise Unsupported(f"it computes in {operand.dtype}")
    if is_integer(_data(op, operands)):
        if forms.integers is None:
            raise Unsupported("it has no lowering for integers")
        return forms.integers(op, *operands)
    if op.is_floating and (wide := _FLOATING.get(op.node.kind)) and not _stays_listed(operands):
        return wide(op.g, *operands)
    tensors = [operand for operand in operands if not isinstance(operand, np.ndarray)]
    free = forms.linear and len(tensors) == 1 and not isinstance(tensors[0], Listed)
    if not free and (found := _as_one_list(operands)):
        table, result = found[0], _on_arrays(op, forms, found[1])
        return table.lookup(op.g, result) if result.dtype == bool else replace(table, values=result)
    if forms.floats is None and len(operands) == 1:
        by_channel = reals.listed_by_channel(op.g, operands[0])
        if by_channel:
            return replace(by_channel, values=_on_arrays(op, forms, [by_channel.values]))
    if forms.floats:
        return forms.floats(op, *operands)
    if forms.untabled and op.is_floating:
        return forms.untabled(op.g, *operands)
    refusal = Imprecise if forms.untabled else Unsupported
    raise refusal("it computes in float32, and not from one quantised tensor")


def _number(value: float) -> Array:
    return np.array(value, np.float32)


def _trunc_divide(_: OnnxCall, a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(_: OnnxCall, a: Array, b: Array) -> Any:
    if a.dtype.kind != "f" and b.dtype.kind != "f" and b.min(initial=0) >= 0:
        return np.power(a, b)
    result = FLOAT64.power(a.astype(np.float64), b.astype(np.float64))
    if a.dtype.kind == "f":
        return result
    whole = np.rint(result)  # an integer result is truncated, so 728.99... must first become 729
    return np.where(np.abs(result - whole) <= np.abs(whole) * 2.0**-44, whole, result)


def _compared(kind: str, swap: bool = False, negate: bool = False) -> _Forms:
    def integers(op: OnnxCall, a: Any, b: Any) -> Ints:
        g = op.g
        result = each(g, getattr(g, kind), *((b, a) if swap else (a, b)), span=_BOOL)
        return each(g, g.equal, result, 0, span=_BOOL) if negate else result

    def floats(op: OnnxCall, a: Any, b: Any) -> Ints:
        tested = [1 if swap else -1] if kind == "less" else [-1, 1]
        return integers(op, ordering.difference(op.g, a, b, tested), np.zeros((), np.int8))

    def arrays(_: OnnxCall, a: Array, b: Array) -> Any:
        result = getattr(np, kind)(*((b, a) if swap else (a, b)))
        return np.logical_not(result) if negate else result

    return _Forms(arrays, integers, floats)


def _arithmetic(kind: str, arrays: Any, floats: Form, linear: bool = True) -> _Forms:
    return _Forms(
        lambda _, a, b: arrays(a, b),
        lambda op, a, b: _integers.arithmetic(op.g, kind, a, b),
        lambda op, a, b: floats(op.g, a, b),
        linear,
    )


def _bitwise(kind: str) -> _Forms:
    function = getattr(np, f"bitwise_{kind}")
    return _Forms(lambda _, a, b: function(a, b), lambda op, *x: _integers.bitwise(op.g, kind, *x))


def _select(op: OnnxCall, condition: Any, a: Any, b: Any) -> Ints:
    span = min(span_of(a)[0], span_of(b)[0]), max(span_of(a)[1], span_of(b)[1])
    return each(op.g, op.g.select, condition, a, b, dtype=a.dtype, span=span)


def _abs(op: OnnxCall, x: Ints) -> Ints:
    size = each(op.g, op.g.abs, x, span=(0, _integers.reach_of(x)))
    return _integers.typed(op.g, size, x.dtype)


def _sign(op: OnnxCall, x: Ints) -> Ints:
    least = -1 if x.span[0] < 0 else 0
    return x.like(op.g.clamp(x.tensor, -1, 1, dtype=x.dtype), (least, 1))


def _smooth(function: Callable[[OnnxCall, Array], Array]) -> _Forms:
    """A function between -1 and 1 that is flat beyond 16."""
    return _Forms(function, None, lambda op, x: nonlinear.curve(op.g, x, lambda v: function(op, v)))


def _gated(gate: _Forms) -> _Forms:
    """x times a function of x."""
    return _Forms(
        lambda op, x: x * gate.arrays(op, x),
        None,
        lambda op, x: reals.multiply(op.g, x, _apply(op, gate, x)),
    )


def _ramp(slope: float) -> _Forms:
    def floats(op: OnnxCall, x: Any) -> Any:
        line = reals.scaled(op.g, x, op.attr("alpha", slope))
        return reals.clip(op.g, reals.add(op.g, line, _number(op.attr("beta", 0.5))), 0, 1)

    return _Forms(
        lambda op, x: np.clip(x * op.attr("alpha", slope) + op.attr("beta", 0.5), 0, 1),
        None,
        floats,
    )


def _leaky(op: OnnxCall, x: Any, slope: Any) -> Any:
    below = reals.multiply(op.g, reals.clip(op.g, x, -math.inf, 0), slope)
    return reals.add(op.g, reals.clip(op.g, x, 0, math.inf), below)


def _of(function: Callable[[Array], Any]) -> _Forms:
    return _Forms(lambda _, x: function(x))


def _exponential(settings: Callable[[OnnxCall], tuple[float, float, float]]) -> _Forms:
    """`gain * x` above 0, and `gain * depth * (exp(x / width) - 1)` below."""

    def arrays(op: OnnxCall, x: Array) -> Array:
        gain, depth, width = settings(op)
        return np.where(x > 0, gain * x, gain * depth * (FLOAT64.exp(x / width) - 1))

    def floats(op: OnnxCall, x: Any) -> Any:
        g, (gain, depth, width) = op.g, settings(op)
        below = nonlinear.curve(
            g, reals.scaled(g, x, 1 / width), lambda v: FLOAT64.exp(v) - 1, high=0
        )
        total = reals.add(g, reals.clip(g, x, 0, math.inf), reals.scaled(g, below, depth))
        return reals.scaled(g, total, gain)

    return _Forms(arrays, None, floats)


def _softplus(op: OnnxCall, x: Any) -> Any:
    bump = nonlinear.curve(op.g, op.as_kind("Neg", op.as_kind("Abs", x)), FLOAT64.softplus, high=0)
    return reals.add(op.g, reals.clip(op.g, x, 0, math.inf), bump)


def _rare(name: str, x: Array) -> Array:
    if x.size > _MAX_RARE:
        raise Unsupported(f"it computes in float32, on {x.size:,} values")
    return FLOAT64.rare(name, x)


_RARE = ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
_SELU = 1.67326319217681884765625, 1.05070102214813232421875
_FIRST_SELU = float(np.float32(1.6732)), float(np.float32(1.0507))  # before operator set 6


def _selu(op: OnnxCall) -> tuple[float, float, float]:
    alpha, gamma = _SELU if op.opset >= 6 else _FIRST_SELU
    return op.attr("gamma", gamma), op.attr("alpha", alpha), 1


def _normal_cdf(op: OnnxCall, x: Array) -> Array:
    return FLOAT64.normal_cdf(x, op.choice("approximate", "none", "tanh") == "tanh")


def _is_left(op: OnnxCall) -> bool:
    return bool(op.choice("direction", "RIGHT", "LEFT") == "LEFT")


_GELU = _gated(_smooth(_normal_cdf))
_FORMS: dict[str, _Forms] = {
    "Add": _arithmetic("add", np.add, reals.add),
    "Sub": _arithmetic("sub", np.subtract, reals.subtract),
    "Mul": _arithmetic("mul", np.multiply, reals.multiply),
    "Min": _arithmetic("min", np.minimum, functools.partial(nonlinear.extreme, "min"), False),
    "Max": _arithmetic("max", np.maximum, functools.partial(nonlinear.extreme, "max"), False),
    "Div": _Forms(
        _trunc_divide,
        lambda op, a, b: _integers.divide(op.g, a, b),
        lambda op, a, b: nonlinear.divide(op.g, a, b),
    ),
    "Mod": _Forms(
        lambda op, a, b: np.fmod(a, b) if op.attr("fmod") else np.mod(a, b),
        lambda op, a, b: _integers.remainder(op.g, a, b, "trunc" if op.attr("fmod") else "floor"),
    ),
    "Pow": _Forms(
        _power,
        lambda op, a, b: _integers.power(op.g, a, op.static(1, "exponent")),
        lambda op, a, b: nonlinear.power(op.g, a, b),
    ),
    "Neg": _Forms(
        lambda _, x: -x,
        lambda op, x: _integers.arithmetic(op.g, "sub", np.zeros((), x.dtype), x),
        lambda op, x: reals.scaled(op.g, x, -1),
        linear=True,
    ),
    "Abs": _Forms(lambda _, x: np.abs(x), _abs, lambda op, x: nonlinear.magnitude(op.g, x)),
    "Sign": _Forms(lambda _, x: np.sign(x), _sign),
    "Where": _Forms(lambda _, *x: np.where(*x), _select, lambda op, *x: nonlinear.choose(op.g, *x)),
    "Equal": _compared("equal"),
    "Less": _compared("less"),
    "Greater": _compared("less", swap=True),
    "LessOrEqual": _compared("less", swap=True, negate=True),
    "GreaterOrEqual": _compared("less", negate=True),
    "Sqrt": _Forms(lambda _, x: np.sqrt(x), None, lambda op, x: nonlinear.root(op.g, x)),
    "Reciprocal": _Forms(
        lambda _, x: 1 / x, None, lambda op, x: nonlinear.divide(op.g, _number(1), x)
    ),
    "Sigmoid": _smooth(lambda _, x: FLOAT64.sigmoid(x)),
    "Tanh": _smooth(lambda _, x: FLOAT64.tanh(x)),
    "Erf": _smooth(lambda _, x: FLOAT64.erf(x)),
    "HardSigmoid": _ramp(0.2),
    "HardSwish": _gated(_ramp(1 / 6)),
    "Gelu": _GELU,
    MICROSOFT + "Gelu": _GELU,
    "Mish": _gated(_smooth(lambda _, x: FLOAT64.tanh(FLOAT64.softplus(x)))),
    "PRelu": _Forms(lambda _, x, slope: np.where(x < 0, x * slope, x), None, _leaky),
    "Elu": _exponential(lambda op: (1, op.attr("alpha", 1.0), 1)),
    "Celu": _exponential(lambda op: (1, op.attr("alpha", 1.0), op.attr("alpha", 1.0))),
    "Selu": _exponential(_selu),
    "Softplus": _Forms(lambda _, x: FLOAT64.softplus(x), None, _softplus),
    "ThresholdedRelu": _Forms(lambda op, x: np.where(x > op.attr("alpha", 1.0), x, 0.0)),
    "Softsign": _of(lambda x: x / (1 + np.abs(x))),
    "Exp": replace(_of(FLOAT64.exp), untabled=floating_exp),
    "Log": _of(FLOAT64.log),
    "Floor": _of(np.floor),
    "Ceil": _of(np.ceil),
    "Round": _of(np.rint),
    **{kind: _of(functools.partial(_rare, kind.lower())) for kind in _RARE},
}
_LOGIC: dict[str, _Forms] = {
    **{
        prefix + kind: _bitwise(kind.lower())
        for kind in ("And", "Or", "Xor")
        for prefix in ("", "Bitwise")
    },
    "Not": _Forms(lambda _, x: ~x, lambda op, x: each(op.g, op.g.equal, x, 0, span=_BOOL)),
    "BitwiseNot": _Forms(
        lambda _, x: ~x, lambda op, x: _integers.bitwise(op.g, "xor", x, ~np.zeros((), x.dtype))
    ),
    "BitShift": _Forms(
        lambda op, a, b: a << b if _is_left(op) else a >> b,
        lambda op, a, b: _integers.shift(op.g, a, b, _is_left(op)),
    ),
}
ELEMENTWISE = frozenset(_FORMS | _LOGIC)


def _operands(op: OnnxCall) -> list[Any]:
    """Before operator set 7 the second operand may line up at an axis, and not at the end."""
    values = list(op.values)
    if op.opset >= 7 or len(values) != 2:
        return values
    (a, b), axis = values, op.attr("axis") if op.attr("broadcast") else None
    if op.node.kind == "PRelu" and b.shape == a.shape[1:2]:  # a slope for each channel
        axis = 1
    if axis is None or math.prod(b.shape) == 1:
        return values
    later = len(a.shape) - axis_in(axis, len(a.shape)) - len(b.shape)
    return [a, reshaped(op.g, b, [*b.shape, *[1] * later])]


def _lower(op: OnnxCall) -> Any:
    forms = _FORMS.get(op.node.kind) or _LOGIC[op.node.kind]
    if op.node.kind in ("Min", "Max"):
        return functools.reduce(lambda a, b: _apply(op, forms, a, b), op.values)
    if op.node.kind == "Div" and isinstance(folded(op.value(1)), np.ndarray):
        forms = replace(forms, linear=True)
    operands = _operands(op)
    result = _apply(op, forms, *operands)
    if op.node.kind == "Pow":  # one exponent may have more axes than its base
        return reshaped(op.g, result, result_shape(*(x.shape for x in operands)))
    return result


for _kind, _forms in (_FORMS | _LOGIC).items():
    rule(_kind, note="integers" if _kind in _LOGIC else _forms.note)(_lower)


@rule("Sum", "Mean", note="floats")
def _sum(op: OnnxCall) -> Any:
    total = functools.reduce(lambda a, b: op.as_kind("Add", a, b), op.values)
    return op.as_kind("Div", total, _number(len(op.values))) if op.node.kind == "Mean" else total


@rule("LeakyRelu", note="floats")
def _leaky_relu(op: OnnxCall) -> Any:
    return op.as_kind("PRelu", op.value(), _number(op.attr("alpha", 0.01)))


@rule("Swish", MICROSOFT + "QuickGelu", note="floats")
def _swish(op: OnnxCall) -> Any:
    alpha = _number(op.attr("alpha", 1.0 if op.node.kind == "Swish" else 1.702))
    return op.as_kind(
        "Mul", op.value(), op.as_kind("Sigmoid", op.as_kind("Mul", op.value(), alpha))
    )


@rule(MICROSOFT + "FastGelu", MICROSOFT + "BiasGelu", note="floats")
def _biased_gelu(op: OnnxCall) -> Any:
    x = op.as_kind("Add", *op.values) if op.has(1) else op.value()
    is_fast = op.node.kind == MICROSOFT + "FastGelu"
    return op.as_kind("Gelu", x, approximate="tanh" if is_fast else "none")


@rule("Relu", "Clip", note="integers; floats, folded into the next quantiser's clamp")
def _clip(op: OnnxCall) -> Any:
    x = folded(op.value())
    if is_integer(x) or isinstance(x, np.ndarray):
        low = np.zeros((), x.dtype) if op.node.kind == "Relu" else op.attr("min")
        for kind, index, end in (("Max", 1, low), ("Min", 2, op.attr("max"))):
            if op.has(index) or end is not None:
                x = op.as_kind(
                    kind, x, op.value(index) if op.has(index) else np.array(end, x.dtype)
                )
        return x
    low = 0
    if op.node.kind == "Clip":
        (low,) = op.numbers("min", 1) or [-math.inf]
    (high,) = op.numbers("max", 2) or [math.inf]
    if isinstance(x, Listed):
        return replace(x, values=np.minimum(np.maximum(x.values, low), high))
    clip = floating.clip if isinstance(x, Floating) else reals.clip
    return clip(op.g, x, low if low > -3e38 else -math.inf, high if high < 3e38 else math.inf)


# With those that are made of the forms above, as Sum and Clip are.
BY_ELEMENT = tuple(kind for kind, it in RULES.items() if it.lower.__module__ == __name__)
