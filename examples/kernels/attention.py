"""Causal attention for one head. Each program reads more keys than the one before it.

tessera schedule verify examples/kernels/attention.py::attention --target sm_90a \\
    --signature 'q=*fp16, k=*fp16, v=*fp16, out=*fp16, scale=fp32' \\
    --arg length=1..2048 --grid '(length + 127) // 128'
"""

import triton
import triton.language as tl


@triton.jit
def attention(
    q,
    k,
    v,
    out,
    scale,
    length,
    WIDTH: tl.constexpr = 64,
    QUERIES: tl.constexpr = 128,
    KEYS: tl.constexpr = 64,
):
    start = tl.program_id(0) * QUERIES
    rows, along = start + tl.arange(0, QUERIES)[:, None], tl.arange(0, WIDTH)[None, :]
    queries = tl.load(q + rows * WIDTH + along, rows < length, other=0.0)
    peak = tl.full((QUERIES,), float("-inf"), tl.float32)
    mass = tl.zeros((QUERIES,), tl.float32)
    mixed = tl.zeros((QUERIES, WIDTH), tl.float32)
    for first in range(0, tl.minimum(start + QUERIES, length), KEYS):
        places = first + tl.arange(0, KEYS)
        offsets, inside = places[:, None] * WIDTH + along, places[:, None] < length
        keys = tl.load(k + offsets, inside, other=0.0)
        scores = tl.dot(queries, keys.T) * scale
        scores = tl.where(places[None, :] <= rows, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        values = tl.load(v + offsets, inside, other=0.0)
        mixed = tl.dot(weights.to(tl.float16), values, mixed * fade[:, None])
        mass, peak = mass * fade + tl.sum(weights, 1), higher
    tl.store(out + rows * WIDTH + along, (mixed / mass[:, None]).to(tl.float16), rows < length)
