"""Random row operators: the oracle, the interpreter, and every kernel set and thread count."""

import copy
from collections.abc import Iterator

from conformance import Case, Dice, _kernels
from conformance._kernels import absent_sets as gaps
from conformance.ops.answers import answered, check, record
from conformance.ops.drawing import break_once
from conformance.ops.oracle.terms import ROW_OPERATORS
from conformance.ops.shrinking import shrink
from conformance.rows.drawing import drawn

__all__ = ["PROFILES", "answered", "check", "gaps", "generate", "record", "required", "shrink"]

PROFILES = ("acc64",)
_OFTEN = ("linear", "linear", "attention", "masked_attention")


def generate(dice: Dice, profile: str) -> Case:
    case = drawn(dice, dice.choice((*ROW_OPERATORS, *_OFTEN)), dice.choice((20, 70, 300, 2000)))
    case["threads"] = [1, dice.choice((2, 2, 3, 7))]
    if dice.chance(0.1):
        case = copy.deepcopy(case)
        break_once(dice, case)
    return case


def required() -> Iterator[str]:
    yield from (f"op:{name}" for name in ROW_OPERATORS)
    yield from (f"kernel:{name}" for name in _kernels.names_for(ROW_OPERATORS))
    yield from (f"refusal:{code}" for code in ("graph_malformed", "shape_mismatch"))
