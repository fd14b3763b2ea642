"""Structure, resources and capabilities. Each check is one function, and one entry of CHECKS."""

from collections.abc import Iterator, Sequence

from tessera._report import Event, Finding, Where
from tessera.schedule._capabilities import (
    check_features,
    check_late_arrivals,
    check_other_blocks,
    check_pairs,
)
from tessera.schedule._index import names_in
from tessera.schedule._instructions import check_instructions
from tessera.schedule._layouts import check_layouts, check_operands
from tessera.schedule._model import (
    Barrier,
    ControlBlock,
    Region,
    RoleSpec,
    Spec,
    TripRange,
    values_in,
    walk,
)
from tessera.schedule._resources import (
    check_barrier_limits,
    check_guests,
    check_operand_starts,
    check_shared_memory,
    check_tensor_memory,
)
from tessera.schedule._targets import Target
from tessera.schedule._tensor_layout import check_tensor_layouts


def check_duplicates(spec: Spec, _: Target) -> Iterator[Finding]:
    kinds: dict[str, Sequence[Region | Barrier | TripRange | RoleSpec]]
    kinds = {"region": spec.regions, "barrier": spec.barriers, "trip": spec.trips}
    for kind, parts in (kinds | {"role": spec.roles}).items():
        seen: dict[str, Where] = {}
        for part in parts:
            if part.name in seen:
                related = [Event("the first", seen[part.name])]
                message = f'there is already a {kind} "{part.name}"'
                yield Finding("duplicate_name", message, part.where, related)
            seen.setdefault(part.name, part.where)


def _undeclared(kind: str, name: str, where: Where) -> Finding:
    return Finding("undeclared_name", f'no {kind} "{name}" is declared', where)


def check_references(spec: Spec, _: Target) -> Iterator[Finding]:
    regions, barriers = spec.region_table(), spec.barrier_table()
    for _role, action in spec.actions():
        for operand in action.operands:
            if operand.region not in regions:
                yield _undeclared("region", operand.region, action.where)
        if action.barrier is not None and action.barrier not in barriers:
            yield _undeclared("barrier", action.barrier, action.where)
    roles = {role.name for role in spec.roles}
    for barrier in spec.barriers:
        for name in (*(barrier.arrivers or ()), *(barrier.waiters or ())):
            if name not in roles:
                yield _undeclared("role", name, barrier.where)


def check_variables(spec: Spec, _: Target) -> Iterator[Finding]:
    trips = {trip.name for trip in spec.trips}
    if spec.cluster:
        if spec.cluster.name in trips:
            message = f'"{spec.cluster.name}" names both a trip and the rank in the cluster'
            yield Finding("duplicate_name", message, spec.cluster.where)
        trips.add(spec.cluster.name)
    for role in spec.roles:
        for node, around in walk(role.body):
            known = trips | {block.variable for block in around} if around else trips
            for name in (name for value in values_in(node) for name in names_in(value)):
                if name not in known:
                    message = f'"{name}" is neither a trip nor the variable of a loop around this'
                    yield Finding("undeclared_name", message, node.where)
            if isinstance(node, ControlBlock) and node.variable in known - {None}:
                message = f'"{node.variable}" already names a trip or a loop around this'
                yield Finding("duplicate_name", message, node.where)


def check_roles(spec: Spec, target: Target) -> Iterator[Finding]:
    if spec.origin:  # its roles may be idle, or follow each other on the same warps
        return
    owners: dict[int, RoleSpec] = {}
    busy = {role for role, _ in spec.actions()}
    if not spec.roles:
        yield Finding("empty_role", f'the schedule "{spec.name}" has no role', Where())
    for role in spec.roles:
        if not role.warps or role not in busy:
            lack = "actions" if role.warps else "warps"
            yield Finding("empty_role", f'the role "{role.name}" has no {lack}', role.where)
        if len(set(role.warps)) < len(role.warps):
            yield Finding("warp_overlap", f'"{role.name}" lists a warp twice', role.where)
        if taken := [warp for warp in role.warps if warp in owners]:
            other = owners[taken[0]]
            message = f'"{role.name}" and "{other.name}" are both on warp {taken[0]}'
            yield Finding("warp_overlap", message, role.where, [Event(other.name, other.where)])
        owners |= dict.fromkeys(role.warps, role)
        if (threads := (max(role.warps, default=-1) + 1) * target.lanes) > target.max_threads:
            message = (
                f'warp {max(role.warps):,} of "{role.name}" makes {threads:,} threads, and a block '
                f"of {target.name} holds {target.max_threads:,}"
            )
            yield Finding("too_many_warps", message, role.where)


def check_stages(spec: Spec, _: Target) -> Iterator[Finding]:
    depth = max([1, *(it.stages for it in spec.regions), *(it.stages for it in spec.barriers)])
    for _role, action in spec.actions():
        for stage in (action.stage, *(operand.stage for operand in action.operands)):
            if isinstance(stage, int) and not 0 <= stage < depth:
                message = f"stage {stage} is outside the deepest pipeline, stages 0 to {depth - 1}"
                yield Finding("stage_out_of_range", message, action.where)


def check_barriers(spec: Spec, _: Target) -> Iterator[Finding]:
    barriers = spec.barrier_table()
    for barrier in spec.barriers:
        if barrier.count == 0:
            message = f'"{barrier.name}" has a count of 0, so no arrival can end a phase'
            yield Finding("barrier_count", message, barrier.where)
    for role, action in spec.actions():
        if action.family != "end" and (used := barriers.get(action.barrier or "")):
            allowed = used.waiters if action.kind == "wait" else used.arrivers
            if allowed is not None and role.name not in allowed:
                duty = "waiters" if action.kind == "wait" else "arrivers"
                message = f'"{role.name}" is not among the {duty} of "{used.name}"'
                related = [Event("the barrier", used.where)]
                yield Finding("role_not_permitted", message, action.where, related)


CHECKS = (
    check_duplicates,
    check_references,
    check_variables,
    check_roles,
    check_stages,
    check_barriers,
    check_barrier_limits,
    check_instructions,
    check_other_blocks,
    check_late_arrivals,
    check_pairs,
    check_guests,
    check_shared_memory,
    check_tensor_memory,
    check_features,
    check_layouts,
    check_tensor_layouts,
    check_operands,
    check_operand_starts,
)
