"""Every rule of the operator set and of the certificate, at its ties, extremes and empty shapes."""

from collections.abc import Iterator

from conformance import Vector
from conformance.extents import golden as golden_extents
from conformance.ops import bounds, golden_elementwise, golden_spatial
from conformance.ops.answers import answered, check, record

__all__ = ["PAGES", "build", "check", "record"]

PAGES = ("docs/operators.md", "docs/certificate.md")


def build() -> Iterator[Vector]:
    falsifying = ((name, "CERT-2 CERT-5", case) for name, _, case in bounds.cases())
    fixed = *golden_elementwise.cases(), *golden_spatial.cases(), *falsifying
    for name, rules, case in (*fixed, *golden_extents.cases()):
        yield Vector(name, rules.split(), answered(case))
