"""What a drawn kernel does, from its description and with no compiler.

A loader fills a ring and a reader empties it, in two nested loops. An *expression* is a number, a
name, or a list of a sign and its operands.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any

Signal = tuple[str, str, int, int | None]  # what is done, to which barrier, the stage, the parity
Launch = tuple[tuple[Signal, ...], ...]  # the reader's, and the loader's
SITES = {
    "loader": ("await_empty", "expect_full"),
    "reader": ("await_full", "release_empty"),
}
_SIGNS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    ">>": operator.rshift,
    "<<": operator.lshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    "==": operator.eq,
    "!=": operator.ne,
    "minimum": min,
    "maximum": max,
    "//": lambda a, b: int(Fraction(a, b)),  # towards zero, as in C
    "%": lambda a, b: a - b * int(Fraction(a, b)),
    "below": lambda a, b: a % 2**32 < b % 2**32,
    "where": lambda condition, a, b: a if condition else b,
}


def value(expression: Any, names: Mapping[str, int]) -> int:
    if isinstance(expression, list):
        sign, *operands = expression
        return int(_SIGNS[sign](*(value(it, names) for it in operands)))
    return names[expression] if isinstance(expression, str) else int(expression)


def _signals(case: Any, role: str, names: Mapping[str, int]) -> Iterator[Signal]:
    stages, fault, turn = case["stages"], case["fault"], 0
    for tile in range(value(case["tiles"], names)):
        own = {**names, "tile": tile}
        for step in range(value(case["steps"], own)):
            if not value(case["guard"], own | {"step": step}):
                continue
            for site in SITES[role]:
                kind = fault["kind"] if fault["site"] == site else None
                deed, barrier = site.split("_")
                parity = (turn // stages + (barrier == "empty") + (kind == "parity")) % 2
                stage = (turn + (kind == "stage")) % stages
                if kind != "deleted" and not (kind == "skipped" and turn == fault["turn"]):
                    yield deed, barrier, stage, parity if deed == "await" else None
            if role == "loader":
                yield "load", "full", turn % stages, None
            turn += 1


def launches(case: Any) -> set[Launch]:
    ranges = {name: range(low, high + 1) for name, (low, high) in case["ranges"].items()}
    ranges["pid"] = range(case["programs"])
    every = (dict(zip(ranges, it, strict=True)) for it in itertools.product(*ranges.values()))
    return {tuple(tuple(_signals(case, role, it)) for role in ("reader", "loader")) for it in every}


def document(case: Any, launch: Launch) -> Any:
    """One launch as a schedule, with one thread for each role. The reader reads in each turn."""
    stages, (read, loaded) = case["stages"], launch

    def action(signal: Signal) -> dict[str, Any]:
        deed, barrier, stage, parity = signal
        own: dict[str, dict[str, Any]] = {
            "await": {"do": "wait", "parity": parity},
            "expect": {"do": "arrive", "bytes": 16},
            "release": {"do": "arrive"},
            "load": {"do": "load", "region": "ring"},
        }
        return own[deed] | {"barrier": barrier, "stage": stage}

    reader, left, fault = [], list(read), case["fault"]
    for turn in range(sum(it[0] == "load" for it in loaded)):
        lacks = fault["kind"] == "deleted" or (fault["kind"] == "skipped" and turn == fault["turn"])
        first, last = (
            [] if lacks and fault["site"] == it else [left.pop(0)] for it in SITES["reader"]
        )
        use = [{"do": "compute", "reads": ["ring"], "stage": turn % stages}, {"do": "fence"}]
        reader += [*map(action, first), *use, *map(action, last)]
    roles = {"reader": reader, "loader": list(map(action, loaded))}
    return {
        "regions": [{"name": "ring", "dims": [1, 8], "dtype": "f16", "stages": stages}],
        "barriers": [{"name": it, "stages": stages} for it in ("full", "empty")],
        "trips": [],
        "roles": [
            {"name": name, "warps": [at], "solo": True, "actions": actions}
            for at, (name, actions) in enumerate(roles.items())
        ],
    }
