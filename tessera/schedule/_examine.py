"""What a survey has found, and how one machine adds to it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tessera._explore import Exploration, Method, explore
from tessera.schedule._codes import HARMLESS
from tessera.schedule._excuses import excuse
from tessera.schedule._exits import unawaited
from tessera.schedule._faults import flaws_of
from tessera.schedule._local import local_flaws
from tessera.schedule._model import RoleAction, Spec
from tessera.schedule._targets import Target
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._unroll import RoleStep, Trips
from tessera.schedule._words import Flaw, Phrasing

ACTION_COST = 1000  # explorer steps that take as long as unrolling and translating one action
SETUP_COST = 20 * ACTION_COST
MAX_FINDINGS = 64
MAX_ALIKE = 4  # with one code on the same lines, as a loop in Python makes them
PATIENCE = 20_000 * ACTION_COST  # spent on further trip counts once the check cannot be whole


class Effort(NamedTuple):
    budget: int
    method: Method
    thorough: bool  # it goes on past the flaws that leave the kernel running


@dataclass
class Survey:
    flaws: dict[tuple[str, frozenset[RoleAction]], tuple[Flaw, Trips]] = field(default_factory=dict)
    covered: list[Trips] = field(default_factory=list)
    unawaited: dict[RoleAction, RoleStep] = field(default_factory=dict)
    examined: int = 0  # machines
    last: ScheduleMachine | None = None  # of those, in a thorough survey
    folded: bool = False  # some of them had turns left out, or stood for longer ones
    limit: str = ""  # that it met
    stopped: str | None = None  # how far it got with the trips that it met the limit at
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
    result: Survey, translation: ScheduleMachine, words: Phrasing, effort: Effort
) -> Exploration:
    """The explorer stops searching once it has a fault. So it starts again without the faults that
    leave the kernel running, until it finds no more of them."""
    while True:
        left = max(1, effort.budget - result.spent)
        if result.blocked:  # whatever else is found, there will be no proof
            left = min(left, PATIENCE)
        found = explore(translation.machine, left, effort.method, max_findings=MAX_FINDINGS)
        result.spent += found.steps
        flaws = list(flaws_of(translation, found.faults, words))
        for flaw in flaws:
            result.keep(flaw, result.stopped_at)
        result.blocked |= any(flaw.code not in HARMLESS for flaw in flaws)
        if not (effort.thorough and found.faults and excuse(translation, found.faults)):
            result.blocked |= bool(found.faults)
            return found


def examine(
    result: Survey, spec: Spec, target: Target, steps: Sequence[Sequence[RoleStep]], effort: Effort
) -> tuple[ScheduleMachine, Exploration]:
    """Adds the flaws of these steps, which are those at the trip counts `result.stopped_at`."""
    result.spent += SETUP_COST
    translation = ScheduleMachine(spec, target.lanes, steps)
    for flaw in local_flaws(spec, steps, translation.table.memory.cells):
        result.keep(flaw, result.stopped_at)
    found = _explore_past_flaws(result, translation, Phrasing(spec), effort)
    if effort.thorough:
        result.unawaited |= {it.action: it for it in unawaited(spec, target.lanes, steps)}
        result.last = translation
    return translation, found
