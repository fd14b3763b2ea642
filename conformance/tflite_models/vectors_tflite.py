"""Golden vectors for the TFLite importer: int8 and int16 models, with TFLite Micro's results.

A vector's rule is its family: an operator's row in docs/supported-operators.md, or a form of one.
"""

from collections.abc import Iterator

from conformance import Skip, Vector, missing
from conformance.tflite_models import FAMILIES
from conformance.tflite_models.lane_tflite import answered, case_of, check

__all__ = ["PEERS", "build", "check", "skip"]

PEERS = ("tflite_micro",)


def skip() -> Skip | None:
    return missing("mpmath")


def build() -> Iterator[Vector]:
    for family in FAMILIES:
        if family.oracle == "micro" and family.dtype in ("int8", "int16"):
            yield Vector(str(family), [family.kind], answered(case_of(family, seed=0)))
