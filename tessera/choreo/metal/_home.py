"""Finds a kernel's file, and the folders of the headers that it shares with other kernels."""

import importlib.util
import os
from pathlib import Path
from typing import Any

from tessera import _files
from tessera._native import Refusal
from tessera.choreo.metal._values import listed

# Under tt-metal's root. The stand-ins come before them, so only plain helpers are taken from here.
_SHARED = (
    *("", "ttnn", "ttnn/cpp", "tt_metal", "tt_metal/api", "tt_metal/hw/inc"),
    "tt_metal/hostdevcommon/api",
)


def is_home(folder: Path) -> bool:
    return (folder / "tt_metal/hw/inc").is_dir()


def default_home() -> Path | None:
    if named := os.environ.get("TT_METAL_HOME"):
        return Path(named)
    installed = importlib.util.find_spec("ttnn")
    return Path(installed.origin).parent if installed and installed.origin else None


def find_kernel(file: Path, home: Path | None, folder: Path = Path()) -> Path:
    """As tt-metal does, this looks in `folder` and then under its root."""
    home = home or default_home()
    for root in filter(None, (folder, home)):
        if os.path.isfile(root / file):
            return (root / file).resolve()
    if file.is_absolute():
        raise Refusal("file_unreadable", f"{file}: there is no such kernel")
    other = f"or under {home}" if home else "and TT_METAL_HOME is not set"
    raise Refusal(
        "file_unreadable", f"{file}: there is no such kernel in {folder.resolve()}, {other}"
    )


def include_folders(given: Any, kernel: Path, home: Path | None) -> tuple[Path, ...]:
    """Those given, and then those of the tree that the kernel or they lie in, or else of `home`."""
    names = [given] if isinstance(given, str | os.PathLike) else listed(given, "include")
    folders = [Path(_files.name_of(it)).resolve() for it in names]
    for folder in folders:
        if not os.path.isdir(folder):
            raise Refusal("file_unreadable", f"{folder}: there is no such folder to include")
    around = (it for folder in (kernel, *folders) for it in (folder, *folder.parents))
    root = next(filter(is_home, around), None) or home or default_home()
    return (*folders, kernel.parent, *(root.resolve() / it for it in _SHARED if root))
