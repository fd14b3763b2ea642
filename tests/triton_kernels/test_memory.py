"""Views of shared and tensor memory, their reuse, and the lives of barriers."""

import pytest

from tessera.schedule import from_triton
from tests.triton_kernels.kernel_text import codes, compiled, line_of, report

pytestmark = pytest.mark.triton

TWO_WRITERS = """
    @gluon.jit
    def kernel(d):
        t = gl.allocate_shared_memory(gl.float16, [2, 64, 128], {layout})
        gl.warp_specialize([(fill, ({one},)), (fill, ({other},))], [4], [64])
"""
FLAT = ".reinterpret(gl.float16, [4, 32, 128], PLAIN)"
PADDED = "gl.PaddedSharedLayout.with_identity_for([[128, 8]], [64, 128], [1, 0])"


@pytest.mark.parametrize(
    ("layout", "one", "other", "meet"),
    [
        ("d.layout", "t.index(0)", "t.index(1)", False),
        ("d.layout", "t.index(1).slice(0, 32)", "t.index(1).slice(32, 32)", False),
        ("d.layout", "t.index(1).slice(0, 32)", "t.index(1).slice(64, 64, dim=1)", True),
        ("d.layout", "t.index(0).slice(0, 32, 1)", "t.index(0).slice(32, 32, 1)", False),
        (
            "d.layout",
            "t.index(0).slice(0, 32)",
            "t.index(0).permute([1, 0]).slice(32, 32, 1)",
            False,
        ),
        ("d.layout", "t.index(0).slice(0, 32)", "t.index(0).permute([1, 0]).slice(32, 32)", True),
        # A swizzled tile lies in columns of 64, so its right half is its second 8 KiB.
        ("d.layout", "t.index(0).slice(64, 64, 1)", f"t{FLAT}.index(0)", False),
        ("d.layout", "t.index(0).slice(64, 64, 1)", f"t{FLAT}.index(1)", True),
        ("PLAIN", "t.index(0).slice(64, 64, 1)", f"t{FLAT}.index(0)", True),
        ("PLAIN", "t.slice(1, 1).index(0)", "t.index(0)", False),
        ("PLAIN", "t.slice(1, 1).index(0)", "t.index(1)", True),
        (PADDED, "t.index(0).slice(32, 32)", "t.index(1)", False),
    ],
)
def test_views_race_only_where_their_bytes_meet(layout, one, other, meet):
    found = report(TWO_WRITERS.format(layout=layout, one=one, other=other))
    assert codes(found) == ({"unordered_writes"} if meet else set())
    assert found.complete


@pytest.mark.parametrize(("start", "meet"), [(32, False), (0, True)])
def test_columns_of_tensor_memory_race_only_where_they_meet(start, meet):
    text = f"""
        @gluon.jit
        def clear(t):
            t.store(gl.zeros(t.shape, t.dtype, t.get_reg_layout()))

        @gluon.jit
        def kernel(p):
            layout: gl.constexpr = blackwell.TensorMemoryLayout([128, 64], col_stride=1)
            t = blackwell.allocate_tensor_memory(gl.float32, [128, 64], layout)
            one, other = t.slice(16, 16), t.slice({start}, 32)
            gl.warp_specialize([(clear, (one,)), (clear, (other,))], [4], [64])
    """
    assert codes(report(text, target="sm_100a")) == ({"unordered_writes"} if meet else set())


@pytest.mark.parametrize("waits", [True, False])
def test_memory_that_the_compiler_reuses_must_be_done_with(waits):
    text = f"""
        @gluon.jit
        def kernel(p, d):
            first = gl.allocate_shared_memory(d.dtype, [64, 64], d.layout)
            fill(first)
            tma.async_store(d, [0, 0], first)
            {"tma.store_wait(0)" if waits else ""}
            second = gl.allocate_shared_memory(gl.int32, [32, 32], PLAIN)
            fill(second)
            use(p, second)
            tma.store_wait(0)
    """
    found = report(text).findings
    assert [it.code for it in found] == ([] if waits else ["missing_barrier"])
    for it in found:
        assert "the memory that first and second share" in it.message
        assert it.where.path == f"via line {line_of(text, 'fill(second)')}"


