"""A schedule at given trip counts, as one list of steps for each role."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tessera.schedule._arguments import malformed
from tessera.schedule._index import Expression, evaluate, names_in
from tessera.schedule._model import (
    QUEUES,
    ControlBlock,
    RegionOperand,
    RoleAction,
    RoleSpec,
    Spec,
    Statement,
    values_in,
    walk,
)

MAX_BYTES = 2**32
StageSlot: TypeAlias = tuple[str, int]
Trips: TypeAlias = Mapping[str, int]


class RoleStep(NamedTuple):
    """One performance of an action. What the schedule does not declare is left out."""

    role: RoleSpec
    action: RoleAction
    variables: Mapping[str, int]
    reads: tuple[StageSlot, ...]
    writes: tuple[StageSlot, ...]
    barrier: StageSlot | None
    number: int | None  # its bytes, parity or pending groups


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


class Unroller:
    def __init__(self, spec: Spec, limit: int) -> None:
        self._spec, self.left = spec, limit
        self._regions = spec.region_table()
        self._barriers = {name: it for name, it in spec.barrier_table().items() if it.count}

    def steps(self, trips: Trips) -> list[list[RoleStep]]:
        """Raises TooLong once `left` steps and turns of loops are spent."""
        busy = (it for it in self._spec.roles if it.body)
        return [self._body(role, role.body, trips, []) for role in busy]

    def _body(
        self, role: RoleSpec, body: Sequence[Statement], variables: Trips, steps: list[RoleStep]
    ) -> list[RoleStep]:
        self.left -= len(body) or 1
        if self.left < 0:
            raise TooLong
        for node in body:
            if not isinstance(node, ControlBlock):
                steps.append(self._step(role, node, variables))
            elif node.variable is not None:
                turns = _value(node, node.count, variables)
                if turns > self.left:
                    raise TooLong
                for turn in range(turns):
                    self._body(role, node.body, {**variables, node.variable: turn}, steps)
            elif _value(node, node.count, variables):
                self._body(role, node.body, variables, steps)
        return steps

    def _slots(
        self, action: RoleAction, operands: Sequence[RegionOperand], variables: Trips
    ) -> tuple[StageSlot, ...]:
        self.left -= len(operands) // 4
        return tuple(
            [
                (region.name, _value(action, action.stage_of(it), variables) % region.stages)
                for it in operands
                if (region := self._regions.get(it.region))
            ]
        )

    def _step(self, role: RoleSpec, action: RoleAction, variables: Trips) -> RoleStep:
        reads = self._slots(action, action.reads, variables) if action.reads else ()
        writes = self._slots(action, action.writes, variables) if action.writes else ()
        slot = number = None
        if action.barrier and (barrier := self._barriers.get(action.barrier)):
            slot = barrier.name, _value(action, action.stage, variables) % barrier.stages
        if action.parity is not None:
            number = _value(action, action.parity, variables) % 2
        elif (amount := action.pending if action.bytes is None else action.bytes) is not None:
            number = _value(action, amount, variables)
            if not 0 <= number <= MAX_BYTES:
                raise malformed(action.where, f"{amount} is not from 0 to {MAX_BYTES:,}")
        elif slot and writes:
            number = min(self._regions[writes[0][0]].nbytes, MAX_BYTES)
        return RoleStep(role, action, variables, reads, writes, slot, number)


def _value(node: Statement, value: Expression, variables: Trips) -> int:
    try:
        return evaluate(value, variables)
    except (ZeroDivisionError, ValueError, OverflowError) as error:
        at = f" at {values_text(variables)}" if variables else ""
        raise malformed(node.where, f"{value} has no value{at}: {error}") from None


class Groups:
    """A role's asynchronous steps in flight, by their places in its list."""

    def __init__(self) -> None:
        self._queues: dict[str, list[list[int]]] = {queue: [[]] for queue in QUEUES}

    def advance(self, at: int, step: RoleStep) -> list[int]:
        """Takes the role's next step, and gives the earlier ones that it waits for."""
        action, done = step.action, []
        if action.asynchronous and action.kind in QUEUES and action.barrier is None:
            self._queues[action.kind][-1].append(at)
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
