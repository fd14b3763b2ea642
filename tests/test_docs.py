"""Runs the manual. A page's python and sh blocks run in order, in a folder of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from buildlib import derive

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DRIVER = """
import subprocess
namespace = {{"__name__": "__main__"}}
for language, line, code in {blocks!r}:
    if language == "python":
        with open(f"line{{line}}.py", "w") as file:
            file.write(code)
        exec(compile(code, f"line{{line}}.py", "exec"), namespace)
    else:
        subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
"""


def blocks_of(page):
    text = page.read_text()
    found = re.finditer(r"^```(python|sh)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return [(it[1], text.count("\n", 0, it.start()) + 1, it[2]) for it in found]


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    if page.name == "triton.md":
        pytest.importorskip("triton")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", DRIVER.format(blocks=blocks_of(page))],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT), "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_operator_table_is_what_the_code_generates(cli):
    assert (ROOT / "docs/supported-operators.md").read_text() == cli(
        "registry", "--markdown"
    ).stdout


def test_derived_sections_are_what_the_vocabularies_give():
    stale = [path.name for path, text in derive.pages().items() if path.read_text() != text]
    assert stale == [], "run python -m buildlib --docs"
