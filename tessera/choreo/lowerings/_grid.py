"""Sharing work out: among the sites of a grid, and among the turns of a loop."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

from tessera._native import Refusal
from tessera.choreo._builder import Engine
from tessera.choreo._program import Program
from tessera.choreo._values import Whole
from tessera.choreo._vocabulary import TARGETS

LOCAL_MEMORY = min(target.memory for target in TARGETS.values())  # what every target has


class EvenPieces(NamedTuple):
    """`pieces` of one `size`, end to end from `start`."""

    start: int
    pieces: int
    size: int


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def spans(total: int, pieces: int, start: int = 0) -> list[EvenPieces]:
    """`total` cut into `pieces` whose sizes differ by at most 1, the larger first."""
    size, larger = divmod(total, pieces)
    rest = EvenPieces(start + larger * (size + 1), pieces - larger, size)
    return [
        span for span in (EvenPieces(start, larger, size + 1), rest) if span.pieces and span.size
    ]


def shares(total: int, sites: int) -> list[range]:
    """The work of each site that gets any."""
    return [
        range(start + i * size, start + (i + 1) * size)
        for start, count, size in spans(total, sites)
        for i in range(count)
    ]


def turns(e: Engine, count: int) -> Iterator[Whole]:
    """Gives the counter of a loop of `count` turns, inside that loop. One turn needs no loop."""
    if count == 1:
        yield 0
    elif count:
        with e.loop(count) as i:
            yield i


def each(e: Engine, pieces: list[EvenPieces]) -> Iterator[tuple[Whole, int]]:
    """Gives where a piece starts and its size, once for each span and inside its loop."""
    for start, count, size in pieces:
        for i in turns(e, count):
            yield start + i * size, size


def whole_numbers(what: str, values: Any, count: int, least: int) -> list[int]:
    many = isinstance(values, tuple | list) and len(values) == count
    if not many or not all(isinstance(it, Integral) and int(it) >= least for it in values):
        message = f"{what} must be {count} whole numbers from {least} up, not {values!r}"
        raise Refusal("invalid_argument", message)
    return [int(it) for it in values]


def grid_of(program: Program, grid: Any) -> tuple[int, int]:
    width, height = whole_numbers("the grid", grid, 2, 1)
    if width > program.grid[0] or height > program.grid[1]:
        limit = "{}'s {} x {}".format(program.target, *program.grid)
        raise Refusal("target_limit", f"a grid of {width} x {height} is past {limit}")
    return width, height
