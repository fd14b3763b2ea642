"""What is derived from the vocabularies: tables of plain data, each written once, in Python.

Each module of this package serves one table, and is found by its place. It has:

files() -> dict[str, str]
    Sources by file name. They go in build/derived/, where Cython finds `derived.NAME` and C finds
    "derived/NAME.h". A .pyx or .c file among them becomes part of libtessera.
sections() -> dict[tuple[str, str], str]
    Markdown by page and section. In the page, a section stands between the lines
    `<!-- derived: SECTION -->` and `<!-- end -->`, and `python -m buildlib --docs` rewrites it.
"""

import functools
import importlib
import pkgutil
import re
import runpy
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace

from buildlib.abi import ROOT

FOLDER = "build/derived"


def load(path: str) -> SimpleNamespace:
    """A table's module. It runs before the package is built, so it imports nothing of Tessera."""
    return SimpleNamespace(**runpy.run_path(str(ROOT / path)))


def markdown_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["|" + "|".join(f" {cell} " for cell in row) + "|" for row in (head, *rows)]
    lines.insert(1, "|---" * len(head) + "|")
    return "\n".join(lines).replace("|  |", "| |") + "\n"


def _modules() -> list[ModuleType]:
    names = sorted(found.name for found in pkgutil.iter_modules(__path__))
    return [importlib.import_module(f"{__name__}.{name}") for name in names]


@functools.cache
def files() -> dict[str, str]:
    """Every derived source, by its path in the source tree."""
    found = {name: text for module in _modules() for name, text in module.files().items()}
    return {f"{FOLDER}/{name}": text for name, text in {"__init__.pxd": "", **found}.items()}


def pages() -> dict[Path, str]:
    """Each page that has derived sections, as it should read."""
    texts: dict[Path, str] = {}
    for module in _modules():
        for (page, name), markdown in module.sections().items():
            path = ROOT / page
            text = texts.get(path) or path.read_text("utf-8")
            place = re.search(f"<!-- derived: {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
            if not place:
                raise SystemExit(f"{page} has no place marked for the section {name!r}")
            texts[path] = text[: place.start(1)] + markdown + text[place.end(1) :]
    return texts
