"""The numbers that a back end needs, derived from a schedule."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tessera._native import Refusal
from tessera._report import Report
from tessera.schedule._geometry import geometry_of, round_up
from tessera.schedule._model import Barrier, Spec, once
from tessera.schedule._targets import Target

MBARRIER_BYTES = 8
LEAST_COLUMNS = 32  # tensor memory is given out in powers of two from here


@dataclass(frozen=True)
class Placement:
    """Stage k lies at `offset + k * stride`."""

    offset: int
    stride: int
    bytes: int  # from the first stage's start to the last one's end


@dataclass(frozen=True)
class Columns:
    """Stage k begins at column `offset + k * stride` of tensor memory."""

    offset: int
    stride: int
    columns: int  # of all stages


@dataclass(frozen=True)
class Slots:
    """Stage k is slot `first + k`. With no offset, that is the number of a named barrier."""

    first: int
    stages: int
    offset: int | None  # in shared memory


@dataclass(frozen=True)
class Lowering:
    target: str
    regions: Mapping[str, Placement]  # those in shared memory
    barriers: Mapping[str, Slots]
    first_warps: Mapping[str, int]
    shared_bytes: int
    threads: int
    dynamic_shared: bool  # the launch must opt in to this much, as dynamic shared memory
    block_sync: int | None = None  # its named barrier
    role_syncs: Mapping[str, int] = field(default_factory=dict)  # of roles with several warps
    tensor_regions: Mapping[str, Columns] = field(default_factory=dict)
    tensor_columns: int = 0  # to allocate
    cluster: int = 1  # blocks

    def to_dict(self) -> dict[str, Any]:
        """Without the fields from `block_sync` on that the schedule has no use for."""
        unused: dict[str, object] = {"block_sync": None, "role_syncs": {}, "tensor_regions": {}}
        unused |= {"tensor_columns": 0, "cluster": 1}
        return {key: it for key, it in asdict(self).items() if (key, it) not in unused.items()}


def _place(spec: Spec, space: str) -> tuple[dict[str, tuple[int, int, int]], int]:
    """Each region's offset, stride and span, in the order of the declarations; and their end."""
    regions = spec.region_table()
    geometry = {name: it for name, it in geometry_of(spec).items() if regions[name].space == space}
    places, end = dict[str, tuple[int, int, int]](), 0
    for name, it in geometry.items():
        if it.root == name:
            align = max(guest.align for guest in geometry.values() if guest.root == name)
            offset = round_up(end, align)
            end = offset + it.span
        else:
            offset = places[it.root][0] + it.start
        places[name] = offset, it.stride, it.span
    return places, end


@once
def syncing_roles(spec: Spec) -> list[str | None]:
    """Those whose syncs take a named barrier, after None for the block's. One warp needs none."""
    syncs = [(role, it.scope) for role, it in spec.actions() if it.kind == "sync"]
    several = (role for role, scope in syncs if scope == "role" and len(role.warps) > 1)
    block = [None] if any(scope == "block" for _, scope in syncs) else []
    return [*block, *dict.fromkeys(role.name for role in several if not role.solo)]


def _named(spec: Spec, target: Target) -> list[Barrier]:
    """The barriers that whole warps only arrive at and wait on, while named barriers last."""
    in_memory = {
        it.barrier
        for _, it in spec.actions()
        if it.bytes is not None or it.parity is not None or it.asynchronous or it.reaches_out
    }
    in_memory |= {it.barrier for _, it in spec.actions() if it.count or it.family == "end"}
    plain = [it for it in spec.barriers if it.name not in in_memory]
    if target.named_barriers is None:
        return plain
    elected = {action.barrier for _, action in spec.actions() if action.elected}
    named, left = [], target.named_barriers - len(syncing_roles(spec))
    for barrier in plain:
        if barrier.name not in elected and barrier.stages <= left:
            named.append(barrier)
            left -= barrier.stages
    return named


def _numbered(barriers: Iterable[Barrier]) -> dict[Barrier, int]:
    firsts, slot = {}, 0
    for barrier in barriers:
        firsts[barrier], slot = slot, slot + barrier.stages
    return firsts


def _slots(spec: Spec, target: Target, end: int) -> tuple[dict[str, Slots], int]:
    """Slots are numbered in order, unless the named barriers must come first to be in range."""
    if spec.origin:  # the compiler has placed them in regions
        return {}, end
    named, firsts, most = _named(spec, target), _numbered(spec.barriers), target.named_barriers
    if most is not None and any(firsts[it] + it.stages > most for it in named):
        firsts = _numbered(sorted(spec.barriers, key=lambda it: it not in named))
    slots = {}
    for barrier in spec.barriers:
        start = None if barrier in named else round_up(end, MBARRIER_BYTES)
        slots[barrier.name] = Slots(firsts[barrier], barrier.stages, start)
        if start is not None:
            end = start + MBARRIER_BYTES * barrier.stages
    return slots, end


def _free_numbers(slots: Iterable[Slots], target: Target) -> Iterator[int]:
    taken = [range(it.first, it.first + it.stages) for it in slots if it.offset is None]
    numbers = range(target.named_barriers or 0)
    return itertools.filterfalse(lambda number: any(number in it for it in taken), numbers)


def arrange(spec: Spec, target: Target) -> Lowering:
    """Regions lie in the order of their declarations, and barriers after them."""
    regions, end = _place(spec, "shared")
    tensor_regions, columns = _place(spec, "tensor")
    barriers, end = _slots(spec, target, end)
    syncs = dict(zip(syncing_roles(spec), _free_numbers(barriers.values(), target), strict=False))
    warps = max((warp + 1 for role in spec.roles for warp in role.warps), default=0)
    return Lowering(
        target.name,
        {name: Placement(*it) for name, it in regions.items()},
        barriers,
        {role.name: min(role.warps) for role in spec.roles if role.warps},
        end,
        warps * target.lanes,
        target.static_shared_bytes is not None and end > target.static_shared_bytes,
        syncs.get(None),
        {name: number for name, number in syncs.items() if name is not None},
        {name: Columns(*it) for name, it in tensor_regions.items()},
        max(LEAST_COLUMNS, 1 << (columns - 1).bit_length()) if columns else 0,
        spec.blocks,
    )


def lower(spec: Spec, target: Target, report: Report) -> Lowering:
    if spec.origin:
        problem = f'"{spec.name}" was lowered by {spec.origin.compiler}; it can only be verified'
        raise Refusal("invalid_argument", problem)
    if report.findings:
        lines = "\n".join(map(str, report.findings))
        raise Refusal("schedule_faulty", f'"{spec.name}" is faulty on {target.name}:\n{lines}')
    if not report.complete:
        raise Refusal("budget_exhausted", f'"{spec.name}" is not proved: {report.scope}')
    return arrange(spec, target)
