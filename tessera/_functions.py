"""Real functions whose bits are the same on every host, since none comes from its libm.

IEEE 754 fixes the four operations and the square root, so numpy does those. The rest is written
over three arithmetics, which differ only where their results must:

    FLOAT64   series in those operations alone, good to 1e-13, for tables of 10^5 entries
    FLOAT32   mpmath's values rounded to float32, as from a perfect libm
    SPLITS    any precision, for tables that are correctly rounded
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._native import Refusal

# A value as an exact fraction plus a rest in mpmath's working precision, or None for the rest where
# there is no value. Far out, a sigmoid is 1 less a rest that no fixed precision could hold beside
# the 1, and that rest still decides which way a table's entry rounds.
Parts = tuple[Fraction, Any]
Split = Callable[[Any, Fraction], Parts]

MAX_ORDER = 100  # of a polygamma
_ZERO = Fraction(0)
_LN2 = 0.6931471805599453
_HUGE = 2.0**128  # stands in for infinity: past every float32, and harmless to mpmath

# mpmath changes a context's precision while it computes, so no two threads share one.
_THREAD = threading.local()


def _context(bits: int) -> Any:
    contexts = vars(_THREAD)
    if (key := f"bits_{bits}") not in contexts:
        contexts[key] = require("mpmath", "tables").MPContext()
        contexts[key].prec = bits
    return contexts[key]


def _by_mpmath(name: str, bits: int, *arrays: Array) -> Array:
    """mpmath's function `name` of each element, as float64; NaN where that is not real."""
    context = _context(bits)
    function = getattr(context, name)

    def one(arguments: tuple[float, ...]) -> float:
        if any(map(math.isnan, arguments)):
            return math.nan
        try:
            result = function(*arguments)
        except ZeroDivisionError:
            return math.inf
        return float(result) if isinstance(result, context.mpf) else math.nan

    spread = np.broadcast_arrays(*arrays)
    rows = zip(*(array.ravel().tolist() for array in spread), strict=True)
    return np.array([one(row) for row in rows], np.float64).reshape(spread[0].shape)


def _logistic(x: Any, exp: Callable[[Any], Any], one: Any) -> Any:
    return one / (one + exp(-x))


class _Arithmetic(ABC):
    """A type of float with its elementary functions, and the functions that are made of those."""

    @abstractmethod
    def number(self, value: float) -> Any: ...
    @abstractmethod
    def exp(self, x: Array) -> Array: ...
    @abstractmethod
    def log(self, x: Array) -> Array: ...
    @abstractmethod
    def tanh(self, x: Array) -> Array: ...

    def sigmoid(self, x: Array) -> Array:
        return np.asarray(_logistic(x, self.exp, self.number(1)))

    def softplus(self, x: Array) -> Array:
        bump = self.log(self.number(1) + self.exp(-np.abs(x)))
        return np.asarray(np.maximum(x, self.number(0)) + bump)

    def cubic_tanh(self, x: Array) -> Array:
        """What the approximate GELU has in place of erf(x / sqrt 2)."""
        gain, bend = self.number(math.sqrt(2 / math.pi)), self.number(0.044715)
        return self.tanh(gain * (x + bend * x * x * x))


class _Float64(_Arithmetic):
    def number(self, value: float) -> float:
        return value

    def exp(self, x: Array) -> Array:
        x = np.clip(x, -800.0, 800.0)
        doublings = np.rint(np.nan_to_num(x) / _LN2)
        rest, total = x - doublings * _LN2, np.ones_like(x)
        for n in range(14, 0, -1):
            total = 1 + total * rest / n
        return np.asarray(np.ldexp(total, doublings.astype(np.int32)))

    def log(self, x: Array) -> Array:
        fraction, exponent = np.frexp(x * math.sqrt(2))
        fraction = np.ldexp(x, 1 - exponent)  # in [1/sqrt 2, sqrt 2)
        ratio, total = (fraction - 1) / (fraction + 1), np.zeros_like(x)
        for n in range(23, 0, -2):
            total = 1 / n + total * ratio * ratio
        finite = 2 * ratio * total + (exponent - 1) * _LN2
        return np.select([x == 0, x == np.inf, x > 0], [-np.inf, np.inf, finite], np.nan)

    def erf(self, x: Array) -> Array:
        x = np.clip(x, -6.0, 6.0)
        term = total = x
        for n in range(3, 220, 2):  # every term has the sign of x, so nothing cancels
            term = term * 2 * x * x / n
            total = total + term
        return np.asarray(np.clip(total * self.exp(-x * x) * 2 / math.sqrt(math.pi), -1, 1))

    def tanh(self, x: Array) -> Array:
        return np.where(np.abs(x) < 1e-4, x, 2 * self.sigmoid(2 * x) - 1)

    def normal_cdf(self, x: Array, approximate: bool = False) -> Array:
        """What GELU multiplies x by."""
        curve = self.cubic_tanh(x) if approximate else self.erf(x / math.sqrt(2))
        return np.asarray((1 + curve) / 2)

    def power(self, x: Array, y: Array) -> Array:
        if y.size == 1 and y.item() in range(9):
            return np.asarray(math.prod([x] * int(y.item()), start=np.ones_like(x * y)))
        sign = np.where(x < 0, np.where(y == np.rint(y), 1 - 2 * np.abs(np.fmod(y, 2)), np.nan), 1)
        return np.where(y == 0, 1, sign * self.exp(y * self.log(np.abs(x))))

    def rare(self, name: str, x: Array) -> Array:
        """mpmath's function `name`, at some 20 microseconds an element. NaN from 1e39 on."""
        return _by_mpmath(name, 53, np.where(np.abs(x) < 1e39, x, np.nan))


