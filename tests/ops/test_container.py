import hashlib
import struct

import numpy as np
import pytest

import tessera
from tessera import _container
from tessera.ops import Graph

SECTIONS = ("graph", "names", "constants")
POLICY = ("opset", "profile", "lowering", "entry", "workspace")


def sealed(weight=3):
    g = Graph()
    g.output("y", g.matmul(g.input("x", (1, 4), "int8"), np.full((4, 2), weight, np.int8)))
    return g.seal()


def resealed(data, kind="graph", **changes):
    """`data` with sections or policy attributes replaced, and a sound hash chain."""
    old = _container.Container(data)
    sections = {name: changes.get(name, old.section(name)) for name in SECTIONS}
    policy = {name: changes.get(name, old.policy(name)) for name in POLICY}
    return _container.seal(kind, sections, **policy)


def with_word(data, index, value):
    words = bytearray(_container.Container(data).section("graph"))
    struct.pack_into("<q", words, 8 * index, value)
    return bytes(words)


def refusal(data, **settings):
    with pytest.raises(tessera.Refusal) as raised:
        tessera.load(data, **settings)
    return raised.value


def test_the_digest_is_the_hash_of_the_manifest():
    data = sealed()
    policy, manifest = struct.unpack_from("<II", data, 24)
    text = data[64 + policy : 64 + policy + manifest]
    assert tessera.load(data).digest == hashlib.sha256(text).hexdigest() == data[32:64].hex()


@pytest.mark.parametrize("size", [0, 1, 55, 56, 63, 64, 65, 119, 120, 1000, 70_001])
def test_the_engine_hashes_every_length_as_sha256_does(size):
    body = np.random.default_rng(0).bytes(70_001)
    data = _container.seal("x", {"s": body[:size]}, opset="o/1", profile="p", lowering="l")
    assert _container.Container(data).section("s") == body[:size]


def test_every_changed_byte_is_refused():
    data = sealed()
    for index in range(len(data)):
        for bit in (1, 0x20, 0x80):
            refusal(data[:index] + bytes([data[index] ^ bit]) + data[index + 1 :])


def test_every_truncation_is_refused_as_one():
    data = sealed()
    assert {refusal(data[:size]).code for size in range(len(data))} == {"truncated"}


def test_bytes_after_the_end_are_refused():
    assert refusal(sealed() + b"\0").code == "container_malformed"


def test_a_pinned_digest_refuses_every_other_model():
    digest = tessera.load(sealed()).digest
    assert tessera.load(sealed(), digest=digest.upper()).digest == digest
    assert refusal(sealed(4), digest=digest).code == "digest_mismatch"
    assert refusal(sealed(), digest="abc").code == "invalid_argument"
    assert refusal(sealed(), digest="").code == "invalid_argument"


def test_a_section_from_another_model_is_refused():
    ours, theirs = sealed(), sealed(4)
    error = refusal(ours[:-8] + theirs[-8:])
    assert error.code == "hash_mismatch"
    assert 'section "constants"' in error.message


def test_editing_an_attribute_with_its_declaration_fails_at_the_next_link():
    data = sealed()
    graph = _container.Container(data).section("graph")
    edited = with_word(data, 1, 64)
    data = data.replace(graph, edited).replace(b"profile acc32", b"profile acc64")
    assert "the policy does not have the hash" in refusal(data).message
    start, size = 64, struct.unpack_from("<I", data, 24)[0]
    old, new = (hashlib.sha256(it[start : start + size]).hexdigest() for it in (sealed(), data))
    assert "the manifest does not hash" in refusal(data.replace(old.encode(), new.encode())).message


@pytest.mark.parametrize(
    "change", [{"profile": "acc64"}, {"workspace": 99}, {"entry": "other"}, {"opset": "other/1"}]
)
def test_a_graph_is_held_to_its_policy(change):
    assert resealed(sealed()) == sealed()
    assert refusal(resealed(sealed(), **change)).code == "policy_mismatch"


def test_a_workspace_claim_is_derived_again():
    data = sealed()
    less = tessera.load(data).certificate.workspace - 1
    error = refusal(resealed(data, graph=with_word(data, 2, less), workspace=less))
    assert error.code == "policy_mismatch"


def test_a_claim_of_acc32_is_derived_again():
    g = Graph()
    g.output("y", g.add(g.input("x", (1,), "int32"), 1, name="step"))
    data = g.seal()
    error = refusal(resealed(data, graph=with_word(data, 1, 32), profile="acc32"))
    assert error.code == "accumulator_overflow"
    assert 'add "step" can reach 2,147,483,648' in error.message


def test_a_newer_file_says_so():
    data = sealed()
    for newer in (data[:8] + b"\3" + data[9:], resealed(data, opset="tessera-ops/3")):
        error = refusal(newer)
        assert error.code == "newer_version"
        assert "newer Tessera" in error.message


def test_another_kind_of_file_is_named():
    assert "holds a pipeline" in refusal(resealed(sealed(), kind="pipeline")).message


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path):
    with open(tmp_path / "huge.tsr", "wb") as file:
        file.truncate(2**32 + 1)
    assert refusal(tmp_path / "huge.tsr").code == "limit_exceeded"


def test_no_word_of_a_resealed_graph_can_crash_the_loader():
    data, codes = sealed(), set()
    for index in range(len(_container.Container(data).section("graph")) // 8):
        for value in (-(2**63), -1, 0, 1, 9, 2**31, 2**63 - 1):
            try:
                tessera.load(resealed(data, graph=with_word(data, index, value)))
            except tessera.Refusal as error:
                codes.add(error.code)
    assert {"graph_malformed", "limit_exceeded", "shape_mismatch", "policy_mismatch"} <= codes
