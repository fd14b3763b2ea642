"""Numbers from text files: CSV as spreadsheets save it, JSON, and C arrays."""

import re
from typing import Any

import numpy as np

from tessera import _json, _text
from tessera._arrays import Array
from tessera._native import Refusal

_WHOLE = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_HEX = re.compile(r"[+-]?0[xX][\da-fA-F]{1,16}")
_OCTAL = re.compile(r"[+-]?0[0-7]{1,22}")
_REAL = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.ASCII | re.I)
_ERROR = r"#(N/A|[A-Z/0]+[!?])"  # a spreadsheet's, which is neither a comment nor a title
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _malformed(place: str, problem: str) -> Refusal:
    return Refusal("text_malformed", f"{place}: {problem}")


def _number(cell: str, decimal_comma: bool = False) -> int | float | None:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _WHOLE.fullmatch(cell):
        return int(cell)
    if _HEX.fullmatch(cell):
        return int(cell, 16)
    cell = cell.replace(",", ".") if decimal_comma else cell
    return float(cell) if _REAL.fullmatch(cell) else None


def _is_label(cell: str, decimal_comma: bool) -> bool:
    return _number(cell, decimal_comma) is None and not re.match(_ERROR, cell)


def _array(numbers: Any, name: str) -> Array:
    """int64 or float64, in the shape of the nesting."""
    try:
        array = np.array(numbers)
    except ValueError:
        raise _malformed(name, "its lists have different lengths") from None
    if array.dtype.kind not in "bif":
        raise _malformed(name, "it holds something other than numbers of up to 64 bits")
    return array


def _cells(text: str, name: str) -> tuple[list[tuple[int, list[str]]], str]:
    """The rows that hold anything. A semicolon or a tab outranks a comma, which may be decimal."""
    body = re.sub(rf"(?m)^[ \t]*(?!{_ERROR})#.*$", "", text)
    numeric = "\n".join(line for line in body.split("\n") if re.match(r'[\s"]*[-+.\d\u2212]', line))
    delimiter = next((mark for mark in ";\t|," if mark in numeric), " ")
    if delimiter == " ":  # columns lined up with any number of spaces
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    rows, delimiter = _text.table(body, name, None if body[:4].lower() == "sep=" else delimiter)
    for _, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    rows = [(line, cells) for line, cells in rows if cells]
    while rows and not any(cells[0] for _, cells in rows):  # an empty first column
        rows = [(line, cells[1:]) for line, cells in rows]
    return rows, delimiter


def read_csv(data: bytes, name: str) -> Array:
    """[rows, columns], or flat if the rows differ in length. Title rows and headers are skipped."""
    rows, delimiter = _cells(_text.decode(data, name), name)
    decimal_comma = delimiter != ","
    while rows and all(_is_label(cell, decimal_comma) for cell in rows[0][1]):
        rows = rows[1:]
    if not rows:
        raise _malformed(name, "it holds no numbers")
    table = []
    for line, cells in rows:
        table.append([_number(cell, decimal_comma) for cell in cells])
        if None in table[-1]:
            column = table[-1].index(None)
            found = f"{cells[column][:40]!r} is not a number" if cells[column] else "an empty cell"
            raise _malformed(f"{name}:{line}:{column + 1}", found)
    marked = [(line, cell) for line, cells in rows for cell in cells if re.search("[.,]", cell)]
    if decimal_comma and marked and all(_GROUPED.fullmatch(cell) for _, cell in marked):
        problem = f"{marked[0][1]} may be a fraction or have a thousands separator; remove those"
        if delimiter == ";" or "," in marked[0][1]:
            raise _malformed(f"{name}:{marked[0][0]}", problem)
    if len({len(row) for row in table}) > 1:
        return _array([number for row in table for number in row], name)
    return _array(table, name)


def read_json(data: bytes, name: str) -> dict[str, Array]:
    """Nested lists, under the key "", or an object of them."""
    value = _json.parse(_text.decode(data, name), name, "text_malformed")
    members = value if isinstance(value, dict) else {"": value}
    return {key: _array(member, f"{name} {key}".strip()) for key, member in members.items()}


def read_c_array(data: bytes, name: str) -> Array:
    """The initialiser of the file's one array."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", " ", _text.decode(data, name), flags=re.DOTALL)
    bodies = re.findall(r"=\s*\{([^;]*)\}\s*;", text.replace("INT64_MIN", str(-(2**63))))
    if len(bodies) != 1:
        raise _malformed(name, f"it must initialise one array, not {len(bodies)}")
    words = re.findall(r"[^\s,{}]+", bodies[0])
    bare = (word.rstrip("uUlL") for word in words)
    numbers = [int(word, 8) if _OCTAL.fullmatch(word) else _number(word) for word in bare]
    if None in numbers:
        raise _malformed(name, f"{words[numbers.index(None)][:40]!r} is not a number")
    return _array(numbers, name)
