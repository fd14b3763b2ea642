"""Golden vectors for the TOSA importer: each operator, with the reference model's results.

A vector's rule is its operator's row in docs/supported-operators.md.
"""

from collections.abc import Iterator

from conformance import Case, Dice, Skip, Vector, missing
from conformance._models import check_everywhere

PEERS = ("tosa_tools",)

_EACH = 2
_CONVOLUTIONS = 6  # to reach each of their pairs of types, int4 weights among them


def skip() -> Skip | None:
    return missing("flatbuffers")


def build() -> Iterator[Vector]:
    from conformance.tosa_models.families import FAMILIES
    from conformance.tosa_models.lane_tosa import answered, generate

    for turn in range(_CONVOLUTIONS):
        for at, kind in enumerate(FAMILIES):
            if turn < _EACH or "CONV" in kind:
                case = generate(Dice("tosa", turn * len(FAMILIES) + at), "any")
                yield Vector(f"{kind}/{turn}", [kind], answered(case))


def check(case: Case) -> None:
    check_everywhere(case["kind"], case["model"], [case["inputs"]], [case["wanted"]])
