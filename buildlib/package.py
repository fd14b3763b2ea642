"""Lays the native files into the Python package."""

import filecmp
import shlex
import shutil
import sys
from pathlib import Path

from buildlib import abi, native
from buildlib.abi import ROOT

BUILD = "build/native"


def _place(source: Path, target: Path) -> None:
    """Replaces by renaming, so that a process which has the old file mapped keeps running."""
    if target.exists() and filecmp.cmp(source, target, shallow=False):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(target.name + ".new")
    shutil.copy(source, staged)
    staged.replace(target)


def build_into(root: Path) -> None:
    """Builds everything native, and puts it in the `tessera` package under `root`."""
    tools = native.Toolchain()
    if sys.platform != "linux" or sys.maxsize < 2**32:
        bits = sys.maxsize.bit_length() + 1
        raise SystemExit(
            f"Tessera builds on 64-bit Linux only, and this is {bits}-bit {sys.platform}"
        )
    if not shutil.which(shlex.split(tools.cc)[0]):
        raise SystemExit(f"there is no C compiler {tools.cc!r}: install gcc or clang, or set CC")
    native.build(BUILD, tools, ("shared", "static", "extensions"))
    prefix = root / "tessera/_lib"
    for name in ("libtessera.so", "libtessera.a"):
        _place(ROOT / BUILD / name, prefix / "lib" / name)
    _place(abi.HEADER, prefix / "include/tessera.h")
    for template in (ROOT / "buildlib/templates").iterdir():
        folder = "lib/pkgconfig" if template.suffix == ".pc" else "lib/cmake/tessera"
        text = template.read_text().replace("@VERSION@", abi.version())
        native.write_if_changed(prefix / folder / template.name, text)
    for name in map(native.extension_name, native.extensions()):
        _place(ROOT / BUILD / name, root / name)
    native.write_if_changed(root / "tessera/_ffi.py", abi.cffi_module())
