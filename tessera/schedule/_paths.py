"""Which part of the hardware does an access. Its action and its operands' spaces decide."""

from collections.abc import Mapping
from dataclasses import dataclass

from tessera.schedule._model import Region, RegionOperand, RoleAction, RoleSpec, Spec, once, walk

WARPGROUP_ROWS = 64
WARPGROUP_WARPS = 4


@dataclass(frozen=True, eq=False)
class AccessPath:
    name: str  # as a finding calls it
    feature: str = ""  # that a target must have
    queue: str = ""  # the groups that `wait_async` completes it in
    proxied: bool = False  # it reaches shared and global memory through the async proxy
    elected: bool = False  # one thread issues it


THREADS = AccessPath("an ordinary access")
ASYNC_COPY = AccessPath("an asynchronous load", "async_copy", "load")
BULK_LOAD = AccessPath("a bulk load", "bulk_copy", proxied=True, elected=True)
BULK_STORE = AccessPath("a bulk store", "bulk_copy", "store", proxied=True, elected=True)
WARPGROUP = AccessPath("wgmma", "wgmma", "compute", proxied=True)
TENSOR_CORE = AccessPath("tcgen05", "tcgen05", proxied=True, elected=True)
TENSOR_LOAD = AccessPath("a load from tensor memory", "tcgen05", "tensor_load")
TENSOR_STORE = AccessPath("a store to tensor memory", "tcgen05", "tensor_store")
BULK = (BULK_LOAD, BULK_STORE)
BY_LANES = (TENSOR_LOAD, TENSOR_STORE)  # each warp reaches its own quarter of tensor memory
BY_DESCRIPTOR = (WARPGROUP, TENSOR_CORE)  # they find shared operands by a matrix descriptor


def spaces_of(operands: tuple[RegionOperand, ...], regions: Mapping[str, Region]) -> set[str]:
    return {regions[it.region].space for it in operands if it.region in regions}


def _path(action: RoleAction, regions: Mapping[str, Region], has_wgmma: bool) -> AccessPath:
    if action.family != "access":
        return THREADS
    if action.barrier is not None:
        return BULK_LOAD
    read, written = spaces_of(action.reads, regions), spaces_of(action.writes, regions)
    if "tensor" in read | written:
        multiplies = action.kind == "compute" and (action.asynchronous or action.instruction)
        if multiplies or (action.asynchronous and "shared" in read):
            return TENSOR_CORE
        return TENSOR_STORE if "tensor" in written else TENSOR_LOAD
    if action.asynchronous:
        return {"load": ASYNC_COPY, "store": BULK_STORE, "compute": WARPGROUP}[action.kind]
    is_tall = action.instruction and action.instruction[0] == WARPGROUP_ROWS
    return WARPGROUP if is_tall and has_wgmma else THREADS


def is_one_warpgroup(role: RoleSpec, compiled: bool) -> bool:
    """The role is a single warpgroup, and issues wgmma. A compiled kernel names no instruction,
    and has a queue of computes for wgmma alone."""
    if len(role.warps) != WARPGROUP_WARPS or role.solo:
        return False
    actions = (it for it, _ in walk(role.body) if isinstance(it, RoleAction))
    if compiled:
        return any(it.queue == WARPGROUP.queue for it in actions)
    return any(it.instruction and it.instruction[0] == WARPGROUP_ROWS for it in actions)


@once
def paths_of(spec: Spec) -> dict[RoleAction, AccessPath]:
    regions = spec.region_table()
    return {action: _path(action, regions, spec.traits.has_wgmma) for _, action in spec.actions()}
