"""Golden machines: one for each rule of the proofs, the traffic of small kernels, and random ones.

A vector's rule is the heading of docs/explorer.md that it holds.
"""

from collections.abc import Iterator

from conformance import Dice, Vector
from conformance.explorer import corners, patterns
from conformance.explorer.answers import answered, case_of, check, record
from conformance.explorer.lane import generate

__all__ = ["build", "check", "record"]

_DRAWN = 20


def build() -> Iterator[Vector]:
    for name, rule, machine in corners.machines():
        yield Vector(name, [rule], answered(case_of(machine)))
    for shortfall in (0, 1):
        machine = patterns.all_to_all(2, 2, shortfall)
        yield Vector(f"all_to_all/short_by_{shortfall}", ["The method"], answered(case_of(machine)))
    for index in range(_DRAWN):
        yield Vector(
            f"drawn/{index}", ["The machine"], answered(generate(Dice("explorer", index), "any"))
        )
