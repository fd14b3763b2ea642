"""What one instruction may be, and where a lowering may put things, from the vendors' manuals."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

BYTES = {"f64": 8, "f32": 4, "i32": 4, "tf32": 4, "f16": 2, "bf16": 2, "i8": 1, "e4m3": 1}
NAMED_BARRIERS = 16
# Dense MFMA instructions of AMD's ISA guides, as "type:m x k", with n equal to m.
_EVERY_CDNA = "f32:32x1 f32:32x2 f32:16x1 f32:16x4 f32:4x1 f16:32x4 f16:32x8 f16:16x4 f16:16x16"
_EVERY_CDNA += " f16:4x4 i8:32x4 i8:16x4 i8:4x4 bf16:32x4"
_UNTIL_CDNA2 = "i8:32x8 i8:16x16 bf16:32x2 bf16:16x2 bf16:16x8 bf16:4x2"
_SINCE_CDNA2 = "bf16:32x8 bf16:16x4 bf16:16x16 bf16:4x4 f64:16x4 f64:4x4"
_CDNA3 = "i8:32x16 i8:16x32 tf32:32x4 tf32:16x8 e4m3:32x16 e4m3:16x32"
MFMA = {
    "gfx908": f"{_EVERY_CDNA} {_UNTIL_CDNA2}".split(),
    "gfx90a": f"{_EVERY_CDNA} {_UNTIL_CDNA2} {_SINCE_CDNA2}".split(),
    "gfx942": f"{_EVERY_CDNA} {_SINCE_CDNA2} {_CDNA3}".split(),
}
# The k of mma.sync's m16n8 shapes on sm_90 and later.
_MMA = {"f16": (8, 16), "bf16": (8, 16), "tf32": (4, 8), "f64": (4, 8, 16)}
_MMA_OF_BYTES = (16, 32)


def _accumulates(target: str, given: str, total: str) -> bool:
    if given in ("f16", "e4m3") and target.startswith("sm"):
        return total in ("f16", "f32")
    return total == {"i8": "i32", "f64": "f64"}.get(given, "f32")


def _has_descriptor(operand: Mapping[str, Any]) -> bool:
    swizzle = operand["swizzle"]
    return not operand["padding"] and swizzle * BYTES[operand["dtype"]] in (0, 32, 64, 128)


def _is_wgmma(case: Any) -> bool:
    (m, n, k), a, b, warps = case["shape"], case["a"], case["b"], set(case["warps"])
    dtype = a["dtype"]
    widths = (8, 16, 24, *range(32, 257, 16)) if dtype == "i8" else range(8, 257, 8)
    shared = [it for it in (a, b) if it["space"] == "shared"]
    return (
        case["target"] == "sm_90a"
        and (m, k * BYTES[dtype]) == (64, 32)
        and dtype not in ("f64", "f32")
        and n in widths
        and not case["solo"]
        and all(warp ^ bit in warps for warp in warps for bit in (1, 2))
        and a["space"] in ("shared", "register")
        and (b["space"], case["total"]["space"]) == ("shared", "register")
        and all(_has_descriptor(it) and (it["k_major"] or BYTES[dtype] == 2) for it in shared)
    )


def _is_tcgen05(case: Any) -> bool:
    (m, n, k), a, b = case["shape"], case["a"], case["b"]
    dtype = a["dtype"]
    widths = (8, 16, 24, *range(32, 257, 16)) if dtype == "i8" else range(8, 257, 8)
    return (
        case["target"] == "sm_100a"
        and case["asynchronous"]
        and ((m in (64, 128) and n in widths) or (m == 32 and n in (64, 128, 256)))
        and k * BYTES[dtype] == 32
        and dtype not in ("f64", "f32")
        and (a["space"] == "shared" or (a["space"] == "tensor" and a["k_major"]))
        and (b["space"], case["total"]["space"]) == ("shared", "tensor")
        and all(_has_descriptor(it) for it in (a, b) if it["space"] == "shared")
        and (b["k_major"] or BYTES[dtype] > 1 or n % 16 == 0)
        and all(it["k_major"] or dtype != "tf32" or it["swizzle"] == 32 for it in (a, b))
    )


def _is_of_a_warp(case: Any) -> bool:
    (m, n, k), dtype = case["shape"], case["a"]["dtype"]
    if case["solo"] or case["asynchronous"]:
        return False
    if any(case[it]["space"] == "tensor" for it in ("a", "b", "total")):
        return False
    if case["target"] in MFMA:
        return m == n and f"{dtype}:{m}x{k}" in MFMA[case["target"]]
    return (m, n) == (16, 8) and k in _MMA.get(dtype, _MMA_OF_BYTES if BYTES[dtype] == 1 else ())


def matrix_is_legal(case: Any) -> bool:
    """A and B have one type, and are large enough for every shape."""
    fits = _is_wgmma(case) or _is_tcgen05(case) or _is_of_a_warp(case)
    return fits and _accumulates(case["target"], case["a"]["dtype"], case["total"]["dtype"])


def copy_is_legal(case: Any) -> bool:
    """Of a row-major tile, to or from rows of 16 bytes in the space `far`."""
    size, dims = BYTES[case["dtype"]], case["dims"]
    unit = 4 if case["kind"] == "asynchronous" else 16
    run = dims[-1] * size if case["padding"] else math.prod(dims) * size
    span = case["swizzle"] * size
    by_map = case["kind"] == "asynchronous" or span in (0, 32, 64, 128)
    gaps = case["padding"] * size, case["far_padding"] * BYTES["f16"]
    return case["far"] == "global" and by_map and all(it % unit == 0 for it in (run, *gaps))


def copy_alignment(case: Any) -> int:
    if case["kind"] == "asynchronous":
        return 4
    if case["swizzle"]:
        return {32: 256, 64: 512, 128: 1024}[case["swizzle"] * BYTES[case["dtype"]]]
    return 128 if len(case["dims"]) > 1 and not case["padding"] else 16


def faults_of_barriers(lowering: Any, needs_memory: set[str]) -> Iterator[str]:
    """Of a lowering as its dictionary holds it, for an NVIDIA target."""
    numbers = [*lowering.get("role_syncs", {}).values()]
    numbers += [lowering["block_sync"]] if "block_sync" in lowering else []
    spans = [range(it["offset"], it["offset"] + it["bytes"]) for it in lowering["regions"].values()]
    for name, it in lowering["barriers"].items():
        if it["offset"] is None:
            numbers += range(it["first"], it["first"] + it["stages"])
        else:
            spans.append(range(it["offset"], it["offset"] + 8 * it["stages"]))
        if name in needs_memory if it["offset"] is None else it["offset"] % 8:
            yield f"{name} is at {it['offset']}"
    if len(set(numbers)) < len(numbers) or max(numbers, default=0) >= NAMED_BARRIERS:
        yield f"the named barriers are {numbers}"
    for one, other in itertools.pairwise(sorted(spans, key=lambda it: it.start)):
        if one.stop > other.start or other.stop > lowering["shared_bytes"]:
            yield f"{other} overlaps or overflows"
