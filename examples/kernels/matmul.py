"""A plain Triton matmul. The compiler pipelines its loop, in another way for each target.

tessera schedule verify examples/kernels/matmul.py::matmul --target sm_80 \\
    --signature 'a=*fp16, b=*fp16, c=*fp16, M=i32, N=i32:16' --arg K=16..4096:16
"""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, M, N, K, TILE: tl.constexpr = 128, STEP: tl.constexpr = 32):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, K, STEP):
        k = first + tl.arange(0, STEP)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total.to(tl.float16), (rows < M) & (columns < N))
