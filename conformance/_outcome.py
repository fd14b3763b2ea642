"""What a command found, as text, JSON and JUnit."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from conformance import _store
from conformance._skips import ANYTHING, Skip

_KEYS_SHOWN = 12


@dataclass
class Failure:
    name: str
    message: str
    replay: str = ""
    saved: str = ""

    def __str__(self) -> str:
        replay = f" (replay: {self.replay})" if self.replay else ""
        saved = f"\n  shrunk: python -m conformance replay {self.saved}" if self.saved else ""
        return printable(f"FAILED {self.name}: {self.message}{replay}{saved}")


@dataclass
class Suite:
    """One subject, or one lane in one profile."""

    name: str
    cases: int = 0
    seconds: float = 0.0
    skipped: str | None = None
    gaps: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # the names of its skips
    failures: list[Failure] = field(default_factory=list)
    covered: dict[str, int] = field(default_factory=dict)
    unreached: list[str] = field(default_factory=list)

    def fail(self, name: str, message: str, replay: str = "", saved: str = "") -> None:
        self.failures.append(Failure(f"{self.name} {name}", message, replay, saved))
        print(self.failures[-1], flush=True)

    def skip(self, skip: Skip, otherwise: str = ANYTHING) -> None:
        """None of the suite runs. That fails it, unless the job expects it."""
        self.skipped = skip.reason
        self._miss(skip, otherwise)

    def gap(self, skip: Skip, otherwise: str = ANYTHING) -> None:
        """A part of the suite does not run."""
        if skip.reason not in self.gaps:
            self.gaps.append(skip.reason)
            self._miss(skip, otherwise)

    def _miss(self, skip: Skip, otherwise: str) -> None:
        if skip.name not in self.missing:
            self.missing.append(skip.name)
        if objection := skip.objection(otherwise):
            self.fail("skip", objection)

    def __str__(self) -> str:
        if self.skipped:
            return f"{self.name}: skipped, {self.skipped}"
        line = f"{self.name}: {self.cases:,} cases, {len(self.failures):,} failed"
        if self.covered:
            line += f", {len(self.covered):,} keys covered"
        notes = [f"skipped: {gap}" for gap in self.gaps]
        if self.unreached:
            more = len(self.unreached) - _KEYS_SHOWN
            rest = f", and {more:,} more that --json lists" if more > 0 else ""
            notes.append(f"not reached: {', '.join(self.unreached[:_KEYS_SHOWN])}{rest}")
        return "\n  ".join([f"{line}, {self.seconds:,.1f} s", *notes])


def printable(text: str) -> str:
    """Text whose control characters neither drive a terminal nor spoil XML."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def _junit(suites: list[Suite]) -> bytes:
    root = ElementTree.Element("testsuites")
    for suite in suites:
        counts = {"tests": 1 + len(suite.failures), "failures": len(suite.failures)}
        counts["skipped"] = 1 if suite.skipped else 0
        element = ElementTree.SubElement(root, "testsuite", {k: str(v) for k, v in counts.items()})
        element.attrib |= {"name": suite.name, "time": f"{suite.seconds:.3f}"}
        title = f"{suite.cases} cases ran"
        whole = ElementTree.SubElement(element, "testcase", classname=suite.name, name=title)
        if suite.skipped:
            ElementTree.SubElement(whole, "skipped", message=printable(suite.skipped))
        for failure in suite.failures:
            name, message = printable(failure.name), printable(failure.message)
            case = ElementTree.SubElement(element, "testcase", classname=suite.name, name=name)
            ElementTree.SubElement(case, "failure", message=message).text = str(failure)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


@dataclass
class Reports:
    """Where the machine-readable reports go."""

    json: Path | None = None
    junit: Path | None = None

    def write(self, suites: list[Suite], **facts: Any) -> None:
        if self.json:
            passed = not any(suite.failures for suite in suites)
            report = {**facts, "passed": passed, "suites": [asdict(suite) for suite in suites]}
            _store.replace(self.json, json.dumps(report, indent=1).encode() + b"\n")
        if self.junit:
            _store.replace(self.junit, _junit(suites))
