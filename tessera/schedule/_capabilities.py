"""What a schedule asks of its target: features, instructions, and the rules of a cluster."""

from collections.abc import Iterator

from tessera._report import Event, Finding, Where
from tessera.schedule._instructions import lacking_forms
from tessera.schedule._model import RoleAction, Spec
from tessera.schedule._paths import (
    ASYNC_COPY,
    BULK_LOAD,
    TENSOR_CORE,
    THREADS,
    WARPGROUP,
    AccessPath,
    paths_of,
    spaces_of,
)
from tessera.schedule._targets import Target


def _features_of(action: RoleAction, path: AccessPath) -> Iterator[str]:
    if path.feature and (action.asynchronous or not action.instruction or path is TENSOR_CORE):
        yield path.feature
    if action.kind == "fence":
        yield "bulk_copy"
    if action.kind in ("tensor_commit", "tensor_fence") or action.pair:
        yield "tcgen05"
    if action.bytes is not None or path is BULK_LOAD:
        yield "byte_count_barrier"
    is_late = action.kind == "arrive" and action.asynchronous
    if action.parity is not None or action.count is not None or action.family == "end" or is_late:
        yield "mbarrier"
    if action.reaches_out or action.scope == "cluster":
        yield "cluster"


def features_needed(spec: Spec) -> dict[str, Where]:
    """Each with the place that first needs it."""
    needs = [*spec.requires]
    if spec.cluster and spec.blocks > 1:
        needs.append(("cluster", spec.cluster.where))
    for action, path in paths_of(spec).items():
        needs += [(feature, action.where) for feature in _features_of(action, path)]
    needs += [("tcgen05", it.where) for it in spec.regions if it.space == "tensor"]
    first = dict(reversed(needs))
    return {feature: first[feature] for feature, _ in needs}


def check_features(spec: Spec, target: Target) -> Iterator[Finding]:
    regions = spec.region_table()
    offered = {*target.features, *target.specific_features, *target.instructions}
    offered |= {f"{shape} on {it}" for shape, types in target.instructions.items() for it in types}
    lacking = {name: it for name, it in features_needed(spec).items() if name not in offered}
    for action, path in paths_of(spec).items():
        dtypes = [regions[it.region].dtype for it in action.reads[:2] if it.region in regions]
        for form in lacking_forms(action, path, dtypes, target):
            lacking.setdefault(form, action.where)
    status = "not supported" if target.complete else "not known to be supported"
    for name, where in lacking.items():
        yield Finding("unsupported_feature", f"{name} is {status} on {target.name}", where)


def check_other_blocks(spec: Spec, _: Target) -> Iterator[Finding]:
    """Threads reach any block's shared memory, and a bulk load may land there. Nothing else can."""
    regions = spec.region_table()
    for action, path in paths_of(spec).items():
        for it in (it for it in action.operands if it.block is not None):
            reaches = path is THREADS or (path is BULK_LOAD and it in action.writes)
            if not reaches or spaces_of((it,), regions) - {"shared"}:
                message = f'{path.name} cannot reach "{it.region}" in another block'
                yield Finding("operand_space", message, action.where)
        if len(action.blocks or ()) > 1 and "shared" in spaces_of(action.reads, regions):
            yield Finding("operand_space", "a multicast reads global memory", action.where)


def check_late_arrivals(spec: Spec, _: Target) -> Iterator[Finding]:
    """Of the asynchronous arrivals, only the tensor core's commit can go to another block."""
    paths = paths_of(spec)
    others = {role for role, it in spec.actions() if paths[it] in (ASYNC_COPY, WARPGROUP)}
    for role, action in spec.actions():
        if action.kind == "arrive" and action.asynchronous and action.blocks and role in others:
            message = (
                "an arrival for asynchronous loads or wgmma stays in its own block; wait for them, "
                "and then arrive"
            )
            yield Finding("operand_space", message, action.where)


def check_pairs(spec: Spec, _: Target) -> Iterator[Finding]:
    paths = paths_of(spec)
    first = next((action for action, path in paths.items() if path is TENSOR_CORE), None)
    for action, path in paths.items():
        if action.pair and path not in (BULK_LOAD, TENSOR_CORE):
            message = f"only tcgen05 and bulk loads work for a pair, and this is {path.name}"
            yield Finding("instruction_issue", message, action.where)
        elif action.pair and spec.blocks % 2:
            message = f"a pair needs an even number of blocks, and the cluster has {spec.blocks}"
            yield Finding("bad_cluster", message, action.where)
        if first and path is TENSOR_CORE and action.pair != first.pair:
            message = "either all of a kernel's tcgen05 instructions work for a pair, or none does"
            yield Finding("bad_cluster", message, action.where, [Event("the first", first.where)])
