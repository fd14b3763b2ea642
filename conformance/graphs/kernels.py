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
    """Each ends with its set's name, and is a string or an unprefixed symbol of libtessera."""
    pattern = rf"(?<=\0)(?!tsr_)[a-z][a-z0-9_]*_(?:{'|'.join(fast_sets())})(?=\0)"
    library = Path(tessera.get_library()).read_bytes()
    return {name.decode() for name in re.findall(pattern.encode(), library)}
