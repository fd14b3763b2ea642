"""Converted checkpoints, kept so that each is converted once."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from tessera import _files
from tessera._extras import require
from tessera._native import Refusal, lib, text
from tessera.ops import Model
from tessera.text import _folder

Progress = Callable[[int, int], object]

_CONVERTER = (
    "text/**/*.py",
    "_layers/**/*.py",
    "ops/*.py",
    "_*.py",
)  # what shapes the sealed bytes
_DAMAGE = (
    *("file_unreadable", "not_a_container", "newer_version", "truncated", "container_malformed"),
    *("hash_mismatch", "policy_mismatch", "wrong_kind", "graph_malformed"),
)


def _home() -> Path:
    if stated := os.environ.get("TESSERA_CACHE"):
        return Path(stated)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tessera")


def _hash_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise Refusal("file_unreadable", f"{path}: {error.strerror}") from error


def _name(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


@functools.cache
def _converter() -> str:
    """Its source counts too, since that changes between releases."""
    package = Path(__file__).parent.parent
    paths = sorted(path for pattern in _CONVERTER for path in package.glob(pattern))
    return _name(text(lib.tsr_version()), *map(_hash_of, paths))


def _key(folder: Path) -> str:
    """From every byte that converting may read. Times and sizes would miss some changes."""
    names = [*_folder.descriptions(folder), *_folder.weights(folder)]
    files = [(name, _hash_of(folder / name)) for name in names if os.path.isfile(folder / name)]
    return _name(_converter(), files)


@contextlib.contextmanager
def _locked(shelf: Path) -> Iterator[None]:
    """One process converts while the others wait. The system frees a dead one's lock."""
    lock = require("filelock", "text").FileLock(shelf / "lock")
    try:
        shelf.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise Refusal("file_unwritable", f"{shelf}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def _intact(entry: Path, load: Callable[[Path], Model]) -> Model | None:
    try:
        return load(entry)
    except Refusal as refusal:
        if refusal.code in _DAMAGE:
            return None
        raise


def _store(folder: Path, entry: Path, context: int | None, progress: Progress | None) -> None:
    from tessera.text._convert import convert

    # The older entries go first, to make room. A process that has mapped one keeps its bytes.
    for older in entry.parent.glob("*.tsr"):
        with contextlib.suppress(OSError):
            older.unlink()
    with _files.together():
        convert(folder, entry, context=context, progress=progress)
        if _key(folder) != entry.stem:
            raise _folder.malformed(folder, "it changed while it was being converted")


def converted(
    folder: Path,
    origin: str,
    load: Callable[[Path], Model],
    *,
    cache: Path | None,
    context: int | None,
    progress: Progress | None,
) -> Model:
    """The checkpoint in `folder`, as `load` opens its sealed file.

    `origin` is its name or its path. Each origin and context has a shelf, with one entry.
    """
    shelf = (cache or _home()) / "text" / _name(origin, context)
    entry = shelf / f"{_key(folder)}.tsr"
    if model := _intact(entry, load):
        return model
    try:
        with _locked(shelf):
            if model := _intact(entry, load):
                return model
            _store(folder, entry, context, progress)
            return load(entry)
    except Refusal as refusal:
        if refusal.code != "file_unwritable":
            raise
        message = f"{refusal.message}; TESSERA_CACHE moves the cache of converted models"
        raise Refusal(refusal.code, message) from refusal
