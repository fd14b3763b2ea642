"""Attention in which two consumers share the keys and values, and take turns at one scratch tile.

tessera schedule verify examples/schedules/ping_pong_attention.py --target sm_90
"""

from tessera.schedule import Schedule

MMA = "m16n8k16"


def build(most_blocks: int = 8, stages: int = 2) -> Schedule:
    s = Schedule("ping-pong attention")
    blocks = s.trip("blocks", 1, most_blocks)
    keys = s.region("keys", (128, 64), "bf16", stages, align=128)
    values = s.region("values", (64, 128), "bf16", stages, align=128)
    weights = s.region("weights", (64, 64), "bf16")
    queries = s.region("queries", (64, 128), "bf16", space="register")
    scores = s.region("scores", (64, 64), "f32", space="register")
    out = s.region("out", (64, 128), "f32", space="register")
    full = s.barrier("full", count=1, stages=stages)
    empty = s.barrier("empty", count=2, stages=stages)
    turn = s.barrier("turn", count=1, stages=2)  # a slot for each consumer

    with s.role("producer", warps=[0], solo=True) as r, r.loop(blocks, "j") as j:
        with r.when(j >= stages):
            r.wait(empty, stage=j)
        r.arrive(full, stage=j, bytes=keys.nbytes + values.nbytes)
        r.load(keys, stage=j, barrier=full)
        r.load(values, stage=j, barrier=full)

    for me, name in enumerate(("ping", "pong")):
        with s.role(name, warps=range(4 + 4 * me, 8 + 4 * me)) as r:
            r.load(queries)
            with r.loop(blocks, "j") as j:
                r.wait(full, stage=j)
                r.compute(reads=[queries, keys], writes=[scores], stage=j, instruction=MMA)
                with r.when(j + me > 0):  # ping goes first
                    r.wait(turn, stage=me)
                r.compute(reads=[scores], writes=[weights])
                r.sync("role")
                r.compute(reads=[weights, values], writes=[out], stage=j, instruction=MMA)
                r.arrive(turn, stage=1 - me)
                r.fence()  # these were ordinary reads, and a bulk copy overwrites them
                r.arrive(empty, stage=j)
            r.store(out)
    return s
