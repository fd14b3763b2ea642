"""Reads users' JSON, and refuses in the name of the file and the line."""

import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal

# Everything up to the next brace that is not inside a string.
_TO_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])')


class _LocatedObject(dict[str, Any]):
    line: int


def line_of(value: object) -> int | None:
    """The line on which an object opens, if it was parsed with `lines`."""
    return value.line if isinstance(value, _LocatedObject) else None


def _opening_lines(text: str) -> Iterator[int]:
    """Each object's first line, in the order in which objects close.

    That is the order in which json builds them, so this scans only what json has accepted.
    """
    line, unclosed = 1, []
    for match in _TO_BRACE.finditer(text):
        line += text.count("\n", *match.span())
        if match[1] == "{":
            unclosed.append(line)
        else:
            yield unclosed.pop()


@in_default_float_mode
def parse(
    text: str,
    name: str,
    code: str,
    *,
    allow_nan: bool = True,
    lines: bool = False,
) -> Any:
    """The value in `text`, or a refusal with this `code` whose message starts with `name`.

    `allow_nan` admits NaN and Infinity. `lines` makes `line_of` know the objects. A repeated key is
    refused, since JSON readers disagree on which of the two wins.
    """
    opening_lines = _opening_lines(text)

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = _LocatedObject(pairs) if lines else dict(pairs)
        if isinstance(built, _LocatedObject):
            built.line = next(opening_lines)
        if len(built) < len(pairs):
            key = reprlib.repr(Counter(key for key, _ in pairs).most_common(1)[0][0])
            if lines:
                raise Refusal(code, f"{name}:{line_of(built)}: {key} is given twice")
            raise Refusal(code, f"{name}: an object has the field {key} twice")
        return built

    def refuse_constant(word: str) -> NoReturn:
        raise Refusal(code, f"{name}: not JSON: {word} is no JSON number")

    read_constant = float if allow_nan else refuse_constant
    try:
        return json.loads(text, object_pairs_hook=build_object, parse_constant=read_constant)
    except Refusal:
        raise
    except json.JSONDecodeError as error:
        problem = f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}"
    except RecursionError:
        problem = f"{name}: not JSON that can be read: it nests too deeply"
    except ValueError:  # Python's limit on an integer's digits
        problem = f"{name}: not JSON that can be read: a number has too many digits"
    raise Refusal(code, problem)
