"""The nightly runs what it says that it runs."""

import configparser
import re

import pytest

from conformance._skips import EXPECTED
from conformance._subjects import ROOT

yaml = pytest.importorskip("yaml")
NIGHTLY = ROOT / ".github/workflows/nightly.yml"
if not NIGHTLY.exists():
    pytest.skip("checkout: an sdist has no workflows", allow_module_level=True)
JOBS = yaml.safe_load(NIGHTLY.read_text())["jobs"]
TOX = configparser.ConfigParser(interpolation=None)
TOX.read(ROOT / "tox.ini")


def test_every_tox_environment_runs_each_night():
    sections = (name for name in TOX.sections() if name.startswith("testenv:"))
    defined = {env for name in sections for env in re.findall(r"[\w-]+", name)[1:]}
    matrix = JOBS["environments"]["strategy"]["matrix"]["include"]
    run = {row["env"] for row in matrix if not re.fullmatch(r"py3\d+", row["env"])}
    assert run == defined - {"lint"}  # which each push runs


def test_no_tox_command_has_arguments_that_a_bare_double_dash_drops():
    assert [name for name in TOX.sections() if "{posargs:" in TOX[name].get("commands", "")] == []


def test_every_job_lists_the_skips_that_it_expects():
    assert [name for name, job in JOBS.items() if EXPECTED not in job.get("env", {})] == []


def test_a_test_that_needs_torch_has_the_mark_by_which_the_nightly_finds_it():
    unmarked = [
        function.partition("(")[0]
        for path in (ROOT / "tests").rglob("test_*.py")
        if "pytestmark = pytest.mark.torch" not in path.read_text()
        for function in path.read_text().split("\n\n\n")
        if re.search(r"importorskip\(.torch\b", function) and "mark.torch" not in function
    ]
    assert unmarked == []
