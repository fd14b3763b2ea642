"""Golden vectors for the TOSA importer: each operator, with the reference model's results.

A vector's rule is its operator's row in docs/supported-operators.md.
"""

from collections.abc import Iterator

from conformance import Dice, Vector
from conformance.lanes.tosa import answered, check, generate
from conformance.tosa_models.families import FAMILIES

__all__ = ["build", "check"]

_EACH = 2


def build() -> Iterator[Vector]:
    for index in range(_EACH * len(FAMILIES)):
        case = answered(generate(Dice("tosa", index), "any"))
        yield Vector(f"{case['kind']}/{index // len(FAMILIES)}", [case["kind"]], case)
