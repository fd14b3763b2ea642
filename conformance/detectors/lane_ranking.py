"""Random nodes of `top` and `suppress`: the oracle, the interpreter, and every kernel set."""

import copy
from collections.abc import Iterator

from conformance import Case, Dice
from conformance._kernels import absent_sets as gaps
from conformance.detectors.drawing import drawn
from conformance.ops.answers import answered, check, record
from conformance.ops.drawing import break_once
from conformance.ops.oracle.terms import RANKING_OPERATORS
from conformance.ops.shrinking import shrink as _smaller

__all__ = ["PROFILES", "answered", "check", "gaps", "generate", "record", "required", "shrink"]

PROFILES = ("acc64",)


def _unpinned(case: Case) -> Case:
    """Without the numbers of the nodes that must be fast, which an edit may move."""
    return {key: value for key, value in case.items() if key != "fast"}


def generate(dice: Dice, profile: str) -> Case:
    case = drawn(dice, dice.choice(RANKING_OPERATORS), dice.choice((20, 70, 300, 2000)))
    case["threads"] = [1, dice.choice((2, 3))]
    if dice.chance(0.1):
        case = copy.deepcopy(_unpinned(case))
        break_once(dice, case)
    return case


def shrink(case: Case) -> Iterator[Case]:
    return _smaller(_unpinned(case))


def required() -> Iterator[str]:
    yield from (f"op:{name}" for name in RANKING_OPERATORS)
    yield from ("kernel:best_first", "refusal:shape_mismatch")
