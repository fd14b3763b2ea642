"""Fixtures that load a file, alike from Python and from C."""

import numpy as np

import tessera
from conformance import Case, Fixture
from conformance.ops.answers import ROOMY
from conformance.ops.draft import Draft
from conformance.ops.oracle import container


def loading(name: str, code: str | None, file: bytes, digest: str | None = None) -> Fixture:
    pin = {"digest": digest} if digest else {}
    return Fixture(
        name,
        code,
        lambda: tessera.Model(file, digest=digest),
        lambda tape: tape.load(file, code, **pin),
    )


def graph(name: str, code: str | None, case: Case) -> Fixture:
    return loading(name, code, container.sealed(case["graph"], ROOMY))


def sample() -> Case:
    """y = x + [1, 2, 3], with x in [0, 9]."""
    g = Draft("acc32")
    y = g.add("add", [g.input([3], "int8", (0, 9)), g.constant([1, 2, 3], "int8")], [], "int8")
    return g.case([y], [np.array([0, 4, 9])])


WORKSPACE = 6
POLICY = container.policy_text("acc32", WORKSPACE)
SECTIONS = container.sections_of(sample()["graph"], WORKSPACE)
FILE = container.seal(POLICY, SECTIONS)
