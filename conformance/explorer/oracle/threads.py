"""What each thread of a choreography runs. A compute engine's packer may be one of its own."""

from collections import Counter
from typing import Any, NamedTuple

from conformance.explorer.oracle.rings import Entry, block

_PACKING = ("reserve", "assume_room", "pack", "pack_opaque", "push")
_UNPACKING = ("wait", "assume_pages", "generic", "unpack", "pop", "acquire", "release")


class Thread(NamedTuple):
    """An operation that `needs` (thread, count) waits until that thread has taken so many steps."""

    engine: int
    ops: list[Entry]


def unrolled(ops: list[Entry], counters: dict[str, int], trip: int, depth: int = 0) -> list[Entry]:
    def known(value: Any) -> Any:
        if isinstance(value, dict) and counters.keys() >= value.keys():
            return sum(factor * counters[name] for name, factor in value.items())
        if isinstance(value, dict):
            return {key: known(it) for key, it in value.items()}
        return [*map(known, value)] if isinstance(value, list) else value

    steps = []
    for op in ops:
        if op["op"] != "loop":
            steps.append(known(op))
            continue
        for count in range(trip if isinstance(op["count"], str) else op["count"]):
            steps += unrolled(op["ops"], counters | {f"i{depth}": count}, trip, depth + 1)
    return steps


def source_of(generic: Entry) -> Entry | None:
    return block(generic["body"][0]["from"]) if "from" in generic["body"][0] else None


def split(whole: Thread, first: int) -> list[Thread]:
    """The threads `first` and `first` + 1: one that unpacks, and one that packs.

    A pack follows the reads before it. Any operation that is neither thread's is a step of both.
    """
    unpacker: list[Entry] = []
    packer: list[Entry] = []
    pushed: Counter[str] = Counter()
    read = joined = 0
    for op in whole.ops:
        if op["op"] in _PACKING:
            packer.append(op | {"needs": (first, joined if "buffer" in op else read)})
            pushed.update({op["buffer"]: op.get("pages", 1)} if op["op"] == "push" else {})
        elif op["op"] not in _UNPACKING:
            unpacker.append(op | {"needs": (first + 1, len(packer))})
            read = joined = len(unpacker)
        elif op["op"] == "generic" and (tiles := source_of(op)):
            if tiles.get("reserved"):
                tiles = tiles | {"page": pushed[tiles["buffer"]] + tiles.get("first", 0)}
            unpacker.append(op | {"body": [{"from": tiles}]})
            read = len(unpacker)
        else:
            unpacker.append(op)
            read = len(unpacker) if op["op"] == "unpack" else read
    return [Thread(whole.engine, unpacker), Thread(whole.engine, packer)]


def next_ahead(ops: list[Entry], at: int, taken: frozenset[int]) -> int | None:
    """The step that one thread could take next while the other is blocked at `at`.

    The steps that use the accumulator keep their order.
    """
    packs, held = ops[at]["op"] == "wait", False
    for number in range(at, len(ops)):
        op = ops[number]
        tiles = source_of(op) if op["op"] == "generic" else None
        if op["op"] not in (*_PACKING, *_UNPACKING) or (tiles and tiles.get("reserved")):
            return None
        if number in taken:
            continue
        if (op["op"] in (*_PACKING, "release")) == packs:
            return None if held and "buffer" not in op else number
        held |= "buffer" not in op
    return None
