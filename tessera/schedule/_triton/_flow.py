"""The control flow of one region: its loops, and which branches decide whether a block runs."""

from collections import defaultdict
from collections.abc import Iterator

from tessera.schedule._triton._ir import BasicBlock, Operation

Loop = frozenset[BasicBlock]


def _back_edges(entry: BasicBlock) -> Iterator[tuple[BasicBlock, BasicBlock]]:
    seen, path = {entry}, {entry: iter(entry.successors)}
    while path:
        block = next(reversed(path))
        if (successor := next(path[block], None)) is None:
            del path[block]
        elif successor in path:
            yield block, successor
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successor.successors)


class Flow:
    def __init__(self, region: list[BasicBlock]) -> None:
        self.predecessors: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        for block in region:
            for successor in block.successors:
                self.predecessors[successor].append(block)
        self.loops: dict[BasicBlock, Loop] = {}  # by header
        for latch, header in _back_edges(region[0]):
            body = self._reaching([latch], header) | {header}
            self.loops[header] = self.loops.get(header, frozenset()) | body
        self._after = self._postdominators(region)
        self.deciders: dict[BasicBlock, list[Operation]] = defaultdict(list)
        for block in (it for it in region if len(it.successors) > 1):
            sides = frozenset[BasicBlock]().union(*(self._after[it] for it in block.successors))
            for decided in sides - (self._after[block] - {block}):
                self.deciders[decided].append(block.operations[-1])

    def _reaching(self, ends: list[BasicBlock], stop: BasicBlock | None) -> Loop:
        found, waiting = set(ends), list(ends)
        while waiting:
            if (block := waiting.pop()) is not stop:
                fresh = set(self.predecessors[block]) - found
                found |= fresh
                waiting += fresh
        return frozenset(found)

    def _postdominators(self, region: list[BasicBlock]) -> dict[BasicBlock, Loop]:
        """For each block, those that every way from it to an exit goes through."""
        ending = self._reaching([it for it in region if not it.successors], None)
        inner = [it for it in reversed(region) if it in ending and it.successors]
        after = {it: frozenset([it]) for it in region} | dict.fromkeys(inner, ending)
        changed = True
        while changed:
            changed = False
            for block in inner:
                own = frozenset.intersection(*(after[it] for it in block.successors)) | {block}
                changed |= own != after[block]
                after[block] = own
        return after

    def join_of(self, block: BasicBlock) -> BasicBlock | None:
        """Where the sides of its branch meet again. None if they only meet at the exit."""
        later = self._after[block] - {block}
        return max(later, key=lambda it: len(self._after[it]), default=None)

    def leaves_a_loop(self, block: BasicBlock) -> bool:
        around = (it for it in self.loops.values() if block in it)
        return any(not it.issuperset(block.successors) for it in around)
