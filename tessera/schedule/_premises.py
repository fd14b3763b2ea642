"""What must hold of a shortened schedule for its proof to stand for the longer ones.

docs/steady-state.md gives the argument. `copies_needed` only guesses; `Premises` decides.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tessera.schedule._model import Spec
from tessera.schedule._phases import Phases
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._turns import Fold, Placed, Positions, Ring, Rings
from tessera.schedule._unroll import RoleStep, StageSlot

FEWEST_COPIES = 3
PHASES = 3  # that end within a fold, on each slot on which any does
USES = 2  # within a fold, of each stage of a region that it rotates
MOST_COPIES = PHASES + 1  # of a period that uses every stage and awaits its groups
Slice: TypeAlias = Sequence[Placed]


class Shortened(NamedTuple):
    slices: list[Slice]
    folds: list[Fold]


class _Use(NamedTuple):
    """How a region is used, whatever the stage."""

    by: int  # the list of steps
    path: object
    proxied: bool
    writes: bool
    slot: StageSlot  # at stage 0


def _region_uses(slices: Sequence[Slice]) -> dict[_Use, Counter[int]]:
    """How often at each stage."""
    uses: dict[_Use, Counter[int]] = defaultdict(Counter)
    for (own, step), times in Counter(it for steps in slices for it in steps).items():
        for writes, slots in ((False, step.reads), (True, step.writes)):
            for slot in slots:
                use = _Use(own, step.path, step.path.proxied, writes, slot._replace(stage=0))
                uses[use][slot.stage] += times
    return uses


def _commits(slices: Sequence[Slice]) -> Counter[tuple[int, str | None]]:
    """For each list and queue."""
    steps = (it for own in slices for it in own if it[1].action.family == "group")
    return Counter((own, step.action.queue) for own, step in steps if step.number is None)


def _lags(slices: Sequence[Slice]) -> dict[int, int]:
    """The most groups that each list leaves in flight at a wait."""
    lags: dict[int, int] = defaultdict(int)
    for own, step in (it for steps in slices for it in steps if it[1].action.family == "group"):
        lags[own] = max(lags[own], step.number or 0)
    return lags


def _periods_until(times: int, counts: Counter[int], ring: Ring, move: int) -> int | None:
    """How many periods it takes to use each stage so often; of a ring that stays, each in use."""
    stages = range(ring.stages) if move % ring.stages else list(counts)
    totals = Counter[int]()
    for periods in range(1, times * ring.stages + 1):
        totals.update({(it + periods * move) % ring.stages: n for it, n in counts.items()})
        if all(totals[stage] >= times for stage in stages):
            return periods
    return None


def _phase_counts(period: Sequence[Slice]) -> dict[str, Counter[int]]:
    """For each barrier and stage: the most waits of one list, or with none the most arrivals."""
    tallies: dict[tuple[bool, str, int], Counter[int]] = defaultdict(Counter)
    for own, step in (it for steps in period for it in steps):
        if step.barrier and step.action.family != "access" and step.action.kind != "expect":
            tallies[step.action.kind == "wait", step.barrier.name, own][step.barrier.stage] += 1
    waits: dict[str, Counter[int]] = defaultdict(Counter)
    arrivals: dict[str, Counter[int]] = defaultdict(Counter)
    for (waited, name, _), counts in tallies.items():
        (waits if waited else arrivals)[name] |= counts
    return arrivals | waits


def copies_needed(period: Sequence[Slice], rings: Rings, moves: Positions) -> int | None:
    """With which the premises should hold. None if the period leaves stages out for good."""
    needs = [(PHASES, it, rings.barriers[name]) for name, it in _phase_counts(period).items()]
    for use, counts in _region_uses(period).items():
        if moves[number := rings.regions[use.slot.name]]:
            needs.append((USES, counts, number))
    periods = [FEWEST_COPIES - 1]
    if any(step.action.kind == "sync" for steps in period for _, step in steps):
        periods.append(PHASES)
    for times, counts, number in needs:
        if (needed := _periods_until(times, counts, rings.all[number], moves[number])) is None:
            return None
        periods.append(needed)
    lags = _lags(period)
    periods += (-(-lags[own] // count) for (own, _), count in _commits(period).items())
    return max(periods) + 1


def lists_of(shortened: Shortened, count: int) -> tuple[list[list[RoleStep]], dict[int, int]]:
    """The steps of each role, and by its identity the slice of each."""
    lists: list[list[RoleStep]] = [[] for _ in range(count)]
    places = {}
    for place, steps in enumerate(shortened.slices):
        for own, step in steps:
            lists[own].append(RoleStep(*step))
            places[id(lists[own][-1])] = place
    return lists, places


class Premises:
    def __init__(self, spec: Spec, rings: Rings, shortened: Shortened) -> None:
        self._spec, self._rings, self._shortened = spec, rings, shortened
        self._regions = spec.region_table()
        self._uses, self._lags = _region_uses(shortened.slices), _lags(shortened.slices)
        self._overlaid = {name for it in spec.regions if it.within for name in (it.name, it.within)}

    def hold(self, translation: ScheduleMachine, places: dict[int, int]) -> bool:
        folds = self._shortened.folds
        phases = Phases(self._spec, self._rings, translation, places)
        return all(map(self._holds_of_steps, folds)) and phases.repeat(folds, PHASES)

    def _holds_of_steps(self, fold: Fold) -> bool:
        within = self._shortened.slices[fold.cuts[0] : fold.cuts[-2]]
        if any(count < self._lags[own] for (own, _), count in _commits(within).items()):
            return False
        rotated = list(self._rotated(fold))
        uses = _region_uses(within) if rotated else {}
        return all(self._is_swept(ring, uses) for ring in rotated)

    def _rotated(self, fold: Fold) -> Iterator[Ring]:
        for ring, move in zip(self._rings.all, fold.moves, strict=True):
            if move % ring.stages and not ring.is_barrier:
                yield ring

    def _is_swept(self, ring: Ring, within: dict[_Use, Counter[int]]) -> bool:
        """Whether the fold leaves no trace of what was done to one stage rather than another."""
        uses = [it for it in self._uses if it.slot.name == ring.name]
        swept = {
            it
            for it in uses
            if all(within.get(it, Counter())[stage] >= USES for stage in range(ring.stages))
        }

        def is_overwritten(use: _Use, by_proxy: bool) -> bool:
            covers = use.slot, use.slot._replace(box=())
            return any(it.writes and it.slot in covers and it.proxied >= by_proxy for it in swept)

        if ring.name in self._overlaid or not all(is_overwritten(it, False) for it in uses):
            return False
        if self._regions[ring.name].space not in ("shared", "global"):
            return swept.issuperset(uses)
        # Only a fence, or a write through the proxy, does away with the mark of an ordinary access.
        marking = [it for it in uses if not it.proxied]
        return len(marking) == len(uses) or all(
            it in swept or is_overwritten(it, True) for it in marking
        )
