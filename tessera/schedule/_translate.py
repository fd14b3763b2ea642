"""A schedule's steps as a machine for the explorer. `_threads` says what stands for a role."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from tessera._explore import Op
from tessera.schedule._arguments import malformed
from tessera.schedule._effects import EffectTable
from tessera.schedule._marking import RoleMarks
from tessera.schedule._model import Spec
from tessera.schedule._paths import (
    ASYNC_COPY,
    BULK_LOAD,
    BY_LANES,
    TENSOR_CORE,
    WARPGROUP,
    is_one_warpgroup,
)
from tessera.schedule._tensor_order import LaneOrder, TensorCoreOrder
from tessera.schedule._threads import Recording, RoleThreads
from tessera.schedule._unroll import Groups, RoleStep, StageSlot


class ScheduleMachine(Recording):
    """Two engines for each list of steps, and in a cluster one more for each block's exit."""

    def __init__(self, spec: Spec, lanes: int, steps: Sequence[Sequence[RoleStep]]) -> None:
        super().__init__(engines=2 * len(steps))
        self.compiled = spec.origin is not None
        self.lanes, self.table = lanes, EffectTable(spec, self, steps)
        self.regions, self.barriers = self.table.regions, self.table.barriers
        self.machine.engines += len(self.table.exits)
        self.machine.cells = self.table.memory.count + len(self.table.lifetimes)
        last: dict[int, RoleStep] = {}
        for number, own in enumerate(steps):
            if own:
                writer = _RoleWriter(self, number, own)
                writer.write()
                if self.table.exits:
                    step = last[own[-1].role.block] = own[-1]
                    end = writer.on_back(step, Op.MARK)
                    self.add(step, Op.MARK, 2 * len(steps) + step.role.block, end)
        for block, step in last.items():
            self.add(step, Op.SET, 2 * len(steps) + block, -1, self.table.exits[block], 1)


