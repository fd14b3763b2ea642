"""How large and how aligned each region is, and where it lies in the one that holds it."""

from collections.abc import Iterator
from dataclasses import dataclass

from tessera.schedule._layouts import layouts_in_force, stage_bytes
from tessera.schedule._model import (
    DTYPE_BYTES,
    Layout,
    Region,
    RoleAction,
    Spec,
    Traits,
    once,
    shape_name,
)
from tessera.schedule._paths import ASYNC_COPY, BULK, BY_DESCRIPTOR, AccessPath, paths_of
from tessera.schedule._targets import is_wmma
from tessera.schedule._tensor_layout import tensor_layouts

COPY_UNIT = 4  # the least that cp.async moves
BULK_UNIT = 16  # of a bulk copy's size and addresses
TILE_ALIGNMENT = 128  # of a bulk copy through a tensor map
WMMA_ALIGNMENT = 32
SWIZZLE_SPANS = (32, 64, 128)  # bytes
SWIZZLE_ROWS = 8  # after which its pattern repeats


@dataclass(frozen=True)
class Geometry:
    """Sizes are in bytes, or in columns of tensor memory."""

    size: int  # of one stage
    stride: int  # from stage to stage
    span: int  # from the first stage's start to the last one's end
    align: int
    root: str  # the region that owns its memory, which may be itself
    start: int  # in that one


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def swizzle_span(region: Region, layout: Layout) -> int | None:
    swizzled = layout.swizzle is not None and layout.swizzle > 1
    return (layout.swizzle or 0) * DTYPE_BYTES[region.dtype] if swizzled else None


def wmma_alignment(action: RoleAction, traits: Traits) -> int:
    loads_its_rows = action.instruction and is_wmma(shape_name(action.instruction), traits)
    return WMMA_ALIGNMENT if loads_its_rows else 1


def alignment_for(path: AccessPath, region: Region, layout: Layout) -> int:
    """What the hardware asks of the start of a shared operand."""
    if path is ASYNC_COPY:
        return COPY_UNIT
    if path not in BULK and path not in BY_DESCRIPTOR:
        return 1
    if (span := swizzle_span(region, layout)) in SWIZZLE_SPANS:
        return span * SWIZZLE_ROWS
    is_tile = sum(dim > 1 for dim in region.dims) > 1 and not layout.padding
    return TILE_ALIGNMENT if path in BULK and is_tile else BULK_UNIT


def _demands(spec: Spec) -> Iterator[tuple[str, int]]:
    regions, layouts = spec.region_table(), layouts_in_force(spec)
    for action, path in paths_of(spec).items():
        for it in action.operands:
            if (region := regions.get(it.region)) and region.space == "shared":
                yield it.region, alignment_for(path, region, layouts[it.region])
                yield it.region, wmma_alignment(action, spec.traits)


@once
def geometry_of(spec: Spec) -> dict[str, Geometry]:
    """In the order of the declarations. A region that cannot lie `within` its host stands alone."""
    regions, found = spec.region_table(), dict[str, Geometry]()
    aligns = {name: max(it.align, DTYPE_BYTES[it.dtype]) for name, it in regions.items()}
    in_tensor = tensor_layouts(spec)
    for name, align in _demands(spec):
        aligns[name] = max(aligns[name], align)
    for region in (it for it in spec.regions if regions[it.name] is it):
        size, align, root, start = stage_bytes(region), aligns[region.name], region.name, 0
        if region.space == "tensor":
            size, align = in_tensor[region.name].columns, 1
        if region.within in found and regions[region.within].space == region.space:
            root, start = found[region.within].root, found[region.within].start + region.offset
        stride = round_up(size, align)
        span = stride * (region.stages - 1) + size
        found[region.name] = Geometry(size, stride, span, align, root, start)
    return found
