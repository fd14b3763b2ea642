"""Casts for the hardware's rules, and for what the second version of the format adds."""

from typing import Any

from conformance import Dice
from conformance.explorer.phrases import FAR, HOME, Cast, Ops, hear, look, make, op, take, tell

TILE = 8  # of int8, so that half of a tile is aligned for all but a read on Blackhole
_HALF = TILE * TILE // 2


def half(buffer: str, which: int, **more: Any) -> dict[str, Any]:
    return {"buffer": buffer, "offset": which * _HALF, "bytes": _HALF, **more}


def fill(into: Any) -> Ops:
    return [op("fill", into=into, value=1)]


def _flagged(dice: Dice) -> Cast:
    """Data and then a flag, each by any means, with or without a flush between them."""
    page, posted = {"buffer": "a", "reserved": True}, dice.chance(0.25)
    send = op("send", from_=page, into="a", at=FAR, channel=1)
    multicast = op("multicast", from_=page, into="a", to=[HOME, FAR])
    data = send | {"posted": True} if posted else dice.choice([send, multicast])
    to: dict[str, Any] = {"to": dice.choice([[HOME, FAR], [HOME, FAR], [FAR, HOME], [FAR, FAR]])}
    to |= {"destinations": dice.choice([1, 1, 1, 2])} if dice.chance(0.3) else {}
    one: dict[str, Any] = {"at": FAR, "channel": 1}
    if (data is multicast) != dice.chance(0.2):
        kind, where = dice.choice(["sem_multicast", "sem_inc_multicast"]), to
    else:
        kind, where = dice.choice(["sem_send", "sem_inc"]), one
    where = where | ({"posted": True} if kind == "sem_inc" and dice.chance(0.3) else {})
    flush = op("flush", **({"posted": True} if posted else {}))
    moves = [
        data,
        *dice.choice([[flush], [flush], [op("flush")], []]),
        op(kind, semaphore="t", **where),
    ]
    moves += [flush, op("atomic_barrier"), op("write_barrier")]
    count = op("sem_set", semaphore="t", value={"const": 1, "i0": 1})
    return [
        (HOME, make("a", [*fill("a"), count, *hear(dice, "s"), *moves]) + take("a", [])),
        (FAR, make("a", tell("s", HOME) + hear(dice, "t")) + take("a", look("a"))),
    ]


def _drifting(dice: Dice) -> Cast:
    """The two ends of a multicast need not push alike."""
    source = dice.choice([{"buffer": "a", "reserved": True}, "a"])
    into = dice.choice(["a", "a", "a", "c"])
    moves = [*hear(dice, "s"), op("multicast", from_=source, into=into, to=[HOME, FAR])]
    moves += [op("write_barrier"), *tell("t", FAR)]
    sender = make("a", fill("a") + (moves if source != "a" else []))
    sender += take("a", moves if source == "a" else [])
    room = op("reserve", buffer=into, pages=dice.between(1, 2))
    uses = [op("push", buffer=into), *take(into, look(into))]
    return [
        (HOME, sender),
        (FAR, [room, *tell("s", HOME), *hear(dice, "t"), *dice.choice([uses, []])]),
    ]


def _window(dice: Dice) -> Cast:
    """The consumer looks one page past the front."""
    ahead = [op("wait", buffer="a", pages=2), *look({"buffer": "a", "first": 1})]
    twice = dice.choice([[], take("a", [])])
    return [
        (HOME, make("a", fill("a")) * 2),
        (HOME, twice + ahead + take("a", []) + ([] if twice else take("a", []))),
    ]


def _two_producers(dice: Dice) -> Cast:
    second = hear(dice, "s") + dice.choice([make("a", fill("a")), make("c", fill("c"))])
    return [
        (HOME, make("a", fill("a")) + take("a", []) + tell("s", HOME) + hear(dice, "t")),
        (HOME, second + take(second[-1]["buffer"], []) + tell("t", HOME)),
    ]


def _reloading(dice: Dice) -> Cast:
    """A compute engine reads what it has packed, or packs over what it has read."""
    into = dice.choice(["b", "c", "c"])
    pack, again = op("pack", into=into), look({"buffer": into, "reserved": True})
    work = take("a", dice.choice([look("a"), []]))
    work += make(into, dice.choice([[pack], [pack], [pack, *again]])) + take(into, look(into))
    if into == "b":
        return [(HOME, make("a", fill("a")) + work)]
    return [(HOME, make("a", fill("a"))), (HOME, work)]


