"""A persistent matmul on a pair of Blackwell blocks, with two accumulators in tensor memory.

tessera schedule verify examples/schedules/blackwell_matmul.py --target sm_100a
"""

from tessera.schedule import Layout, Schedule

PAIR = (0, 1)


def build(most_tiles: int = 3, most_steps: int = 5, stages: int = 4) -> Schedule:
    s = Schedule("Blackwell matmul")
    rank = s.cluster(2)
    tiles, steps = s.trip("tiles", 0, most_tiles), s.trip("steps", 1, most_steps)
    # Each block holds half the rows of A, half the columns of B and half the rows of the result.
    a = s.region("a", (128, 64), "f16", stages, layout=Layout(swizzle=64))
    b = s.region("b", (64, 128), "f16", stages, layout=Layout(strides=(1, 64), swizzle=64))
    total = s.region("total", (128, 256), "f32", 2, space="tensor")
    values = s.region("values", (128, 256), "f32", space="register")
    full, empty = s.barrier("full", stages=stages), s.barrier("empty", stages=stages)
    summed, drained = s.barrier("summed", stages=2), s.barrier("drained", count=2, stages=2)
    loader, issuer = s.role("loader", [0], solo=True), s.role("issuer", [1], solo=True)
    drain = s.role("drain", range(4, 8))
    for r in (loader, issuer, drain):
        r.sync("cluster")  # the other block has started, and has made its barriers

    with loader as r, r.loop(tiles, "tile") as tile, r.loop(steps, "k") as k:
        turn = tile * steps + k
        r.wait(empty, stage=turn, parity=turn // stages ^ 1)
        with r.when(rank == 0):  # both blocks' bytes count on the even block's barrier
            r.arrive(full, stage=turn, bytes=2 * (a.nbytes + b.nbytes))
        r.load(a, stage=turn, barrier=full, pair=True)
        r.load(b, stage=turn, barrier=full, pair=True)

    with issuer as r, r.when(rank == 0), r.loop(tiles, "tile") as tile:
        r.wait(drained, stage=tile, parity=tile // 2 ^ 1)
        r.tensor_fence("after")
        with r.loop(steps, "k") as k:
            turn = tile * steps + k
            r.wait(full, stage=turn, parity=turn // stages)
            r.compute(
                [a, b],
                [total.at(tile)],
                turn,
                instruction="m256n256k16",
                asynchronous=True,
                pair=True,
            )
            r.tensor_commit(empty, stage=turn, blocks=PAIR)
        r.tensor_commit(summed, stage=tile, blocks=PAIR)

    with drain as r, r.loop(tiles, "tile") as tile:
        r.wait(summed, stage=tile, parity=tile // 2)
        r.tensor_fence("after")
        r.load(values, source=total.at(tile), asynchronous=True)
        r.wait_async(queue="tensor_load")
        r.tensor_fence("before")
        r.arrive(drained, stage=tile, blocks=0)
        r.store(values)

    for r in (loader, issuer, drain):
        r.sync("cluster")  # neither block exits while the other can still signal it
    return s
