"""The values of a kernel's arguments and the sizes of its grid, as a table of launches."""

import difflib
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any, TypeAlias

import numpy as np

from tessera._native import Refusal
from tessera._report import Finding, Where
from tessera.schedule._arguments import shown
from tessera.schedule._index import as_value, evaluate, names_in
from tessera.schedule._origin import GAP
from tessera.schedule._triton._integers import wrapped
from tessera.schedule._triton._ir import Kernel, Operation
from tessera.schedule._triton._needs import Need, Needs
from tessera.schedule._triton._unknowns import NARROW, Ranges, range_of

Values: TypeAlias = int | Iterable[int]
GridSize: TypeAlias = Values | str
Grid: TypeAlias = GridSize | tuple[GridSize, ...] | Callable[[Mapping[str, int]], Sequence[int]]
PROGRAM, PROGRAMS = "tt.get_program_id", "tt.get_num_programs"
AXES = 3
MOST_COMBINATIONS = 1 << 21
MOST_PROGRAMS = 2**31 - 1
ASSUMED_PROGRAMS = 16


def _bad(problem: str) -> Refusal:
    return Refusal("invalid_argument", problem)


def values_of(what: str, given: Any) -> Sequence[int]:
    """In rising order."""
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    try:
        if isinstance(given, range):
            values: Sequence[int] = given if given.step > 0 else given[::-1]
        else:
            values = sorted({operator.index(it) for it in islice(items, MOST_COMBINATIONS + 1)})
    except TypeError:
        raise _bad(
            f"{what} must be a whole number, or a range of them, not {shown(given)}"
        ) from None
    if not values:
        raise _bad(f"{what} has no values")
    if not -(2**63) <= values[0] <= values[-1] < 2**64 or values[MOST_COMBINATIONS:]:
        raise _bad(f"{what} may have at most {MOST_COMBINATIONS:,} values, each of 64 bits")
    return values


def _in_words(name: str, values: Sequence[int]) -> str:
    steps = {values.step} if isinstance(values, range) else {b - a for a, b in pairwise(values)}
    if len(values) == 1:
        return f"{name} = {values[0]}"
    if len(steps) > 1 or (len(values) == 2 and steps != {1}):
        return f"{name} in {{{', '.join(map(str, values))}}}"
    by = "" if steps == {1} else f" in steps of {steps.pop()}"
    return f"{name} from {values[0]} to {values[-1]}{by}"


def grid_name(kind: str, axis: int) -> str:
    return f"{'program_id' if kind == PROGRAM else 'num_programs'}({axis})"


def plain_name(name: object) -> str:
    """Triton calls a_desc.shape[0] "a_desc.shape.0"."""
    return re.sub(r"\[([0-9]+)\]", r".\1", str(name))


