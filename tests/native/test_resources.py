"""Allocators, budgets and cancelling, through the C ABI."""

import numpy as np
import pytest

import tessera
from tessera._native import call, ffi, lib, options


class Heap:
    """A tsr_allocator that counts, and fails the request numbered `failing`."""

    def __init__(self, failing=None):
        self.failing, self.requests, self.live = failing, 0, {}
        self.functions = (
            ffi.callback("void *(void *, size_t, size_t)", self.allocate),
            ffi.callback("void (void *, void *)", self.release),
        )
        self.struct = ffi.new("tsr_allocator *", self.functions)

    def allocate(self, _, size, alignment):
        self.requests += 1
        if self.requests - 1 == self.failing:
            return ffi.NULL
        block = np.full(size + alignment, 0xA5, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % alignment
        self.live[address] = block
        return ffi.cast("void *", address)

    def release(self, _, block):
        del self.live[int(ffi.cast("uintptr_t", block))]


@pytest.fixture(scope="module")
def sealed():
    """A graph that reaches every planner rule, with tensors that need blocks of their own."""
    g, rng = tessera.ops.Graph(), np.random.default_rng(0)
    byte = {"clamp": (-128, 127), "dtype": "int8"}
    x = g.input("x", (1, 12, 12, 32), "int8")
    kept = g.state("kept", x.shape, "int8")
    for layer, shape, groups in (
        (g.conv, (32, 3, 3, 32), 1),
        (g.conv, (32, 3, 3, 1), 32),
        (g.conv_transpose, (32, 3, 3, 32), 1),
    ):
        sums = layer(x, rng.integers(-9, 9, shape, dtype=np.int8), padding=1, groups=groups)
        x = g.rescale(sums, 3, 8, **byte)
    g.update(kept, g.rescale(g.add(g.add(x, kept), rng.integers(0, 9, 32)), 1, 1, **byte))
    x = g.table(g.pool(x, "max", 2), rng.integers(-9, 9, 256, dtype=np.int8), -128)
    x = g.rescale(g.resize(g.resize(x, 20), 300, "bilinear"), 1, 17, **byte)
    x = g.gather(
        g.pad(g.transpose(x, (0, 2, 1, 3)), [(0, 0), (1, 1), (0, 0), (0, 0)]), np.arange(31), 3
    )
    g.output("y", g.table(g.reduce(x, "argmax", 1), rng.integers(0, 9, 2000, dtype=np.int8)))
    return g.seal()


def load(sealed, **fields):
    model = ffi.new("tsr_model **")
    call(lib.tsr_model_load, sealed, len(sealed), options("tsr_model_options", **fields), model)
    return model[0]


def open_session(model, **fields):
    session = ffi.new("tsr_session **")
    call(lib.tsr_session_create, model, options("tsr_session_options", **fields), session)
    return session[0]


def run(session, y):
    x = np.ones((1, 12, 12, 32), np.int8)
    buffers = [
        ffi.new("tsr_buffer *", (ffi.from_buffer(a), a.nbytes, lib.TSR_INT8)) for a in (x, y)
    ]
    call(lib.tsr_session_run, session, buffers[0], 1, buffers[1], 1)
    return y


def blank():
    return np.full((1, 1, 300, 31), -1, np.int8)


def use(sealed, heap, kernels):
    model, session = load(sealed, allocator=heap.struct, kernels=kernels), ffi.NULL
    try:
        session = open_session(model, threads=2)
    finally:
        lib.tsr_session_free(session)
        lib.tsr_model_free(model)


@pytest.mark.parametrize("name", tessera.kernel_sets())
def test_every_allocation_failure_is_survived_without_a_leak(sealed, name):
    counted, kernels = Heap(), ffi.new("char[]", name.encode())
    use(sealed, counted, kernels)
    assert counted.requests > 4
    assert counted.live == {}
    for failing in range(counted.requests):
        heap = Heap(failing)
        with pytest.raises(tessera.Refusal, match="out_of_memory"):
            use(sealed, heap, kernels)
        assert heap.live == {}


def test_a_run_allocates_nothing(sealed):
    heap = Heap()
    model = load(sealed, allocator=heap.struct)
    session = open_session(model, threads=2)
    before, y = heap.requests, run(session, blank())
    assert heap.requests == before
    np.testing.assert_array_equal(y, tessera.load(sealed).run(np.ones((12, 12, 32), np.int8))[0])
    lib.tsr_session_free(session)
    lib.tsr_model_free(model)


def test_a_budget_or_a_cancel_flag_stops_a_load(sealed):
    with pytest.raises(tessera.Refusal, match="budget_exhausted"):
        load(sealed, budget=1000)
    flag = ffi.new("int32_t *", 1)
    with pytest.raises(tessera.Refusal, match="cancelled"):
        load(sealed, cancel=flag)
    with pytest.raises(tessera.Refusal, match="limit_exceeded"):
        load(sealed, max_workspace=1000)


def test_a_stopped_run_leaves_its_outputs_alone(sealed):
    model, flag = load(sealed), ffi.new("int32_t *", 1)
    for code, fields in (("budget_exhausted", {"budget": 1000}), ("cancelled", {"cancel": flag})):
        session, y = open_session(model, **fields), blank()
        with pytest.raises(tessera.Refusal, match=code):
            run(session, y)
        assert (y == -1).all()
        lib.tsr_session_free(session)
    lib.tsr_model_free(model)


def test_options_of_an_older_or_newer_size_are_understood(sealed):
    model, size = ffi.new("tsr_model **"), ffi.sizeof("tsr_model_options")
    words = ffi.new("size_t[]", size // 8 + 1)
    for stated, unknown, status in ((8, 1, 0), (size + 8, 0, 0), (size + 8, 1, 1), (0, 0, 1)):
        words[0], words[size // 8] = stated, unknown
        given = ffi.cast("tsr_model_options *", words)
        assert lib.tsr_model_load(sealed, len(sealed), given, model, ffi.NULL) == status
        lib.tsr_model_free(model[0])
