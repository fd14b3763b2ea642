"""Timelines as a picture: for each site, its engines, its buffers and its semaphores."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from tessera._extras import require
from tessera._figures import FAULT, FAULT_FILL, FORMATS, FindingList, badge, join, plain, render
from tessera._report import Report
from tessera.choreo._operands import Site
from tessera.choreo.timeline import Key, Slice, Timeline

__all__ = ["FORMATS", "picture"]

MOST_SITES = 4  # unless they are named, or have a finding
_MOST_ROWS = 120
_LEGIBLE = 110  # units of time, in which each step can still have a label
_INCHES = 14
_COLOURS = {  # by family
    "buffer": "#b9c4cf",
    "transfer": "#4f9bd9",
    "barrier": "#a98bd0",
    "semaphore": "#f0b44c",
    "compute": "#5cb57e",
}
_BLOCKED, _PAGES, _VALUES = "#e9e9e9", "#3f7f8c", ("#fdf0d5", "#f9dda4")


class _Row(NamedTuple):
    key: Key
    label: str
    draw: Callable[[Any, Key, int], None]


def _window(line: Timeline) -> tuple[int, int]:
    """The times to show. A long run with findings is cut to the steps around them."""
    times = [mark.time for marks in line.marks.values() for mark in marks]
    if not times or line.end <= _LEGIBLE:
        return 0, max(line.end, 1)
    last = line.end if line.stuck else min(line.end, max(times) + 8)
    return max(0, min(min(times) - 8, last - 60)), last


class _Panel:
    """One timeline."""

    def __init__(self, line: Timeline, sites: Sequence[Site], room: int) -> None:
        self.line, (self.left, self.last) = line, _window(line)
        self.right = self.last + (0.45 * (self.last - self.left) if line.stuck else 0)
        self.points = _INCHES * 62 / (self.right - self.left)  # of one unit
        self.rows = self._rows(sites, room)
        self.inches = 1.2 + len(self.rows) * (0.62 if self.last - self.left <= _LEGIBLE else 0.3)

    def _rows(self, sites: Sequence[Site], room: int) -> list[_Row]:
        """Where there are too many, those with a finding are kept first."""
        line = self.line
        marked = dict.fromkeys(it.engine for marks in line.marks.values() for it in marks)
        blamed = [site for site, _ in marked if not line.stuck or len(marked) <= 2 * MOST_SITES]
        known = dict.fromkeys(site for site, _ in (*marked, *line.stuck, *line.slices))
        wanted = list(sites or dict.fromkeys([*blamed, *list(known)[:MOST_SITES]]))
        rows = [_Row(it, f"{it[0]} {plain(it[1], 24)}", self._engine) for it in line.slices]
        rows += [
            _Row(it, f'"{plain(it[1], 24)}" of {line.depths[it]}', self._buffer)
            for it in line.levels
        ]
        rows += [
            _Row(it, f'"{plain(it[1], 24)}" at {it[0]}', self._semaphore) for it in line.values
        ]
        rows = [row for row in rows if row.key[0] in wanted]
        kept = sorted(rows, key=lambda it: (it.key not in marked, wanted.index(it.key[0])))
        chosen = set(kept[:room])
        return sorted((it for it in rows if it in chosen), key=lambda it: it.key[0][::-1])

    def _label(self, axes: Any, piece: Slice, row: int) -> None:
        name = piece.step.operation.replace("_barrier", " bar.")
        level = self.points > 45
        room, value = (
            (int(self.points / 4), piece.value) if level else (11, piece.value.replace(" ", ""))
        )
        subject = plain(piece.noun, max(2, room - len(value))) + value  # the name gives way
        lines = [it for it in (plain(name, room), subject) if it]
        if self.points <= 17:
            lines = lines[-1:] if piece.step.signal else lines[:1]
        style = {"ha": "center", "va": "center", "rotation": 0 if level else 90}
        axes.text(piece.start + 0.5, row, "\n".join(lines), size=6.5, **style)

    def _engine(self, axes: Any, engine: Key, row: int) -> None:
        line, band = self.line, (row - 0.4, 0.8)
        slices = [
            it for it in line.slices[engine] if self.left <= it.start and it.since < self.last
        ]
        stalls = [(it.since, it.start - it.since) for it in slices if it.start > it.since]
        axes.broken_barh(stalls, band, color=_BLOCKED, linewidth=0)
        edges = {"edgecolor": "white", "linewidth": 0.5 if self.points > 4 else 0}
        for kind, colour in _COLOURS.items():
            bars = [(it.start, 1) for it in slices if it.kind == kind]
            axes.broken_barh(bars, band, facecolor=colour, **edges)
        for it in slices:
            if self.points >= 8 and it.start < self.last:
                self._label(axes, it, row)
        if engine in line.stuck:
            span = line.finish(engine), self.right - line.finish(engine)
            axes.broken_barh([span], band, facecolor=FAULT_FILL, edgecolor=FAULT)
            place = {"ha": "right", "va": "center", "size": 8, "color": FAULT}
            axes.text(self.right - 4 / self.points, row, plain(line.stuck[engine], 60), **place)

    def _buffer(self, axes: Any, buffer: Key, row: int) -> None:
        times, pages = zip(*self.line.levels[buffer], strict=True)
        tops = [row + 0.35 - 0.7 * it / self.line.depths[buffer] for it in (*pages, pages[-1])]
        times = (*times, max(self.right, times[-1]))
        axes.fill_between(times, row + 0.35, tops, step="post", color=_PAGES, linewidth=0)
        axes.hlines([row - 0.35, row + 0.35], 0, self.right, "0.75", [":", "-"], linewidth=0.6)

    def _semaphore(self, axes: Any, semaphore: Key, row: int) -> None:
        spans = []
        for (start, value), (end, _) in pairwise([*self.line.values[semaphore], (self.right, 0)]):
            start, end = max(start, self.left), min(end, self.right)
            if start < end:
                spans.append((start, end - start))
            if (end - start) * self.points >= 5 * len(str(value)) + 2:
                axes.text(start + 2 / self.points, row, str(value), va="center", size=8)
        axes.broken_barh(spans, (row - 0.25, 0.5), facecolors=_VALUES, linewidth=0)

    def _sections(self, axes: Any) -> None:
        starts: dict[str, int] = {}
        for slices in self.line.slices.values():
            for section, run in groupby(slices, lambda it: it.step.section):
                start = next(run).start
                starts[section] = min(start, starts.get(section, start))
        if len(starts) == 1:
            return
        ordered = sorted(starts.items(), key=lambda it: it[1])
        for (section, since), (_, until) in pairwise([*ordered, ("", self.right)]):
            axes.axvline(since, color="0.5", linewidth=0.5)
            left, right = max(since, self.left), min(until, self.right)
            if (room := int((right - left) * self.points / 5)) > 3:
                tail = plain(section[::-1], room)[::-1]  # layers' names differ at their ends
                axes.text(left, -0.62, f" {tail}", size=7, va="bottom")

    def _marks(self, axes: Any) -> None:
        rows = {it.key: row for row, it in enumerate(self.rows) if it.draw == self._engine}
        tags = defaultdict(list)
        for marks in self.line.marks.values():
            shown = [(it.time, rows[it.engine], it.tag) for it in marks if it.engine in rows]
            steps = [
                it for it in marks if it.engine in rows and it.time < self.line.finish(it.engine)
            ]
            for time, row, name in shown:
                tags[time, row].append(name)
            for it in steps:
                edge = {"facecolor": "none", "edgecolor": FAULT, "linewidth": 2, "zorder": 5}
                axes.broken_barh([(it.time, 1)], (rows[it.engine] - 0.4, 0.8), **edge)
            if len(steps) == 2:
                one, other = ((it.time + 0.5, rows[it.engine]) for it in steps)
                join(axes, one, other, reach=0.4)
        for (time, row), names in tags.items():
            badge(axes, (time, row - 0.4), names)

    def _title(self) -> str:
        line = self.line
        title = plain(line.title, 90) + (f": {line.fault.code}" if line.fault else "")
        if line.shown < line.steps:
            end = "last" if line.is_tail else "first"
            title += f", the {end} {line.shown:,} of {line.steps:,} steps"
        sites = {site for site, _ in line.slices}
        if len(drawn := sites & {row.key[0] for row in self.rows}) < len(sites):
            title += f", {len(drawn)} of {len(sites)} sites"
        if line.marks:
            title += plain(f"; findings marked: {', '.join(map(str, line.marks))}", 60)
        return title

    def draw(self, axes: Any) -> None:
        for number, row in enumerate(self.rows):
            row.draw(axes, row.key, number)
            if number and row.key[0] != self.rows[number - 1].key[0]:
                axes.axhline(number - 0.5, color="0.2", linewidth=0.8)
        self._sections(axes)
        self._marks(axes)
        axes.set_title(self._title(), loc="left", pad=14)
        axes.set(xlim=(self.left, self.right), ylim=(len(self.rows) - 0.4, -0.6))
        axes.set_xlabel("logical time: one unit for each operation, not cycles")
        axes.set_yticks(range(len(self.rows)), [it.label for it in self.rows], size=8)
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.spines[["top", "right"]].set_visible(False)


def _legend(figure: Any) -> None:
    patch = require("matplotlib.patches", "plot").Patch
    colours = _COLOURS | {"blocked": _BLOCKED, "pages in a buffer": _PAGES}
    colours["a semaphore's value"] = _VALUES[1]
    legend = [patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)


def picture(
    line: Timeline | Sequence[Timeline],
    kind: str,
    sites: Sequence[Site] = (),
    report: Report | None = None,
) -> bytes:
    """The file of a `kind` in FORMATS, with a panel for each timeline and the findings of `report`.

    Without `sites`, it shows those that have a finding, or the first few.
    """
    lines = [line] if isinstance(line, Timeline) else line
    panels = [_Panel(it, sites, max(30, _MOST_ROWS // len(lines))) for it in lines]
    faults = Report([it.fault.finding for it in lines[:1] if it.fault])
    listed, heights = FindingList(report or faults, _INCHES), [it.inches for it in panels]

    def fill(figure: Any) -> None:
        above = listed.split(figure)
        if panels:
            grid = above.subplots(len(panels), height_ratios=heights, squeeze=False)
            for panel, axes in zip(panels, grid[:, 0], strict=True):
                panel.draw(axes)
            _legend(above)

    return render(fill, (_INCHES, 0.4 + sum(heights) + listed.inches), kind, 110)
