"""MLIR's arithmetic on known integers, for one launch or for many at once."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

# An integer is held signed, but for one of a single bit, which is 0 or 1.
Formula = Callable[..., Any]  # of Python's integers and of numpy's arrays alike


def wrapped(value: Any, bits: int) -> Any:
    if bits == 1:
        return value & 1
    half = 1 << (bits - 1)
    return ((value + half) & (2 * half - 1)) - half


def _pick(condition: Any, chosen: Any, other: Any) -> Any:
    return other + condition * (chosen - other)


def quotient(a: Any, b: Any) -> Any:
    """Rounded towards zero."""
    return abs(a) // abs(b) * (1 - 2 * ((a < 0) != (b < 0)))


def _least(a: Any, b: Any) -> Any:
    return _pick(a < b, a, b)


def _greatest(a: Any, b: Any) -> Any:
    return _pick(a < b, b, a)


def _ceiling(a: Any, b: Any) -> Any:
    return -(-a // b)


def _high_product(a: Any, b: Any, half: int) -> Any:
    return ((a >> half) * b + ((a & ((1 << half) - 1)) * b >> half)) >> half


def _same(a: Any) -> Any:
    return a


_SIGNED: dict[str, Formula] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": quotient,
    "remsi": lambda a, b: a - b * quotient(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": _ceiling,
    "minsi": _least,
    "maxsi": _greatest,
    "shrsi": operator.rshift,
    "extsi": _same,
    "trunci": _same,
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
    "absi": abs,
}
_UNSIGNED: dict[str, Formula] = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": _ceiling,
    "minui": _least,
    "maxui": _greatest,
    "shrui": operator.rshift,
    "shli": operator.lshift,
    "extui": _same,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "ult": operator.lt,
    "ule": operator.le,
    "ugt": operator.gt,
    "uge": operator.ge,
}
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")  # by number
DIVISIONS = frozenset({"divsi", "remsi", "floordivsi", "ceildivsi", "divui", "remui", "ceildivui"})
SHIFTS = frozenset({"shli", "shrsi", "shrui"})
NAMES = frozenset({*_SIGNED, *_UNSIGNED, "mulhiui"})


def formula(name: str, operand_bits: int, bits: int) -> Formula:
    if name == "mulhiui":  # in halves, so that numpy's integers hold each product
        half, whole = operand_bits // 2, (1 << operand_bits) - 1
        return lambda a, b: wrapped(_high_product(a & whole, b & whole, half), bits)
    if name in _UNSIGNED:
        unsigned, mask = _UNSIGNED[name], (1 << operand_bits) - 1
        return lambda *given: wrapped(1 * unsigned(*(it & mask for it in given)), bits)
    signed = _SIGNED[name]
    if operand_bits == 1:
        return lambda *given: wrapped(1 * signed(*(-it for it in given)), bits)
    return lambda *given: wrapped(1 * signed(*given), bits)


def is_undefined(name: str, right: Any, bits: int) -> Any:
    """Of a division or a shift."""
    return right == 0 if name in DIVISIONS else (right < 0) | (right >= bits)


class Varying:
    """An integer that differs between the launches of a `Bundle`."""

    __slots__ = ("launches", "values")

    def __init__(self, launches: np.ndarray, values: np.ndarray) -> None:
        self.launches, self.values = launches, values


class Bundle:
    """Launches that have gone the same way so far. It follows the first wherever they part."""

    def __init__(self, launches: np.ndarray, leave: Callable[[np.ndarray], None]) -> None:
        self.launches, self._leave = launches, leave
        self.work = 0  # in elements

    def hold(self, values: Any) -> "int | Varying":
        if not isinstance(values, np.ndarray):
            return int(values)
        self.work += len(values)
        if (values == values[0]).all():
            return int(values[0])
        return Varying(self.launches, values.astype(np.int64, copy=False))

    def values(self, number: "int | Varying") -> Any:
        """An array with one for each launch, or an integer."""
        if isinstance(number, int):
            return number
        if number.launches is not self.launches:
            number.values = number.values[np.searchsorted(number.launches, self.launches)]
            number.launches = self.launches
        return int(number.values[0]) if len(self.launches) == 1 else number.values

    def apply(self, function: Formula, bits: int, *numbers: "int | Varying") -> "int | Varying":
        given = [self.values(it) for it in numbers]
        if bits > 32:  # numpy's own integers would overflow
            given = [it if isinstance(it, int) else it.astype(object) for it in given]
        return self.hold(function(*given))

    def select(self, *numbers: "int | Varying") -> "int | Varying":
        chosen = np.where(*map(self.values, numbers))
        return self.hold(chosen if chosen.ndim else int(chosen))

    def settle(self, number: "int | Varying") -> int:
        """The first launch's value. Those that have another leave the bundle."""
        if isinstance(values := self.values(number), int):
            return values
        if not (same := values == values[0]).all():
            self._leave(self.launches[~same])
            self.launches = self.launches[same]
        return int(values[0])
