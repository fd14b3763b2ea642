"""The real functions behind tessera.ops.tables.

Each gives its value as an exact fraction plus a rest in mpmath's working precision, or None for
the rest where it has no value. Far out, a sigmoid is 1 less a rest that no fixed precision could
hold beside the 1, and that rest still decides which way the entry rounds.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

from tessera._native import Refusal

Parts = tuple[Fraction, Any]
Split = Callable[[Any, Fraction], Parts]

MAX_ORDER = 100
_ZERO = Fraction(0)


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


sigmoid = _symmetric_cdf(lambda mp, x: 1 / (1 + mp.exp(x)))
normal_cdf = _symmetric_cdf(lambda mp, x: mp.erfc(x / mp.sqrt(2)) / 2)
laplace_cdf = _symmetric_cdf(lambda mp, x: mp.exp(-x) / 2)


def tanh(mp: Any, x: Fraction) -> Parts:
    if abs(x) < 1:
        return _ZERO, mp.tanh(real(mp, x))
    known, rest = sigmoid(mp, 2 * x)
    return 2 * known - 1, 2 * rest


def gelu(mp: Any, x: Fraction) -> Parts:
    known, rest = normal_cdf(mp, x)
    return x * known, real(mp, x) * rest


def exp(mp: Any, x: Fraction) -> Parts:
    return (_ZERO, mp.exp(real(mp, x))) if x else (Fraction(1), mp.zero)


def _at_pole(x: Fraction) -> bool:
    return x <= 0 and x.denominator == 1


def lgamma(mp: Any, x: Fraction) -> Parts:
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


NAMED: dict[str, Split] = {
    "sigmoid": sigmoid,
    "tanh": tanh,
    "gelu": gelu,
    "exp": exp,
    "normal_cdf": normal_cdf,
    "laplace_cdf": laplace_cdf,
    "lgamma": lgamma,
    "digamma": polygamma,
    "polygamma": polygamma,
}
