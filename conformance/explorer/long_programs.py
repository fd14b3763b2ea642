"""Choreographies with long loops, some with a fault that shows only late or at certain counts."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from conformance import Case, Dice
from conformance.explorer import programs
from tessera import choreo

HOME, FAR = (0, 0), (1, 0)


class _Draft:
    """A program of single elements, whose engines loop on one count."""

    def __init__(self, dice: Dice) -> None:
        self.dice, self.p = dice, choreo.Program(dice.choice(["wormhole", "blackhole"]), tile=1)
        self.high = dice.between(40, 64)
        self.low = dice.choice([0, 1, self.high, dice.between(0, self.high)])
        self.outer = dice.choice([1, 1, 1, 2, 6])
        self.late = dice.between(self.high // 2, self.high + 2)  # a count at which something turns
        self.n = self.p.tensor("n", (1,), "int32", "input")
        self.x = self.p.tensor("x", (self.high * self.outer, 1), "int8", "input")

    @functools.cached_property
    def count(self) -> Any:
        return self.p.trip(self.n, self.low, self.high)

    def buffer(self, name: str, sites: Any, pages: int = 0, **more: Any) -> Any:
        return self.p.buffer(name, sites, pages or self.dice.between(1, 4), "int8", **more)

    def engine(self, site: tuple[int, int]) -> Any:
        return self.p.engine(site, "reader")

    @contextlib.contextmanager
    def turns(self, e: Any) -> Iterator[Any]:
        """Gives an index that differs in every turn."""
        with e.loop(self.outer) as i, e.loop(self.count) as j:
            yield i * self.high + j

    def remembers(self) -> bool:
        return not self.dice.chance(0.12)


def _fill(e: Any, ring: Any) -> None:
    e.reserve(ring)
    e.fill(ring)
    e.push(ring)


def _drain(e: Any, ring: Any) -> None:
    e.wait(ring)
    e.pop(ring)


def _tell(e: Any, semaphore: Any, site: tuple[int, int], by: int = 1) -> None:
    e.sem_inc(semaphore, site, by)
    e.atomic_barrier()


def _stream(d: _Draft) -> None:
    """Its tile indices may leave their range, or collide, in the last turns."""
    ring, tiles = d.buffer("a", HOME), d.high * d.outer
    y = d.p.tensor("y", (tiles + 1, 1), "int8", "activation")
    ahead = d.dice.choice([0, 0, 0, 1, 9])
    with d.engine(HOME) as e, d.turns(e) as at:
        e.reserve(ring)
        e.read(d.x, at + ahead, ring)
        e.read_barrier()
        e.push(ring)
    with d.engine(HOME) as e:
        with d.turns(e) as at:
            e.wait(ring)
            e.write(ring, y, at)
            e.flush()
            e.pop(ring)
        if d.dice.chance(0.5):
            spare = d.buffer("b", HOME, 1)
            _fill(e, spare)
            e.wait(spare)
            e.write(spare, y, min(d.late, tiles))
            e.flush()
            e.pop(spare)
        e.write_barrier()


def _relay(d: _Draft) -> None:
    """Pages go from core to core, each after a handshake."""
    sites = [(x, 0) for x in range(d.dice.between(2, 3))]
    ring, ready, valid = d.buffer("a", sites), d.p.semaphore("ready"), d.p.semaphore("valid")
    for x, site in enumerate(sites):
        with d.engine(site) as e:
            with d.turns(e):
                e.reserve(ring)
                if x:
                    e.sem_inc(ready, sites[x - 1])
                    e.sem_wait(valid, 1)
                    e.sem_set(valid, 0)
                else:
                    e.fill(ring)
                e.push(ring)
                e.wait(ring)
                if site != sites[-1]:
                    e.sem_wait(ready, 1)
                    if d.remembers():
                        e.sem_set(ready, 0)
                    e.send(ring, ring, sites[x + 1])
                    if d.remembers():
                        e.write_barrier()
                    e.sem_inc(valid, sites[x + 1])
                e.pop(ring)
            e.write_barrier()
            e.atomic_barrier()


def _credits(d: _Draft) -> None:
    """Two engines take turns at aliased buffers. The first may ask for a little less each time,
    until the credit that comes too early is enough."""
    first = d.buffer("a", HOME, 1)
    second = d.buffer("b", HOME, 1, alias=first)
    done, free, drift = d.p.semaphore("done"), d.p.semaphore("free"), d.dice.between(0, 1)
    with d.engine(HOME) as e, e.loop(d.count) as i:
        e.sem_wait_min(free, i * (d.late + 1 - drift))
        _fill(e, first)
        _drain(e, first)
        _tell(e, done, HOME)
    with d.engine(HOME) as e, e.loop(d.count) as i:
        e.sem_wait_min(done, i + 1)
        _tell(e, free, HOME)
        _fill(e, second)
        _drain(e, second)
        _tell(e, free, HOME, d.late)


def _flag(d: _Draft) -> None:
    """After the loop, its count is copied into a flag that another engine is waiting on."""
    first = d.buffer("a", HOME, 1)
    second, ring = d.buffer("b", HOME, 1, alias=first), d.buffer("c", HOME)
    turns, flag = d.p.semaphore("turns"), d.p.semaphore("flag")
    with d.engine(HOME) as e:
        with e.loop(d.count):
            _fill(e, ring)
            _drain(e, ring)
            _tell(e, turns, HOME)
        if d.dice.chance(0.7):
            e.sem_multicast(turns, (HOME, HOME), into=flag, include_self=True)
            e.write_barrier()
        _fill(e, first)
        _drain(e, first)
        e.sem_set(flag, d.late)
    with d.engine(HOME) as e:
        d.dice.choice([e.sem_wait, e.sem_wait_min])(flag, d.late)
        _fill(e, second)
        _drain(e, second)


def _overshoot(d: _Draft) -> None:
    """A flag counts the turns, and is then set to a value that it may have had on the way."""
    first, flag, turns = d.buffer("a", HOME, 1), d.p.semaphore("flag"), 10 * d.high
    second, last = d.buffer("b", HOME, 1, alias=first), d.dice.choice([d.late, turns + 1])
    with d.engine(HOME) as e:
        with e.loop(turns) as i:
            e.sem_set(flag, i + 1)
        _fill(e, first)
        _drain(e, first)
        e.sem_set(flag, last)
    with d.engine(HOME) as e:
        e.sem_wait(flag, last)
        _fill(e, second)
        _drain(e, second)


def _tail(d: _Draft) -> None:
    """A last page goes wherever the count has left the ring, and an alias is on its first slot."""
    ring, over = d.buffer("a", HOME, d.dice.between(2, 7)), d.p.semaphore("over")
    alias = d.buffer("b", HOME, 1, alias=ring)
    early = d.dice.chance(0.6)
    with d.engine(HOME) as e:
        with d.turns(e):
            _fill(e, ring)
            _drain(e, ring)
        e.sem_set(over, 1 if early else 0)
        _fill(e, ring)
        _drain(e, ring)
        e.sem_set(over, 1)
    with d.engine(HOME) as e:
        e.sem_wait_min(over, 1)
        _fill(e, alias)
        _drain(e, alias)


def _layers(d: _Draft) -> None:
    """One core writes a tensor, and another reads it: after all of it, or after too little."""
    role, tiles = d.dice.choice(["activation", "state"]), d.high
    h, ring = d.p.tensor("h", (tiles, 1), "int8", role), d.buffer("a", [HOME, FAR])
    written = d.p.semaphore("written")
    with d.engine(HOME) as e, e.loop(tiles) as i:
        _fill(e, ring)
        e.wait(ring)
        e.write(ring, h, i)
        e.write_barrier()
        e.pop(ring)
        _tell(e, written, FAR)
    with d.engine(FAR) as e:
        e.sem_wait_min(written, d.dice.choice([tiles, tiles - 1, min(d.late, tiles)]))
        with e.loop(d.count) as i:
            e.reserve(ring)
            e.read(h, i, ring)
            e.read_barrier()
            e.push(ring)
            _drain(e, ring)


def _batches(d: _Draft) -> None:
    """The consumer takes several pages at once, which may not divide the count."""
    pages = d.dice.between(2, 3)
    ring = d.buffer("a", HOME, pages * d.dice.between(1, 2))
    bias = d.dice.choice([0, 1 - pages, -d.late])
    fewer = d.p.trip(d.n, d.low, d.high, bias=bias, per=pages)
    with d.engine(HOME) as e, e.loop(d.dice.choice([d.count, fewer, fewer])):
        for _ in range(pages):
            _fill(e, ring)
    with d.engine(HOME) as e, e.loop(fewer):
        e.wait(ring, pages)
        e.pop(ring, pages)


def _untouched(d: _Draft) -> None:
    """A ring that the host filled goes round with no access, and then a batch may pass its end."""
    pages = 2 * d.late + 60
    host = d.p.tensor("host", (pages, 1), "int8", "input")
    ring = d.buffer("a", HOME, pages, tensor=host)
    with d.engine(HOME) as e:
        with e.loop(d.p.trip(d.n, 0, pages + d.dice.between(-4, 20))):
            e.reserve(ring, pages)
            e.push(ring)
            _drain(e, ring)
        e.reserve(ring, pages)
        e.push(ring, 2)


_KINDS = (_stream, _relay, _credits, _flag, _overshoot, _tail, _layers, _batches, _untouched)


def _lengthened(dice: Dice) -> Case:
    """A program of the `interleavings` lane, with more turns."""
    case, high = programs.draw(dice), dice.between(24, 48)
    stored = any(tensor["role"] == "output" for tensor in case["tensors"])
    case["trips"][0] |= {"low": high if stored or dice.chance(0.5) else 1, "high": high}
    for tensor in case["tensors"]:
        tensor["shape"][0] = high * case["tile"]
    return case


def draw(dice: Dice) -> Case:
    if dice.chance(0.3):
        return _lengthened(dice)
    draft = _Draft(dice)
    dice.choice(_KINDS)(draft)
    return draft.p.to_dict()
