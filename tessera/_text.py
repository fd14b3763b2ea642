"""Text files as people, Windows and spreadsheets save them."""

import codecs
import csv
import io
from collections.abc import Sequence

from tessera._native import Refusal

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DELIMITERS = (",", ";", "\t", "|")


def decode(data: bytes, name: str) -> str:
    """`data` as text with "\\n" line ends: UTF-8, 16 or 32, and otherwise Windows-1252."""
    marked = [encoding for mark, encoding in _MARKS if data.startswith(mark)]
    if not marked and b"\0" in data[:2]:
        marked = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    encodings = [marked[0]] if marked else ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    raise Refusal("text_malformed", f"{name} is not text; save it as UTF-8")


def table(
    text: str, name: str, delimiter: str | None = None, candidates: Sequence[str] = _DELIMITERS
) -> tuple[list[tuple[int, list[str]]], str]:
    """The rows of a CSV text, blank ones too, as (line, stripped cells); and the delimiter.

    That is `delimiter`, else what a spreadsheet's "sep=" line says, else the commonest candidate.
    """
    first, _, rest = text.partition("\n")
    hint = first.strip('"')
    stated = len(hint) == 5 and hint.lower().startswith("sep=")
    delimiter = delimiter or (hint[4] if stated else max(candidates, key=text.count))
    rows, skipped = [], 1 if stated else 0
    try:
        body = io.StringIO(rest if stated else text)
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=delimiter != " ")
        for cells in reader:
            rows.append((reader.line_num + skipped, [cell.strip() for cell in cells]))
    except (csv.Error, ValueError) as error:
        raise Refusal("text_malformed", f"{name}:{len(rows) + 1}: {error}") from None
    return rows, delimiter
