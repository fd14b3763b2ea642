"""Allocation, budgets and cancelling, through the C ABI."""

import numpy as np
import pytest

from tessera import Refusal
from tessera._native import call, ffi, lib, options
from tests.strided import abi
from tests.strided.layouts import Placed, place


class Allocator:
    """Counts its calls, and fails the one numbered `failing`."""

    def __init__(self, failing=-1):
        self.calls, self.live = 0, {}

        @ffi.callback("void *(void *, size_t, size_t)")
        def allocate(_, size, alignment):
            self.calls += 1
            if self.calls - 1 == failing:
                return ffi.NULL
            block = np.empty(size + alignment, np.uint8)
            address = block.ctypes.data + -block.ctypes.data % alignment
            self.live[address] = block
            return ffi.cast("void *", address)

        @ffi.callback("void(void *, void *)")
        def release(_, block):
            del self.live[int(ffi.cast("uintptr_t", block))]

        self.functions = allocate, release
        self.c = ffi.new("tsr_allocator *", self.functions)


def transposed(n):
    rng = np.random.default_rng(n)
    return (place(rng, (n, n), "i4", order, plain=True) for order in ((0, 1), (1, 0)))


def own_transpose(view):
    return Placed(view.memory, view.offset, view.shape, view.strides[::-1], view.dtype)


def prepare(dst, src, update, allocator, threads=2):
    views, plan = (abi.View(dst), abi.View(src)), ffi.new("tsr_strided_plan **")
    given = options("tsr_strided_options", allocator=allocator.c, threads=threads)
    call(lib.tsr_strided_prepare, views[0].c, views[1].c, update, given, plan)
    return plan[0]


def execute(plan, dst, src):
    views = abi.View(dst), abi.View(src)
    call(lib.tsr_strided_run, plan, views[0].c, views[1].c, abi.REPORT)
    return abi.last_run()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("update", [ffi.NULL, [{"dtype": lib.TSR_INT32}]])
def test_a_plan_allocates_only_when_its_operands_overlap(update, threads):
    dst, src = transposed(512)
    allocator = Allocator()
    plan = prepare(dst, src, update, allocator, threads)
    prepared = allocator.calls
    run = execute(plan, dst, src)
    assert (run.route, run.threads, allocator.calls) == ("tiled", threads, prepared)
    assert execute(plan, dst, own_transpose(dst)).buffered and allocator.calls == prepared + 1
    lib.tsr_strided_plan_free(plan)
    assert not allocator.live


@pytest.mark.parametrize(("n", "route"), [(60, "fits"), (600, "streams")])
def test_a_layout_is_left_whole_without_allocating(n, route):
    dst, src = transposed(n)
    allocator = Allocator()
    src = src if route == "fits" else own_transpose(src)
    abi.run(lib.tsr_strided_copy, dst, src, allocator=allocator.c, threads=2)
    assert (abi.last_run().route, allocator.calls) == (route, 0)


def planned(dst, src, allocator):
    plan = prepare(dst, src, ffi.NULL, allocator)
    try:
        execute(plan, dst, src)
    finally:
        lib.tsr_strided_plan_free(plan)


def plan_free(dst, src, allocator):
    abi.run(lib.tsr_strided_copy, dst, src, allocator=allocator.c, threads=2)


def joined(dst, src, allocator):
    abi.run(lib.tsr_strided_concatenate, dst, src, 1, 0, allocator=allocator.c, threads=2)


@pytest.mark.parametrize("entry", [planned, plan_free, joined])
def test_every_allocation_may_fail_without_a_leak_or_a_half_written_result(entry):
    dst, _ = transposed(400)
    src, refused, counter = own_transpose(dst), 0, Allocator()
    entry(dst, src, counter)
    for failing in range(counter.calls):
        allocator, before, expected = Allocator(failing), dst.memory.copy(), dst.after(src.read())
        try:
            entry(dst, src, allocator)
        except Refusal as refusal:
            assert refusal.code == "out_of_memory"
            expected, refused = before, refused + 1
        assert np.array_equal(dst.memory, expected) and not allocator.live
    assert refused


def test_the_cancel_flag_stops_a_call_part_of_the_way():
    dst, src = transposed(600)
    flag = ffi.new("int32_t *")

    @ffi.callback("tsr_map_function")
    def raise_flag(*_):
        flag[0] = 1

    with pytest.raises(Refusal, match="cancelled"):
        abi.run(lib.tsr_strided_map, dst, src, raise_flag, ffi.NULL, cancel=flag, threads=1)
    assert 0 < abi.last_run().elements < 600 * 600 / 2


def test_a_call_past_its_budget_is_refused():
    dst, src = transposed(10)
    abi.run(lib.tsr_strided_copy, dst, src, budget=100)
    with pytest.raises(Refusal, match="budget_exhausted"):
        abi.run(lib.tsr_strided_copy, dst, src, budget=99)
