"""A timeline as a picture: for each site, its engines and how full its buffers are."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tessera._extras import require
from tessera._figures import render
from tessera.choreo._operands import Site
from tessera.choreo.timeline import Key, Slice, Timeline

__all__ = ["FORMATS", "picture"]

FORMATS = ("png", "svg", "pdf")
MOST_SITES = 4  # unless they are named
_MOST_ROWS = 120
_INCHES = 14
_COLOURS = {  # by family
    "buffer": "#b9c4cf",
    "transfer": "#4f9bd9",
    "barrier": "#a98bd0",
    "semaphore": "#f0b44c",
    "compute": "#5cb57e",
}
_BLOCKED, _PAGES, _FAULT = "#e9e9e9", "#3f7f8c", "#c62828"


def _plain(text: str, most: int) -> str:
    text = "".join(c if c.isprintable() else "?" for c in text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _label_slices(axes: Any, slices: Sequence[Slice], row: int, points: float) -> None:
    for it in slices:
        name = it.step.operation.replace("_barrier", " bar.")
        name, angle = (_plain(it.label, int(points / 4)), 0) if points > 45 else (name[:10], 90)
        axes.text(it.start + 0.5, row, name, ha="center", va="center", rotation=angle, size=6.5)


def _draw_engine(axes: Any, line: Timeline, engine: Key, row: int, width: float) -> None:
    slices, band = line.slices[engine], (row - 0.4, 0.8)
    points = _INCHES * 62 / width  # of one unit
    stalls = [(it.since, it.start - it.since) for it in slices if it.start > it.since]
    axes.broken_barh(stalls, band, color=_BLOCKED, linewidth=0)
    edges = {"edgecolor": "white", "linewidth": 0.5 if points > 4 else 0}
    for kind, colour in _COLOURS.items():
        bars = [(it.start, 1) for it in slices if it.kind == kind]
        axes.broken_barh(bars, band, facecolor=colour, **edges)
    if points >= 8:
        _label_slices(axes, slices, row, points)
    if engine in line.stuck:
        since = line.finish(engine)
        axes.broken_barh([(since, width - since)], band, facecolor="#fde3e1", edgecolor=_FAULT)
        place = {"ha": "right", "va": "center", "size": 8, "color": _FAULT}
        axes.text(width * 0.996, row, _plain(line.stuck[engine], 60), **place)


def _draw_buffer(axes: Any, line: Timeline, buffer: Key, row: int, width: float) -> None:
    times, pages = zip(*line.levels[buffer], strict=True)
    tops = [row + 0.35 - 0.7 * it / line.depths[buffer] for it in (*pages, pages[-1])]
    axes.fill_between([*times, width], row + 0.35, tops, step="post", color=_PAGES, linewidth=0)
    axes.hlines([row - 0.35, row + 0.35], 0, width, "0.75", [":", "-"], linewidth=0.6)


def _draw_sections(axes: Any, line: Timeline, width: float) -> None:
    starts: dict[str, int] = {}
    for slices in line.slices.values():
        for section, run in groupby(slices, lambda it: it.step.section):
            start = next(run).start
            starts[section] = min(start, starts.get(section, start))
    if len(starts) == 1:
        return
    ordered = sorted(starts.items(), key=lambda it: it[1])
    for number, (section, start) in enumerate(ordered):
        end = ordered[number + 1][1] if number + 1 < len(ordered) else width
        axes.axvline(start, color="0.5", linewidth=0.5)
        if (room := int((end - start) / width * _INCHES * 12)) > 3:
            tail = _plain(section[::-1], room)[::-1]  # layers' names differ at their ends
            axes.text(start, -0.62, f" {tail}", size=7, va="bottom")


def _rows(line: Timeline, sites: Sequence[Site]) -> list[tuple[Key, bool]]:
    """Each row, and whether it is a buffer's. Sites with a fault are the first to be kept."""
    known = list(dict.fromkeys(site for site, _ in line.slices))
    wanted = sites or list(dict.fromkeys([*(site for site, _ in line.stuck), *known]))[:MOST_SITES]
    rows = [(key, False) for key in line.slices] + [(key, True) for key in line.levels]
    rows = [row for row in rows if row[0][0] in wanted]
    return sorted(rows, key=lambda row: row[0][0][::-1])[:_MOST_ROWS]


def _draw(figure: Any, line: Timeline, rows: list[tuple[Key, bool]]) -> None:
    axes, labels = figure.subplots(), []
    width = max(line.end, 1) * (1.45 if line.stuck else 1)
    for row, (key, is_buffer) in enumerate(rows):
        (_draw_buffer if is_buffer else _draw_engine)(axes, line, key, row, width)
        name = _plain(key[1], 24)
        labels.append(f'"{name}" of {line.depths[key]}' if is_buffer else f"{key[0]} {name}")
        if row and key[0] != rows[row - 1][0][0]:
            axes.axhline(row - 0.5, color="0.2", linewidth=0.8)
    _draw_sections(axes, line, width)
    sites, drawn = ({site for site, _ in keys} for keys in (line.slices, (it[0] for it in rows)))
    title = _plain(line.title, 90) + (f": {line.fault.code}" if line.fault else "")
    if line.shown < line.steps:
        title += f", the first {line.shown:,} of {line.steps:,} steps"
    if len(drawn) < len(sites):
        title += f", {len(drawn)} of {len(sites)} sites"
    axes.set_title(title, loc="left", pad=14)
    axes.set(xlim=(0, width), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("logical time: one unit for each operation, not cycles")
    axes.set_yticks(range(len(rows)), labels, size=8)
    axes.spines[["top", "right"]].set_visible(False)
    patch = require("matplotlib.patches", "plot").Patch
    colours = _COLOURS | {"blocked": _BLOCKED, "pages in a buffer": _PAGES}
    legend = [patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)


def picture(line: Timeline, kind: str, sites: Sequence[Site] = ()) -> bytes:
    """The file of a `kind` in FORMATS. Without `sites`, it shows the first few."""
    rows = _rows(line, sites)
    size = _INCHES, 1.6 + len(rows) * (0.62 if line.end <= 110 else 0.3)
    return render(lambda figure: _draw(figure, line, rows), size, kind, 110)
