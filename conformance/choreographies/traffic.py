"""Random sound programs that move memory by address, between a hub and the sites beside it."""

from typing import Any

from conformance import Dice
from conformance.choreographies.bodies import Entry, pick
from conformance.choreographies.drawing import loop, op, paged

_HUB, _TILE = [0, 0], 8
_SIZES = {"int8": 1, "bf16": 2, "int16": 2, "fp32": 4, "int64": 8}
_TURN = {"const": 1, "i0": 1}


def _wait(semaphore: str, value: Any = _TURN) -> Entry:
    return op("sem_wait_min", semaphore=semaphore, value=value)


class Traffic:
    """In each turn the hub makes a page of two tiles, and each spoke stores its own copy of it."""

    def __init__(self, dice: Dice) -> None:
        self.dice, self.dtype = dice, pick(dice, tuple(_SIZES))
        self.spokes = [[x, 0] for x in range(1, dice.between(2, 3))]
        self.to = pick(dice, ([_HUB, self.spokes[-1]], [self.spokes[-1], self.spokes[0]]))
        self.turns, self.blackhole = dice.between(1, 3), dice.chance(0.5)
        self.page_bytes = 2 * _TILE * _TILE * _SIZES[self.dtype]

    def _ranges(self) -> list[tuple[int, int]]:
        """The offsets and sizes of ranges that make up a page, in any order."""
        step = _SIZES[self.dtype]
        cuts = {self.dice.between(0, self.page_bytes // step) * step for _ in range(2)}
        ends = sorted({0, *cuts, self.page_bytes})
        ranges = [(ends[i], ends[i + 1] - ends[i]) for i in range(len(ends) - 1)]
        return ranges[:: pick(self.dice, (1, -1))]

    def _make(self) -> list[Entry]:
        dice, ops = self.dice, [paged("reserve", "page")]
        for offset, size in self._ranges():
            into = {"buffer": "page", "offset": offset, "bytes": size}
            shifted = offset % 64 + 64 * dice.between(0, 1)
            shard = {"buffer": "shard", "absolute": True, "offset": shifted, "bytes": size}
            read = op("read", tensor="x", tile={"i0": 1}, offset=shifted, into=into)
            fetch = op("fetch", from_=shard, into=into, at=pick(dice, [_HUB, *self.spokes]))
            ops.append(pick(dice, (read, read, fetch, op("fill", into=into, value=3))))
        return [*ops, op("read_barrier")]

    def _multicast(self, absolute: bool) -> list[Entry]:
        route = {"to": self.to, "destinations": len(self.spokes)}
        ops = []
        for offset, size in self._ranges():
            where = {"offset": offset, "bytes": size}
            source = {"buffer": "page", "reserved": True, **where}
            into = {"buffer": "inbox", "absolute": True} if absolute else {"buffer": "page"}
            ops.append(op("multicast", from_=source, into=into | where, **route))
        flag = op(
            pick(self.dice, ("sem_multicast", "sem_inc_multicast")), semaphore="valid", **route
        )
        return [*ops, *[op("flush")] * self.blackhole, flag]

    def _sends(self, absolute: bool) -> list[Entry]:
        posted = {"posted": True} if self.dice.chance(0.5) else {}
        into = {"buffer": "inbox", "absolute": True} if absolute else {"buffer": "page"}
        source = {"buffer": "page", "reserved": True}
        ops = [op("send", from_=source, into=into, at=it, **posted) for it in self.spokes]
        adds = op("sem_inc"), op("sem_inc", posted=True)
        flag = pick(self.dice, (op("sem_send"), op("sem_write", value=_TURN), *adds))
        flags = [flag | {"semaphore": "valid", "at": it} for it in self.spokes]
        return [*ops, op("flush", **posted), *flags]

    def hub(self, absolute: bool) -> list[Entry]:
        hand = pick(self.dice, (self._multicast, self._sends))(absolute)
        asked = _wait("ready", dict.fromkeys(_TURN, len(self.spokes)))
        turn = [*self._make(), asked, op("sem_set", semaphore="valid", value=_TURN), *hand]
        turn += [op("flush"), *(paged(it, "page") for it in ("push", "wait", "pop"))]
        return [loop(self.turns, *turn), op("write_barrier"), op("atomic_barrier")]

    def spoke(self, absolute: bool) -> list[Entry]:
        posted = {"posted": True} if self.dice.chance(0.3) else {}
        source = {"buffer": "inbox", "absolute": True} if absolute else {"buffer": "page"}
        turn = [op("sem_inc", semaphore="ready", at=_HUB), _wait("valid")]
        if not absolute:
            turn = [paged("reserve", "page"), *turn, paged("push", "page"), paged("wait", "page")]
        turn += [op("sem_assume", semaphore="valid", value=_TURN)] * self.dice.between(0, 1)
        turn.append(op("peek", from_=source))
        address = {"tensor": "y", "tile": {"i0": 2, "w0": 2 * self.turns}, **posted}
        for offset, size in self._ranges():
            piece = source | {"offset": offset, "bytes": size}
            turn.append(op("write", from_=piece, offset=offset, **address))
        turn += [op("flush", **posted), *([] if absolute else [paged("pop", "page")])]
        return [loop(self.turns, *turn), op("write_barrier"), op("atomic_barrier")]

    def opaque(self) -> list[Entry]:
        """A ring that only counts, of a compute engine that works by address."""
        first, second = ({"buffer": "scratch", "absolute": True, "first": it} for it in (0, 2))
        turn = [op("store", into=first), op("unpack", from_=first), paged("assume_room", "scratch")]
        turn += [op("pack_opaque", into=second), paged("push", "scratch")]
        turn += [paged(pick(self.dice, ("wait", "wait", "assume_pages")), "scratch")]
        turn += [op("unpack", from_=second)] if turn[-1]["op"] == "wait" else []
        return [loop(self.turns, *turn, paged("pop", "scratch"))]

    def program(self) -> Entry:
        dice, absolute, sites = self.dice, self.dice.chance(0.5), [_HUB, *self.spokes]
        rows = len(self.spokes) * self.turns * _TILE - dice.between(0, 3)
        fill = {"seed": dice.between(0, 999), "low": -100, "high": 100}
        tensors: list[Entry] = [
            {"name": "x", "shape": [5 * _TILE - 1, 2 * _TILE - 3], "role": "input", "fill": fill},
            {"name": "y", "shape": [rows, 2 * _TILE - dice.between(0, 3)], "role": "output"},
        ]
        ring = {"sites": sites, "dtype": self.dtype, "tiles": [1, 2]}
        return {
            "format": "tessera-choreo/2",
            "target": "blackhole" if self.blackhole else "wormhole",
            "tile": _TILE,
            "tensors": [it | {"dtype": self.dtype} for it in tensors],
            "buffers": [
                {"name": "shard", **ring, "pages": 2, "tensor": "x"},
                {"name": "inbox", **ring, "pages": 1},
                {"name": "page", **ring, "pages": dice.between(1, 2)},
                {"name": "scratch", **ring, "pages": 2},
            ],
            "semaphores": [{"name": "ready"}, {"name": "valid"}],
            "engines": [
                {"kind": "reader", "sites": [_HUB], "ops": self.hub(absolute)},
                {"kind": "writer", "sites": self.spokes, "ops": self.spoke(absolute)},
                {"kind": "compute", "sites": [_HUB], "ops": self.opaque()},
            ],
        }
