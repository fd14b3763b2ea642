"""Which kernels exist, read from the library itself, so that no list has to be kept."""

import re
from pathlib import Path

import tessera
from conformance._subjects import ROOT


def fast_sets() -> list[str]:
    return [name for name in tessera.kernel_sets() if name != "reference"]


def absent_sets() -> list[str]:
    """The folders of csrc/kernels/ that have C files, but whose set this CPU cannot run."""
    folders = {path.parent.name for path in ROOT.glob("csrc/kernels/*/*.c")}
    return [f"this CPU does not run {name}" for name in sorted(folders - set(fast_sets()))]


def names() -> set[str]:
    """The strings and symbols of libtessera that end with a set's name.

    One that starts with tsr_, or with another engine's name, is no kernel of a graph.
    """
    engines = [path.name for path in (ROOT / "tessera/_engine").iterdir() if path.is_dir()]
    others, sets = "|".join(["tsr", *engines]), "|".join(fast_sets())
    pattern = rf"(?<![ -~])(?!(?:{others})_)[a-z][a-z0-9_]*_(?:{sets})(?=\0)"
    library = Path(tessera.get_library()).read_bytes()
    return {name.decode() for name in re.findall(pattern.encode(), library)}
