"""A run's steps in logical time, and as a Perfetto trace.

A run is one interleaving. Here each operation takes one unit, and starts as soon as its engine and
what it waits for allow, so that engines overlap as they could on a device.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from tessera import _perfetto
from tessera._figures import tag
from tessera._perfetto import TraceEvent, Track
from tessera._report import Finding, Report, Where
from tessera.choreo._operands import Site
from tessera.choreo._program import Program
from tessera.choreo._results import EngineStep, Fault, PlacedFinding, Trace
from tessera.choreo._vocabulary import (
    AT_BACK,
    ATOMIC,
    AWAITS_SEMAPHORE,
    COMPUTES,
    KINDS,
    MOVES_PAGES,
    OPERATIONS,
    SETS_SEMAPHORE,
    SIGNALS,
)

__all__ = ["Timeline", "perfetto", "replays"]

Key = tuple[Site, str]  # an engine, a buffer or a semaphore
_Pages = Mapping[tuple[Site, str | None], int]  # by buffer
MOST_REPLAYS = 6
_HANGS = ("deadlock", "semaphore_protocol")
_SIGNS = {SETS_SEMAPHORE: ":=", AWAITS_SEMAPHORE: "==", ATOMIC: "+="}


def _place_in_flow(kind: str) -> int:
    """Engines are listed as data flows through a site."""
    if COMPUTES in KINDS[kind].traits:
        return 1
    return 2 if kind == "writer" else 0


class Slice(NamedTuple):
    step: EngineStep
    since: int  # when its engine came to it
    start: int

    @property
    def kind(self) -> str:
        return OPERATIONS[self.step.operation].family

    @property
    def label(self) -> str:
        return f"{self.step.operation} {self.noun}{self.value}".rstrip()

    @property
    def noun(self) -> str:
        """Its semaphore or its buffer."""
        return self.step.signal.semaphore if self.step.signal else self.step.buffer or ""

    @property
    def value(self) -> str:
        """What it sets, adds or waits for, as " += 1"."""
        traits = OPERATIONS[self.step.operation].traits
        sign = next((sign for trait, sign in _SIGNS.items() if trait in traits), None)
        if self.step.operation == "sem_wait_min":
            sign = ">="
        return f" {sign} {self.step.signal.operand}" if sign and self.step.signal else ""


class Mark(NamedTuple):
    """One side of a finding: a step, or the point at which an engine is stuck."""

    engine: Key
    time: int
    tag: str


@dataclass
class _SemaphoreTimes:
    """One site's copy. Its changes and its uses keep the order that the run gave them."""

    values: list[tuple[int, int]]  # from each time on
    free: int = 0  # when the next message may land

    def land(self, sent: int, value: int) -> None:
        self.values.append((max(sent, self.free, self.values[-1][0]), value))

    def use(self, start: int, value: int, sets: bool) -> int:
        """Gives the time at which the step can start."""
        start = max(start, self.values[-1][0])
        if sets:
            self.values.append((start + 1, value))
        self.free = max(self.free, start + (2 if sets else 1))  # so that a set value shows
        return start


@dataclass
class _RingTimes:
    """When each page, in order, was pushed and was popped."""

    depth: int
    pushed: list[int] = field(default_factory=list)
    popped: list[int] = field(default_factory=list)

    def allows(self, at_back: bool, pages: int) -> int:
        """When `pages` were free to reserve and push, or present to wait for and pop."""
        if at_back:
            times, needed = self.popped, len(self.pushed) + pages - self.depth
        else:
            times, needed = self.pushed, len(self.popped) + pages
        return times[min(needed, len(times)) - 1] if needed > 0 and times else 0


class _Meetings:
    """Barriers. The first engine to leave one fixes its end, before any arrives at the next."""

    def __init__(self) -> None:
        self._waiting: set[Key] = set()
        self._latest = self._end = 0

    def arrive(self, engine: Key, time: int) -> None:
        self._waiting.add(engine)
        self._latest = max(self._latest, time)

    def leave(self, engine: Key) -> int:
        if engine in self._waiting:
            self._waiting, self._end = set(), self._latest
        return self._end


def _batches(steps: Sequence[EngineStep], before: _Pages) -> list[int]:
    """The pages of each push and pop. A reserve or a wait stands for the next of those."""
    held = defaultdict(int, before)
    pages = []
    for step in steps:
        pages.append(abs(step.pages - held[step.site, step.buffer]))
        held[step.site, step.buffer] = step.pages
    coming: dict[tuple[Site, str | None, str], int] = {}
    for number in reversed(range(len(steps))):
        step = steps[number]
        end = {"reserve": "push", "wait": "pop"}.get(step.operation)
        coming[step.site, step.buffer, step.operation] = pages[number]
        if end:
            pages[number] = coming.get((step.site, step.buffer, end), 1)
    return pages


