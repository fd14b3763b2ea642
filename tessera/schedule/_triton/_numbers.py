"""Scalar integers: known, differing between launches, or unknown."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from tessera.schedule._triton import _integers as integers
from tessera.schedule._triton._integers import Bundle, Varying
from tessera.schedule._triton._ir import Operation
from tessera.schedule._triton._unknowns import (
    MOST_STEPS,
    Choices,
    Ranges,
    Source,
    Unknown,
    range_of,
)

Number = int | Varying | Unknown
# For a signed comparison: the values of left minus right for which it holds.
_HOLDS = {"eq": (0, 0), "lt": (None, -1), "le": (None, 0), "gt": (1, None), "ge": (0, None)}
_EXTREMES = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}


def label_of(op: Operation) -> str:
    """Not by its variable, which is that of the whole statement."""
    kind = "difference" if op.name == "arith.cmpi" else op.name.rpartition(".")[2]
    return f"the {kind} at {op.where.line}:{op.where.column}"


def _bounds(number: int | Unknown) -> tuple[int, int]:
    return (number, number) if isinstance(number, int) else number.bounds


def _range_after(name: str, operands: Sequence[int | Unknown]) -> Ranges | None:
    """What is easily said of a result that is no step from one term."""
    (low, high), (least, most) = _bounds(operands[0]), _bounds(operands[-1])
    if name in ("addi", "subi", "muli"):
        ends = itertools.product((low, high), (least, most))
        corners = list(itertools.starmap(integers.formula(name, 256, 256), ends))
        return ((min(corners), max(corners)),)
    if name in ("remsi", "remui") and least > 0:
        return ((1 - most if low < 0 and name == "remsi" else 0, most - 1),)
    if name == "andi" and max(low, least) >= 0:
        return ((0, min(it for sign, it in ((low, high), (least, most)) if sign >= 0)),)
    if name in ("divsi", "divui") and low >= 0 and least > 0:
        return ((low // most, high // least),)
    return None


def _step(name: str, value: Unknown, by: int, bits: int) -> Unknown | None:
    """Such sums and products are taken not to overflow."""
    is_natural = value.bounds[0] >= 0
    if name in ("addi", "subi"):
        return value.then("+", by if name == "addi" else -by)
    if len(value.steps) >= MOST_STEPS or by <= 0:
        return None
    if name == "muli":
        return value.then("*", by)
    if name == "divsi" or (name == "divui" and is_natural):
        return value.then("/", by)
    if by < bits and (name == "shrsi" or (name == "shrui" and is_natural)):
        return value.then(">>", by)
    return None


class Numbers:
    """The arithmetic of one run."""

    def __init__(self, bundle: Bundle, choices: Choices) -> None:
        self.bundle, self.choices = bundle, choices

    def _settled(self, value: Any) -> Any:
        return self.bundle.settle(value) if isinstance(value, Varying) else value

    def opaque(
        self, op: Operation, key: Hashable, operands: Sequence[Any], allowed: Ranges, *own: Source
    ) -> Unknown:
        """A value of which only this is known: equal keys and operands give it again."""
        given = tuple(map(self._settled, operands))
        sources = [it for value in given if isinstance(value, Unknown) for it in value.term.sources]
        whole_key = None if key is None else (key, given)
        return self.choices.term(whole_key, allowed, [*sources, *own], label_of(op))

    def truth(self, op: Operation, value: Number) -> int:
        """Of a single bit."""
        if isinstance(value, Unknown):
            return int(self.choices.within(op, value, 1, None))
        return self.bundle.settle(value)

    def parity(self, op: Operation, value: Number) -> int:
        if isinstance(value, int):
            return value & 1
        return self.truth(op, self.compute(op, "andi", 32, 32, [value, 1], decide=True))

    def index(self, op: Operation, value: Number, count: int) -> int | None:
        """None if it is unknown, and not below `count`."""
        if not isinstance(value, Unknown):
            return self.bundle.settle(value)
        candidates = (it for it in range(count) if not self.choices.within(op, value, it + 1, None))
        index = next(candidates, None)
        return None if index == 0 and self.choices.within(op, value, None, -1) else index

    def assume_less(self, less: Number, more: Number) -> None:
        if isinstance(less, Unknown) and isinstance(more, Unknown):
            most = more.bounds[1] - less.bounds[0]
            for pair, allowed in (((more, less), (1, most)), ((less, more), (-most, -1))):
                label = " - ".join(it.term.label for it in pair)
                self.choices.term(("subi", pair), (allowed,), (), label)

    def _difference(self, op: Operation, left: Unknown, right: Unknown) -> int | Unknown:
        if left.core == right.core:
            return left.offset - right.offset
        cores = left.core, right.core
        term = self.opaque(op, "subi", cores, _range_after("subi", cores) or ())
        return term.then("+", left.offset - right.offset)

    def _compare(self, op: Operation, name: str, left: Any, right: Any) -> bool:
        if name == "ne":
            return not self._compare(op, "eq", left, right)
        if name.startswith("u"):
            negative = [self._compare(op, "slt", it, 0) for it in (left, right)]
            if negative[0] != negative[1]:
                return negative[0] == (name[1] == "g")
        low, high = _HOLDS[name[-2:]]
        ranks = [it.term.number if isinstance(it, Unknown) else -1 for it in (left, right)]
        if ranks[0] < ranks[1]:
            left, right = right, left
            low, high = (None if it is None else -it for it in (high, low))
        if isinstance(right, Unknown):
            gap = self._difference(op, left, right)
        else:
            gap = left.then("+", -right) if isinstance(left, Unknown) else left - right
        if isinstance(gap, Unknown):
            return self.choices.within(op, gap, low, high)
        return (low is None or low <= gap) and (high is None or gap <= high)

    def _unknown(self, op: Operation, name: str, bits: int, given: list[Any]) -> int | Unknown:
        if name in ("addi", "muli") and isinstance(given[0], int):
            given = given[::-1]
        left, right = given[0], given[-1]
        if isinstance(right, int) and (stepped := _step(name, left, right, bits)):
            return stepped
        if name == "subi" and isinstance(left, Unknown):
            return self._difference(op, left, right)
        ((least, most),) = whole = range_of(bits)
        if name == "extsi" or (name == "extui" and left.bounds[0] >= 0):
            return left  # type: ignore[no-any-return]
        if name == "trunci" and least <= left.bounds[0] and left.bounds[1] <= most:
            return left  # type: ignore[no-any-return]
        allowed = _range_after(name, given) or whole
        fits = least <= allowed[0][0] and allowed[0][1] <= most
        return self.opaque(op, (name, bits), given, allowed if fits else whole)

    def compute(
        self, op: Operation, name: str, width: int, bits: int, given: list[Any], decide: bool
    ) -> Number:
        """`width` is the bits of the operands. With `decide`, a comparison makes its choice."""
        if width == 1 and decide:
            given = [self.truth(op, it) if isinstance(it, Unknown) else it for it in given]
        if not any(isinstance(it, Unknown) for it in given):
            if name in integers.DIVISIONS or name in integers.SHIFTS:
                undefined = integers.is_undefined(name, self.bundle.values(given[1]), width)
                if self.bundle.settle(self.bundle.hold(1 * undefined)):
                    return self.opaque(op, name, given, range_of(bits), Source("other", op=op))
            return self.bundle.apply(integers.formula(name, width, bits), max(width, bits), *given)
        given = [self._settled(it) for it in given]
        if decide and name in integers.PREDICATES:
            return int(self._compare(op, name, *given))
        if decide and name in _EXTREMES:
            chosen: Number = given[0 if self._compare(op, _EXTREMES[name], *given) else 1]
            return chosen
        if width == 1:
            return self.opaque(op, (name, bits), given, range_of(bits))
        return self._unknown(op, name, bits, given)

    def select(self, op: Operation, given: list[Any], decide: bool) -> Any:
        condition, chosen, other = given
        if isinstance(condition, Unknown) and not decide:
            return self.opaque(op, "select", given, range_of(op.results[0].bits))
        if isinstance(condition, Varying) and all(isinstance(it, int | Varying) for it in given):
            return self.bundle.select(*given)
        return chosen if self.truth(op, condition) else other
