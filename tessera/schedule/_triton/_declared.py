"""The buffers, barriers and roles of a kernel, which all its launches share."""

from tessera._report import Where
from tessera.schedule._lower import MBARRIER_BYTES
from tessera.schedule._triton._ir import BasicBlock, Kernel, Operation, operations_in
from tessera.schedule._triton._needs import FORK, Needs, partitions_of
from tessera.schedule._triton._places import function_at
from tessera.schedule._triton._trace import Acts, Party, Signal
from tessera.schedule._triton._views import Buffer, Names, View, allocated, scratch_of
from tessera.schedule._triton._vocabulary import ALLOCATIONS, has_scratch

ROOTS = {"shared": "shared memory", "tensor": "tensor memory"}


def _function_of(region: list[BasicBlock], fork: Operation) -> str | None:
    """The function that a Gluon kernel gives to warp_specialize for this region."""
    callers = {function_at(it.where) for it in fork.frames}
    frames = (it for op in operations_in(region) for it in reversed(op.frames))
    functions = (function_at(it.where) for it in frames)
    return next((it for it in functions if it not in callers), None)


def _short(op: Operation) -> str:
    return op.name.rpartition(".")[2]


class Declared:
    def __init__(self, kernel: Kernel, needs: Needs) -> None:
        self.acts = Acts()
        names = Names(*ROOTS.values())
        self.views: dict[Operation, View] = {}  # of allocations
        self.scratch: dict[Operation, View] = {}
        for op in operations_in(kernel.body):
            if op.name in ALLOCATIONS:
                name = op.variable or f"the buffer of line {op.where.line}"
                self.views[op] = allocated(op, names(name))
            elif has_scratch(op) and op.attributes["allocation.size"]:
                name = f"the scratch of the {_short(op)} of line {op.where.line}"
                self.scratch[op] = scratch_of(op, names(name))
        self.buffers = [it.buffer for it in (*self.views.values(), *self.scratch.values())]
        self.reused = {it for it in self.buffers if any(map(it.overlaps, self.buffers))}
        self.signals: dict[object, Signal] = {}
        self._signal_names, self._role_names = Names(), Names()
        forks = [it for it in needs.operations if it.name == FORK]
        functions = {_function_of(it.regions[0], it) for it in forks if kernel.is_gluon}
        function = functions.pop() if len(functions) == 1 else None
        warps = range(kernel.attributes["ttg.num-warps"])
        self.main = Party(self._role_names(function or kernel.name), warps, kernel.function.where)
        self.partitions = {it: self._partitions(it, kernel.is_gluon) for it in forks}

    @property
    def parties(self) -> list[Party]:
        return [self.main, *(party for own in self.partitions.values() for _, party in own)]

    def _partitions(self, fork: Operation, named: bool) -> list[tuple[list[BasicBlock], Party]]:
        """Without those that only fill up a warpgroup."""
        given, found = fork.attributes, list[tuple[list[BasicBlock], Party]]()
        shapes = zip(given["warpGroupStartIds"], given["partitionNumWarps"], strict=True)
        for region, (first, count) in zip(partitions_of(fork).regions, shapes, strict=True):
            if len(region) > 1 or len(region[0].operations) > 1:
                function = _function_of(region, fork) if named else None
                name = self._role_names(function or f"partition {len(found)}")
                found.append((region, Party(name, range(first, first + count), fork.where)))
        return found

    def _signal(self, key: object, name: str, where: Where, *shape: int, unit: str) -> Signal:
        if key not in self.signals:
            count, stages = shape
            self.signals[key] = Signal(self._signal_names(name), count, stages, unit, where)
        return self.signals[key]

    def barrier(self, buffer: Buffer, life: int, count: int, where: Where) -> Signal:
        slots = buffer.stages * buffer.stage_size // MBARRIER_BYTES
        return self._signal((buffer, life, count), buffer.name, where, count, slots, unit="threads")

    def meeting(self, fork: Operation) -> Signal:
        """Where the roles of a warp_specialize start, and where they end."""
        roles = 1 + len(self.partitions[fork])
        return self._signal(fork, _short(fork), fork.where, roles, 1, unit="roles")
