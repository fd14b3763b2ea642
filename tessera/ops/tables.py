"""Correctly rounded integer tables of real functions, the same on every host."""

import math
import operator
import threading
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from tessera import _functions
from tessera._arrays import Array, dtype_range
from tessera._extras import require
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera._threads import new_lock
from tessera.ops import _opset

__all__ = ["FUNCTIONS", "tabulate"]

FUNCTIONS = tuple(_functions.SPLITS)

_HALF = Fraction(1, 2)
_ROUNDERS: dict[str, Callable[[Fraction], int]] = {
    "floor": math.floor,
    "half_up": lambda value: math.floor(value + _HALF),
    "half_away": lambda value: math.trunc(value + (_HALF if value > 0 else -_HALF)),
    "half_even": round,
    "trunc": math.trunc,
}
_PRECISIONS = (64, 128, 256, 512, 1024, 2048, 4096)  # bits
_MAX_ENTRIES = 2**24
_FAR = Fraction(2**80)  # past every type, whatever the zero point

Scale = int | float | str | Fraction


class _GlobalContext:
    """A caller's function computes in mpmath's one global context, so threads take turns."""

    def __init__(self) -> None:
        self._lock = new_lock(self, threading.RLock)


_GLOBAL_CONTEXT = _GlobalContext()


def _exact(value: Any, what: str) -> Fraction:
    try:
        result = Fraction(value.item() if isinstance(value, np.generic) else value)
    except (TypeError, ValueError, ArithmeticError):
        result = Fraction(0)
    if result <= 0:
        raise Refusal("invalid_argument", f"{what} must be a positive finite number, not {value!r}")
    return result


def _whole(value: Any, what: str) -> int:
    if not hasattr(value, "__index__") or abs(operator.index(value)) > 2**63:
        raise Refusal("invalid_argument", f"{what} must be a 64-bit integer, not {value!r}")
    return operator.index(value)


def _ends(clamp: Any) -> list[int]:
    ends = [_whole(end, "clamp") for end in clamp] if np.iterable(clamp) else []
    if len(ends) != 2 or ends[0] > ends[1]:
        raise Refusal("invalid_argument", f"clamp is (low, high), not {clamp!r}")
    return ends


def _fraction(mp: Any, rest: Any, known: Fraction) -> Fraction:
    """`rest` exactly, unless beside `known` it is so large or small that only its sign counts."""
    if not rest:
        return Fraction(0)
    sign = 1 if rest > 0 else -1
    tiny = known.denominator.bit_length() + 2
    if mp.mag(rest) > known.numerator.bit_length() + _FAR.numerator.bit_length() + 2:
        return sign * (_FAR + abs(known))
    if mp.mag(rest) < -tiny - 2 * _PRECISIONS[-1]:
        return Fraction(sign, 2**tiny)
    mantissa, exponent = abs(rest).man_exp
    return sign * int(mantissa) * Fraction(2) ** int(exponent)


def _rounded(
    mp: Any,
    split: _functions.Split,
    x: Fraction,
    y_scale: Fraction,
    rounder: Callable[[Fraction], int],
) -> int | None:
    """Raises the precision until the rounding is beyond doubt. None where undefined."""
    earlier, coarse = None, 0
    for precision in _PRECISIONS:
        with mp.workprec(precision):
            known, rest = split(mp, x)
            if rest is None:
                return None
            known /= y_scale
            value = _fraction(mp, rest / _functions.real(mp, y_scale), known)
        if earlier is not None and value:  # a 0 may be all that cancellation has left
            # The coarser result is out by about this much, and this one by far less.
            doubt = abs(value - earlier) + abs(value) / 2**coarse
            low, high = (rounder(min(max(known + value + d, -_FAR), _FAR)) for d in (-doubt, doubt))
            if low == high or min(abs(low), abs(high)) > _FAR // 2:
                return low
        earlier, coarse = value, precision
    boundary = Fraction(round(2 * (known + value)), 2)
    on_it = value != 0 and abs(known + value - boundary) * 2 ** _PRECISIONS[-2] < 1
    return rounder(boundary if on_it else known + value)


def _split_of(function: Any, order: int | None) -> tuple[Any, _functions.Split]:
    mpmath = require("mpmath", "tables")
    needs_order, has_order = function == "polygamma", order is not None
    if needs_order != has_order:
        raise Refusal("invalid_argument", '"polygamma" needs an order, and nothing else has one')
    if callable(function):
        return mpmath.mp, partial(_functions.custom, function)
    if function not in FUNCTIONS:
        message = f"{function!r} is neither an mpmath function nor one of {', '.join(FUNCTIONS)}"
        raise Refusal("invalid_argument", message)
    if order is None:
        return mpmath.MPContext(), _functions.SPLITS[function]
    if not 0 <= _whole(order, "order") <= _functions.MAX_ORDER:
        raise Refusal("invalid_argument", f"order is from 0 to {_functions.MAX_ORDER}, not {order}")
    return mpmath.MPContext(), partial(_functions.polygamma, order=int(order))


@in_default_float_mode
def tabulate(
    function: str | Callable[[Any], Any],
    first: int,
    last: int,
    *,
    x_scale: Scale = 1,
    x_zero: int = 0,
    y_scale: Scale = 1,
    y_zero: int = 0,
    rounding: str = "half_even",
    dtype: Any = "int32",
    clamp: tuple[int, int] | None = None,
    order: int | None = None,
    undefined: int | None = None,
) -> Array:
    """`round(function((q - x_zero) * x_scale) / y_scale) + y_zero` for q from `first` to `last`.

    function: one of FUNCTIONS, or any function from an mpmath number to one.
    x_scale, y_scale: taken exactly, so "1/10" is a tenth and 0.1 is the nearest double.
    clamp: saturate to these bounds. Without them, an entry that leaves `dtype` is refused.
    order: of "polygamma".
    undefined: the entry at a pole, or where the value is not real. Without it, those are refused.
    """
    mp, split = _split_of(function, order)
    first, last = _whole(first, "first"), _whole(last, "last")
    x_zero, y_zero = _whole(x_zero, "x_zero"), _whole(y_zero, "y_zero")
    x_step, y_step = _exact(x_scale, "x_scale"), _exact(y_scale, "y_scale")
    if not 0 <= last - first < _MAX_ENTRIES:
        message = f"a table has 1 to {_MAX_ENTRIES:,} entries, not those from {first} to {last}"
        raise Refusal("invalid_argument", message)
    if rounding not in _ROUNDERS:
        raise Refusal("invalid_argument", f"rounding is {', '.join(_ROUNDERS)}, not {rounding!r}")
    low, high = (-int(_FAR), int(_FAR)) if clamp is None else _ends(clamp)
    stored = _opset.dtype_name(dtype) or "int64"
    least, most = dtype_range(stored)
    entries = np.empty(last - first + 1, stored)
    for q in range(first, last + 1):
        x = (q - x_zero) * x_step
        with _GLOBAL_CONTEXT._lock:
            entry = _rounded(mp, split, x, y_step, _ROUNDERS[rounding])
        if entry is None and undefined is None:
            message = f"the function has no real value at q = {q}, which is x = {x}"
            raise Refusal("operand_range", f"{message}; leave it out, or give undefined=")
        if entry is None:
            entry = _whole(undefined, "undefined")
        else:
            entry = min(max(entry + y_zero, low), high)
        if not least <= entry <= most:
            message = f"the entry at q = {q} is past {stored}; give clamp=, or a wider dtype"
            raise Refusal("dtype_overflow", message)
        entries[q - first] = entry
    return entries
