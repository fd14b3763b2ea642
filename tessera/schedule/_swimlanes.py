"""One run of a schedule, laid out for a picture: a lane for each role, a column for each moment."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tessera.schedule._model import Spec
from tessera.schedule._unroll import RoleStep, StageSlot

COLUMNS = 44  # that a picture has room for


class Box(NamedTuple):
    step: RoleStep
    lane: int
    at: int  # among the steps of its lane
    column: int
    stuck: bool = False


class Swimlanes:
    """Puts each step as early as it can be. It runs on until it has placed all that is `wanted`,
    each a lane and a place in it."""

    def __init__(
        self,
        spec: Spec,
        threads: int,
        steps: Sequence[Sequence[RoleStep]],
        wanted: Collection[tuple[int, int]],
    ) -> None:
        self.boxes: list[Box] = []
        self.arrows: list[tuple[Box, Box]] = []
        self._barriers, self._threads, self._steps = spec.barrier_table(), threads, steps
        self._phases: dict[StageSlot, list[list[Box]]] = defaultdict(list)
        self._open: dict[StageSlot, list[Box]] = defaultdict(list)
        self._counts: Counter[StageSlot] = Counter()
        self._bytes: Counter[StageSlot] = Counter()
        self._waits: Counter[tuple[int, StageSlot]] = Counter()
        self._places = [0] * len(steps)
        column, spare = 0, COLUMNS
        while spare and self._advance(column):
            column += 1
            spare -= all(at < self._places[lane] for lane, at in wanted)
        self.cut = not spare and any(map(self._next, range(len(steps))))
        # Another order may reach a step that lies behind this run's hang.
        for lane, at in sorted(wanted):
            if at > self._places[lane]:
                column += 1
                self.boxes.append(Box(steps[lane][at], lane, at, column + COLUMNS))

    def _next(self, lane: int) -> RoleStep | None:
        own, at = self._steps[lane], self._places[lane]
        return own[at] if at < len(own) else None

    def _advance(self, column: int) -> bool:
        """Places the steps of one column. False if none can run."""
        heads = [self._next(lane) for lane in range(len(self._steps))]
        boxes = [Box(it, lane, self._places[lane], column) for lane, it in enumerate(heads) if it]
        ready = [(box, it) for box in boxes if (it := self._causes(box, heads)) is not None]
        if not ready:
            self.boxes += [box._replace(stuck=True) for box in boxes]
        for box, causes in ready:
            self._place(box, causes)
        return bool(ready)

    def _causes(self, box: Box, heads: Sequence[RoleStep | None]) -> list[Box] | None:
        """The arrivals that let a step go on, or None while it is blocked."""
        step, action = box.step, box.step.action
        if action.kind == "sync" and action.scope != "role":
            met = all(
                head and (head.action.kind, head.action.scope) == ("sync", action.scope)
                for own, head in zip(self._steps, heads, strict=True)
                if own and (action.scope == "cluster" or own[0].role.block == step.role.block)
            )
            return [] if met else None
        if action.kind != "wait" or not step.barrier:
            return []
        phases = self._phases[step.barrier]
        if step.number is not None:
            if len(phases) % 2 == step.number:
                return None
            return phases[-1] if phases else []
        wanted = self._waits[box.lane, step.barrier]
        return phases[wanted] if wanted < len(phases) else None

    def _place(self, box: Box, causes: list[Box]) -> None:
        self.boxes.append(box)
        self.arrows += [(cause, box) for cause in causes]
        self._places[box.lane] += 1
        if box.step.action.kind == "wait" and box.step.barrier:
            self._waits[box.lane, box.step.barrier] += 1
        for slot in box.step.signalled:
            self._signal(box, slot)

    def _signal(self, box: Box, slot: StageSlot) -> None:
        action, barrier = box.step.action, self._barriers[slot.name]
        self._bytes[slot] += (box.step.number or 0) * (-1 if action.kind == "load" else 1)
        if action.kind not in ("load", "expect"):
            weight = box.step.role.weight(barrier.unit, self._threads)
            self._counts[slot] += 1 if action.elected else weight
        if action.bytes is None or action.kind == "load":
            self._open[slot].append(box)
        if self._counts[slot] >= barrier.count and not self._bytes[slot]:
            self._phases[slot].append(self._open.pop(slot, []))
            self._counts[slot] = 0
