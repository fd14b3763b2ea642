"""Random graphs with extents, over runs of different sizes: the oracle and every kernel set."""

import copy
from collections.abc import Iterator

from conformance import Case, Dice
from conformance._kernels import absent_sets as gaps
from conformance.extents.drawing import draw
from conformance.ops.answers import answered, check, record
from conformance.ops.oracle.terms import OPERATORS, SOURCES
from conformance.ops.shrinking import cut_after

__all__ = ["PROFILES", "answered", "check", "gaps", "generate", "record", "required", "shrink"]

PROFILES = ("acc32", "acc64")


def _reopen(dice: Dice, case: Case) -> Case:
    """One axis of a computed node is fixed at its most, or trades its extents with the next."""
    graph = copy.deepcopy(case["graph"])
    nodes = [node for node in graph["nodes"] if "open" in node and node["op"] not in SOURCES]
    if not nodes:
        return case
    products = dice.choice(nodes)["open"]
    axis = dice.choice([axis for axis, product in enumerate(products) if product])
    if dice.chance(0.8):
        products[axis] = []
    else:
        products[axis], products[axis - 1] = products[axis - 1], products[axis]
    return {**case, "graph": graph}


def generate(dice: Dice, profile: str) -> Case:
    case = draw(dice, profile)
    return _reopen(dice, case) if dice.chance(0.1) else case


def shrink(case: Case) -> Iterator[Case]:
    case = {key: value for key, value in case.items() if key not in ("file", "expect")}
    if len(case["steps"]) > 1:
        yield {**case, "steps": case["steps"][:-1], "runs": case["runs"][:-1]}
    if case.get("threads") != [1]:
        yield {**case, "threads": [1]}
    yield from cut_after(case)


def required() -> Iterator[str]:
    yield from (f"open:{name}" for name in OPERATORS if name not in ("constant", "state"))
    yield from (
        f"derived:{op}" for op in ("conv", "conv_transpose", "pool", "slice", "pad", "concat")
    )
    yield from ("run:empty", "run:rewound", "op:state")
    yield from (f"refusal:{code}" for code in ("limit_exceeded", "shape_mismatch", "operand_range"))
