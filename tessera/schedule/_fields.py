"""What the documents of schedules and of targets share: their file, version and fields."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from tessera import _json
from tessera._files import Path, name_of, read_bytes
from tessera._report import Where
from tessera._text import decode
from tessera.schedule._actions import VERSIONS
from tessera.schedule._arguments import choice, malformed, shown

MAX_FILE_BYTES = 16 << 20


def read_document(path: Path) -> Any:
    """Its objects know their lines."""
    name = name_of(path)
    text = decode(read_bytes(path, MAX_FILE_BYTES), name)
    return _json.parse(text, name, "schedule_malformed", lines=True)


def version_of(where: Where, document: Any) -> int:
    """A document that names no format may use all that the newest has."""
    given = VERSIONS.newest
    if isinstance(document, Mapping):
        given = document.get("format", given)
    VERSIONS.refuse_newer(given, where.file or "the document")
    return VERSIONS.names[choice(where, "format", given, VERSIONS.names)]


def fields(
    where: Where, value: Any, required: Collection[str], optional: Collection[str]
) -> dict[str, Any]:
    """An object's fields, less those that are null or a "comment"."""
    if not isinstance(value, Mapping):
        raise malformed(where, f"expected an object, not {shown(value)}")
    known = [*required, *optional]
    for key in value:
        if key not in known and key != "comment":
            close = difflib.get_close_matches(str(key), known, 1)
            hint = f'did you mean "{close[0]}"?' if close else f"it takes {', '.join(known)}"
            raise malformed(where, f"there is no field {shown(key)} here; {hint}")
    for key in required:
        if value.get(key) is None:
            raise malformed(where, f'the field "{key}" is missing')
    return {key: it for key, it in value.items() if it is not None and key != "comment"}
