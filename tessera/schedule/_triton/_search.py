"""Every way through a kernel that its arguments, its grid and its data allow."""

import heapq
import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tessera._report import Event, Finding
from tessera.schedule._origin import GAP, MAX_LAUNCHES
from tessera.schedule._triton._arguments import (
    AXES,
    MOST_PROGRAMS,
    PROGRAM,
    PROGRAMS,
    Arguments,
    grid_name,
)
from tessera.schedule._triton._declared import Declared
from tessera.schedule._triton._integers import Bundle
from tessera.schedule._triton._interpreter import Exhausted, Interpreter
from tessera.schedule._triton._ir import Kernel, Operation
from tessera.schedule._triton._needs import Needs
from tessera.schedule._triton._numbers import Numbers
from tessera.schedule._triton._rolling import Stretch
from tessera.schedule._triton._run import Run
from tessera.schedule._triton._unknowns import (
    MOST_CHOICES,
    Abandoned,
    Choices,
    Ranges,
    Source,
    Term,
)

ALLOWANCE = 6_000_000  # operations, over all launches
MOST_FORKS = 600  # choices that are made the other way too
MOST_DESCRIBED = 8
Way = tuple[Stretch, ...]  # what each role does


class _Start(NamedTuple):
    """Those that depart least from the first choices go first."""

    departures: int
    first: int
    serial: int
    launches: np.ndarray
    planned: tuple[bool, ...]


def _remedy(term: Term) -> str:
    names = sorted({it.name for it in term.sources if it.kind == "argument"})
    return f"; args can bound {' and '.join(names)}" if names else ""


class Search:
    def __init__(self, kernel: Kernel, needs: Needs, arguments: Arguments) -> None:
        self.declared = Declared(kernel, needs)
        self.ways: dict[Way, str] = {}  # each with the first launch that goes that way
        self.findings: dict[object, Finding] = {}
        self._gaps: dict[object, Finding] = {}
        self._kernel, self._needs, self._arguments = kernel, needs, arguments
        self._interpreter = Interpreter(kernel, needs, arguments, ALLOWANCE)
        self._starts: list[_Start] = []
        self._serials, self._forks = itertools.count(), 0
        self._push(np.arange(arguments.count), ())
        while self._starts:
            self._follow(heapq.heappop(self._starts))

    def _push(self, launches: np.ndarray, planned: tuple[bool, ...]) -> None:
        start = _Start(sum(planned), int(launches[0]), next(self._serials), launches, planned)
        heapq.heappush(self._starts, start)

    def _gap(self, op: Operation, message: str) -> None:
        self._gaps.setdefault((op.where.file, op.where.line), Finding(GAP, message, op.where))

    def _vet(self, op: Operation, term: Term) -> None:
        for source in term.sources:
            if source.kind == "thread" and source.op:
                raise op.refusal(f"depends on {source.op.name}, which differs between threads")
            if source.kind == "shared" and source.op and self.declared.partitions:
                self._gap(
                    source.op, "roles that read different values here; they are taken to agree"
                )

    def _exceeds(self, op: Operation, term: Term, again: bool) -> None:
        """To go on choosing about one term could keep a loop that it counts from ending."""
        counts_turns = op.results[:1] or op.operands[:1]
        if again or (counts_turns and counts_turns[0] in self._needs.counting):
            self._gap(
                op, f"more than {MOST_CHOICES} turns of a loop on unknown data{_remedy(term)}"
            )
            raise Abandoned
        self._gap(op, f"this choice on unknown data, after its first {MOST_CHOICES} times")

    def _new_run(self, start: _Start) -> Run:
        def fork(planned: tuple[bool, ...], op: Operation, term: Term) -> None:
            self._forks += 1
            if self._forks <= MOST_FORKS:
                self._push(bundle.launches, planned)
            else:
                message = f"all but {MOST_FORKS} combinations of choices on unknown data"
                self._gaps.setdefault("forks", Finding(GAP, message + _remedy(term), op.where))

        choices = Choices(start.planned, fork, self._exceeds, self._vet)
        bundle = Bundle(start.launches, lambda rest: self._push(rest, tuple(choices.taken)))
        run = Run(self.declared, Numbers(bundle, choices), self._gap)

        def value(name: str, allowed: Ranges, kind: str) -> Any:
            if name in self._arguments.columns:
                return bundle.hold(self._arguments.columns[name][start.launches])
            return choices.term(name, allowed, [Source(kind, name)], name)

        for it in self._kernel.parameters:
            allowed = self._arguments.bounds(it.name, it.bits) if it.bits else ((0, 1),)
            run.values[it] = value(it.name, allowed, "argument" if it.bits else "other")
        for axis, (kind, least) in itertools.product(range(AXES), ((PROGRAM, 0), (PROGRAMS, 1))):
            allowed = ((least, MOST_PROGRAMS - 1 + least),)
            run.grid[kind, axis] = value(grid_name(kind, axis), allowed, "program")
        for axis in range(AXES):
            run.numbers.assume_less(run.grid[PROGRAM, axis], run.grid[PROGRAMS, axis])
        return run

    def _described(self, run: Run) -> str:
        first = int(run.numbers.bundle.launches[0])
        words = [*self._arguments.described(first), *run.numbers.choices.described()]
        more = len(words) - len(kept := words[: len(self._arguments.columns) + MOST_DESCRIBED])
        return ", ".join([*kept, f"and {more} more"] if more else kept)

    def _give_up(self, run: Run, limit: str) -> None:
        at = f", such as that with {words}" if (words := self._described(run)) else ""
        message = f"the launches that were left{at}, since {limit}"
        self._gaps["limit"] = Finding(GAP, message, self._kernel.function.where)
        self._starts.clear()

    def _follow(self, start: _Start) -> None:
        run = self._new_run(start)
        try:
            self._interpreter.launch(run)
        except Abandoned:
            return
        except Exhausted:
            self._give_up(run, f"at most {ALLOWANCE:,} operations are interpreted")
            return
        words = self._described(run)
        for key, finding in run.findings.items():
            related = [Event(f"at {words}", finding.where)] if words else []
            self.findings.setdefault(key, replace(finding, related=related))
            if run.is_meaningless:
                self._gaps.setdefault(
                    key, Finding(GAP, "the launches that come here", finding.where)
                )
        way = tuple(Stretch.of(it.items) for it in run.traces.values())
        if run.is_meaningless or way in self.ways:
            return
        if len(self.ways) == MAX_LAUNCHES:
            self._give_up(run, f"a schedule holds at most {MAX_LAUNCHES:,} ways")
        else:
            self.ways[way] = words

    def notes(self) -> list[Finding]:
        missed = (it for it in self._needs.operations if it in self._needs.acting)
        firsts: dict[object, Operation] = {}
        lines = {it.where for it in self._needs.acting if it.block in self._interpreter.reached}
        for op in (it for it in missed if it.where not in lines):
            firsts.setdefault(op.block, op)
        message = "no launch that was followed comes here"
        unreached = [Finding("not_reached", message, it.where) for it in firsts.values()]
        return [*self._gaps.values(), *self._arguments.notes, *unreached]
