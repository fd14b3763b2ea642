"""Findings that the user has accepted, by code and place."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from tessera._native import Refusal
from tessera._report import Finding, Report, Where

Waivers: TypeAlias = str | Iterable[str]  # each "CODE" or "CODE@PLACE"
AnyReport = TypeVar("AnyReport", bound=Report)


@dataclass(frozen=True)
class Waiver:
    code: str
    place: str  # "" for everywhere

    def covers(self, finding: Finding) -> bool:
        return finding.code == self.code and (not self.place or self._is_at(finding.where))

    def _is_at(self, where: Where) -> bool:
        """A place is as a report prints it, less any leading folders and any finer parts."""
        position = [part for part in (where.file, where.line, where.column) if part is not None]
        names = [":".join(map(str, position[: count + 1])) for count in range(len(position))]
        ending = "/" + self.place.replace("\\", "/").removeprefix("./").removeprefix("/")
        if any(f"/{it}".replace("\\", "/").endswith(ending) for it in (*names, str(where))):
            return True
        return f"{where.path or ''}.".startswith(f"{self.place}.")

    def __str__(self) -> str:
        return f"{self.code}@{self.place}" if self.place else self.code


def read_waivers(given: Waivers) -> list[Waiver]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    waivers = []
    for text in texts:
        code, at, place = text.partition("@") if isinstance(text, str) else ("", "", "")
        if not code.strip() or (at and not place.strip()):
            raise Refusal("invalid_argument", f'a waiver is "CODE" or "CODE@PLACE", not {text!r}')
        waivers.append(Waiver(code.strip(), place.strip()))
    return list(dict.fromkeys(waivers))


def _idle(
    waivers: Sequence[Waiver], found: Sequence[Finding], codes: Collection[str]
) -> Iterator[Finding]:
    for waiver in waivers:
        alike = [it for it in found if it.code == waiver.code]
        if not alike and waiver.code not in codes:
            near = difflib.get_close_matches(waiver.code, sorted(codes), n=1)
            hint = f"; the nearest is {near[0]}" if near else ""
            yield Finding("unknown_waiver", f"this checker has no code {waiver.code}{hint}")
        elif not any(map(waiver.covers, alike)):
            hint = f"; there is one at {alike[0].where}" if alike and str(alike[0].where) else ""
            yield Finding("unused_waiver", f"the waiver {waiver} matches no finding{hint}")


def with_waivers(
    report: AnyReport, waivers: Sequence[Waiver], codes: Collection[str], exhaustive: bool
) -> AnyReport:
    """`exhaustive` says that the check went on past all its findings, and covered everything.
    Without that, waiving them all leaves "bounded"."""
    if not waivers:
        return report

    def is_waived(finding: Finding) -> bool:
        return any(waiver.covers(finding) for waiver in waivers)

    found = [*report.findings, *report.notes]
    findings = [it for it in report.findings if not is_waived(it)]
    notes = [*(it for it in report.notes if not is_waived(it)), *_idle(waivers, found, codes)]
    if report.findings and not findings and report.complete and not exhaustive:
        names = ", ".join(dict.fromkeys(it.code for it in report.findings))
        why = f"the check cannot go on past all that is waived ({names}), which may hide more"
        report = replace(report, complete=False, scope="; ".join(filter(None, (why, report.scope))))
    return replace(report, findings=findings, notes=notes, waived=list(filter(is_waived, found)))
