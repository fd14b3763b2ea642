"""Tensor memory, regions within others, clusters and limits of barriers, from the PTX manual."""

from typing import Any

TENSOR_COLUMNS = (32, 64, 128, 256, 512)
MOST_COUNTED = (1 << 20) - 1
# What a use asks of the start of its region, and of the start of a part of its rows.
ALIGNMENTS = {
    "threads": (16, 1),
    "mma": (16, 16),
    "wmma": (32, 32),
    "copy": (16, 4),
    "bulk": (128, 16),
    "swizzled": (256, 128),
}


def _cell(case: Any, row: int, column: int) -> tuple[int, int]:
    """The lane and the column of an accumulator's element: layouts G, B, F, and D or A."""
    n = case["n"]
    if case["m"] == 32:
        return row + 32 * (4 * column // n), column % (n // 4)
    if case["m"] == 128 and case["pair"]:
        return row + 64 * (2 * column // n), column % (n // 2)
    if case["m"] == 64:
        return (0, 32, 64, 96)[row // 16] + row % 16, column
    return row, column


def columns_to_allocate(case: Any) -> int | None:
    used = case["stages"] * (1 + max(_cell(case, 0, it)[1] for it in range(case["n"])))
    return next((it for it in TENSOR_COLUMNS if it >= used), None)


def tensor_faults(case: Any) -> set[str]:
    """Warps read a box of an accumulator that one instruction covers."""
    rows, columns = (range(start, start + size) for start, size in case["box"])
    lanes = {_cell(case, row, column)[0] for row in rows for column in columns}
    reached = {32 * (warp % 4) + lane for warp in case["warps"] for lane in range(32)}
    faults = {
        "instruction_issue": not lanes <= reached,
        "tensor_memory_exceeded": columns_to_allocate(case) is None,
        "bad_cluster": case["pair"] and case["blocks"] % 2 == 1,
    }
    return {code for code, found in faults.items() if found}


def guest_faults(case: Any) -> set[str]:
    """Of a tile of `bytes` at `offset` in a region of `room`, whose part begins at `first`."""
    whole, part = ALIGNMENTS[case["use"]]
    faults = {
        "layout_out_of_bounds": case["offset"] + case["bytes"] > case["room"],
        "operand_alignment": case["offset"] % whole or case["first"] % part,
    }
    return {code for code, found in faults.items() if found}


def cluster_faults(case: Any) -> set[str]:
    """Only threads and bulk loads name another block's memory, and only a commit is late there."""
    legal = ("threads", "bulk", "multicast", "commit", "paired", "unpaired")
    if case["way"] == "mixed":
        return {"bad_cluster"}
    return set() if case["way"] in legal else {"operand_space"}


def limit_faults(case: Any) -> set[str]:
    named = case["syncing_roles"] + case["block_sync"]
    return (
        {"barrier_limit"}
        if max(case["count"], case["bytes"]) > MOST_COUNTED or named > 16
        else set()
    )
