"""A run's steps in logical time, and as a Perfetto trace.

A run is one interleaving. Here each operation takes one unit, and starts as soon as its engine and
what it waits for allow, so that engines overlap as they could on a device.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from tessera import _perfetto
from tessera._perfetto import TraceEvent, Track
from tessera.choreo._operands import Site
from tessera.choreo._results import EngineStep, Fault, Trace
from tessera.choreo._vocabulary import (
    AT_BACK,
    AWAITS_SEMAPHORE,
    COMPUTES,
    KINDS,
    MOVES_PAGES,
    OPERATIONS,
    SETS_SEMAPHORE,
)

__all__ = ["Timeline", "perfetto"]

Key = tuple[Site, str]  # an engine or a buffer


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
        return f"{self.step.operation} {self.step.buffer or ''}".rstrip()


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


def _batches(steps: Sequence[EngineStep]) -> list[int]:
    """The pages of each push and pop. A reserve or a wait stands for the next of those."""
    held: dict[tuple[Site, str | None], int] = defaultdict(int)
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


class Timeline:
    """`slices` by engine; `levels` by buffer, as times and pages; `stuck` says what never came."""

    def __init__(self, title: str, trace: Trace, fault: Fault | None = None) -> None:
        self.title, self.fault, self.depths = title, fault, trace.depths
        engines = sorted(trace.engines, key=lambda key: _place_in_flow(trace.engines[key]))
        self.slices: dict[Key, list[Slice]] = {key: [] for key in engines}
        rings = {key: _RingTimes(depth) for key, depth in trace.depths.items()}
        self._place(trace.events, rings)
        self.levels = {key: _levels(ring) for key, ring in rings.items()}
        self.end = max(map(self.finish, self.slices), default=0)
        self.shown, self.steps = sum(map(len, self.slices.values())), trace.steps
        self.stuck: dict[Key, str] = {}
        if fault and self.shown >= self.steps:
            self._blame(fault)

    def _blame(self, fault: Fault) -> None:
        hung = fault.code in ("deadlock", "semaphore_protocol")
        for site, name in self.slices:
            prefix = f"{name[:40]} at {site} "
            said = [it for it in fault.related if hung and it.message.startswith(prefix)]
            if said:
                self.stuck[site, name] = said[0].message.removeprefix(prefix)
            elif (site, name[:63]) == (fault.site, fault.engine):
                self.stuck[site, name] = fault.code

    def finish(self, engine: Key) -> int:
        return self.slices[engine][-1].start + 1 if self.slices[engine] else 0

    def _place(self, steps: Sequence[EngineStep], rings: dict[Key, _RingTimes]) -> None:
        issued: dict[tuple[Key, int], int] = {}
        signalled: dict[Site, int] = defaultdict(int)
        meetings = _Meetings()
        for step, pages in zip(steps, _batches(steps), strict=True):
            engine, operation = (step.site, step.engine), step.operation
            start = since = self.finish(engine)
            if operation == "arrive":
                meetings.arrive(engine, since)
            elif operation == "land":
                signalled[step.to] = max(signalled[step.to], issued[engine, step.count])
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
            if AWAITS_SEMAPHORE in row.traits:
                start = max(start, signalled[step.site])
            if SETS_SEMAPHORE in row.traits:
                signalled[step.site] = max(signalled[step.site], start + 1)
            issued[engine, step.count] = start + 1
            self.slices[engine].append(Slice(step, since, start))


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


def _events(line: Timeline) -> Iterator[TraceEvent]:
    sites = dict.fromkeys(site for site, _ in (*line.slices, *line.levels))
    processes = {site: number for number, site in enumerate(sites, 1)}
    for site, process in processes.items():
        yield Track(process).process_name(f"site {site}")
    for thread, engine in enumerate(line.slices, len(processes) + 1):
        yield from _engine_events(line, engine, Track(processes[engine[0]], thread))
    for (site, name), levels in line.levels.items():
        track = Track(processes[site])
        yield from (track.counter(name, time, pages=pages) for time, pages in levels)


def perfetto(line: Timeline) -> bytes:
    """Chrome's trace events: a process for each site, and a microsecond for each unit."""
    about = {"title": line.title, "steps": line.steps, "steps_shown": line.shown}
    return _perfetto.trace(_events(line), about)
