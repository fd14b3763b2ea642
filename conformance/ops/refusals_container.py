"""The sealed file: its header, its texts, and each link of its hash chain."""

from collections.abc import Iterator

from conformance import Fixture
from conformance._abi import call, options, release, words
from conformance.ops.files import FILE, POLICY, SECTIONS, WORKSPACE, loading
from conformance.ops.oracle.container import assemble, manifest_text, policy_text, seal

SOURCES = ("tessera/_engine/base/container.pyx",)
UNREACHED = {"are NULL": "the abi fixtures reach it"}
MALFORMED, MANIFEST = "container_malformed", manifest_text(POLICY, SECTIONS)


def _field(offset: int, size: int, value: int, file: bytes = FILE) -> bytes:
    return file[:offset] + value.to_bytes(size, "little") + file[offset + size :]


def _manifest(old: bytes, new: bytes) -> bytes:
    return assemble(POLICY, MANIFEST.replace(old, new), SECTIONS)


def _policy(**changes: str) -> bytes:
    return seal(policy_text("acc32", changes.pop("workspace", WORKSPACE), **changes), SECTIONS)


def _header() -> Iterator[tuple[str, str | None, bytes]]:
    yield "whole", None, FILE
    yield "magic", "not_a_container", b"\x89TSR\n" + FILE[6:]
    for size in (0, 7, 63, 64, len(FILE) - 1):
        yield f"cut_at_{size}", "truncated", FILE[:size]
    yield "version_0", MALFORMED, _field(8, 4, 0)
    yield "version_3", "newer_version", _field(8, 4, 3)
    yield "size_at_its_limit", "truncated", _field(16, 8, 2**32)
    yield "size_past_its_limit", "limit_exceeded", _field(16, 8, 2**32 + 1)
    yield "byte_after_the_end", MALFORMED, FILE + b"\0"
    yield "byte_after_the_sections", MALFORMED, _field(16, 8, len(FILE) + 1) + b"\0"
    yield "policy_past_the_file", MALFORMED, _field(24, 4, 2**32 - 1)
    yield "fewer_sections_than_lines", MALFORMED, _field(12, 4, 2)
    for count, code in (64, "graph_malformed"), (65, "limit_exceeded"):
        more = {f"s{n}": b"" for n in range(count - len(SECTIONS))}
        yield f"{count}_sections", code, seal(POLICY, SECTIONS | more)


def _version_2() -> Iterator[tuple[str, str | None, bytes]]:
    file, renamed = (
        seal(POLICY, SECTIONS, version=2),
        MANIFEST.replace(b"manifest/1", b"manifest/2"),
    )
    yield "version_2", None, file
    yield "header_says_1", MALFORMED, _field(8, 4, 1, file)
    yield "header_says_2", MALFORMED, _field(8, 4, 2)
    yield "hashes_of_version_1", "hash_mismatch", assemble(POLICY, renamed, SECTIONS, 2)
    yield "large_size_at_its_limit", "truncated", _field(16, 8, 2**40, file)
    yield "large_size_past_its_limit", "limit_exceeded", _field(16, 8, 2**40 + 1, file)


def _open(threads: int) -> None:
    opened = words(0)
    call("tsr_container_open", FILE, len(FILE), options(4, w3=threads), opened)
    release("tsr_container_free", opened)


def _chain() -> Iterator[tuple[str, str | None, bytes]]:
    """An attribute is edited, and then each next link is mended."""
    edited = SECTIONS | {"graph": _field(16, 8, WORKSPACE + 1, SECTIONS["graph"])}
    declared = policy_text("acc32", WORKSPACE + 1)
    yield "attribute", "hash_mismatch", assemble(POLICY, MANIFEST, edited)
    yield "attribute_resealed", "policy_mismatch", seal(POLICY, edited)
    yield "declaration", "hash_mismatch", assemble(declared, manifest_text(POLICY, edited), edited)
    mended = seal(declared, edited)
    yield "manifest", "hash_mismatch", mended[:32] + FILE[32:64] + mended[64:]
    yield "every_link", None, mended
    yield "constant", "hash_mismatch", _field(len(FILE) - 8, 1, 2)
    yield "padding", MALFORMED, _field(len(FILE) - len(SECTIONS["constants"]) - 1, 1, 1)


def _texts() -> Iterator[tuple[str, str | None, bytes]]:
    yield "no_kind", MALFORMED, _manifest(b"kind", b"sort")
    yield "repeated_section", MALFORMED, _manifest(b"section names", b"section graph")
    yield "section_past_the_file", MALFORMED, _manifest(b"constants 8", b"constants 9")
    yield "leading_zero", MALFORMED, _policy(workspace=f"0{WORKSPACE}")
    yield "word_of_63", None, _policy(lowering="w" * 63)
    yield "word_of_64", MALFORMED, _policy(lowering="w" * 64)
    yield "word_of_0", MALFORMED, _policy(lowering="")
    yield "word_not_ascii", MALFORMED, _policy(lowering="é")
    yield "extra_attribute", MALFORMED, _policy(colour="red")
    yield "carriage_returns", MALFORMED, seal(POLICY.replace(b"\n", b"\r\n"), SECTIONS)
    yield "other_kind", "wrong_kind", seal(POLICY, SECTIONS, "choreography")
    yield "later_opset", "newer_version", _policy(opset="tessera-ops/3")
    yield "other_opset", "policy_mismatch", _policy(opset="other/1")
    yield "other_entry", "policy_mismatch", _policy(entry="start")
    yield "other_profile", "policy_mismatch", seal(policy_text("acc64", WORKSPACE), SECTIONS)


def build() -> Iterator[Fixture]:
    for row in (*_header(), *_version_2(), *_chain(), *_texts()):
        yield loading(*row)
    digest = FILE[32:64].hex()
    yield loading("pinned", None, FILE, digest)
    yield loading("pinned_in_capitals", None, FILE, digest.upper())
    yield loading("pinned_to_another", "digest_mismatch", _policy(lowering="other/1"), digest)
    yield loading("pin_of_63_digits", "invalid_argument", FILE, digest[1:])
    yield Fixture("hashed_on_64_threads", None, lambda: _open(64))
    yield Fixture("hashed_on_65_threads", "invalid_argument", lambda: _open(65))
