"""Writes the row operators' edges as a tape, for tests/dense/elsewhere.py."""

import sys
from pathlib import Path

import tessera
from conformance._tape import Tape

from . import edges, linear_edges


def write_tape(path):
    """The interpreter of this machine gives the answers."""
    with path.open("w") as file:
        tape = Tape(file)
        for maker in [*edges.MAKERS, *linear_edges.MAKERS]:
            for name, sealed, inputs in maker():
                tape.case(f"{maker.__name__}/{name}")
                tape.load(sealed, large=1)
                tape.run(inputs, tessera.load(sealed, kernels="reference").run(*inputs))
        record_appends(tape)


def record_appends(tape):
    """A cache that grows from odd and even lengths, over rows that were forgotten."""
    sealed = edges.decoder(width=32)
    session = tessera.load(sealed, kernels="reference").session()
    tape.case("appends")
    tape.load(sealed, large=1)
    for seed, (kept, count) in enumerate([(0, 40), (33, 1), (34, 3), (16, 250), (266, 1)]):
        inputs = edges.token_rows(count, seed, width=32)
        session.rewind(context=kept)
        tape.rewind(1, kept)
        tape.extents([count])
        tape.run(inputs, session.run(*inputs))


if __name__ == "__main__":
    write_tape(Path(sys.argv[1]))
