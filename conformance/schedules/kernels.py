"""Small kernels that are nearly always right as drawn, one family for each part of the hardware.

Each role is a list of actions, which the lane then disturbs.
"""

from collections.abc import Callable
from typing import Any

from conformance._case import Case
from conformance._dice import Dice

Action = dict[str, Any]
TILE_BYTES = 128


def do(kind: str, **fields: Any) -> Action:
    return {"do": kind, **fields}


def _tile(name: str, **fields: Any) -> dict[str, Any]:
    return {"name": name, "dims": [8, 8], "dtype": "f16", **fields}


def _accumulator(name: str, **fields: Any) -> dict[str, Any]:
    return {"name": name, "dims": [128, 2], "dtype": "f32", "space": "tensor", **fields}


def _part(region: str, start: int | str, size: int, axis: int = 0) -> dict[str, Any]:
    return {"region": region, "parts": [{"start": start, "size": size, "axis": axis}]}


def _role(number: int, actions: list[Action], solo: bool = False, warps: int = 4) -> dict[str, Any]:
    own = list(range(8 * number, 8 * number + warps))
    return {"name": f"r{number}", "warps": own, "solo": solo, "actions": actions}


def _kernel(regions: list[Any], roles: list[Any], blocks: int = 1, **counts: int) -> Case:
    barriers = [{"name": name, "count": count} for name, count in counts.items()]
    cluster = {"cluster": {"blocks": blocks}} if blocks > 1 else {}
    return {"name": "drawn", **cluster, "regions": regions, "barriers": barriers, "roles": roles}


def _twice(*actions: Action) -> Action:
    return do("loop", name="k", count=2, actions=list(actions))


def _arrive(barrier: str, **fields: Any) -> Action:
    return do("arrive", barrier=barrier, **fields)


def _wait(barrier: str, **fields: Any) -> Action:
    return do("wait", barrier=barrier, **fields)


def through_global(dice: Dice) -> Case:
    """Threads use global memory, and a bulk copy then reads or overwrites it."""
    fence = dice.choice([do("fence"), do("fence", space="global")])
    first = [do("compute", writes=["g"])]
    second = [_arrive("full", bytes=TILE_BYTES), do("load", region="x", source="g", barrier="full")]
    second += [_wait("full"), do("compute", reads=["x"])]
    if dice.chance(0.5):
        copy = do("load", region="x", source="g")
        first = dice.choice([[copy], [copy | {"asynchronous": True}, do("wait_async")]])
        fence, second = do("fence"), [do("store", region="x", to="g", asynchronous=True)]
    early = dice.chance(0.5)
    roles = [
        [*first, *[fence] * early, _arrive("go")],
        [_wait("go"), *[fence] * (not early), *second],
    ]
    made = [_role(at, it, dice.chance(0.3)) for at, it in enumerate(roles)]
    return _kernel([_tile("x"), _tile("g", space="global")], made, go=1, full=1)


def split_tile(dice: Dice) -> Case:
    """Two roles each write a half of a tile, meet at a named sync, and read across both."""
    axis, sync = dice.between(0, 1), do("sync", name="written")
    regions = [_tile("x")]
    if dice.chance(0.5):
        regions = [
            _tile("pool", stages=2),
            _tile("x", within="pool", offset=64),
            _tile("y", within="pool"),
        ]
    roles = [
        [
            do("compute", writes=[_part("x", 4 * me, 4, axis)]),
            sync,
            do("compute", reads=[_part("x", dice.between(0, 4), 4, dice.between(0, 1))]),
        ]
        for me in range(2)
    ]
    if len(regions) > 1:  # its upper half is the lower half of x
        roles[0].insert(0, do("compute", writes=[_part("y", 0, 4)]))
    return _kernel(regions, [_role(at, it, dice.chance(0.3)) for at, it in enumerate(roles)])


