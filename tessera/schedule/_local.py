"""Flaws that need no interleaving: in a role's registers and lanes, and in slots never written."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from tessera.schedule._issue import issue_flaws
from tessera.schedule._model import RoleSpec, Spec
from tessera.schedule._paths import BY_LANES, TENSOR_STORE, WARPGROUP
from tessera.schedule._unroll import Groups, RoleStep, StageSlot
from tessera.schedule._words import Flaw

_Cells: TypeAlias = Mapping[StageSlot, Sequence[int]]


def unwritten(step: RoleStep, slot: StageSlot, why: str) -> Flaw:
    return Flaw(
        "unwritten_read",
        [step],
        lambda words: f"{step.role.name} reads {words.region(slot)}, {why}",
    )


def _handoff(writer: RoleStep, reader: RoleStep, slot: StageSlot) -> Flaw:
    return Flaw(
        "register_handoff",
        [writer, reader],
        lambda words: (
            f"{reader.role.name} reads {words.region(slot)}, which is in the registers of "
            f"{writer.role.name}; pass it through shared memory"
        ),
    )


def _in_flight(earlier: RoleStep, later: RoleStep, slot: StageSlot) -> Flaw:
    return Flaw(
        "missing_wait",
        [earlier, later],
        lambda words: (
            f"{later.role.name} uses the registers {words.region(slot)} while its asynchronous "
            f"{earlier.action.kind} may still be using them"
        ),
    )


def _first_uses(
    steps: Sequence[RoleStep],
    registers: _Cells,
    writers: Mapping[int, Mapping[RoleSpec, RoleStep]],
) -> Iterator[Flaw]:
    """An action that updates registers in place may be their first use, as an accumulator's is."""
    mine: set[int] = set()
    for step in steps:
        for slot in step.reads:
            for cell in (it for it in registers.get(slot, ()) if it not in mine):
                others = [it for role, it in writers.get(cell, {}).items() if role is not step.role]
                givers = [it for it in others if slot not in it.reads or slot not in step.writes]
                if givers:
                    yield _handoff(givers[0], step, slot)
                elif slot not in step.writes:
                    yield unwritten(step, slot, "before it has written it")
                mine.add(cell)
        for slot in step.writes:
            mine.update(registers.get(slot, ()))


def _unawaited(steps: Sequence[RoleStep], registers: _Cells) -> Iterator[Flaw]:
    """Asynchronous computes may pile up on one accumulator, which takes them in order."""
    groups = Groups()
    busy: dict[tuple[int, bool], int] = {}  # the last step in flight to read, or write, a cell
    for at, step in enumerate(steps):
        if done := set(groups.advance(at, step)):
            busy = {use: place for use, place in busy.items() if place not in done}
        deferred = step.action.asynchronous and step.path is WARPGROUP
        uses = [(it, cell) for it in step.reads + step.writes for cell in registers.get(it, ())]
        for slot, cell in uses:
            writes = slot in step.writes
            if (cell, True) in busy and not (deferred and writes):
                yield _in_flight(steps[busy[cell, True]], step, slot)
            elif writes and (cell, False) in busy:
                yield _in_flight(steps[busy[cell, False]], step, slot)
        if deferred:
            busy |= {(cell, slot in step.writes): at for slot, cell in uses}


def _unstored(store: RoleStep, later: RoleStep, slot: StageSlot) -> Flaw:
    return Flaw(
        "missing_wait",
        [store, later],
        lambda words: (
            f"{later.role.name} uses {words.region(slot)} while its asynchronous store to tensor "
            "memory may still be writing there"
        ),
    )


def _unawaited_stores(steps: Sequence[RoleStep], in_tensor: _Cells) -> Iterator[Flaw]:
    """Not even the warp that has issued a store to tensor memory sees it before it has waited."""
    groups, busy = Groups(), dict[int, int]()
    for at, step in enumerate(steps):
        if done := set(groups.advance(at, step)):
            busy = {cell: place for cell, place in busy.items() if place not in done}
        for slot in step.reads + step.writes if step.path in BY_LANES else ():
            if places := [busy[cell] for cell in in_tensor.get(slot, ()) if cell in busy]:
                yield _unstored(steps[places[0]], step, slot)
        if step.action.asynchronous and step.path is TENSOR_STORE:
            busy |= {cell: at for slot in step.writes for cell in in_tensor.get(slot, ())}


def local_flaws(spec: Spec, steps: Sequence[Sequence[RoleStep]], cells: _Cells) -> Iterator[Flaw]:
    regions = spec.region_table()
    registers = {slot: it for slot, it in cells.items() if regions[slot.name].space == "register"}
    in_tensor = {slot: it for slot, it in cells.items() if regions[slot.name].space == "tensor"}
    writers: dict[int, dict[RoleSpec, RoleStep]] = defaultdict(dict)
    for step in (step for own in steps for step in own):
        for slot in step.writes:
            for cell in cells[slot]:
                writers[cell].setdefault(step.role, step)
    empty = {
        slot: "which nothing writes"
        if writers.keys().isdisjoint(it)
        else "some of it never written"
        for slot, it in cells.items()
        if regions[slot.name].space in spec.empty_spaces and not writers.keys() >= set(it)
    }
    for own in steps:
        if registers:
            yield from _first_uses(own, registers, writers)
            yield from _unawaited(own, registers)
        if in_tensor:
            yield from _unawaited_stores(own, in_tensor)
        for step in own:
            yield from (unwritten(step, it, empty[it]) for it in step.reads if it in empty)
    yield from issue_flaws(spec, steps)
