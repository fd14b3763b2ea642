"""How much of each variable a schedule's expressions can tell apart.

A ring's stage sees only a remainder, and a test for the first or the last step only how near the
variable is to an end. Any other use makes every value count.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, replace

from tessera.schedule._halves import Halves, halves_of
from tessera.schedule._index import Expression, Index, names_in
from tessera.schedule._model import ControlBlock, RoleAction, Spec, values_in, walk
from tessera.schedule._polynomial import QUOTIENT, Polynomial, constant, plus, polynomial, quotient

EVERY = 1 << 62  # a margin that takes in every value
MAX_PERIOD = 256  # of a loop, in turns
MAX_REFLECTED = 4  # loop variables of one comparison
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass
class Rhythm:
    """Two values are alike if they are a whole number of periods apart, neither is below `head`,
    and neither is among the last `tail` turns of its loop."""

    period: int = 1
    head: int = 0
    tail: int = 0


def _saturation(terms: Polynomial | None) -> int:
    """A value from which on no variable changes the sign, where none is negative; or EVERY."""
    if terms is None or any(name.startswith(QUOTIENT) for names in terms for name in names):
        return EVERY
    factors = [factor for names, factor in terms.items() if names]
    if not factors:
        return 0
    if min(factors) < 0 < max(factors):
        return EVERY
    against = -terms.get((), 0) if factors[0] > 0 else terms.get((), 0)
    return max(0, against // min(map(abs, factors)) + 1)


class Rhythms:
    """Of each trip and loop variable, by name."""

    def __init__(self, spec: Spec) -> None:
        self.of: dict[str, Rhythm] = defaultdict(Rhythm)
        self._trips = {trip.name for trip in spec.trips}
        self._regions, self._barriers = spec.region_table(), spec.barrier_table()
        self._last: dict[str, Polynomial] = {}  # the last turn of each loop around the node
        self._flat: list[Halves] = []  # of the loops around it
        self.halves: dict[ControlBlock, Halves] = {}
        for role in spec.roles:
            for node, around in walk(role.body):
                self._enter(around)
                if isinstance(node, RoleAction):
                    self._action(node)
                elif node.variable is None:
                    self._compare(self._nested(node.count), 0)
                elif not self.is_launched(node.count):
                    self.exact(self._nested(node.count))
                elif halves := halves_of(node):
                    self.halves[node] = halves

    def is_launched(self, count: Expression) -> bool:
        """Whether a loop's count is known at launch, and never falls as a trip grows."""
        terms = polynomial(quotient(count)[0])
        return terms is not None and all(
            self._trips.issuperset(names) and factor > 0 for names, factor in terms.items() if names
        )

    def _enter(self, around: tuple[ControlBlock, ...]) -> None:
        self._flat = [self.halves[it] for it in around if it in self.halves]
        counts = {it.variable: it.count for it in around if it.variable}
        for it in self._flat:
            counts |= {it.slow: it.outer, it.fast: it.inner}
        self._last = {}
        for variable, count in counts.items():
            if (terms := polynomial(count, {})) is not None and self.is_launched(count):
                self._last[variable] = plus(terms, {(): 1}, -1)

    def _nested(self, value: Expression) -> Expression:
        for halves in self._flat:
            value = halves.put_in(value)
        return value

    def _action(self, action: RoleAction) -> None:
        for operand in action.operands:
            region = self._regions.get(operand.region)
            self.modular(self._nested(action.stage_of(operand)), region.stages if region else 1)
        if action.barrier in self._barriers:
            self.modular(self._nested(action.stage), self._barriers[action.barrier].stages)
        if action.parity is not None:
            self.modular(self._nested(action.parity), 2)
        reads, writes = (
            tuple(replace(it, stage=None) for it in side) for side in (action.reads, action.writes)
        )
        for value in values_in(replace(action, stage=0, parity=None, reads=reads, writes=writes)):
            if value is not None:
                self.exact(self._nested(value))

    def exact(self, value: Expression) -> None:
        """The value itself is used."""
        if isinstance(value, int):
            return
        if not value._operands:
            self.of[value._sign].head = EVERY
            return
        left, right = value._operands
        if value._sign in _COMPARISONS:
            self._compare(left, right)
        elif value._sign == "%" and (by := constant(right)):
            self.modular(left, abs(by))
        elif value._sign == "&" and (mask := constant(right)) is not None and mask >= 0:
            self.modular(left, 1 << mask.bit_length())
        else:
            self.exact(left)
            self.exact(right)

    def modular(self, value: Expression, modulus: int) -> None:
        """Only the remainder is used."""
        if isinstance(value, int):
            return
        if not value._operands:
            rhythm = self.of[value._sign]
            if math.lcm(rhythm.period, modulus) > MAX_PERIOD and value._sign not in self._trips:
                rhythm.head = EVERY
            else:
                rhythm.period = math.lcm(rhythm.period, modulus)
            return
        left, right = value._operands
        dividend, by = quotient(value)
        bits = constant(right) if value._sign in ("^", "|") else None
        if value._sign in ("+", "-", "*") or (value._sign in "^|&" and modulus.bit_count() == 1):
            self.modular(left, modulus)
            self.modular(right, modulus)
        elif dividend is not value:
            self.modular(dividend, modulus * by)
        elif bits is not None and bits >= 0:
            self.modular(left, math.lcm(modulus, 1 << bits.bit_length()))
        else:
            self.exact(value)

    def _compare(self, left: Expression, right: Expression) -> None:
        (dividend, by), level = quotient(left), constant(right)
        differences = [Index("-", left, right)]
        if by > 1 and level is not None:
            differences = [Index("-", dividend, it * by) for it in (level, level + 1)]
        if not all(self._find_margins(it) for it in differences):
            self.exact(left)
            self.exact(right)

    def _find_margins(self, difference: Index) -> bool:
        """Counts each loop variable from its first turn or from its last, whichever way settles the
        sign of the difference soonest."""
        loops = sorted(self._last.keys() & set(names_in(difference)))[:MAX_REFLECTED]
        best: tuple[int, Polynomial, tuple[str, ...]] = EVERY, {}, ()
        for size in range(len(loops) + 1):
            for reflected in itertools.combinations(loops, size):
                meanings = {it: plus(self._last[it], {(it,): 1}, -1) for it in reflected}
                terms = polynomial(difference, meanings)
                if terms is not None and _saturation(terms) < best[0]:
                    best = _saturation(terms), terms, reflected
        margin, terms, reflected = best
        for name in {name for names in terms for name in names}:
            if name in reflected:
                self.of[name].tail = max(self.of[name].tail, margin)
            else:
                self.of[name].head = max(self.of[name].head, margin)
        return margin < EVERY