def reused_memory(dice: Dice) -> Case:
    """A result is staged in the memory of an operand that is no longer needed."""
    regions = [_tile("pool", stages=2), _tile("x", within="pool")]
    regions.append(_tile("y", within="pool", offset=dice.choice([0, 0, TILE_BYTES])))
    sync, store = do("sync", scope="role"), do("store", region="y", asynchronous=True)
    body = [_arrive("full", bytes=TILE_BYTES), do("load", region="x", barrier="full")]
    body += [_wait("full"), do("compute", reads=["x"]), sync, do("compute", writes=["y"])]
    body += [do("fence"), sync, store, do("wait_async")]
    if dice.chance(0.3):  # right only if the two do not overlap
        body += [sync, do("compute", reads=["x"]), do("fence"), sync]
    return _kernel(regions, [_role(0, [_twice(*body)], dice.chance(0.3))], full=1)


def warpgroup_ring(dice: Dice) -> Case:
    """One thread of a warpgroup frees the operands of its wgmma, as CUTLASS does."""
    regions = [_tile("x"), _tile("a", dims=[64, 16]), _tile("b", dims=[16, 8])]
    fill = [_wait("free", parity="k ^ 1"), _arrive("full", bytes=18 * TILE_BYTES)]
    fill += [do("load", region=it, barrier="full") for it in "ab"]
    multiply = do("compute", reads=["a", "b"], instruction="m64n8k16", asynchronous=True)
    use = [_wait("full"), multiply, do("wait_async"), _arrive("free", elected=True)]
    roles = [
        _role(0, [_twice(*fill)], True),
        _role(1, [_twice(*use)], warps=dice.choice([4, 4, 8])),
    ]
    return _kernel(regions, roles, full=1, free=1)


def _tensor_fences(dice: Dice) -> tuple[list[Action], list[Action]]:
    if dice.chance(0.3):
        return [], []
    return [do("tensor_fence", side="before")], [do("tensor_fence", side="after")]


def _drain(dice: Dice, region: str) -> list[Action]:
    late = do("store", region=region, asynchronous=True)
    awaited = [late, do("wait_async", queue="tensor_load")]
    return dice.choice([[do("compute", reads=[region])], awaited])


_MULTIPLY = do("compute", reads=["x"], writes=["t"], asynchronous=True)


def tensor_matmul(dice: Dice) -> Case:
    """One thread issues matmuls into tensor memory, and a warpgroup drains it."""
    before, after = _tensor_fences(dice)
    solo = dice.chance(0.7)
    commit = dice.choice([do("tensor_commit", barrier="done"), _arrive("done", asynchronous=True)])
    start = [do("load", region="x"), do("fence"), *[do("sync", scope="role")] * (not solo)]
    issue = _twice(_wait("free", parity="k ^ 1"), *after, _MULTIPLY, _MULTIPLY, commit)
    drain = _twice(_wait("done"), *after, *_drain(dice, "t"), *before, _arrive("free"))
    roles = [_role(0, [*start, issue], solo, warps=1), _role(1, [drain], warps=dice.choice([4, 8]))]
    return _kernel([_accumulator("t"), _tile("x")], roles, done=1, free=1)


def tensor_attention(dice: Dice) -> Case:
    """A warpgroup turns scores into weights in the same columns, and a matmul reads those."""
    before, after = _tensor_fences(dice)
    regions = [_accumulator("t"), _accumulator("o"), _accumulator("p", within="t", dtype="f16")]
    late = [do("load", region="p", asynchronous=True)]
    store = dice.choice(
        [[do("compute", writes=["p"])], [*late, do("wait_async", queue="tensor_store")]]
    )
    second = do("compute", reads=["p", "x"], writes=["o"], asynchronous=True)
    issue = [_MULTIPLY, do("tensor_commit", barrier="done"), _wait("free"), *after, second]
    soften = [_wait("done"), *after, do("store", region="t", asynchronous=True)]
    soften += [do("wait_async", queue="tensor_load")] * (len(store) == 1) + store
    roles = [
        _role(0, [do("load", region="x"), do("fence"), _twice(*issue)], solo=True),
        _role(1, [_twice(*soften, *before, _arrive("free"))], warps=dice.choice([4, 4, 8])),
    ]
    return _kernel([*regions, _tile("x")], roles, done=1, free=1)


