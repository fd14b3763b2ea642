"""A schedule at given trip counts, with the turns left out that only repeat others.

Turns that no expression tells apart are unrolled once, so the work does not grow with the counts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tessera.schedule._index import evaluate, names_in
from tessera.schedule._joints import Joiner, JointLoop, Member, Passage, Stretch
from tessera.schedule._model import Spec
from tessera.schedule._premises import MOST_COPIES, Shortened, copies_needed
from tessera.schedule._rhythm import Rhythm
from tessera.schedule._turns import Fold, Numbering, Placed, Positions, Rings
from tessera.schedule._unroll import TooLong, Trips, Unroller

TURNS_AN_ACTION = 8  # known turns that take as long to pass as one action takes to unroll
_Scopes: TypeAlias = Sequence[Trips | None]  # each list's variables; None where it sits out


class _NoVariables(dict[str, int]):
    """Those of a step that stands for many. Unlike a dict it has a hash, and so the step has."""

    def __hash__(self) -> int:  # type: ignore[override]
        return 0


_NO_VARIABLES = _NoVariables()


class Unsteady(Exception):
    """A loop that is too long to go through has no period that could be left out."""


class _Repeat(NamedTuple):
    start: int
    period: int
    copies: int


class _Series(NamedTuple):
    parts: tuple[int, ...]
    repeats: tuple[_Repeat, ...] = ()


class Outline(NamedTuple):
    """Trip counts with one `number` have the same shortened steps."""

    number: int
    positions: Positions
    unsettled: frozenset[str] = frozenset()  # trips of which a stride more could change the steps
    folds: bool = False
    left_out: int = 0  # about how many turns were not even gone through


def _variables(member: Member, outer: Trips | None, turn: int) -> Trips | None:
    own, beat = divmod(turn - member.late, member.pace)
    if outer is None or own < 0 or beat != member.pace - 1:
        return None
    variables = {**outer, member.variable: own}
    if member.derived:
        variables[member.derived[0]] = evaluate(member.derived[1], variables)
    return variables


def _runs(turns: Sequence[int], period: int) -> Iterator[tuple[int, int]]:
    """The start and the end of each longest stretch with this period."""
    start = 0
    for at in range(period, len(turns)):
        if turns[at] != turns[at - period]:
            yield start, at
            start = at - period + 1
    yield start, len(turns)


class Shortener:
    def __init__(self, spec: Spec, joiner: Joiner, rotate: bool) -> None:
        """Without `rotate`, a period brings every ring back to where it was."""
        self.unroller, self.rings = Unroller(spec, 0), Rings(spec)
        self._joiner, self._rotate, self._trips = joiner, rotate, dict[str, int]()
        self._role_count = len(self.unroller.roles) // spec.blocks
        self._slices = Numbering[tuple[Placed, ...]]()
        self._pieces = Numbering[int | _Series]()  # a relative slice, or a series of pieces
        self._stretches: dict[object, int] = {}
        self._coded: dict[tuple[int, Positions, bool], tuple[int, Positions]] = {}
        self._turns: dict[object, dict[object, Outline]] = {}
        self._copies: dict[tuple[int, ...], int | None] = {}
        self._folded: dict[object, tuple[int, bool, bool]] = {}

    def outline(self, trips: Trips) -> Outline:
        """Spends from `unroller.left`, and raises TooLong as it does."""
        self._trips, of = dict(trips), self._joiner.rhythms.of
        key = tuple((min(it, of[name].head), it % of[name].period) for name, it in trips.items())
        scopes = [self.unroller.variables(role, trips) for role in self.unroller.roles]
        whole = self._passage(self._joiner.passage, scopes, key, self.rings.start)
        young = {name for name, value in trips.items() if value < max(1, of[name].head)}
        return whole._replace(unsettled=whole.unsettled | young)

    def _passage(self, passage: Passage, scopes: _Scopes, key: object, at: Positions) -> Outline:
        parts: list[Outline] = []
        for part in passage:
            if isinstance(part, JointLoop):
                parts.append(self._loop(part, scopes, key, at))
            else:
                relative, after = self._code(self._stretch(part, scopes, key), at, True)
                parts.append(Outline(self._pieces(relative), after))
            at = parts[-1].positions
        return Outline(
            self._pieces(_Series(tuple(it.number for it in parts))),
            at,
            frozenset().union(*(it.unsettled for it in parts)),
            any(it.folds for it in parts),
            sum(it.left_out for it in parts),
        )

    def _stretch(self, stretch: Stretch, scopes: _Scopes, key: object) -> int:
        if (id(stretch), key) not in self._stretches:
            steps = (
                (own, step._replace(variables=_NO_VARIABLES))
                for own, (role, scope) in enumerate(zip(self.unroller.roles, scopes, strict=True))
                if scope is not None and (body := stretch.get(own % self._role_count))
                for step in self.unroller.unroll(role, body, scope, [])
            )
            self._stretches[id(stretch), key] = self._slices(tuple(steps))
        return self._stretches[id(stretch), key]

    def _code(self, number: int, at: Positions, relative: bool) -> tuple[int, Positions]:
        """Turns a slice into its relative form, or back."""
        if (number, at, relative) not in self._coded:
            steps = self._slices.values[number]
            self.unroller.left -= len(steps)
            coded, after = (self.rings.encode if relative else self.rings.decode)(steps, at)
            self._coded[number, at, relative] = self._slices(coded), after
        return self._coded[number, at, relative]

    def _loop(self, loop: JointLoop, scopes: _Scopes, key: object, at: Positions) -> Outline:
        count, rhythm = loop.turns(self._trips), loop.rhythm
        enough = rhythm.head + rhythm.tail + (MOST_COPIES + 2) * rhythm.period
        skipped = max(0, count - enough) // rhythm.period * rhythm.period
        self.unroller.left -= 1 + (count - skipped) // TURNS_AN_ACTION
        if self.unroller.left < 0:
            raise TooLong
        known = self._turns.setdefault(
            (loop, key, *(it.turns(self._trips) for it in loop.inner)), {}
        )
        turns, tail = [], max(0, count - rhythm.tail)
        for turn in (*range(tail - skipped), *range(tail, count)):
            own = min(turn, rhythm.head), min(count - 1 - turn, rhythm.tail), turn % rhythm.period
            if (own, at) not in known:
                inner = [self._scope(loop, number, it, turn) for number, it in enumerate(scopes)]
                known[own, at] = self._passage(loop.body, inner, (key, own), at)
            turns.append(known[own, at])
            at = turns[-1].positions
        number, folds, steady = self._fold(tuple(it.number for it in turns), rhythm)
        if skipped and not steady:
            raise Unsteady
        unsettled = frozenset(() if steady else names_in(loop.count))
        unsettled = unsettled.union(*{it.unsettled for it in turns})
        within = sum(it.left_out for it in turns) * count // max(1, len(turns))
        folds = folds or any(it.folds for it in turns)
        return Outline(number, at, unsettled, folds, skipped + within)

    def _scope(self, loop: JointLoop, number: int, outer: Trips | None, turn: int) -> Trips | None:
        member = loop.members.get(number % self._role_count)
        return member and _variables(member, outer, turn)

    def _fold(self, turns: tuple[int, ...], rhythm: Rhythm) -> tuple[int, bool, bool]:
        """The shortened loop, whether it has a fold, and whether it is *steady*: further periods of
        the rhythm would only lengthen a fold."""
        key = turns, rhythm.period, rhythm.head, rhythm.tail
        if key not in self._folded:
            periods = (it for it in range(1, len(turns) // 3 + 1) if rhythm.period % it == 0)
            best, steady = _Series(turns), False
            for period in periods:
                series, steady = self._fold_by(turns, period, rhythm)
                if steady or (len(series.parts), not series.repeats) < (len(best.parts), True):
                    best = series
                if steady:
                    break
            self._folded[key] = self._pieces(best), bool(best.repeats), steady
        return self._folded[key]

    def _fold_by(self, turns: tuple[int, ...], period: int, rhythm: Rhythm) -> tuple[_Series, bool]:
        parts: list[int] = []
        repeats, steady, done = [], False, 0
        tail = len(turns) - rhythm.tail
        for first, end in _runs(turns, period):
            start = max(first, done)
            if end - start < 3 * period:
                continue
            copies = self._copies_of(turns[start : start + period])
            if copies is None or end - start < copies * period:
                continue
            parts += turns[done:start]
            repeats.append(_Repeat(len(parts), period, copies))
            parts += turns[start : start + copies * period]
            done = end - (end - start) % period
            # A turn is relative to those before it, so the first period past the head may differ.
            last = tail - rhythm.period
            steady |= max(start, rhythm.head + rhythm.period) <= last and tail <= end
        return _Series((*parts, *turns[done:]), tuple(repeats)), steady

    def _copies_of(self, period: tuple[int, ...]) -> int | None:
        if period not in self._copies:
            shortened = Shortened([], [])
            moves = self._spell(self._pieces(_Series(period)), self.rings.start, shortened)
            allowed = self._rotate or not any(moves)
            self._copies[period] = (
                copies_needed(shortened.slices, self.rings, moves) if allowed else None
            )
        return self._copies[period]

    def spell(self, outline: Outline) -> Shortened:
        shortened = Shortened([], [])
        self._spell(outline.number, self.rings.start, shortened)
        return shortened

    def _spell(self, number: int, at: Positions, into: Shortened) -> Positions:
        piece = self._pieces.values[number]
        if not isinstance(piece, _Series):
            number, at = self._code(piece, at, False)
            into.slices.append(self._slices.values[number])
            return at
        starts = [(len(into.slices), at)]
        for part in piece.parts:
            at = self._spell(part, at, into)
            starts.append((len(into.slices), at))
        for start, period, copies in piece.repeats:
            cuts = starts[start : start + copies * period + 1 : period]
            moves = (b - a for a, b in zip(cuts[0][1], cuts[1][1], strict=True))
            into.folds.append(Fold(tuple(cut for cut, _ in cuts), tuple(moves)))
        return at
