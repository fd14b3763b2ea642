"""A warp-specialised persistent matmul: bulk copies fill a ring with full and empty barriers.

tessera schedule verify examples/schedules/persistent_matmul.py --target sm_90
"""

from tessera.schedule import Layout, Schedule


def build(most_tiles: int = 3, most_steps: int = 6, stages: int = 4) -> Schedule:
    s = Schedule("persistent matmul")
    tiles, steps = s.trip("tiles", 0, most_tiles), s.trip("steps", 1, most_steps)
    a = s.region("a", (128, 64), "f16", stages, layout=Layout(swizzle=64), align=1024)
    b = s.region("b", (64, 128), "f16", stages, layout=Layout(swizzle=64), align=1024)
    c = s.region("c", (128, 128), "f16", align=128)
    total = s.region("total", (128, 128), "f32", space="register")
    full = s.barrier("full", count=1, stages=stages)
    empty = s.barrier("empty", count=1, stages=stages)

    producer = s.role("producer", warps=[0], solo=True)
    with producer as r, r.loop(tiles, "tile") as tile, r.loop(steps, "k") as k:
        turn = tile * steps + k  # the ring runs on from tile to tile
        r.wait(empty, stage=turn, parity=turn // stages ^ 1)  # the first lap passes at once
        r.arrive(full, stage=turn, bytes=a.nbytes + b.nbytes)
        r.load(a, stage=turn, barrier=full)
        r.load(b, stage=turn, barrier=full)

    with s.role("consumer", warps=range(4, 12)) as r, r.loop(tiles, "tile") as tile:
        r.compute(writes=[total])
        with r.loop(steps, "k") as k:
            turn = tile * steps + k
            r.wait(full, stage=turn, parity=turn // stages)
            r.compute(reads=[a, b], writes=[total], stage=turn, instruction="m16n8k16")
            r.fence()  # these were ordinary reads, and a bulk copy overwrites them
            r.arrive(empty, stage=turn)
        r.compute(reads=[total], writes=[c])
        r.fence()
        r.sync("role")
        r.store(c, asynchronous=True)
        r.wait_async()
        r.sync("role")
    return s
