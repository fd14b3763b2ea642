import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from conformance import Skip

ROOT = Path(__file__).resolve().parent.parent

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def skip_of(report):
    """A skip is named by the module that it could not import, or by a reason like "NAME: why"."""
    if hasattr(report, "wasxfail"):
        return Skip("xfail", f"expected to fail: {report.wasxfail}")
    reason = report.longrepr[2].removeprefix("Skipped: ")
    named = re.match(r"could not import '(\w+)|(\S+): ", reason)
    return Skip(named[1] or named[2] if named else "unnamed", reason)


def failed_if_unexpectedly_skipped(report):
    if report.skipped and (objection := skip_of(report).objection()):
        report.outcome, report.longrepr = "failed", f"Unexpected skip: {objection}"
        vars(report).pop("wasxfail", None)  # with it, pytest would not count the failure
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return failed_if_unexpectedly_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failed_if_unexpectedly_skipped((yield))


def pytest_runtest_setup(item):
    for marker, variable in (("hub", "TESSERA_HUB"), ("web", "TESSERA_WEB")):
        if item.get_closest_marker(marker) and not os.environ.get(variable):
            pytest.skip(f"{marker}: {variable} is not set")


@pytest.fixture(scope="session")
def corpus():
    """The folder of outside models and schedules. A file missing from it is a failure."""
    if not os.environ.get("TESSERA_CORPUS"):
        pytest.skip("corpus: TESSERA_CORPUS is not set")
    return Path(os.environ["TESSERA_CORPUS"]).resolve()


@pytest.fixture
def cli(tmp_path):
    """Runs `tessera ARGUMENTS` in the test's own folder. A traceback fails the test."""

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "tessera", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
