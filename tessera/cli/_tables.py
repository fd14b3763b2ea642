"""The rows of numbers in a CSV file, apart from its titles, its header and its index."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tessera import _text
from tessera._native import Refusal
from tessera.cli._numbers import malformed, number

_ERROR = r"#(N/A|[A-Z/0]+[!?]|#+(?=[,;\t]))"  # a spreadsheet's: neither a comment nor a title
_COMMENT = re.compile(rf"[ \t]*(?!{_ERROR})#")
_WORDED_COMMENT = re.compile(r"[ \t]*#+[^#]")
_MISSING = re.compile(r"<?n/?a>?|nat|null|none|nil|missing|true|false|#+", re.I)
_SEPARATED = re.compile(r"[-+\u2212]?\d{1,3}([,.'\u2019_\s]\d{3})+([.,]\d+)?")
_DATA_LINE = re.compile(r'[\s",;|]*[-+.\d\u2212]')
_UNNAMED = ("", "Unnamed: 0")
FRACTION_OR_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]  # less the empty ones at its end
    written: int  # how many cells it has with those


@dataclass
class Table:
    name: str
    lines: list[str]
    delimiter: str
    stated: bool  # a "sep=" line gave the delimiter
    titles: list[Row]
    rows: list[Row]
    empty: list[Row]  # those after the titles
    indexed: bool = False  # a column of row numbers has been left out

    @cached_property
    def widths(self) -> set[int]:
        return {len(row.cells) for row in self.rows}

    @cached_property
    def cells(self) -> list[str]:
        return [cell for row in self.rows for cell in row.cells]

    @property
    def header(self) -> list[str]:
        return self.titles[-1].cells if self.titles else []

    @property
    def first_unnamed(self) -> bool:
        """pandas and R leave the column of their index without a name."""
        return self.widths == {len(self.header)} and self.header[0] in _UNNAMED

    @property
    def first_column(self) -> list[str]:
        return [row.cells[0] for row in self.rows]


def counts(cells: list[str], start: int = 0) -> bool:
    return all(cell == str(place) for place, cell in enumerate(cells, start))


def _is_title(cells: list[str]) -> bool:
    """A row with no number, which does not stand for missing ones; or pandas' `,0,1,2`."""
    if len(cells) > 1 and cells[0] in _UNNAMED and counts(cells[1:]):
        return True
    return not all(map(_MISSING.fullmatch, filter(None, cells))) and not any(
        number(cell.replace(",", ".")) is not None
        or _SEPARATED.fullmatch(cell)
        or re.match(_ERROR, cell)
        for cell in cells
    )


def _rows(lines: list[str], name: str, stated: bool) -> tuple[list[Row], str]:
    """A semicolon or a tab outranks a comma, which may be decimal."""
    data = "\n".join(line.strip() for line in lines if _DATA_LINE.match(line))
    data = data or "\n".join(lines)  # each row starts with a word, which is refused in its place
    delimiter = next((mark for mark in ";\t|," if mark in data), " ")
    if delimiter == " " and not stated:  # columns lined up with any number of spaces
        lines = [re.sub("[ \t]+", " ", line.strip()) for line in lines]
    found, delimiter = _text.table("\n".join(lines) + "\n", name, None if stated else delimiter)
    margin = min(
        (next(at for at, cell in enumerate(cells) if cell) for _, cells in found if any(cells)),
        default=0,
    )
    rows = []
    for line, cells in found:
        kept = cells[margin:]
        while kept and not kept[-1]:
            kept.pop()
        rows.append(Row(line, kept, max(len(cells) - margin, 0)))
    return rows, delimiter


def parse(text: str, name: str) -> Table:
    written = text.removesuffix("\n").split("\n")
    lines = ["" if _COMMENT.match(line) else line for line in written]
    stated = lines[0].strip('"').lower().startswith("sep=")
    rows, delimiter = _rows(lines, name, stated)
    first = next((row for row in rows if row.cells and not _is_title(row.cells)), None)
    if first is None:
        raise malformed(name, "it holds no numbers")
    titles = [row for row in rows if row.cells and row.line < first.line]
    rest = [row for row in rows if row.line > (titles[-1].line if titles else 0)]
    data = [row for row in rest if row.cells]
    # A comment is no empty row, but "####" may be a number too wide for its column.
    empty = [it for it in rest if not it.cells and not _WORDED_COMMENT.match(written[it.line - 1])]
    table = Table(name, lines, delimiter, stated, titles, data, empty)
    if table.first_unnamed and any(counts(table.first_column, start) for start in (0, 1)):
        titles, data = (
            [Row(row.line, row.cells[1:], row.written - 1) for row in part]
            for part in (titles, data)
        )
        if all(row.cells for row in data):
            return Table(name, lines, delimiter, stated, titles, data, empty, indexed=True)
    return table


def _no_number(table: Table, row: Row, column: int) -> Refusal:
    cell = row.cells[column]
    problem = f"{cell[:40]!r} is not a number" if cell else "an empty cell"
    if _SEPARATED.fullmatch(cell):
        problem += "; save it without thousands separators"
    elif re.fullmatch(r"[\da-f]{2,}", cell, re.I | re.ASCII):
        problem += "; hexadecimal needs its 0x"
    elif re.search(r"\d \d", cell):
        problem += "; with decimal commas, part the cells by semicolons or tabs"
    elif column == 0 and table.first_unnamed:
        problem += "; if that column is pandas' index, save with index=False"
    return malformed(f"{table.name}:{row.line}:{column + 1 + table.indexed}", problem)


def _refuse_unclear_marks(table: Table) -> None:
    marked = [
        (row.line, cell) for row in table.rows for cell in row.cells if re.search("[.,]", cell)
    ]
    unclear = [(line, cell) for line, cell in marked if FRACTION_OR_THOUSANDS.fullmatch(cell)]
    commas, points = (any(mark in cell for _, cell in marked) for mark in ",.")
    unsettled = len(unclear) == len(marked) and (commas or table.delimiter == ";")
    if unclear and (unsettled or (commas and points)):
        line, cell = unclear[0]
        problem = f"{cell} may be a fraction or have a thousands separator; remove those"
        raise malformed(f"{table.name}:{line}", problem)


def values(table: Table, dtype: np.dtype[Any] | None) -> list[int | float]:
    """All its numbers. A comma within a cell is a decimal one."""
    found = []
    for row in table.rows:
        for column, cell in enumerate(row.cells):
            if (value := number(cell.replace(",", "."), dtype)) is None:
                raise _no_number(table, row, column)
            found.append(value)
    _refuse_unclear_marks(table)
    return found
