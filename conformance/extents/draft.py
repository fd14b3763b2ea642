"""A draft in which an axis is open wherever its size is a multiple of an extent's most."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance import Array, Case, Dice
from conformance.ops.draft import Draft
from conformance.ops.oracle.extents import declared, shape_at
from conformance.ops.oracle.terms import GraphNode


class OpenDraft(Draft):
    """An extent stands in a shape as its most, so each has a prime of its own."""

    def extent_to(self, most: int, least: int = 1) -> int:
        self.extents.append({"least": least, "most": most, "total_of": -1})
        return most

    def total(self, summed: int, most: int) -> int:
        index = self.index_of(summed)
        self.extents.append({**self.extents[index], "most": most, "total_of": index})
        return most

    def index_of(self, most: int) -> int:
        return [it["most"] for it in self.extents].index(most)

    def product_in(self, size: int) -> list[int]:
        for index, it in enumerate(self.extents):
            if size and size % it["most"] == 0:
                return [index, *self.product_in(size // it["most"])]
        return []

    def mark(self, node: GraphNode) -> None:
        products = [self.product_in(size) for size in node["shape"]]
        if any(products) and node["op"] != "constant":
            node["open"] = products

    def appended(self, x: int, total: int, dtype: str | None = None) -> int:
        return self.add("append", [x], [], dtype, [total, *self.shape(x)[1:]])

    def positions(self, count: int, total: int | None = None) -> int:
        return self.add("positions", [], [self.index_of(total) if total else -1], None, [count])


def with_runs(dice: Dice, case: Case, runs: Sequence[dict[str, Any]]) -> Case:
    """Cuts each step's inputs, which have their greatest shapes, to those of its run.

    A total is taken to go on as if every run that stays within it succeeds.
    """
    graph, steps = case["graph"], []
    extents = declared(graph["extents"])
    totals = dict.fromkeys((e for e, it in enumerate(extents) if it["total_of"] >= 0), 0)
    for inputs, run in zip(case["steps"], runs, strict=True):
        values = dict(zip(sorted({*range(len(extents))} - {*totals}), run["extents"], strict=True))
        totals = {e: max(total - run.get("back", 0), 0) for e, total in totals.items()}
        after = {e: total + values[extents[e]["total_of"]] for e, total in totals.items()}
        if all(total <= extents[e]["most"] for e, total in after.items()):
            totals = after
        at = [(values | after)[e] for e in range(len(extents))]
        shapes = (
            shape_at(graph["nodes"][port["node"]], graph["extents"], at) for port in graph["inputs"]
        )
        steps.append([_cut(dice, *both) for both in zip(inputs, shapes, strict=True)])
    return {**case, "steps": steps, "runs": list(runs)}


def _cut(dice: Dice, array: Array, shape: Sequence[int]) -> Array:
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = array.take(np.arange(size) + dice.between(0, 1000), axis, mode="wrap")
    return array
