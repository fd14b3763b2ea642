"""The report that the three checkers share."""

import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

_PACKAGE = os.path.dirname(os.path.abspath(__file__)) + os.sep


@dataclass(frozen=True)
class Where:
    """A place in the user's own work: a source line, a file's cell, or a path in a document."""

    file: str | None = None
    line: int | None = None  # from 1; a table's row
    column: int | None = None  # from 1
    path: str | None = None  # such as "roles[1].actions[3]"

    @classmethod
    def caller(cls) -> "Where":
        """The innermost line on the stack that is not Tessera's."""
        frame = sys._getframe(1)
        while frame.f_back and (
            frame.f_code.co_filename.startswith(_PACKAGE)
            or frame.f_globals.get("__name__") == "contextlib"
        ):
            frame = frame.f_back
        return cls(frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        parts = (self.file, self.line, self.column)
        place = ":".join(str(part) for part in parts if part is not None)
        return " ".join(filter(None, (place, self.path)))


@dataclass(frozen=True)
class Event:
    """Something that a finding points at: an access, a wait of a cycle, or a step of a trace."""

    message: str
    where: Where = Where()

    def __str__(self) -> str:
        return f"{self.message} ({self.where})" if str(self.where) else self.message


@dataclass(frozen=True)
class Finding:
    """An error or a note. `code` is stable; `repair` is a change that was seen to mend it."""

    code: str
    message: str
    where: Where = Where()
    related: Sequence[Event] = ()
    trace: Sequence[Event] = ()
    repair: str | None = None

    def __str__(self) -> str:
        place = f"{self.where}: " if str(self.where) else ""
        lines = [f"{place}{self.code}: {self.message}", *(f"  {it}" for it in self.related)]
        return "\n".join([*lines, f"  repair: {self.repair}"] if self.repair else lines)


@dataclass(frozen=True)
class Report:
    """A checker's answer. Notes are warnings and hints, and never change the verdict.

    `waived` holds the findings and notes that the caller has accepted.
    """

    findings: Sequence[Finding] = ()
    notes: Sequence[Finding] = ()
    complete: bool = True  # False: the check stopped early, and `scope` says how far it got
    scope: str = ""  # what the verdict covers
    waived: Sequence[Finding] = field(default=(), kw_only=True)

    @property
    def verdict(self) -> Literal["proved", "faulty", "bounded"]:
        if self.findings:
            return "faulty"
        return "proved" if self.complete else "bounded"

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON would hold it."""
        return {"verdict": self.verdict, **asdict(self)}

    def __str__(self) -> str:
        lines = [*map(str, self.findings), *(f"note: {note}" for note in self.notes)]
        lines += [f"waived: {replace(it, related=(), repair=None)}" for it in self.waived]
        verdict = f"{self.verdict}, with {len(self.waived)} waived" if self.waived else self.verdict
        return "\n".join([*lines, f"{verdict}: {self.scope}" if self.scope else verdict])
