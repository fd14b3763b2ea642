"""Random programs that are sound, and small changes that may break them."""

import copy
from collections.abc import Iterator
from typing import Any

from conformance import Dice
from conformance.choreographies.bodies import REALS, Entry, generic, pick

FLOATS = ("bf16", "fp16", "fp32")
INTEGERS = ("int8", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool")
_NUDGED = ("pages", "count", "noc", "channel", "acc", "tile", "value", "by", "destinations")


def op(name: str, **fields: Any) -> Entry:
    return {"op": name, **{key.rstrip("_"): it for key, it in fields.items()}}


def paged(name: str, buffer: str) -> Entry:
    return op(name, buffer=buffer)


def loop(count: int | str, *ops: Entry) -> Entry:
    return op("loop", count=count, ops=list(ops))


class Layer:
    """A section. For each result, a site takes one page of "b" and then a run of pages of "a"."""

    def __init__(self, draft: "Draft", name: str) -> None:
        self.draft, self.dice, self.name = draft, draft.dice, name
        self.real, self.side = self.dice.chance(0.5), self.dice.between(1, 2)
        self.results = self.dice.between(1, 3)
        self.a, self.b, self.out = (self._buffer(it) for it in ("a", "b", "out"))
        self.inner = draft.trip() if self.dice.chance(0.3) else self.dice.between(0, 3)

    def _buffer(self, use: str) -> str:
        real = self.real ^ (use == "out" and self.dice.chance(0.2))
        entry: Entry = {
            "name": f"{self.name}/{use}",
            "sites": self.draft.sites,
            "tiles": [self.side] * 2,
        }
        entry |= {
            "pages": self.dice.between(1, 3),
            "dtype": pick(self.dice, FLOATS if real else INTEGERS),
        }
        earlier = [
            it["name"] for it in self.draft.program["buffers"] if self.name not in it["name"]
        ]
        if use == "a" and earlier and self.dice.chance(0.4):
            entry["alias"] = pick(self.dice, earlier[:3])
        self.draft.program["buffers"].append(entry)
        return f"{self.name}/{use}"

    def _read(self, into: str, variables: list[str]) -> list[Entry]:
        dice, noc = self.dice, pick(self.dice, ({}, {}, {"noc": 1}))
        tensor, tiles = self.draft.readable(self.real ^ dice.chance(0.1))
        if dice.chance(0.1):
            return [op("fill", into=into, value=pick(dice, (*REALS, 3, -200, 2**40 + 1)))]
        while True:
            strides = [dice.between(-1, 2) for _ in range(len(variables) + 3)]
            reach = [
                it * most for it, most in zip(strides, [self.side - 1] * 2 + [3] * 9, strict=False)
            ]
            low, high = sum(min(it, 0) for it in reach), sum(max(it, 0) for it in reach)
            if high - low < tiles:
                break
        address = dict(zip(variables, strides[3:], strict=True))
        address["const"] = dice.between(-low, tiles - 1 - high)
        read = op("read", tensor=tensor, tile=address, strides=strides[:2], into=into, **noc)
        if dice.chance(0.3):
            term = {"from": "index", "element": {"i0": 1}, "bound": 8, "per_tile": 2}
            read["index"] = term | {"stride": strides[2]}
        return [read, op("read_barrier", **noc)]

    def readers(self) -> list[tuple[list[list[int]], list[Entry]]]:
        """The first site may read "b" for all, and hand it on by either kind of flag."""
        first, *others = self.draft.sites
        load_a = self._read(self.a, ["i0", "i1", "w0"])
        run = loop(self.inner, paged("reserve", self.a), *load_a, paged("push", self.a))

        def code(*bring: Entry) -> Entry:
            return loop(self.results, paged("reserve", self.b), *bring, paged("push", self.b), run)

        load_b = self._read(self.b, ["i0"])
        if not others or self.dice.chance(0.3):
            return [(self.draft.sites, [code(*load_b)])]
        ready, valid = (self.draft.semaphore(f"{self.name}/{it}") for it in ("ready", "valid"))
        page = {"from_": {"buffer": self.b, "reserved": True}, "into": self.b}
        arrived = [op("sem_wait_min", semaphore=valid, value={"const": 1, "i0": 1})]
        if self.dice.chance(0.5):
            to = [others[-1], first]
            hand = [op("multicast", **page, to=to), op("sem_set", semaphore=valid, value=1)]
            hand.append(op("sem_multicast", semaphore=valid, to=to))
            arrived = [
                op("sem_wait", semaphore=valid, value=1),
                op("sem_set", semaphore=valid, value=0),
            ]
        else:
            hand = [op("send", **page, at=site) for site in others]
            hand += [op("sem_inc", semaphore=valid, at=site) for site in others]
        asked = [
            op("sem_wait", semaphore=ready, value=len(others)),
            op("sem_set", semaphore=ready, value=0),
        ]
        ask, end = op("sem_inc", semaphore=ready, at=first), op("atomic_barrier")
        sender = [code(*load_b, *asked, *hand, op("flush")), op("write_barrier"), end]
        return [([first], sender), (others, [code(ask, *arrived), end])]

    def _take_in(self, buffer: str, *others: Any) -> Entry:
        dice, flip = self.dice, self.dice.chance(0.3)
        body = generic(dice, self.real, [buffer, *others], self.draft.tile, self.side**2)
        whole = "arg" in (body.get("fold_rows") or body.get("fold_cols") or "")
        body["body"][0]["from"] = buffer
        choices = [
            op(pick(dice, ("add", "bias")), from_=buffer),
            op("matmul", a=buffer, b=self.b, transpose=flip),
            body | ({"acc": 4} if whole and self.real else {"accumulate": dice.chance(0.7)}),
        ]
        return pick(dice, [*choices, *choices[1:], op("copy", from_=buffer, transpose=flip)])

    def compute(self) -> list[Entry]:
        dice, last = self.dice, self.side**2 - 1
        policy = pick(dice, FLOATS if self.real else ("int32", "int64"))
        ops = [paged("wait", self.b), op("acquire", policy=policy, half_sync=policy == "bf16")]
        ops.append(op(pick(dice, ("copy", "add")), from_=self.b))
        held = {"shape": [self.side] * 2}
        step = self._take_in(self.a, self.b, held)
        ops.append(loop(self.inner, paged("wait", self.a), step, paged("pop", self.a)))
        scale = {"multiplier": dice.edgy(-(2**40), 2**40), "shift": dice.between(0, 63)}
        after = [op("relu"), op("relu") if self.real else op("requantize", **scale)]
        after.append(generic(dice, self.real, [self.b, held], self.draft.tile, 1) | {"acc": 5})
        ops += [it | {"acc": it.get("acc", last)} for it in after if dice.chance(0.4)]
        ops += [paged("pop", self.b), paged("reserve", self.out), op("pack", into=self.out)]
        if ops[-4].get("acc") == 5:
            ops.append(op("pack", into={"buffer": self.out, "shape": [1, 1]}, acc=5))
        if dice.chance(0.2):
            ops.append(op("pack", into=self.out, accumulate=True))
        return [loop(self.results, *ops, paged("push", self.out), op("release"))]

    def writer(self, role: str) -> list[Entry]:
        dice, page, tile = self.dice, self.side**2, self.draft.tile
        down = len(self.draft.sites) * self.results * self.side
        shape = [it * tile - dice.between(0, tile - 1) for it in (down, self.side)]
        name = self.draft.tensor(shape, self.real ^ dice.chance(0.1), role)
        write = op(
            "write", from_=self.out, tensor=name, tile={"i0": page, "w0": page * self.results}
        )
        done = op(pick(dice, ("flush", "write_barrier")))
        store = loop(self.results, paged("wait", self.out), write, done, paged("pop", self.out))
        return [store, op("write_barrier")]


class Draft:
    def __init__(self, dice: Dice) -> None:
        self.dice, self.tile = dice, pick(dice, (2, 2, 2, 4, 4, 8))
        width, height = pick(dice, ((1, 1), (1, 1), (2, 1), (1, 2), (3, 1), (2, 2)))
        self.sites = [[x, y] for y in range(height) for x in range(width)][
            : 1 if self.tile > 4 else 4
        ]
        self.program: Entry = {"format": "tessera-choreo/1", "tile": self.tile, "groups": ["layer"]}
        self.program |= {
            it: [] for it in ("tensors", "buffers", "semaphores", "trips", "sections", "engines")
        }
        self.stored: list[Entry] = []  # by earlier sections

    def tensor(self, shape: list[int], real: bool, role: str) -> str:
        dice, name = self.dice, f"t{len(self.program['tensors'])}"
        entry: Entry = {
            "name": name,
            "shape": shape,
            "dtype": pick(dice, FLOATS if real else INTEGERS),
            "role": role,
        }
        if role in ("input", "param", "state"):
            reach = pick(dice, (1, 4, 4, 300, 2**31 - 1))
            drawn = {"seed": dice.between(0, 999), "low": -reach, "high": reach}
            entry["fill"] = pick(dice, (*[drawn] * 8, "iota", pick(dice, REALS)))
        self.program["tensors"].append(entry)
        return name

    def readable(self, real: bool) -> tuple[str, int]:
        if self.stored and self.dice.chance(0.6):
            entry = pick(self.dice, self.stored)
        else:
            shape = [self.dice.between(1, 3 * self.tile) for _ in range(2)]
            self.tensor([2, *shape], real, pick(self.dice, ("input", "param")))
            entry = self.program["tensors"][-1]
        *rest, cols = entry["shape"]
        rows = rest[0] * rest[-1] if rest[1:] else rest[0]
        return entry["name"], -(-rows // self.tile) * -(-cols // self.tile)

    def numbers(self, name: str, high: int) -> None:
        values = [[self.dice.between(0, high) for _ in range(2)] for _ in range(2)]
        entry = {"name": name, "shape": [2, 2], "dtype": "int16", "role": "input", "values": values}
        self.program["tensors"].append(entry)

    def trip(self) -> str:
        name, per = f"trip{len(self.program['trips'])}", self.dice.between(1, 3)
        self.numbers(name, 3 * per)
        trip = {"name": name, "tensor": name, "element": 2, "high": 3 * per - self.dice.chance(0.2)}
        self.program["trips"].append(trip | {"bias": self.dice.between(-2, 1), "per": per})
        return name

    def semaphore(self, name: str) -> str:
        self.program["semaphores"].append({"name": name})
        return name

    def engine(self, kind: str, sites: list[list[int]], ops: list[Entry]) -> None:
        entry = {"kind": kind, "section": self.program["sections"][-1], "sites": sites}
        items = [[self.sites.index(site)] for site in sites]
        self.program["engines"].append(entry | {"items": items, "ops": copy.deepcopy(ops)})

    def section(self, name: str, role: str) -> None:
        layer = Layer(self, name)
        meet = [op("barrier", group="layer")] if self.program["sections"] else []
        self.program["sections"].append(name)
        index = [paged("reserve", "index"), op("read", tensor="index", tile=0, into="index")]
        index += [op("read_barrier"), paged("push", "index"), paged("wait", "index")]
        for sites, ops in layer.readers():
            self.engine("reader", sites, [*meet, *index, *ops, paged("pop", "index")])
        self.engine("compute", self.sites, layer.compute())
        self.engine("writer", self.sites, [*meet, *layer.writer(role)])
        self.stored.append(self.program["tensors"][-1])


def draw(dice: Dice) -> Entry:
    draft, count = Draft(dice), pick(dice, (1, 1, 2))
    draft.numbers("index", 7)
    draft.program["buffers"].append(
        {"name": "index", "sites": draft.sites, "pages": 1, "dtype": "int8"}
    )
    for number in range(1, count + 1):
        role = "output" if number == count else pick(dice, ("activation", "state", "output"))
        draft.section(f"s{number}", role)
    for buffer in draft.program["buffers"]:
        if buffer.get("alias") == "index":
            del buffer["alias"]
    return draft.program


def of_format_2(program: Entry) -> Entry:
    """With an idle ring that the host fills, so that a plain run keeps the hardware's rules."""
    tensor = program["tensors"][0]["name"]
    idle = {"name": "idle", "sites": [[7, 7]], "pages": 1, "dtype": "int8", "tensor": tensor}
    return program | {"format": "tessera-choreo/2", "buffers": [idle, *program["buffers"]]}


def places(holders: list[Entry]) -> Iterator[tuple[list[Entry], int]]:
    """Each operation, as its list and its index there."""
    for holder in holders:
        yield from ((holder["ops"], index) for index in range(len(holder.get("ops", ()))))
        yield from places(holder.get("ops", []))


def damage(dice: Dice, program: Entry) -> None:
    """Deletes, doubles or swaps an operation, nudges one of its numbers, or overlaps buffers."""
    everything = list(places(program["engines"]))
    name = pick(dice, sorted({ops[index]["op"] for ops, index in everything}))
    named = [(ops, index) for ops, index in everything if ops[index]["op"] == name]
    (ops, index), kind = pick(dice, named if dice.chance(0.5) else everything), dice.between(0, 9)
    target = ops[index]
    if kind < 2:
        del ops[index]
    elif kind < 4:
        ops.insert(index, copy.deepcopy(target))
    elif kind < 6:
        ops[index : index + 2] = ops[index : index + 2][::-1]
    elif kind == 6 and dice.chance(0.5):
        program["buffers"][-1]["alias"] = program["buffers"][-2]["name"]
    else:
        _nudge(dice, target)


def _nudge(dice: Dice, target: Entry) -> None:
    implied = {"pages": 1} if "buffer" in target else {"acc": 0} if target["op"] == "pack" else {}
    if target["op"] in ("send", "multicast", "write", "flush", "sem_inc"):
        implied = {"noc": dice.between(0, 1)} | ({} if target["op"] == "flush" else {"channel": 1})
    fields: Entry = implied | {key: it for key, it in target.items() if key in _NUDGED}
    if not fields:
        return
    key, by = pick(dice, sorted(fields)), pick(dice, (1, 1, 1, -1, 8))
    if isinstance(fields[key], dict):
        target[key] = fields[key] | {"const": fields[key].get("const", 0) + by}
    elif type(fields[key]) is int:
        moved, least = fields[key] + by, 1 if key == "pages" else 0
        target[key] = moved % 2 if key in ("noc", "channel") else max(moved, least)
