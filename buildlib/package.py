"""Lays the native files into the Python package."""

import filecmp
import shutil
import sys
from pathlib import Path

from buildlib import abi, native, sources
from buildlib.abi import ROOT
from buildlib.toolchain import WINDOWS

BUILD = "build/native"


def _place(source: Path, target: Path) -> None:
    """Replaces by renaming, so that a process which has the old file mapped keeps running."""
    if target.exists() and filecmp.cmp(source, target, shallow=False):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(target.name + ".new")
    shutil.copy(source, staged)
    staged.replace(target)


def place_source(folder: Path) -> None:
    source = native.source()
    for path in (source, source.with_suffix(".h")):
        _place(path, folder / path.name)


def build_into(root: Path) -> None:
    """Builds everything native, and puts it in the `tessera` package under `root`."""
    tools = native.Toolchain()
    if sys.maxsize < 2**32:
        raise SystemExit(
            "the Python package needs a 64-bit Python; tessera.c, in the sdist, builds anywhere"
        )
    native.build(BUILD, tools, ("shared", "static", "extensions"), single=not tools.has_binutils)
    prefix = root / "tessera/_lib"
    imports = ["libtessera.dll.a"] if tools.system is WINDOWS else []
    for name in (tools.system.library, "libtessera.a", *imports):
        _place(ROOT / BUILD / name, prefix / "lib" / name)
    place_source(prefix / "src")
    shutil.rmtree(prefix / "web", ignore_errors=True)
    shutil.copytree(ROOT / "web", prefix / "web")
    _place(abi.HEADER, prefix / "include/tessera.h")
    for template in (ROOT / "buildlib/templates").iterdir():
        folder = "lib/pkgconfig" if template.suffix == ".pc" else "lib/cmake/tessera"
        text = template.read_text("utf-8").replace("@VERSION@", abi.version())
        text = text.replace("@LIBRARY@", tools.system.library)
        sources.write_if_changed(prefix / folder / template.name, text)
    for name in map(native.extension_name, sources.extensions()):
        _place(ROOT / BUILD / name, root / name)
    sources.write_if_changed(root / "tessera/_ffi.py", abi.cffi_module())
