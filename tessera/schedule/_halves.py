"""A flat loop that divides its variable by a trip, seen as two nested loops.

A persistent kernel may count all its steps in one loop, and find the step within a tile as
`n % steps`. That has no period that holds for every count, but each loop of the nest has.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tessera.schedule._index import Expression, Index
from tessera.schedule._model import ControlBlock, values_in, walk
from tessera.schedule._polynomial import constant, polynomial


class Halves(NamedTuple):
    """`variable` is slow * inner + fast, where `slow` counts to `outer` and `fast` to `inner`."""

    variable: str
    outer: Expression
    inner: Expression
    slow: str
    fast: str

    @property
    def whole(self) -> Index:
        return Index("+", Index("*", Index(self.slow), self.inner), Index(self.fast))

    def _divides(self, value: Expression, sign: str, ahead: int = 0) -> bool:
        """Whether the value is `variable + ahead`, that sign, and `inner`."""
        if not isinstance(value, Index) or value._sign != sign:
            return False
        dividend = Index("+", Index(self.variable), ahead)
        wanted = [polynomial(dividend), polynomial(self.inner)]
        return [polynomial(it) for it in value._operands] == wanted

    def put_in(self, value: Expression) -> Expression:
        """The same value, of `slow` and `fast`."""
        if isinstance(value, int):
            return value
        if not value._operands:
            return self.whole if value._sign == self.variable else value
        if self._divides(value, "%"):
            return Index(self.fast)
        if self._divides(value, "//"):
            return Index(self.slow)
        left, right = value._operands
        if value._sign in ("==", "!=") and constant(right) == 0 and self._divides(left, "%", 1):
            return Index(value._sign, Index("+", Index(self.fast), 1), self.inner)
        return Index(value._sign, self.put_in(left), self.put_in(right))


def _divisors(value: Expression | None, variable: str) -> Iterator[Expression]:
    """Of the variable, with or without an offset."""
    if not isinstance(value, Index):
        return
    if value._sign in ("%", "//"):
        dividend, divisor = value._operands
        if (polynomial(dividend) or {}).keys() - {()} == {(variable,)}:
            yield divisor
    for operand in value._operands:
        yield from _divisors(operand, variable)


def _cofactor(product: Expression, factor: Expression) -> Expression | None:
    """None unless each is one positive term, and the factor has a name and divides the product."""
    whole, part = polynomial(product) or {}, polynomial(factor) or {}
    if len(whole) != 1 or len(part) != 1:
        return None
    (names, times), (own, by) = whole.popitem(), part.popitem()
    if not own or min(times, by) < 1 or times % by or not Counter(own) <= Counter(names):
        return None
    rest: Expression = times // by
    for name in (Counter(names) - Counter(own)).elements():
        rest = Index("*", rest, Index(name))
    return rest


def halves_of(loop: ControlBlock) -> Halves | None:
    """For a loop whose count has no names but trips."""
    name = str(loop.variable)
    values = (it for node, _ in walk(loop.body) for it in values_in(node))
    for inner in (it for value in values for it in _divisors(value, name)):
        if (outer := _cofactor(loop.count, inner)) is not None:
            return Halves(name, outer, inner, f"{name} // ({inner})", f"{name} % ({inner})")
    return None
