"""Where one role sets and clears the marks of `_fences`."""

from collections.abc import Sequence

from tessera._explore import Op
from tessera.schedule._effects import EffectTable
from tessera.schedule._fences import rules_of
from tessera.schedule._threads import RoleThreads
from tessera.schedule._unroll import RoleStep


class RoleMarks:
    """A mark is set only when the role makes an unfenced access known, so most never are."""

    def __init__(self, table: EffectTable, threads: RoleThreads, steps: Sequence[RoleStep]) -> None:
        self._table, self._plan, self._threads, self._steps = table, table.fences, threads, steps
        self.flying: dict[int, list[int]] = {}  # of each asynchronous step, by its place
        self.announced: set[int] = set()  # the places whose marks an asynchronous arrival has set
        self.pending: dict[int, RoleStep] = {}  # of finished accesses, and not set yet
        self.standing: set[int] = set()  # set, and for the role's own next fence to clear
        self.ever_set: set[int] = set()

    def issue(self, at: int, marks: Sequence[int]) -> None:
        if marks:
            self.flying[at] = list(marks)

    def complete(self, at: int) -> None:
        marks = self.flying.pop(at, ())
        if at in self.announced:
            self.announced.remove(at)
            self.standing.update(marks)
        elif marks:
            self.pending |= dict.fromkeys(marks, self._steps[at])

    def publish(self) -> None:
        """The role is about to let other threads go on."""
        if not self.pending:
            return
        for mark, step in self.pending.items():
            self._threads.on_back(step, Op.SET, mark, 1)
        self.standing.update(self.pending)
        self.ever_set.update(self.pending)
        self.pending.clear()

    def announce(self, at: int) -> None:
        """An asynchronous arrival has waited for this step."""
        if at in self.flying:
            self.announced.add(at)
            self.ever_set.update(self.flying[at])
            for mark in self.flying[at]:
                self._threads.add(self._steps[at], Op.SET, self._threads.deferred, -1, mark, 1)

    def _coming(self, at: int) -> set[int]:
        """The marks that the role expects before its next fence of this kind."""
        fence, marks = self._steps[at].action, set[int]()
        for place in range(at + 1, len(self._steps)):
            step = self._steps[place]
            if step.action.family == "fence" and rules_of(step.action) == rules_of(fence):
                break
            if step.action.family == "access":
                marks.update(self._table.access(step).marks.expected)
        return marks

    def fence(self, at: int) -> None:
        """Covers what the role has done, and what it is about to do."""
        step, plan = self._steps[at], self._plan
        covered = {mark for rule in rules_of(step.action) for mark in plan.by_rule[rule]}
        if covered and step.action.side != "before":
            for mark in sorted(self._coming(at) & covered):
                if plan.owners[mark] is not step.role or mark in self.ever_set:
                    self._threads.on_front(step, Op.SET, mark, 0)
        if step.action.side == "after":
            return
        for mark in sorted(self.standing & covered):
            self._threads.on_back(step, Op.SET, mark, 0)
        self.standing -= covered
        self.pending = {mark: it for mark, it in self.pending.items() if mark not in covered}
        if step.action.side == "before":  # it also orders what is still in flight
            for marks in self.flying.values():
                marks[:] = [mark for mark in marks if mark not in covered]
