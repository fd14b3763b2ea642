"""Which operations and values bear on synchronisation. No other is run."""

import enum
from collections import defaultdict
from collections.abc import Collection, Iterator

from tessera.schedule._triton._flow import Flow
from tessera.schedule._triton._ir import BasicBlock, Kernel, Operation, Value, operations_in
from tessera.schedule._triton._vocabulary import (
    ALLOCATIONS,
    ASSEMBLY,
    ATOMICS,
    PURE,
    VIEWS,
    has_scratch,
    is_arithmetic,
)

FORK = "ttg.warp_specialize"
WGMMA, WGMMA_WAIT = "ttng.warp_group_dot", "ttng.warp_group_dot_wait"
UNTRACED = "memory"  # stands for the parameter behind a pointer that was itself loaded


class Need(enum.IntEnum):
    NONE = 0
    CARRIED = 1  # it may be the result of a wgmma in flight
    NAMED = 2  # it tells one loaded value from another
    DECIDED = 3  # it picks a branch, a stage or a parity


def partitions_of(fork: Operation) -> Operation:
    return fork.regions[1][0].operations[0]


def _regions(kernel: Kernel) -> Iterator[tuple[list[BasicBlock], Operation | None]]:
    yield kernel.body, None
    for op in (it for it in operations_in(kernel.body) if it.name == FORK):
        yield from ((it, op) for it in (op.regions[0], *partitions_of(op).regions))


def _addresses_written(op: Operation) -> list[Value]:
    """Those that it may write at, or lets a descriptor write at."""
    if op.name in ATOMICS or op.name == "tt.store":
        return op.operands[:1]
    if op.name in ASSEMBLY and not op.attributes["pure"]:
        return op.operands
    return op.operands[1:2] if op.name == "ttng.tensormap_create" else []


def _controls(op: Operation) -> Iterator[Value]:
    """The operands that say where an action goes, and whether it happens."""
    if op.name == "ttng.wait_barrier":
        yield from (it for group in op.groups[:3] for it in group)
    elif op.name.startswith("ttng.tc_gen5_mma"):
        yield from (*op.views, *op.groups[-3], *op.groups[-1])
    elif op.name != WGMMA_WAIT:
        yield from op.views
        if op.name.startswith("ttng.") and op.name != WGMMA:
            yield from op.predicates


