"""Turns of a loop that differ only by steady steps in their numbers, as a loop again.

An *item* is a form and its numbers. The form of an action is all but its stages and its parity.
Each number has a modulus, or 0 if it is a count. A run of turns is rolled only if each number
grows by the same amount from every turn to the next, so unrolling gives those turns back exactly.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

FEWEST_TURNS = 3
LONGEST_PERIOD = 8  # turns, or loops that are rolled already
DEEPEST = 3  # loops in each other, past which the expressions grow too long
Item = tuple[int, tuple[int, ...]]


class Repeat(NamedTuple):
    """The form of a loop. Its numbers are its count, those of its first turn, and their steps."""

    body: tuple[int, ...]


class Stretch(NamedTuple):
    """Some items, one after another."""

    forms: tuple[int, ...]
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Stretch":
        return cls(tuple([it[0] for it in items]), tuple([n for it in items for n in it[1]]))


class Forms:
    def __init__(self) -> None:
        self.all: list[Hashable] = []
        self.moduli: list[tuple[int, ...]] = []
        self._depths: list[int] = []
        self._numbers: dict[Hashable, int] = {}
        self._joined: dict[tuple[int, ...], tuple[int, ...]] = {}

    def number(self, form: Hashable, moduli: tuple[int, ...], depth: int = 0) -> int:
        if form not in self._numbers:
            self._numbers[form] = len(self.all)
            self.all.append(form)
            self.moduli.append(moduli)
            self._depths.append(depth)
        return self._numbers[form]

    def moduli_of(self, forms: tuple[int, ...]) -> tuple[int, ...]:
        if forms not in self._joined:
            self._joined[forms] = tuple(it for form in forms for it in self.moduli[form])
        return self._joined[forms]

    def steps(self, one: Stretch, other: Stretch) -> tuple[int, ...] | None:
        """From the one's numbers to the other's. None if their forms differ."""
        if one.forms != other.forms:
            return None
        triples = zip(one.numbers, other.numbers, self.moduli_of(one.forms), strict=True)
        return tuple([(b - a) % modulus if modulus else b - a for a, b, modulus in triples])

    def run_from(self, stretches: Iterator[Stretch]) -> tuple[int, tuple[int, ...]]:
        """How many of them go by equal steps, and those."""
        last, count, steps = next(stretches), 1, None
        for stretch in stretches:
            own = self.steps(last, stretch)
            if own is None or steps not in (None, own):
                break
            last, count, steps = stretch, count + 1, own
        return count, steps or (0,) * len(last.numbers)

    def _rolled_by(self, turns: list[list[Item]], period: int) -> list[list[Item]]:
        def periods(first: int) -> Iterator[Stretch]:
            for start in range(first, len(turns) - period + 1, period):
                yield Stretch.of([it for turn in turns[start : start + period] for it in turn])

        rolled, at = [], 0
        while len(turns) - at >= FEWEST_TURNS * period:
            alike = len(turns[at]) == len(turns[at + period])
            count, steps = self.run_from(periods(at)) if alike else (1, ())
            first = next(periods(at)) if count >= FEWEST_TURNS else None
            if first and (depth := max(self._depths[it] for it in first.forms)) < DEEPEST:
                moduli = self.moduli_of(first.forms)
                form = self.number(Repeat(first.forms), (0, *moduli, *moduli), depth + 1)
                rolled.append([(form, (count, *first.numbers, *steps))])
                at += count * period
            else:
                rolled.append(turns[at])
                at += 1
        return rolled + turns[at:]

    def rolled(self, turns: list[list[Item]]) -> list[Item]:
        turns = [it for it in turns if it]
        for period in range(1, LONGEST_PERIOD + 1):
            turns = self._rolled_by(turns, period)
        return [item for turn in turns for item in turn]
