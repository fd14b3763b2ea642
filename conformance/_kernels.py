"""Which kernels exist, read from the library itself, so that no list has to be kept."""

import re
from collections.abc import Iterable
from pathlib import Path

import tessera
from conformance._skips import Skip
from conformance._subjects import ROOT, absent_sources

# What starts with one of these is no kernel of a graph, but a C symbol or another engine's kernel.
_OTHER_PREFIXES = ("tsr", "choreo", "strided")


def fast_sets() -> list[str]:
    return [name for name in tessera.kernel_sets() if name != "reference"]


def absent_sets() -> list[Skip]:
    """The folders of csrc/kernels/ that have C files, but whose set this CPU cannot run."""
    if absent_sources():
        return [Skip("isa:other", f"this CPU runs no set but {', '.join(fast_sets())}")]
    folders = {path.parent.name for path in ROOT.glob("csrc/kernels/*/*.c")}
    absent = sorted(folders - {"common", *fast_sets()})
    return [Skip(f"isa:{name}", f"this CPU does not run {name}") for name in absent]


def names() -> set[str]:
    """The strings and symbols of libtessera that end with a set's name."""
    others, sets = "|".join(_OTHER_PREFIXES), "|".join(fast_sets())
    pattern = rf"(?<![ -~])(?!(?:{others})_)[a-z][a-z0-9_]*_(?:{sets})(?=\0)"
    library = Path(tessera.get_library()).read_bytes()
    return {name.decode() for name in re.findall(pattern.encode(), library)}


def names_for(operators: Iterable[str]) -> set[str]:
    """The kernels whose names start with one of these operators'."""
    return {name for name in names() if name.startswith(tuple(f"{op}_" for op in operators))}
