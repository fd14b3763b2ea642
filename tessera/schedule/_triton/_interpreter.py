"""Runs a kernel's control flow for one launch, and its operations that matter."""

from collections.abc import Iterator
from functools import partial

from tessera.schedule._triton._arguments import Arguments
from tessera.schedule._triton._effects import EFFECTS, use_products, use_scratch
from tessera.schedule._triton._ir import BasicBlock, Kernel, Operation, Value
from tessera.schedule._triton._needs import FORK, WGMMA, Need, Needs, partitions_of
from tessera.schedule._triton._producers import Task, producer
from tessera.schedule._triton._run import Run
from tessera.schedule._triton._vocabulary import ALLOCATIONS

ACTING = frozenset({*EFFECTS, FORK})
ELEMENTS_AN_OPERATION = 256  # of numpy's, that take as long as one operation for one launch


class Exhausted(Exception):
    """The launches have taken all the operations that are allowed."""


def _pass_on(run: Run, targets: list[Value], sources: list[Value]) -> None:
    run.values.update(zip(targets, [run.values.get(it) for it in sources], strict=True))


class Interpreter:
    def __init__(self, kernel: Kernel, needs: Needs, arguments: Arguments, allowance: int) -> None:
        self._kernel, self._needs, self.left = kernel, needs, allowance
        self.reached: set[BasicBlock] = set()
        self._tasks = {
            block: [task for op in block.operations for task in self._tasks_of(op, arguments)]
            for block in needs.flows
        }

    def _tasks_of(self, op: Operation, arguments: Arguments) -> Iterator[Task]:
        needs = self._needs
        if op in needs.consumed:
            yield partial(use_products, op=op, used=needs.consumed[op])
        if op.name in ALLOCATIONS or (needs.wants(op) >= Need.NAMED and op.name != WGMMA):
            yield producer(op, needs, arguments)
        if op.name == FORK:
            yield partial(self._specialise, fork=op)
        elif op in needs.acting:
            effect = EFFECTS.get(op.name, use_scratch)
            yield lambda run: effect(run, op)

    def _specialise(self, run: Run, fork: Operation) -> None:
        use_scratch(run, fork)
        run.meet(fork)
        main, end = run.trace, self._region(run, fork.regions[0])
        _pass_on(run, fork.results, end.operands if end.name == "ttg.warp_yield" else fork.results)
        for region, party in run.declared.partitions[fork]:
            run.trace = run.traces[party]
            _pass_on(run, region[0].arguments, partitions_of(fork).operands)
            self._region(run, region)
        run.trace = main
        run.meet(fork)

    def _next(self, run: Run, block: BasicBlock) -> BasicBlock | None:
        """A branch that does not matter is passed over, with all that it governs."""
        end = block.operations[-1]
        if not end.successors:
            return None
        if end.name == "cf.cond_br" and end not in self._needs.branches:
            return self._needs.flows[block].join_of(block)
        taken = end.name == "cf.br" or run.holds(end, end.operands[:1])
        successor, values = end.edges[0 if taken else 1]
        if values:
            _pass_on(run, successor.arguments, values)
        return successor

    def _region(self, run: Run, region: list[BasicBlock]) -> Operation:
        """Gives the last operation that it came to."""
        block, loops, trace = region[0], self._needs.flows[region[0]].loops, run.trace
        headers: list[BasicBlock] = []
        while True:
            self.reached.add(block)
            self.left -= 1 + len(self._tasks[block])
            if self.left < run.numbers.bundle.work // ELEMENTS_AN_OPERATION:
                raise Exhausted
            for task in self._tasks[block]:
                task(run)
            successor = self._next(run, block)
            while headers and successor not in loops[headers[-1]]:
                headers.pop()
                trace.leave_loop()
            if successor is None:
                return block.operations[-1]
            if headers and successor is headers[-1]:
                trace.next_turn()
            elif successor in loops:
                headers.append(successor)
                trace.enter_loop()
            block = successor

    def launch(self, run: Run) -> None:
        try:
            self._region(run, self._kernel.body)
        finally:
            self.left -= run.numbers.bundle.work // ELEMENTS_AN_OPERATION
