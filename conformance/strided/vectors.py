"""Every entry and every rule of the strided tiler."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from conformance import Case, Dice, Skip, Vector, missing
from conformance.strided.answers import answered, check, record
from conformance.strided.drawing import NUMBERS
from conformance.strided.oracle import View, dtype_of

__all__ = ["PAGES", "build", "check", "record", "skip"]

PAGES = ("docs/strided.md",)
GUARD = 16
Cases = Iterator[tuple[str, str, Case]]  # a name, the rules, the case


def skip() -> Skip | None:
    return missing("ml_dtypes")


def _dense(offset: int, shape: Sequence[int], size: int, columns: bool = False) -> View:
    parts = [shape[:axis] if columns else shape[axis + 1 :] for axis in range(len(shape))]
    return {"offset": offset, "shape": [*shape], "strides": [size * math.prod(p) for p in parts]}


def _call(entry: str, dtype: str, dst: Sequence[int], *sources: Sequence[int], **rest: Any) -> Case:
    """A row-major destination, then column-major sources, between guard bytes."""
    size, end, views = dtype_of(dtype).itemsize, GUARD, list[View]()
    for shape in (dst, *sources):
        views.append(_dense(end, shape, size, columns=bool(views)))
        end += size * math.prod(shape) + GUARD
    case = {"entry": entry, "dtype": dtype, "dst": views[0], "sources": views[1:]}
    return {**case, "memory": Dice(entry + dtype).randbytes(end), "cache_bytes": 1024, **rest}


def _copies() -> Cases:
    for dtype in ("uint8", "uint16", "V3", "float32", "float64", "complex128"):
        shape = [70, 37] if dtype == "uint8" else [19, 17]
        for entry in ("copy", "copy_plan"):
            yield f"{entry}_{dtype}", "COPY-1", _call(entry, dtype, shape, shape, route="tiled")
    shapes = {"rank_0": [], "empty": [3, 0, 2], "one": [1, 1], "rank_9": [2] * 7 + [3, 3]}
    for name, shape in (shapes | {"three_planes": [67, 3], "rank_32": [1, 1, 1, 2] * 8}).items():
        yield name, "COPY-1", _call("copy", "uint8", shape, shape)
    yield (
        "transpose",
        "COPY-2",
        _call("transpose", "uint16", [7, 3, 5], [3, 5, 7], numbers=[2, 0, 1]),
    )
    yield "reverse", "COPY-3", _call("reverse", "uint16", [3, 5, 7], [3, 5, 7], numbers=[0, 2])
    yield "slice", "COPY-4", _call("slice", "uint8", [4, 9], [9, 11], numbers=[1, 9, 2, -1])
    yield (
        "concatenate",
        "COPY-5",
        _call("concatenate", "V3", [4, 9], [4, 2], [4, 0], [4, 7], axis=1),
    )
    for start in (3, 4):
        case = _call("dynamic_update", "uint16", [9, 8], [7, 5], numbers=[1, start])
        yield f"dynamic_update_at_{start}", "COPY-6", case
    for dtype in ("int8", "float32"):
        case = _call("scatter_add", dtype, [3, 9], [5, 9], numbers=[2, 0, 2, 2, 0], axis=0)
        yield f"scatter_add_{dtype}", "COPY-7", case


def _updates() -> Cases:
    for dtype in (*NUMBERS, "bfloat16"):
        kind = dtype_of(dtype).kind
        alpha, beta = ([3, 0], [101, 0]) if kind in "iu" else ([0.3125, 0], [-1.6875, 0])
        factors = {
            "alpha": [alpha[0], 2.5 if kind == "c" else 0.0],
            "beta": beta,
            "conjugate": kind == "c",
        }
        case = _call("update_plan", dtype, [9, 11], [9, 11], **factors)
        if kind not in "iu":  # numbers of one size, whose sums show a fused multiply-add
            part = np.finfo(dtype).dtype if kind == "c" else dtype_of(dtype)
            values = Dice(dtype).array([len(case["memory"]) // part.itemsize], "int16") / 77
            case["memory"] = values.astype(part).tobytes()
        yield f"update_{dtype}", "UPDATE-1 UPDATE-2", case

    odd = [0x7F800000, 0x3F800000, 0xFFC01234, 0x80000000, 0x7F800001, 0xFF800000, 1, 0x7F7FFFFF]
    rules = {(1, 1): "UPDATE-3", (2, 0): "UPDATE-4", (0, 1): "UPDATE-4", (1, 0): "UPDATE-6"}
    for dtype in ("float32", "complex64"):
        for (alpha_real, beta_real), rule in rules.items():
            factors = {"alpha": [alpha_real, 0], "beta": [beta_real, 0], "conjugate": False}
            case = _call("update", dtype, [8, 8], [8, 8], **factors)
            case["memory"] = np.resize(np.array(odd, "<u4"), len(case["memory"]) // 4).tobytes()
            yield f"{dtype}_specials_{alpha_real}_{beta_real}", f"{rule} UPDATE-5", case


def _overlaps() -> Cases:
    plain = {"alpha": [1, 0], "beta": [1, 0], "conjugate": False}
    for side in (2, 23):
        case = _call("update", "int16", [side, side], [side, side], **plain)
        case["sources"][0]["offset"] = case["dst"]["offset"]
        yield f"plus_its_transpose_{side}", "OVERLAP-1", case
    case = _call("copy", "float32", [40], [40])
    case["sources"][0]["offset"] = case["dst"]["offset"] - 3
    yield "shifted_by_three_bytes", "OVERLAP-1", case
    for entry in ("copy", "update", "copy_plan"):
        case = _call(entry, "int16", [4, 5], [4, 5], **(plain if entry == "update" else {}))
        case["dst"]["strides"] = [2, 2]
        yield f"{entry}_onto_repeats", "OVERLAP-2", case


def build() -> Iterator[Vector]:
    for name, rules, case in (*_copies(), *_updates(), *_overlaps()):
        yield Vector(name, rules.split(), answered(case))