def _prefix(engine: Key) -> str:
    """How a finding's related events begin."""
    return f"{engine[1][:40]} at {engine[0]} "


def _is_blamed(engine: Key, finding: Finding) -> bool:
    place = engine[0], engine[1][:63]
    return isinstance(finding, PlacedFinding) and place == (finding.site, finding.engine)


class Timeline:
    """`slices` by engine; `levels` by buffer, as times and pages; `values` the same by semaphore;
    `stuck` says what never came; `marks` has the sides of each finding, by its number.

    With `is_tail`, the events are the last of the run, and not the first.
    """

    def __init__(
        self, title: str, trace: Trace, fault: Fault | None = None, is_tail: bool = False
    ) -> None:
        self.title, self.fault, self.depths, self.is_tail = title, fault, trace.depths, is_tail
        engines = sorted(trace.engines, key=lambda key: _place_in_flow(trace.engines[key]))
        self.slices: dict[Key, list[Slice]] = {key: [] for key in engines}
        # A tail's buffers start with what their first steps leave in them.
        before = {(it.site, it.buffer): it.pages for it in trace.events[::-1]} if is_tail else {}
        rings = {key: _RingTimes(it, [0] * before.get(key, 0)) for key, it in trace.depths.items()}
        if is_tail:
            rings = {key: ring for key, ring in rings.items() if key in before}
        self._semaphores: dict[Key, _SemaphoreTimes] = {}
        self._place(trace.events, rings, before)
        self.values = {key: list(dict(it.values).items()) for key, it in self._semaphores.items()}
        self.levels = {key: _levels(ring) for key, ring in rings.items()}
        self.end = max(map(self.finish, self.slices), default=0)
        self.shown, self.steps = sum(map(len, self.slices.values())), trace.steps
        self.stuck: dict[Key, str] = {}
        self.marks: dict[int, list[Mark]] = {}
        self.is_cut = self.shown < self.steps and not is_tail  # before the run's end
        if fault and not self.is_cut:
            self._blame(fault)
            self.mark(1, fault.finding)

    def _blame(self, fault: Fault) -> None:
        hung = fault.code in _HANGS
        for site, name in self.slices:
            prefix = _prefix((site, name))
            said = [it for it in fault.related if hung and it.message.startswith(prefix)]
            if said:
                self.stuck[site, name] = said[0].message.removeprefix(prefix)
            elif _is_blamed((site, name), fault.finding):
                self.stuck[site, name] = fault.code

    def _times_of(self, engine: Key, where: Where, finding: Finding) -> list[int]:
        """When the engine was at `where`, latest first, up to the end of the finding's trace."""
        stop = [self.finish(engine)] if engine in self.stuck else []
        if finding.code in _HANGS:
            return stop
        steps = (it for it in reversed(finding.trace) if isinstance(it, EngineStep))
        own = (it.count for it in steps if (it.site, it.engine) == engine and it.where == where)
        slices = [it for it in reversed(self.slices[engine]) if it.step.where == where]
        last = next(own, None)
        if self.is_cut and all(it.step.count != last for it in slices):
            return []
        # A fault can stop its step before that is logged.
        return [it.start for it in slices if last is None or it.step.count <= last] or stop

    def mark(self, number: int, finding: Finding) -> bool:
        """Marks the steps of a finding that this run has. False if it has none."""
        marks: dict[tuple[Key, int], Mark] = {}
        for engine in self.slices:
            sides = [
                (it.where, tag(number, finding, side))
                for side, it in enumerate(finding.related)
                if it.message.startswith(_prefix(engine))
            ]
            is_a_side = len(finding.related) > 1 and any(it == finding.where for it, _ in sides)
            if _is_blamed(engine, finding) and not is_a_side:
                sides.append((finding.where, str(number)))
            # In a loop, both sides can be one operation. The later side takes its later step.
            for place, name in reversed(sides):
                times = self._times_of(engine, place, finding)
                for time in [it for it in times if (engine, it) not in marks][:1]:
                    marks[engine, time] = Mark(engine, time, name)
        if marks:
            self.marks[number] = list(marks.values())
        return bool(marks)

    def _semaphore(self, step: EngineStep) -> _SemaphoreTimes:
        assert step.signal
        first = _SemaphoreTimes([(0, step.signal.initial)])
        return self._semaphores.setdefault((step.to, step.signal.semaphore), first)

    def finish(self, engine: Key) -> int:
        return self.slices[engine][-1].start + 1 if self.slices[engine] else 0

    def _place(
        self, steps: Sequence[EngineStep], rings: dict[Key, _RingTimes], before: _Pages
    ) -> None:
        issued: dict[tuple[Key, int], int] = {}
        meetings = _Meetings()
        for step, pages in zip(steps, _batches(steps, before), strict=True):
            engine, operation = (step.site, step.engine), step.operation
            start = since = self.finish(engine)
            if operation == "arrive":
                meetings.arrive(engine, since)
            elif operation == "land" and step.signal:
                self._semaphore(step).land(issued[engine, step.count], step.signal.value)
            if operation in ("arrive", "depart", "land"):
                continue
            row = OPERATIONS[operation]
            if step.buffer and row.family == "buffer":
                ring, at_back = rings[step.site, step.buffer], AT_BACK in row.traits
                start = max(start, ring.allows(at_back, pages))
                if MOVES_PAGES in row.traits:
                    moved = ring.pushed if at_back else ring.popped
                    moved += [start + 1] * pages
            elif operation == "barrier":
                start = max(start, meetings.leave(engine))
            elif step.signal and SIGNALS not in row.traits:
                sets = SETS_SEMAPHORE in row.traits
                start = self._semaphore(step).use(start, step.signal.value, sets)
            issued[engine, step.count] = start + 1
            self.slices[engine].append(Slice(step, since, start))


