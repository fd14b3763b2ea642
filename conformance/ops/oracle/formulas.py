"""OPEN-6: sizes as formulas, and what the loader can tell of two."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

Extents = Sequence[dict[str, Any]]


class Formula(NamedTuple):
    """floor((multiplier * product + offset) / divisor). The product lists its extents, rising."""

    multiplier: int
    offset: int
    divisor: int
    product: list[int]

    @property
    def is_lost(self) -> bool:
        return self.divisor == 0

    def unrounded(self, values: Sequence[int]) -> Fraction:
        product = math.prod(values[extent] for extent in self.product)
        return Fraction(self.multiplier * product + self.offset, self.divisor)

    def at(self, values: Sequence[int]) -> int:
        return math.floor(self.unrounded(values))

    def then(self, extents: Extents, offset: int = 0, divisor: int = 1) -> "Formula":
        """The reduced formula of floor((this + offset) / divisor)."""
        if self.is_lost or abs(offset) >= 2**31:
            return LOST
        a, b, c = self.multiplier, self.offset + offset * self.divisor, self.divisor * divisor
        a, b, c = (term // math.gcd(a, c) for term in (a, b, c))
        if max(a, abs(b), c) >= 2**31:
            return LOST
        result, inner = Formula(a, b, c, self.product), self.inner(extents)
        return result.written_out(extents) if inner and 1 in (a, inner.divisor) else result

    def inner(self, extents: Extents) -> "Formula | None":
        """That of its product, if that is one derived extent."""
        only = extents[self.product[0]] if len(self.product) == 1 else {}
        return formula_of(only) if "formula" in only else None

    def written_out(self, extents: Extents) -> "Formula":
        (a, b, c, (only,)) = self
        p, q, r, product = formula_of(extents[only])
        return Formula(a * p, a * q + b * r, c * r, product).then(extents)


LOST = Formula(0, 0, 0, [])


def formula_of(extent: dict[str, Any]) -> Formula:
    multiplier, offset, divisor = extent["formula"]
    return Formula(multiplier, offset, divisor, sorted(extent["of"]))


def total(terms: Sequence[Formula], extents: Extents) -> Formula:
    """Added from the left. Of each two, one must have no division, and no other product."""
    result = Formula(0, 0, 1, [])
    for term in terms:
        fitting = [
            (x, whole)
            for x, whole in ((result, term), (term, result))
            if whole.divisor == 1 and whole.product in ([], x.product)
        ]
        if not fitting:
            return LOST
        x, whole = fitting[0]
        a, b = x.multiplier + whole.multiplier * x.divisor, x.offset + whole.offset * x.divisor
        result = Formula(a, b, x.divisor, x.product).then(extents)
    return result


def never_exceeds(a: Formula, b: Formula, extents: Extents) -> bool:
    while a.product != b.product and a.inner(extents):
        a = a.written_out(extents)
    if a.is_lost or b.is_lost or a.product != b.product:
        return False
    ends = ([it[end] for it in extents] for end in ("least", "most"))
    return all(a.unrounded(values) <= b.unrounded(values) for values in ends)