def _in_place(dice: Dice) -> Cast:
    """A compute engine replaces a page. With one page, it needs both its threads to get on."""
    reads = [op("wait", buffer="c"), *look("c")]
    room, pack = op("reserve", buffer="c"), op("pack", into="c")
    push, pop = op("push", buffer="c"), op("pop", buffer="c")
    work = dice.choice([[room, *reads, pack, pop, push], [*reads, room, pop, pack, push]])
    return [(HOME, make("c", [pack]) + work + take("c", look("c")))]


def _addressed(dice: Dice) -> Cast:
    """One site writes or reads half of a page of the other, which tells it when."""
    theirs = half("c", dice.between(0, 1), absolute=True)
    mine = half("c", dice.between(0, 1), absolute=True)
    peek = [op("peek", from_=dice.choice([theirs, {"buffer": "c", "absolute": True}]))]
    if dice.chance(0.5):
        moves = [*fill(mine), op("send", from_=mine, into=theirs, at=FAR), op("write_barrier")]
        return [
            (HOME, moves + tell("t", FAR) + hear(dice, "s")),
            (FAR, hear(dice, "t") + peek + tell("s", HOME)),
        ]
    moves = [op("fetch", from_=theirs, into=mine, at=FAR), op("read_barrier")]
    moves.append(op("peek", from_=mine))
    other = fill(half("c", dice.between(0, 1), absolute=True))
    owner = fill(theirs) + tell("s", HOME) + dice.choice([other, []]) + hear(dice, "t")
    return [(HOME, hear(dice, "s") + moves + tell("t", FAR)), (FAR, owner)]


def _ranges(dice: Dice) -> Cast:
    """Halves of a page are read and stored apart, and may be in flight together."""
    reads, writes, posted = [], [], {"posted": True} if dice.chance(0.3) else {}
    crossed = dice.chance(0.3)
    for which in (0, dice.choice([1, 1, 1, 0])):
        address = {"tile": {"i0": 1}, "offset": which * _HALF}
        into = half("a", 1 - which if crossed else which)
        reads.append(op("read", tensor="x", into=into, **address))
        writes.append(op("write", from_=half("a", which), tensor="y", **address, **posted))
    ends = [op("flush", **posted), op("write_barrier")]
    return [(HOME, make("a", [*reads, op("read_barrier")])), (HOME, take("a", writes + ends))]


def _host_filled(dice: Dice) -> Cast:
    """Buffer d needs no write, and in its first lap no reservation and no wait."""
    room = dice.choice([[], [op("reserve", buffer="d")]])
    pushes = [*room, *dice.choice([[], [], fill("d")]), op("push", buffer="d")]
    peek = [op("peek", from_={"buffer": "d", "absolute": True})]
    uses = dice.choice([take("d", look("d")), look("d"), peek])
    return [(HOME, pushes), (HOME, uses)]


def _opaque(dice: Dice) -> Cast:
    """A recorded kernel's work: every operand is an address, and its ring only counts."""
    given, made = (half(it, dice.between(0, 1), absolute=True) for it in "ac")
    pack, again = op("pack_opaque", into=made), [op("unpack", from_=made)]
    work = take("a", [op("unpack", from_=given)]) + make("c", [pack, *dice.choice([[], [], again])])
    return [(HOME, make("a", [op("store", into=given)])), (HOME, work + take("c", again))]


def _assuming(dice: Dice) -> Cast:
    """One ring has no reserve or no wait of its own, and may lean on the other's."""
    room = op(dice.choice(["reserve", "assume_room"]), buffer="c")
    pages = op(dice.choice(["wait", "assume_pages"]), buffer="c")
    gives, takes = [room, *fill("c"), op("push", buffer="c")], [pages, op("pop", buffer="c")]
    return [
        (HOME, dice.choice([make("a", fill("a") + gives), gives + make("a", fill("a"))])),
        (HOME, dice.choice([take("a", takes), take("a", takes), take("a", []) + takes])),
    ]


def _loading(dice: Dice) -> Cast:
    """A word is written to another site, which loads it plainly after a flag."""
    count = {"const": 1, "i0": 1}
    word = op("sem_write", semaphore="s", value=count, at=FAR)
    cover = dice.choice([[op("write_barrier")], [op("flush")], []])
    load = op("sem_assume", semaphore="s", value=count)
    return [
        (HOME, [word, *cover, *tell("t", FAR), op("write_barrier"), *hear(dice, "s")]),
        (FAR, [*hear(dice, "t"), load, *tell("s", HOME)]),
    ]


CASTS = (
    *(_flagged, _flagged, _flagged, _drifting, _drifting, _window, _two_producers),
    *(_reloading, _reloading, _in_place, _addressed, _addressed, _ranges, _host_filled),
    *(_opaque, _assuming, _loading),
)
