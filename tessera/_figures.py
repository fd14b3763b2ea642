"""Pictures that hold users' text as text, and have the same bytes on every run."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from tessera._extras import require
from tessera._files import Path, suffix_of
from tessera._native import Refusal
from tessera._report import Event, Finding, Report, Where

FORMATS = ("png", "svg", "pdf")
FAULT, FAULT_FILL = "#c62828", "#fde3e1"
_REPAIR = "#1b5e20"
_MOST_LINES = 600  # of findings, under one picture
_MOST_RELATED = 4
_LINE_INCHES, _LETTERS_AN_INCH = 0.165, 14
_SETTINGS = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "tessera"}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def plain(text: str, most: int | None = None) -> str:
    """`text` in at most so many characters, none of which can drive a terminal or break XML."""
    text = "".join(c if c.isprintable() else "?" for c in text)
    return text if most is None or len(text) <= most else f"{text[: most - 1]}…"


def format_of(path: Path) -> str:
    if (kind := suffix_of(path)) not in FORMATS:
        raise Refusal("invalid_argument", f"{path} must end in .png, .svg or .pdf")
    return kind


def excerpt(whole: range, marks: Iterable[int], room: int) -> list[int | range]:
    """The items that are nearest to the marks, or the first ones, and between them the stretches
    that are left out. The marks alone may take up to four times the `room`."""
    centres = sorted(it for it in set(marks) if it in whole) or [whole.start]
    for reach in reversed(range(room + 1)):
        near = {it for centre in centres for it in range(centre - reach, centre + reach + 1)}
        row: list[int | range] = []
        last = whole.start - 1
        for item in (*sorted(it for it in near if it in whole), whole.stop):
            if item > last + 1:
                row.append(range(last + 1, item) if item > last + 2 else last + 1)
            row.append(item)
            last = item
        if len(row) <= room + 1:
            break
    return row[:-1][: 4 * room]


def tag(number: int, finding: Finding, side: int) -> str:
    """What marks the related event `side` of a finding. The two sides of a race are 1a and 1b."""
    return f"{number}{'ab'[side]}" if len(finding.related) == 2 else str(number)


def badge(axes: Any, at: tuple[float, float], tags: list[str]) -> None:
    """Marks a place with the numbers of its findings."""
    box = {"boxstyle": "round,pad=0.2", "facecolor": FAULT, "edgecolor": "white", "linewidth": 0.5}
    style = {"color": "white", "size": 7, "weight": "bold", "ha": "center", "va": "center"}
    text = plain(",".join(dict.fromkeys(tags)), 12)
    axes.text(*at, text, bbox=box, zorder=9, **style).set_in_layout(False)


def join(axes: Any, one: tuple[float, float], other: tuple[float, float], reach: float) -> None:
    """Joins the two sides of a finding, which are boxes that `reach` so far above and below."""
    level = one[1] == other[1]
    side = reach if other[1] >= one[1] else -reach
    ends = (one[0], one[1] + side), (other[0], other[1] + (side if level else -side))
    style = {"arrowstyle": "<|-|>", "color": FAULT, "linestyle": "--", "shrinkA": 0, "shrinkB": 0}
    if level:
        style["connectionstyle"] = "bar,fraction=0,armA=10,armB=10"
        ends = min(ends), max(ends)
    axes.annotate("", ends[1], ends[0], arrowprops=style, zorder=8).set_in_layout(False)


def _short(where: Where) -> str:
    """A place without its folders."""
    return str(replace(where, file=where.file and PureWindowsPath(where.file).name))


def _entry(number: str, finding: Finding) -> str:
    return ": ".join(
        filter(None, (f"{number} {finding.code}", _short(finding.where), finding.message))
    )


def _detail(label: str, event: Event) -> str:
    return f"{label} {event.message}" + (f" ({_short(event.where)})" if str(event.where) else "")


def _entries(report: Report, detailed: bool) -> Iterator[tuple[str, int, str]]:
    """Each as its text, its indent and its colour."""
    repaired: dict[str, int] = {}  # the first finding of each repair
    for number, finding in enumerate(report.findings, 1):
        yield _entry(str(number), finding), 0, FAULT
        if detailed and len(finding.related) <= _MOST_RELATED:
            for side, event in enumerate(finding.related):
                label = tag(number, finding, side) if len(finding.related) == 2 else "-"
                yield _detail(label, event), 4, "0.15"
        if detailed and finding.repair:
            first = repaired.setdefault(finding.repair, number)
            yield f"repair: {finding.repair if first == number else f'as for {first}'}", 4, _REPAIR
    for finding in report.waived:
        yield _entry("waived", finding), 0, "0.4"


class FindingList:
    """A report's findings, numbered, to go under a picture that is so many `inches` wide."""

    def __init__(self, report: Report, inches: float) -> None:
        room = int(inches * _LETTERS_AN_INCH)
        for detailed in (True, False):
            self._lines = [
                (line, indent + (3 if number else 0), colour)
                for text, indent, colour in _entries(report, detailed)
                for number, line in enumerate(
                    textwrap.wrap(plain(text), room - 8, max_lines=4 if detailed else 1)
                )
            ]
            if len(self._lines) <= _MOST_LINES:
                break
        else:
            more = f"and {len(self._lines) - _MOST_LINES:,} more, which the report lists"
            self._lines[_MOST_LINES:] = [(more, 0, FAULT)]
        self._room, self.inches = (
            room,
            _LINE_INCHES * (len(self._lines) + 1) if self._lines else 0.0,
        )

    def split(self, figure: Any) -> Any:
        """Writes the list at the foot of `figure`, and gives the part that is left above it."""
        if not self._lines:
            return figure
        rest = figure.get_figheight() - self.inches
        above, below = figure.subfigures(2, height_ratios=(rest, self.inches))
        for number, (line, indent, colour) in enumerate(self._lines, 1):
            at = (indent + 2) / self._room, 1 - number / (len(self._lines) + 1)
            below.text(*at, line, size=8.5, color=colour, va="center")
        return above


def render(draw: Callable[[Any], None], inches: tuple[float, float], kind: str, dpi: int) -> bytes:
    """The png, svg or pdf of a matplotlib figure that `draw` fills."""
    matplotlib, file = require("matplotlib", "plot"), io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # names may be in any script
        figure = require("matplotlib.figure", "plot").Figure(inches, layout="constrained")
        draw(figure)
        figure.savefig(file, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
    return file.getvalue()
