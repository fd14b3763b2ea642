"""Extents, and the sizes of axes that are made of them."""

import math
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Formula:
    """`(multiplier * product + offset) // divisor`, for the product of `extents` (EXTENT-6)."""

    multiplier: int
    extents: tuple["Extent", ...]
    offset: int
    divisor: int

    def of(self, product: int) -> int:
        return (self.multiplier * product + self.offset) // self.divisor


@dataclass(frozen=True)
class Extent:
    """A size that may differ from run to run, within `least` and `most`.

    With `total_of`, it is the sum of that extent over a session's runs, the present one included.
    With a `formula`, it is derived from other extents.
    """

    name: str
    least: int
    most: int
    total_of: str | None = None
    formula: Formula | None = None


class Size(int):
    """An open axis: `factor` times the product of `extents`. As an int it is the greatest size.

    Sizes multiply, divide, add and subtract as their formulas do, and derive the extents that this
    takes. A result that has no such form has no `extents`, and cannot be the size of an axis.
    """

    factor: int
    extents: tuple[Extent, ...]

    def __new__(cls, factor: int, extents: Iterable[Extent]) -> "Size":
        listed = tuple(sorted(extents, key=lambda it: it.name))
        size = super().__new__(cls, factor * math.prod(it.most for it in listed))
        size.factor, size.extents = factor, listed
        return size

    def at(self, values: Mapping[str, int]) -> int:
        """The size when the open extents and the totals have these values, by name."""
        return self.factor * _product_at(self.extents, values)

    @property
    def ends(self) -> tuple[int, int]:
        """Its least and its greatest value."""
        return _ends(self.factor, self.extents)

    def __add__(self, other: Any) -> Any:
        return _combine(_sum, int.__add__, self, other)

    def __sub__(self, other: Any) -> Any:
        return _combine(_difference, int.__sub__, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _combine(_difference, int.__sub__, other, self)

    def __mul__(self, other: Any) -> Any:
        return _combine(_product, int.__mul__, self, other)

    def __floordiv__(self, other: Any) -> Any:
        return _combine(_quotient, int.__floordiv__, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _combine(_quotient, int.__floordiv__, other, self)

    def __mod__(self, other: Any) -> Any:
        return _combine(_remainder, int.__mod__, self, other)

    def __rmod__(self, other: Any) -> Any:
        return _combine(_remainder, int.__mod__, other, self)

    def __neg__(self) -> Any:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.factor, self.extents)

    def __repr__(self) -> str:
        text = _product_text(self.factor, self.extents)
        is_one_formula = self.factor == 1 and _only_formula(self.extents)
        return text[1:-1] if is_one_formula and text.startswith("(") else text


def extents_in(size: int) -> tuple[Extent, ...]:
    """Each as often as it is in the product; none for a fixed size."""
    return size.extents if isinstance(size, Size) else ()


def is_formless(size: object) -> bool:
    """Whether it comes from extents, but is no constant times a product of them."""
    return isinstance(size, Size) and not size.extents


def same_size(a: int, b: int) -> bool:
    """Whether they are equal for every value of the extents."""
    return a == b and extents_in(a) == extents_in(b) and not (is_formless(a) or is_formless(b))


def with_bases(extents: Iterable[Extent]) -> list[Extent]:
    """These extents, each after those that it is derived from."""
    found: list[Extent] = []
    for extent in extents:
        found += [*with_bases(extent.formula.extents if extent.formula else ()), extent]
    return list(dict.fromkeys(found))


def _product_at(extents: Iterable[Extent], values: Mapping[str, int]) -> int:
    return math.prod(
        it.formula.of(_product_at(it.formula.extents, values)) if it.formula else values[it.name]
        for it in extents
    )


def _ends(factor: int, extents: Iterable[Extent]) -> tuple[int, int]:
    ends = [factor]
    for extent in extents:
        ends = [
            end * value for end in (min(ends), max(ends)) for value in (extent.least, extent.most)
        ]
    return min(ends), max(ends)


def _product_text(factor: int, extents: tuple[Extent, ...]) -> str:
    factors = [str(factor)] if factor != 1 or not extents else []
    return "*".join([*factors, *(it.name for it in extents)])


# ---- Formulas. The loader reduces them in the same way, to tell whether two sizes are equal. ----


def _only_formula(extents: tuple[Extent, ...]) -> Formula | None:
    return extents[0].formula if len(extents) == 1 else None


def _reduced(formula: Formula) -> Formula:
    """In lowest terms, and with an inner formula written out wherever one division still does."""
    multiplier, extents = formula.multiplier, formula.extents
    offset, divisor = formula.offset, formula.divisor
    while True:
        common = math.gcd(multiplier, divisor)
        multiplier, offset, divisor = multiplier // common, offset // common, divisor // common
        inner = _only_formula(extents)
        if inner is None or 1 not in (multiplier, inner.divisor):
            return Formula(multiplier, extents, offset, divisor)
        offset = multiplier * inner.offset + offset * inner.divisor
        multiplier, extents = multiplier * inner.multiplier, inner.extents
        divisor *= inner.divisor


def _negated(it: Formula) -> Formula:
    return Formula(-it.multiplier, it.extents, it.divisor - 1 - it.offset, it.divisor)


def _formula_of(size: int) -> Formula:
    if not isinstance(size, Size):
        return Formula(0, (), size, 1)
    if size.factor < 0:
        return _negated(_formula_of(-size))
    return _reduced(Formula(size.factor, size.extents, 0, 1))


def _derived(formula: Formula) -> Extent:
    name = _product_text(formula.multiplier, formula.extents)
    if formula.offset:
        name = f"({name}{formula.offset:+})"
    if formula.divisor > 1:
        name = f"({name}//{formula.divisor})"
    least, most = map(formula.of, _ends(1, formula.extents))
    return Extent(name, least, most, formula=formula)


def _size_of(given: Formula) -> int:
    formula = _reduced(given)
    multiplier, extents = formula.multiplier, formula.extents
    offset, divisor = formula.offset, formula.divisor
    if multiplier == 0:
        return offset
    if multiplier < 0:
        return -_size_of(_negated(formula))
    if divisor > 1:
        extent = _derived(formula)
        return extent.most if extent.least == extent.most else Size(1, [extent])
    if offset == 0:
        return Size(multiplier, extents)
    factor = 1 if _only_formula(extents) else math.gcd(multiplier, offset)
    return Size(factor, [_derived(Formula(multiplier // factor, extents, offset // factor, 1))])


# ---- Arithmetic. Each rule gives None where its result has no form. ----

_Rule = Callable[[int, int], int | None]


def _factor(size: int) -> int:
    return size.factor if isinstance(size, Size) else size


def _times(factor: int, extents: Iterable[Extent]) -> int:
    listed = tuple(extents)
    return Size(factor, listed) if factor and listed else factor


def _sum_of_formulas(a: int, b: int) -> int | None:
    for x, y in ((_formula_of(a), _formula_of(b)), (_formula_of(b), _formula_of(a))):
        if y.divisor == 1 and y.extents in ((), x.extents):
            multiplier = x.multiplier + y.multiplier * x.divisor
            return _size_of(
                replace(x, multiplier=multiplier, offset=x.offset + y.offset * x.divisor)
            )
    for x, y in ((_formula_of(a), _formula_of(-b)), (_formula_of(b), _formula_of(-a))):
        apart, rest = divmod(x.offset - y.offset, x.divisor)
        if replace(x, offset=y.offset) == y and not rest:
            return apart
    return None


def _sum(a: int, b: int) -> int | None:
    if _factor(a) == 0 or _factor(b) == 0:
        return a if _factor(a) else b
    shared = Counter(extents_in(a)) & Counter(extents_in(b))
    if not shared:
        return _sum_of_formulas(a, b) if extents_in(a) or extents_in(b) else a + b
    rest = _sum(
        *(_times(_factor(it), (Counter(extents_in(it)) - shared).elements()) for it in (a, b))
    )
    return None if rest is None else _product(rest, Size(1, shared.elements()))


def _difference(a: int, b: int) -> int | None:
    return _sum(a, _product(b, -1))


def _product(a: int, b: int) -> int:
    return _times(_factor(a) * _factor(b), extents_in(a) + extents_in(b))


def _quotient(a: int, b: int) -> int | None:
    above, below = Counter(extents_in(a)), Counter(extents_in(b))
    if not below <= above:
        return None
    rest, divisor = tuple((above - below).elements()), abs(_factor(b))
    factor = _factor(a) if _factor(b) > 0 else -_factor(a)
    if not rest or factor % divisor == 0:
        return _times(factor // divisor, rest)
    formula = _formula_of(Size(abs(factor), rest))
    offset = formula.offset + (0 if factor > 0 else formula.divisor * (divisor - 1))
    size = _size_of(replace(formula, offset=offset, divisor=formula.divisor * divisor))
    return size if factor > 0 else -size


def _remainder(a: int, b: int) -> int | None:
    quotient = _quotient(a, b)
    return None if quotient is None else _difference(a, _product(quotient, b))


def _combine(rule: _Rule, greatest: Callable[[int, int], int], a: Any, b: Any) -> Any:
    if not (isinstance(a, numbers.Integral) and isinstance(b, numbers.Integral)):
        return NotImplemented
    left, right = (it if isinstance(it, Size) else int(it) for it in (a, b))
    value = greatest(left, right)
    result = None if is_formless(left) or is_formless(right) else rule(left, right)
    return Size(value, ()) if result is None else result
