"""The folder that compiled kernels are kept in. An entry appears whole or not at all."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tessera._native import Refusal


def root() -> Path:
    if named := os.environ.get("TESSERA_CACHE"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tessera"


def digest(parts: Iterable[str | bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(os.fsencode(part)).digest())
    return hashed.hexdigest()[:32]


def _prune(shelf: Path, most: int) -> None:
    """Another process may be pruning too."""
    with contextlib.suppress(FileNotFoundError):
        for old in sorted(shelf.iterdir(), key=os.path.getmtime)[:-most]:
            shutil.rmtree(old, ignore_errors=True)


def entry(
    kind: str,
    key: str,
    make: Callable[[Path], None],
    most: int,
    is_fresh: Callable[[Path], bool] = Path.is_dir,
) -> Path:
    """The folder that `make` has filled. The `most` of a kind that were last used are kept."""
    shelf = root() / "metal" / kind
    folder = shelf / key
    try:
        if is_fresh(folder):
            os.utime(folder)
            return folder
        shelf.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=shelf.parent) as draft:
            (made := Path(draft, "made")).mkdir()
            make(made)
            if not is_fresh(folder):
                shutil.rmtree(folder, ignore_errors=True)
                with contextlib.suppress(OSError):  # another process has come first
                    made.rename(folder)
    except OSError as error:
        message = f"{shelf}: {error.strerror}; set TESSERA_CACHE to a folder for compiled kernels"
        raise Refusal("file_unwritable", message) from None
    _prune(shelf, most)
    return folder
