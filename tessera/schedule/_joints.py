"""The loops that a schedule's roles go through together, and the actions between them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from tessera.schedule._halves import Halves
from tessera.schedule._index import Expression, Index, evaluate, names_in
from tessera.schedule._model import ControlBlock, Spec, Statement, walk
from tessera.schedule._polynomial import constant, polynomial, quotient
from tessera.schedule._rhythm import EVERY, MAX_PERIOD, Rhythm, Rhythms
from tessera.schedule._unroll import Trips

SHORT_LOOP = 8  # turns of a fixed loop, which is simply unrolled
MAX_PEELED = 8  # turns that one role's loop may lack, and still go with another's


class Member(NamedTuple):
    """One role's loop in a joint loop. The two end together, so it may start `late`. It takes the
    last of every `pace` turns."""

    variable: str
    late: int = 0
    pace: int = 1
    derived: tuple[str, Expression] | None = None  # the variable of a loop that was cut in two


@dataclass(eq=False)
class JointLoop:
    count: Expression
    members: dict[int, Member]  # by the role's place among those with actions
    rhythm: Rhythm
    body: "Passage"
    inner: list["JointLoop"] = field(default_factory=list)  # at any depth

    def turns(self, trips: Trips) -> int:
        return max(0, evaluate(self.count, trips))


Stretch: TypeAlias = dict[int, list[Statement]]  # what each role does between two joint loops
Passage: TypeAlias = list[Stretch | JointLoop]


class _Count(NamedTuple):
    """(terms + offset) // divisor."""

    terms: object
    offset: int
    divisor: int

    @classmethod
    def of(cls, loop: ControlBlock) -> "_Count":
        dividend, divisor = quotient(loop.count)
        terms = dict(polynomial(dividend) or {})
        offset = terms.pop((), 0)
        return cls(terms, offset, divisor)

    def goes_with(self, other: "_Count") -> bool:
        apart = abs(self.offset - other.offset) // max(self.divisor, other.divisor)
        return self.terms == other.terms and apart <= MAX_PEELED


def _members(group: dict[int, ControlBlock]) -> tuple[Expression, dict[int, Member]]:
    counts = {role: _Count.of(loop) for role, loop in group.items()}
    longest = max(counts, key=lambda role: counts[role].offset)
    count, unit = group[longest].count, counts[longest].divisor
    if len({(it.divisor, it.offset % it.divisor) for it in counts.values()}) > 1:
        count, unit = quotient(count)[0], 1
    return count, {
        role: Member(
            str(group[role].variable),
            (counts[longest].offset - it.offset) // unit,
            it.divisor // unit,
        )
        for role, it in counts.items()
    }


