"""Proves long loops, and every count of them, from a few turns of their steady state."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from tessera._explore import ExplorerFinding, Method, explore
from tessera.schedule._examine import ACTION_COST, MAX_FINDINGS, Effort, Survey, examine
from tessera.schedule._faults import flaws_of
from tessera.schedule._index import evaluate
from tessera.schedule._joints import Joiner
from tessera.schedule._model import ControlBlock, Spec, Statement
from tessera.schedule._premises import Premises, Shortened, lists_of
from tessera.schedule._shorten import Shortener, Unsteady
from tessera.schedule._targets import Target
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._unroll import RoleStep, StageSlot, TooLong, Trips
from tessera.schedule._words import Flaw, Phrasing

FEW_TURNS = 28  # that are quicker to unroll
MAX_FAILURES = 3  # shortened schedules that prove nothing, after which no more are tried
MOST_UNROLLED = 5000  # turns beyond those of a faulty shortened schedule
# docs/steady-state.md makes its argument for these, and anything new turns the shortcut off.
_KNOWN_ACTIONS = frozenset(
    {
        *("load", "store", "compute", "arrive", "expect", "wait", "sync", "fence", "commit"),
        *("wait_async", "tensor_commit", "tensor_fence", "invalidate"),
    }
)
_KNOWN_FIELDS = frozenset(
    {
        *("role", "action", "variables", "reads", "writes", "barrier", "number", "path"),
        *("signalled", "name", "stage", "block", "box"),
    }
)


def _most_turns(body: Sequence[Statement], greatest: Trips) -> int:
    """Of any nest of loops. A count that depends on other loops is taken as one turn."""
    most = 1
    for block in (it for it in body if isinstance(it, ControlBlock)):
        turns = 1
        with contextlib.suppress(KeyError, ArithmeticError, ValueError):
            turns = evaluate(block.count, greatest) if block.variable else 1
        most = max(most, turns * _most_turns(block.body, greatest))
    return most


def is_worth_shortening(spec: Spec) -> bool:
    greatest = {trip.name: trip.high for trip in spec.trips}
    turns = (_most_turns(role.body, greatest) for role in spec.roles)
    return (
        max([0, *greatest.values(), *turns]) > FEW_TURNS
        and all(action.kind in _KNOWN_ACTIONS for _, action in spec.actions())
        and _KNOWN_FIELDS.issuperset(RoleStep.__annotations__ | StageSlot.__annotations__)
    )


class SteadyState:
    def __init__(self, spec: Spec, target: Target, effort: Effort) -> None:
        self._spec, self._target, self._effort = spec, target, effort
        self.joiner = Joiner(spec)
        self._shortener, self._rotates = Shortener(spec, self.joiner, rotate=True), True
        self._checked: set[int] = set()  # outlines
        self._failures = self._left_out = 0
        self.faulty: Shortened | None = None  # of the last counts, if that has a new flaw

    def cover(self, result: Survey, trips: Trips) -> Collection[str] | None:
        """Checks these counts, and gives the trips in which they stand for no others. None if they
        have to be unrolled whole."""
        self.faulty = None
        if self._failures >= MAX_FAILURES:
            return None
        unroller = self._shortener.unroller
        limit = unroller.left = (self._effort.budget - result.spent) // ACTION_COST
        try:
            outline = self._shortener.outline(trips)
            self._left_out = outline.left_out
            fresh = outline.number not in self._checked
            shortened = self._shortener.spell(outline) if fresh else None
        except (TooLong, Unsteady):
            self._failures = MAX_FAILURES
            return None
        finally:
            result.spent += (1 + limit - max(unroller.left, 0)) * ACTION_COST
        if shortened is None or self._check(result, shortened):
            self._checked.add(outline.number)
            result.folded |= outline.folds
            return outline.unsettled
        if self._rotates and outline.folds and not self.faulty:
            self._shortener, self._rotates = Shortener(self._spec, self.joiner, rotate=False), False
            self._checked.clear()
            return self.cover(result, trips)
        self._failures += outline.folds and not self.faulty
        return None

    def _check(self, result: Survey, shortened: Shortened) -> bool:
        """Whether it, and any longer one, has no flaw but those that the survey has gone past."""
        lists, places = lists_of(shortened, len(self._shortener.unroller.roles))
        trial = Survey(spent=result.spent + len(places) * ACTION_COST)
        effort = self._effort._replace(method=Method.CLOCKS)
        translation, found = examine(trial, self._spec, self._target, lists, effort)
        result.spent, result.examined = trial.spent, result.examined + 1
        if trial.blocked or not trial.flaws.keys() <= result.flaws.keys():
            self.faulty = shortened
            return False
        premises = Premises(self._spec, self._shortener.rings, shortened)
        if not found.proved or (shortened.folds and not premises.hold(translation, places)):
            return False
        result.unawaited, result.last = trial.unawaited | result.unawaited, trial.last
        return True

    def first_flaws(self, result: Survey) -> Iterator[Flaw]:
        """For counts that are slow to unroll: the flaws of `faulty` that come before any turn is
        left out, and so are the schedule's own."""
        if not (self.faulty and self._left_out > MOST_UNROLLED):
            return
        end = min(fold.cuts[-1] for fold in self.faulty.folds)
        lists, places = lists_of(self.faulty, len(self._shortener.unroller.roles))
        translation = ScheduleMachine(self._spec, self._target.lanes, lists)
        left = max(1, self._effort.budget - result.spent)
        found = explore(translation.machine, left, Method.CLOCKS, max_findings=MAX_FINDINGS)
        result.spent += found.steps
        start = min(fold.cuts[0] for fold in self.faulty.folds)
        going_on = {own[-1].role for own in lists if own and places[id(own[-1])] >= start}

        def is_early(fault: ExplorerFinding) -> bool:
            ops = [fault.op, fault.other, *fault.trace, *fault.blocked]
            steps = [translation.origins[op] for op in ops if op >= 0]
            stuck = {translation.origins[op].role for op in fault.blocked}
            return all(places[id(it)] < end for it in steps) and (not stuck or stuck >= going_on)

        early = [fault for fault in found.faults if is_early(fault)]
        yield from flaws_of(translation, early, Phrasing(self._spec))