def tensor_chain(dice: Dice) -> Case:
    """A copy feeds a matmul with no wait, and a matmul feeds another only after one."""
    commit = [do("tensor_commit", barrier="done"), _wait("done")]
    copy = do("load", region="o", source="x", asynchronous=True)
    first = do("compute", reads=["o", "x"], writes=["t"], asynchronous=True)
    second = do("compute", reads=["t", "x"], writes=[dice.choice("op")], asynchronous=True)
    body = [do("load", region="x"), do("fence"), copy, first, *commit, second]
    regions = [*map(_accumulator, "top"), _tile("x")]
    return _kernel(regions, [_role(0, body, solo=True)], done=1)


def tensor_scratch(dice: Dice) -> Case:
    """A warpgroup keeps values in tensor memory, and takes them back."""
    keep = [do("load", region="t", asynchronous=True), do("wait_async", queue="tensor_store")]
    body = _twice(*keep, do("store", region="t", asynchronous=dice.chance(0.5)))
    return _kernel([_accumulator("t"), _tile("x")], [_role(0, [body])])


_MEET = do("sync", scope="cluster")


def multicast(dice: Dice) -> Case:
    """Each of two blocks loads half of a tile for both, and frees it in both."""
    load = do("load", region=_part("x", "4 * rank", 4), barrier="full", blocks=[0, 1])
    body = [_arrive("full", bytes=TILE_BYTES), load, _wait("full"), do("compute", reads=["x"])]
    body += [do("fence"), _arrive("free", blocks=[0, 1]), _wait("free")]
    actions = [_MEET, _twice(*body), *[_MEET] * dice.between(0, 1)]
    return _kernel([_tile("x")], [_role(0, actions, solo=True)], blocks=2, full=1, free=2)


def exchange(dice: Dice) -> Case:
    """Each of two blocks takes the other's tile, with its threads or by a bulk copy."""
    x, y = ({"region": name, "block": "rank ^ 1"} for name in "xy")
    pushed = [do("fence"), _arrive("full", bytes=TILE_BYTES), _MEET]
    pushed += [do("load", region=y, source="x", barrier="full"), _wait("full"), _MEET]
    stored = [_MEET, do("compute", writes=[y]), _arrive("full", blocks=["rank ^ 1"]), _wait("full")]
    ways = [pushed, stored, [_MEET, do("load", region="y", source=x), _MEET]]
    actions = [do("load", region="x"), *dice.choice(ways), do("compute", reads=["y"])]
    return _kernel([_tile("x"), _tile("y")], [_role(0, actions, dice.chance(0.5))], 2, full=1)


def paired_matmul(dice: Dice) -> Case:
    """Both blocks of a pair load for the even one, which issues a matmul for both."""
    lead = [_arrive("full", bytes=2 * TILE_BYTES), _wait("full"), _MULTIPLY | {"pair": True}]
    lead.append(do("tensor_commit", barrier="done", blocks=[0, 1]))
    body = [do("load", region="x", barrier="full", pair=True)]
    body += [do("when", condition="rank == 0", actions=lead), _wait("done")]
    actions = [_MEET, _twice(*body), *[_MEET] * dice.between(0, 1)]
    return _kernel([_accumulator("t"), _tile("x")], [_role(0, actions, True)], 2, full=1, done=1)


FAMILIES: tuple[Callable[[Dice], Case], ...] = (
    through_global,
    split_tile,
    reused_memory,
    warpgroup_ring,
    tensor_matmul,
    tensor_attention,
    tensor_chain,
    tensor_scratch,
    multicast,
    exchange,
    paired_matmul,
)
