"""A schedule as a picture: a lane for each role, the hand-offs between them, and its memory."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple, TypeAlias

from tessera._figures import (
    FAULT,
    FindingList,
    badge,
    excerpt,
    format_of,
    join,
    plain,
    render,
    tag,
)
from tessera._files import Path, write_bytes
from tessera._report import Event, Finding, Report, Where
from tessera.schedule._lower import MBARRIER_BYTES, Lowering, arrange
from tessera.schedule._model import RoleAction, Spec
from tessera.schedule._origin import LAUNCH
from tessera.schedule._static import check_variables
from tessera.schedule._swimlanes import COLUMNS, Box, Swimlanes
from tessera.schedule._targets import Target
from tessera.schedule._unroll import RoleStep, TooLong, Trips, Unroller, trip_counts
from tessera.schedule._words import Phrasing, StepEvents

MAX_LANES = 32  # of all panels, though each may have a few
MAX_PANELS = 6
MAX_STAGES = 16  # drawn one by one
MAX_REGIONS = 256
MAX_LABEL = 22
MAX_STEPS = 200_000  # that a panel unrolls
_COLOURS = {
    "load": "#a6cbe8",
    "compute": "#b3dca6",
    "store": "#d3bde6",
    "signal": "#ffd48a",
    "wait": "#f2f2f2",
    "sync": "#c9c9c9",
}
_REGIONS = ("#a6cbe8", "#b3dca6", "#d3bde6", "#ffd48a", "#f5b8b0", "#a8ded8")
_HANDOFF = "#b26a00"

Steps: TypeAlias = Sequence[Sequence[RoleStep]]
_Place: TypeAlias = tuple[int, int]  # a lane, and a place among its steps
Numbered: TypeAlias = Mapping[int, Finding]


def _caption(box: Box, words: Phrasing) -> str:
    step, action = box.step, box.step.action
    sides = (dict.fromkeys(map(words.region, it)) for it in (step.reads, step.writes))
    names = " → ".join(", ".join(it) for it in sides if it)
    if action.family in ("signal", "wait", "end"):
        names = words.barrier(step)
        names += "" if action.parity is None else f", parity {step.number}"
    elif action.pending is not None:
        names = str(step.number)
    elif action.kind == "sync":
        names = action.name or ("" if action.scope == "block" else action.scope)
    names = re.sub(
        rf" in block {step.role.block}\b", "", names or action.side or action.space or ""
    )
    names = re.sub(" in blocks? ", " @", names)
    verb = f"async {action.kind}" if action.asynchronous and not action.elected else action.kind
    verb += " (stuck)" if box.stuck else ""
    return f"{verb}\n{plain(names, MAX_LABEL)}" if names else verb


def _trips_of(spec: Spec, finding: Finding) -> Trips | None:
    """The trip counts that a finding's events end with, if it has any."""
    names = {trip.name for trip in spec.trips}
    for event in finding.related:
        if spec.origin:
            launches = enumerate(spec.origin.launches)
            ends = (at for at, it in launches if event.message.endswith(f", at {it}"))
            return {LAUNCH: next(ends, 0)}
        values = re.findall(r"(\w+) = (\d+)", event.message.rpartition(", at ")[2])
        if trips := {name: int(value) for name, value in values if name in names}:
            return trips
    return None


def _sides(steps: Steps, findings: Numbered, words: Phrasing) -> dict[int, dict[_Place, str]]:
    """For each finding, the tags of its steps, by lane and place. One that is about an action
    takes the first step of that action."""
    places = {it.where for finding in findings.values() for it in finding.related}
    places |= {finding.where for finding in findings.values()}
    first: dict[Where, _Place] = {}
    exact: dict[tuple[Event, RoleAction | None], _Place] = {}
    for lane, own in enumerate(steps):
        for at, step in enumerate(own):
            if step.action.where in places:
                first.setdefault(step.action.where, (lane, at))
                event = words.event(step)
                exact[event, step.action] = lane, at
                exact.setdefault((event, None), (lane, at))
    sides: dict[int, dict[_Place, str]] = {}
    for number, finding in findings.items():
        sides[number] = {}
        actions = finding.related.actions if isinstance(finding.related, StepEvents) else ()
        for side, (event, action) in enumerate(zip_longest(finding.related, actions)):
            alike = exact.get((event, None), first.get(event.where))
            if place := exact.get((event, action), alike):
                sides[number][place] = tag(number, finding, side)
        if finding.where in first and all(it.where != finding.where for it in finding.related):
            sides[number][first[finding.where]] = str(number)
    return sides