class Needs:
    def __init__(self, kernel: Kernel, effects: Collection[str]) -> None:
        self.level: dict[Value, Need] = defaultdict(lambda: Need.NONE)
        self.flows: dict[BasicBlock, Flow] = {}
        self.branches: set[Operation] = set()  # those that matter
        self.acting: set[Operation] = set()
        self.consumed: dict[Operation, list[Value]] = {}  # what may be a wgmma's result
        self._forks: dict[BasicBlock, Operation | None] = {}
        self._incoming: dict[Value, list[tuple[Value, Operation]]] = defaultdict(list)
        self._live: set[BasicBlock] = set()
        self._waiting: list[tuple[Value, Need]] = []
        for region, fork in _regions(kernel):
            self.flows |= dict.fromkeys(region, Flow(region))
            self._forks |= dict.fromkeys(region, fork)
        self.operations = [op for block in self.flows for op in block.operations]
        for op in self.operations:
            for value, source in self._passed_by(op):
                self._incoming[value].append((source, op))
        self._seed(effects)
        while self._waiting:
            self._raise(*self._waiting.pop())
        exits = [it for it in self.branches if self.flows[it.block].leaves_a_loop(it.block)]
        self.counting = self._behind([it.operands[0] for it in exits], whole_numbers=True)
        writes = (it for op in operations_in(kernel.body) for it in _addresses_written(op))
        self._parameters = set(kernel.parameters)
        self.written = frozenset[str]().union(*map(self.pointers_behind, writes))

    def _passed_by(self, op: Operation) -> Iterator[tuple[Value, Value]]:
        """Each value that is only another one under a new name, with that one."""
        for block, values in op.edges:
            yield from zip(block.arguments, values, strict=True)
        if op.name == WGMMA_WAIT:
            yield from zip(op.results, op.operands, strict=True)
        elif op.name == FORK:
            partitions = partitions_of(op)
            for region in partitions.regions:
                yield from zip(region[0].arguments, partitions.operands, strict=True)
        elif op.name == "ttg.warp_yield" and (fork := self._forks[op.block]):
            yield from zip(fork.results, op.operands, strict=True)

    def _products(self) -> set[Value]:
        found = {it.results[0] for it in self.operations if it.name == WGMMA}
        while fresh := {
            value
            for value, sources in self._incoming.items()
            if value not in found and any(it in found for it, _ in sources)
        }:
            found |= fresh
        return found

    def _seed(self, effects: Collection[str]) -> None:
        products = self._products()
        for op in self.operations:
            is_empty_buffer = op.name in ALLOCATIONS and not op.operands
            if (op.name in effects and not is_empty_buffer) or has_scratch(op):
                self.acting.add(op)
                self._waiting += ((it, Need.DECIDED) for it in _controls(op))
            # A wgmma may add to the result of one that is still in flight.
            used = op.operands[:2] if op.name == WGMMA else op.operands
            passes_on = op.successors or op.name in (WGMMA_WAIT, "ttg.warp_yield")
            if not passes_on and (taken := [it for it in used if it in products]):
                self.consumed[op] = taken
                self._waiting += ((it, Need.CARRIED) for it in taken)
            if op in self.acting or op in self.consumed:
                self._reach(op.block)

    def _reach(self, first: BasicBlock) -> None:
        blocks = [first]
        while blocks:
            if (block := blocks.pop()) in self._live:
                continue
            self._live.add(block)
            for branch in self.flows[block].deciders[block]:
                self._follow(branch)
                blocks.append(branch.block)
            if fork := self._forks[block]:
                blocks.append(fork.block)

    def _follow(self, branch: Operation) -> None:
        self.branches.add(branch)
        self._waiting.append((branch.operands[0], Need.DECIDED))

    def _raise(self, value: Value, level: Need) -> None:
        if self.level[value] >= level:
            return
        self.level[value], op = level, value.producer
        for source, passer in self._incoming.get(value, ()):
            self._waiting.append((source, level))
            self._reach(passer.block)
            if passer.name == "cf.cond_br":
                self._follow(passer)
        if value in self._incoming or not isinstance(op, Operation) or level is Need.CARRIED:
            return
        self._reach(op.block)
        if op.name in ALLOCATIONS:  # what it first holds says nothing of where it lies
            return
        is_exact = value.is_view or (value.bits and is_arithmetic(op))
        for operand in op.operands:
            passed = level if is_exact and (operand.bits or operand.is_view) else Need.NAMED
            self._waiting.append((operand, Need.DECIDED if op.name in VIEWS else passed))

    def _behind(self, values: list[Value], whole_numbers: bool) -> set[Value]:
        """What they are computed from, as far back as memory."""
        found, waiting = set(values), list(values)
        while waiting:
            value = waiting.pop()
            sources, op = [it for it, _ in self._incoming.get(value, ())], value.producer
            if not sources and isinstance(op, Operation):
                follows = is_arithmetic(op) or (op.name in PURE and not whole_numbers)
                operands = op.operands[:1] if op.name == "tt.addptr" else op.operands
                sources = operands if follows else []
            waiting += (it for it in sources if it not in found)
            found.update(sources)
        return found

    def pointers_behind(self, address: Value) -> frozenset[str]:
        """The parameters that it may point into."""
        own = self._behind([address], whole_numbers=False) & self._parameters
        return frozenset([it.name for it in own if it.is_pointer] or [UNTRACED])

    def wants(self, op: Operation) -> Need:
        """How far its own results are needed."""
        own = (self.level[it] for it in op.results if it not in self._incoming)
        return max(own, default=Need.NONE)
