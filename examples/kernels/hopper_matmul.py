"""A persistent Gluon matmul for Hopper. One warp loads, a warpgroup multiplies, a warp stores.

tessera schedule verify examples/kernels/hopper_matmul.py::matmul --target sm_90a \\
    --signature 'a=tensordesc<fp16[128, 64]>, b=tensordesc<fp16[64, 128]>' \\
    --signature 'c=tensordesc<fp16[128, 128]>' --arg tiles=1..4,steps=1..32

Each program makes `tiles` tiles of one row of C, each in `steps` steps along K.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


@gluon.jit
def barriers(STAGES: gl.constexpr):
    slots = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(slots.index(stage), count=1)
    return slots


@gluon.jit
def tiles_for(source, STAGES: gl.constexpr):
    block: gl.constexpr = source.block_type.shape
    return gl.allocate_shared_memory(source.dtype, [STAGES, block[0], block[1]], source.layout)


@gluon.jit
def loader(a, b, a_ring, b_ring, full, empty, tiles, steps):
    STAGES: gl.constexpr = a_ring.shape[0]
    row = gl.program_id(0) * a_ring.shape[1]
    for tile in range(tiles):
        for step in range(steps):
            turn = tile * steps + step
            stage, k = turn % STAGES, step * a_ring.shape[2]
            mbarrier.wait(empty.index(stage), (turn // STAGES + 1) & 1)
            mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
            tma.async_load(a, [row, k], full.index(stage), a_ring.index(stage))
            tma.async_load(b, [k, tile * b_ring.shape[2]], full.index(stage), b_ring.index(stage))


@gluon.jit
def multiplier(a_ring, b_ring, full, empty, results, written, sent, tiles, steps):
    STAGES: gl.constexpr = a_ring.shape[0]
    M: gl.constexpr = a_ring.shape[1]
    N: gl.constexpr = b_ring.shape[2]
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [gl.num_warps(), 1], [16, N, 16])
    stage, parity = 0, 0
    for tile in range(tiles):
        total = hopper.warpgroup_mma_init(gl.zeros([M, N], gl.float32, layout))
        for step in range(steps):
            mbarrier.wait(full.index(stage), parity)
            left, right = a_ring.index(stage), b_ring.index(stage)
            total = hopper.warpgroup_mma(left, right, total, is_async=True)
            # This step stays in flight, and the one before it gives its stage back.
            hopper.warpgroup_mma_wait(1, deps=[total])
            mbarrier.arrive(empty.index((stage + STAGES - 1) % STAGES), pred=step > 0)
            parity ^= stage == STAGES - 1
            stage = gl.where(stage == STAGES - 1, 0, stage + 1)
        product = hopper.warpgroup_mma_wait(0, deps=[total])
        mbarrier.arrive(empty.index((stage + STAGES - 1) % STAGES), pred=steps > 0)
        slot = tile % 2
        mbarrier.wait(sent.index(slot), (tile // 2 + 1) & 1)
        results.index(slot).store(product.to(gl.float16))
        hopper.fence_async_shared()
        mbarrier.arrive(written.index(slot))


@gluon.jit
def storer(c, results, written, sent, tiles):
    row = gl.program_id(0) * results.shape[1]
    for tile in range(tiles):
        slot = tile % 2
        mbarrier.wait(written.index(slot), (tile // 2) & 1)
        tma.async_store(c, [row, tile * results.shape[2]], results.index(slot))
        tma.store_wait(0)
        mbarrier.arrive(sent.index(slot))


@gluon.jit
def matmul(a, b, c, tiles, steps, STAGES: gl.constexpr = 3):
    a_ring = tiles_for(a, STAGES)
    b_ring = tiles_for(b, STAGES)
    results = tiles_for(c, 2)
    full = barriers(STAGES)
    empty = barriers(STAGES)
    written = barriers(2)
    sent = barriers(2)
    gl.warp_specialize(
        [
            (multiplier, (a_ring, b_ring, full, empty, results, written, sent, tiles, steps)),
            (loader, (a, b, a_ring, b_ring, full, empty, tiles, steps)),
            (storer, (c, results, written, sent, tiles)),
        ],
        [1, 1],
        [24, 24],
    )
