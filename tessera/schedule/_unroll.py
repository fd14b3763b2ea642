"""A schedule at given trip counts, as one list of steps for each role."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tessera.schedule._arguments import malformed
from tessera.schedule._index import Value, evaluate, names_in
from tessera.schedule._model import (
    QUEUES,
    Action,
    Block,
    Node,
    Operand,
    RoleSpec,
    Spec,
    values_in,
    walk,
)

MAX_BYTES = 2**32
Slot: TypeAlias = tuple[str, int]
Trips: TypeAlias = Mapping[str, int]


class Step(NamedTuple):
    """One performance of an action. What the schedule does not declare is left out."""

    role: RoleSpec
    action: Action
    variables: Mapping[str, int]
    reads: tuple[Slot, ...]
    writes: tuple[Slot, ...]
    barrier: Slot | None
    number: int | None  # its bytes, parity or pending groups


class TooLong(Exception):
    """The steps are more than the budget allows."""


def trip_counts(spec: Spec) -> Iterator[Trips]:
    """Every combination of the trips in use, the least first."""
    nodes = (node for role in spec.roles for node, _ in walk(role.body)) if spec.trips else ()
    used = {name for node in nodes for value in values_in(node) for name in names_in(value)}
    trips = list({trip.name: trip for trip in spec.trips if trip.name in used}.values())
    yield {trip.name: trip.low for trip in trips}
    for far in range(1, max((trip.high - trip.low for trip in trips), default=0) + 1):
        for first, leader in enumerate(trips):  # the first that is `far` above its low end
            if leader.low + far > leader.high:
                continue
            ranges = [
                range(trip.low, min(trip.low + far - (at < first), trip.high) + 1)
                for at, trip in enumerate(trips)
            ]
            ranges[first] = ranges[first][-1:]
            for values in itertools.product(*ranges):
                yield {trip.name: value for trip, value in zip(trips, values, strict=True)}


def values_text(variables: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in variables.items())


class Unroller:
    def __init__(self, spec: Spec, limit: int) -> None:
        self._spec, self.left = spec, limit
        self._regions = spec.region_table()
        self._barriers = {name: it for name, it in spec.barrier_table().items() if it.count}

    def steps(self, trips: Trips) -> list[list[Step]]:
        """Raises TooLong once `left` steps and turns of loops are spent."""
        busy = (it for it in self._spec.roles if any(True for _ in walk(it.body)))
        return [self._body(role, role.body, trips, []) for role in busy]

    def _body(
        self, role: RoleSpec, body: Sequence[Node], variables: Trips, steps: list[Step]
    ) -> list[Step]:
        self.left -= len(body) or 1
        if self.left < 0:
            raise TooLong
        for node in body:
            if not isinstance(node, Block):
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
        self, action: Action, operands: Sequence[Operand], variables: Trips
    ) -> tuple[Slot, ...]:
        self.left -= len(operands) // 4
        return tuple(
            [
                (region.name, _value(action, action.stage_of(it), variables) % region.stages)
                for it in operands
                if (region := self._regions.get(it.region))
            ]
        )

    def _step(self, role: RoleSpec, action: Action, variables: Trips) -> Step:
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
        return Step(role, action, variables, reads, writes, slot, number)


def _value(node: Node, value: Value, variables: Trips) -> int:
    try:
        return evaluate(value, variables)
    except (ZeroDivisionError, ValueError, OverflowError) as error:
        at = f" at {values_text(variables)}" if variables else ""
        raise malformed(node.where, f"{value} has no value{at}: {error}") from None


class Groups:
    """A role's asynchronous steps in flight, by their places in its list."""

    def __init__(self) -> None:
        self._queues: dict[str, list[list[int]]] = {queue: [[]] for queue in QUEUES}

    def advance(self, at: int, step: Step) -> list[int]:
        """Takes the role's next step, and gives the earlier ones that it waits for."""
        action, done = step.action, []
        if action.asynchronous and action.kind in QUEUES and action.barrier is None:
            self._queues[action.kind][-1].append(at)
        elif action.kind in ("commit", "wait_async"):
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