class _Panel:
    """The roles at one set of trip counts, with the findings that were made there."""

    def __init__(
        self, spec: Spec, target: Target, trips: Trips, steps: Steps, findings: Numbered, room: int
    ) -> None:
        self.trips, self.steps, self.words = trips, steps, Phrasing(spec)
        self.sides = _sides(steps, findings, self.words)
        wanted = {place for sides in self.sides.values() for place in sides}
        self.line = Swimlanes(spec, target.lanes, steps, wanted)
        marked = [it for it in self.line.boxes if it.stuck or (it.lane, it.at) in wanted]
        lanes = [*sorted(lane for lane, _ in wanted), *(n for n, own in enumerate(steps) if own)]
        self.lanes = sorted(list(dict.fromkeys(lanes))[:room])
        end = max((it.column + 1 for it in self.line.boxes), default=0)
        self.columns = excerpt(range(end), {it.column for it in marked}, COLUMNS)
        xs, ys = ({it: n for n, it in enumerate(axis)} for axis in (self.columns, self.lanes))
        shown = (it for it in self.line.boxes if it.column in xs and it.lane in ys)
        self.places = {(it.lane, it.at): (xs[it.column], ys[it.lane]) for it in shown}

    def _box(self, axes: Any, box: Box, tags: list[str]) -> None:
        (x, y), action = self.places[box.lane, box.at], box.step.action
        bad = box.stuck or bool(tags)
        style = {"edgecolor": FAULT if bad else "#666", "linewidth": 2 if bad else 0.6}
        colour = _COLOURS.get(action.kind) or _COLOURS.get(action.family, "white")
        axes.bar(x, 0.62, 0.86, y - 0.31, color=colour, zorder=2, **style)
        axes.text(x, y, _caption(box, self.words), rotation=90, ha="center", va="center", size=7)
        if tags:
            badge(axes, (x - 0.3, y - 0.33), tags)

    def _arrow(self, axes: Any, start: tuple[int, int], end: tuple[int, int]) -> None:
        side, own = 0.31 if end[1] > start[1] else -0.31, start[1] == end[1]
        arrow = {"arrowstyle": "-|>", "color": _HANDOFF, "shrinkA": 0, "shrinkB": 0}
        arrow |= {"connectionstyle": f"arc3,rad={-0.3 if own else 0}", "linewidth": 0.9}
        tip = end[0], end[1] + (side if own else -side)
        axes.annotate("", tip, (start[0], start[1] + side), arrowprops=arrow, zorder=1)

    def title(self) -> str:
        whole = not self.line.cut and not any(isinstance(it, range) for it in self.columns)
        title = "The steps of each role" if whole else "Some steps of each role"
        if len(self.lanes) < (count := sum(map(bool, self.steps))):
            title += f", for {len(self.lanes)} of {count} roles"
        if values := self.words.values(self.trips):
            title += f", at {plain(values, 60)}"
        return f"{title}; orange arrows are hand-offs"

    def draw(self, axes: Any) -> None:
        for box in self.line.boxes:
            if (place := (box.lane, box.at)) in self.places:
                self._box(axes, box, [it[place] for it in self.sides.values() if place in it])
        for pair in self.line.arrows:
            if len(ends := [at for it in pair if (at := self.places.get((it.lane, it.at)))]) == 2:
                self._arrow(axes, *ends)
        for sides in self.sides.values():
            if len(ends := [self.places[it] for it in sides if it in self.places]) == 2:
                join(axes, ends[0], ends[1], reach=0.31)
        for x in (x for x, it in enumerate(self.columns) if isinstance(it, range)):
            axes.axvline(x, color="0.6", linestyle=":", linewidth=2)
        roles = (self.steps[lane][0].role for lane in self.lanes)
        labels = [f"{plain(it.name, 2 * MAX_LABEL)}\nwarps: {len(it.warps)}" for it in roles]
        axes.set_yticks(range(len(labels)), [it.replace(" of block", "\nblock") for it in labels])
        axes.set(ylim=(max(len(labels), 1) - 0.5, -0.5), xticks=[], frame_on=False)
        axes.set_title(self.title(), loc="left", size=10)


