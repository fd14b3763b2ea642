"""Values that no argument gives, and the choices that a launch makes about them.

A *term* is such a value, with the ranges that the choices so far leave it. Equal computations
give the same term, so the roles agree about it. Each choice is later made the other way too.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tessera.schedule._triton._integers import quotient
from tessera.schedule._triton._ir import Operation

MOST_CHOICES = 8  # that one operation makes in one launch, about terms of a wide range
NARROW = 4096  # values
MOST_STEPS = 16
Ranges = tuple[tuple[int, int], ...]  # in order, each with its least and its greatest value
_STEPS: dict[str, Callable[[int, int], int]] = {
    "+": lambda value, by: value + by,
    "*": lambda value, by: value * by,
    "/": quotient,
    ">>": lambda value, by: value >> by,
}


def range_of(bits: int) -> Ranges:
    return ((0, 1),) if bits <= 1 else ((-(1 << (bits - 1)), (1 << (bits - 1)) - 1),)


class Source(NamedTuple):
    """What a term comes from."""

    kind: str  # "argument", "program", "shared", "thread" or "other"
    name: str = ""  # under which `args` could bound it
    op: Operation | None = None


@dataclass(eq=False)
class Term:
    number: int
    allowed: Ranges
    sources: frozenset[Source]
    label: str


class Unknown(NamedTuple):
    """A term, after steps that never make a greater value the lesser."""

    term: Term
    steps: tuple[tuple[str, int], ...] = ()

    def at(self, value: int) -> int:
        for sign, by in self.steps:
            value = _STEPS[sign](value, by)
        return value

    @property
    def bounds(self) -> tuple[int, int]:
        return self.at(self.term.allowed[0][0]), self.at(self.term.allowed[-1][1])

    @property
    def offset(self) -> int:
        return self.steps[-1][1] if self.steps and self.steps[-1][0] == "+" else 0

    @property
    def core(self) -> "Unknown":
        """Without the offset."""
        return Unknown(self.term, self.steps[:-1]) if self.offset else self

    def then(self, sign: str, by: int) -> "Unknown":
        if sign == "+":
            total, core = self.offset + by, self.core
            return Unknown(self.term, (*core.steps, ("+", total))) if total else core
        return Unknown(self.term, (*self.steps, (sign, by)))

    def first_reaching(self, level: int) -> int:
        """The least value of the term at which this is `level` or more."""
        low, high = self.term.allowed[0][0], self.term.allowed[-1][1] + 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self.at(middle) >= level else (middle + 1, high)
        return low


class Abandoned(Exception):
    """The launch is not followed any further, and a note says so."""


def _cut(allowed: Ranges, *limits: tuple[int, int]) -> Ranges:
    pieces = ((max(low, a), min(high, b)) for low, high in allowed for a, b in limits)
    return tuple((low, high) for low, high in pieces if low <= high)


def _span(low: int, high: int) -> str:
    if low == high:
        return f"= {low}"
    return f">= {low}" if high - low > NARROW and abs(low) < abs(high) else f"<= {high}"


class Choices:
    def __init__(
        self,
        planned: tuple[bool, ...],
        fork: Callable[[tuple[bool, ...], Operation, Term], None],
        exceeds: Callable[[Operation, Term, bool], None],
        vet: Callable[[Operation, Term], None],
    ) -> None:
        """`fork` gets each other way, `vet` each choice, and `exceeds` each past the limit, with
        whether the operation's last was about the same term."""
        self.taken: list[bool] = []
        self._planned, self._fork, self._exceeds, self._vet = planned, fork, exceeds, vet
        self._terms: dict[Hashable, Term] = {}
        self._made = Counter[Operation]()
        self._last: dict[Operation, tuple[Term, bool]] = {}
        self._narrowed: dict[Term, None] = {}

    def term(
        self, key: Hashable, allowed: Ranges, sources: Iterable[Source], label: str
    ) -> Unknown:
        """With no key it is unlike any other."""
        key = len(self._terms) if key is None else key
        if key not in self._terms:
            self._terms[key] = Term(len(self._terms), allowed, frozenset(sources), label)
        return Unknown(self._terms[key])

    def _choose(self, op: Operation, term: Term) -> bool:
        self._vet(op, term)
        self._made[op] += term.allowed[-1][1] - term.allowed[0][0] not in range(2, NARROW)
        if self._made[op] > MOST_CHOICES:
            last, choice = self._last[op]
            self._exceeds(op, term, last is term)
            return choice
        if len(self.taken) < len(self._planned):
            choice = self._planned[len(self.taken)]
        else:
            choice = False
            self._fork((*self.taken, True), op, term)
        self.taken.append(choice)
        self._last[op] = term, choice
        return choice

    def within(self, op: Operation, value: Unknown, low: int | None, high: int | None) -> bool:
        """Whether it is from `low` to `high`. If it may be either, this makes the choice."""
        term = value.term
        least, greatest = term.allowed[0][0], term.allowed[-1][1]
        first = least if low is None else value.first_reaching(low)
        last = greatest if high is None else value.first_reaching(high + 1) - 1
        inside = _cut(term.allowed, (first, last))
        outside = _cut(term.allowed, (least, first - 1), (last + 1, greatest))
        if not (inside and outside):
            return bool(inside)
        choice = self._choose(op, term)
        term.allowed = inside if choice else outside
        self._narrowed[term] = None
        return choice

    def described(self) -> list[str]:
        """Terms with one label, as those of a loop's turns have, are numbered."""
        seen, words = Counter[str](), []
        for it in self._narrowed:
            seen[it.label] += 1
            label = it.label if seen[it.label] == 1 else f"{it.label} (#{seen[it.label]})"
            words.append(f"{label} {' or '.join(_span(*own) for own in it.allowed[:3])}")
        return words
