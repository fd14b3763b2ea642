"""Steps in words, and the flaws that are found among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tessera._report import Event, Finding
from tessera.schedule._actions import ACTIONS
from tessera.schedule._model import RoleAction, Spec
from tessera.schedule._origin import LAUNCH
from tessera.schedule._unroll import RoleStep, StageSlot, values_text

TRACE_EVENTS = 200


@dataclass(frozen=True)
class Flaw:
    """A finding that is worded only if it is reported. It is placed at the last of its steps."""

    code: str
    steps: Sequence[RoleStep]
    message: Callable[["Phrasing"], str]
    trace: Callable[[], Sequence[RoleStep]] = tuple

    @property
    def key(self) -> tuple[str, frozenset[RoleAction]]:
        return self.code, frozenset(step.action for step in self.steps)


class StepEvents(list[Event]):
    """Events that know their actions. Those that a loop in Python made can read alike."""

    actions: Sequence[RoleAction] = ()


class Phrasing:
    def __init__(self, spec: Spec) -> None:
        self._regions = {name: it.stages for name, it in spec.region_table().items()}
        self._barriers = {name: it.stages for name, it in spec.barrier_table().items()}
        self._everywhere = {it.name for it in spec.regions if it.space == "global"}
        self._clustered = spec.blocks > 1
        self._launches = dict(enumerate(spec.origin.launches)) if spec.origin else None

    def values(self, variables: Mapping[str, int]) -> str:
        """A compiled kernel's loops are not its author's, and its launch is told by arguments."""
        if self._launches is None:
            return values_text(variables)
        return self._launches.get(variables.get(LAUNCH, 0), "")

    @staticmethod
    def _slot(slot: StageSlot, stages: Mapping[str, int]) -> str:
        name = f"{slot.name}[{slot.stage}]" if stages[slot.name] > 1 else slot.name
        part = ", ".join(f"{it.start}:{it.stop}" for it in slot.box)
        return f"{name}[{part}]" if part else name

    def region(self, slot: StageSlot) -> str:
        name = self._slot(slot, self._regions)
        placed = self._clustered and slot.name not in self._everywhere
        return f"{name} in block {slot.block}" if placed else name

    def barrier(self, step: RoleStep) -> str:
        if not step.barrier:
            named = f' "{step.action.name}"' if step.action.name else ""
            return step.action.barrier or f"a {step.action.scope} sync{named}"
        name = self._slot(step.barrier, self._barriers)
        blocks = list(dict.fromkeys(it.block for it in step.signalled))
        if blocks in ([], [step.role.block]):
            return name
        noun = "blocks" if len(blocks) > 1 else "block"
        return f"{name} in {noun} {', '.join(map(str, blocks))}"

    def deed(self, step: RoleStep) -> str:
        action = step.action
        if action.family == "access":
            verbs = {"reads": step.reads, "writes": step.writes}
            parts = (
                f"{verb} {', '.join(map(self.region, it))}" for verb, it in verbs.items() if it
            )
            manner = " asynchronously" if action.asynchronous else ""
            return f"{' and '.join(parts) or 'computes'}{manner}"
        deed = ACTIONS[action.kind].deed.format(barrier=self.barrier(step), number=step.number)
        return deed if action.parity is None else f"{deed} with parity {step.number}"

    def event(self, step: RoleStep) -> Event:
        at = f", at {values}" if (values := self.values(step.variables)) else ""
        return Event(f"{step.role.name} {self.deed(step)}{at}", step.action.where)

    def finding(self, flaw: Flaw, repair: str | None = None) -> Finding:
        steps = flaw.trace()
        trace = [self.event(step) for step in steps[-TRACE_EVENTS:]]
        if len(steps) > TRACE_EVENTS:
            trace.insert(0, Event(f"{len(steps) - TRACE_EVENTS:,} earlier steps"))
        related = StepEvents(map(self.event, flaw.steps))
        related.actions = [step.action for step in flaw.steps]
        where = flaw.steps[-1].action.where
        return Finding(flaw.code, flaw.message(self), where, related, trace, repair)
