"""Version 2 of the container, with sections on each side of the chunks' ends."""

from collections.abc import Iterator

from conformance import Vector
from conformance.large.answers import answered, check, record
from conformance.ops.files import sample
from conformance.ops.oracle.container import CHUNK

__all__ = ["PAGES", "build", "check", "record"]

PAGES = ("docs/container.md",)
_FILLERS = {"one_chunk": CHUNK, "a_byte_more": CHUNK + 1, "three_chunks": 2 * CHUNK + 20_000}


def build() -> Iterator[Vector]:
    for name, attachments in ("none", {}), ("two", {"empty": b"", "a/b": bytes(range(65))}):
        case = sample()
        case["graph"]["attachments"] = attachments
        yield Vector(f"attachments_{name}", ["FILE-1", "FILE-2", "FILE-3"], answered(case))
    for name, size in _FILLERS.items():
        yield Vector(name, ["FILE-1"], answered({**sample(), "filler": size, "threads": [2]}))
