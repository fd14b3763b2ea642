"""A timeline as terminal text, as a picture, and as a Perfetto trace."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from tessera import _perfetto
from tessera._arrays import Array
from tessera._extras import require
from tessera._figures import plain, render
from tessera.pipeline._kinds import (
    COLOURS,
    KINDS,
    NAMES,
)
from tessera.pipeline._table import NONE, Table

_WIDEST_CELL = 6  # characters for the shortest action
_MOST_BANDS = 4  # a timeline that would wrap more often is squeezed into one
_MOST_SHAPES = 20_000  # more actions than this are drawn as pixels
_INCHES = 14


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    table: Table
    start: Array
    end: Array
    memory: Array  # what each action takes at its start, or gives back at its end

    @property
    def length(self) -> float:
        return float(self.end.max()) or 1.0

    def sample(self, columns: int) -> Array:
        """The action in the middle of each of so many slices of time, by rank, or NONE."""
        moments, rows = (np.arange(columns) + 0.5) * self.length / columns, []
        for low, high in pairwise(self.table.bounds):
            found = low + np.searchsorted(self.start[low:high], moments, side="right") - 1
            rows.append(np.where((found >= low) & (self.end[found] > moments), found, NONE))
        return np.array(rows)

    def colours(self) -> Array:
        """Each action's RGB: its kind's, and paler for each later chunk of its rank."""
        owner = self.table.placement
        chunk = np.array([(owner[:stage] == rank).sum() for stage, rank in enumerate(owner)])
        pale = (0.55 * chunk / max(1, chunk.max()))[self.table.stage, None]
        return np.asarray(COLOURS[self.table.kind] * (1 - pale) + 255 * pale).astype(np.uint8)


def _label(table: Table, index: int, room: int, chunked: bool) -> str:
    """The fullest name that fits. Stages after a rank's first have small letters."""
    kind, stage = NAMES[table.kind[index]], table.stage[index]
    letter = kind if table.rank[index] not in table.placement[:stage] else kind.lower()
    choices = [f"{letter}{table.batch[index]}"]
    if chunked:
        choices.insert(0, table.name(index))
    return next((it for it in choices if len(it) <= room), letter * room)


def _line(table: Table, row: list[int], full: bool, colours: Array | None) -> str:
    line = ""
    for index, run in groupby(row):
        room = len(list(run))
        label = "." * room if index == NONE else _label(table, index, room, full).ljust(room)
        if colours is not None and index != NONE:
            label = f"\x1b[30;48;2;{';'.join(map(str, colours[index]))}m{label}\x1b[0m"
        line += label
    return line


def text(chart: Chart, width: int, colour: bool) -> str:
    table, digits = chart.table, len(str(chart.table.ranks - 1))
    room = max(10, width - digits - len("rank  "))
    durations = chart.end - chart.start
    ticks = chart.length / durations[durations > chart.length * 1e-9].min(initial=chart.length)
    # A whole number of characters for the shortest action keeps equal actions equally wide.
    cell, legible = min(_WIDEST_CELL, int(room / ticks)), len(f"F{table.microbatches - 1} ")
    if cell < legible and legible * ticks <= _MOST_BANDS * (room - room % legible):
        cell, room = legible, room - room % legible
    full = table.stages > table.ranks and cell >= legible + len(str(table.stages - 1))
    found, colours = chart.sample(round(cell * ticks) or room), chart.colours() if colour else None
    lines = [plain(chart.title)]
    for left in range(0, found.shape[1], room):
        if left > 0:
            lines.append(f"from time {left * chart.length / found.shape[1]:.4g}")
        for rank, row in enumerate(found[:, left : left + room].tolist()):
            lines.append(f"rank {rank:>{digits}} {_line(table, row, full, colours)}")
    key = [f"{NAMES[kind]} {KINDS[kind].meaning}" for kind in np.unique(table.kind)] + [". idle"]
    if table.stages > table.ranks and not full:
        key.append("small letters: a later chunk")
    return "\n".join([*lines, ", ".join(key)])


def _bars(chart: Chart, axes: Any) -> None:
    table, colours = chart.table, chart.colours()
    if len(table) > _MOST_SHAPES:
        found = chart.sample(200 * _INCHES)
        pixels = np.where(found[..., None] == NONE, np.uint8(255), colours[found])
        axes.imshow(pixels, aspect="auto", extent=(0, chart.length, table.ranks - 0.5, -0.5))
        return
    xs = np.stack([chart.start, chart.end, chart.end, chart.start], axis=1)
    corners = np.stack([xs, table.rank[:, None] + np.array([-0.42, -0.42, 0.42, 0.42])], axis=-1)
    points = (chart.end - chart.start) / chart.length * _INCHES * 68
    edges = {"edgecolors": "white", "linewidths": np.minimum(0.6, points / 12)}
    shapes = require("matplotlib.collections", "plot").PolyCollection
    axes.add_collection(shapes(corners, facecolors=colours / 255, **edges))
    for index in np.flatnonzero(points >= 4.4 * len(str(table.microbatches - 1))).tolist():
        middle = (chart.start[index] + chart.end[index]) / 2, table.rank[index]
        axes.text(*middle, str(table.batch[index]), ha="center", va="center", size=7)


def _fill(chart: Chart, figure: Any) -> None:
    table, axes = chart.table, figure.subplots()
    _bars(chart, axes)
    axes.set(xlim=(0, chart.length), ylim=(table.ranks - 0.5, -0.5), xlabel="time", ylabel="rank")
    axes.set_yticks(range(0, table.ranks, 1 + table.ranks // 40))
    axes.set_title(plain(chart.title), loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    patch = require("matplotlib.patches", "plot").Patch
    key = [patch(color=COLOURS[it] / 255, label=KINDS[it].meaning) for it in np.unique(table.kind)]
    if table.stages > table.ranks:
        key.append(patch(color="0.85", label="paler: a later chunk"))
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False)


def picture(chart: Chart, kind: str) -> bytes:
    size = _INCHES, 1.3 + min(0.36 * chart.table.ranks, 12)
    return render(lambda figure: _fill(chart, figure), size, kind, dpi=130)


def trace(chart: Chart) -> bytes:
    """Chrome's trace events, with a unit of cost as a millisecond."""
    table, events = chart.table, list[_perfetto.TraceEvent]()
    # Whole nanoseconds, so that neighbours still touch, and never overlap, after Perfetto rounds.
    starts, ends = (np.rint(times * 1e6).tolist() for times in (chart.start, chart.end))
    actions, kinds, changes = table.actions(), table.kind.tolist(), chart.memory.tolist()
    for rank, (low, high) in enumerate(pairwise(table.bounds)):
        track, held = _perfetto.Track(rank + 1, rank + 1), 0.0
        events.append(track.process_name(f"rank {rank}"))
        for index in range(low, high):
            start, end, action = starts[index], ends[index], actions[index]
            what = str(action), KINDS[kinds[index]].meaning
            when = start / 1e3, (end - start) / 1e3
            events.append(
                track.span(*what, *when, stage=action.stage, microbatch=action.microbatch)
            )
            if change := changes[index]:
                held += change
                moment = start if change > 0 else end
                events.append(track.counter("activations", moment / 1e3, memory=held))
            if not table.trains:
                held = 0.0
                events.append(track.counter("activations", end / 1e3, memory=held))
    return _perfetto.trace(events, {"title": chart.title}, display_unit="ms")
