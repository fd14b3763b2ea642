"""What a step does to cells, counters and barriers, whichever thread does it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tessera._explore import Op
from tessera.schedule._fences import FencePlan, Marks
from tessera.schedule._memory import Memory
from tessera.schedule._model import Spec
from tessera.schedule._paths import BY_LANES, TENSOR_CORE
from tessera.schedule._threads import Effect, Recording
from tessera.schedule._unroll import RoleStep, StageSlot


class AccessEffects(NamedTuple):
    in_tensor: list[Effect]  # by a role's own threads, on tensor memory
    others: list[Effect]
    marks: Marks


class EffectTable:
    def __init__(
        self, spec: Spec, recording: Recording, steps: Sequence[Sequence[RoleStep]]
    ) -> None:
        self.regions, self.barriers = spec.region_table(), spec.barrier_table()
        self.memory, self._recording = Memory(spec, steps), recording
        self._empty = spec.empty_spaces
        self.fences = FencePlan(spec, self.memory, steps, recording)
        # A counter for each block that is 1 once the block has exited.
        clustered = range(spec.blocks if spec.blocks > 1 else 0)
        self.exits = [recording.counter("block_not_running") for _ in clustered]
        # A counter for each cell of several regions: the number of the last to be written there.
        self.holders = {cell: recording.counter("overwritten_read") for cell in self._contested()}
        self._numbers = {name: number for number, name in enumerate(self.regions, 1)}
        # A cell for each slot that is invalidated, which writes it. Each use of the slot reads it.
        ends = (it.barrier for own in steps for it in own if it.action.family == "end")
        ended = dict.fromkeys(filter(None, ends))
        self.lifetimes = {slot: cell for cell, slot in enumerate(ended, self.memory.count)}
        self._syncs = {"block": len(steps) // spec.blocks, "cluster": len(steps)}
        self._slots: dict[object, int] = {}
        self._accesses: dict[object, AccessEffects] = {}
        self._arrivals: dict[object, list[list[Effect]]] = {}

    def _contested(self) -> list[int]:
        names: dict[int, set[str]] = defaultdict(set)
        for slot, cells in self.memory.cells.items():
            if slot.name in self.memory.sharing and self.regions[slot.name].space in self._empty:
                for cell in cells:
                    names[cell].add(slot.name)
        return [cell for cell, own in names.items() if len(own) > 1]

    def _barrier(self, key: object, count: int) -> int:
        if key not in self._slots:
            self._slots[key] = len(self._recording.machine.barriers)
            self._recording.machine.barriers.append(count)
        return self._slots[key]

    def barrier(self, slot: StageSlot) -> int:
        return self._barrier(slot, self.barriers[slot.name].count)

    def sync(self, step: RoleStep) -> int:
        scope = step.action.scope
        return self._barrier(step.role.block if scope == "block" else None, self._syncs[scope])

    def running(self, step: RoleStep) -> list[Effect]:
        """The other blocks must still be there, and so must a copy's source until it is read."""
        if not step.action.reaches_out:
            return []
        blocks = step.other_blocks
        if blocks and step.signalled and step.reads:
            blocks |= {it.block for it in step.reads if self.regions[it.name].space == "shared"}
        return [(Op.EXPECT, self.exits[block], 0, 0) for block in sorted(blocks)]

    def alive(self, slot: StageSlot) -> list[Effect]:
        return [(Op.READ, self.lifetimes[slot], 1, 0)] if slot in self.lifetimes else []

    def arrivals(self, step: RoleStep, count: int, size: int) -> list[list[Effect]]:
        """For each block that the step signals."""
        key = step.role, step.action, step.reads, step.writes, step.signalled, count, size
        if (ways := self._arrivals.get(key)) is None:
            ways = self._arrivals[key] = [
                [*self.running(it), *self.alive(slot), (Op.ARRIVE, self.barrier(slot), count, size)]
                for it in step.by_destination()
                for slot in it.signalled[:1]
            ]
        return ways

    def _touches(self, kind: Op, slot: StageSlot) -> Iterator[Effect]:
        must_be_written = self.regions[slot.name].space in self._empty
        number = self._numbers[slot.name]
        for cell in self.memory.cells[slot]:
            yield kind, cell, 1, must_be_written
            if cell in self.holders and kind is Op.READ:
                yield Op.EXPECT, self.holders[cell], number, number
            elif cell in self.holders:
                yield Op.SET, self.holders[cell], number, 0

    def _work_out(self, step: RoleStep) -> AccessEffects:
        found = AccessEffects([], [], self.fences.marks_of(step))
        # The first matrix instruction on an accumulator is told to ignore what is there.
        reads = [it for it in step.reads if step.path is not TENSOR_CORE or it not in step.writes]
        for kind, slots in ((Op.READ, reads), (Op.WRITE, step.writes)):
            for slot in slots:
                space = self.regions[slot.name].space
                if space == "tensor" and step.path in BY_LANES:
                    found.in_tensor.extend(self._touches(kind, slot))
                elif space != "register":
                    found.others.extend(self._touches(kind, slot))
        if not (found.marks.expected or found.marks.cleared):
            return found
        checks = found.in_tensor if step.path in BY_LANES else found.others
        checks.extend((Op.EXPECT, mark, 0, 0) for mark in found.marks.expected)
        checks.extend((Op.SET, mark, 0, 0) for mark in found.marks.cleared)
        return found

    def access(self, step: RoleStep) -> AccessEffects:
        key = step.role, step.path, step.reads, step.writes
        if (found := self._accesses.get(key)) is None:
            found = self._accesses[key] = self._work_out(step)
        return found
