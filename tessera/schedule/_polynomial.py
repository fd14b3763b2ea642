"""Expressions as sums of products, so that two ways of writing one value compare equal."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from tessera.schedule._index import Expression, Index

MAX_MONOMIALS = 64
MAX_SHIFT = 63
QUOTIENT = "="  # starts the name of one, and no variable's
Polynomial: TypeAlias = dict[tuple[str, ...], int]  # the coefficient of each product of names


def plus(left: Polynomial, right: Polynomial, sign: int) -> Polynomial:
    total = {it: left.get(it, 0) + sign * right.get(it, 0) for it in left | right}
    return {names: factor for names, factor in total.items() if factor}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Counter[tuple[str, ...]] = Counter()
    for (these, a), (those, b) in itertools.product(left.items(), right.items()):
        total[tuple(sorted(these + those))] += a * b
    return {names: factor for names, factor in total.items() if factor}


def polynomial(
    value: Expression, meanings: Mapping[str, Polynomial] | None = None
) -> Polynomial | None:
    """None if the value is no small polynomial. With `meanings`, they stand in for those names, and
    a quotient counts as a name of its own."""
    if isinstance(value, int):
        return {(): value} if value else {}
    if not value._operands:
        return (meanings or {}).get(value._sign, {(value._sign,): 1})
    left, right = (polynomial(it, meanings) for it in value._operands)
    if meanings is not None and left is not None and quotient(value)[1] > 1:
        return {(f"{QUOTIENT}{value}",): 1}
    if left is None or right is None or value._sign not in ("+", "-", "*"):
        return None
    sign = -1 if value._sign == "-" else 1
    result = _product(left, right) if value._sign == "*" else plus(left, right, sign)
    return result if len(result) <= MAX_MONOMIALS else None


def constant(value: Expression) -> int | None:
    terms = polynomial(value)
    return None if terms is None or any(terms) else terms.get((), 0)


def quotient(value: Expression) -> tuple[Expression, int]:
    """The value as a dividend and a positive divisor, which may be 1."""
    if isinstance(value, Index) and value._sign in ("//", ">>"):
        dividend, by = value._operands[0], constant(value._operands[1])
        if by is not None and value._sign == "//" and by > 0:
            return dividend, by
        if by is not None and value._sign == ">>" and 0 <= by < MAX_SHIFT:
            return dividend, 1 << by
    return value, 1
