"""Draws calls of the tiler, and shrinks them."""

import copy
import math
from collections.abc import Iterator, Sequence

import numpy as np

from conformance import Case, Dice, missing
from conformance.strided.oracle import ARITHMETIC, View, dtype_of

ENTRIES = (
    *("copy", "copy_plan", "update", "update_plan", "transpose", "reverse", "slice"),
    *("concatenate", "dynamic_update", "scatter_add"),
)
NUMBERS = (
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
RAW = (
    "uint8",
    "uint8",
    "uint16",
    "float32",
    "float32",
    "float64",
    "complex128",
    "V3",
    "V12",
    "V40",
)
GUARD = 64
MAX_RANK = 32  # what every supported numpy takes


def any_shape(dice: Dice, elements: int) -> list[int]:
    """About so many elements, on few axes or many, with odd extents and extents of 1."""
    rank = dice.choice((0, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6, 9, 12, 16))
    shape: list[int] = []
    for left in range(rank, 0, -1):
        even = max(round((elements / math.prod(shape)) ** (1 / left)), 1)
        odd = dice.choice((1, 2, 3, 4, even + 1, 1 << even.bit_length() - 1, even * 2))
        shape.append(odd if left > 1 and dice.chance(0.5) else even)
    if dice.chance(0.1):
        shape += [1] * dice.between(0, MAX_RANK - rank)
    if len(shape) < MAX_RANK and dice.chance(0.02):
        shape.append(0)
    return dice.sample(shape, len(shape))


class MemoryMap:
    """Lays views out in one block of memory, with guard bytes between them."""

    def __init__(self, dice: Dice, size: int) -> None:
        self.dice, self.size, self.end = dice, size, GUARD

    def view(self, shape: Sequence[int], repeats: bool = False, overlap: bool = False) -> View:
        """Permuted, cropped, stepped and reversed. With `repeats`, one axis may not advance."""
        dice, rank = self.dice, len(shape)
        order = dice.sample(range(rank), rank) if dice.chance(0.5) else list(range(rank))
        rough = 1.5 / max(rank, 3) if dice.chance(0.5) else 0
        unit = 1 if dice.chance(0.1) else self.size
        strides, reach = [0] * rank, self.size
        if dice.chance(0.7):
            order.reverse()
        for axis in order:
            if dice.chance(rough):
                reach += unit * dice.choice((1, 1, 3, 16))
            strides[axis] = -reach if dice.chance(rough) else reach
            reach *= max(shape[axis], 1)
        if repeats and rank:
            strides[dice.between(0, rank - 1)] = dice.choice((0, 0, unit))
        spans = [stride * max(n - 1, 0) for stride, n in zip(strides, shape, strict=True)]
        start = GUARD if overlap else -(-self.end // GUARD) * GUARD
        start += unit * dice.choice((0, 0, 1, 2, 5))
        self.end = max(self.end, start + sum(map(abs, spans)) + self.size + GUARD)
        offset = start - sum(span for span in spans if span < 0)
        return {"offset": offset, "shape": list(shape), "strides": strides}

    def memory(self, name: str) -> bytes:
        """Any bits; or for floats, often ordinary values among zeros, infinities and NaNs."""
        dtype = dtype_of(name)
        if dtype.kind not in "fc" or self.dice.chance(0.4):
            return self.dice.randbytes(self.end)
        part = np.finfo(dtype).dtype
        values = self.dice.array([self.end // part.itemsize + 1], "int16", -2000, 2000) / 24
        for at, odd in enumerate((np.inf, -np.inf, -0.0, np.nan)):
            values[at * 7 :: 61 + at] = odd
        return bytes(values.astype(part))[: self.end]


def _factor(dice: Dice, name: str) -> list[float]:
    dtype = dtype_of(name)
    if dice.chance(0.45):
        return [dice.between(0, 1), 0]
    if dtype.kind in "iu":
        return [dice.edgy(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)), 0]
    return [dice.between(-200, 200) / 16, dice.between(-200, 200) / 16 if dtype.kind == "c" else 0]


def _arguments(dice: Dice, case: Case, shape: list[int]) -> tuple[list[int], list[list[int]]]:
    """Adds the entry's own arguments, and gives the shapes of the destination and the sources."""
    entry, rank = case["entry"], len(shape)
    if entry.startswith("update"):
        case |= {name: _factor(dice, case["dtype"]) for name in ("alpha", "beta")}
        case["conjugate"] = case["dtype"].startswith("complex") and dice.chance(0.5)
    elif entry == "transpose":
        case["numbers"] = dice.sample(range(rank), rank)
        return [shape[axis] for axis in case["numbers"]], [shape]
    elif entry == "reverse":
        case["numbers"] = dice.sample(range(rank), dice.between(0, rank))
    elif entry in ("slice", "dynamic_update"):
        starts = [dice.between(0, n // 3) if dice.chance(2 / max(rank, 2)) else 0 for n in shape]
        steps = [dice.choice((1, 1, 1, 2, -1)) if entry == "slice" and n else 1 for n in shape]
        part = [len(range(a, n, abs(s))) for a, n, s in zip(starts, shape, steps, strict=True)]
        if entry == "dynamic_update":
            case["numbers"] = [start + 1 if dice.chance(0.01) else start for start in starts]
            return shape, [part]
        starts = [a if s > 0 else n - 1 for a, n, s in zip(starts, shape, steps, strict=True)]
        case["numbers"] = starts + steps
        return part, [shape]
    elif entry in ("concatenate", "scatter_add"):
        case["axis"] = axis = dice.between(0, rank - 1)
        counts = [dice.between(0, min(shape[axis] + 2, 12) if shape[axis] else 0)]
        if entry == "concatenate":
            cuts = sorted(dice.between(0, shape[axis]) for _ in range(dice.between(0, 3)))
            counts = [b - a for a, b in zip([0, *cuts], [*cuts, shape[axis]], strict=True)]
        else:
            last = shape[axis] if dice.chance(0.05) else shape[axis] - 1
            case["numbers"] = [dice.edgy(0, last) for _ in range(counts[0])]
        return shape, [[*shape[:axis], count, *shape[axis + 1 :]] for count in counts]
    return shape, [shape]


def call(dice: Dice, entry: str, dtype: str, shape: list[int], plain: bool = False) -> Case:
    """A call with these shapes. Unless `plain`, its views may overlap, repeat or be refused."""
    case: Case = {"entry": entry, "dtype": dtype}
    shape, sources = _arguments(dice, case, shape)
    layout, odds = MemoryMap(dice, dtype_of(dtype).itemsize), 0 if plain else 0.12
    small = 0 < math.prod(shape) < 600 and entry not in ("concatenate", "scatter_add")
    case["dst"] = layout.view(shape)
    if small and dice.chance(odds) and any(extent > 1 for extent in shape):
        case["dst"]["strides"][shape.index(max(shape))] = 0
    case["sources"] = [layout.view(each, dice.chance(odds), dice.chance(odds)) for each in sources]
    return {**case, "memory": layout.memory(dtype)}


def draw(dice: Dice, profile: str) -> Case:
    entry = dice.choice(ENTRIES[:5] + ENTRIES)
    numbers = NUMBERS if missing("ml_dtypes") else (*NUMBERS, "bfloat16")
    at = dice.between(0, len(NUMBERS))
    dtype = numbers[at % len(numbers)] if entry in ARITHMETIC else RAW[at % len(RAW)]
    elements = dice.choice((5, 60, 60, 500, 500, 3000, 3000, 3000, 20_000, 20_000))
    if dice.chance(0.04):
        elements = dice.choice((1, 2)) * 2**20 // max(dtype_of(dtype).itemsize, 2)
    shape = any_shape(dice, elements)
    if not shape and entry in ("concatenate", "scatter_add"):  # they need an axis
        shape = [3]
    case = call(dice, entry, dtype, shape)
    case["threads"] = [1, dice.choice((2, 3, 5))] if elements > 3000 else [dice.choice((1, 2))]
    case["cache_bytes"] = dice.choice((0, 1024, 1024, 4096, 32768))
    if entry in ("copy", "update") and shape and dice.chance(0.04):
        if dice.chance(0.5):
            case["read_only"] = True
        else:
            case["sources"][0]["shape"][0] = 0 if shape[0] else 1
    return case


def shrink(case: Case) -> Iterator[Case]:
    case = {key: value for key, value in case.items() if key != "expect"}
    if case.get("threads") != [1]:
        yield {**case, "threads": [1]}
    views = [case["dst"], *case["sources"]]
    for old in sorted({n for view in views for n in view["shape"]} - {0, 1}, reverse=True):
        for new in sorted({1, old // 2, old - 1}):
            smaller = copy.deepcopy(case)
            for view in smaller["dst"], *smaller["sources"]:
                view["shape"] = [new if extent == old else extent for extent in view["shape"]]
            yield smaller
    end = GUARD + max(
        view["offset"] + sum(map(_reach, view["shape"], view["strides"])) for view in views
    )
    if end < len(case["memory"]):
        yield {**case, "memory": case["memory"][:end]}


def _reach(extent: int, stride: int) -> int:
    return max(extent - 1, 0) * max(stride, 0)
