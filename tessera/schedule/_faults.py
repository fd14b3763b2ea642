"""The explorer's faults, as flaws of a schedule."""

from collections.abc import Iterator, Sequence

from tessera._explore import ExplorerFinding, Found, Op
from tessera.schedule._local import unwritten
from tessera.schedule._translate import ScheduleMachine
from tessera.schedule._unroll import RoleStep, StageSlot
from tessera.schedule._words import Flaw, Phrasing

RACES = ("unsynchronised_handoff", "missing_barrier", "unordered_writes")
_ECHOES = ("unwritten_read", "overwritten_read", "missing_fence", "missing_tensor_fence")


class _FaultWording:
    def __init__(self, translation: ScheduleMachine, fault: ExplorerFinding) -> None:
        self.whole, self.fault, self.ops = translation, fault, translation.machine.ops
        self.step = translation.origins[fault.op]

    def flaw(self, code: str, steps: Sequence[RoleStep], message: str) -> Flaw:
        return Flaw(code, steps, lambda _: message, self.trace)

    def trace(self) -> list[RoleStep]:
        """Each step once, where it first takes effect."""
        ops = (op for op in self.fault.trace if self.ops[op][0] != Op.MARK)
        return list({id(step): step for step in (self.whole.origins[op] for op in ops)}.values())

    def slot(self, step: RoleStep, cell: int) -> StageSlot:
        cells = self.whole.table.memory.cells
        return next(it for it in step.writes + step.reads if cell in cells[it])

    def setter(self) -> RoleStep | None:
        """The step that last set the counter which the fault is about."""
        marking = Op.SET, self.ops[self.fault.op][3], self.fault.value
        sets = [op for op in self.fault.trace if (self.ops[op][0], *self.ops[op][3:5]) == marking]
        return self.whole.origins[sets[-1]] if sets else None

    def shared(self, steps: Sequence[RoleStep], cell: int, words: Phrasing) -> str:
        """The memory that two steps meet in."""
        one, other = (self.slot(step, cell) for step in steps)
        if one.name == other.name:
            return words.region(other)
        return f"the memory that {words.region(one)} and {words.region(other)} share"

    def outlived(self, words: Phrasing) -> Flaw:
        steps = [self.whole.origins[op] for op in (self.fault.op, self.fault.other)]
        use, end = sorted(steps, key=lambda it: it.action.family == "end")
        message = f"{end.role.name} {words.deed(end)}, and {use.role.name} may not be done with it"
        return self.flaw("barrier_in_use", [use, end], message)

    def race(self, words: Phrasing) -> Flaw:
        if self.fault.value >= self.whole.table.memory.count:
            return self.outlived(words)
        ops = sorted((self.fault.op, self.fault.other))
        first, second = steps = [self.whole.origins[op] for op in ops]
        writes = [self.ops[op][0] == Op.WRITE for op in ops]
        name = self.shared(steps, self.fault.value, words)
        if first.role is not second.role:
            if not writes[0]:
                steps = steps[::-1]
            one, other = (step.role.name for step in steps)
            if all(writes):
                message = f"{one} and {other} both write {name}, and nothing orders them"
                return self.flaw("unordered_writes", steps, message)
            message = f"{one} can write {name} while {other} reads it"
            return self.flaw("unsynchronised_handoff", steps, message)
        later = "overwrite" if writes[1] else "read"
        earlier = f"others still {'write' if writes[0] else 'read'} it"
        if first.action.asynchronous:
            earlier = f"its asynchronous {first.action.kind} is in flight"
        message = f"threads of {first.role.name} can {later} {name} while {earlier}"
        return self.flaw("unordered_writes" if all(writes) else "missing_barrier", steps, message)

    def cycle(self, words: Phrasing) -> Flaw:
        steps = [self.whole.origins[op] for op in self.fault.cycle]
        links = (
            f"{step.role.name} {words.deed(step)} for {helper.role.name}"
            for step, helper in zip(steps, steps[1:] + steps[:1], strict=True)
        )
        return self.flaw("cyclic_wait", steps, f"nobody can go on: {'; '.join(links)}")

    def starved(self, words: Phrasing) -> Flaw:
        step, target = self.step, self.ops[self.fault.op][3]
        arrivals = [op for op in self.ops if op[0] == Op.ARRIVE and op[3] == target]
        count, phase = self.whole.machine.barriers[target], self.fault.value
        come = sum(op[4] for op in arrivals) - count * phase
        start = f"{step.role.name} {words.deed(step)}"
        if step.barrier is None:
            message = f"{start} that only {come} of the {count} roles reach"
            return self.flaw("unsatisfied_wait", [step], message)
        if come <= 0:
            why = f"only {phase} of its phases can end" if phase else "nobody arrives there"
            return self.flaw("unsatisfied_wait", [step], f"{start}, and {why}")
        unit = self.whole.barriers[step.barrier.name].unit
        why = f"phase {phase} gets {come} of the {count} {unit} that it counts"
        if come >= count:
            expected = sum(op[5] for op in arrivals if op[5] > 0)
            copied = -sum(op[5] for op in arrivals if op[5] < 0)
            why = f"over all phases it expects {expected:,} bytes and gets {copied:,}"
            why += ", but not in the phases that expect them" if expected == copied else ""
        return self.flaw("barrier_count", [step], f"{start}, and {why}")

    def lapped(self, words: Phrasing) -> Flaw:
        arrival = self.whole.origins[self.fault.other]
        message = (
            f"{arrival.role.name} can end a further phase of {words.barrier(self.step)} before "
            f"{self.step.role.name} has seen this one, and a wait sees only the parity"
        )
        return self.flaw("lapped_phase", [arrival, self.step], message)

    def overrun(self, words: Phrasing) -> Flaw:
        message = (
            f"{self.step.role.name} {words.deed(self.step)} with a count of "
            f"{self.ops[self.fault.op][4]}, when the phase lacks only {self.fault.value}"
        )
        return self.flaw("barrier_count", [self.step], message)

    def unexpected(self, words: Phrasing) -> Flaw:
        counter, earlier = self.ops[self.fault.op][3], self.setter()
        code, table = self.whole.codes[counter], self.whole.table
        if code == "block_not_running":
            message = (
                f"{self.step.role.name} {words.deed(self.step)}, and block "
                f"{table.exits.index(counter)} can have exited; end each role with a wait for "
                'this, or with sync("cluster")'
            )
            return self.flaw(code, [self.step], message)
        if code != "overwritten_read":
            assert earlier, "a mark starts at 0"
            return self.unfenced(earlier, counter, words)
        cell = next(cell for cell, holder in table.holders.items() if holder == counter)
        read = next(it for it in self.step.reads if cell in table.memory.cells[it])
        if not earlier:
            return self.never_written(read)
        message = (
            f"{self.step.role.name} reads {words.region(read)} after {earlier.role.name} has "
            f"written {words.region(self.slot(earlier, cell))} in the same memory"
        )
        return self.flaw(code, [earlier, self.step], message)

    def unfenced(self, earlier: RoleStep, mark: int, words: Phrasing) -> Flaw:
        later, fences, code = self.step, self.whole.table.fences, self.whole.codes[mark]
        steps, cell = [earlier, later], fences.cells[mark]
        did = "wrote" if self.slot(earlier, cell) in earlier.writes else "read"
        does = "writes" if self.slot(later, cell) in later.writes else "reads"
        subject, lack = f"the asynchronous {later.action.kind} of {later.role.name}", "proxy fence"
        if code == "missing_tensor_fence":
            side, role = (
                ("before", earlier) if mark in fences.by_rule["before"] else ("after", later)
            )
            subject, lack = later.role.name, f'tensor_fence("{side}") by {role.role.name}'
        message = (
            f"{subject} {does} {self.shared(steps, cell, words)} with no {lack} since "
            f"{earlier.role.name} {did} it"
        )
        return self.flaw(code, steps, message)

    def never_written(self, slot: StageSlot) -> Flaw:
        flaw = unwritten(self.step, slot, "before anything has written it")
        return Flaw(flaw.code, flaw.steps, flaw.message, self.trace)

    def unwritten(self, _: Phrasing) -> Flaw:
        return self.never_written(self.slot(self.step._replace(writes=()), self.fault.value))


_READERS = {
    Found.RACE: _FaultWording.race,
    Found.CYCLE: _FaultWording.cycle,
    Found.STARVED: _FaultWording.starved,
    Found.LAPPED: _FaultWording.lapped,
    Found.OVERRUN: _FaultWording.overrun,
    Found.UNEXPECTED: _FaultWording.unexpected,
    Found.UNWRITTEN: _FaultWording.unwritten,
}


def flaws_of(
    translation: ScheduleMachine, faults: Sequence[ExplorerFinding], words: Phrasing
) -> Iterator[Flaw]:
    """A read that races also finds its data unwritten or unfenced, which is not news."""
    flaws = [_READERS[fault.kind](_FaultWording(translation, fault), words) for fault in faults]
    racing = {step.action for flaw in flaws if flaw.code in RACES for step in flaw.steps}
    for flaw in flaws:
        echo = flaw.code in _ECHOES and flaw.steps[-1].action in racing
        if not echo:
            yield flaw
