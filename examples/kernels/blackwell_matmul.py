"""A persistent Gluon matmul for Blackwell, with two accumulators in tensor memory. One warp loads,
one drives the tensor core, and a warpgroup drains each finished accumulator.

tessera schedule verify examples/kernels/blackwell_matmul.py::matmul --target sm_100a \\
    --signature 'a=tensordesc<fp16[128, 64]>, b=tensordesc<fp16[64, 128]>' \\
    --signature 'c=tensordesc<fp16[128, 128]>' --arg tiles=1..4,steps=1..32
"""

from hopper_matmul import barriers, loader, tiles_for
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma


@gluon.jit
def multiplier(a_ring, b_ring, full, empty, totals, summed, drained, tiles, steps):
    STAGES: gl.constexpr = a_ring.shape[0]
    turn = 0
    for tile in range(tiles):
        slot = tile % 2
        mbarrier.wait(drained.index(slot), (tile // 2 + 1) & 1)
        for step in range(steps):
            stage = turn % STAGES
            mbarrier.wait(full.index(stage), (turn // STAGES) & 1)
            left, right = a_ring.index(stage), b_ring.index(stage)
            blackwell.tcgen05_mma(left, right, totals.index(slot), use_acc=step > 0)
            blackwell.tcgen05_commit(empty.index(stage))
            turn += 1
        blackwell.tcgen05_commit(summed.index(slot))


@gluon.jit
def drainer(c, totals, summed, drained, tiles):
    result = gl.allocate_shared_memory(c.dtype, c.block_type.shape, c.layout)
    row = gl.program_id(0) * result.shape[0]
    for tile in range(tiles):
        slot = tile % 2
        mbarrier.wait(summed.index(slot), (tile // 2) & 1)
        product = totals.index(slot).load()
        mbarrier.arrive(drained.index(slot))
        tma.store_wait(0)
        result.store(product.to(c.dtype))
        blackwell.fence_async_shared()
        tma.async_store(c, [row, tile * result.shape[1]], result)
    tma.store_wait(0)


@gluon.jit
def matmul(a, b, c, tiles, steps, STAGES: gl.constexpr = 4):
    a_ring = tiles_for(a, STAGES)
    b_ring = tiles_for(b, STAGES)
    M: gl.constexpr = c.block_type.shape[0]
    N: gl.constexpr = c.block_type.shape[1]
    layout: gl.constexpr = blackwell.TensorMemoryLayout([M, N], col_stride=1)
    totals = blackwell.allocate_tensor_memory(gl.float32, [2, M, N], layout)
    full = barriers(STAGES)
    empty = barriers(STAGES)
    summed = barriers(2)
    drained = barriers(2)
    gl.warp_specialize(
        [
            (drainer, (c, totals, summed, drained, tiles)),
            (loader, (a, b, a_ring, b_ring, full, empty, tiles, steps)),
            (multiplier, (a_ring, b_ring, full, empty, totals, summed, drained, tiles, steps)),
        ],
        [1, 1],
        [24, 24],
    )
