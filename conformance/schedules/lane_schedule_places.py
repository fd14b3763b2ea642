"""Tensor memory, regions within others, other blocks and limits: findings against the manual."""

from conformance._case import Case, Mismatch
from conformance._dice import Dice
from conformance.schedules.oracle import places
from tessera.schedule import Layout, Schedule

_WAYS = ("threads", "copy", "bulk", "bulk_store", "multicast", "shared_multicast", "late", "commit")
_GROUPS = {"paired": (True, True), "unpaired": (False, False), "mixed": (True, False)}


def _span(dice: Dice, length: int) -> list[int]:
    size = length >> dice.between(0, 2)
    return [size * dice.between(0, length // size - 1), size]


def tensor(dice: Dice) -> Case:
    m, pair = dice.choice([(32, False), (64, False), (128, False), (128, True), (256, True)])
    n = dice.choice([64, 128, 256])
    return {
        "kind": "tensor",
        "m": m,
        "n": n,
        "pair": pair,
        "blocks": dice.choice([2, 2, 2, 3]) if pair else 1,
        "dtype": dice.choice(["f16", "f32"]),
        "stages": dice.between(1, 5),
        "box": [_span(dice, m >> pair), _span(dice, n)],
        "warps": [it for it in range(4, 8) if dice.chance(0.75)] or [4],
    }


def guest(dice: Dice) -> Case:
    use = dice.choice(list(places.ALIGNMENTS))
    width = 32 if use == "swizzled" else 64  # bytes
    return {
        "kind": "guest",
        "use": use,
        "bytes": 32 * width,
        "room": 2304,
        "offset": dice.choice([0, 0, 8, 16, 32, 128, 256, 512]),
        "first": dice.choice([0, 32, 128] if use == "swizzled" else [0, 0, 2, 4, 16, 32]),
    }


def cluster(dice: Dice) -> Case:
    return {"kind": "cluster", "way": dice.choice([*_WAYS, *_GROUPS])}


def limits(dice: Dice) -> Case:
    amounts = [1, 1, places.MOST_COUNTED, places.MOST_COUNTED, places.MOST_COUNTED + 1]
    return {
        "kind": "limits",
        "count": dice.choice(amounts),
        "bytes": dice.choice(amounts),
        "syncing_roles": dice.choice([1, 15, 16]),
        "block_sync": dice.chance(0.5),
    }


def generate(dice: Dice, profile: str) -> Case:
    return dice.choice([tensor, tensor, guest, guest, cluster, limits])(dice)


def _tensor_schedule(case: Case) -> Schedule:
    s, (m, n, pair) = Schedule("tensor"), (case[it] for it in ("m", "n", "pair"))
    rank, done = s.cluster(case["blocks"]), s.barrier("done")
    operands = [s.region("a", (m >> pair, 16), "f16"), s.region("b", (16, n >> pair), "f16")]
    total = s.region("total", (m >> pair, n), case["dtype"], case["stages"], space="tensor")
    issuer, drain = s.role("issuer", [0], solo=True), s.role("drain", case["warps"])
    issuer.compute(writes=operands)
    issuer.fence()
    for r in (issuer, drain):
        r.sync("cluster")
    with issuer.when(rank == 0):
        issuer.compute(operands, [total], instruction=(m, n, 16), asynchronous=True, pair=pair)
        issuer.tensor_commit(done, blocks=range(1 + pair))
    with drain.when(rank <= int(pair)):
        drain.wait(done)
        start, size = case["box"][1]
        drain.store(total.part(*case["box"][0]).part(start, size, axis=1))
    return s


def _guest_schedule(case: Case) -> Schedule:
    s, use = Schedule("guest"), case["use"]
    pool, r = s.region("pool", (case["room"],), "u8"), s.role("r", [0])
    layout = Layout(swizzle=16) if use == "swizzled" else None
    dims = 32, case["bytes"] // 64
    tile = s.region("tile", dims, "f16", layout=layout, within=pool, offset=case["offset"])
    row, column = divmod(case["first"] // 2, dims[1])
    part = tile.part(row, 16).part(column, 16, axis=1)
    if use in ("bulk", "swizzled"):
        r.load(part, barrier=s.barrier("full"))
    else:
        r.load(part, asynchronous=use == "copy")
    if shape := {"mma": "m16n8k16", "wmma": "m16n16k16"}.get(use):
        r.sync()
        r.compute([part, part], instruction=shape)
    return s


def across_blocks(case: Case) -> Schedule:
    """Block 0 does something to block 1, or multicasts to 1 and 2. They wait if it signals."""
    s, way = Schedule("cluster"), case["way"]
    rank, full, r = s.cluster(4), s.barrier("full"), s.role("r", [0], solo=True)
    x, y = (s.region(it, (64,), "f16") for it in "xy")
    total = s.region("total", (128, 8), "f32", space="tensor")
    r.load(x)
    r.fence()
    r.sync("cluster")
    with r.when(rank == 0):
        if way in ("threads", "copy", "bulk"):
            r.load(y.on(1), asynchronous=way == "copy", barrier=full if way == "bulk" else None)
        elif way == "bulk_store":
            r.store(x.on(1), asynchronous=True)
        elif way.endswith("multicast"):
            r.load(y, source=None if way == "multicast" else x, barrier=full, blocks=[1, 2])
        elif way == "late":
            r.load(y, asynchronous=True)
        for pair in _GROUPS.get(way, [False] * (way == "commit")):
            r.compute([x], [total], asynchronous=True, pair=pair)
        if way in ("late", "commit", *_GROUPS):
            r.arrive(full, asynchronous=True, blocks=1)
    with r.when((rank == 1) | (rank == 1 + way.endswith("multicast"))):
        if way in ("bulk", "multicast", "shared_multicast"):
            r.arrive(full, bytes=y.nbytes)
        if way not in ("threads", "copy", "bulk_store"):
            r.wait(full)
    r.wait_async()
    r.sync("cluster")
    return s


def _limits_schedule(case: Case) -> Schedule:
    s = Schedule("limits")
    barrier = s.barrier("b", case["count"])
    for number in range(case["syncing_roles"]):
        r = s.role(f"r{number}", [2 * number, 2 * number + 1])
        r.sync("role")
        if case["block_sync"]:
            r.sync(name="all")
    r.expect(barrier, bytes=case["bytes"])
    return s


_KINDS = {
    "tensor": (_tensor_schedule, places.tensor_faults),
    "guest": (_guest_schedule, places.guest_faults),
    "cluster": (across_blocks, places.cluster_faults),
    "limits": (_limits_schedule, places.limit_faults),
}
_CODES = (
    *("instruction_issue", "tensor_memory_exceeded", "bad_cluster", "layout_out_of_bounds"),
    *("operand_alignment", "operand_space", "barrier_limit"),
)


def check(case: Case) -> set[str]:
    build, faults = _KINDS[case["kind"]]
    schedule, want = build(case), faults(case)
    report = schedule.verify("sm_100a")
    codes = {it.code for it in report.findings}
    if codes != want or report.verdict == "bounded":
        raise Mismatch(f"findings: got {report}, want {sorted(want)}")
    if case["kind"] == "tensor" and not want:
        columns = schedule.lower("sm_100a").tensor_columns
        if columns != places.columns_to_allocate(case):
            raise Mismatch(f"columns: got {columns}, want {places.columns_to_allocate(case)}")
    return {f"{case['kind']}:{report.verdict}", *(f"finding:{it}" for it in codes)}


def required() -> list[str]:
    verdicts = [f"{kind}:{verdict}" for kind in _KINDS for verdict in ("proved", "faulty")]
    return [*verdicts, *(f"finding:{code}" for code in _CODES)]
