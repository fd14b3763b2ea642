"""A Hopper matmul in which two blocks share B, and two warpgroups each own half the rows of a tile.

The result is staged in the memory of A's ring.

tessera schedule verify examples/schedules/multicast_matmul.py --target sm_90a
"""

from tessera.schedule import Layout, Schedule

BOTH = (0, 1)


def build(most_steps: int = 8, stages: int = 3) -> Schedule:
    s = Schedule("multicast matmul")
    rank, steps = s.cluster(2), s.trip("steps", 1, most_steps)
    a = s.region("a", (128, 64), "bf16", stages, layout=Layout(swizzle=64))
    b = s.region("b", (64, 128), "bf16", stages, layout=Layout(strides=(1, 64), swizzle=64))
    c = s.region("c", (128, 128), "bf16", within=a)
    total = s.region("total", (64, 128), "f32", space="register")
    full, empty = s.barrier("full", stages=stages), s.barrier("empty", count=4, stages=stages)
    finished = s.barrier("finished", count=2)

    with s.role("producer", [0], solo=True) as r:
        r.sync("cluster")
        with r.loop(steps, "k") as k:
            r.wait(empty, stage=k, parity=k // stages ^ 1)  # for the consumers of both blocks
            r.arrive(full, stage=k, bytes=a.nbytes + b.nbytes)
            r.load(a, stage=k, barrier=full)
            r.load(b.part(64 * rank, 64, axis=1), stage=k, barrier=full, blocks=BOTH)
        r.sync("cluster")

    for me in range(2):
        with s.role(f"consumer{me}", range(4 + 4 * me, 8 + 4 * me)) as r:
            r.sync("cluster")
            with r.loop(steps, "k") as k:
                r.wait(full, stage=k, parity=k // stages)
                rows = a.part(64 * me, 64)
                r.compute([rows, b], [total], k, instruction="m64n128k16", asynchronous=True)
                r.wait_async()
                r.arrive(empty, stage=k, blocks=BOTH)
            r.arrive(finished)
            r.wait(finished)  # the other warpgroup reads A no more
            r.compute(reads=[total], writes=[c.part(64 * me, 64)])
            r.fence()
            r.sync("role")
            r.store(c.part(64 * me, 64), asynchronous=True)
            r.wait_async()
            r.sync("cluster")
    return s
