"""Generic bodies written over whole tensors, before anything is placed.

Such a term has leaves that a body lacks: ROW and COL, an element's place in its tensor's plane;
STEP, which a fold runs through; FOLDED, that fold's result; and fetches from other tensors.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from tessera.choreo._arrays import Array
from tessera.choreo._values import Value, value_of

TILE = 32
ROW, COL, STEP, FOLDED = (Value(name, {}) for name in ("row", "col", "step", "folded"))

Term = Any  # a Value, or a Python number
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}


@dataclass(eq=False)
class Item:
    """A tensor of the graph that is placed, and the operator that defines it."""

    name: str
    op: str
    shape: tuple[int, ...]
    dtype: str
    range: tuple[int, int]
    operands: Sequence["Item"] = field(default=(), repr=False)
    attributes: SimpleNamespace = field(default_factory=SimpleNamespace)
    value: Array | None = field(default=None, repr=False)
    role: str = "activation"
    kept: bool = False  # it is stored, even where it could be fused
    wrapped: bool = False  # a vector in rows of TILE elements, so that it fills its tiles

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def plane(self) -> tuple[int, int]:
        if self.wrapped:
            return self.size // TILE, TILE
        return math.prod(self.shape[:-1]), self.shape[-1] if self.shape else 1

    @property
    def tiles(self) -> tuple[int, int]:
        return -(-self.plane[0] // TILE), -(-self.plane[1] // TILE)

    @property
    def tile_bytes(self) -> int:
        return TILE * TILE * np.dtype(self.dtype.replace("fp", "float")).itemsize


def narrowest(low: int, high: int) -> str:
    bits = max(high, ~low, 0).bit_length() + 1
    return f"int{max(1 << (bits - 1).bit_length(), 8)}"


def constant(name: str, value: Array, wrapped: bool = False) -> Item:
    bounds = (int(value.min()), int(value.max())) if value.size else (0, 0)
    if wrapped:
        value = np.pad(value, (0, -value.size % TILE), "edge")
    item = Item(name, "constant", value.shape, narrowest(*bounds), bounds, role="param")
    item.value, item.wrapped = value, wrapped
    return item


def is_whole(value: Value, number: int | None) -> bool:
    held = value.fields.get("value")
    return value.op == "constant" and type(held) is int and held == number


def simplest(term: Term) -> Value:
    """The term without last steps that change no integer, such as adding 0."""
    value = value_of(term)
    if value.op in _NEUTRAL and is_whole(value.fields["b"], _NEUTRAL[value.op]):
        return simplest(value.fields["a"])
    if value.op in ("add", "mul") and is_whole(value.fields["a"], _NEUTRAL[value.op]):
        return simplest(value.fields["b"])
    return value


def unravel(index: Term, shape: Sequence[int]) -> list[Term]:
    coordinates = []
    for axis, extent in enumerate(shape):
        if extent <= 1:
            coordinates.append(0)
            continue
        whole = index // max(math.prod(shape[axis + 1 :]), 1)
        outermost = math.prod(shape[:axis]) == 1
        coordinates.append(whole if outermost else whole % extent)
    return coordinates


def ravel(coordinates: Sequence[Term], shape: Sequence[int]) -> Term:
    index = 0
    for coordinate, extent in zip(coordinates, shape, strict=True):
        index = index * extent + coordinate
    return index


def here(shape: Sequence[int]) -> list[Term]:
    """The coordinates of the element that is computed."""
    return [*unravel(ROW, shape[:-1]), COL] if shape else []


def within(index: Term, extent: int) -> Term:
    return (index > -1) * (index < extent)


def among(value: Term, low: Term, high: Term) -> Value:
    """An index that depends on data, with bounds that do not."""
    return Value("among", {"a": value_of(value), "b": value_of(low), "c": value_of(high)})


def fetch_at(item: Item, row: Term, col: Term, when: Sequence[Term] = (), fill: int = 0) -> Term:
    """An element of `item`'s plane, or `fill` unless every condition of `when` holds."""
    if not item.size:
        return fill
    if item.op == "constant" and item.range[0] == item.range[1] and not when:
        return item.range[0]
    place = {"row": simplest(row), "col": simplest(col), "when": tuple(map(value_of, when))}
    return Value("fetch", {"item": item, "fill": fill, **place})


def fetch(item: Item, at: Sequence[Term], when: Sequence[Term] = (), fill: int = 0) -> Term:
    if item.wrapped:
        return fetch_at(item, at[0] >> 5, at[0] & (TILE - 1), when, fill)
    return fetch_at(item, ravel(at[:-1], item.shape[:-1]), at[-1] if at else 0, when, fill)


def spread(at: Sequence[Term], shape: Sequence[int]) -> list[Term]:
    """The coordinates in `shape` that broadcast to `at`."""
    mine = at[len(at) - len(shape) :]
    return [0 if extent == 1 else it for it, extent in zip(mine, shape, strict=True)]


def broadcast(item: Item, shape: Sequence[int]) -> Term:
    if item.plane[0] == math.prod(shape[:-1]):
        return fetch_at(item, ROW, COL if item.plane[1] > 1 else 0)
    return fetch(item, spread(here(shape), item.shape))


def children(value: Value) -> list[Value]:
    return [it for it in value.fields.values() if type(it) is Value] + [
        *value.fields.get("when", ())
    ]


def walk(*roots: Term) -> Iterator[Value]:
    """Each node once, after its arguments."""
    seen: set[int] = set()
    stack = [(value_of(root), False) for root in roots]
    while stack:
        value, ready = stack.pop()
        if ready:
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            stack += [(value, True), *((it, False) for it in children(value))]


def fetches(term: Term) -> list[Value]:
    return [it for it in walk(term) if it.op == "fetch"]


_ON_ARRAYS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.floor_divide,
    "min": np.minimum,
    "max": np.maximum,
    "less": np.less,
    "equal": np.equal,
    "shift_right": np.right_shift,
    "bit_and": np.bitwise_and,
}


def evaluate(term: Value, known: dict[int, Any], end: str) -> Array:
    """An index at every place of `known`'s arrays. Data takes its `end`, "b" or "c" of `among`."""
    if id(term) not in known:
        fields = term.fields
        if term.op == "constant":
            result = np.full((1, 1, 1), fields["value"])
        elif term.op == "among":
            result = evaluate(fields[end], known, end)
        else:
            result = _ON_ARRAYS[term.op](*(evaluate(fields[key], known, end) for key in "ab"))
        known[id(term)] = result
    found: Array = known[id(term)]
    return found
