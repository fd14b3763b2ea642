"""A schedule as a picture: a lane for each role, the hand-offs between them, and shared memory."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tessera._figures import plain, render
from tessera._files import Path, suffix_of, write_bytes
from tessera._native import Refusal
from tessera._report import Report
from tessera.schedule._lower import MBARRIER_BYTES, arrange
from tessera.schedule._model import Spec
from tessera.schedule._static import check_variables
from tessera.schedule._targets import Target
from tessera.schedule._unroll import (
    RoleStep,
    StageSlot,
    TooLong,
    Trips,
    Unroller,
    trip_counts,
    values_text,
)
from tessera.schedule._words import Phrasing

COLUMNS = 44
MAX_ROLES = 32
MAX_STAGES = 16  # drawn one by one
MAX_LABEL = 22
FORMATS = ("png", "svg", "pdf")
_FAULT = "#c62828"
_COLOURS = {
    "load": "#a6cbe8",
    "compute": "#b3dca6",
    "store": "#d3bde6",
    "arrive": "#ffd48a",
    "wait": "#f2f2f2",
    "sync": "#c9c9c9",
}
_REGIONS = ("#a6cbe8", "#b3dca6", "#d3bde6", "#ffd48a", "#f5b8b0", "#a8ded8")


@dataclass(frozen=True)
class _Box:
    step: RoleStep
    lane: int
    column: int
    stuck: bool = False


class _Swimlanes:
    """Puts each step as early as it can be, taking one column for each."""

    def __init__(self, spec: Spec, target: Target, steps: Sequence[Sequence[RoleStep]]) -> None:
        self.boxes: list[_Box] = []
        self.arrows: list[tuple[_Box, _Box]] = []
        self._barriers, self._lanes = spec.barrier_table(), target.lanes
        self._phases: dict[StageSlot, list[list[_Box]]] = defaultdict(list)
        self._open: dict[StageSlot, list[_Box]] = defaultdict(list)
        self._counts: Counter[StageSlot] = Counter()
        self._bytes: Counter[StageSlot] = Counter()
        self._waits: Counter[tuple[int, StageSlot]] = Counter()
        places = [0] * len(steps)
        for column in range(COLUMNS):
            now = [
                (lane, own[places[lane]])
                for lane, own in enumerate(steps)
                if places[lane] < len(own)
            ]
            syncing = [
                step.action.kind == "sync" and step.action.scope == "block" for _, step in now
            ]
            met = len(now) == len(steps) and all(syncing)
            ready = [
                (_Box(step, lane, column), self._causes(lane, step) if not syncs or met else None)
                for (lane, step), syncs in zip(now, syncing, strict=True)
            ]
            if all(causes is None for _, causes in ready):
                self.boxes += [_Box(box.step, box.lane, column, True) for box, _ in ready]
                break
            for box, causes in ready:
                if causes is not None:
                    self._place(box, causes)
                    places[box.lane] += 1
        self.cut = any(place < len(own) for place, own in zip(places, steps, strict=True))

    def _causes(self, lane: int, step: RoleStep) -> list[_Box] | None:
        """The arrivals that let a step go on, or None while it is blocked."""
        if step.action.kind != "wait" or not step.barrier:
            return []
        phases = self._phases[step.barrier]
        if step.number is not None:
            if len(phases) % 2 == step.number:
                return None
            return phases[-1] if phases else []
        wanted = self._waits[lane, step.barrier]
        return phases[wanted] if wanted < len(phases) else None

    def _place(self, box: _Box, causes: list[_Box]) -> None:
        self.boxes.append(box)
        self.arrows += [(cause, box) for cause in causes]
        action, slot = box.step.action, box.step.barrier
        if not slot:
            return
        if action.kind == "wait":
            self._waits[box.lane, slot] += 1
            return
        barrier = self._barriers[slot[0]]
        self._bytes[slot] += (box.step.number or 0) * (-1 if action.kind == "load" else 1)
        if action.kind == "arrive":
            weight = box.step.role.weight(barrier.unit, self._lanes)
            self._counts[slot] += 1 if action.elected else weight
        if action.bytes is None or action.kind == "load":
            self._open[slot].append(box)
        if self._counts[slot] >= barrier.count and not self._bytes[slot]:
            self._phases[slot].append(self._open.pop(slot, []))
            self._counts[slot] = 0


def _caption(step: RoleStep, words: Phrasing) -> str:
    action = step.action
    slots = step.writes if action.kind == "load" else step.reads or step.writes
    names = ", ".join(map(words.region, slots))
    if action.family in ("signal", "wait"):
        names = words.barrier(step)
    elif action.pending is not None:
        names = str(step.number)
    verb = f"async {action.kind}" if action.asynchronous else action.kind
    return f"{verb}\n{plain(names, MAX_LABEL)}" if names else verb


def _sample(spec: Spec, target: Target, report: Report) -> tuple[Trips, list[list[RoleStep]]]:
    """The trip counts of the first finding, or else the greatest of the first few."""
    told = [f"{event.message}," for finding in report.findings for event in finding.related]
    counts = list(islice(trip_counts(spec), 64))[::-1]
    named = (it for text in told for it in counts if f", at {values_text(it)}," in text)
    if not any(check_variables(spec, target)):
        for trips in (*islice(named, 1), *counts):
            with contextlib.suppress(TooLong):
                return trips, Unroller(spec, 100_000).steps(trips)[:MAX_ROLES]
    return {}, []


def _draw_roles(axes: Any, spec: Spec, line: _Swimlanes, lanes: int, report: Report) -> None:
    words = Phrasing(spec)
    events = {event for finding in report.findings for event in finding.related}
    lines = {finding.where for finding in report.findings if not finding.related}
    for box in line.boxes:
        action = box.step.action
        bad = box.stuck or action.where in lines or words.event(box.step) in events
        style = {"edgecolor": _FAULT if bad else "#666", "linewidth": 2 if bad else 0.6}
        colour = _COLOURS.get(action.kind, "white")
        axes.bar(box.column, 0.62, 0.86, box.lane - 0.31, color=colour, zorder=2, **style)
        caption = _caption(box.step, words) + (" (stuck)" if box.stuck else "")
        axes.text(box.column, box.lane, caption, rotation=90, ha="center", va="center", size=7)
    for cause, wait in line.arrows:
        side = 0.31 if wait.lane > cause.lane else -0.31
        own = cause.lane == wait.lane
        arrow = {"arrowstyle": "-|>", "color": "#b26a00", "shrinkA": 0, "shrinkB": 0}
        arrow |= {"connectionstyle": f"arc3,rad={-0.3 if own else 0}", "linewidth": 0.9}
        end = wait.column, wait.lane + (side if own else -side)
        axes.annotate("", end, (cause.column, cause.lane + side), arrowprops=arrow, zorder=1)
    roles = {box.lane: box.step.role for box in line.boxes}
    labels = [f"{plain(it.name, MAX_LABEL)}\nwarps: {len(it.warps)}" for it in roles.values()]
    axes.set_yticks(list(roles), labels)
    width = max((box.column + 1 for box in line.boxes), default=1)
    axes.set(xlim=(-0.6, max(width, 16) - 0.4), ylim=(max(lanes, 1) - 0.5, -0.5), xticks=[])


def _draw_memory(axes: Any, spec: Spec, target: Target) -> None:
    plan, regions = arrange(spec, target), spec.region_table()
    whole = max(plan.shared_bytes, target.shared_bytes, 1) / 1024
    shown = whole if plan.shared_bytes / 1024 > whole / 3 else max(plan.shared_bytes / 1000, 0.1)
    for number, (name, place) in enumerate(islice(plan.regions.items(), 256)):
        stages = regions[name].stages if regions[name].stages <= MAX_STAGES else 1
        size = (place.bytes - place.stride * (stages - 1)) / 1024
        spans = [((place.offset + it * place.stride) / 1024, size) for it in range(stages)]
        colour = _REGIONS[number % len(_REGIONS)]
        axes.broken_barh(spans, (0, 1), facecolor=colour, edgecolor="#666", linewidth=0.6)
        if size <= shown / 120:  # too narrow for a label
            continue
        turn = 90 if size < shown / 20 else 0
        for stage, (start, _) in enumerate(spans):
            text = plain(f"{name}[{stage}]" if stages > 1 else name, MAX_LABEL)
            axes.text(start + size / 2, 0.5, text, ha="center", va="center", size=8, rotation=turn)
    for slots in plan.barriers.values():
        if slots.offset is not None:
            span = slots.offset / 1024, slots.stages * MBARRIER_BYTES / 1024
            axes.broken_barh([span], (0, 1), color="#b26a00")
    axes.axvline(target.shared_bytes / 1024, color=_FAULT, linestyle="--")
    axes.set(xlim=(0, shown * 1.01), ylim=(0, 1), yticks=[], xlabel="KiB")
    title = f"Shared memory: {plan.shared_bytes:,} of {target.shared_bytes:,} bytes"
    axes.set_title(title, loc="left", size=10)


def _title(spec: Spec, target: Target, report: Report, trips: Trips, cut: bool) -> str:
    title = f"{plain(spec.name, 60)} on {plain(target.name, MAX_LABEL)}: {report.verdict}"
    if report.findings:
        title += f" ({', '.join(dict.fromkeys(finding.code for finding in report.findings))})"
    title += "\nThe first steps of each role" if cut else "\nThe steps of each role"
    if trips:
        title += f", at {plain(values_text(trips), 60)}"
    return f"{title}; arrows are hand-offs"


def draw(spec: Spec, target: Target, report: Report, path: Path) -> None:
    kind = suffix_of(path)
    if kind not in FORMATS:
        raise Refusal("invalid_argument", f"{path} must end in .png, .svg or .pdf")
    trips, steps = _sample(spec, target, report)
    line, lanes = (
        _Swimlanes(spec, target, [own[: COLUMNS * 2] for own in steps]),
        max(len(steps), 1),
    )
    title = _title(spec, target, report, trips, line.cut)
    width = 2 + 0.36 * max([16, *(box.column for box in line.boxes)])

    def fill(figure: Any) -> None:
        roles, memory = figure.subplots(2, height_ratios=(1.9 * lanes, 0.8))
        roles.set_title(title, loc="left", size=11)
        roles.set_frame_on(False)
        _draw_roles(roles, spec, line, lanes, report)
        _draw_memory(memory, spec, target)

    write_bytes(path, render(fill, (width, 2.2 + 1.9 * lanes), kind, dpi=110))