def _replay(
    title: str, program: Program, finding: Finding | None, steps: int, budget: int | None
) -> list[Timeline]:
    """The first `steps` of a run, and then its last if the finding lies past those."""
    fault = None
    try:
        trace = program.run(dry=True, events=steps, replay=finding, budget=budget).trace
    except Fault as raised:
        if raised.trace is None:
            return []
        # A race that only the check can see runs on, and may meet what was waived.
        trace, fault = raised.trace, raised if finding and raised.code == finding.code else None
    lines = [Timeline(title, trace, fault)]
    if finding and lines[0].is_cut and not lines[0].mark(1, finding):
        last = [it for it in finding.trace if isinstance(it, EngineStep) and it.operation != "skip"]
        if last:
            lines.append(Timeline(title, replace(trace, events=last), fault, is_tail=True))
    for line in lines:
        line.marks.clear()
    return lines


def replays(
    title: str, program: Program, report: Report, steps: int = 100_000, budget: int | None = None
) -> list[Timeline]:
    """Runs that show the findings of a check, until there are MOST_REPLAYS; or one if it has none.

    A finding with one side is marked in an earlier run that has its step.
    """
    if not report.findings:
        return _replay(title, program, None, steps, budget)
    lines: list[Timeline] = []
    for number, finding in enumerate(report.findings, 1):
        placed = isinstance(finding, PlacedFinding) and finding.engine is not None
        shares = lines and not finding.related
        if shares and (not placed or any(it.mark(number, finding) for it in lines)):
            continue
        if len(lines) < MOST_REPLAYS and (run := _replay(title, program, finding, steps, budget)):
            run[-1].mark(number, finding)
            lines += run
    return lines


def _levels(ring: _RingTimes) -> list[tuple[int, int]]:
    changes: dict[int, int] = defaultdict(int, {0: 0})
    for times, change in ((ring.pushed, 1), (ring.popped, -1)):
        for time in times:
            changes[time] += change
    times = sorted(changes)
    return list(zip(times, accumulate(changes[time] for time in times), strict=True))


def _engine_events(line: Timeline, engine: Key, track: Track) -> Iterator[TraceEvent]:
    yield track.thread_name(engine[1])
    for it in line.slices[engine]:
        about = {"section": it.step.section, "source": str(it.step.where)}
        if it.start > it.since:
            waited = it.start - it.since
            yield track.span(f"blocked: {it.label}", "blocked", it.since, waited, **about)
        yield track.span(it.label, it.kind, it.start, 1, **about)
    if engine in line.stuck:
        since = line.finish(engine)
        yield track.span(line.stuck[engine], "fault", since, line.end + 1 - since)
    for mark in (it for marks in line.marks.values() for it in marks if it.engine == engine):
        yield track.instant(f"finding {mark.tag}", "finding", mark.time)


def _events(line: Timeline) -> Iterator[TraceEvent]:
    sites = dict.fromkeys(site for site, _ in (*line.slices, *line.levels, *line.values))
    processes = {site: number for number, site in enumerate(sites, 1)}
    for site, process in processes.items():
        yield Track(process).process_name(f"site {site}")
    for thread, engine in enumerate(line.slices, len(processes) + 1):
        yield from _engine_events(line, engine, Track(processes[engine[0]], thread))
    for (site, name), levels in line.levels.items():
        track = Track(processes[site])
        yield from (track.counter(name, time, pages=pages) for time, pages in levels)
    first = len(processes) + len(line.slices) + 1
    for thread, ((site, name), values) in enumerate(line.values.items(), first):
        track = Track(processes[site], thread)
        yield track.thread_name(f"semaphore {name}")
        yield from (track.instant(f"{name} = {it}", "semaphore", time) for time, it in values)


def perfetto(line: Timeline) -> bytes:
    """Chrome's trace events: a process for each site, and a microsecond for each unit."""
    about = {"title": line.title, "steps": line.steps, "steps_shown": line.shown}
    return _perfetto.trace(_events(line), about)
