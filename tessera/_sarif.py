"""A checker's report as SARIF 2.1.0, which code review tools read."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tessera._native import lib, text
from tessera._report import Event, Finding, Report, Where

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def _message(words: str) -> dict[str, str]:
    """SARIF reads braces as placeholders, and brackets as links."""
    for plain, escaped in (("{", "{{"), ("}", "}}"), ("[", "\\["), ("]", "\\]")):
        words = words.replace(plain, escaped)
    return {"text": words}


def _uri(file: str) -> str:
    """Relative to the working folder where it can be, as a review tool matches it to a checkout."""
    path = Path(file).absolute()
    if path.is_relative_to(Path.cwd()):
        return quote(path.relative_to(Path.cwd()).as_posix(), errors="surrogateescape")
    return path.as_uri()


def _location(where: Where, checked: str) -> dict[str, Any]:
    physical: dict[str, Any] = {"artifactLocation": {"uri": _uri(where.file or checked)}}
    if where.line:
        column = {"startColumn": where.column} if where.column else {}
        physical["region"] = {"startLine": where.line, **column}
    logical = {"logicalLocations": [{"fullyQualifiedName": where.path}]} if where.path else {}
    return {"physicalLocation": physical, **logical}


def _step(event: Event, checked: str) -> dict[str, Any]:
    return _location(event.where, checked) | {"message": _message(event.message)}


def _result(finding: Finding, level: str, checked: str) -> dict[str, Any]:
    repair = f". Repair: {finding.repair}" if finding.repair else ""
    result = {
        "ruleId": finding.code,
        "level": level,
        "message": _message(finding.message + repair),
        "locations": [_location(finding.where, checked)],
        "relatedLocations": [
            {"id": number, **_step(it, checked)} for number, it in enumerate(finding.related)
        ],
    }
    if finding.trace:
        steps = [{"location": _step(it, checked)} for it in finding.trace]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def sarif(report: Report, checked: str) -> bytes:
    """`checked` is the file that stands for a place which has none of its own.

    A check that stopped early gets a warning, so that it cannot pass for a clean one.
    """
    results = [_result(it, "error", checked) for it in report.findings]
    if report.verdict == "bounded":
        results.append(_result(Finding("bounded", report.scope or "bounded"), "warning", checked))
    results += [_result(it, "note", checked) for it in report.notes]
    waived = {"suppressions": [{"kind": "external", "status": "accepted"}]}
    results += [_result(it, "note", checked) | waived for it in report.waived]
    rules = [{"id": code} for code in dict.fromkeys(it["ruleId"] for it in results)]
    run = {
        "tool": {"driver": {"name": "Tessera", "version": text(lib.tsr_version()), "rules": rules}},
        "results": results,
        "properties": {"verdict": report.verdict, "scope": report.scope},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1).encode()
