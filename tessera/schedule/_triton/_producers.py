"""The operations that give a value which matters, each as a function of the run."""

from collections.abc import Callable
from typing import Any

from tessera.schedule._triton import _integers as integers
from tessera.schedule._triton._arguments import Arguments
from tessera.schedule._triton._ir import Operation
from tessera.schedule._triton._needs import UNTRACED, Need, Needs
from tessera.schedule._triton._run import Run
from tessera.schedule._triton._unknowns import Source, range_of
from tessera.schedule._triton._views import View
from tessera.schedule._triton._vocabulary import (
    ALLOCATIONS,
    FOREIGN,
    PURE,
    PURE_DIALECTS,
    VIEWS,
    differs_by_thread,
    is_arithmetic,
)

Task = Callable[[Run], None]
MOST_KEPT = 4096  # results of one operation
_SHARED_READS = ("ttg.local_load", "ttng.clc_load_result")


def _given(op: Operation, value: Any) -> Task:
    def give(run: Run) -> None:
        run.values[op.results[0]] = value

    return give


def _arithmetic(op: Operation, name: str, decide: bool) -> Task:
    """A long loop meets few different operands, so the known ones keep their results."""
    first, last, result = op.operands[0], op.operands[-1], op.results[0]
    known: dict[tuple[Any, Any], Any] = {}

    def compute(run: Run) -> None:
        values = run.values
        given = values[first], values[last]
        if (found := known.get(given)) is None:
            operands = list(given[: len(op.operands)])
            found = run.numbers.compute(op, name, first.bits, result.bits, operands, decide)
            if len(known) < MOST_KEPT and all(isinstance(it, int) for it in (*given, found)):
                known[given] = found
        values[result] = found

    return compute


def _select(op: Operation, decide: bool) -> Task:
    (condition, chosen, other), result = op.operands, op.results[0]

    def select(run: Run) -> None:
        values = run.values
        if isinstance(known := values[condition], int):
            values[result] = values.get(chosen if known else other)
        else:
            values[result] = run.numbers.select(op, list(map(values.get, op.operands)), decide)

    return select


def _view(op: Operation) -> Task:
    whole, result, picks = op.operands[0], op.results[0], len(op.operands) > 1

    def derive(run: Run) -> None:
        if isinstance(source := run.values.get(whole), View):
            index = run.stage(op, run.values[op.operands[1]], source) if picks else None
            source = source.derive(op, index)
        run.values[result] = source

    return derive


def _opaque(op: Operation, key: object, *sources: Source, allowed: Any = None) -> Task:
    """With no key, each result is unlike any other."""

    def name(run: Run) -> None:
        given = [run.values.get(it) for it in op.operands]
        for at, result in enumerate(op.results):
            own = allowed or range_of(result.bits)
            run.values[result] = run.numbers.opaque(op, key and (key, at), given, own, *sources)

    return name


def _load(op: Operation, needs: Needs, arguments: Arguments) -> Task:
    """An address gives one value, unless the kernel writes through the same parameter."""
    pointers = needs.pointers_behind(op.operands[0])
    changes = op.attributes.get("isVolatile") or pointers & needs.written
    sources = [Source("other" if it == UNTRACED else "argument", it, op) for it in pointers]
    allowed = None
    if len(op.operands) == 1 and op.results[0].bits and len(pointers) == 1:
        allowed = arguments.bounds(min(pointers), op.results[0].bits)
    return _opaque(op, None if changes else "load", *sources, allowed=allowed)


def _shared_read(op: Operation) -> Task:
    """Each role's n-th read of a place is taken to give the same value."""

    def read(run: Run) -> None:
        view, result = run.values[op.operands[0]], op.results[0]
        place = view.buffer, view.base, view.origin, view.shape
        run.reads[run.trace.party, place] += 1
        key, source = (place, run.reads[run.trace.party, place]), Source("shared", op=op)
        run.values[result] = run.numbers.opaque(op, key, [], range_of(result.bits), source)

    return read


def _text_of(op: Operation) -> object:
    """Equal for operations that compute the same function."""
    own = tuple(it for it in op.attributes.items() if not it[0].startswith("allocation."))
    return op if op.regions else (op.name, own, op.result_types)


def producer(op: Operation, needs: Needs, arguments: Arguments) -> Task:
    decide, result = needs.wants(op) is Need.DECIDED, op.results[0]
    name = op.name.partition(".")[2]
    if name == "cmpi":
        name = integers.PREDICATES[op.attributes["predicate"]]
    if op.name == "arith.constant" and result.bits:
        return _given(op, integers.wrapped(op.attributes["value"], result.bits))
    if is_arithmetic(op) and name in integers.NAMES and result.bits:
        return _arithmetic(op, name, decide)
    if op.name == "arith.select" and op.operands[0].bits:
        return _select(op, decide or result.is_view)
    if op.name in VIEWS:
        return _view(op)
    if op.name in ALLOCATIONS:
        return lambda run: run.values.update({result: run.declared.views[op]})
    if op.name in ("tt.get_program_id", "tt.get_num_programs"):
        return lambda run: run.values.update({result: run.grid[op.name, op.attributes["axis"]]})
    if op.name == "tt.load":
        return _load(op, needs, arguments)
    if op.name in _SHARED_READS:
        return _shared_read(op)
    if differs_by_thread(op):
        return _opaque(op, None, Source("thread", op=op))
    is_pure = op.name.startswith(PURE_DIALECTS) or op.name in PURE
    if op.name != "ub.poison" and (is_pure or (op.name in FOREIGN and op.attributes["pure"])):
        return _opaque(op, _text_of(op))
    return _opaque(op, None)
