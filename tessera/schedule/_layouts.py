"""Layouts and matrix operands, checked without running anything."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tessera._report import Event, Finding, Where
from tessera.schedule._model import (
    DTYPE_BYTES,
    Layout,
    Region,
    RegionOperand,
    RoleAction,
    Spec,
    once,
    shape_name,
)
from tessera.schedule._targets import Target

MAX_ENUMERATED = 1 << 22


def fits_rank(region: Region, layout: Layout) -> bool:
    return layout.strides is None or len(layout.strides) == len(region.dims)


def strides_of(region: Region, layout: Layout) -> Sequence[int]:
    if layout.strides is not None and fits_rank(region, layout):
        return layout.strides
    padded = (*region.dims[:-1], region.dims[-1] + layout.padding)
    return [math.prod(padded[axis + 1 :]) for axis in range(len(padded))]


def row_length(region: Region, layout: Layout) -> int:
    axes = zip(strides_of(region, layout), region.dims, strict=True)

    def nearness(axis: tuple[int, int]) -> tuple[bool, int]:
        stride, dim = axis
        stands_still = dim == 1 or stride == 0
        return stands_still, abs(stride)

    return min(axes, key=nearness)[1]


def stage_bytes(region: Region) -> int:
    """One stage, with the padding of the region's own layout."""
    layout = region.layout or Layout()
    row = region.dims[-1] if layout.strides is None else row_length(region, layout)
    return region.nbytes // row * (row + layout.padding)


def _addresses(region: Region, layout: Layout) -> tuple[object, ...]:
    """Equal for two layouts that put each element in the same place."""
    axes = zip(strides_of(region, layout), region.dims, strict=True)
    swizzle = None if layout.swizzle == 1 else layout.swizzle
    return layout.offset, tuple(stride for stride, dim in axes if dim > 1), swizzle


def _repeats_an_address(region: Region, layout: Layout) -> bool:
    pairs = zip(strides_of(region, layout), region.dims, strict=True)
    axes = sorted((abs(stride), dim) for stride, dim in pairs if dim > 1)
    reach, nested = 0, True
    for stride, dim in axes:
        nested &= stride > reach
        reach += stride * (dim - 1)
    if nested or math.prod(region.dims) > MAX_ENUMERATED or reach >= 2**63:
        return not nested
    offsets = np.zeros(1, np.int64)
    for stride, dim in axes:
        offsets = np.add.outer(offsets, np.arange(dim) * stride).ravel()
    return len(np.unique(offsets)) < len(offsets)


def _layout_findings(
    region: Region, layout: Layout, where: Where, written: bool
) -> Iterator[Finding]:
    name, size = f'"{region.name}"', DTYPE_BYTES[region.dtype]
    strides = list(layout.strides or strides_of(region, layout))
    if not fits_rank(region, layout):
        message = f"the layout has strides {layout.strides}, and {name} has dims {region.dims}"
        yield Finding("layout_rank", message, where)
        return
    spans = [stride * (dim - 1) * size for stride, dim in zip(strides, region.dims, strict=True)]
    first = layout.offset + sum(span for span in spans if span < 0)
    end = layout.offset + sum(span for span in spans if span > 0) + size
    if first < 0 or end > stage_bytes(region):
        message = (
            f"the layout covers bytes {first:,} to {end:,} of {name}, and a stage has "
            f"{stage_bytes(region):,}; only padding in the region's own layout adds room"
        )
        yield Finding("layout_out_of_bounds", message, where)
    if written and _repeats_an_address(region, layout):
        message = f"strides {strides} write two elements of {name} to one address"
        yield Finding("layout_overlap", message, where)
    period, row = layout.swizzle, row_length(region, layout)
    if period is not None and (period.bit_count() != 1 or row % period):
        message = f"a swizzle period of {period} is no power of two that divides a row of {row}"
        yield Finding("bad_swizzle", f"{message} in {name}", where)


@once
def _commitments(spec: Spec) -> dict[str, dict[Layout, Where]]:
    """Each region's layouts, its own first, with the place that first commits to each."""
    regions = spec.region_table().values()
    found = {it.name: {it.layout: it.where} if it.layout else {} for it in regions}
    for _, action in spec.actions():
        for operand in action.operands:
            if operand.layout and operand.region in found:
                found[operand.region].setdefault(operand.layout, action.where)
    return found


@once
def layouts_in_force(spec: Spec) -> dict[str, Layout]:
    """Each region's first. Any other must agree with it."""
    return {name: next(iter(own), Layout()) for name, own in _commitments(spec).items()}


def check_layouts(spec: Spec, _: Target) -> Iterator[Finding]:
    regions = spec.region_table()
    writes = {(it.region, it.layout) for _, action in spec.actions() for it in action.writes}
    for name, layouts in reversed(_commitments(spec).items()):
        region, first = regions[name], next(iter(layouts), Layout())
        for layout, where in layouts.items():
            written = (name, layout) in writes or (layout == first and (name, None) in writes)
            yield from _layout_findings(region, layout, where, written)
            comparable = fits_rank(region, layout) and fits_rank(region, first)
            if comparable and _addresses(region, layout) != _addresses(region, first):
                message = f'"{name}" is used as {layout} here, and as {first} elsewhere'
                yield Finding(
                    "layout_mismatch", message, where, [Event("the other layout", layouts[first])]
                )


def _operand_findings(
    action: RoleAction,
    part: str,
    tile: tuple[int, int],
    operand: RegionOperand,
    region: Region,
    layout: Layout,
    target: Target,
) -> Iterator[Finding]:
    name, used = f'{part}, "{region.name}",', operand.dims_in(region)
    if len(used) < 2 or used[-2] % tile[0] or used[-1] % tile[1]:
        dims = " x ".join(map(str, used))
        message = f"{name} is {dims}, which tiles of {tile[0]} x {tile[1]} do not cover exactly"
        yield Finding("operand_shape", message, action.where)
    if region.space in ("register", "tensor") or len(region.dims) < 2:
        return
    row = max(map(abs, strides_of(region, layout)[-2:])) * DTYPE_BYTES[region.dtype]
    for what, size in (("row stride", row), ("offset", layout.offset)):
        if size % target.row_alignment:
            message = (
                f"the {what} of {name} is {size} bytes, and {target.name} needs a multiple of "
                f"{target.row_alignment}"
            )
            yield Finding("operand_alignment", message, action.where)


def check_operands(spec: Spec, target: Target) -> Iterator[Finding]:
    regions, layouts = spec.region_table(), layouts_in_force(spec)
    for _, action in spec.actions():
        if not action.instruction:
            continue
        if len(action.reads) < 2:
            message = f"{shape_name(action.instruction)} reads A and B, in that order; name both"
            yield Finding("operand_shape", message, action.where)
            continue
        m, n, k = action.instruction
        rows, columns = (max(m // 2, 1), max(n // 2, 1)) if action.pair else (m, n)  # of each block
        parts = {"A": (rows, k), "B": (k, columns), "the accumulator": (rows, n)}
        operands = (*action.reads[:2], *action.writes[:1])
        for (part, tile), operand in zip(parts.items(), operands, strict=False):
            if region := regions.get(operand.region):
                layout = operand.layout or layouts[region.name]
                yield from _operand_findings(action, part, tile, operand, region, layout, target)
