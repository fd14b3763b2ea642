"""Every rule of the operator set and of the certificate, at its ties, extremes and empty shapes."""

from collections.abc import Iterator

from conformance import Vector
from conformance.graphs import bounds
from conformance.graphs.answers import answered, check, record
from conformance.vectors import _elementwise, _spatial

__all__ = ["PAGES", "build", "check", "record"]

PAGES = ("docs/operators.md", "docs/certificate.md")


def build() -> Iterator[Vector]:
    falsifying = ((name, "CERT-2 CERT-5", case) for name, _, case in bounds.cases())
    for name, rules, case in (*_elementwise.cases(), *_spatial.cases(), *falsifying):
        yield Vector(name, rules.split(), answered(case))
