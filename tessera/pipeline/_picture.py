"""A checked schedule as a picture: each rank's actions in order, and where it is stuck."""

from collections import defaultdict
from typing import Any

from tessera._extras import require
from tessera._figures import FAULT, FAULT_FILL, FindingList, badge, excerpt, plain, render, tag
from tessera._report import Report
from tessera.pipeline._hangs import Ending
from tessera.pipeline._kinds import KINDS
from tessera.pipeline._table import NONE, Table

_COLUMNS = 20  # a row that is longer shows only what is near its marks
_MOST_RANKS = 48
_WIDTH, _HEIGHT = 0.92, 0.42  # of a cell
_FILLS = {"message": "#d9c8ee", "stage": "#cfd8dc"}
_NEVER = "#f4f4f4"


def _tags(table: Table, report: Report) -> dict[int, list[str]]:
    tags = defaultdict(list)
    for number, finding in enumerate(report.findings, 1):
        for side, event in enumerate(finding.related):
            for index in table.at(event.where):
                tags[index].append(tag(number, finding, side))
        if all(it.where != finding.where for it in finding.related):
            for index in table.at(finding.where):
                tags[index].append(str(number))
    return dict(tags)


class _Grid:
    def __init__(self, end: Ending, report: Report) -> None:
        self.end, self.table = end, (table := end.graph.table)
        self.tags, bounds = _tags(table, report), table.bounds
        stuck = [head for head, high in zip(end.heads, bounds[1:], strict=True) if head < high]
        self.waits = {head: int(end.needs[head]) for head in stuck}
        marks = [*self.tags, *self.waits, *self.waits.values()]
        ranks = dict.fromkeys([*table.rank[marks].tolist(), *range(table.ranks)])
        self.ranks = sorted(list(ranks)[:_MOST_RANKS])
        self.rows = [excerpt(range(*bounds[it : it + 2]), marks, _COLUMNS) for it in self.ranks]
        self.columns = max(8, *map(len, self.rows))
        self.places = {it: (x, y) for y, row in enumerate(self.rows) for x, it in enumerate(row)}

    def draw_cell(self, axes: Any, index: int) -> None:
        (x, y), kind = self.places[index], KINDS[self.table.kind[index]]
        runs, stuck = index < self.end.heads[self.table.rank[index]], index in self.waits
        fill = _FILLS.get(kind.family) or [0.35 + 0.65 * it / 255 for it in kind.colour]
        if not runs:
            fill = FAULT_FILL if stuck else _NEVER
        marked = stuck or index in self.tags
        edge = {"edgecolor": FAULT if marked else "0.7", "linewidth": 1.8 if marked else 0.5}
        box = require("matplotlib.patches", "plot").Rectangle
        axes.add_patch(box((x - _WIDTH / 2, y - _HEIGHT / 2), _WIDTH, _HEIGHT, fc=fill, **edge))
        name = self.table.name(index).replace("_GRAD", "")
        style = {"size": min(7.5, 68 / len(name)), "color": "black" if runs or marked else "0.45"}
        axes.text(x, y, name, ha="center", va="center", **style)
        if self.table.joined[index]:
            axes.text(x - 0.5, y + _HEIGHT / 2, "overlapped", ha="center", va="top", size=6)
        if index in self.tags:
            badge(axes, (x - 0.36, y - _HEIGHT / 2), self.tags[index])

    def draw_wait(self, axes: Any, index: int, need: int) -> None:
        if need != NONE and index in self.places and need in self.places:
            (x, y), (to_x, to_y) = self.places[index], self.places[need]
            side = _HEIGHT / 2 if to_y > y else -_HEIGHT / 2
            arrow = {"arrowstyle": "-|>", "color": FAULT, "shrinkA": 0, "shrinkB": 0}
            arrow["connectionstyle"] = f"arc3,rad={0.12 if abs(to_y - y) > 1 else 0}"
            axes.annotate("", (to_x + 0.1, to_y - side), (x + 0.1, y + side), arrowprops=arrow)

    def draw(self, axes: Any) -> None:
        for cell, at in self.places.items():
            if isinstance(cell, range):
                axes.text(*at, f"… {len(cell):,} …", ha="center", va="center", size=7, color="0.4")
            else:
                self.draw_cell(axes, cell)
        for index, need in self.waits.items():
            self.draw_wait(axes, index, need)
        axes.set(xlim=(-0.6, self.columns - 0.4), ylim=(len(self.rows) - 0.5, -0.5), xticks=[])
        axes.set_yticks(range(len(self.ranks)), [f"rank {it}" for it in self.ranks])
        axes.set_frame_on(False)


def picture(name: str, end: Ending, report: Report, kind: str) -> bytes:
    grid = _Grid(end, report)
    title = f"{plain(name, 60)}: {report.verdict}"
    if len(grid.ranks) < grid.table.ranks:
        title += f", {len(grid.ranks)} of {grid.table.ranks:,} ranks"
    title += "\nEach rank's actions in order"
    if end.hangs:
        title += (
            ". A red one is stuck, its arrow leads to what it waits for, and grey ones never run"
        )
    width = max(11, 1 + 0.72 * grid.columns)
    listed = FindingList(report, width)

    def fill(figure: Any) -> None:
        axes = listed.split(figure).subplots()
        grid.draw(axes)
        axes.set_title(title, loc="left", size=10)

    return render(fill, (width, 0.7 + 0.7 * len(grid.rows) + listed.inches), kind, dpi=110)
