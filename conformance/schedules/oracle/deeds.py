"""A document's actions with their numbers worked out. Memory is a set of bytes, one bit each.

Regions are matrices with no layout, and their stages need no alignment between them.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

Slot = tuple[str, int, int]  # a barrier, its stage and its block
TYPE_BYTES = {"f16": 2, "f32": 4}
TENSOR_LANES = 128


class Touch(NamedTuple):
    region: str
    space: str
    block: int
    bits: int
    writes: bool


@dataclass
class Deed:
    do: str
    given: Mapping[str, Any]
    touches: list[Touch]
    slots: list[Slot]
    numbers: dict[str, int]
    # Who does it: "threads", "copy", "bulk", "warpgroup", "core", or "lanes" for a role's own
    # threads on tensor memory.
    unit: str
    queue: str | None  # the groups that it joins
    turn: int = 0  # how many like it came before
    awaits: frozenset[int] = field(default_factory=frozenset)

    @cached_property
    def late(self) -> bool:
        return bool(self.given.get("asynchronous")) or self.unit in ("bulk", "core")

    @cached_property
    def proxied(self) -> bool:
        return self.unit in ("bulk", "warpgroup", "core")

    @cached_property
    def by_one_thread(self) -> bool:
        return self.unit in ("bulk", "core") or self.do == "expect" or "elected" in self.given


def number(value: int | str, names: Mapping[str, int]) -> int:
    return int(eval(str(value), {"__builtins__": {}}, dict(names)))


class Addresses:
    def __init__(self, document: Any) -> None:
        self.regions = {it["name"]: it for it in document["regions"]}
        self._starts: dict[tuple[str, int], int] = {}
        self._end = 0
        self._known: dict[object, int] = {}

    def stage_bytes(self, name: str) -> int:
        rows, columns = self.regions[name]["dims"]
        return int(rows * columns * TYPE_BYTES[self.regions[name]["dtype"]])

    def _start(self, name: str, block: int) -> int:
        region = self.regions[name]
        if "within" in region:
            unit = 4 * TENSOR_LANES if region.get("space") == "tensor" else 1
            return self._start(region["within"], block) + int(region.get("offset", 0)) * unit
        key = name, 0 if region.get("space") == "global" else block
        if key not in self._starts:
            self._starts[key] = self._end
            self._end += self.stage_bytes(name) * region.get("stages", 1)
        return self._starts[key]

    def bits(self, name: str, stage: int, block: int, box: tuple[range, ...]) -> int:
        """In tensor memory a byte's lane is its address mod 128."""
        if (key := (name, stage, block, box)) not in self._known:
            region, found = self.regions[name], 0
            size, width = TYPE_BYTES[region["dtype"]], region["dims"][1]
            for row, byte in itertools.product(box[0], range(box[1][0] * size, box[1].stop * size)):
                in_tensor = region.get("space") == "tensor"
                found |= 1 << (
                    byte * TENSOR_LANES + row if in_tensor else row * width * size + byte
                )
            start = self._start(name, block) + stage * self.stage_bytes(name)
            self._known[key] = found << start
        return self._known[key]


def _touches(
    memory: Addresses, it: Any, names: Mapping[str, int], operand: Any, writes: bool
) -> Iterator[Touch]:
    operand = {"region": operand} if isinstance(operand, str) else operand
    name, own = operand["region"], names["rank"]
    region = memory.regions[name]
    space = region.get("space", "shared")
    stage = number(operand.get("stage", it.get("stage", 0)), names) % region.get("stages", 1)
    box = [range(dim) for dim in region["dims"]]
    for part in operand.get("parts", ()):
        axis, start = part.get("axis", 0), number(part["start"], names)
        box[axis] = box[axis][start:][: part["size"]]
    blocks = [number(operand.get("block", own), names)]
    if "pair" in it and "barrier" not in it:
        blocks = [own, own ^ 1]
    elif writes and "blocks" in it:
        blocks = sorted({number(rank, names) for rank in it["blocks"]})
    for block in blocks:
        yield Touch(name, space, block, memory.bits(name, stage, block, tuple(box)), writes)


