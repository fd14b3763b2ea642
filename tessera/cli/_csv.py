"""A CSV file as a tensor, or as a case in each row; and the other things that it might mean.

Each doubt is a function that says how a table may have been misread. What it says is a note if the
table fits the tensor, and the likely cause in the refusal if it does not.
"""

import enum
import re

from tessera import _text
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _numbers, _tables
from tessera.cli._numbers import Wanted
from tessera.cli._tables import Table


class Fit(enum.Enum):
    WHOLE = enum.auto()  # all its numbers are one tensor, so no row was lost or gained
    CASES = enum.auto()
    NONE = enum.auto()


def _has_header(table: Table) -> bool:
    return table.widths == {len(table.header)}


def _column_numbers(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    first = table.rows[0]
    if fit is Fit.WHOLE or _has_header(table) or len(table.rows) < 2:
        return None
    if not _tables.counts(first.cells):
        return None
    doubt = f"line {first.line} may be pandas' column numbers and no case; if so, use header=False"
    if fit is Fit.CASES and len(first.cells) > 2:
        raise _numbers.malformed(table.name, f"{doubt}, and if not, put a header above it")
    return doubt


def _index_column(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    if table.indexed:
        return "the first column has no name and counts the rows, so it is left out as an index"
    if min(table.widths) < 2 or (fit is Fit.WHOLE and not wanted.cases):
        return None
    named = _has_header(table) and table.header[0].lower() in ("index", "id")
    if named or table.first_unnamed or (len(table.rows) > 1 and _tables.counts(table.first_column)):
        return "the first column may be an index and no data; if so, remove it (index=False)"
    return None


def _header_width(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    names, cells = len(table.header), len(table.rows[0].cells)
    if names < 2 or names == cells or table.delimiter == " ":
        return None
    return f"line {table.titles[-1].line} names {names} columns, but the row below has {cells}"


def _skipped_case(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    """A row as wide as the data, if it lies below another or begins no cell with a letter."""
    alike = [row for row in table.titles if table.widths == {len(row.cells)}]
    for place, row in enumerate([] if fit is Fit.WHOLE or table.indexed else alike):
        if place or all(re.match(r"\W*(\d|$)", cell) for cell in row.cells):
            return (
                f"line {row.line} is skipped as a header, since {row.cells[0][:40]!r} is no number"
            )
    return None


def _empty_rows(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    """A missing value in a single column is a blank line, or "" as pandas writes it."""
    least = 1 if table.delimiter == " " else 2
    blanks_count = table.widths == {1} and fit is not Fit.WHOLE
    start = table.rows[0].line if table.titles and not _has_header(table) else 0
    lines = [
        row.line
        for row in table.empty
        if row.line > start
        and (row.written >= least or (blanks_count and row.line < table.rows[-1].line))
    ]
    if not lines:
        return None
    more = f", as are {len(lines) - 1:,} more" if len(lines) > 1 else ""
    return f"the empty row on line {lines[0]} is skipped{more}; it may stand for missing values"


def _short_row(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    widest = max(table.widths)
    for row in table.rows if fit is Fit.NONE else table.rows[:-1]:
        if len(row.cells) < widest and (fit is Fit.NONE or row.written >= widest):
            ending = "ends in an empty cell" if row.written >= widest else "is short"
            return f"line {row.line} {ending}, with {len(row.cells)} numbers and not {widest}"
    return None


def _lines_match(table: Table, pattern: str) -> bool:
    """Whether each line might be one number, which the delimiter has cut in pieces."""
    if max(table.widths) < 2 or table.stated:
        return False
    if _has_header(table) and table.delimiter != " ":
        return False
    return all(re.fullmatch(pattern, table.lines[row.line - 1].strip()) for row in table.rows)


def _fits_as_column(table: Table, wanted: Wanted, fit: Fit) -> bool:
    return fit is Fit.NONE or len(table.rows) == wanted.count


def _decimal_commas(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    if table.delimiter != ",":
        return None
    if _lines_match(table, r"[-+\u2212]?\d+(,\d+)?"):
        likely = fit is Fit.NONE or (wanted.real and len(table.rows) > 1)
        likely |= _lines_match(table, r"-?\d+(,0+)?") and _fits_as_column(table, wanted, fit)
    else:
        surplus = fit is Fit.NONE and wanted.count < max(table.widths) <= 2 * wanted.count
        likely = surplus and wanted.real and not any("." in cell for cell in table.cells)
    if not likely:
        return None
    return 'commas are read as parting cells; if they are decimal commas, start with a line "sep=;"'


def _thousands(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    mark = table.delimiter
    if mark not in ", ":
        return None
    doubt = f"{mark!r} is read as parting cells; if it is a thousands separator, remove it"
    if _lines_match(table, rf"0|[-+\u2212]?[1-9]\d?\d?({mark}\d\d\d)*(\.\d+)?"):
        joined = (_numbers.number("".join(row.cells)) for row in table.rows)
        if all(it is not None and wanted.holds(int(it)) for it in joined):
            return doubt if _fits_as_column(table, wanted, fit) or len(table.rows) > 1 else None
    later = [cell for row in table.rows for cell in row.cells[1:] if re.match(r"\d{3}\b", cell)]
    padded = len(set(map(len, table.cells))) == 1
    surplus = fit is Fit.NONE and max(table.widths) > wanted.count and wanted.holds(1000)
    return doubt if any(surplus or (cell[0] == "0" and not padded) for cell in later) else None


def _thousands_points(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    pointed = [cell for cell in table.cells if "." in cell]
    if table.delimiter == "," or not pointed:
        return None
    if not all(map(_tables.FRACTION_OR_THOUSANDS.fullmatch, pointed)):
        return None
    return f"{pointed[0]} is read as a fraction; if that is a thousands separator, remove it"


def _bare_hexadecimal(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    if set(map(len, table.cells)) not in ({2}, {4}, {8}):
        return None
    padded = next((cell for cell in table.cells if re.fullmatch(r"0[\deE]+", cell)), None)
    return padded and f"{padded} and the rest are read as decimal; hexadecimal needs its 0x"


def _transposed(table: Table, wanted: Wanted, fit: Fit) -> str | None:
    rows, columns, cuts = len(table.rows), max(table.widths), _numbers.cuts(wanted.shape)
    if fit is not Fit.WHOLE or len(table.widths) > 1 or rows in cuts or columns not in cuts:
        return None
    return (
        f"its shape [{rows}, {columns}] may be the transpose of {list(wanted.shape)}, "
        f"which {wanted.title} has; it is read row by row"
    )


_DOUBTS = (
    *(_column_numbers, _index_column, _header_width, _skipped_case, _empty_rows, _short_row),
    *(_decimal_commas, _thousands, _thousands_points, _bare_hexadecimal, _transposed),
)


def _fit(table: Table, wanted: Wanted) -> Fit:
    if len(table.cells) == wanted.count:
        return Fit.WHOLE
    return Fit.CASES if wanted.cases and table.widths == {wanted.count} else Fit.NONE


def read(text: str, name: str, wanted: Wanted | None) -> Array:
    """In the wanted shape, after an axis of cases if it has them. If none is wanted, its own."""
    table = _tables.parse(text, name)
    numbers = _numbers.array(_tables.values(table, wanted.dtype if wanted else None), name)
    if wanted is None:
        return numbers.reshape(len(table.rows), -1) if len(table.widths) == 1 else numbers
    fit = _fit(table, wanted)
    doubts = [doubt for raised_by in _DOUBTS if (doubt := raised_by(table, wanted, fit))]
    if fit is Fit.NONE:
        rows = f" in rows of {max(table.widths):,}" if len(table.widths) == 1 else ""
        found = f"{name} holds {numbers.size:,} numbers{rows}"
        message = f"{found}, but {wanted.title} takes {wanted.count:,}, as {list(wanted.shape)}"
        raise Refusal("shape_mismatch", ". Note: ".join([message, *doubts]))
    for doubt in doubts:
        _text.note(f"{name}: {doubt}")
    return numbers.reshape(wanted.shape if fit is Fit.WHOLE else (-1, *wanted.shape))
