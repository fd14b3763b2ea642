"""A matmul whose asynchronous copies run ahead by all stages but one, with one sync a step.

tessera schedule verify examples/schedules/async_pipeline.py --target sm_80
"""

from tessera.schedule import Index, Layout, Schedule


def build(most_steps: int = 12, stages: int = 3) -> Schedule:
    s = Schedule("async-copy pipeline")
    steps = s.trip("steps", 0, most_steps)
    a = s.region("a", (128, 64), "f16", stages, layout=Layout(swizzle=64))
    b = s.region("b", (64, 128), "f16", stages, layout=Layout(swizzle=64))
    total = s.region("total", (128, 128), "f32", space="register")
    r = s.role("all", warps=range(8))

    def fetch(step: Index) -> None:
        with r.when(step < steps):
            r.load(a, stage=step, asynchronous=True)
            r.load(b, stage=step, asynchronous=True)
        r.commit()  # also when empty, so that the count of groups stays in step

    r.compute(writes=[total])
    with r.loop(stages - 1, "ahead") as ahead:
        fetch(ahead)
    with r.loop(steps, "k") as k:
        r.wait_async(pending=stages - 2)
        r.sync()
        fetch(k + (stages - 1))
        r.compute(reads=[a, b], writes=[total], stage=k, instruction="m16n8k16")
    r.store(total)
    return s
