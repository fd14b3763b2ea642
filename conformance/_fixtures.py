"""Runs the refusal fixtures, and checks that they reach every place that refuses."""

import time

import tessera
from conformance import _sites, _subjects
from conformance._case import Fixture
from conformance._outcome import Suite


def attempt(suite: Suite, fixture: Fixture) -> tessera.Refusal | None:
    suite.cases += 1
    want = fixture.code or "no refusal"
    try:
        fixture.attempt()
    except tessera.Refusal as refusal:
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


def check(name: str, heavy: bool = False) -> Suite:
    suite = Suite(f"refusals/{name}", skipped=_subjects.skip_reason("refusals", name))
    if suite.skipped:
        return suite
    subject, start, messages = _subjects.module("refusals", name), time.monotonic(), set()
    for fixture in subject.build():
        if fixture.heavy and not heavy:
            suite.gaps.append(f"{fixture.name}, which needs --heavy")
        elif refusal := attempt(suite, fixture):
            messages.add(refusal.message)
    for site in _sites.find(getattr(subject, "SOURCES", ())):
        if any(site.pattern.search(message) for message in messages):
            continue
        excuses = getattr(subject, "UNREACHED", {})
        if reasons := [reason for words, reason in excuses.items() if words in site.text]:
            suite.gaps.append(f"{site.place}: {reasons[0]}")
        else:
            suite.fail(site.place, f'no fixture reaches the refusal "{site.text}"')
    suite.seconds = time.monotonic() - start
    return suite
