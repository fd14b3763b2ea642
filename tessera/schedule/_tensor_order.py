"""The order that one role's accesses to tensor memory have without any barrier."""

from collections.abc import Sequence

from tessera._explore import Op
from tessera.schedule._memory import Memory
from tessera.schedule._model import RoleSpec
from tessera.schedule._paths import BY_LANES, TENSOR_LOAD, TENSOR_STORE
from tessera.schedule._threads import Effect, Recording
from tessera.schedule._unroll import RoleStep

QUARTERS = 4  # warp w reaches quarter w mod 4 of the lanes


class TensorCoreOrder:
    """The tensor core takes one thread's instructions and commits in order, in one flow.

    But a matrix instruction's result is ready only for the next of its shape on its accumulator.
    Any other use is first tried in a flow of its own, where it races unless it was waited for.
    """

    def __init__(self, recording: Recording, memory: Memory) -> None:
        self._recording, self._cells = recording, memory.cells
        self.flow = recording.machine.flow()
        self.results: dict[int, object] = {}  # by cell: the accumulator and shape that left it

    def issue(self, step: RoleStep, effects: Sequence[Effect], after: int) -> int:
        written = {
            cell: (slot, step.action.instruction) if step.action.kind == "compute" else None
            for slot in step.writes
            for cell in self._cells[slot]
        }
        unpipelined = [
            (kind, cell, 1, 0)
            for kind, cell, _, _ in effects
            if kind in (Op.READ, Op.WRITE)
            and self.results.get(cell) is not None
            and (kind is Op.READ or self.results[cell] != written[cell])
        ]
        if unpipelined:
            after = self._recording.run(step, unpipelined, self._recording.machine.flow(), after)
        self.results |= written
        return self._recording.run(step, effects, self.flow, after)


class LaneOrder:
    """Where each lane has one thread of the role, its loads and stores of a cell keep their order.

    Loads and stores have a flow each, since a wait for the one says nothing of the other. A use of
    a store that was not waited for is a flaw that `_local` finds.
    """

    def __init__(self, recording: Recording, role: RoleSpec, compiled: bool) -> None:
        """A compiler knows which warp has each cell, and syncs the role where that changes."""
        self._recording = recording
        quarters = {it % QUARTERS for it in role.warps}
        self._one_thread_a_lane = compiled or len(quarters) == len(role.warps)
        self.flows = {path: recording.machine.flow() for path in BY_LANES}
        self.last_uses = {path: dict[int, int]() for path in BY_LANES}  # operations, by cell
        self.followed = dict.fromkeys(BY_LANES, -1)  # the other flow's last that each comes after

    def issue(self, step: RoleStep, effects: Sequence[Effect], after: int) -> int:
        recording, path = self._recording, step.path
        if not self._one_thread_a_lane:
            return recording.run(step, effects, recording.machine.flow(), after)
        cells = [cell for kind, cell, _, _ in effects if kind in (Op.READ, Op.WRITE)]
        others = self.last_uses[TENSOR_STORE if path is TENSOR_LOAD else TENSOR_LOAD]
        if (latest := max(others.get(cell, -1) for cell in cells)) > self.followed[path]:
            self.followed[path] = latest
            recording.add(step, Op.MARK, self.flows[path], latest)
        end = recording.run(step, effects, self.flows[path], after)
        self.last_uses[path] |= dict.fromkeys(cells, end)
        return end
