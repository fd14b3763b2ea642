"""Finds the subjects' lanes, vectors and refusals by their place, and calls their hooks."""

import functools
import importlib
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from conformance._case import Case, Mismatch
from conformance._skips import Skip, not_installed
from conformance._store import BadInput

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE.parent
STEMS = {"lanes": "lane", "vectors": "vectors", "refusals": "refusals"}
# Threads that import at once can meet each other's packages half made.
_IMPORTING = threading.RLock()


def absent_sources() -> Skip | None:
    """Beside an installed wheel there is no source tree, and no manual."""
    if (ROOT / "tessera/_engine").is_dir():
        return None
    return Skip("sources", f"{ROOT} is not Tessera's source tree")


def need_sources(what: str) -> None:
    if absent := absent_sources():
        raise BadInput(f"{what} needs the sources, and {absent}")


def files(stem: str, suffix: str) -> list[tuple[str, Path]]:
    """Each STEM_NAME of a subject's folder after its NAME, and each STEM after its folder's."""
    plain = [(path.parent.name, path) for path in PACKAGE.glob(f"*/{stem}{suffix}")]
    named = PACKAGE.glob(f"*/{stem}_*{suffix}")
    return sorted([*plain, *((path.stem.removeprefix(f"{stem}_"), path) for path in named)])


@functools.cache
def _sources(kind: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in files(STEMS[kind], ".py"):
        if found.setdefault(name, path) != path:
            raise BadInput(f"{found[name]} and {path} are both {kind}/{name}")
    return found


def names(kind: str, chosen: Sequence[str] | None = None) -> list[str]:
    """The lanes, the vectors or the refusals: all of them, or the chosen ones, which must exist."""
    known = list(_sources(kind))
    for name in chosen or ():
        if name not in known:
            raise BadInput(f'{kind} has no "{name}"; it has {", ".join(known)}')
    return list(dict.fromkeys(chosen or known))


def source(kind: str, name: str) -> Path:
    names(kind, [name])
    return _sources(kind)[name]


def module(kind: str, name: str) -> ModuleType:
    path = source(kind, name)
    with _IMPORTING:
        return importlib.import_module(f"conformance.{path.parent.name}.{path.stem}")


def optional(subject: ModuleType, hook: str, *arguments: Any, default: Any = ()) -> Any:
    return getattr(subject, hook)(*arguments) if hasattr(subject, hook) else default


def obstacle(kind: str, name: str) -> Skip | None:
    """Why a subject cannot run here. A package that it imports may be absent, but not our own."""
    try:
        skip: Skip | None = optional(module(kind, name), "skip", default=None)
    except ModuleNotFoundError as error:
        if error.name is None or error.name.partition(".")[0] in ("tessera", "conformance"):
            raise
        return not_installed(error.name)
    return skip


def skip_reason(kind: str, name: str) -> str | None:
    """The obstacle in words, for a command that keeps no suites. An unexpected one ends it."""
    if skip := obstacle(kind, name):
        skip.admit(f"{kind}/{name}")
        return skip.reason
    return None


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Mismatch) else f"{type(error).__name__}: {error}"


def checked(subject: ModuleType, case: Case) -> set[str]:
    """The keys that the case covers. It raises what the check raises."""
    keys = subject.check(case)
    return set(keys) if isinstance(keys, Iterable) else set()