@pytest.mark.parametrize(("pending", "want"), [(1, set()), (2, {"missing_barrier"})])
def test_a_copy_is_complete_only_after_its_group(pending, want):
    text = f"""
        @gluon.jit
        def kernel(p, q):
            ring = gl.allocate_shared_memory(gl.int32, [2, 32, 32], PLAIN)
            source = q + gl.zeros([32, 32], gl.int32, ROWS)
            for stage in gl.static_range(2):
                ampere.async_copy.async_load(ring.index(stage), source)
                ampere.async_copy.commit_group()
            ampere.async_copy.wait_group({pending})
            use(p, ring.index(0))
    """
    assert codes(report(text, target="sm_80")) == want


@pytest.mark.parametrize(
    ("count", "signal", "want"),
    [
        (128, "ampere.async_copy.mbarrier_arrive(bar, False)", "proved"),
        (1, "ampere.async_copy.mbarrier_arrive(bar); mbarrier.arrive(bar)", "proved"),
        (1, "mbarrier.arrive(bar)", "faulty"),
        (2, "ampere.async_copy.wait_all(); mbarrier.arrive(bar, count=2)", "proved"),
        (3, "ampere.async_copy.wait_all(); mbarrier.arrive(bar, count=2)", "faulty"),
    ],
)
def test_a_copy_can_signal_a_barrier(count, signal, want):
    signal = signal.replace("wait_all()", "commit_group(); ampere.async_copy.wait_group(0)")
    text = f"""
        @gluon.jit
        def kernel(p, q):
            tile, bar = gl.allocate_shared_memory(gl.int32, [32, 32], PLAIN), barrier({count})
            ampere.async_copy.async_load(tile, q + gl.zeros([32, 32], gl.int32, ROWS))
            {signal}
            mbarrier.wait(bar, 0)
            use(p, tile)
    """
    assert report(text).verdict == want


LIVES = """
    @gluon.jit
    def kernel(d, n):
        ring = gl.allocate_shared_memory(d.dtype, [4, 64, 64], d.layout)
        bars = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
        for k in range(n):
            mbarrier.init(bars.index(0), count=1)
            mbarrier.expect(bars.index(0), d.block_type.nbytes)
            tma.async_load(d, [0, 0], bars.index(0), ring.index(k))
            {wait}
            mbarrier.invalidate(bars.index(0))
            {after}
"""
INIT = "mbarrier.init(bars.index(0), count=1)"
WAIT = "mbarrier.wait(bars.index(0), 0)"


@pytest.mark.parametrize(
    ("wait", "after", "turns", "want"),
    [
        (WAIT, "", 4, set()),
        (WAIT, "", 5, {"stage_out_of_range"}),
        ("", "", 2, {"barrier_in_use"}),
        (WAIT, f"{INIT}; mbarrier.invalidate(bars.index(0))", 2, set()),
        (WAIT, INIT, 2, {"barrier_in_use"}),
        (WAIT, "mbarrier.invalidate(bars.index(1))", 1, {"uninitialised_barrier"}),
        (WAIT, WAIT, 1, {"uninitialised_barrier"}),
        (WAIT.replace("index(0)", "index(1)"), "", 1, {"uninitialised_barrier"}),
    ],
)
def test_a_barrier_lives_from_its_init_to_its_inval(wait, after, turns, want):
    assert codes(report(LIVES.format(wait=wait, after=after), {"n": turns})) == want


def test_a_waived_fault_that_ends_a_launch_leaves_no_proof():
    text = LIVES.format(wait=WAIT, after="")
    schedule = from_triton(compiled(text), {"n": range(6)})
    assert schedule.verify("sm_90a", waive="stage_out_of_range").verdict == "bounded"


def test_partitions_may_follow_each_other_on_the_same_warps():
    text = """
        @gluon.jit
        def kernel(p, n):
            t = gl.allocate_shared_memory(gl.int32, [2, 32, 32], PLAIN)
            fill(t.index(0))
            for _ in range(n):
                gl.warp_specialize([(use, (p, t.index(0))), (fill, (t.index(1),))], [4], [64])
                gl.warp_specialize([(fill, (t.index(0),)), (use, (p, t.index(1)))], [4], [64])
    """
    assert report(text, {"n": range(5)}).verdict == "proved"
