"""What the reader takes an operation's lowering to hold, against Triton's own lowering."""

import re

import pytest

from conformance.triton_kernels import mutants
from conformance.triton_kernels.sources import TRITON, defined
from tessera.schedule import compile_triton, from_triton
from tessera.schedule._triton import _passes
from tessera.schedule._triton._run import Run
from tests.triton_kernels.kernel_text import compiled

pytestmark = pytest.mark.triton

COLLECTIVES = f"""{TRITON}
@triton.jit
def kernel(p, q):
    at = tl.arange(0, 256)
    x = tl.load(p + at)
    tl.store(q + at, tl.cumsum(x, 0) + tl.gather(x, x & 255, 0) + tl.histogram(x, 256) + tl.sum(x))
    for sem in tl.static_range(4):
        tl.atomic_add(q + at, x, sem=("relaxed", "acquire", "release", "acq_rel")[sem])
    tl.store(q + at, x + tl.atomic_add(q, 1, sem="relaxed"))
    tl.atomic_poll(q, 1, sem="relaxed")
    tl.store(q + at, tl.make_tensor_descriptor(p, [256], [1], [256]).load([0]))
"""
CONVERSIONS = """
    @gluon.jit
    def kernel(p):
        own: gl.constexpr = gl.BlockedLayout([1, 32], [32, 1], [4, 1], [1, 0])
        rows = gl.arange(0, 128, gl.SliceLayout(1, own))
        columns = gl.arange(0, 32, gl.SliceLayout(0, own))
        at = p + rows[:, None] * 32 + columns[None, :]
        in_warps: gl.constexpr = gl.BlockedLayout([32, 1], [1, 32], [4, 1], [1, 0])
        gl.store(gl.convert_layout(at, in_warps), 0)
        gl.store(gl.convert_layout(at, ROWS), 1)
"""
WITH_BARRIER = """
    @gluon.jit
    def kernel(d):
        tile, bar = gl.allocate_shared_memory(d.dtype, [64, 64], d.layout), barrier()
        layout: gl.constexpr = blackwell.TensorMemoryLayout([64, 64], col_stride=1)
        total = blackwell.allocate_tensor_memory(gl.float32, [64, 64], layout)
        blackwell.tcgen05_mma(tile, tile, total, mbarriers=[bar])
"""


def example(name, **options):
    types = mutants.SIGNATURE | {it: "tensordesc<fp16[128, 16]>" for it in "ac" if options}
    with defined(mutants.text_of(name)) as names:
        return compile_triton(names["matmul"], mutants.TARGETS[name], types, **options)


def collectives():
    with defined(COLLECTIVES) as names:
        return compile_triton(names["kernel"], "sm_90a", {"p": "*i32", "q": "*i32"})


KERNELS = {
    "hopper": lambda: example("hopper_matmul"),
    "two warpgroups": lambda: example("hopper_matmul", num_warps=8),
    "blackwell": lambda: example("blackwell_matmul"),
    "collectives": collectives,
    "conversions": lambda: compiled(CONVERSIONS),
    "mma with a barrier": lambda: compiled(WITH_BARRIER, "sm_100a"),
}


def lines_that_sync(module, context, capability, ptx_version):
    from triton._C.libtriton import ir, nvidia, passes

    manager = ir.pass_manager(context)
    passes.ttgpuir.add_allocate_global_scratch_memory(manager)
    nvidia.passes.ttgpuir.add_to_llvmir(manager, capability, ptx_version)
    manager.run(module, "lowering")
    text = str(module)
    places = dict(re.findall(r'^(#loc\d*) = loc\("[^"]*snapshot":(\d+)', text, re.MULTILINE))
    return {int(places[it]) for it in re.findall(r"nvvm\.barrier.*loc\((#loc\d*)\)$", text, re.M)}


@pytest.mark.parametrize("name", KERNELS)
def test_an_operation_syncs_if_and_only_if_its_lowering_does(name, monkeypatch, tmp_path):
    """Each operation is placed at its own line of the IR, and lowered as well as read."""
    from triton._C.libtriton import ir

    insert, snapshot, want = _passes._insert_barriers, tmp_path / "snapshot", set()

    def insert_and_lower(module, context, *versions):
        insert(module, context, *versions)
        module.create_location_snapshot(str(snapshot))
        (tmp_path / "copy").write_text(str(module))
        copy = ir.parse_mlir_module(str(tmp_path / "copy"), context)
        want.update(lines_that_sync(copy, context, *versions))

    monkeypatch.setattr(_passes, "_insert_barriers", insert_and_lower)
    got = set()
    monkeypatch.setattr(Run, "sync", lambda _, op: got.add(op.where.line))
    kernel = KERNELS[name]()
    from_triton(kernel, {"tiles": 2, "steps": 2} if "%steps" in kernel.asm["ttgir"] else {})
    assert got == want
    assert want