class Joiner:
    def __init__(self, spec: Spec) -> None:
        self.rhythms = Rhythms(spec)
        self._halves: dict[str | None, tuple[str, Expression] | None] = {}  # of loops cut in two
        self._nests = [
            (around[0].count, node.count)
            for role in spec.roles
            for node, blocks in walk(role.body)
            if isinstance(node, ControlBlock) and node.variable
            if len(around := [it for it in blocks if it.variable]) == 1
            if self.rhythms.is_launched(around[0].count) and self.rhythms.is_launched(node.count)
        ]
        self._nests += [(it.outer, it.inner) for it in self.rhythms.halves.values()]
        self.passage = self._join(dict(enumerate(it.body for it in spec.roles if it.body)))
        self.loops = _loops_in(self.passage)

    def stride(self, trip: str) -> int:
        """What must be added to the trip to change no remainder, and add only whole periods."""
        own = (it for it in self.loops if trip in names_in(it.count))
        periods = (it.rhythm.period * quotient(it.count)[1] for it in own)
        return math.lcm(self.rhythms.of[trip].period, *periods)

    def _holds_long(self, node: ControlBlock) -> bool:
        """Whether it is, or holds, a loop that is worth folding."""
        for loop, _ in walk([node]):
            if isinstance(loop, ControlBlock) and loop.variable:
                turns = constant(loop.count)
                long = turns is None or turns > SHORT_LOOP or loop.variable in self._halves
                if long and self.rhythms.is_launched(loop.count):
                    return True
        return False

    def _nest_for(self, count: Expression) -> tuple[Expression, Expression] | None:
        """The counts of some role's two nested loops that have as many turns together."""
        turns = polynomial(count)
        for nest in self._nests:
            factors = [polynomial(it) for it in nest]
            plain = all(it and len(it) == 1 and min(it.values()) > 0 for it in factors)
            if plain and turns not in factors and polynomial(Index("*", *nest)) == turns:
                return nest
        return None

    def _like_another(self, loop: ControlBlock) -> Halves | None:
        """A flat loop goes with another role's nest. Its variable is near an end only if both
        halves are, or if the inner count is small."""
        if loop.variable in self._halves or not (nest := self._nest_for(loop.count)):
            return None
        name, (outer, inner) = str(loop.variable), nest
        slow, fast = (f"half {len(self._halves) + it}" for it in range(2))
        whole = self.rhythms.of[slow] = self.rhythms.of[fast] = self.rhythms.of[name]
        self.rhythms.modular(inner, whole.period)
        for trip in names_in(inner):
            rhythm = self.rhythms.of[trip]
            rhythm.head = max(rhythm.head, whole.head, whole.tail)
        return Halves(name, outer, inner, slow, fast)

    def _cut_in_two(self, loop: ControlBlock) -> ControlBlock:
        if not (halves := self.rhythms.halves.get(loop) or self._like_another(loop)):
            return loop
        self._halves |= {halves.slow: None, halves.fast: (halves.variable, halves.whole)}
        nested = replace(loop, count=halves.inner, variable=halves.fast)
        return replace(loop, count=halves.outer, variable=halves.slow, body=[nested])

    def _opened(self, body: Sequence[Statement]) -> Iterator[tuple[Statement, bool]]:
        """Each statement and whether it is a loop to join. A condition moves inside such a loop."""
        for node in body:
            if not isinstance(node, ControlBlock) or not self._holds_long(node):
                yield node, False
            elif node.variable is None:
                for inner, joins in self._opened(node.body):
                    if joins and isinstance(inner, ControlBlock):
                        yield replace(inner, body=[replace(node, body=inner.body)]), True
                    else:
                        yield replace(node, body=[inner]), False
            elif self.rhythms.is_launched(node.count):
                yield self._cut_in_two(node), True
            else:
                yield node, False

    def _join(self, bodies: dict[int, list[Statement]]) -> Passage:
        stretches: list[Stretch] = [{}]  # one before each group of loops, and one after the last
        groups: list[dict[int, ControlBlock]] = []
        for role, body in bodies.items():
            at = 0
            for node, joins in self._opened(body):
                if not (joins and isinstance(node, ControlBlock)):
                    stretches[at].setdefault(role, []).append(node)
                    self._unroll_within(node)
                    continue
                leaders = (_Count.of(next(iter(it.values()))) for it in groups[at:])
                mates = [
                    at + ahead for ahead, it in enumerate(leaders) if it.goes_with(_Count.of(node))
                ]
                if not mates:
                    groups.insert(at, {})
                    stretches.insert(at + 1, {})
                at = mates[0] + 1 if mates else at + 1
                groups[at - 1][role] = node
        passage: Passage = [stretches[0]]
        for group, stretch in zip(groups, stretches[1:], strict=True):
            passage += [self._joint_loop(group), stretch]
        return [it for it in passage if it]

    def _unroll_within(self, node: Statement) -> None:
        for inner, _ in walk([node]):
            if isinstance(inner, ControlBlock) and inner.variable:
                self.rhythms.exact(inner.count)

    def _joint_loop(self, group: dict[int, ControlBlock]) -> JointLoop:
        count, members = _members(group)
        body = self._join({role: it.body for role, it in group.items()})
        own = [(self.rhythms.of[it.variable], it) for it in members.values()]
        rhythm = Rhythm(
            math.lcm(*(it.period * member.pace for it, member in own)),
            max(it.head * member.pace + member.late for it, member in own),
            max(it.tail * member.pace for it, member in own),
        )
        if rhythm.period > MAX_PERIOD:
            rhythm = Rhythm(head=EVERY)
        members = {
            role: it._replace(derived=self._halves.get(it.variable)) for role, it in members.items()
        }
        return JointLoop(count, members, rhythm, body, _loops_in(body))


def _loops_in(passage: Passage) -> list[JointLoop]:
    return [it for part in passage if isinstance(part, JointLoop) for it in (part, *part.inner)]