class _RoleWriter(RoleThreads):
    def __init__(self, whole: ScheduleMachine, number: int, steps: Sequence[RoleStep]) -> None:
        super().__init__(whole, number, steps[0].role)
        self.whole, self.table, self.steps = whole, whole.table, steps
        self.marks = RoleMarks(whole.table, self, steps)
        self.core = TensorCoreOrder(whole, whole.table.memory)
        self.by_lanes = LaneOrder(whole, self.role, whole.compiled)
        self.undeferred: list[tuple[int, int]] = []  # what `deferred` has yet to join: place, end
        self.ends: dict[int, list[int]] = {}  # the last operations of each step in a group
        self.groups = Groups()
        self.waits: Counter[int] = Counter()
        self.slowest_wait = -1  # the back's last
        self.behind: dict[int, int] = {}  # `slowest_wait` at each wgmma in flight
        self.is_warpgroup = is_one_warpgroup(self.role, whole.compiled)

    def write(self) -> None:
        for at, step in enumerate(self.steps):
            for done in self.groups.advance(at, step):
                self.complete(step, done)
            match step.action.family:
                case "access":
                    self.access(at, step)
                case "signal":
                    if step.barrier:  # an undeclared one is a finding already
                        self.signal(step, step.barrier)
                case "wait":
                    if step.barrier:
                        self.wait(step, step.barrier)
                case "end":
                    if step.barrier:
                        self.on_elected(step, Op.WRITE, self.table.lifetimes[step.barrier], 1)
                case "sync":
                    self.sync(step)
                case "fence":
                    self.marks.fence(at)
                case "group":
                    pass  # `groups` has taken it
                case _:
                    raise malformed(step.action.where, f"no rule says what {step.action.kind} does")

    def complete(self, wait: RoleStep, at: int) -> None:
        """One thread that has waited for a wgmma knows that all its warpgroup's share is done."""
        is_known = self.steps[at].path.elected or at in self.behind
        for end in self.ends.pop(at, ()):
            self.join(wait, end)
            if is_known and not self.role.solo:
                self.add(wait, Op.MARK, self.elected, end)
        if at in self.behind:
            self.add(wait, Op.MARK, self.elected, self.behind.pop(at))
        self.marks.complete(at)

    def access(self, at: int, step: RoleStep) -> None:
        path, flow, compiled = step.path, self.whole.machine.flow, self.whole.compiled
        if self.role.solo and (path.proxied or step.action.asynchronous):
            self.marks.publish()
        if path is BULK_LOAD:
            self.bulk_load(step)
            return
        in_tensor, others, marks = self.table.access(step)
        if not (in_tensor or others):
            return
        after = self.on_elected(step, Op.MARK) if path.elected else self.lead
        others = self.table.running(step) + others
        if path is TENSOR_CORE:
            self.marks.ever_set.update(marks.left)
            ends = [
                self.core.issue(step, others + [(Op.SET, it, 1, 0) for it in marks.left], after)
            ]
        else:
            ends = [self.whole.run(step, others, flow(), after)] if others else []
            if path in BY_LANES and in_tensor:
                ends.append(self.by_lanes.issue(step, in_tensor, after))
            self.marks.issue(at, marks.left)
        if self.is_warpgroup and path is WARPGROUP and (step.action.instruction or compiled):
            self.behind[at] = self.slowest_wait
        if path.queue or not step.action.asynchronous:
            self.ends[at] = ends
        if not step.action.asynchronous:
            self.complete(step, at)
        elif path in (ASYNC_COPY, WARPGROUP, TENSOR_CORE):
            self.undeferred.append((at, ends[0]))

    def bulk_load(self, step: RoleStep) -> None:
        """A multicast lands in each block, and counts its bytes there, in its own time."""
        issue, size = self.on_elected(step, Op.MARK), step.number or 0
        for one in step.by_destination():
            counted = self.table.arrivals(one, 0, -size) if size else []
            effects = chain(self.table.access(one).others, *counted)
            self.whole.run(step, effects, self.whole.machine.flow(), issue)

    def signal(self, step: RoleStep, slot: StageSlot) -> None:
        action, size = step.action, step.number or 0
        by_one_thread = action.elected or action.kind == "expect"
        count = action.arrivals(step.role, self.whole.barriers[slot.name].unit, self.whole.lanes)
        if action.count == 0:  # it holds the phase open, as a byte that is still to come would
            self.catch_up(step)
            hold = self.table.arrivals(step, 0, 1)
            self.reached(self.whole.fan_out(step, hold, self.back, self.lead))
            size -= 1
        elif not (count or size):
            return
        # A lone warp elects the thread that commits with elect.sync, where all its threads meet.
        converged = action.kind == "tensor_commit" and len(self.role.warps) == 1
        if self.role.solo or converged or not by_one_thread:
            self.marks.publish()
        ways, send = self.table.arrivals(step, count, size), self.whole.fan_out
        if action.kind == "tensor_commit":
            issue = (self.on_back if converged else self.on_elected)(step, Op.MARK)
            send(step, ways, self.core.flow, issue)
        elif action.asynchronous:
            for at, end in self.undeferred:
                self.add(step, Op.MARK, self.deferred, end)
                self.marks.announce(at)
            self.undeferred.clear()
            send(step, ways, self.deferred, self.on_back(step, Op.MARK))
        elif by_one_thread:
            self.join(step, send(step, ways, self.elected, self.lead))
        else:
            self.catch_up(step)
            self.reached(send(step, ways, self.back, self.lead))

    def wait(self, step: RoleStep, slot: StageSlot) -> None:
        barrier = self.table.barrier(slot)
        if step.number is None:
            kind, value = Op.WAIT_PHASE, self.waits[barrier]
        else:
            kind, value = Op.WAIT_PARITY, step.number
        self.waits[barrier] += 1
        self.on_front(step, kind, barrier, value)
        if self.is_warpgroup:  # its elected thread can learn that all have come this far
            self.marks.publish()
        if not self.role.solo:  # the slowest thread can still be lapped
            self.slowest_wait = self.on_back(step, kind, barrier, value)
        if slot in self.table.lifetimes:
            self.slowest_wait = self.on_back(step, Op.READ, self.table.lifetimes[slot], 1)

    def sync(self, step: RoleStep) -> None:
        self.marks.publish()
        if step.action.scope == "role":
            self.on_front(step, Op.MARK, after=self.on_back(step, Op.MARK))
            return
        barrier = self.table.sync(step)
        self.on_back(step, Op.ARRIVE, barrier, 1)
        self.on_front(step, Op.WAIT_PHASE, barrier, self.waits[barrier])
        self.waits[barrier] += 1
