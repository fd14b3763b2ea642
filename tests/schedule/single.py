"""Schedules of one matrix instruction or one copy, whose synchronisation is right."""

from tessera.schedule import Layout, Schedule


def matrix(
    shape,
    dtype="f16",
    other=None,
    total=None,
    *,
    a="shared",
    b="shared",
    into="register",
    k_major=True,
    layout=None,
    warps=range(4),
    solo=False,
    asynchronous=None,
    fenced=True,
):
    """`a`, `b` and `into` are spaces. `layout` is A's, and `k_major` says how B lies."""
    s = Schedule("matrix")
    total = total or {"f64": "f64", "i8": "i32", "u8": "i32"}.get(dtype, "f32")
    dense_columns = Layout(strides=(1, 32)) if k_major else None
    operands = [
        s.region("a", (128, 32), dtype, space=a, layout=layout),
        s.region("b", (32, 96), other or dtype, space=b, layout=dense_columns),
    ]
    filler, r = s.role("filler", range(8, 12)), s.role("r", warps, solo=solo)
    for it in operands:
        (r if it.space == "register" else filler).load(it)
    if fenced:
        filler.fence()
    filler.arrive(s.barrier("filled"))
    r.wait("filled")
    if asynchronous is None:
        asynchronous = shape.startswith(("m64", "m128"))
    accumulator = s.region("total", (128, 96), total, space=into)
    r.compute(operands, [accumulator], instruction=shape, asynchronous=asynchronous)
    return s


def copy(size, source="global", blocks=None, *, bulk=True, bytes=None, layout=None):
    """Of `size` bytes, or with a tuple of a tile of bytes."""
    s, dims = Schedule("copy"), size if isinstance(size, tuple) else (size,)
    s.cluster(2 if blocks else 1)
    s.region("flags", (3,), "u8")
    tile, far = (
        s.region("tile", dims, "u8", 2, layout=layout),
        s.region("far", dims, "u8", space=source),
    )
    r = s.role("r", [0], solo=True)
    if source != "global":
        r.load(far)
        r.fence()
    r.sync("cluster")
    with r.when("rank == 0"):
        barrier = s.barrier("full") if bulk else None
        r.load(tile, source=far, asynchronous=True, barrier=barrier, bytes=bytes, blocks=blocks)
    if blocks:
        with r.when("rank == 1"):
            r.arrive("full", bytes=tile.nbytes)
            r.wait("full")
    r.sync("cluster")
    return s
