"""The numbers that a back end needs, derived from a schedule."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tessera._native import Refusal
from tessera._report import Report
from tessera.schedule._layouts import stage_bytes
from tessera.schedule._model import DTYPE_BYTES, Spec
from tessera.schedule._targets import Target

MBARRIER_BYTES = 8


@dataclass(frozen=True)
class Placement:
    """Stage k lies at `offset + k * stride`."""

    offset: int
    stride: int
    bytes: int  # from the first stage's start to the last one's end


@dataclass(frozen=True)
class Slots:
    """Stage k is slot `first + k`."""

    first: int
    stages: int
    offset: int | None  # in shared memory, of a barrier with byte counts or parities


@dataclass(frozen=True)
class Lowering:
    target: str
    regions: Mapping[str, Placement]  # those in shared memory
    barriers: Mapping[str, Slots]
    first_warps: Mapping[str, int]
    shared_bytes: int
    threads: int
    dynamic_shared: bool  # the launch must opt in to this much, as dynamic shared memory

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def arrange(spec: Spec, target: Target) -> Lowering:
    """Regions lie in the order of their declarations, and barriers after them."""
    regions, barriers, end, slot = {}, {}, 0, 0
    for region in spec.regions:
        if region.space == "shared" and region.name not in regions:
            align, size = max(region.align, DTYPE_BYTES[region.dtype]), stage_bytes(region)
            offset, stride = _round_up(end, align), _round_up(size, align)
            regions[region.name] = Placement(offset, stride, stride * (region.stages - 1) + size)
            end = offset + regions[region.name].bytes
    in_memory = {
        action.barrier
        for _, action in spec.actions()
        if action.bytes is not None or action.parity is not None or action.asynchronous
    }
    for barrier in spec.barriers:
        start = _round_up(end, MBARRIER_BYTES) if barrier.name in in_memory else None
        barriers[barrier.name] = Slots(slot, barrier.stages, start)
        slot += barrier.stages
        if start is not None:
            end = start + MBARRIER_BYTES * barrier.stages
    warps = max((warp + 1 for role in spec.roles for warp in role.warps), default=0)
    first_warps = {role.name: min(role.warps) for role in spec.roles if role.warps}
    dynamic = target.static_shared_bytes is not None and end > target.static_shared_bytes
    return Lowering(target.name, regions, barriers, first_warps, end, warps * target.lanes, dynamic)


def lower(spec: Spec, target: Target, report: Report) -> Lowering:
    if report.findings:
        lines = "\n".join(map(str, report.findings))
        raise Refusal("schedule_faulty", f'"{spec.name}" is faulty on {target.name}:\n{lines}')
    if not report.complete:
        raise Refusal("budget_exhausted", f'"{spec.name}" is not proved: {report.scope}')
    return arrange(spec, target)
