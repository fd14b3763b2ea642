"""A tiled matmul: one sync after the loads, and one before the next loads overwrite them.

tessera schedule verify examples/schedules/tiled_matmul.py --target sm_80
"""

from tessera.schedule import Layout, Schedule


def build(most_steps: int = 8) -> Schedule:
    s = Schedule("tiled matmul")
    steps = s.trip("steps", 0, most_steps)
    a = s.region("a", (128, 64), "f16", layout=Layout(padding=8))
    b = s.region("b", (64, 128), "f16", layout=Layout(padding=8))
    total = s.region("total", (128, 128), "f32", space="register")

    with s.role("all", warps=range(8)) as r:
        r.compute(writes=[total])
        with r.loop(steps, "k"):
            r.load(a)
            r.load(b)
            r.sync()
            r.compute(reads=[a, b], writes=[total], instruction="m16n8k16")
            r.sync()
        r.store(total)
    return s
