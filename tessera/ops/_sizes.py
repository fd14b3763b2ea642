"""Extents, and the sizes of axes that are made of them."""

import math
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Extent:
    """A size that may differ from run to run, within `least` and `most`.

    With `total_of`, it is the sum of that extent over a session's runs, the present one included.
    """

    name: str
    least: int
    most: int
    total_of: str | None = None


class Size(int):
    """An open axis: `factor` times the product of `extents`. As an int it is the greatest size.

    Sizes multiply, divide and add as their formulas do. A result that is no such product has no
    `extents`, and cannot be the size of an axis.
    """

    factor: int
    extents: tuple[Extent, ...]

    def __new__(cls, factor: int, extents: Iterable[Extent]) -> "Size":
        listed = tuple(sorted(extents, key=lambda it: it.name))
        size = super().__new__(cls, factor * math.prod(it.most for it in listed))
        size.factor, size.extents = factor, listed
        return size

    def at(self, values: Mapping[str, int]) -> int:
        """The size when the extents have these values, by name."""
        return self.factor * math.prod(values[it.name] for it in self.extents)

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

    __radd__, __rmul__ = __add__, __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.factor, self.extents)

    def __repr__(self) -> str:
        factors = [str(self.factor)] if self.factor != 1 or not self.extents else []
        return "*".join([*factors, *(it.name for it in self.extents)])


def extents_in(size: int) -> tuple[Extent, ...]:
    """Each as often as it is in the product; none for a fixed size."""
    return size.extents if isinstance(size, Size) else ()


def is_formless(size: object) -> bool:
    """Whether it comes from extents, but is no constant times a product of them."""
    return isinstance(size, Size) and not size.extents


def same_size(a: int, b: int) -> bool:
    """Whether they are equal for every value of the extents."""
    return a == b and extents_in(a) == extents_in(b)


# Each rule gives the extents of its result, or None if that is no product.
_Rule = Callable[[int, int], Iterable[Extent] | None]


def _sum(a: int, b: int) -> Iterable[Extent] | None:
    return extents_in(b) if a == 0 else _difference(a, b)


def _difference(a: int, b: int) -> Iterable[Extent] | None:
    return extents_in(a) if b == 0 or extents_in(a) == extents_in(b) else None


def _product(a: int, b: int) -> Iterable[Extent] | None:
    return extents_in(a) + extents_in(b)


def _quotient(a: int, b: int) -> Iterable[Extent] | None:
    above, below = Counter(extents_in(a)), Counter(extents_in(b))
    rest = tuple((above - below).elements())
    is_whole = int(a) % (int(b) * math.prod(it.most for it in rest)) == 0
    return rest if below <= above and is_whole else None


def _combine(rule: _Rule, greatest: Callable[[int, int], int], a: Any, b: Any) -> Any:
    if not (isinstance(a, numbers.Integral) and isinstance(b, numbers.Integral)):
        return NotImplemented
    left, right = (it if isinstance(it, Size) else int(it) for it in (a, b))
    value = greatest(left, right)
    extents = None if is_formless(left) or is_formless(right) else rule(left, right)
    if extents is None:
        return Size(value, ())
    listed = tuple(extents)
    return Size(value // math.prod(it.most for it in listed), listed) if listed and value else value