class _Float32(_Arithmetic):
    def number(self, value: float) -> np.float32:
        return np.float32(value)

    def unrounded(self, name: str, *arrays: Any) -> Array:
        """mpmath's function `name`, as float64."""
        finite = (np.clip(np.asarray(array, np.float64), -_HUGE, _HUGE) for array in arrays)
        return _by_mpmath(name, 64, *finite)

    def named(self, name: str, *arrays: Array) -> Array:
        """mpmath's function `name`."""
        return self.unrounded(name, *arrays).astype(np.float32)

    def exp(self, x: Array) -> Array:
        return self.named("exp", x)

    def log(self, x: Array) -> Array:
        return self.named("log", x)

    def tanh(self, x: Array) -> Array:
        return self.named("tanh", x)


FLOAT64, FLOAT32 = _Float64(), _Float32()


def real(mp: Any, x: Fraction) -> Any:
    return mp.fdiv(x.numerator, x.denominator)


def _symmetric_cdf(tail: Callable[[Any, Any], Any]) -> Split:
    """`tail` is the mass beyond a positive x."""

    def split(mp: Any, x: Fraction) -> Parts:
        if x == 0:
            return Fraction(1, 2), mp.zero
        mass = tail(mp, real(mp, abs(x)))
        return (Fraction(1), -mass) if x > 0 else (_ZERO, mass)

    return split


_sigmoid = _symmetric_cdf(lambda mp, x: _logistic(-x, mp.exp, mp.one))
_normal_cdf = _symmetric_cdf(lambda mp, x: mp.erfc(x / mp.sqrt(2)) / 2)
_laplace_cdf = _symmetric_cdf(lambda mp, x: mp.exp(-x) / 2)


def _tanh(mp: Any, x: Fraction) -> Parts:
    if abs(x) < 1:
        return _ZERO, mp.tanh(real(mp, x))
    known, rest = _sigmoid(mp, 2 * x)
    return 2 * known - 1, 2 * rest


def _gelu(mp: Any, x: Fraction) -> Parts:
    known, rest = _normal_cdf(mp, x)
    return x * known, real(mp, x) * rest


def _exp(mp: Any, x: Fraction) -> Parts:
    return (_ZERO, mp.exp(real(mp, x))) if x else (Fraction(1), mp.zero)


def _at_pole(x: Fraction) -> bool:
    return x <= 0 and x.denominator == 1


def _lgamma(mp: Any, x: Fraction) -> Parts:
    """The logarithm of |gamma(x)|."""
    if _at_pole(x):
        return _ZERO, None
    if x > 0:
        return _ZERO, mp.loggamma(real(mp, x))
    sine = abs(mp.sinpi(real(mp, x - round(x))))
    return _ZERO, mp.log(mp.pi / sine) - mp.loggamma(real(mp, 1 - x))


@cache
def _cot_derivative(order: int) -> tuple[int, ...]:
    """The derivative of cot as a polynomial in cot, lowest power first: cot' = -1 - cot^2."""
    if order == 0:
        return 0, 1
    slope = [power * factor for power, factor in enumerate(_cot_derivative(order - 1))][1:]
    return tuple(-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True))


def polygamma(mp: Any, x: Fraction, order: int = 0) -> Parts:
    if _at_pole(x):
        return _ZERO, None
    if x > 0:
        return _ZERO, mp.psi(order, real(mp, x))
    # By reflection, since mpmath walks up from a negative x one step at a time.
    turn = real(mp, x - round(x))
    cot = mp.cospi(turn) / mp.sinpi(turn)
    poles = mp.pi ** (order + 1) * mp.fsum(
        factor * cot**power for power, factor in enumerate(_cot_derivative(order))
    )
    return _ZERO, (-1) ** order * mp.psi(order, real(mp, 1 - x)) - poles


def custom(function: Callable[[Any], Any], mp: Any, x: Fraction) -> Parts:
    try:
        value = function(real(mp, x))
    except (ValueError, ZeroDivisionError):  # how mpmath reports a pole
        return _ZERO, None
    except TypeError as error:
        message = f"the function cannot take an mpmath number ({error}); compute with mpmath"
        raise Refusal("invalid_argument", message) from error
    if isinstance(value, int | Fraction) or (isinstance(value, float) and value.is_integer()):
        return Fraction(value), mp.zero
    if not isinstance(value, mp.mpf | mp.mpc | mp.constant):
        kind = type(value).__name__
        message = f"the function gave a {kind} at x = {x}; compute with mpmath, not math or numpy"
        raise Refusal("invalid_argument", message)
    return _ZERO, +value.real if value.imag == 0 and mp.isfinite(value) else None


SPLITS: dict[str, Split] = {
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "gelu": _gelu,
    "exp": _exp,
    "normal_cdf": _normal_cdf,
    "laplace_cdf": _laplace_cdf,
    "lgamma": _lgamma,
    "digamma": polygamma,
    "polygamma": polygamma,
}
