"""Whether a schedule's memory and barriers fit its target, and lie where instructions need them."""

from collections.abc import Iterator

from tessera._report import Event, Finding
from tessera.schedule._geometry import geometry_of
from tessera.schedule._issue import MBARRIER_MOST
from tessera.schedule._lower import arrange, syncing_roles
from tessera.schedule._model import Spec
from tessera.schedule._targets import Target


def check_shared_memory(spec: Spec, target: Target) -> Iterator[Finding]:
    plan, regions = arrange(spec, target), spec.region_table()
    if plan.shared_bytes <= target.shared_bytes:
        return
    related = [
        Event(f'"{name}" takes {it.bytes:,} bytes at {it.offset:,}', regions[name].where)
        for name, it in plan.regions.items()
    ]
    ends = (it.offset + it.bytes for it in plan.regions.values())
    past = [it for it, end in zip(related, ends, strict=True) if end > target.shared_bytes]
    message = (
        f"shared memory comes to {plan.shared_bytes:,} bytes with alignment and barriers, and "
        f"{target.name} gives a block {target.shared_bytes:,}"
    )
    where = past[0].where if past else spec.barriers[-1].where
    yield Finding("shared_memory_exceeded", message, where, related)


def check_tensor_memory(spec: Spec, target: Target) -> Iterator[Finding]:
    plan, regions = arrange(spec, target), spec.region_table()
    has_any = "tcgen05" in (*target.features, *target.specific_features)
    if has_any and plan.tensor_columns > target.tensor_columns:
        related = [
            Event(f'"{name}" takes {it.columns:,} columns at {it.offset:,}', regions[name].where)
            for name, it in plan.tensor_regions.items()
        ]
        message = (
            f"tensor memory comes to {plan.tensor_columns:,} columns, as a power of two, and "
            f"{target.name} has {target.tensor_columns:,}"
        )
        yield Finding("tensor_memory_exceeded", message, related[-1].where, related)


def check_guests(spec: Spec, _: Target) -> Iterator[Finding]:
    """Of the regions that lie `within` another."""
    regions, geometry = spec.region_table(), geometry_of(spec)
    for name, place in geometry.items():
        region = regions[name]
        if region.within is None:
            continue
        if place.root == name:
            message = f'no {region.space} region "{region.within}" is declared before "{name}"'
            yield Finding("undeclared_name", message, region.where)
            continue
        unit, room = "column" if region.space == "tensor" else "byte", geometry[region.within].span
        if (end := region.offset + place.span) > room:
            message = f'"{name}" ends at {unit} {end:,} of "{region.within}", which has {room:,}'
            yield Finding("layout_out_of_bounds", message, region.where)
        if region.space == "shared" and place.start % place.align:
            message = (
                f'"{name}" starts at byte {place.start:,} of "{place.root}", and needs a multiple '
                f"of {place.align:,}"
            )
            yield Finding("operand_alignment", message, region.where)


def check_operand_starts(spec: Spec, target: Target) -> Iterator[Finding]:
    """A row stride that is aligned does not help a stage whose first row is not."""
    places, unit = arrange(spec, target).regions, target.row_alignment
    for _role, action in spec.actions():
        if not action.instruction:
            continue
        for operand in (*action.reads[:2], *action.writes[:1]):
            if not (place := places.get(operand.region)):
                continue
            starts = range(place.offset, place.offset + place.bytes, place.stride)[:2]
            if start := next((it for it in starts if it % unit), None):
                message = (
                    f'a stage of "{operand.region}" starts at byte {start:,}, and {target.name} '
                    f"needs a multiple of {unit}; give the region align={unit}"
                )
                yield Finding("operand_alignment", message, action.where)


def check_barrier_limits(spec: Spec, target: Target) -> Iterator[Finding]:
    for barrier in spec.barriers:
        if barrier.count > MBARRIER_MOST and "mbarrier" in target.features:
            message = f'"{barrier.name}" counts more than the {MBARRIER_MOST:,} that a barrier can'
            yield Finding("barrier_limit", message, barrier.where)
    if spec.origin:  # roles that follow each other share theirs
        return
    if 0 < (most := target.named_barriers or 0) < (needed := len(syncing_roles(spec))):
        message = f"the syncs take {needed} named barriers, and a block of {target.name} has {most}"
        yield Finding("barrier_limit", message, spec.roles[-1].where)
