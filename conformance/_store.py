"""Vectors on disk: JSON Lines, with a SHA-256 sidecar that `sha256sum -c` reads."""

import contextlib
import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from conformance._case import Vector


class BadInput(Exception):
    """The command cannot use what it was given. It exits with status 2."""


def _encode(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"$hex": value.hex()}
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"a case cannot hold {type(value).__name__}")
    head = {"$array": value.dtype.name, "shape": value.shape}
    if value.dtype.kind in "biu":
        numbers = value.astype(np.uint8) if value.dtype == bool else value
        return {**head, "values": numbers.ravel().tolist()}
    return {**head, "bits": value.astype(value.dtype.newbyteorder("<")).tobytes().hex()}


def _decode(value: dict[str, Any]) -> Any:
    if "$hex" in value:
        return bytes.fromhex(value["$hex"])
    if "$array" not in value:
        return value
    dtype = np.dtype(value["$array"])
    if "values" in value:
        return np.array(value["values"], dtype).reshape(value["shape"])
    stored = np.frombuffer(bytes.fromhex(value["bits"]), dtype.newbyteorder("<"))
    return stored.astype(dtype).reshape(value["shape"])


def dumps(value: Any) -> str:
    return json.dumps(value, default=_encode, separators=(",", ":"))


def loads(text: str) -> Any:
    return json.loads(text, object_hook=_decode)


def render(subject: str, vectors: Iterable[Vector]) -> bytes:
    """The file of these vectors. `subject` is the module that checks them, as "lanes/ops"."""
    rows = ({"subject": subject, **vars(vector)} for vector in vectors)
    return "".join(dumps(row) + "\n" for row in rows).encode()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which takes the name `path` once the block has ended without an error."""
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path  # a pipe or a device, which a rename would replace
        return
    staged = path.parent / f".{path.name}.{uuid.uuid4().hex}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield staged
        staged.replace(path)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            staged.unlink()


def replace(path: Path, data: bytes) -> None:
    with replacing(path) as staged:
        staged.write_bytes(data)


def _sidecar(path: Path) -> Path:
    return path.with_name(path.name + ".sha256")


def write(path: Path, data: bytes) -> None:
    replace(path, data)
    replace(_sidecar(path), f"{hashlib.sha256(data).hexdigest()}  {path.name}\n".encode())


def sealed(path: Path) -> bool:
    """Whether the file and its sidecar exist, and agree."""
    if not path.is_file() or not _sidecar(path).is_file():
        return False
    digest = hashlib.sha256(path.read_bytes()).hexdigest().encode()
    return _sidecar(path).read_bytes().split()[:1] == [digest]


def read(path: Path) -> list[tuple[str, Vector]]:
    """Each vector of the file, after its subject."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot read {path} as UTF-8 text: {error}") from None
    found = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                row = loads(line)
                found.append((str(row["subject"]), Vector(row["name"], row["rules"], row["case"])))
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise BadInput(f"{path}, line {number}, is no vector: {error!r}") from None
    if not found:
        raise BadInput(f"{path} holds no vector")
    return found
