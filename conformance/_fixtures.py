"""Runs the refusal fixtures, and checks that they reach every place that refuses."""

import time
from types import ModuleType

import tessera
from conformance import _sites, _subjects
from conformance._case import Fixture
from conformance._outcome import Suite
from conformance._skips import Skip, not_installed


def attempt(suite: Suite, fixture: Fixture) -> tessera.Refusal | None:
    suite.cases += 1
    want = fixture.code or "no refusal"
    try:
        fixture.attempt()
    except tessera.Refusal as refusal:
        if refusal.code != fixture.code and isinstance(refusal.__cause__, ModuleNotFoundError):
            extra = not_installed(str(refusal.__cause__.name))
            suite.gap(Skip(extra.name, f"{fixture.name}: {extra}"))
            return None
        if refusal.code != fixture.code:
            suite.fail(fixture.name, f"got {refusal}, want {want}")
        suite.covered[refusal.code] = suite.covered.get(refusal.code, 0) + 1
        return refusal
    except Exception as error:
        suite.fail(fixture.name, f"got {_subjects.describe(error)}, want {want}")
    else:
        if fixture.code:
            suite.fail(fixture.name, f"got no refusal, want {want}")
    return None


def _check_sites(suite: Suite, subject: ModuleType, messages: set[str]) -> None:
    globs, excuses = getattr(subject, "SOURCES", ()), getattr(subject, "UNREACHED", {})
    if globs and (absent := _subjects.absent_sources()):
        suite.gap(Skip(absent.name, f"the search for places that refuse, since {absent}"))
        return
    for glob in globs:
        if not any(_subjects.ROOT.glob(glob)):
            suite.fail(glob, "SOURCES names no such file")
    for site in _sites.find(globs):
        if any(site.pattern.search(message) for message in messages):
            continue
        if reasons := [reason for words, reason in excuses.items() if words in site.text]:
            suite.gaps.append(f"{site.place}: {reasons[0]}")  # the subject itself expects it
        else:
            suite.fail(site.place, f'no fixture reaches the refusal "{site.text}"')


def check(name: str, heavy: bool = False) -> Suite:
    suite = Suite(f"refusals/{name}")
    if skip := _subjects.obstacle("refusals", name):
        suite.skip(skip)
        return suite
    subject, start, messages = _subjects.module("refusals", name), time.monotonic(), set()
    for fixture in subject.build():
        if fixture.heavy and not heavy:
            suite.gap(Skip("heavy", f"{fixture.name}, which needs --heavy"))
        elif refusal := attempt(suite, fixture):
            messages.add(refusal.message)
    _check_sites(suite, subject, messages)
    suite.seconds = time.monotonic() - start
    return suite
