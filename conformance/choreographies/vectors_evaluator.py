"""Golden vectors for choreographies: the arithmetic at its edges, rare faults, random programs.

A vector's rule is the heading of docs/choreography.md that it holds.
"""

from collections.abc import Iterator

from conformance import Dice, Vector
from conformance.choreographies import corners
from conformance.choreographies.answers import answered, check, record
from conformance.choreographies.lane_evaluator import generate, skip

__all__ = ["build", "check", "record", "skip"]

_DRAWN = 30


def build() -> Iterator[Vector]:
    for name, rule, program in corners.arithmetic():
        yield Vector(name, [rule], answered({"program": program, "sound": True}))
    for name, program in corners.protocol():
        yield Vector(name, ["Faults"], answered({"program": program, "sound": False}))
    for index in range(_DRAWN):
        case = generate(Dice("evaluator", index), "any")
        yield Vector(f"drawn/{index}", ["Operations"], answered(case))
