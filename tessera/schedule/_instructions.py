"""The rules of copies and matrix instructions: who issues them, on which spaces, types and layouts.

docs/kernel-rules.md cites the vendor's text for each.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tessera._report import Finding
from tessera.schedule import _paths as paths
from tessera.schedule._geometry import BULK_UNIT, SWIZZLE_SPANS, swizzle_span
from tessera.schedule._layouts import layouts_in_force, row_length, strides_of
from tessera.schedule._model import (
    DTYPE_BYTES,
    Layout,
    Region,
    RegionOperand,
    RoleAction,
    RoleSpec,
    Spec,
    shape_name,
)
from tessera.schedule._paths import AccessPath
from tessera.schedule._targets import Target, is_wmma, tensor_core_takes

_SHARED, _REGISTER, _GLOBAL, _TENSOR = ("shared",), ("register",), ("global",), ("tensor",)
_OUTSIDE_TENSOR = _SHARED + _REGISTER + _GLOBAL
# The spaces of an asynchronous copy's source and destination.
_COPIES = {
    paths.ASYNC_COPY: (_GLOBAL, _SHARED),
    paths.BULK_LOAD: (_GLOBAL + _SHARED, _SHARED),
    paths.BULK_STORE: (_SHARED, _GLOBAL),
    paths.TENSOR_CORE: (_SHARED, _TENSOR),
    paths.TENSOR_LOAD: (_TENSOR, _REGISTER),
    paths.TENSOR_STORE: (_REGISTER, _TENSOR),
}
# The spaces of A, B and the accumulator. A warp fetches its own operands from anywhere.
_MATRICES = {
    paths.THREADS: (_OUTSIDE_TENSOR,) * 3,
    paths.WARPGROUP: (_SHARED + _REGISTER, _SHARED, _REGISTER),
    paths.TENSOR_CORE: (_SHARED + _TENSOR, _SHARED, _TENSOR),
}
# The types that an instruction may take as its A and B together, where it takes each.
_MIXES_WITH = {"u8": "i8", "e5m2": "e4m3"}


@dataclass(frozen=True)
class _Issued:
    role: RoleSpec
    action: RoleAction
    path: AccessPath
    regions: Mapping[str, Region]
    layouts: Mapping[str, Layout]
    target: Target

    @property
    def name(self) -> str:
        shape = shape_name(self.action.instruction) if self.action.instruction else ""
        return shape if self.path is paths.THREADS else f"{self.path.name} {shape}".strip()

    def finding(self, code: str, message: str) -> Finding:
        return Finding(code, message, self.action.where)

    def declared(self, operands: Sequence[RegionOperand]) -> list[Region]:
        return [self.regions[it.region] for it in operands if it.region in self.regions]

    def spaces(
        self, part: str, operands: Sequence[RegionOperand], allowed: Sequence[str]
    ) -> Iterator[Finding]:
        for region in self.declared(operands):
            if region.space not in allowed:
                yield self.finding(
                    "operand_space",
                    f"{part} of {self.name} must be a {' or '.join(allowed)} region, and "
                    f'"{region.name}" is a {region.space} one',
                )


def _spaces(it: _Issued) -> Iterator[Finding]:
    action = it.action
    if action.kind != "compute" and action.asynchronous:
        source, destination = _COPIES[it.path]
        yield from it.spaces("the source", action.reads, source)
        yield from it.spaces("the destination", action.writes, destination)
    elif action.instruction:
        a, b, total = _MATRICES[it.path]
        yield from it.spaces("A", action.reads[:1], a)
        yield from it.spaces("B", action.reads[1:2], b)
        yield from it.spaces("the accumulator", action.writes[:1], total)
        if it.path is paths.TENSOR_CORE:
            yield from it.spaces("a scale", action.reads[2:], _TENSOR)
    elif it.path is paths.TENSOR_CORE:
        yield from it.spaces("an operand", action.reads, _SHARED + _TENSOR)
        yield from it.spaces("the accumulator", action.writes, _TENSOR)


def _issuers(it: _Issued) -> Iterator[Finding]:
    role, action = it.role, it.action
    if it.path is paths.TENSOR_CORE:
        if not action.asynchronous:
            yield it.finding("instruction_issue", f"{it.name} exists only as asynchronous=True")
    elif role.solo and it.target.lanes > 1 and (action.instruction or it.path in paths.BY_LANES):
        message = f'{it.name} takes every thread of a warp, and "{role.name}" is one thread'
        yield it.finding("instruction_issue", message)
    elif action.instruction and it.path is paths.WARPGROUP:
        groups = {warp // paths.WARPGROUP_WARPS for warp in role.warps}
        if len(groups) * paths.WARPGROUP_WARPS != len(set(role.warps)):
            message = (
                f"{it.name} takes whole warpgroups, such as warps 0 to 3 or 4 to 7, and "
                f'"{role.name}" has warps {", ".join(map(str, role.warps[:16]))}'
            )
            yield it.finding("instruction_issue", message)
        if action.instruction[0] != paths.WARPGROUP_ROWS:
            message = f"{shape_name(action.instruction)} is not asynchronous; only m64 shapes are"
            yield it.finding("instruction_issue", message)


def _accumulator(it: _Issued) -> Iterator[Finding]:
    for a, total in zip(it.declared(it.action.reads[:1]), it.declared(it.action.writes[:1])):  # noqa: B905
        allowed = it.target.accumulators.get(a.dtype)
        if it.action.instruction and allowed and total.dtype not in allowed:
            message = (
                f"{it.name} on {a.dtype} accumulates in {' or '.join(sorted(allowed))}, and "
                f'"{total.name}" is {total.dtype}'
            )
            yield it.finding("operand_type", message)


def _is_k_major(region: Region, layout: Layout, k_axis: int) -> bool:
    return len(region.dims) < 2 or strides_of(region, layout)[k_axis] == 1


def _majors(it: _Issued) -> Iterator[Finding]:
    """A is m x k and B is k x n, so B is K-major when its columns are dense."""
    if not it.action.instruction or it.path not in paths.BY_DESCRIPTOR:
        return
    for part, k_axis, operand in zip("AB", (-1, -2), it.action.reads, strict=False):
        region = it.regions.get(operand.region)
        if not region or region.space not in _SHARED + _TENSOR:
            continue
        if _is_k_major(region, it.layouts[region.name], k_axis):
            continue
        size, step = DTYPE_BYTES[region.dtype], 32 if it.action.pair else 16
        if region.space == "tensor":
            reason = "in tensor memory"
        elif it.path is paths.WARPGROUP and size != 2:
            reason = f"as {region.dtype}"
        elif part == "B" and size == 1 and it.action.instruction[1] % step:
            reason = f"as {region.dtype}, unless n is a multiple of {step}"
        elif size == 4 and swizzle_span(region, it.layouts[region.name]) != SWIZZLE_SPANS[-1]:
            reason = f"as {region.dtype}, unless it is swizzled over {SWIZZLE_SPANS[-1]} bytes"
        else:
            continue
        message = f'{part} of {it.name} must have a stride of 1 along k {reason}; "{region.name}"'
        yield it.finding("operand_layout", f"{message} does not")


def _hardware_layouts(it: _Issued) -> Iterator[Finding]:
    """A tensor map or a matrix descriptor knows three swizzles, and no padding between rows."""
    described = it.path in paths.BY_DESCRIPTOR
    if not described and it.path not in paths.BULK:
        return
    for region in (own for own in it.declared(it.action.operands) if own.space == "shared"):
        layout = it.layouts[region.name]
        span = swizzle_span(region, layout)
        if span is not None and span not in SWIZZLE_SPANS:
            message = f'"{region.name}" is swizzled over {span:,} bytes, and {it.name} knows only'
            yield it.finding("bad_swizzle", f"{message} 32, 64 and 128")
        pitch = (row_length(region, layout) + layout.padding) * DTYPE_BYTES[region.dtype]
        if layout.padding and (described or span) and pitch not in (BULK_UNIT, *SWIZZLE_SPANS):
            message = f'{it.name} cannot skip the padding between the rows of "{region.name}"'
            yield it.finding("operand_layout", message)


def check_instructions(spec: Spec, target: Target) -> Iterator[Finding]:
    regions, layouts, path_of = spec.region_table(), layouts_in_force(spec), paths.paths_of(spec)
    for role, action in spec.actions():
        if action.family == "access":
            issued = _Issued(role, action, path_of[action], regions, layouts, target)
            for rule in (_spaces, _issuers, _accumulator, _majors, _hardware_layouts):
                yield from rule(issued)


def lacking_forms(
    action: RoleAction, path: AccessPath, dtypes: Sequence[str], target: Target
) -> list[str]:
    """The instruction, on a type or a mix of types, where the target does not have it."""
    if not action.instruction:
        return []
    shape = shape_name(action.instruction)
    if path is paths.TENSOR_CORE:
        shape = f"tcgen05 {shape}{' for a pair' if action.pair else ''}"
        taken = tensor_core_takes(action.instruction, action.pair)
    else:
        taken = set(target.instructions.get(shape, ()))
    if not taken and shape not in target.instructions:
        return [shape]
    if lacking := [f"{shape} on {dtype}" for dtype in dtypes if dtype not in taken]:
        return lacking
    # Apple's matrices, which have no fixed accumulators, also mix the two widths of floats.
    mixes = _MIXES_WITH if target.accumulators else _MIXES_WITH | {"f32": "f16"}
    kinds = {it if is_wmma(shape, target) else mixes.get(it, it) for it in dtypes}
    return [f"{shape} on {' by '.join(dtypes)}"] if len(kinds) > 1 else []
