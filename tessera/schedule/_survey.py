"""The synchronisation of a schedule, over its trip counts and within a budget."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from tessera._explore import Exploration, Method, explore
from tessera.schedule._codes import HARMLESS
from tessera.schedule._excuses import excuse
from tessera.schedule._exits import unawaited
from tessera.schedule._faults import flaws_of
from tessera.schedule._local import local_flaws
from tessera.schedule._model import RoleAction, Spec
from tessera.schedule._targets import Target
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._unroll import RoleStep, TooLong, Trips, Unroller
from tessera.schedule._words import Flaw, Phrasing

ACTION_COST = 1000  # explorer steps that take as long as unrolling and translating one action
SETUP_COST = 20 * ACTION_COST
MAX_FINDINGS = 64
MAX_ALIKE = 4  # with one code on the same lines, as a loop in Python makes them
PATIENCE = 20_000 * ACTION_COST  # spent on further trip counts once the check cannot be whole


@dataclass
class Survey:
    flaws: dict[tuple[str, frozenset[RoleAction]], tuple[Flaw, Trips]] = field(default_factory=dict)
    covered: list[Trips] = field(default_factory=list)
    unawaited: dict[RoleAction, RoleStep] = field(default_factory=dict)
    stopped: str | None = None  # how far it got with the trips that the budget ran out on
    stopped_at: Trips = field(default_factory=dict)
    spent: int = 0
    blocked: bool = False  # by a flaw that the check cannot go on past
    _alike: Counter[object] = field(default_factory=Counter)

    def keep(self, flaw: Flaw, trips: Trips) -> None:
        lines = flaw.code, *((step.role, step.action.where) for step in flaw.steps)
        if flaw.key not in self.flaws and self._alike[lines] < MAX_ALIKE:
            self._alike[lines] += 1
            self.flaws[flaw.key] = flaw, trips

    @property
    def proved(self) -> bool:
        return self.stopped is None and not self.flaws

    @property
    def exhaustive(self) -> bool:
        """There is no flaw but those that were found."""
        return self.stopped is None and not self.blocked


def _explore_past_flaws(
    result: Survey,
    translation: ScheduleMachine,
    words: Phrasing,
    budget: int,
    method: Method,
    thorough: bool,
) -> Exploration:
    """The explorer stops searching once it has a fault. So it starts again without the faults that
    leave the kernel running, until it finds no more of them."""
    while True:
        left = max(1, budget - result.spent)
        if result.blocked:  # whatever else is found, there will be no proof
            left = min(left, PATIENCE)
        found = explore(translation.machine, left, method, max_findings=MAX_FINDINGS)
        result.spent += found.steps
        flaws = list(flaws_of(translation, found.faults, words))
        for flaw in flaws:
            result.keep(flaw, result.stopped_at)
        result.blocked |= any(flaw.code not in HARMLESS for flaw in flaws)
        if not (thorough and found.faults and excuse(translation, found.faults)):
            result.blocked |= bool(found.faults)
            return found


def _examine(
    result: Survey,
    spec: Spec,
    target: Target,
    trips: Trips,
    budget: int,
    method: Method,
    thorough: bool,
) -> None:
    limit = (budget - result.spent) // ACTION_COST
    unroller = Unroller(spec, limit)
    try:
        steps = unroller.steps(trips)
    except TooLong:
        result.stopped = f"the loops unroll to more than the {max(limit, 0):,} actions left"
        result.spent = budget
        return
    result.spent += SETUP_COST + (limit - unroller.left) * ACTION_COST
    translation = ScheduleMachine(spec, target.lanes, steps)
    for flaw in local_flaws(spec, steps):
        result.keep(flaw, trips)
    found = _explore_past_flaws(result, translation, Phrasing(spec), budget, method, thorough)
    result.unawaited |= {step.action: step for step in unawaited(spec, target.lanes, steps)}
    if found.proved or result.blocked:
        result.covered.append(trips)
    else:
        result.stopped = f"it had followed {found.runs:,} runs through {found.states:,} choices"


def survey(
    spec: Spec,
    target: Target,
    counts: Iterable[Trips],
    budget: int,
    patience: int = PATIENCE,
    method: Method = Method.AUTO,
) -> Survey:
    """With no `patience` it stops at the first flaw of any kind."""
    result, deadline = Survey(), None
    for trips in counts:
        if deadline is not None and result.spent >= deadline:
            break
        result.stopped_at = trips
        _examine(result, spec, target, trips, budget, method, thorough=patience > 0)
        if result.stopped:
            break
        result.blocked |= bool(result.flaws) and not patience
        if result.blocked and deadline is None:
            deadline = result.spent + patience
    return result
