"""For each rule of the hardware, a choreography that breaks it and a sound twin."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from conformance import Case
from conformance.explorer.hardware import TILE, fill, half
from conformance.explorer.phrases import FAR, HOME, Ops, look, make, op, take, tell, wait_for
from conformance.explorer.programs import program

_PAGE = {"buffer": "a", "reserved": True}
_BLACKHOLE = {"target": "blackhole"}
_SEND = op("send", from_=_PAGE, into="a", at=FAR, channel=1)
_MULTICAST = op("multicast", from_=_PAGE, into="a", to=[HOME, FAR])
_INCREMENT = op("sem_inc", semaphore="t", at=FAR, channel=1)
_SET = op("sem_send", semaphore="t", at=FAR, channel=1)
_SET_ALL = op("sem_multicast", semaphore="t", to=[HOME, FAR])


class Twins(NamedTuple):
    """`build(sound)` gives either. A check of the faulty one gives `code`."""

    rule: str
    code: str
    build: Callable[[bool], Case]


TWINS: list[Twins] = []


def _twins(rule: str, code: str) -> Callable[[Callable[[bool], Case]], None]:
    return lambda build: TWINS.append(Twins(rule, code, build))


def both(build: Callable[[bool], Case]) -> Iterator[tuple[str, Case]]:
    for title, sound in (("sound", True), ("faulty", False)):
        yield f"{build.__name__.lstrip('_')}/{title}", build(sound)


def _pass(buffer: str) -> Ops:
    return make(buffer, fill(buffer)) + take(buffer, [])


def _handed_over(*moves: dict[str, Any]) -> Case:
    """`moves` take a page to the other site, and raise its semaphore t.

    The sender's barriers come once the page is read, so that a plain run meets a race too.
    """
    ends = [op("flush", posted=True)] if any(it.get("posted") for it in moves) else []
    ends += [op("write_barrier"), op("atomic_barrier")]
    sends = [*fill("a"), op("sem_set", semaphore="t", value=1), *wait_for("s"), *moves]
    sender = make("a", sends + wait_for("s", 2) + ends) + take("a", [])
    receiver = make("a", tell("s", HOME) + wait_for("t")) + take("a", look("a")) + tell("s", HOME)
    return program([(HOME, sender), (FAR, receiver)])


def _filling_memory(kibibytes: int) -> Case:
    return program([(HOME, _pass("a"))], pages=kibibytes) | {"tile": 32}


@_twins("ADDRESS-1", "target_limit")
def _firmware(sound: bool) -> Case:
    return _filling_memory(1360 if sound else 1361)


@_twins("ADDRESS-1", "target_limit")
def _blackholes_firmware(sound: bool) -> Case:
    return _filling_memory(1426 if sound else 1427) | _BLACKHOLE


@_twins("ADDRESS-2", "ring_straddled")
def _window_past_the_end(sound: bool) -> Case:
    window = [op("wait", buffer="a", pages=2), *look({"buffer": "a", "first": 1})]
    consumer = take("a", []) + window + take("a", []) * 2
    return program([(HOME, make("a", fill("a")) * 3), (HOME, consumer)], pages=3 if sound else 2)


@_twins("ADDRESS-2", "ring_straddled")
def _transfer_past_the_end(sound: bool) -> Case:
    read = op("read", tensor="x", tile=0, into={"buffer": "a", "first": 1})
    pages = [op("reserve", buffer="a", pages=2), read, op("read_barrier"), *_pass("a")]
    code = [*_pass("a"), *pages, op("push", buffer="a"), *take("a", [])]
    return program([(HOME, code)], pages=3 if sound else 2)


@_twins("ADDRESS-3", "ring_shared")
def _second_producer(sound: bool) -> Case:
    ring = "c" if sound else "a"
    first = make("a", fill("a")) + tell("s", HOME)
    second = wait_for("s") + make(ring, fill(ring)) + take("a", []) + take(ring, [])
    return program([(HOME, first), (HOME, second)], pages=2)


@_twins("ADDRESS-3", "ring_shared")
def _stale_read_pointer(sound: bool) -> Case:
    """A second consumer may look only while the first has not moved the front."""
    pop, lend = take("a", []), tell("s", HOME) + wait_for("t")
    first = make("a", fill("a")) * 2 + (lend + pop if sound else pop + lend) + pop
    second = [*wait_for("s"), op("wait", buffer="a"), *look("a"), *tell("t", HOME)]
    return program([(HOME, first), (HOME, second)], pages=2)


@_twins("ADDRESS-4", "multicast_unreserved")
def _receiver_falls_behind(sound: bool) -> Case:
    """The sender goes through a page alone, and the receiver must move its own pointer too."""
    sends = [*fill("a"), *wait_for("s"), _MULTICAST, op("write_barrier"), *tell("t", FAR)]
    sender = _pass("a") + make("a", sends) + take("a", [])
    receiver = make("a", tell("s", HOME) + wait_for("t")) + take("a", look("a"))
    return program([(HOME, sender), (FAR, _pass("a") + receiver if sound else receiver)], pages=2)


@_twins("ADDRESS-4", "push_without_data")
def _receiver_pushes_another_page(sound: bool) -> Case:
    """It has reserved the sender's page as well, and takes its own for the one that was sent."""
    sends = [*fill("a"), *wait_for("s"), _MULTICAST, op("write_barrier"), *tell("t", FAR)]
    sender = _pass("a") + make("a", sends) + take("a", [])
    receiver = [op("reserve", buffer="a", pages=2), *tell("s", HOME), *wait_for("t")]
    receiver += [op("push", buffer="a"), *take("a", look("a"))]
    return program([(HOME, sender), (FAR, _pass("a") + receiver if sound else receiver)], pages=2)


