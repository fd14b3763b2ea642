"""Large models: mapping, chunked hashes, and how often the weights are copied."""

import copy
import hashlib
import mmap
import os
import pickle
import re
import resource
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tessera
from conformance.ops.oracle import container as oracle
from tessera import _container
from tessera._native import ffi, lib
from tessera.ops import Graph, Model

MIB = 2**20
X = np.arange(1024).astype(np.int8).reshape(1, -1)


def layers(count=4, attached=True):
    """A quarter of a MiB of weights in each layer."""
    g, random = Graph(), np.random.default_rng(0)
    x = g.input("x", X.shape, "int8")
    for i in range(count):
        g.output(f"y{i}", g.matmul(x, random.integers(-128, 128, (1024, 256), np.int8)))
    if attached:
        g.attach("note", b"text")
    return g


def resident(path):
    """The bytes of this file that the process has in memory, or None if it is not mapped."""
    smaps = Path("/proc/self/smaps").read_text()
    found = re.search(rf"{re.escape(str(path))}\n(?:.*\n)*?Rss: +(\d+) kB", smaps)
    return found and 1024 * int(found[1])


def same_outputs(a, b):
    return all(np.array_equal(*pair) for pair in zip(a.run(X), b.run(X), strict=True))


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A file that counts as large."""
    monkeypatch.setattr(_container, "LARGE_BYTES", MIB)
    layers().save(tmp_path / "m.tsr")
    return tmp_path / "m.tsr"


@pytest.mark.parametrize("size", [32 * MIB - 1, 32 * MIB])
def test_a_file_is_mapped_from_32_mib_on(tmp_path, size):
    g, path = layers(1), tmp_path / "m.tsr"
    probe = copy.deepcopy(g)
    probe.attach("rest", bytes(31 * MIB))
    g.attach("rest", bytes(31 * MIB + size - probe.build().file_size))
    g.save(path)
    model = tessera.load(path)
    assert model.file_size == size
    assert (resident(path) is not None) == (size == 32 * MIB)


def test_a_mapping_lives_as_long_as_anything_that_reads_it(path):
    model = Model.open(path)
    session, weights, want = model.session(), model.nodes[1], model.run(X)
    del model
    assert np.array_equal(session.run(X)[0], want[0])
    del session
    assert np.array_equal(X.astype(int) @ weights.value, want[0])
    del weights
    assert resident(path) is None


@pytest.mark.parametrize("attached", [False, True])
def test_packed_weights_are_given_back_to_the_file(path, attached):
    layers(attached=attached).save(path)
    model = tessera.load(path)
    assert same_outputs(model, layers().build(kernels="reference"))
    assert all(node.kernel.startswith("gemm") for node in model.explain())
    assert resident(path) < model.file_size // 8
    assert model.to_bytes() == path.read_bytes()


def test_a_mapped_model_is_saved_pickled_and_replaced(path):
    model, data = tessera.load(path, kernels="reference"), path.read_bytes()
    model.save(path)
    assert path.read_bytes() == data
    layers(5).save(path)
    path.unlink()
    twin = pickle.loads(pickle.dumps(model))
    assert (model.to_bytes(), twin.to_bytes(), twin.attachment("note")) == (data, data, b"text")
    assert same_outputs(model, twin)


def test_a_file_without_a_name_is_not_mapped_since_saving_writes_over_it(path):
    with open(path, "rb") as file:
        data, name = file.read(), f"/proc/self/fd/{file.fileno()}"
        path.unlink()
        tessera.load(name).save(name)
        assert Path(name).read_bytes() == data


def test_a_damaged_mapped_file_is_refused(path):
    with open(path, "r+b") as file:
        file.seek(MIB)
        file.write(b"damage")
    with pytest.raises(tessera.Refusal, match='hash_mismatch: section "constants"'):
        tessera.load(path)
    os.truncate(path, MIB)
    with pytest.raises(tessera.Refusal, match="truncated: the file has 1,048,576 of"):
        tessera.load(path)


def test_a_full_disk_is_named_and_leaves_the_old_file(path):
    data, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(tessera.Refusal, match="file_unwritable: /dev/full: No space left"):
        layers().save("/dev/full")
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))
    try:
        with pytest.raises(tessera.Refusal, match=r"file_unwritable: .*m\.tsr: File too large"):
            layers(5).save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (os.listdir(path.parent), path.read_bytes()) == (["m.tsr"], data)


@pytest.mark.parametrize(("attached", "version"), [(False, 1), (True, 2)])
def test_the_writer_agrees_with_the_oracle_and_the_loader(tmp_path, attached, version):
    g = layers(9, attached)
    built, data = g.build(), g.seal()
    g.save(tmp_path / "m.tsr")
    assert built.to_bytes() == (tmp_path / "m.tsr").read_bytes() == data
    names = ["graph", "names", "constants", *(f"attachment/{it}" for it in built.attachments)]
    sections = {name: _container.Container(data).section(name) for name in names}
    words = {"opset": f"tessera-ops/{version}", "lowering": "graph/1"}
    policy = oracle.policy_text("acc32", built.certificate.workspace, **words)
    assert data == oracle.seal(policy, sections, version=version)
    loaded = tessera.load(data, digest=built.digest)
    assert (loaded.nodes, loaded.lowering) == (built.nodes, built.lowering)


def test_a_file_past_the_limit_of_version_1_takes_version_2(monkeypatch):
    old = layers(attached=False).seal()
    for limit, version in (len(old), 1), (len(old) - 1, 2):
        monkeypatch.setattr(_container, "_MOST_BYTES_IN_VERSION_1", limit)
        data = layers(attached=False).seal()
        assert (data[8], _container.Container(data).policy("opset")) == (version, "tessera-ops/1")


def test_chunks_are_hashed_in_order_past_one_batch():
    """Memory that is only read costs none, so each chunk differs by its first byte or two."""
    start, count, policy = 384, 259, oracle.policy_text("p", 0)
    with mmap.mmap(-1, start + count * MIB, mmap.MAP_PRIVATE) as file, memoryview(file) as view:
        hashes = b""
        for chunk in range(count):
            view[start + chunk * MIB :][:2] = chunk.to_bytes(2)
            hashes += hashlib.sha256(view[start + chunk * MIB :][:MIB]).digest()
        manifest = oracle.manifest_text(policy, {}, version=2)
        manifest += f"section s {count * MIB} {hashlib.sha256(hashes).hexdigest()}\n".encode()
        head, size = bytearray(oracle.assemble(policy, manifest, {"s": b""}, 2)), len(view)
        head[16:24] = size.to_bytes(8, "little")
        view[:start] = head
        assert _container.Container(view).digest == hashlib.sha256(manifest).hexdigest()


def test_building_and_saving_keep_one_copy_of_the_weights(tmp_path):
    tracemalloc.start()
    try:
        g = layers(32)
        g.save(tmp_path / "m.tsr")
        model = g.build(kernels="reference")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 8 * MIB < peak < 9 * MIB
    address = int(ffi.cast("uintptr_t", lib.tsr_model_node(model._handle, 1).data))
    assert address == g._nodes[1].value.ctypes.data
    assert address % 64 == 0


def test_a_model_keeps_the_constants_that_it_was_built_with():
    g, weights = Graph(), np.ones((1024, 256), np.int8)
    g.output("y", g.matmul(g.input("x", X.shape, "int8"), weights))
    weights[:] = 2
    model, twin = g.build(kernels="reference"), pickle.loads(pickle.dumps(g))
    assert not g._nodes[1].value.flags.writeable
    del g
    assert (model.run(X)[0] == X.sum()).all()
    assert twin.seal() == model.to_bytes()


def test_large_constants_are_shared_only_if_every_byte_agrees():
    g, values = Graph(), np.zeros((3, 2**17), np.int8)
    values[1, 1], values[2, 2] = 1, 1
    first = [g.constant(row) for row in values]
    assert len(set(first)) == 3
    assert [g.constant(row) for row in values] == first
    assert g.constant(values[0].view(np.uint8)) not in first