class Arguments:
    def __init__(self, kernel: Kernel, needs: Needs, args: Any, grid: Grid | None) -> None:
        if not isinstance(args, Mapping):
            raise _bad(f"args must map names to values, not be {shown(args)}")
        self._parameters, self._needs = {it.name: it for it in kernel.parameters}, needs
        self.given: dict[str, Sequence[int]] = {}
        for name, values in args.items():
            self._take(plain_name(name), values)
        self.columns: dict[str, np.ndarray] = {}  # a value for each launch
        self.count, self.notes = 1, list[Finding]()
        self._words = [_in_words(*it) for it in self.given.items()]
        sizes = self._sizes(grid)
        follows_args = any(map(callable, sizes or ()))
        for name, values in self.given.items():
            parameter = self._parameters[name]
            if parameter.bits and (follows_args or needs.level[parameter] is Need.DECIDED):
                self._multiply(name, values)
        for axis in range(AXES):
            self._add_axis(axis, sizes[axis] if sizes else None)

    @property
    def covers(self) -> str:
        rest = "any other arguments" if self._words else "any arguments"
        return ", ".join([*self._words, f"and {rest}"]) if self._words else rest

    def _take(self, name: str, given: Any) -> None:
        if name not in self._parameters:
            close = difflib.get_close_matches(name, self._parameters, 1)
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(self._parameters)}"
            raise _bad(f"the compiled kernel has no argument {name}, unless as a constant; {hint}")
        parameter = self._parameters[name]
        if not (parameter.bits or parameter.is_pointer):
            return  # a float or a descriptor, of which every value is covered
        values, bits = values_of(name, given), parameter.bits or 64
        if not range_of(bits)[0][0] <= values[0] <= values[-1] < 1 << bits:
            raise _bad(f"{name} has {bits} bits, and cannot hold {values[0]} to {values[-1]}")
        self.given[name] = values

    def bounds(self, name: str, bits: int) -> Ranges:
        """Of an argument that has no column, or of what is loaded through a pointer."""
        values, (whole,) = self.given.get(name), range_of(bits)
        if not values or values[-1] > whole[1]:
            return ((1, whole[1]),) if re.search(r"\.shape\.[0-9]+$", name) else (whole,)
        if len(values) > NARROW or values[-1] - values[0] < len(values):
            return ((values[0], values[-1]),)
        return tuple((it, it) for it in values)

    def _repeat(self, name: str, times: np.ndarray) -> np.ndarray:
        """Each launch so many times. Gives the number of each copy among those of its launch."""
        if (total := int(times.sum())) > MOST_COMBINATIONS:
            raise _bad(
                f"with {name} there are {total:,} combinations of arguments and programs, and at "
                f"most {MOST_COMBINATIONS:,} are followed; give the ranges a step"
            )
        if total == 0:
            raise _bad("the grid has no programs")
        self.columns = {key: it.repeat(times) for key, it in self.columns.items()}
        self.count = total
        copies: np.ndarray = np.arange(total) - (times.cumsum() - times).repeat(times)
        return copies

    def _multiply(self, name: str, values: Sequence[int]) -> None:
        copies = self._repeat(name, np.full(self.count, len(values)))
        bits = self._parameters[name].bits if name in self._parameters else 32
        self.columns[name] = np.array([wrapped(it, bits) for it in values], np.int64)[copies]

    def _sizes(self, grid: Grid | None) -> list[Any] | None:
        """For each axis, its sizes or a function of the arguments."""
        if grid is None:
            return None
        if callable(grid):
            return [lambda row, at=at: (*grid(row), 1, 1)[at] for at in range(AXES)]
        sizes = list(grid) if isinstance(grid, tuple) else [grid]
        if not 1 <= len(sizes) <= AXES:
            raise _bad(f"a grid has 1 to {AXES} axes, not {len(sizes)}")
        return [self._size(it) for it in (*sizes, 1, 1)[:AXES]]

    def _size(self, given: GridSize) -> Any:
        if not isinstance(given, str):
            sizes = values_of("a grid's size", given)
            if not 0 < sizes[0] <= sizes[-1] <= MOST_PROGRAMS:
                raise _bad(f"a grid's size is from 1 to {MOST_PROGRAMS:,}")
            return sizes
        size = as_value(Where(), "a grid's size", given)
        if unknown := [it for it in names_in(size) if it not in self.given]:
            raise _bad(f"the grid's size {given} needs values for {unknown[0]}")
        return lambda row: evaluate(size, row)

    def _computed(self, size: Callable[[Mapping[str, int]], int]) -> np.ndarray:
        names = [it for it in self.columns if it in self.given]
        rows = zip(*(self.columns[it].tolist() for it in names), strict=True) if names else [()]
        try:
            sizes = [operator.index(size(dict(zip(names, it, strict=True)))) for it in rows]
            return np.resize(np.array(sizes, np.int64), self.count)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise _bad(f"the grid has no size: {type(error).__name__}: {error}") from error

    def _uses(self, kind: str, axis: int) -> list[Operation]:
        own = (it for it in self._needs.operations if it.name == kind)
        decided = (it for it in own if self._needs.wants(it) is Need.DECIDED)
        return [it for it in decided if it.attributes["axis"] == axis]

    def _add_axis(self, axis: int, size: Any) -> None:
        """With no size, an id that only picks branches is left unknown, which covers every grid."""
        ids, counts = self._uses(PROGRAM, axis), self._uses(PROGRAMS, axis)
        counting = [it for it in ids + counts if it.results[0] in self._needs.counting]
        if size is None and counting:
            size = range(1, ASSUMED_PROGRAMS + 1)
            message = (
                f"grids of more than {ASSUMED_PROGRAMS} programs, since a loop's count depends on "
                f"{grid_name(counting[0].name, axis)}; give the grid"
            )
            self.notes.append(Finding(GAP, message, counting[0].where))
        if size is None or not (ids or counts):
            return
        name = grid_name(PROGRAMS, axis)
        if callable(size):
            self.columns[name] = self._computed(size)
            self._words.append(f"{name} as the grid gives it")
        else:
            self._multiply(name, size if counts else size[-1:])
            self._words.append(_in_words(name, size))
        sizes = self.columns[name].clip(0, MOST_PROGRAMS)
        copies = self._repeat(grid_name(PROGRAM, axis), sizes if ids else np.minimum(sizes, 1))
        if ids:
            self.columns[grid_name(PROGRAM, axis)] = copies
        if not counts:
            del self.columns[name]

    def described(self, launch: int) -> list[str]:
        return [f"{name} = {it[launch]}" for name, it in self.columns.items()]
