"""Programs that are malformed or past their target, and what the lowerings will not place."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import tessera
from conformance import Fixture, Tape
from conformance.choreographies import recording
from conformance.choreographies.bodies import Entry
from conformance.choreographies.corners import buffer, engine, program, tensor
from conformance.choreographies.drawing import loop, op, paged
from tessera import choreo

SOURCES = ("tessera/choreo/lowerings/*.py",)
UNREACHED = {
    "the fold": "every fold that the table has today is lowered",
    "a pool by": "a graph that loads pools by sum or by max",
    "a resize by": "a graph that loads resizes by nearest or by bilinear",
}

_MALFORMED = "program_malformed"


def _with(*ops: Entry, **fields: Any) -> Entry:
    declared = {"tensors": [tensor("x", "input", fill=0)], "buffers": [buffer("a")]}
    return program(engine(*ops), **declared | fields)


def _nested(depth: int) -> Entry:
    return loop(1, _nested(depth - 1)) if depth else op("flush")


def _generic(count: int = 1, **fields: Any) -> Entry:
    return _with(op("generic", body=[op("constant", value=1)] * count, **fields))


def _trip_from_2_to_4(value: int) -> Entry:
    trips = [{"name": "n", "tensor": "x", "low": 2, "high": 4}]
    return _with(tensors=[tensor("x", "input", fill=value)], trips=trips)


def _named(count: int) -> list[Entry]:
    return [{"name": f"n{i}"} for i in range(count)]


# The code, the greatest number that passes, and the program for a number.
_LIMITS: dict[str, tuple[str, int, Any]] = {
    "grid": ("target_limit", 7, lambda n: program(engine(sites=[[n, 0]]))),
    "blackhole_grid": (
        "target_limit",
        12,
        lambda n: program(engine(sites=[[n, 9]]), target="blackhole"),
    ),
    "memory": ("target_limit", 1464, lambda n: _with(buffers=[buffer("a", "int8", n)], tile=32)),
    "buffers": ("target_limit", 32, lambda n: _with(buffers=[buffer(f"b{i}") for i in range(n)])),
    "semaphores": ("target_limit", 16, lambda n: _with(semaphores=_named(n))),
    "engines": ("target_limit", 8, lambda n: program(*(engine(**it) for it in _named(n)))),
    "nesting": ("limit_exceeded", 8, lambda n: _with(_nested(n))),
    "body": ("limit_exceeded", 4096, _generic),
    "parallel_rows": ("unsupported", 2, lambda n: _generic(rows=n)),
    "tile": (_MALFORMED, 128, lambda n: _with(tile=n)),
    "noc": (_MALFORMED, 1, lambda n: _with(op("flush", noc=n))),
    "shift": (_MALFORMED, 63, lambda n: _with(op("requantize", multiplier=1, shift=n))),
}
_PROGRAMS: dict[str, tuple[str, Any]] = {
    "not_an_object": (_MALFORMED, []),
    "later_format": ("newer_version", _with(format="tessera-choreo/3")),
    "operation_of_a_later_format": (_MALFORMED, _with(op("peek", from_="a"))),
    "field_of_a_later_format": (_MALFORMED, _with(op("flush", posted=True))),
    "share_of_no_tensor": (
        _MALFORMED,
        _with(buffers=[buffer("a", first=[0])], format="tessera-choreo/2"),
    ),
    "unknown_target": (_MALFORMED, _with(target="gpu")),
    "unknown_operation": (_MALFORMED, _with(op("jump"))),
    "unknown_field": (_MALFORMED, _with(op("flush", pages=1))),
    "unknown_buffer": (_MALFORMED, _with(paged("wait", "b"))),
    "name_twice": (_MALFORMED, _with(buffers=[buffer("a")] * 2)),
    "no_pages": (_MALFORMED, _with(op("wait", buffer="a", pages=0))),
    "negative_loop": (_MALFORMED, _with(loop(-1))),
    "counter_outside_its_loop": (_MALFORMED, _with(op("relu", acc={"i0": 1}))),
    "empty_body": (_MALFORMED, _generic(0)),
    "argument_comes_later": (_MALFORMED, _with(op("generic", body=[op("abs", a=0)]))),
    "output_with_a_fill": (_MALFORMED, _with(tensors=[tensor("y", "output", fill=1)])),
    "plane_of_another_size": (_MALFORMED, _with(tensors=[tensor("y", "state", plane=[1, 3])])),
    "index_past_2^60": ("limit_exceeded", _with(loop(2**40, op("relu", acc={"i0": 2**40})))),
    "no_engine": ("not_scheduled", program()),
    "another_sites_buffer": (
        "remote_buffer",
        _with(paged("wait", "a"), buffers=[buffer("a", sites=[[1, 0]])]),
    ),
    "input_written": ("unsupported", _with(op("write", from_="a", tensor="x", tile=0))),
    "reader_computes": ("unsupported", program(engine(op("acquire"), kind="reader"))),
}


def _validate(document: Any) -> None:
    choreo.Program.from_dict(document).validate()


def _record_load(document: Any, tape: Tape) -> None:
    recording.load(tape, choreo.Program.from_dict(document).to_bytes())


def _run(name: str, code: str | None, document: Any, budget: int = 10**5) -> Fixture:
    def record(tape: Tape) -> None:
        _record_load(document, tape)
        expect = {"faults": [code]} if code else {}
        recording.run(tape, choreo.Program.from_dict(document), expect, budget=budget)

    return Fixture(
        name, code, lambda: choreo.Program.from_dict(document).run(budget=budget), record
    )


def _lower(reach: int) -> None:
    g = tessera.ops.Graph()
    g.output("y", g.input("x", (2,), "int32", (0, reach), scale=1.0, quantize="half_even"))
    choreo.lower(g.build())


def _lower_open() -> None:
    g = tessera.ops.Graph()
    g.output("y", g.abs(g.input("x", (g.extent("rows", range(1, 5)),), "int8")))
    choreo.lower(g.build())


def build() -> Iterator[Fixture]:
    for name, (code, most, make) in _LIMITS.items():
        twin = make(most)
        attempt, record = partial(_validate, twin), partial(_record_load, twin)
        yield Fixture(f"{name}_at_its_limit", None, attempt, record)
        yield Fixture(f"{name}_past_its_limit", code, partial(_validate, make(most + 1)))
    for name, (code, document) in _PROGRAMS.items():
        yield Fixture(name, code, partial(_validate, document))
    yield _run("endless_loop", "budget_exhausted", _with(loop(2**59, op("flush"))))
    yield _run("no_values", "missing_input", _with(tensors=[tensor("x", "input")]))
    for inside, outside in ((2, 1), (4, 5)):
        yield _run(f"trip_of_{inside}", None, _trip_from_2_to_4(inside))
        yield _run(f"trip_of_{outside}", "trip_out_of_range", _trip_from_2_to_4(outside))
    yield Fixture("edge_of_24_bits", None, partial(_lower, 2**24))
    yield Fixture("edge_past_24_bits", "unsupported", partial(_lower, 2**24 + 1))
    yield Fixture("lowering_of_open_extents", "unsupported", _lower_open)
    yield Fixture("lowering_of_a_path", "invalid_argument", partial(choreo.lower, "model.tflite"))
    yield Fixture("grid_of_8_by_8", None, partial(choreo.matmul, 1, 1, 1, grid=(8, 8)))
    yield Fixture("grid_of_8_by_9", "target_limit", partial(choreo.matmul, 1, 1, 1, grid=(8, 9)))
    yield Fixture("negative_extent", "invalid_argument", partial(choreo.matmul, 1, -1, 1))
