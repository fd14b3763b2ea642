"""MLIR's locations, as the lines and variables of the kernel's author."""

import ast
import functools
import linecache
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from tessera._report import Where
from tessera.schedule._triton._compiler import load_triton


class Frame(NamedTuple):
    where: Where
    variable: str = ""  # that the statement assigns


def frames_of(location: Any, variable: str = "") -> Iterator[Frame]:
    """Of an xDSL location: the innermost call first."""
    match type(location).__name__:
        case "FileLineColLoc":
            parts = location.filename.data, location.line.data, location.column.data
            yield Frame(Where(*parts), variable)
        case "NameLoc":
            yield from frames_of(location.location, variable or location.desc.data)
        case "CallSiteLoc":
            yield from frames_of(location.callee, variable)
            yield from frames_of(location.caller)
        case "FusedLoc":
            for first in location.locations.data[:1]:
                yield from frames_of(first, variable)


def own_frames(location: Any) -> tuple[Frame, ...]:
    """Without those in Triton's own library."""
    library = os.path.dirname(load_triton().__file__) + os.sep
    return tuple(it for it in frames_of(location) if not f"{it.where.file}".startswith(library))


def place_of(frames: tuple[Frame, ...]) -> Where:
    """A helper's line is told from its other uses by the calls that lead to it."""
    if not frames:
        return Where()
    # Triton puts the call of a partition at the kernel's own `def`, where no statement can begin.
    inner, calls = frames[0].where, [it.where for it in frames[1:] if it.where.column != 1]
    lines = [f"line {it.line}" if it.file == inner.file else f"{it.file}:{it.line}" for it in calls]
    return Where(inner.file, inner.line, inner.column, f"via {', '.join(lines)}" if lines else None)


def variable_of(frames: tuple[Frame, ...]) -> str:
    """From the outermost call inwards, as in "queue.full"."""
    return ".".join(dict.fromkeys(it.variable for it in reversed(frames) if it.variable))


@functools.lru_cache(maxsize=8)
def _functions(source: str) -> list[ast.FunctionDef]:
    try:
        return [it for it in ast.walk(ast.parse(source)) if isinstance(it, ast.FunctionDef)]
    except (SyntaxError, ValueError):
        return []


def function_at(where: Where) -> str | None:
    """The innermost function that holds the line, if the source is still there."""
    functions = _functions("".join(linecache.getlines(where.file or "")))
    around = [it for it in functions if it.lineno <= (where.line or 0) <= (it.end_lineno or 0)]
    return around[-1].name if around else None
