"""`--sarif`, which the three checkers share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tessera import _files
from tessera._report import Report
from tessera._sarif import sarif

Sarif = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the findings as SARIF, for code review.")
]


def write_sarif(path: Path | None, report: Report, checked: _files.Path) -> None:
    """It may replace neither what was checked nor a source that a finding names."""
    if path is None:
        return
    sources = {it.where.file for it in (*report.findings, *report.notes, *report.waived)}
    with _files.together(read=[checked, *filter(None, sources)]):
        _files.write_bytes(path, sarif(report, os.fspath(checked)))
