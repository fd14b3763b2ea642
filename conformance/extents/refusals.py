"""What the builder, a model and a session refuse of extents."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Fixture, Tape
from conformance._abi import call, release, words
from tessera.ops import Graph, Session, Size, Tensor

SOURCES = ("tessera/ops/_sequences.py", "tessera/ops/_session.py")
MALFORMED, SHAPE, INVALID = "graph_malformed", "shape_mismatch", "invalid_argument"


def _extents(g: Graph, count: int) -> list[Size]:
    return [g.extent(f"e{index}", range(3)) for index in range(count)]


def _image(g: Graph, rows: int) -> Tensor:
    return g.broadcast_to(0, (1, rows, 2, 1))


def _halved(g: Graph, rows: int, window: int, padding: str) -> Tensor:
    return g.pool(_image(g, rows), "max", window, stride=2, padding=padding)


# Each is given a graph, and its extent of 1 to 4.
GRAPHS: list[tuple[str, str | None, Callable[[Graph, Size], Any]]] = [
    ("extent_of_a_list", MALFORMED, lambda g, n: g.extent("m", [1, 2])),  # type: ignore[arg-type]
    ("extent_in_steps", MALFORMED, lambda g, n: g.extent("m", range(0, 9, 2))),
    ("extent_up_to_2", None, lambda g, n: g.extent("m", range(3))),
    ("extent_up_to_1", MALFORMED, lambda g, n: g.extent("m", range(2))),
    ("extent_named_twice", MALFORMED, lambda g, n: g.extent("n", range(3))),
    ("eight_extents", None, lambda g, n: _extents(g, 7)),
    ("nine_extents", "limit_exceeded", lambda g, n: _extents(g, 8)),
    ("total_of_a_number", MALFORMED, lambda g, n: g.total("all", 4, most=9)),  # type: ignore[arg-type]
    ("total_of_a_multiple", MALFORMED, lambda g, n: g.total("all", 2 * n, most=9)),
    ("append_to_an_extent", MALFORMED, lambda g, n: g.append(g.input("x", [n], "int8"), n)),
    ("open_state", SHAPE, lambda g, n: g.state("s", [n], "int8")),
]
SHAPES: list[tuple[str, str | None, Callable[[Graph, Size], Any]]] = [
    ("extent_of_another_graph", MALFORMED, lambda g, n: g.positions(_extents(Graph(), 1)[0])),
    ("sum_of_like_sizes", None, lambda g, n: g.positions(n + 2 * n)),
    ("one_more_than_an_extent", None, lambda g, n: g.positions(n + 1)),
    ("one_less_than_an_extent", None, lambda g, n: g.positions(n - 1)),
    ("two_less_than_an_extent", SHAPE, lambda g, n: g.positions(n - 2)),
    ("sum_of_two_extents", SHAPE, lambda g, n: g.positions(n + _extents(g, 1)[0])),
    ("open_padding_after", None, lambda g, n: g.pad(g.positions(n), [(0, 4 - n)])),
    ("open_padding_before", SHAPE, lambda g, n: g.pad(g.positions(n), [(4 - n, 0)])),
    ("open_rows_beside_fixed", SHAPE, lambda g, n: g.concat([_image(g, n), _image(g, 4)], 0)),
    ("same_padding_that_stays", None, lambda g, n: _halved(g, n, 2, "same")),
    ("same_padding_that_varies", SHAPE, lambda g, n: _halved(g, n, 3, "same")),
    ("open_side", None, lambda g, n: _halved(g, 2 * n, 2, "valid")),
    ("open_side_below_its_window", SHAPE, lambda g, n: _halved(g, n, 2, "valid")),
]


def _built(step: Callable[[Graph, Size], Any]) -> None:
    g = Graph()
    step(g, g.extent("n", range(1, 5)))
    g.output("y", 0)
    g.build()


@functools.cache
def model() -> tessera.Model:
    """Appends x + z. Both have 1 to 4 rows, and there are 6 rows in all."""
    g = Graph()
    n = g.extent("n", range(1, 5))
    rows = g.add(g.input("x", [n], "int8"), g.input("z", [n], "int8"))
    g.output("y", g.append(rows, g.total("all", n, most=6)))
    return g.build()


def _rows(count: int) -> list[Any]:
    return [np.zeros(count, np.int8)] * 2


# Each is given a session that has 3 rows.
CALLS: list[tuple[str, str | None, Callable[[Session], Any]]] = [
    ("total_at_its_most", None, lambda s: s.run(*_rows(3))),
    ("total_past_its_most", "limit_exceeded", lambda s: s.run(*_rows(4))),
    ("extent_below_its_least", SHAPE, lambda s: s.run(*_rows(0))),
    ("extent_past_its_most", SHAPE, lambda s: s.run(*_rows(5))),
    ("setting_a_total", INVALID, lambda s: s.set_extents(all=1)),
    ("setting_a_fraction", INVALID, lambda s: s.set_extents(n=1.5)),  # type: ignore[arg-type]
    ("rewinding_an_extent", INVALID, lambda s: s.rewind(n=1)),
    ("rewinding_to_the_total", None, lambda s: s.rewind(all=3)),
    ("rewinding_past_the_total", INVALID, lambda s: s.rewind(all=4)),
    ("rewinding_below_0", INVALID, lambda s: s.rewind(all=-1)),
]


def _called(step: Callable[[Session], Any]) -> None:
    session = model().session()
    session.run(*_rows(3))
    step(session)


def shared_with_the_builder() -> Iterator[Fixture]:
    """Those whose places are among the sources of the refusals `builder`."""
    yield from (Fixture(name, code, functools.partial(_built, it)) for name, code, it in SHAPES)
    yield Fixture("inputs_that_disagree", SHAPE, lambda: model().session().run([1, 2], [1]))


def _in_c(entry: str, *arguments: Any, is_null: bool = False) -> None:
    """Makes a call on a fresh session."""
    file, loaded, session = model().to_bytes(), words(0), words(0)
    call("tsr_model_load", file, len(file), None, loaded)
    try:
        call("tsr_session_create", loaded[0], None, session)
        call(entry, None if is_null else session[0], *arguments)
    finally:
        release("tsr_session_free", session)
        release("tsr_model_free", loaded)


def _on_tape(command: Callable[..., None], arguments: Any, code: str | None, tape: Tape) -> None:
    tape.load(model().to_bytes())
    command(tape, *arguments, code)


def shared_with_the_abi() -> Iterator[Fixture]:
    """Those whose places are among the sources of the refusals `abi`."""
    setting = [("at_the_most", None, [4]), ("past_the_most", SHAPE, [5])]
    setting += [("too_few", INVALID, []), ("too_many", INVALID, [1, 1])]
    for name, code, values in setting:
        attempt = functools.partial(_in_c, "tsr_session_set_extents", words(*values), len(values))
        record = functools.partial(_on_tape, Tape.extents, [values], code)
        yield Fixture(f"extents_{name}", code, attempt, record)
    rewinding = [("to_0", None, 1, 0), ("forward", INVALID, 1, 1)]
    rewinding += [("an_open_extent", INVALID, 0, 0), ("past_the_extents", INVALID, 2, 0)]
    for name, code, *arguments in rewinding:
        attempt = functools.partial(_in_c, "tsr_session_rewind", *arguments)
        record = functools.partial(_on_tape, Tape.rewind, arguments, code)
        yield Fixture(f"rewinding_{name}", code, attempt, record)
    yield Fixture("null_extents", INVALID, lambda: _in_c("tsr_session_set_extents", None, 1))
    yield Fixture(
        "rewinding_null", INVALID, lambda: _in_c("tsr_session_rewind", 1, 0, is_null=True)
    )
    yield Fixture("past_a_total", "limit_exceeded", lambda: _called(lambda s: s.run(*_rows(4))))


def build() -> Iterator[Fixture]:
    yield from (Fixture(name, code, functools.partial(_built, it)) for name, code, it in GRAPHS)
    yield from (Fixture(name, code, functools.partial(_called, it)) for name, code, it in CALLS)
