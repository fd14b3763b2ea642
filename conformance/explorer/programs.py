"""Choreographies that are small enough for a search of every state."""

from conformance import Case, Dice
from conformance.explorer import hardware
from conformance.explorer.phrases import (
    FAR,
    HOME,
    Cast,
    Ops,
    hear,
    look,
    make,
    op,
    store,
    take,
    tell,
)

_SECOND_VERSION = (
    "posted",
    "destinations",
    "absolute",
    "bytes",
    "d",
    "fetch",
    "peek",
    "sem_send",
    "sem_inc_multicast",
    *("store", "unpack", "pack_opaque", "assume_room", "assume_pages", "sem_assume", "sem_write"),
)


def _load(dice: Dice, buffer: str, tensor: str = "") -> Ops:
    read = [op("read", tensor=tensor or "x", tile={"i0": 1}, into=buffer), op("read_barrier")]
    return read if tensor or dice.chance(0.4) else [op("fill", into=buffer, value=1)]


def _pipe(dice: Dice) -> Cast:
    use = dice.choice([look("a"), store("a", "y")])
    return [(HOME, make("a", _load(dice, "a"))), (HOME, take("a", use))]


def _one_ahead(dice: Dice) -> Cast:
    """The producer reserves its next page early, which is legal only if it leaves it empty."""
    producer, consumer = _pipe(dice)
    early = [op("reserve", buffer="a"), *dice.choice([[], _load(dice, "a")])]
    return [(HOME, producer[1] + early), consumer]


def _two_consumers(dice: Dice) -> Cast:
    peek = [op("wait", buffer="a"), *look("a"), *tell("s", HOME), *hear(dice, "t")]
    popper = [
        *take("a", hear(dice, "s")),
        op("sem_set", semaphore="t", value={"const": 1, "i0": 1}),
    ]
    return [(HOME, make("a", _load(dice, "a"))), (HOME, peek), (HOME, popper)]


def _handshake(dice: Dice) -> Cast:
    page, flag = {"buffer": "a", "reserved": True}, op("sem_set", semaphore="t", value=1)
    if dice.chance(0.5):
        moves = [op("multicast", from_=page, into="a", to=[HOME, FAR]), flag]
        moves += [op("sem_multicast", semaphore="t", to=[HOME, FAR]), op("write_barrier")]
    else:
        moves = [op("send", from_=page, into="a", at=FAR), *tell("t", FAR), op("write_barrier")]
    ready = [op("sem_wait", semaphore="s", value=1), op("sem_set", semaphore="s", value=0)]
    asks = [flag | {"value": 0}, *tell("s", HOME), op("sem_wait", semaphore="t", value=1)]
    return [
        (HOME, make("a", [*_load(dice, "a"), *ready, *moves]) + take("a", [])),
        (FAR, make("a", asks) + take("a", look("a"))),
    ]


def _layers(dice: Dice) -> Cast:
    tensor = dice.choice(["h", "cache"])
    first = make("a", _load(dice, "a")) + take("a", store("a", tensor))
    second = make("a", _load(dice, "a", tensor)) + take("a", [])
    if tensor == "cache" and dice.chance(0.5):
        first, second = second, first
    if dice.chance(0.5):
        return [(HOME, first + tell("s", FAR)), (FAR, hear(dice, "s") + second)]
    return [
        (HOME, [*first, op("barrier", group="g")]),
        (FAR, [op("barrier", group="g"), *second]),
    ]


def _aliases(dice: Dice) -> Cast:
    turns = [make(it, _load(dice, it)) + take(it, []) for it in "ab"]
    return [
        (HOME, turns[0] + tell("s", HOME) + hear(dice, "t")),
        (HOME, hear(dice, "s") + turns[1] + tell("t", HOME)),
    ]


def _disturb(dice: Dice, ops: Ops, cast: Cast) -> None:
    at, change = dice.between(0, len(ops) - 1), dice.between(0, 6)
    kind = ops[at]["op"]
    if change <= 1 and len(ops) > 1:
        del ops[at]
    elif change <= 3:
        ops.insert(dice.between(0, len(ops) - 1), ops.pop(at))
    elif change == 4 and kind in ("send", "multicast", "sem_inc", "sem_multicast", "write"):
        ops[at] = ops[at] | dice.choice([{"noc": 1}, {"channel": 2}])
    elif change == 4 and kind in ("reserve", "wait", "push", "pop"):
        ops[at] = ops[at] | {"pages": 2}
    elif change == 4 and kind == "write_barrier":
        ops[at] = op("flush")
    else:
        ops.insert(at, ops[at] if change == 5 else dice.choice(dice.choice(cast)[1]))


def draw(dice: Dice) -> Case:
    """A program that may well be right, with up to three changes."""
    casts = [_pipe, _one_ahead, _two_consumers, _handshake, _handshake, _layers, _aliases]
    cast = dice.choice(dice.choice([casts, [*hardware.CASTS]]))(dice)
    for _ in range(dice.choice([0, 1, 1, 1, 2, 3])):
        _disturb(dice, dice.choice(cast)[1], cast)
    high, pages = dice.between(1, 2), dice.between(1, 2)
    target = {"target": "blackhole"} if dice.chance(0.4) else {}
    return program(cast, high - 1 if dice.chance(0.2) else high, high, pages) | target


def program(cast: Cast, low: int = 1, high: int = 1, pages: int = 1) -> Case:
    """Each engine repeats its operations from `low` to `high` times.

    Buffer b is an alias of a. Buffer c has memory of its own, and the host fills d.
    """

    def uses(word: str) -> bool:
        return repr(word) in repr(cast)

    roles = {"x": "input", "h": "activation", "cache": "state", "y": "output"}
    ring, tile = {"sites": [HOME, FAR], "pages": pages, "dtype": "int8"}, 1
    if uses("bytes"):
        tile = hardware.TILE
    spare = {"c": {}, "d": {"tensor": "x", "first": [0, 0]}}
    start = [op("acquire"), *[op("generic", body=[op("constant", value=1)])] * uses("pack")]
    sections = [f"layer{number}" for number in range(len(cast))]
    return {
        "format": f"tessera-choreo/{2 if any(map(uses, _SECOND_VERSION)) else 1}",
        "tile": tile,
        "tensors": [
            {"name": name, "shape": [high * tile, tile], "dtype": "int8", "role": role}
            for name, role in roles.items()
            if name != "y" or uses("y")
        ],
        "buffers": [{"name": "a", **ring}, {"name": "b", **ring, "alias": "a"}]
        + [{"name": name, **ring, **more} for name, more in spare.items() if uses(name)],
        "semaphores": [{"name": "s"}, {"name": "t"}],
        "groups": ["g"],
        "trips": [{"name": "n", "tensor": "x", "low": low, "high": high}],
        "sections": sections,
        "engines": [
            {"name": section, "kind": "compute", "section": section, "sites": [site]}
            | {"ops": [*start, op("loop", count="n", ops=ops), op("release")]}
            for section, (site, ops) in zip(sections, cast, strict=True)
        ],
    }
