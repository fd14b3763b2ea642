"""Reading users' files within limits, and writing them whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from tessera._native import Refusal, lib

Path: TypeAlias = str | os.PathLike[str]


def name_of(path: object) -> str:
    """A path as text. `open` would take a number for a file descriptor, and close it."""
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in (name := os.fsdecode(path)):
        raise Refusal("invalid_argument", f"{path!r:.60} is not a file's path")
    return name


def suffix_of(path: Path) -> str:
    """In small letters, without its dot."""
    return os.path.splitext(name_of(path))[1][1:].lower()


def same(path: Path, other: Path) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def read_bytes(path: Path, limit: int = lib.TSR_MAX_FILE_BYTES) -> bytes:
    """The whole file. One that cannot be read, or is past `limit` bytes, is refused."""
    try:
        with open(name_of(path), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe or a device has no size, and may have no end.
            blocks = [file.read(size)] if 0 < size <= limit else []
            while size <= limit and (block := file.read(1 << 20)):
                blocks.append(block)
                size += len(block)
    except OSError as error:
        raise Refusal("file_unreadable", f"{os.fspath(path)}: {error.strerror}") from error
    if size > limit:
        raise Refusal("limit_exceeded", f"{os.fspath(path)} is past the limit of {limit:,} bytes")
    return b"".join(blocks)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once the block has ended without an error."""
    target = os.path.realpath(name_of(path))
    staged = os.path.join(os.path.dirname(target), f".tessera-{os.urandom(6).hex()}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:  # a pipe or a device, which a rename would replace
                yield stream
            return
        with open(staged, "xb") as file:
            yield file
        os.replace(staged, target)
    except OSError as error:
        raise Refusal("file_unwritable", f"{os.fspath(path)}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(staged)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)
