"""Checks the golden vectors: their files, the rules that they cite, and Tessera's answers."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from conformance import _store, _subjects
from conformance._case import Vector
from conformance._outcome import Suite
from conformance._skips import Skip, missing

_RULE = re.compile(r"\*\*([A-Z]+-\d+)\*\*")


def path_of(name: str) -> Path:
    return _subjects.source("vectors", name).with_name(f"{name}.jsonl")


def rules_of(pages: Iterable[Path]) -> set[str]:
    return {rule for page in pages for rule in _RULE.findall(page.read_text("utf-8"))}


def _check_pages(suite: Suite, pages: Sequence[str], cited: set[str]) -> None:
    if absent := _subjects.absent_sources():
        suite.gap(Skip(absent.name, f"the rules of {', '.join(pages)}, since {absent}"))
        return
    for rule in sorted(rules_of(_subjects.ROOT / page for page in pages) - cited):
        suite.fail(rule, "no vector holds this rule")
    for rule in sorted(cited - rules_of(_subjects.ROOT.glob("docs/**/*.md"))):
        suite.fail(rule, "a vector cites this rule, but the docs have none by that name")


def check_citations(suite: Suite, subject: ModuleType, vectors: list[Vector]) -> None:
    if pages := getattr(subject, "PAGES", ()):
        _check_pages(suite, pages, {rule for vector in vectors for rule in vector.rules})
    seen = set()
    for vector in vectors:
        if not vector.rules or vector.name in seen:
            suite.fail(vector.name, "a vector needs a name of its own and a rule")
        seen.add(vector.name)


def run(suite: Suite, subject: ModuleType, vector: Vector, replay: str = "") -> None:
    suite.cases += 1
    try:
        _subjects.checked(subject, vector.case)
    except Exception as error:
        suite.fail(vector.name, _subjects.describe(error), replay)


def _regenerated(suite: Suite, subject: ModuleType, write: bool) -> bytes | None:
    """The file as the oracle gives it now, or None if that takes a peer that is not here."""
    peer = missing(*getattr(subject, "PEERS", ()))
    if not peer:
        return _store.render(suite.name, subject.build())
    if write:
        raise _store.BadInput(f"{suite.name} cannot be written here: {peer}")
    suite.gap(Skip(peer.name, f"regenerating the stored bytes: {peer}"))
    return None


def check(name: str, write: bool = False) -> Suite:
    """Regenerates a subject's vectors, compares them with the stored ones, and runs those."""
    suite = Suite(f"vectors/{name}")
    if skip := _subjects.obstacle("vectors", name):
        suite.skip(skip)
        return suite
    subject, path, start = _subjects.module("vectors", name), path_of(name), time.monotonic()
    fresh = _regenerated(suite, subject, write)
    if write and fresh is not None:
        _store.write(path, fresh)
    if not _store.sealed(path):
        suite.fail(path.name, "the file is absent, or does not match its SHA-256 sidecar")
        return suite
    if fresh is not None and path.read_bytes() != fresh:
        suite.fail(path.name, "the oracle no longer gives the stored bytes")
    vectors = [vector for _, vector in _store.read(path)]
    check_citations(suite, subject, vectors)
    for vector in vectors:
        replay = f"python -m conformance replay {os.path.relpath(path)} --name {vector.name}"
        run(suite, subject, vector, replay)
    suite.seconds = time.monotonic() - start
    return suite


def replay(path: Path, only: str | None = None) -> Suite:
    """Runs a file of vectors: stored goldens, or a saved failure."""
    suite, start = Suite(path.name), time.monotonic()
    rows = [row for row in _store.read(path) if only in (None, row[1].name)]
    if not rows:
        raise _store.BadInput(f'{path} has no vector named "{only}"')
    for subject, vector in rows:
        kind, _, name = subject.partition("/")
        if kind not in ("lanes", "vectors"):
            raise _store.BadInput(f'{path}: the subject "{subject}" is no lane or set of vectors')
        if skip := _subjects.obstacle(kind, name):
            raise _store.BadInput(f"{subject} cannot run here: {skip}")
        run(suite, _subjects.module(kind, name), vector)
    suite.seconds = time.monotonic() - start
    return suite
