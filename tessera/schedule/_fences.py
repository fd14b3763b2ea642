"""The fences that must stand between two accesses which are otherwise ordered.

A *mark* is a counter for one rule, one cell, the role of the earlier access and that of the later.
It is set to 1 when the earlier access is made known to other threads with no fence yet, a fence
sets it to 0, and the later access expects 0.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tessera.schedule._memory import Memory
from tessera.schedule._model import RoleAction, RoleSpec, Spec, once
from tessera.schedule._paths import TENSOR_CORE, AccessPath, paths_of
from tessera.schedule._threads import Recording
from tessera.schedule._unroll import RoleStep, StageSlot

# A proxy fence on "shared" or "global" memory may stand on either side of the hand-off. Tensor
# memory needs one "before" it, by the earlier role, and one "after" it, by the later.
Rule: TypeAlias = Literal["shared", "global", "before", "after"]
_BY_SPACE: dict[str, tuple[Rule, ...]] = {"shared": ("shared",), "global": ("global",)}


class _Use(NamedTuple):
    role: RoleSpec
    path: AccessPath
    writes: bool


class Marks(NamedTuple):
    """What one access does to the marks."""

    left: tuple[int, ...] = ()  # it sets them, unless it is fenced first
    expected: tuple[int, ...] = ()
    cleared: tuple[int, ...] = ()  # an asynchronous write stands in for all that came before it


_NO_MARKS = Marks()


def rules_of(fence: RoleAction) -> tuple[str, ...]:
    return (fence.side,) if fence.side else (fence.space,) if fence.space else tuple(_BY_SPACE)


@once
def fences_tensor_memory(spec: Spec) -> bool:
    """A schedule with no tensor fence is not held to them. It gets a note instead."""
    return any(action.kind == "tensor_fence" for _, action in spec.actions())


@once
def _may_need_fences(spec: Spec) -> bool:
    return fences_tensor_memory(spec) or any(it.proxied for it in paths_of(spec).values())


def _needs(rule: Rule, earlier: _Use, later: _Use) -> bool:
    if not (earlier.writes or later.writes):
        return False
    if rule in _BY_SPACE:
        return later.path.proxied and not earlier.path.proxied
    cores = earlier.path is TENSOR_CORE, later.path is TENSOR_CORE
    if earlier.role is later.role and cores[0] == cores[1]:
        return False
    return rule == "after" or not cores[0]  # a commit has its own fence before it


class FencePlan:
    def __init__(
        self, spec: Spec, memory: Memory, steps: Sequence[Sequence[RoleStep]], recording: Recording
    ) -> None:
        self.by_rule: dict[str, set[int]] = defaultdict(set)
        self.cells: dict[int, int] = {}  # of each mark
        self.owners: dict[int, RoleSpec] = {}  # the role of the earlier access
        self._memory, self._recording = memory, recording
        self._left: dict[tuple[int, _Use], set[int]] = defaultdict(set)
        self._expected: dict[tuple[int, _Use], set[int]] = defaultdict(set)
        self._proxy_marks: dict[int, list[int]] = defaultdict(list)  # by cell
        if not _may_need_fences(spec):
            return
        regions = spec.region_table()
        spaces = dict(_BY_SPACE)
        if fences_tensor_memory(spec):
            spaces["tensor"] = "before", "after"
        uses: dict[tuple[int, str], dict[_Use, None]] = defaultdict(dict)
        distinct = {(it.role, it.path, it.reads, it.writes): it for own in steps for it in own}
        for step in distinct.values():
            for slot, cell, use in self._uses(step):
                uses[cell, regions[slot.name].space][use] = None
        for (cell, space), users in uses.items():
            for rule in spaces.get(space, ()):
                self._add_marks(rule, cell, list(users))

    def _uses(self, step: RoleStep) -> Iterator[tuple[StageSlot, int, _Use]]:
        for writes, slots in ((False, step.reads), (True, step.writes)):
            use = _Use(step.role, step.path, writes)
            yield from ((slot, cell, use) for slot in slots for cell in self._memory.cells[slot])

    def _add_marks(self, rule: Rule, cell: int, uses: Sequence[_Use]) -> None:
        marks: dict[tuple[_Use, RoleSpec], int] = {}
        code = "missing_fence" if rule in _BY_SPACE else "missing_tensor_fence"
        for earlier in uses:
            for later in (it for it in uses if _needs(rule, earlier, it)):
                if (earlier, later.role) not in marks:
                    marks[earlier, later.role] = self._recording.counter(code)
                mark = marks[earlier, later.role]
                self.cells[mark], self.owners[mark] = cell, earlier.role
                self.by_rule[rule].add(mark)
                self._left[cell, earlier].add(mark)
                self._expected[cell, later].add(mark)
        if rule in _BY_SPACE:
            self._proxy_marks[cell] = list(marks.values())

    def marks_of(self, step: RoleStep) -> Marks:
        if not self.owners:
            return _NO_MARKS
        uses = [(cell, use) for _, cell, use in self._uses(step)]
        replaced = (cell for cell, use in uses if use.writes and use.path.proxied)
        return Marks(
            tuple(sorted({mark for it in uses for mark in self._left.get(it, ())})),
            tuple(sorted({mark for it in uses for mark in self._expected.get(it, ())})),
            tuple(mark for cell in replaced for mark in self._proxy_marks.get(cell, ())),
        )
