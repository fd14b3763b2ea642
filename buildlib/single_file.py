"""Joins the whole library into tessera.c. `python -m buildlib.single_file OUT.c` writes it.

A header with an include guard is shared: it appears once, at the top. Any other is a template,
and is copied into each file that includes it. A file's own names get a suffix and its macros end
with it, so files meet only where they would in a link. Only the ABI stays external.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from buildlib import abi, c_text, lift, sources
from buildlib.abi import ROOT
from buildlib.derive import kernel_sets

_INCLUDE = re.compile(r'^#include "(.*?)".*\n', re.M)
_SYSTEM_INCLUDE = re.compile(r"^#include <.*>\n", re.M)
_GUARD = re.compile(r"^#pragma once\n|^#ifndef (\w+_H)\n#define \1\n", re.M)
_CHECKERS = re.compile(r"/_engine/(explore|choreo)/|/derived/choreo_")


def _read(path: Path) -> str:
    return path.read_text("utf-8")


def _heading(path: Path) -> str:
    name = path.relative_to(ROOT).as_posix().removeprefix("build/")
    return f"\n/* {f'---- {name} ':-<94} */\n\n"


def _when(condition: str, text: str) -> str:
    return f"\n#if {condition}\n{text}\n#endif /* {condition} */\n"


def _for_instructions(row: kernel_sets.KernelSet, kernels: str) -> str:
    """As if compiled with the set's flags. gcc vectorises their plain loops only at -O3."""
    gcc = [
        "#pragma GCC push_options",
        "#if defined(WANTS_O3)",
        '#pragma GCC optimize("O3")',
        "#endif",
    ]
    system, clang, clang_end = [], [], []
    if target := row.target:
        system = sorted(set(map(str.strip, _SYSTEM_INCLUDE.findall(kernels))))
        kernels = _SYSTEM_INCLUDE.sub("", kernels)
        pragma = f'#pragma GCC target("{target.gcc}")'
        gcc += [f"#if !defined({target.unless})", pragma, "#endif"] if target.unless else [pragma]
        attribute = f'__attribute__((target("{target.clang}")))'
        clang = [f"#pragma clang attribute push({attribute}, apply_to = function)"]
        clang_end = ["#pragma clang attribute pop"]
    start = ["#if defined(__clang__)", *clang, "#else", *gcc, "#endif"]
    end = ["#if defined(__clang__)", *clang_end, "#else", "#pragma GCC pop_options", "#endif"]
    return "\n".join(["", *system, *start, kernels, *end, ""])


class Joiner:
    def __init__(self) -> None:
        self.exports = set(abi.exports())
        self.headers: dict[Path, str] = {}  # the shared ones, each after those that it includes
        self.macros: dict[str, c_text.Macro] = {}  # theirs
        self.templates: set[Path] = set()
        self.paragraphs: set[str] = set()

    def _find(self, name: str, includer: Path) -> Path:
        for folder in (includer.parent, *(ROOT / it for it in sources.INCLUDED)):
            if (folder / name).is_file():
                return folder / name
        raise SystemExit(f'{includer} includes "{name}", which is not there')

    def _expanded(self, text: str, path: Path) -> str:
        """With its templates in place. A template keeps its comments the first time."""

        def include(line: re.Match[str]) -> str:
            header = self._find(line[1], path)
            if header == abi.HEADER or header in self.headers:
                return ""
            inner = self._expanded(_read(header), header)
            if _GUARD.search(_read(header)):
                self.macros |= c_text.macros(inner)
                self.headers[header] = self._private(inner.replace("#pragma once\n", ""))
                return ""
            is_new = header not in self.templates
            self.templates.add(header)
            return inner if is_new else c_text.without_comments(inner)

        return _INCLUDE.sub(include, text)

    def _private(self, text: str) -> str:
        """With `static` on all that is external and not part of the ABI."""
        for it in reversed(list(c_text.declarations(text, self.macros | c_text.macros(text)))):
            if it.is_external and not self.exports.intersection(it.names):
                start = it.tokens[0].start
                text = f"{text[:start]}static {text[start:].removeprefix('extern ')}"
        return text

    def c_file(self, path: Path) -> str:
        text = self._expanded(_read(path), path)
        own = c_text.macros(text)
        found = c_text.declarations(text, self.macros | own)
        names = {name for it in found if not it.is_external for name in it.names}
        folder = path.parent.name
        suffix = path.stem if folder == "csrc" else f"{path.stem}_{folder}"
        # A kernel's name ends in its set's already, and a plan shows it to the user.
        names -= {name for name in names if name.endswith(f"_{folder}")}
        text = c_text.renamed(
            self._private(text), lambda it: f"{it}__{suffix}" if it in names else it
        )
        ends = "".join(f"#undef {name}\n" for name in own if not name.startswith("_"))
        return _heading(path) + text + ends

    def module(self, source: str) -> str:
        """What an engine module has that none before it had."""
        path = ROOT / sources.lifted(source)
        includes, *paragraphs = _read(path).strip().split("\n\n")
        system = _SYSTEM_INCLUDE.findall(self._expanded(includes + "\n", path))
        new = []
        for paragraph in (*map(str.strip, system), *paragraphs):
            is_external = lift.is_function(paragraph) or paragraph.startswith("extern ")
            if is_external and lift.declared(paragraph)[0] not in self.exports:
                paragraph = "static " + paragraph.removeprefix("extern ").removeprefix("static ")
            if paragraph not in self.paragraphs:
                self.paragraphs.add(paragraph)
                new.append(paragraph + ("\n\n" if "\n" in paragraph else "\n"))
        return _heading(ROOT / source) + "".join(new)

    def kernel_set(self, row: kernel_sets.KernelSet) -> str:
        """Its set.c runs anywhere. The rest is compiled for its instructions."""
        paths = [ROOT / name for name in sources.matching(f"csrc/kernels/{row.name}/*.c")]
        record = "".join(self.c_file(it) for it in paths if it.name == "set.c")
        kernels = "".join(self.c_file(it) for it in paths if it.name != "set.c")
        text = record + _for_instructions(row, kernels)
        return _when(f"defined(__{row.machine}__)", text) if row.machine else text

    def parts(self, names: Iterable[str]) -> str:
        return "".join(
            self.module(name) if name.endswith(".pyx") else self.c_file(ROOT / name)
            for name in names
        )


def text() -> str:
    joiner, folder = Joiner(), ROOT / "csrc/single_file"
    start = _read(folder / "start.h").replace("@VERSION@", abi.version())
    # A system's headers take many names, so the files that include them come last.
    hosts = sources.matching("csrc/platform/*.c")
    hosts.sort(key=lambda name: name.endswith("/windows.c"))
    rest = sources.engine() + [name for name in sources.common_c() if name not in hosts]
    body = joiner.parts(name for name in rest if not _CHECKERS.search(name))
    body += _when("!defined(TESSERA_NO_CHECKERS)", joiner.parts(filter(_CHECKERS.search, rest)))
    body += _when("defined(TESSERA_NO_CHECKERS)", joiner.c_file(folder / "no_checkers.c"))
    body += "".join(map(joiner.kernel_set, kernel_sets.SETS)) + joiner.parts(hosts)
    headers = "".join(_heading(path) + text for path, text in joiner.headers.items())
    return re.sub(r"\n{3,}", "\n\n", start + headers + body)


if __name__ == "__main__":
    sources.write_if_changed(Path(sys.argv[1]), text())
