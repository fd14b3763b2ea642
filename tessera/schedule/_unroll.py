"""A schedule at given trip counts, as one list of steps for each role."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from tessera.schedule._arguments import malformed
from tessera.schedule._index import Expression, evaluate, names_in
from tessera.schedule._model import (
    DTYPE_BYTES,
    QUEUES,
    ControlBlock,
    Region,
    RegionOperand,
    RoleAction,
    RoleSpec,
    Spec,
    Statement,
    once,
    values_in,
    walk,
)
from tessera.schedule._paths import TENSOR_CORE, THREADS, AccessPath, paths_of

MAX_BYTES = 2**32
MOST_RECALLED = 20_000  # steps
Trips: TypeAlias = Mapping[str, int]
Extents: TypeAlias = tuple[range, ...]  # for each axis


class StageSlot(NamedTuple):
    """One stage of a region or a barrier, in one block of the cluster."""

    name: str
    stage: int
    block: int = 0
    box: Extents = ()  # of a part; empty for the whole stage

    def extents_in(self, region: Region) -> Extents:
        return self.box or tuple(range(dim) for dim in region.dims)

    def bytes_in(self, region: Region) -> int:
        return math.prod(map(len, self.extents_in(region))) * DTYPE_BYTES[region.dtype]


class RoleStep(NamedTuple):
    """One performance of an action. What the schedule does not declare is left out."""

    role: RoleSpec
    action: RoleAction
    variables: Mapping[str, int]
    reads: tuple[StageSlot, ...]
    writes: tuple[StageSlot, ...]
    barrier: StageSlot | None
    number: int | None  # its bytes, parity or pending groups
    path: AccessPath = THREADS
    signalled: tuple[StageSlot, ...] = ()  # `barrier` in each block that the step goes to

    @property
    def other_blocks(self) -> set[int]:
        """Those whose memory or barriers it touches."""
        if not self.action.reaches_out:
            return set()
        return {it.block for it in self.reads + self.writes + self.signalled} - {self.role.block}

    def by_destination(self) -> list["RoleStep"]:
        """A multicast, as one step for each block that it goes to."""
        if self.action.blocks is None:
            return [self]
        return [
            self._replace(writes=self.writes[at : at + 1], signalled=self.signalled[at : at + 1])
            for at in range(max(len(self.writes), len(self.signalled)))
        ]


class TooLong(Exception):
    """The steps are more than the budget allows."""


def trip_counts(spec: Spec) -> Iterator[Trips]:
    """Every combination of the trips in use, the least first."""
    if not spec.trips:
        yield {}
        return
    nodes = (node for role in spec.roles for node, _ in walk(role.body))
    used = {name for node in nodes for value in values_in(node) for name in names_in(value)}
    trips = list({trip.name: trip for trip in spec.trips if trip.name in used}.values())
    yield {trip.name: trip.low for trip in trips}
    for far in range(1, max((trip.high - trip.low for trip in trips), default=0) + 1):
        for first, leader in enumerate(trips):  # the first that is `far` above its low end
            if leader.low + far > leader.high:
                continue
            before = [trip.counts_within(far - 1) for trip in trips[:first]]
            after = [trip.counts_within(far) for trip in trips[first + 1 :]]
            for values in itertools.product(*before, [leader.low + far], *after):
                yield {trip.name: value for trip, value in zip(trips, values, strict=True)}


def values_text(variables: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in variables.items())


@once
def _known_steps(spec: Spec) -> dict[object, RoleStep]:
    return {}


class Unroller:
    def __init__(self, spec: Spec, limit: int) -> None:
        self._spec, self.left = spec, limit
        self._regions = spec.region_table()
        self._barriers = {name: it for name, it in spec.barrier_table().items() if it.count}
        self._paths, self._known = paths_of(spec), _known_steps(spec)
        self.roles = [it for it in spec.roles if it.body]
        if spec.blocks > 1:
            self.roles = [
                replace(it, name=f"{it.name} of block {block}", block=block)
                for block in range(spec.blocks)
                for it in self.roles
            ]

    def steps(self, trips: Trips) -> list[list[RoleStep]]:
        """A list for each block and role. Raises TooLong once `left` steps and turns are spent."""
        return [self.unroll(it, it.body, self.variables(it, trips), []) for it in self.roles]

    def variables(self, role: RoleSpec, trips: Trips) -> Trips:
        """Those that one of `roles` has outside its loops."""
        cluster = self._spec.cluster
        return {**trips, cluster.name: role.block} if cluster else trips

    def unroll(
        self, role: RoleSpec, body: Sequence[Statement], variables: Trips, steps: list[RoleStep]
    ) -> list[RoleStep]:
        self.left -= len(body) or 1
        if self.left < 0:
            raise TooLong
        for node in body:
            if not isinstance(node, ControlBlock):
                steps.append(self._recall(role, node, variables))
            elif node.variable is not None:
                turns = value_of(node, node.count, variables)
                if turns > self.left:
                    raise TooLong
                for turn in range(turns):
                    self.unroll(role, node.body, {**variables, node.variable: turn}, steps)
            elif value_of(node, node.count, variables):
                self.unroll(role, node.body, variables, steps)
        return steps

    def _block(self, action: RoleAction, rank: Expression, variables: Trips) -> int:
        block = value_of(action, rank, variables)
        if not 0 <= block < self._spec.blocks:
            problem = f"there is no block {block} among the {self._spec.blocks} of the cluster"
            raise malformed(action.where, f"{problem}{_at(variables)}")
        return block

    def _slots(
        self, role: RoleSpec, action: RoleAction, operands: Sequence[RegionOperand], at: Trips
    ) -> tuple[StageSlot, ...]:
        self.left -= len(operands) // 4
        slots = []
        for it in operands:
            if region := self._regions.get(it.region):
                stage = value_of(action, action.stage_of(it), at) % region.stages
                block = role.block if it.block is None else self._block(action, it.block, at)
                box = _box(action, it, region, at) if it.parts else ()
                slots.append(StageSlot(region.name, stage, block, box))
        return tuple(slots)

    def _recall(self, role: RoleSpec, action: RoleAction, variables: Trips) -> RoleStep:
        """Most steps of one trip count are steps of the last too."""
        if not self._spec.trips:
            return self._step(role, action, variables)
        key = action, role.block, *map(variables.get, action.variables)
        if (known := self._known.get(key)) is not None:
            self.left -= (len(known.reads) + len(known.writes)) // 4
            return RoleStep(role, action, variables, *known[3:])
        step = self._step(role, action, variables)
        if len(self._known) < MOST_RECALLED:
            self._known[key] = step
        return step

    def _step(self, role: RoleSpec, action: RoleAction, variables: Trips) -> RoleStep:
        reads = self._slots(role, action, action.reads, variables) if action.reads else ()
        writes = self._slots(role, action, action.writes, variables) if action.writes else ()
        slot = number = None
        if action.barrier and (barrier := self._barriers.get(action.barrier)):
            stage = value_of(action, action.stage, variables) % barrier.stages
            slot = StageSlot(barrier.name, stage, role.block)
        if action.parity is not None:
            number = value_of(action, action.parity, variables) % 2
        elif (amount := action.pending if action.bytes is None else action.bytes) is not None:
            number = value_of(action, amount, variables)
            if not 0 <= number <= MAX_BYTES:
                raise malformed(action.where, f"{amount} is not from 0 to {MAX_BYTES:,}")
        elif slot and writes:
            number = min(writes[0].bytes_in(self._regions[writes[0].name]), MAX_BYTES)
        signalled = (slot,) if slot and action.family in ("access", "signal") else ()
        path = self._paths[action]
        step = RoleStep(role, action, variables, reads, writes, slot, number, path, signalled)
        return self._spread(step) if action.reaches_out else step

    def _spread(self, step: RoleStep) -> RoleStep:
        """The step with its operands and its barrier in each block that it goes to."""
        action, own = step.action, step.role.block
        if action.pair and step.path is TENSOR_CORE:
            pair = [it for it in (own, own ^ 1) if it < self._spec.blocks]
            return step._replace(reads=_in(pair, step.reads), writes=_in(pair, step.writes))
        blocks = [step.writes[0].block if step.writes else own]
        if action.blocks is not None:
            blocks = sorted({self._block(action, it, step.variables) for it in action.blocks})
            step = step._replace(writes=_in(blocks, step.writes))
        self.left -= len(blocks) - 1
        signalled = _in([it - it % 2 for it in blocks] if action.pair else blocks, step.signalled)
        return step._replace(barrier=next(iter(signalled), None), signalled=signalled)


def _in(blocks: Sequence[int], slots: Sequence[StageSlot]) -> tuple[StageSlot, ...]:
    return tuple(slot._replace(block=block) for block in blocks for slot in slots)


def _box(action: RoleAction, operand: RegionOperand, region: Region, variables: Trips) -> Extents:
    box = [range(dim) for dim in region.dims]
    for part in operand.parts:
        start = value_of(action, part.start, variables)
        room = len(box[part.axis]) if part.axis < len(box) else 0
        if not 0 <= start <= room - part.size:
            problem = (
                f'"{region.name}" has {room:,} elements along axis {part.axis} here, and no part '
                f"from {start:,} to {start + part.size:,}"
            )
            raise malformed(action.where, f"{problem}{_at(variables)}")
        box[part.axis] = box[part.axis][start : start + part.size]
    return tuple(box)


def _at(variables: Trips) -> str:
    return f" at {values_text(variables)}" if variables else ""


def value_of(node: Statement, value: Expression, variables: Trips) -> int:
    try:
        return evaluate(value, variables)
    except (ZeroDivisionError, ValueError, OverflowError) as error:
        raise malformed(node.where, f"{value} has no value{_at(variables)}: {error}") from None


class Groups:
    """A role's asynchronous steps in flight, by their places in its list."""

    def __init__(self) -> None:
        self._queues: dict[str, list[list[int]]] = {queue: [[]] for queue in QUEUES}

    def advance(self, at: int, step: RoleStep) -> list[int]:
        """Takes the role's next step, and gives the earlier ones that it waits for."""
        action, done = step.action, []
        if action.asynchronous and step.path.queue:
            self._queues[step.path.queue][-1].append(at)
        elif action.family == "group":
            for groups in (self._queues[it] for it in QUEUES if action.queue in (None, it)):
                if step.number is None:
                    groups.append([])
                if action.kind == "wait_async":
                    complete = max(0, len(groups) - 1 - (step.number or 0))
                    done += [place for group in groups[:complete] for place in group]
                    del groups[:complete]
        return done

    def in_flight(self) -> list[int]:
        return sorted(at for groups in self._queues.values() for group in groups for at in group)