def _halves_read(*moves: tuple[int, int]) -> Case:
    """Each move has the half of the tile that it reads, and the half of the page that it fills."""
    reads = [
        op("read", tensor="x", tile=0, offset=source * TILE * TILE // 2, into=half("a", target))
        for source, target in moves
    ]
    return program([(HOME, make("a", [*reads, op("read_barrier")]) + take("a", look("a")))])


@_twins("ADDRESS-5", "data_race")
def _ranges_overlap(sound: bool) -> Case:
    return _halves_read((0, 1), (1, 0 if sound else 1))


@_twins("ADDRESS-5", "misaligned")
def _range_off_its_alignment(sound: bool) -> Case:
    return _halves_read((0, 1), (1, 0)) | ({} if sound else _BLACKHOLE)


@_twins("ADDRESS-6", "data_race")
def _addressed_write(sound: bool) -> Case:
    """The other site fills one half of its page while this one writes the other."""
    mine, theirs = half("c", 0, absolute=True), half("c", 1 if sound else 0, absolute=True)
    send = [*fill(mine), op("send", from_=mine, into=theirs, at=FAR), op("write_barrier")]
    peek = op("peek", from_={"buffer": "c", "absolute": True})
    return program([(HOME, send + tell("t", FAR)), (FAR, [*fill(mine), *wait_for("t"), peek])])


@_twins("ADDRESS-6", "data_race")
def _addressed_read(sound: bool) -> Case:
    """The owner of a page may change it once the fetch has ended, and not once it has begun."""
    page = {"buffer": "c", "absolute": True}
    barrier, done = [op("read_barrier")], tell("t", FAR) + wait_for("s", 2)
    reader = [*wait_for("s"), op("fetch", from_=page, into=page, at=FAR)]
    owner = fill(page) + tell("s", HOME) + wait_for("t") + fill(page) + tell("s", HOME)
    return program([(HOME, reader + (barrier + done if sound else done + barrier)), (FAR, owner)])


@_twins("ADDRESS-6", "data_race")
def _address_ignores_the_pointers(sound: bool) -> Case:
    """Page 0 is being read. The write pointer is at page 1, which is free."""
    owner = make("a", fill("a")) + tell("s", HOME) + take("a", look("a"))
    page = {"buffer": "a", "absolute": True, "first": 1 if sound else 0}
    return program([(HOME, owner), (HOME, wait_for("s") + fill(page))], pages=2)


@_twins("ADDRESS-7", "push_without_data")
def _filled_by_the_host(sound: bool) -> Case:
    ring = "d" if sound else "c"
    return program([(HOME, make(ring, [])), (HOME, take(ring, look(ring)))])


@_twins("ADDRESS-7", "buffer_overflow")
def _host_reserves_one_lap(sound: bool) -> Case:
    turns = 1 if sound else 2
    return program([(HOME, [op("push", buffer="d"), *take("d", look("d"))])], turns, turns)


@_twins("ADDRESS-7", "data_race")
def _host_page_read_unwaited(sound: bool) -> Case:
    """That needs no wait, unless an engine writes the page again."""
    return program([(HOME, make("d", [] if sound else fill("d"))), (HOME, look("d"))])


@_twins("ORDER-1", "data_race")
def _unicast_flag_after_a_multicast(sound: bool) -> Case:
    return _handed_over(_MULTICAST, _SET_ALL if sound else _INCREMENT)


@_twins("ORDER-1", "data_race")
def _multicast_flag_after_a_unicast(sound: bool) -> Case:
    return _handed_over(_SEND, _SET if sound else _SET_ALL)


@_twins("ORDER-1", "data_race")
def _flag_to_another_rectangle(sound: bool) -> Case:
    flag = op("sem_inc_multicast", semaphore="t", to=[FAR, HOME] if sound else [FAR, FAR])
    return _handed_over(_MULTICAST, flag)


@_twins("ORDER-2", "data_race")
def _multicast_unflushed_on_blackhole(sound: bool) -> Case:
    return _handed_over(_MULTICAST, *[op("flush")] * sound, _SET_ALL) | _BLACKHOLE


@_twins("ORDER-2", "data_race")
def _send_unflushed_on_blackhole(sound: bool) -> Case:
    return _handed_over(_SEND, _INCREMENT) | ({} if sound else _BLACKHOLE)


@_twins("ORDER-3", "multicast_count")
def _sender_counts_itself(sound: bool) -> Case:
    return _handed_over(_MULTICAST | {"destinations": 1 if sound else 2}, _SET_ALL)


@_twins("ORDER-3", "multicast_count")
def _multicast_to_the_sender_alone(sound: bool) -> Case:
    flag = _SET_ALL | {"to": [HOME, FAR if sound else HOME]}
    return program([(HOME, [flag, op("write_barrier")])])


@_twins("ORDER-4", "data_race")
def _barrier_after_a_posted_send(sound: bool) -> Case:
    """Only a flag on its own channel shows that it has landed."""
    flag = _INCREMENT | {"channel": 1 if sound else 0}
    return _handed_over(_SEND | {"posted": True}, op("write_barrier"), flag)


@_twins("ORDER-4", "data_race")
def _posted_send_unflushed_on_blackhole(sound: bool) -> Case:
    flush = op("flush", posted=sound)
    return _handed_over(_SEND | {"posted": True}, flush, _INCREMENT) | _BLACKHOLE


@_twins("ORDER-4", "data_race")
def _send_flushed_behind_a_posted_one(sound: bool) -> Case:
    """They leave by one queue, so the later one's flush covers both."""
    into = {"buffer": "c", "absolute": True}
    sends = [_SEND | {"posted": True}, _SEND | {"into": into}][:: 1 if sound else -1]
    return _handed_over(*sends, op("flush"), _INCREMENT) | _BLACKHOLE


@_twins("ORDER-4", "data_race")
def _plain_flush_after_a_posted_write(sound: bool) -> Case:
    write = op("write", from_="a", tensor="y", tile=0, posted=True)
    first = make("a", fill("a")) + take("a", [write, op("flush", posted=sound)])
    return program([(HOME, [*first, *_pass("a"), op("flush", posted=True)])])


@_twins("THREAD-1", "data_race")
def _reload_without_a_push(sound: bool) -> Case:
    early = [] if sound else look({"buffer": "c", "reserved": True})
    return program([(HOME, make("c", [op("pack", into="c"), *early]) + take("c", look("c")))])


@_twins("THREAD-1", "data_race")
def _pop_says_nothing_of_a_pack(sound: bool) -> Case:
    """The producer takes a free page as a sign that the pack before the pop is done."""
    packed = make("c", [op("pack", into="c")]) + ([op("wait", buffer="c")] if sound else [])
    peek = [op("reserve", buffer="a"), op("peek", from_={"buffer": "c", "absolute": True})]
    return program([(HOME, make("a", fill("a")) + peek), (HOME, take("a", packed) + take("c", []))])


@_twins("THREAD-1", "alias_clobber")
def _push_hands_an_alias_on(sound: bool) -> Case:
    """A push shows that the reads before its pack are over, though it is another thread's."""
    pop, push = op("pop", buffer="a"), op("push", buffer="c")
    work = [op("wait", buffer="a"), *look("a"), op("reserve", buffer="c"), op("pack", into="c")]
    other = make("a", fill("a")) + take("c", []) + _pass("b")
    return program([(HOME, other), (HOME, [*work, *([pop, push] if sound else [push, pop])])])


@_twins("THREAD-2", "deadlock")
def _page_replaced_in_place(sound: bool) -> Case:
    """The pop ends the packer's wait for room, unless a read after the pack holds it back."""
    read, pack, pop = look("c"), [op("pack", into="c")], [op("pop", buffer="c")]
    work = [op("wait", buffer="c"), *read, *make("c", pack + ([] if sound else read) + pop)]
    return program([(HOME, make("c", pack) + work + take("c", read))])


@_twins("OPAQUE-1", "data_race")
def _opaque_reload(sound: bool) -> Case:
    """Opaque work has the threads of any other."""
    page = {"buffer": "c", "absolute": True}
    read, pop = op("unpack", from_=page), op("pop", buffer="c")
    again = take("c", [read]) if sound else [read, op("wait", buffer="c"), pop]
    return program([(HOME, make("c", [op("pack_opaque", into=page)]) + again)])


@_twins("OPAQUE-2", "buffer_overflow")
def _room_is_assumed(sound: bool) -> Case:
    """The reserve of one ring makes room in another, if that one is popped first."""
    gives = [op("assume_room", buffer="c"), *fill("c"), op("push", buffer="c")]
    takes = take("a", take("c", [])) if sound else take("a", []) + take("c", [])
    return program([(HOME, make("a", fill("a") + gives) * 2), (HOME, takes * 2)])


@_twins("OPAQUE-2", "pop_before_wait")
def _pages_are_assumed(sound: bool) -> Case:
    first, second = ("c", "a") if sound else ("a", "c")
    takes = take("a", [op("assume_pages", buffer="c"), op("pop", buffer="c")])
    return program([(HOME, make(first, fill(first)) + make(second, fill(second))), (HOME, takes)])


@_twins("OPAQUE-2", "semaphore_protocol")
def _value_is_assumed(sound: bool) -> Case:
    """A word that is written by another NoC than its flag needs a barrier between them."""
    word, barrier = (
        op("sem_write", semaphore="s", value=7, at=FAR, noc=1),
        op("write_barrier", noc=1),
    )
    moves = [word, barrier, *tell("t", FAR)] if sound else [word, *tell("t", FAR), barrier]
    load = op("sem_assume", semaphore="s", value=7)
    return program([(HOME, moves), (FAR, [*wait_for("t"), load])])