def _unit(it: Any, touches: list[Touch]) -> tuple[str, str | None]:
    """Who does an action, and the queue that it joins."""
    late, tensor = it.get("asynchronous"), [touch for touch in touches if touch.space == "tensor"]
    if it["do"] == "tensor_commit":
        return "core", None
    if it["do"] == "load" and "barrier" in it:
        return "bulk", None
    if not late or not touches:
        return "lanes" if tensor else "threads", None
    if tensor and (it["do"] == "compute" or any(touch.space == "shared" for touch in touches)):
        return "core", None
    if tensor:
        return "lanes", "tensor_store" if tensor[0].writes else "tensor_load"
    return {"load": "copy", "store": "bulk", "compute": "warpgroup"}[it["do"]], it["do"]


def _deed(document: Any, memory: Addresses, it: Any, names: Mapping[str, int]) -> Deed:
    fields = {"load": ("source", "region"), "store": ("region", "to")}.get(it["do"])
    reads, writes = it.get("reads", []), it.get("writes", [])
    if fields:
        reads, writes = ([it[name]] if name in it else [] for name in fields)
    touches = [
        touch
        for written, operands in ((False, reads), (True, writes))
        for operand in operands
        for touch in _touches(memory, it, names, operand, written)
    ]
    slots = []
    if "barrier" in it:
        stages = next(
            b.get("stages", 1) for b in document["barriers"] if b["name"] == it["barrier"]
        )
        blocks = [touch.block for touch in touches if touch.writes]
        blocks = blocks or sorted({number(rank, names) for rank in it.get("blocks", ["rank"])})
        stage = number(it.get("stage", 0), names) % stages
        slots = [(it["barrier"], stage, rank & ~1 if "pair" in it else rank) for rank in blocks]
    numbers = {key: number(it[key], names) for key in ("bytes", "parity", "pending") if key in it}
    given = {key: value for key, value in it.items() if value is not False}
    touches = [touch for touch in touches if touch.space != "register"]
    return Deed(it["do"], given, touches, slots, numbers, *_unit(it, touches))


def _unrolled(actions: Any, names: Mapping[str, int]) -> Iterator[tuple[Any, Mapping[str, int]]]:
    for it in actions:
        if it["do"] == "loop":
            for turn in range(number(it["count"], names)):
                yield from _unrolled(it["actions"], {**names, it.get("name", "_"): turn})
        elif it["do"] != "when":
            yield it, names
        elif number(it["condition"], names):
            yield from _unrolled(it["actions"], names)


def _commits(deed: Deed, queue: str) -> bool:
    closes = deed.do == "commit" or (deed.do == "wait_async" and "pending" not in deed.given)
    return closes and deed.given.get("queue", queue) == queue


def _awaited(wait: Deed, earlier: list[Deed]) -> Iterator[int]:
    """The asynchronous deeds that a wait_async waits for."""
    for start, work in enumerate(earlier):
        if work.queue and wait.given.get("queue", work.queue) == work.queue:
            commits = [it for it in earlier[start:] if _commits(it, work.queue)]
            if len(commits) > wait.numbers.get("pending", -1):
                yield start


def deeds_of(document: Any, memory: Addresses, role: Any, names: Mapping[str, int]) -> list[Deed]:
    """`names` holds the trips, and the block's "rank"."""
    deeds = [_deed(document, memory, *it) for it in _unrolled(role["actions"], names)]
    kin = [(it.do, it.slots, it.given.get("scope", "block")) for it in deeds]
    for at, deed in enumerate(deeds):
        deed.turn = kin[:at].count(kin[at])
        if deed.do == "wait_async":
            deed.awaits = frozenset(_awaited(deed, deeds[:at]))
    return deeds
