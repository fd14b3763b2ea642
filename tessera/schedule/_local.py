"""Flaws that need no interleaving: in a role's registers, and in slots that nobody writes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tessera.schedule._model import RoleSpec, Spec
from tessera.schedule._unroll import Groups, RoleStep, StageSlot
from tessera.schedule._words import Flaw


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
    registers: set[str],
    writers: Mapping[StageSlot, Mapping[RoleSpec, RoleStep]],
) -> Iterator[Flaw]:
    """An action that updates registers in place may be their first use, as an accumulator's is."""
    mine: set[StageSlot] = set()
    for step in steps:
        for slot in step.reads:
            if slot[0] in registers and slot not in mine:
                others = [it for role, it in writers.get(slot, {}).items() if role is not step.role]
                givers = [it for it in others if slot not in it.reads or slot not in step.writes]
                if givers:
                    yield _handoff(givers[0], step, slot)
                elif slot not in step.writes:
                    yield unwritten(step, slot, "before it has written it")
                mine.add(slot)
        mine.update(step.writes)


def _unawaited(steps: Sequence[RoleStep], registers: set[str]) -> Iterator[Flaw]:
    """Asynchronous computes may pile up on one accumulator, which takes them in order."""
    groups = Groups()
    busy: dict[
        tuple[StageSlot, bool], int
    ] = {}  # the last step in flight to read, or write, a slot
    for at, step in enumerate(steps):
        if done := set(groups.advance(at, step)):
            busy = {use: place for use, place in busy.items() if place not in done}
        deferred = step.action.asynchronous and step.action.kind == "compute"
        slots = [slot for slot in step.reads + step.writes if slot[0] in registers]
        for slot in slots:
            writes = slot in step.writes
            if (slot, True) in busy and not (deferred and writes):
                yield _in_flight(steps[busy[slot, True]], step, slot)
            elif writes and (slot, False) in busy:
                yield _in_flight(steps[busy[slot, False]], step, slot)
        if deferred:
            busy |= {(slot, slot in step.writes): at for slot in slots}


def local_flaws(spec: Spec, steps: Sequence[Sequence[RoleStep]]) -> Iterator[Flaw]:
    regions = spec.region_table()
    registers = {name for name, region in regions.items() if region.space == "register"}
    writers: dict[StageSlot, dict[RoleSpec, RoleStep]] = defaultdict(dict)
    for step in (step for own in steps for step in own):
        for slot in step.writes:
            writers[slot].setdefault(step.role, step)
    for own in steps:
        if registers:
            yield from _first_uses(own, registers, writers)
            yield from _unawaited(own, registers)
        for step in own:
            for slot in step.reads:
                if slot not in writers and regions[slot[0]].space == "shared":
                    yield unwritten(step, slot, "which nothing writes")
