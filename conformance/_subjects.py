"""Finds the modules under lanes/, vectors/ and refusals/, and calls their optional parts."""

import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from conformance._case import Case, Mismatch
from conformance._store import BadInput

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE.parent


def names(folder: str, chosen: Sequence[str] | None = None, suffix: str = ".py") -> list[str]:
    """The subjects of a folder: all of them, or the chosen ones, which must exist."""
    known = sorted(path.stem for path in (PACKAGE / folder).glob(f"[a-z]*{suffix}"))
    for name in chosen or ():
        if name not in known:
            raise BadInput(f'{folder} has no "{name}"; it has {", ".join(known)}')
    return list(dict.fromkeys(chosen or known))


def module(folder: str, name: str) -> ModuleType:
    names(folder, [name])
    return importlib.import_module(f"conformance.{folder}.{name}")


def optional(subject: ModuleType, hook: str, *arguments: Any, default: Any = ()) -> Any:
    return getattr(subject, hook)(*arguments) if hasattr(subject, hook) else default


def skip_reason(folder: str, name: str) -> str | None:
    """Why a subject cannot run here. A package that it imports may be absent, but not our own."""
    try:
        reason: str | None = optional(module(folder, name), "skip", default=None)
    except ModuleNotFoundError as error:
        if (error.name or "tessera").split(".")[0] in ("tessera", "conformance"):
            raise
        return f"not installed: {error.name}"
    return reason


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Mismatch) else f"{type(error).__name__}: {error}"


def checked(subject: ModuleType, case: Case) -> set[str]:
    """The keys that the case covers. It raises what the check raises."""
    keys = subject.check(case)
    return set(keys) if isinstance(keys, Iterable) else set()
