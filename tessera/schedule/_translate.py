"""A schedule's steps as a machine for the explorer.

A role's threads drift apart, and two engines stand for them all. The front is the fastest thread:
it passes waits, and accesses start from it. The back is the slowest: it joins those accesses and
then arrives. So two accesses of a role are ordered only if the front has waited for the back in
between. The one thread that issues bulk copies and elected arrivals is a flow between the two.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tessera._explore import Machine, Op
from tessera.schedule._arguments import malformed
from tessera.schedule._model import RoleAction, RoleSpec, Spec
from tessera.schedule._unroll import Groups, RoleStep, StageSlot

BLOCK_SYNC: StageSlot = ("", 0)


class ScheduleMachine:
    def __init__(self, spec: Spec, lanes: int, steps: Sequence[Sequence[RoleStep]]) -> None:
        self.machine = Machine(engines=2 * len(steps))
        self.origins: list[RoleStep] = []  # of each operation
        self.cells: dict[StageSlot, int] = {}
        self.lanes, self.regions, self.barriers = lanes, spec.region_table(), spec.barrier_table()
        self._slots: dict[StageSlot, int] = {}
        self._tags: dict[RoleAction, int] = {}
        self._role_count = len(steps)
        self.unfenced = self._count_unfenced(steps)
        for number, own in enumerate(steps):
            if own:
                _RoleWriter(self, number, own).write()
        self.machine.cells = len(self.cells)

    def _count_unfenced(
        self, steps: Sequence[Sequence[RoleStep]]
    ) -> dict[StageSlot, dict[tuple[RoleSpec, RoleSpec], int]]:
        """A counter for each slot, ordinary writer and asynchronous reader: 1 until a fence."""
        readers: dict[StageSlot, dict[RoleSpec, None]] = defaultdict(dict)
        counters: dict[StageSlot, dict[tuple[RoleSpec, RoleSpec], int]] = defaultdict(dict)
        for step in (it for own in steps for it in own if it.action.uses_async_proxy):
            for slot in step.reads:
                if self.regions[slot[0]].space == "shared":
                    readers[slot][step.role] = None
        if not readers:
            return {}
        for step in (it for own in steps for it in own if not it.action.uses_async_proxy):
            for slot in step.writes:
                for reader in readers.get(slot, ()):
                    if (step.role, reader) not in counters[slot]:
                        counters[slot][step.role, reader] = len(self.machine.counters)
                        self.machine.counters.append(0)
        return dict(counters)

    def barrier(self, slot: StageSlot) -> int:
        if slot not in self._slots:
            self._slots[slot] = len(self.machine.barriers)
            count = self._role_count if slot == BLOCK_SYNC else self.barriers[slot[0]].count
            self.machine.barriers.append(count)
        return self._slots[slot]

    def add(
        self,
        step: RoleStep,
        kind: Op,
        thread: int,
        after: int,
        target: int = 0,
        value: int = 0,
        extra: int = 0,
    ) -> int:
        self.origins.append(step)
        tag = self._tags.setdefault(step.action, len(self._tags))
        self.machine.ops.append((kind, thread, after, target, value, extra, tag))
        return len(self.origins) - 1


class _RoleWriter:
    def __init__(self, whole: ScheduleMachine, number: int, steps: Sequence[RoleStep]) -> None:
        self.whole, self.add, self.steps, self.role = whole, whole.add, steps, steps[0].role
        self.front = 2 * number
        self.back = self.front if self.role.solo else self.front + 1
        self.elected = self.front if self.role.solo else whole.machine.flow()
        self.deferred = whole.machine.flow()  # makes the asynchronous arrivals
        self.lead = -1  # the front's last operation
        self.loose: list[int] = []  # what the back has yet to join
        self.undeferred: list[int] = []  # what `deferred` has yet to join
        self.ends: dict[int, int] = {}  # the last operation of each asynchronous step
        self.written: dict[StageSlot, int] = {}  # since the last fence, with `lead` at the time
        self.groups = Groups()
        self.waits: Counter[StageSlot] = Counter()

    def write(self) -> None:
        for at, step in enumerate(self.steps):
            for done in self.groups.advance(at, step):
                self.complete(step, done)
            match step.action.family:
                case "access":
                    self.access(at, step)
                case "signal":
                    if step.barrier:  # an undeclared one is a finding already
                        self.arrive(step, step.barrier)
                case "wait":
                    if step.barrier:
                        self.wait(step, step.barrier)
                case "sync":
                    self.sync(step)
                case "fence":
                    self.fence(at, step)
                case "group":
                    pass  # `groups` has taken it
                case _:
                    raise malformed(step.action.where, f"no rule says what {step.action.kind} does")

    def on_front(self, step: RoleStep, kind: Op, *rest: int, after: int = -1) -> None:
        self.lead = self.add(step, kind, self.front, after, *rest)

    def on_back(self, step: RoleStep, kind: Op, *rest: int) -> int:
        for end in self.loose:
            self.add(step, Op.MARK, self.back, end)
        self.loose.clear()
        op = self.add(step, kind, self.back, self.lead, *rest)
        if self.role.solo:
            self.lead = op
        return op

    def on_elected(self, step: RoleStep, kind: Op, *rest: int) -> int:
        op = self.add(step, kind, self.elected, self.lead, *rest)
        self.join(step, op)
        return op

    def join(self, step: RoleStep, end: int) -> None:
        if self.role.solo:
            self.on_front(step, Op.MARK, after=end)
        else:
            self.loose.append(end)

    def complete(self, wait: RoleStep, at: int) -> None:
        done = self.steps[at]
        if at in self.ends:
            self.join(wait, self.ends[at])
            if done.action.is_bulk and not self.role.solo:
                self.add(wait, Op.MARK, self.elected, self.ends[at])
        if not done.action.uses_async_proxy:
            self.written |= dict.fromkeys(done.writes, self.lead)

    def effects(self, step: RoleStep) -> list[tuple[Op, int, int, int]]:
        whole, proxied = self.whole, step.action.uses_async_proxy
        effects: list[tuple[Op, int, int, int]] = []
        for kind, slots in ((Op.READ, step.reads), (Op.WRITE, step.writes)):
            for slot in slots:
                space = whole.regions[slot[0]].space
                if space == "register":
                    continue
                cell = whole.cells.setdefault(slot, len(whole.cells))
                effects.append((kind, cell, 1, space == "shared"))
                for (writer, reader), counter in whole.unfenced.get(slot, {}).items():
                    if kind == Op.READ and proxied and reader is self.role:
                        effects.append((Op.EXPECT, counter, 0, 0))
                    elif kind == Op.WRITE and not proxied and writer is self.role:
                        effects.append((Op.SET, counter, 1, 0))
        if step.barrier and step.number:
            effects.append((Op.ARRIVE, whole.barrier(step.barrier), 0, -step.number))
        return effects

    def access(self, at: int, step: RoleStep) -> None:
        if not (effects := self.effects(step)):
            return
        action, flow = step.action, self.whole.machine.flow()
        after = self.on_elected(step, Op.MARK) if action.is_bulk else self.lead
        for kind, *rest in effects:
            end, after = self.add(step, kind, flow, after, *rest), -1
        if not action.asynchronous:
            self.join(step, end)
            self.written |= dict.fromkeys(step.writes, self.lead)
            return
        self.ends[at] = end
        if not action.is_bulk:
            self.undeferred.append(end)

    def arrive(self, step: RoleStep, slot: StageSlot) -> None:
        action, barrier, size = step.action, self.whole.barrier(slot), step.number or 0
        weight = self.role.weight(self.whole.barriers[slot[0]].unit, self.whole.lanes)
        if action.kind == "expect":
            if size:
                self.on_elected(step, Op.ARRIVE, barrier, 0, size)
        elif action.elected:
            self.on_elected(step, Op.ARRIVE, barrier, 1, size)
        elif action.asynchronous:
            for end in self.undeferred:
                self.add(step, Op.MARK, self.deferred, end)
            self.undeferred.clear()
            issue = self.on_back(step, Op.MARK)
            self.add(step, Op.ARRIVE, self.deferred, issue, barrier, weight, size)
        else:
            self.on_back(step, Op.ARRIVE, barrier, weight, size)

    def wait(self, step: RoleStep, slot: StageSlot) -> None:
        barrier = self.whole.barrier(slot)
        if step.number is None:
            kind, value = Op.WAIT_PHASE, self.waits[slot]
        else:
            kind, value = Op.WAIT_PARITY, step.number
        self.waits[slot] += 1
        self.on_front(step, kind, barrier, value)
        if not self.role.solo:  # the slowest thread can still be lapped
            self.on_back(step, kind, barrier, value)

    def sync(self, step: RoleStep) -> None:
        if step.action.scope == "role":
            self.on_front(step, Op.MARK, after=self.on_back(step, Op.MARK))
            return
        barrier = self.whole.barrier(BLOCK_SYNC)
        self.on_back(step, Op.ARRIVE, barrier, 1)
        self.on_front(step, Op.WAIT_PHASE, barrier, self.waits[BLOCK_SYNC])
        self.waits[BLOCK_SYNC] += 1

    def fence(self, at: int, step: RoleStep) -> None:
        """Covers what the role has written, and what it is about to read."""
        coming: dict[StageSlot, None] = {}
        for later in range(at + 1, len(self.steps)):
            if self.steps[later].action.kind == "fence":
                break
            if self.steps[later].action.uses_async_proxy:
                coming |= dict.fromkeys(self.steps[later].reads)
        # With no wait since its own write, the fastest thread's fence cannot cover the others'.
        fresh = {(slot, self.role) for slot, lead in self.written.items() if lead == self.lead}
        for slot in coming:
            for (writer, reader), counter in self.whole.unfenced.get(slot, {}).items():
                if reader is self.role and (slot, writer) not in fresh:
                    self.on_front(step, Op.SET, counter, 0)
        for slot in self.written:
            for (writer, _), counter in self.whole.unfenced.get(slot, {}).items():
                if writer is self.role:
                    self.on_back(step, Op.SET, counter, 0)
        self.written.clear()
