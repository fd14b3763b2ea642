"""The synchronisation of a schedule, over its trip counts and within a budget."""

from collections.abc import Collection

from tessera._explore import DEFAULT_MEMORY, Method
from tessera.schedule._counts import Counts
from tessera.schedule._examine import ACTION_COST, PATIENCE, Effort, Survey, examine
from tessera.schedule._launches import alike_launches
from tessera.schedule._model import Spec
from tessera.schedule._steady import SteadyState, is_worth_shortening
from tessera.schedule._targets import Target
from tessera.schedule._unroll import TooLong, Trips, Unroller


class _Surveyor:
    def __init__(self, spec: Spec, target: Target, effort: Effort, result: Survey) -> None:
        self._spec, self._target, self._effort = spec, target, effort
        self.result, self.steady = result, None
        if effort.method is Method.AUTO and is_worth_shortening(spec):
            self.steady = SteadyState(spec, target, effort)

    def stride(self, trip: str) -> int:
        return self.steady.joiner.stride(trip) if self.steady else 1

    def visit(self, trips: Trips) -> Collection[str]:
        """Checks these counts, and gives the trips in which they stand for no others."""
        result, thorough = self.result, self._effort.thorough
        result.stopped_at = trips
        if self.steady and (unsettled := self.steady.cover(result, trips)) is not None:
            result.covered.append(trips)
            return unsettled
        if self.steady and self.steady.faulty and self.steady.faulty.folds and not thorough:
            self._stop("", "its steady state has a flaw")
            return trips
        early = list(self.steady.first_flaws(result)) if self.steady else []
        for flaw in early:
            result.keep(flaw, trips)
        if early:
            result.covered.append(trips)
            result.blocked = True
        else:
            self._unroll(trips)
        result.blocked |= bool(result.flaws) and not thorough
        return trips

    def _stop(self, limit: str, how_far: str) -> None:
        self.result.limit, self.result.stopped = limit, how_far

    def _unroll(self, trips: Trips) -> None:
        result, budget = self.result, self._effort.budget
        limit = (budget - result.spent) // ACTION_COST
        unroller = Unroller(self._spec, limit)
        try:
            steps = unroller.steps(trips)
        except TooLong:
            too_long = f"the loops unroll to more than the {max(limit, 0):,} actions left"
            self._stop(f"the budget of {budget:,} steps", too_long)
            result.spent = budget
            return
        result.spent += (limit - unroller.left) * ACTION_COST
        result.examined += 1
        _, found = examine(result, self._spec, self._target, steps, self._effort)
        if found.proved or result.blocked:
            result.covered.append(trips)
            return
        how_far = f"it had followed {found.runs:,} runs through {found.states:,} choices"
        if result.spent >= budget:
            self._stop(f"the budget of {budget:,} steps", how_far)
        else:
            self._stop(f"the explorer's memory of {DEFAULT_MEMORY:,} bytes", how_far)


def survey(
    spec: Spec,
    target: Target,
    budget: int,
    likeliest: Trips | None = None,
    patience: int = PATIENCE,
    method: Method = Method.AUTO,
) -> Survey:
    """With no `patience` it stops at the first flaw of any kind. The `likeliest` counts to have one
    go first."""
    result, effort, deadline = Survey(), Effort(budget, method, thorough=patience > 0), None
    for part in alike_launches(spec):
        surveyor = _Surveyor(part, target, effort, result)
        counts, early = Counts(part, surveyor.stride), {}
        if likeliest is not None:
            first = {it.name: likeliest.get(it.name, it.low) for it in counts.trips}
            early[tuple(first.items())] = surveyor.visit(first)
        while True:
            if result.blocked and deadline is None:
                deadline = result.spent + patience
            if result.stopped or (deadline is not None and result.spent >= deadline):
                return result
            if (trips := counts.take()) is None:
                break
            known = early.get(tuple(trips.items()))
            counts.go_on_from(trips, surveyor.visit(trips) if known is None else known)
    return result
