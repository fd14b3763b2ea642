"""Choreographies that are small enough for a search of every state."""

from typing import Any

from conformance import Case, Dice

HOME, FAR = [0, 0], [1, 0]
Ops = list[dict[str, Any]]
Cast = list[tuple[list[int], Ops]]


def op(kind: str, **fields: Any) -> dict[str, Any]:
    return {"op": kind, **{key.rstrip("_"): it for key, it in fields.items()}}


def tell(semaphore: str, at: list[int]) -> Ops:
    return [op("sem_inc", semaphore=semaphore, at=at), op("atomic_barrier")]


def _hear(dice: Dice, semaphore: str) -> Ops:
    kind = dice.choice(["sem_wait", "sem_wait_min", "sem_wait_min"])
    return [op(kind, semaphore=semaphore, value={"const": 1, "i0": 1})]


def look(buffer: str) -> Ops:
    return [op("generic", body=[op("load", from_=buffer)])]


def _load(dice: Dice, buffer: str, tensor: str = "") -> Ops:
    read = [op("read", tensor=tensor or "x", tile={"i0": 1}, into=buffer), op("read_barrier")]
    return read if tensor or dice.chance(0.4) else [op("fill", into=buffer, value=1)]


def store(buffer: str, tensor: str) -> Ops:
    return [op("write", from_=buffer, tensor=tensor, tile={"i0": 1}), op("write_barrier")]


def make(buffer: str, ops: Ops) -> Ops:
    return [op("reserve", buffer=buffer), *ops, op("push", buffer=buffer)]


def take(buffer: str, ops: Ops) -> Ops:
    return [op("wait", buffer=buffer), *ops, op("pop", buffer=buffer)]


def _pipe(dice: Dice) -> Cast:
    use = dice.choice([look("a"), store("a", "y")])
    return [(HOME, make("a", _load(dice, "a"))), (HOME, take("a", use))]


def _one_ahead(dice: Dice) -> Cast:
    """The producer reserves its next page early, which is legal only if it leaves it empty."""
    producer, consumer = _pipe(dice)
    early = [op("reserve", buffer="a"), *dice.choice([[], _load(dice, "a")])]
    return [(HOME, producer[1] + early), consumer]


def _two_consumers(dice: Dice) -> Cast:
    peek = [op("wait", buffer="a"), *look("a"), *tell("s", HOME), *_hear(dice, "t")]
    popper = [
        *take("a", _hear(dice, "s")),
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
        return [(HOME, first + tell("s", FAR)), (FAR, _hear(dice, "s") + second)]
    return [
        (HOME, [*first, op("barrier", group="g")]),
        (FAR, [op("barrier", group="g"), *second]),
    ]


def _aliases(dice: Dice) -> Cast:
    turns = [make(it, _load(dice, it)) + take(it, []) for it in "ab"]
    return [
        (HOME, turns[0] + tell("s", HOME) + _hear(dice, "t")),
        (HOME, _hear(dice, "s") + turns[1] + tell("t", HOME)),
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
    cast = dice.choice(casts)(dice)
    for _ in range(dice.choice([0, 1, 1, 1, 2, 3])):
        _disturb(dice, dice.choice(cast)[1], cast)
    high, pages = dice.between(1, 2), dice.between(1, 2)
    return program(cast, high - 1 if dice.chance(0.2) else high, high, pages)


def program(cast: Cast, low: int = 1, high: int = 1, pages: int = 1) -> Case:
    """Each engine repeats its operations from `low` to `high` times. Buffer b is an alias of a."""
    stored = any(it.get("tensor") == "y" for _, ops in cast for it in ops)
    roles = {"x": "input", "h": "activation", "cache": "state", "y": "output"}
    ring = {"sites": [HOME, FAR], "pages": pages, "dtype": "int8"}
    sections = [f"layer{number}" for number in range(len(cast))]
    return {
        "format": "tessera-choreo/1",
        "tile": 1,
        "tensors": [
            {"name": name, "shape": [high, 1], "dtype": "int8", "role": role}
            for name, role in roles.items()
            if name != "y" or stored
        ],
        "buffers": [{"name": "a", **ring}, {"name": "b", **ring, "alias": "a"}],
        "semaphores": [{"name": "s"}, {"name": "t"}],
        "groups": ["g"],
        "trips": [{"name": "n", "tensor": "x", "low": low, "high": high}],
        "sections": sections,
        "engines": [
            {"name": section, "kind": "compute", "section": section, "sites": [site]}
            | {"ops": [op("acquire"), op("loop", count="n", ops=ops), op("release")]}
            for section, (site, ops) in zip(sections, cast, strict=True)
        ],
    }
