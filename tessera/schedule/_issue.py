"""Flaws in how a step is issued, which show only once its numbers are known."""

from collections.abc import Iterator, Mapping, Sequence

from tessera.schedule._geometry import (
    BULK_UNIT,
    COPY_UNIT,
    SWIZZLE_SPANS,
    TILE_ALIGNMENT,
    alignment_for,
    swizzle_span,
    wmma_alignment,
)
from tessera.schedule._layouts import layouts_in_force, row_length, strides_of
from tessera.schedule._memory import MAX_PIECES, tensor_runs
from tessera.schedule._model import DTYPE_BYTES, Layout, Region, Spec, Traits, once
from tessera.schedule._paths import ASYNC_COPY, BULK, BULK_LOAD, BY_LANES
from tessera.schedule._tensor_layout import WARP_LANES, TensorLayout, tensor_layouts
from tessera.schedule._tensor_order import QUARTERS
from tessera.schedule._unroll import RoleStep, StageSlot
from tessera.schedule._words import Flaw

MBARRIER_MOST = 2**20 - 1  # of its arrivals, and of its pending bytes


def _flaw(code: str, message: str, *steps: RoleStep) -> Flaw:
    return Flaw(code, steps, lambda _: message)


def _runs(slot: StageSlot, region: Region, layout: Layout) -> tuple[int, list[int]]:
    """The bytes that lie one after another, and the strides in bytes between such runs."""
    run, size, pitches = 1, DTYPE_BYTES[region.dtype], []
    lengths = map(len, slot.extents_in(region))
    for stride, length in sorted(zip(strides_of(region, layout), lengths, strict=True)):
        if stride == run:
            run *= length
        elif length > 1:
            pitches.append(stride * size)
    return run * size, pitches


def _copy_flaws(step: RoleStep, slot: StageSlot, region: Region, layout: Layout) -> Iterator[Flaw]:
    """A global region may stand for a whole array, so only the shared one gives the size."""
    unit, held = BULK_UNIT if step.path in BULK else COPY_UNIT, slot.bytes_in(region)
    size = (step.number or 0) if step.action.bytes is not None else held
    run, pitches = _runs(slot, region, layout)
    start, need = f'{step.path.name} of "{region.name}"', f"and needs a multiple of {unit}"
    if region.space == "shared" and size > held:
        message = f"{start} moves {size:,} bytes, and there is room for {held:,}"
        yield _flaw("copy_size", message, step)
    elif region.space == "shared" and size % unit:
        yield _flaw("copy_size", f"{start} moves {size:,} bytes, {need}", step)
    elif region.space == "shared" and run < size and run % unit:
        yield _flaw("copy_size", f"{start} moves runs of {run:,} bytes, {need}", step)
    elif run < size and (pitch := next((it for it in pitches if it % unit), None)):
        message = f"{start} steps {pitch:,} bytes from row to row, {need}"
        yield _flaw("operand_alignment", message, step)


def _start_unit(
    step: RoleStep, slot: StageSlot, region: Region, layout: Layout, traits: Traits
) -> int:
    """Lowering aligns the stage. A part may begin within a swizzle's pattern."""
    if step.path in BULK and (span := swizzle_span(region, layout)) in SWIZZLE_SPANS:
        # The hardware stores longer rows as columns of one period each.
        return TILE_ALIGNMENT if row_length(region, layout) == layout.swizzle else span
    # `check_operands` has held the whole of a matrix operand to the target's rows.
    rows = traits.row_alignment if step.action.instruction and slot.box else 1
    least = min(alignment_for(step.path, region, layout), BULK_UNIT)
    return max(least, rows, wmma_alignment(step.action, traits))


def _start_flaws(
    step: RoleStep, slot: StageSlot, region: Region, layout: Layout, traits: Traits
) -> Iterator[Flaw]:
    if not (slot.box or layout.offset):
        return
    axes = zip(slot.extents_in(region), strides_of(region, layout), strict=True)
    skipped = sum(it.start * stride for it, stride in axes)
    first = layout.offset + skipped * DTYPE_BYTES[region.dtype]
    if first % (unit := _start_unit(step, slot, region, layout, traits)):
        message = (
            f'{step.path.name} begins at byte {first:,} of a stage of "{region.name}", and needs a '
            f"multiple of {unit}"
        )
        yield _flaw("operand_alignment", message, step)


def _lane_flaws(
    step: RoleStep, slot: StageSlot, region: Region, layout: TensorLayout
) -> Iterator[Flaw]:
    if layout.rows * layout.width > MAX_PIECES:  # far past tensor memory, a finding already
        return
    needed = {lane // WARP_LANES for lane, _ in tensor_runs(slot, region, layout)}
    if lacking := needed - {warp % QUARTERS for warp in step.role.warps}:
        quarter = min(lacking)
        message = (
            f'lanes {quarter * WARP_LANES} to {(quarter + 1) * WARP_LANES - 1} of "{region.name}" '
            f"are reached only by a warp whose number is {quarter} mod {QUARTERS}, and "
            f"{step.role.name} has none"
        )
        yield _flaw("instruction_issue", message, step)


def _operand_flaws(spec: Spec, steps: Sequence[RoleStep]) -> Iterator[Flaw]:
    regions, layouts, in_tensor = spec.region_table(), layouts_in_force(spec), tensor_layouts(spec)
    for step, slot in ((it, slot) for it in steps for slot in it.reads + it.writes):
        region, layout = regions[slot.name], layouts[slot.name]
        copied = step.path in BULK or step.path is ASYNC_COPY
        if region.space == "tensor" and step.path in BY_LANES:
            yield from _lane_flaws(step, slot, region, in_tensor[slot.name])
        elif region.space == "shared" or (region.space == "global" and copied):
            yield from _start_flaws(step, slot, region, layout, spec.traits)
            if copied:
                yield from _copy_flaws(step, slot, region, layout)


def _signal_flaws(step: RoleStep, regions: Mapping[str, Region]) -> Iterator[Flaw]:
    if step.signalled and (step.number or 0) > MBARRIER_MOST:
        message = f"a barrier counts at most {MBARRIER_MOST:,} bytes, and this is {step.number:,}"
        yield _flaw("barrier_limit", message, step)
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


@once
def _flawless(spec: Spec) -> set[object]:
    """It grows with the steps that have passed, which other trip counts have again."""
    return set()


def issue_flaws(spec: Spec, steps: Sequence[Sequence[RoleStep]]) -> Iterator[Flaw]:
    regions = spec.region_table()
    distinct = {(it.action, it.reads, it.writes, it.number): it for own in steps for it in own}
    fresh = [step for key, step in distinct.items() if key not in _flawless(spec)]
    flaws = [*_operand_flaws(spec, fresh)]
    flaws += (flaw for step in fresh for flaw in _signal_flaws(step, regions))
    yield from flaws
    if not flaws:
        _flawless(spec).update(distinct)
    if spec.blocks > 1:
        for own in steps:
            yield from _unstarted(own)
    if any(action.name for _, action in spec.actions()):
        yield from _divergent(steps)
