"""Golden vectors for choreographies: the arithmetic at its edges, rare faults, random programs.

A vector's rule is the heading or the numbered rule of docs/choreography.md that it holds.
"""

from collections.abc import Iterator

from conformance import Dice, Vector
from conformance.choreographies import corners, drawing, traffic
from conformance.choreographies.answers import answered, check, record
from conformance.choreographies.lane_evaluator import perhaps_damaged, skip
from conformance.explorer import rules

__all__ = ["build", "check", "record", "skip"]

_DRAWN, _ADDRESSED = 30, 12


def build() -> Iterator[Vector]:
    for name, rule, program in corners.arithmetic():
        yield Vector(name, [rule], answered({"program": program, "sound": True}))
    for name, program in corners.protocol():
        yield Vector(name, ["Faults"], answered({"program": program, "sound": False}))
    for index in range(_DRAWN):
        dice = Dice("evaluator", index)
        case = perhaps_damaged(dice, drawing.draw(dice))
        yield Vector(f"drawn/{index}", ["Operations"], answered(case))
    for index in range(_ADDRESSED):
        dice = Dice("traffic", index)
        case = perhaps_damaged(dice, traffic.Traffic(dice).program())
        yield Vector(f"traffic/{index}", ["Addresses"], answered(case))
    for twins in rules.TWINS:
        for name, program in rules.both(twins.build):
            program["tensors"][0]["fill"] = program["trips"][0]["high"]  # which the trip reads
            case = {"program": drawing.of_format_2(program), "sound": name.endswith("/sound")}
            yield Vector(f"hardware/{name}", [twins.rule], answered(case))
