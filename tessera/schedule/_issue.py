"""Flaws in how a step is issued, which show only once its numbers are known."""

from collections.abc import Iterator, Mapping, Sequence

from tessera.schedule._geometry import BULK_UNIT, COPY_UNIT, alignment_for, tensor_shape
from tessera.schedule._layouts import layouts_in_force, strides_of
from tessera.schedule._memory import lane_of, rows_of
from tessera.schedule._model import DTYPE_BYTES, Layout, Region, Spec
from tessera.schedule._paths import ASYNC_COPY, BULK, BULK_LOAD, BY_LANES
from tessera.schedule._tensor_order import QUARTERS
from tessera.schedule._unroll import RoleStep, StageSlot
from tessera.schedule._words import Flaw

MBARRIER_MOST = 2**20 - 1  # of its arrivals, and of its pending bytes
WARP_LANES = 32


def _flaw(code: str, message: str, *steps: RoleStep) -> Flaw:
    return Flaw(code, steps, lambda _: message)


def _run_bytes(slot: StageSlot, region: Region, layout: Layout) -> int:
    """The bytes that lie one after another, which a copy can move at once."""
    run = 1
    lengths = map(len, slot.extents_in(region))
    for stride, length in sorted(zip(strides_of(region, layout), lengths, strict=True)):
        if stride == run:
            run *= length
    return run * DTYPE_BYTES[region.dtype]


def _copy_flaws(step: RoleStep, slot: StageSlot, region: Region, layout: Layout) -> Iterator[Flaw]:
    unit, held = BULK_UNIT if step.path in BULK else COPY_UNIT, slot.bytes_in(region)
    size = (step.number or 0) if step.action.bytes is not None else held
    run = _run_bytes(slot, region, layout)
    start = f'{step.path.name} of "{region.name}" moves'
    if size > held:
        yield _flaw("copy_size", f"{start} {size:,} bytes, and there is room for {held:,}", step)
    elif size % unit or (run < size and run % unit):
        amount = f"{size:,} bytes" if size % unit else f"runs of {run:,} bytes"
        yield _flaw("copy_size", f"{start} {amount}, and needs a multiple of {unit}", step)


def _start_flaws(step: RoleStep, slot: StageSlot, region: Region, layout: Layout) -> Iterator[Flaw]:
    """The stage itself is aligned. A part may begin anywhere in a swizzle's pattern."""
    axes = zip(slot.extents_in(region), strides_of(region, layout), strict=True)
    first = (
        layout.offset + sum(it.start * stride for it, stride in axes) * DTYPE_BYTES[region.dtype]
    )
    if first % (unit := min(alignment_for(step.path, region, layout), BULK_UNIT)):
        message = (
            f'{step.path.name} begins at byte {first:,} of a stage of "{region.name}", and needs a '
            f"multiple of {unit}"
        )
        yield _flaw("operand_alignment", message, step)


def _lane_flaws(step: RoleStep, slot: StageSlot, region: Region) -> Iterator[Flaw]:
    rows = tensor_shape(region)[0]
    if rows > MBARRIER_MOST:  # far past tensor memory, which is a finding already
        return
    needed = {lane_of(row, rows) // WARP_LANES for row in rows_of(slot, region)}
    if lacking := needed - {warp % QUARTERS for warp in step.role.warps}:
        quarter = min(lacking)
        message = (
            f'lanes {quarter * WARP_LANES} to {(quarter + 1) * WARP_LANES - 1} of "{region.name}" '
            f"are reached only by a warp whose number is {quarter} mod {QUARTERS}, and "
            f"{step.role.name} has none"
        )
        yield _flaw("instruction_issue", message, step)


def _operand_flaws(
    step: RoleStep, regions: Mapping[str, Region], layouts: Mapping[str, Layout]
) -> Iterator[Flaw]:
    for slot in step.reads + step.writes:
        region, layout = regions[slot.name], layouts[slot.name]
        if region.space == "tensor" and step.path in BY_LANES:
            yield from _lane_flaws(step, slot, region)
        elif region.space == "shared":
            yield from _start_flaws(step, slot, region, layout)
            if step.path in BULK or step.path is ASYNC_COPY:
                yield from _copy_flaws(step, slot, region, layout)
    sources = {it.block for it in step.reads if regions[it.name].space == "shared"}
    if step.path is BULK_LOAD and any(it.block in sources for it in step.writes):
        message = "a bulk load from shared memory must go to another block of the cluster"
        yield _flaw("operand_space", message, step)


def _unstarted(steps: Sequence[RoleStep]) -> Iterator[Flaw]:
    """Only a cluster's sync shows that the other blocks have started, and made their barriers."""
    for step in steps:
        if step.action.scope == "cluster":
            return
        if blocks := step.other_blocks:
            message = (
                f"{step.role.name} reaches into block {min(blocks)}, which may not have started; "
                'begin each role with sync("cluster")'
            )
            yield _flaw("block_not_running", message, step)


def _divergent(steps: Sequence[Sequence[RoleStep]]) -> Iterator[Flaw]:
    """The roles' n-th syncs of one scope meet. Those that have names must have the same."""
    named: dict[object, RoleStep] = {}
    for own in steps:
        for scope in ("block", "cluster"):
            syncs = (it for it in own if it.action.kind == "sync" and it.action.scope == scope)
            for turn, step in enumerate(syncs):
                if step.action.name is None:
                    continue
                first = named.setdefault(
                    (step.role.block if scope == "block" else None, turn), step
                )
                if first.action.name != step.action.name:
                    message = (
                        f'{first.role.name} waits at the sync "{first.action.name}" while '
                        f'{step.role.name} waits at "{step.action.name}", and all threads must '
                        "reach the same one"
                    )
                    yield _flaw("divergent_sync", message, first, step)


def issue_flaws(spec: Spec, steps: Sequence[Sequence[RoleStep]]) -> Iterator[Flaw]:
    regions, layouts = spec.region_table(), layouts_in_force(spec)
    distinct = {(it.action, it.reads, it.writes, it.number): it for own in steps for it in own}
    for step in distinct.values():
        yield from _operand_flaws(step, regions, layouts)
        if step.signalled and (step.number or 0) > MBARRIER_MOST:
            message = (
                f"a barrier counts at most {MBARRIER_MOST:,} bytes, and this is {step.number:,}"
            )
            yield _flaw("barrier_limit", message, step)
    if spec.blocks > 1:
        for own in steps:
            yield from _unstarted(own)
    if any(action.name for _, action in spec.actions()):
        yield from _divergent(steps)
