"""JSON files whose objects know their lines."""

import bisect
import difflib
import json
import json.decoder
import json.scanner
import re
from collections.abc import Collection, Mapping
from typing import Any

from tessera._files import Path, name_of, read_bytes
from tessera._report import Where
from tessera._text import decode
from tessera.schedule._arguments import malformed, shown

MAX_FILE_BYTES = 16 << 20


class _Object(dict[str, Any]):
    line: int | None = None


def line_of(value: object) -> int | None:
    return value.line if isinstance(value, _Object) else None


def read_json(path: Path) -> Any:
    name = name_of(path)
    text = decode(read_bytes(path, MAX_FILE_BYTES), name)
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
    plain_object: Any = vars(json.decoder)["JSONObject"]

    def parse_object(position: tuple[str, int], strict: bool, scan: Any, *_: Any) -> Any:
        pairs, end = plain_object(position, strict, scan, None, list)
        found = _Object()
        found.line = bisect.bisect_left(line_starts, position[1])
        for key, value in pairs:
            if key in found:
                raise malformed(Where(name, found.line), f"{shown(key)} is given twice")
            found[key] = value
        return found, end

    decoder: Any = json.JSONDecoder()
    decoder.parse_object = parse_object
    decoder.scan_once = vars(json.scanner)["py_make_scanner"](decoder)
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise malformed(Where(name, error.lineno, error.colno), f"not JSON: {error.msg}") from None
    except RecursionError:
        raise malformed(Where(name), "it nests too deeply") from None
    except ValueError as error:
        raise error if hasattr(error, "code") else malformed(Where(name), str(error)) from None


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
