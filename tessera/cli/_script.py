"""Running a user's Python file for the one thing that it builds."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from tessera._files import read_bytes
from tessera._native import Refusal
from tessera._report import Where

Built = TypeVar("Built")


@contextlib.contextmanager
def running(path: Path, name: str) -> Iterator[None]:
    """The file's code runs as a script would, and its errors are refusals of a `name`."""
    read_bytes(path)
    sys.path.insert(0, str(path.parent))
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = Where(str(path), lines[-1] if lines else getattr(error, "lineno", None))
        if not isinstance(error, Refusal):
            message = f"{where}: {type(error).__name__}: {error}"
            raise Refusal(f"{name}_malformed", message) from None
        if type(error) is Refusal and str(path) not in error.message:
            raise Refusal(error.code, f"{where}: {error.message}") from None
        raise
    finally:
        sys.argv = arguments


def _offered(path: Path, kind: tuple[type, ...], name: str) -> list[object]:
    names = runpy.run_path(str(path))
    if isinstance(names.get(name), kind):
        return [names[name]]
    made = [it for it in names.values() if isinstance(it, kind)]
    return [names["build"]()] if "build" in names and not made else made


def built_by(path: Path, kind: type[Built], *others: type[Built]) -> Built:
    """The file's variable named after `kind`, else its only one of that kind, else `build()`.

    One of `others` serves as well.
    """
    name, kinds = kind.__name__.lower(), (kind, *others)
    with running(path, name):
        offered = _offered(path, kinds, name)
    found = list(dict.fromkeys(it for it in offered if isinstance(it, kinds)))
    if len(found) != 1:
        message = f"{path} makes {len(found)} {name}s; name one `{name}`, or return it from build()"
        raise Refusal(f"{name}_malformed", message)
    return found[0]
