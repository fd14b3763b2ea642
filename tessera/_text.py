"""Text files as people, Windows and spreadsheets save them."""

import contextlib
import csv
import io
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from tessera._native import Refusal

_UNICODE = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# The code pages that chardet does not take short Western files for, as it does Windows-1250,
# Windows-1257 and Big5. With the ISO pages among them, it settles a lone accent as Windows-1252.
_CODE_PAGES = (
    *("cp1252", "iso8859-10", "iso8859-14", "cp1251", "cp1253", "cp1254", "cp1258"),
    *("koi8-r", "koi8-u", "cp1255", "cp1256", "cp874", "cp932", "euc-jp", "euc-kr", "gb18030"),
)
_LEAST_SAMPLE = 16  # chardet needs so many bytes to see UTF-16 that has no mark
_DOS_END = "\x1a"
_DELIMITERS = (",", ";", "\t", "|")

_STATED: ContextVar[str | None] = ContextVar("encoding", default=None)


class Guess(UserWarning):
    """A file could be read in more than one way, and this says which was taken."""


def note(message: str) -> None:
    warnings.warn(message, Guess, stacklevel=2)


@contextlib.contextmanager
def stated_as(encoding: str | None) -> Iterator[None]:
    """Within the block, `decode` takes this encoding for every file."""
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        message = f"{encoding!r} is not a text encoding, such as utf-8, cp1250 or shift_jis"
        raise Refusal("invalid_argument", message) from None
    token = _STATED.set(encoding)
    try:
        yield
    finally:
        _STATED.reset(token)


def _detected(data: bytes) -> str | None:
    import chardet

    sample = data.rstrip(_DOS_END.encode()) or b" "
    sample *= 1 + _LEAST_SAMPLE // len(sample)
    return chardet.detect(
        sample, max_bytes=len(sample), compat_names=False, include_encodings=_UNICODE + _CODE_PAGES
    )["encoding"]


def decode(data: bytes, name: str) -> str:
    """`data` as text with "\\n" line ends. Taking it for a code page is noted as a guess."""
    stated = _STATED.get()
    encoding = stated or _detected(data)
    guessed = not stated and encoding not in _UNICODE
    try:
        text = data.decode(encoding, "replace" if guessed else "strict") if encoding else None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        problem = f" in {stated}" if stated else "; save it as UTF-8, or give its --encoding"
        raise Refusal("text_malformed", f"{name} is not text{problem}")
    if guessed:
        note(f"{name} is not UTF-8; its encoding is guessed as {encoding}, and --encoding sets it")
    return text.lstrip("\ufeff").rstrip(_DOS_END).replace("\r\n", "\n").replace("\r", "\n")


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
