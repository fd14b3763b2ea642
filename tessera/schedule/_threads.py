"""The threads of the explorer that stand for a role.

A role's threads drift apart, and two engines stand for them all. The front is the fastest thread:
it passes waits, and accesses start from it. The back is the slowest: it joins those accesses and
then arrives. So two accesses of a role are ordered only if the front has waited for the back in
between. The one thread that issues bulk copies and elected arrivals is a flow between the two.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from tessera._explore import Machine, Op
from tessera.schedule._model import RoleAction, RoleSpec
from tessera.schedule._unroll import RoleStep

Effect: TypeAlias = tuple[Op, int, int, int]  # an operation's kind, object, value and extra
_EXPECT = Op.EXPECT  # an enum's member is slow to look up


class Recording:
    """A machine, and the step that each of its operations comes from."""

    def __init__(self, engines: int) -> None:
        self.machine = Machine(engines)
        self.origins: list[RoleStep] = []
        self.codes: list[str] = []  # for each counter, the finding if it is not as expected
        self._tags: dict[RoleAction | tuple[RoleAction, str], int] = {}

    def counter(self, code: str) -> int:
        self.machine.counters.append(0)
        self.codes.append(code)
        return len(self.codes) - 1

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
        key = (step.action, self.codes[target]) if kind is _EXPECT else step.action
        tag = self._tags.setdefault(key, len(self._tags))
        self.machine.ops.append((kind, thread, after, target, value, extra, tag))
        return len(self.origins) - 1

    def run(self, step: RoleStep, effects: Iterable[Effect], thread: int, after: int) -> int:
        """Adds the effects in order, and gives the last one's operation."""
        end = after
        for kind, target, value, extra in effects:
            end, after = self.add(step, kind, thread, after, target, value, extra), -1
        return end

    def fan_out(
        self, step: RoleStep, ways: Sequence[Sequence[Effect]], thread: int, after: int
    ) -> int:
        """The ways go in any order, and `thread` goes on after them all."""
        if len(ways) == 1:
            return self.run(step, ways[0], thread, after)
        start = self.add(step, Op.MARK, thread, after)
        ends = [self.run(step, it, self.machine.flow(), start) for it in ways]
        return max(self.add(step, Op.MARK, thread, end) for end in ends)


class RoleThreads:
    def __init__(self, recording: Recording, number: int, role: RoleSpec) -> None:
        self.add, self.role = recording.add, role
        self.front = 2 * number
        self.back = self.front if role.solo else self.front + 1
        self.elected = self.front if role.solo else recording.machine.flow()
        self.deferred = recording.machine.flow()  # makes the asynchronous arrivals
        self.lead = -1  # the front's last operation
        self.loose: list[int] = []  # what the back has yet to join

    def on_front(self, step: RoleStep, kind: Op, *rest: int, after: int = -1) -> None:
        self.lead = self.add(step, kind, self.front, after, *rest)

    def catch_up(self, step: RoleStep) -> None:
        for end in self.loose:
            self.add(step, Op.MARK, self.back, end)
        self.loose.clear()

    def on_back(self, step: RoleStep, kind: Op, *rest: int) -> int:
        self.catch_up(step)
        return self.reached(self.add(step, kind, self.back, self.lead, *rest))

    def reached(self, op: int) -> int:
        """The back has come to `op`, which says nothing of the front unless they are one thread."""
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
