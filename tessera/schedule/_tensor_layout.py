"""Where a region's elements lie in tensor memory. The instruction that uses it decides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tessera._report import Event, Finding
from tessera.schedule._model import DTYPE_BYTES, Region, RoleAction, Spec, once
from tessera.schedule._paths import TENSOR_CORE, paths_of
from tessera.schedule._targets import Target

TENSOR_LANES = 128
WARP_LANES = 32
COLUMN_BYTES = 4  # of one lane


@dataclass(frozen=True)
class TensorLayout:
    """A matrix of `rows` by `width`. One of a single dimension is a column."""

    rows: int
    width: int
    element: int  # the bytes that each takes
    tile_rows: int = TENSOR_LANES  # that one instruction has in one block
    # A short tile may fill the lanes with its columns: each `strip` of them takes the next lanes.
    strip: int | None = None

    @property
    def strips(self) -> int:
        """That lie side by side in the lanes."""
        return TENSOR_LANES // self.tile_rows if self.strip else 1

    @property
    def band_rows(self) -> int:
        """A band is the rows that share their columns."""
        return TENSOR_LANES // self.strips

    @property
    def band_columns(self) -> int:
        width = self.width
        if self.strip:
            width = -(-width // (self.strip * self.strips)) * self.strip
        return -(-width * self.element // COLUMN_BYTES)

    @property
    def columns(self) -> int:
        return -(-self.rows // self.band_rows) * self.band_columns

    def runs(self, row: int, along: range) -> Iterator[tuple[int, range]]:
        """Each lane that holds some of these elements of a row, with their bytes there."""
        band, lane = divmod(row, self.band_rows)
        if self.tile_rows < self.band_rows:  # each warp's lanes hold 16 rows of each of two tiles
            tile, within = divmod(lane, self.tile_rows)
            lane = within // 16 * WARP_LANES + tile * 16 + within % 16
        strip = self.strip or self.width
        for number in range(along.start // strip, (along.stop - 1) // strip + 1):
            turn, side = divmod(number, self.strips)
            ends = max(along.start - number * strip, 0), min(along.stop - number * strip, strip)
            first = band * self.band_columns * COLUMN_BYTES + turn * strip * self.element
            yield lane + side * self.tile_rows, range(*(first + it * self.element for it in ends))


def _plain(region: Region) -> TensorLayout:
    *rows, width = region.dims if len(region.dims) > 1 else (*region.dims, 1)
    plain = TensorLayout(math.prod(rows), width, DTYPE_BYTES[region.dtype])
    return replace(plain, tile_rows=plain.rows) if plain.rows == TENSOR_LANES // 2 else plain


def _for(action: RoleAction, region: Region, accumulates: bool) -> TensorLayout:
    """An accumulator has a column for each element, however narrow."""
    layout = _plain(region)
    if accumulates:
        layout = replace(layout, element=max(layout.element, COLUMN_BYTES))
    if not action.instruction:
        return layout
    m, n, _ = action.instruction
    rows = m // 2 if action.pair else m
    if accumulates and (m, action.pair) in ((128, True), (32, False)):
        return replace(layout, tile_rows=rows, strip=max(1, n * rows // TENSOR_LANES))
    return replace(layout, tile_rows=rows) if rows in (64, TENSOR_LANES) else layout


def _uses(spec: Spec) -> Iterator[tuple[RoleAction, str, TensorLayout]]:
    """By the tensor core, as an accumulator or as A. Those that name an instruction come first."""
    regions = spec.region_table()
    on_core = (it for it, path in paths_of(spec).items() if path is TENSOR_CORE)
    for action in sorted(on_core, key=lambda it: not it.instruction):
        if action.kind != "compute":
            continue
        operands = [(it, True) for it in action.writes[:1]]
        operands += [(it, False) for it in action.reads[:1] if action.instruction]
        for operand, accumulates in operands:
            if (region := regions.get(operand.region)) and region.space == "tensor":
                yield action, region.name, _for(action, region, accumulates)


@once
def tensor_layouts(spec: Spec) -> dict[str, TensorLayout]:
    found = {name: _plain(it) for name, it in spec.region_table().items() if it.space == "tensor"}
    if found:
        found |= {name: layout for _, name, layout in reversed(list(_uses(spec)))}
    return found


def check_tensor_layouts(spec: Spec, _: Target) -> Iterator[Finding]:
    firsts: dict[str, tuple[RoleAction, TensorLayout]] = {}
    for action, name, layout in _uses(spec):
        first, expected = firsts.setdefault(name, (action, layout))
        if action.instruction and layout != expected:
            message = f'two instructions find "{name}" in different lanes or columns'
            yield Finding(
                "layout_mismatch", message, action.where, [Event("the first", first.where)]
            )