def _panels(spec: Spec, target: Target, report: Report) -> Iterator[_Panel]:
    """One for the trip counts of each finding. With none, the greatest of the first few counts."""
    if any(check_variables(spec, target)):
        return
    groups: dict[Any, dict[int, Finding]] = defaultdict(dict)
    for number, finding in enumerate(report.findings, 1):
        trips = _trips_of(spec, finding)
        groups[trips and tuple(trips.items())][number] = finding
    anywhere, usual = groups.pop(None, {}), list(islice(trip_counts(spec), 64))[::-1]
    choices: list[tuple[list[Trips], Numbered]] = [([dict(at)], it) for at, it in groups.items()]
    choices = [(usual, anywhere), *choices] if anywhere or not choices else choices
    room = max(8, MAX_LANES // len(choices))
    for counts, findings in choices[:MAX_PANELS]:
        for trips in counts:
            with contextlib.suppress(TooLong):
                steps = Unroller(spec, MAX_STEPS).steps({**usual[0], **trips})
                yield _Panel(spec, target, trips, steps, findings, room)
                break


class _Span(NamedTuple):
    """Where a region lies, in the units of its bar."""

    offset: float
    stride: float
    size: float  # of all its stages


def _bands(spans: Mapping[str, _Span]) -> dict[str, int]:
    """A region goes below those whose memory it shares."""
    bands: dict[str, int] = {}
    for name, span in islice(spans.items(), MAX_REGIONS):
        taken = {
            band
            for other, band in bands.items()
            if -span.size < span.offset - spans[other].offset < spans[other].size
        }
        bands[name] = min(set(range(len(taken) + 1)) - taken)
    return bands


def _draw_regions(
    axes: Any, spec: Spec, spans: Mapping[str, _Span], shown: float, report: Report
) -> None:
    regions, bands = spec.region_table(), _bands(spans)
    for number, (name, band) in enumerate(bands.items()):
        span, stages = (
            spans[name],
            regions[name].stages if regions[name].stages <= MAX_STAGES else 1,
        )
        size = span.size - span.stride * (stages - 1)
        bars = [(span.offset + it * span.stride, size) for it in range(stages)]
        colour = _REGIONS[number % len(_REGIONS)]
        axes.broken_barh(bars, (band, 1), facecolor=colour, edgecolor="#666", linewidth=0.6)
        numbered = enumerate(report.findings, 1)
        if tags := [str(n) for n, it in numbered if it.where == regions[name].where]:
            badge(axes, (span.offset + shown / 200, band + 0.15), tags)
        if size <= shown / 120:  # too narrow for a label
            continue
        style = {"ha": "center", "va": "center", "rotation": 90 if size < shown / 20 else 0}
        for stage, (start, _) in enumerate(bars):
            text = plain(f"{name}[{stage}]" if stages > 1 else name, MAX_LABEL)
            axes.text(start + size / 2, band + 0.5, text, size=8, **style)
    axes.set(xlim=(0, shown * 1.01), ylim=(max(bands.values(), default=0) + 1, 0), yticks=[])


def _draw_shared(axes: Any, spec: Spec, target: Target, plan: Lowering, report: Report) -> None:
    whole = max(plan.shared_bytes, target.shared_bytes, 1) / 1024
    shown = whole if plan.shared_bytes / 1024 > whole / 3 else max(plan.shared_bytes / 1000, 0.1)
    spans = {
        name: _Span(it.offset / 1024, it.stride / 1024, it.bytes / 1024)
        for name, it in plan.regions.items()
    }
    _draw_regions(axes, spec, spans, shown, report)
    for slots in plan.barriers.values():
        if slots.offset is not None:
            span = slots.offset / 1024, slots.stages * MBARRIER_BYTES / 1024
            axes.broken_barh([span], (0, 1), color=_HANDOFF)
    axes.axvline(target.shared_bytes / 1024, color=FAULT, linestyle="--")
    axes.set_xlabel("KiB")
    title = f"Shared memory: {plan.shared_bytes:,} of {target.shared_bytes:,} bytes"
    if any(it.offset is not None for it in plan.barriers.values()):
        title += "; barriers are brown"
    axes.set_title(title, loc="left", size=10)


def _draw_tensor(axes: Any, spec: Spec, target: Target, plan: Lowering, report: Report) -> None:
    spans = {
        name: _Span(it.offset, it.stride, it.columns) for name, it in plan.tensor_regions.items()
    }
    _draw_regions(axes, spec, spans, max(plan.tensor_columns, 1), report)
    axes.set_xlabel("columns")
    axes.axvline(target.tensor_columns, color=FAULT, linestyle="--")
    title = f"Tensor memory: {plan.tensor_columns:,} of {target.tensor_columns:,} columns"
    axes.set_title(title, loc="left", size=10)


def draw(spec: Spec, target: Target, report: Report, path: Path) -> None:
    kind, plan = format_of(path), arrange(spec, target)
    panels = list(_panels(spec, target, report))
    panels = [it for it in panels if any(it.sides.values())] or panels
    columns = max([24, *(len(it.columns) for it in panels)])
    width = 2 + 0.36 * columns
    heights = [1.9 * max(len(it.lanes), 1) for it in panels]
    heights += [0.9] * (2 if plan.tensor_regions else 1)
    listed = FindingList(report, width)
    title = f"{plain(spec.name, 60)} on {plain(target.name, MAX_LABEL)}: {report.verdict}"

    def fill(figure: Any) -> None:
        above = listed.split(figure)
        above.suptitle(title, x=0.01, ha="left", size=12)
        rows = above.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for panel, axes in zip(panels, rows, strict=False):
            panel.draw(axes)
            axes.set_xlim(-0.6, columns - 0.4)
        _draw_shared(rows[len(panels)], spec, target, plan, report)
        if plan.tensor_regions:
            _draw_tensor(rows[-1], spec, target, plan, report)

    inches = width, 0.8 + sum(heights) + 0.5 * len(heights) + listed.inches
    write_bytes(path, render(fill, inches, kind, dpi=110))
