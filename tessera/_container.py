"""Writes the sealed container of docs/container.md, and reads it through libtessera."""

import re
import struct
from collections.abc import Mapping

from tessera._native import Refusal, c_string, call, ffi, lib, options, text

MAGIC = b"\x89TSR\r\n\x1a\n"
_VERSION = 1
_HEADER = struct.Struct("<8sIIQII32s")
_ALIGNMENT = 64


def seal(
    kind: str,
    sections: Mapping[str, bytes | list[bytes]],
    *,
    opset: str,
    profile: str,
    lowering: str,
    entry: str = "main",
    workspace: int = 0,
) -> bytes:
    """The file that holds `sections` under this policy. A section may come in pieces."""
    from hashlib import sha256

    policy = {"opset": opset, "profile": profile, "lowering": lowering, "entry": entry}
    for word in (kind, *sections, *policy.values()):
        if not re.fullmatch(r"[!-~]{1,63}", word):
            raise Refusal("invalid_argument", f"{word!r} is not 1 to 63 visible ASCII characters")
    lines = [f"{key} {value}\n" for key, value in {**policy, "workspace": workspace}.items()]
    policy_text = "".join(["tessera-policy/1\n", *lines]).encode()
    manifest = f"tessera-manifest/1\nkind {kind}\npolicy {sha256(policy_text).hexdigest()}\n"
    pieces = [data if isinstance(data, list) else [data] for data in sections.values()]
    for name, section in zip(sections, pieces, strict=True):
        hashed = sha256()
        for piece in section:
            hashed.update(piece)
        manifest += f"section {name} {sum(map(len, section))} {hashed.hexdigest()}\n"
    parts = [policy_text, manifest.encode()]
    size = _HEADER.size + len(policy_text) + len(manifest)
    for section in pieces:
        parts += [bytes(-size % _ALIGNMENT), *section]
        size += -size % _ALIGNMENT + sum(map(len, section))
    digest = sha256(parts[1]).digest()
    lengths = len(sections), size, len(policy_text), len(manifest)
    return b"".join([_HEADER.pack(MAGIC, _VERSION, *lengths, digest), *parts])


class Container:
    """A sealed file whose whole hash chain libtessera has checked."""

    def __init__(self, data: bytes, digest: str | None = None) -> None:
        self._bytes = ffi.from_buffer(data)
        handle, pin = ffi.new("tsr_container **"), c_string(digest, "digest")
        settings = options("tsr_container_options", digest=pin)
        call(lib.tsr_container_open, self._bytes, len(data), settings, handle)
        self._handle = ffi.gc(handle[0], lib.tsr_container_free)
        self.kind = text(lib.tsr_container_kind(self._handle))
        self.digest = text(lib.tsr_container_digest(self._handle))

    def policy(self, attribute: str) -> str:
        found = lib.tsr_container_policy(self._handle, attribute.encode())
        if not found:
            raise KeyError(attribute)
        return text(found)

    def section(self, name: str) -> bytes:
        size = ffi.new("size_t *")
        found = lib.tsr_container_section(self._handle, name.encode(), size)
        if not found:
            raise Refusal("container_malformed", f'the file has no section "{name}"')
        return bytes(ffi.buffer(found, size[0]))
