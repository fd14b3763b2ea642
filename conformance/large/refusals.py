"""What version 2 adds to a graph's sections, and drafts."""

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from conformance import Fixture
from conformance._abi import call, options, release, words
from conformance.ops import files
from conformance.ops.files import WORKSPACE, loading, sample
from conformance.ops.oracle import container

SOURCES = tuple(f"tessera/_engine/ops/{name}.pyx" for name in ("attachments", "drafts"))
INVALID, MALFORMED = "invalid_argument", "graph_malformed"

POLICY = container.policy_text("acc32", WORKSPACE, opset="tessera-ops/2")
SECTIONS = container.sections_of({**sample()["graph"], "attachments": {}}, WORKSPACE)


def _with(**sections: bytes) -> bytes:
    return container.seal(POLICY, SECTIONS | sections, version=2)


def _files() -> Iterator[tuple[str, str | None, bytes]]:
    yield "version_2", None, _with()
    yield "operators_2_in_version_1", None, container.seal(POLICY, SECTIONS)
    yield "constant_padded_to_8", MALFORMED, _with(constants=SECTIONS["constants"][:8])
    attached = {"attachment/a": b"text"}
    yield "attachment", None, _with(**attached)
    yield "attachment_edited", "hash_mismatch", _with(**attached)[:-1] + b"T"
    yield "attachment_in_1", MALFORMED, container.seal(files.POLICY, files.SECTIONS | attached)
    yield "attachment_without_a_name", MALFORMED, _with(**{"attachment/": b""})
    yield "other_section", MALFORMED, _with(attachments=b"")


_ELEMENTS = words(0x030201)


def _draft(settings: Any = None, **changes: Any) -> None:
    graph, names, model = files.SECTIONS["graph"], files.SECTIONS["names"], words(0)
    fields = {"w1": graph, "w2": len(graph), "w3": names, "w4": len(names)}
    fields |= {"w5": words(_ELEMENTS), "w6": words(3), "w7": 1, **changes}
    call("tsr_model_load_draft", options(8, **fields), settings, model)
    release("tsr_model_free", model)


DRAFTS: list[tuple[str, str | None, dict[str, Any]]] = [
    ("draft", None, {}),
    ("draft_pinned", INVALID, {"settings": options(8, w3=b"0" * 64)}),
    ("draft_without_names", INVALID, {"w3": None}),
    ("draft_without_sizes", INVALID, {"w6": None}),
    ("draft_cut_short", "policy_mismatch", {"w2": 0}),
    ("draft_short_of_a_constant", MALFORMED, {"w7": 0}),
    ("draft_with_a_constant_more", MALFORMED, {"w7": 2}),
    ("draft_constant_of_another_size", MALFORMED, {"w6": words(4)}),
    ("draft_constant_at_null", MALFORMED, {"w5": words(None)}),
    ("draft_constant_unaligned", MALFORMED, {"w5": words(ctypes.addressof(_ELEMENTS) + 1)}),
]


def build() -> Iterator[Fixture]:
    yield from (loading(*row) for row in _files())
    yield from (Fixture(name, code, functools.partial(_draft, **it)) for name, code, it in DRAFTS)
