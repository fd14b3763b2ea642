"""Memory, cut into the pieces that the steps tell apart. Each piece is one cell of the explorer.

Two accesses touch a common byte exactly when they have a cell in common.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tessera.schedule._arguments import malformed
from tessera.schedule._geometry import (
    COLUMN_BYTES,
    TENSOR_LANES,
    geometry_of,
    round_up,
    tensor_shape,
)
from tessera.schedule._layouts import layouts_in_force, strides_of
from tessera.schedule._model import DTYPE_BYTES, Region, Spec
from tessera.schedule._unroll import Extents, RoleStep, StageSlot

MAX_PIECES = 1 << 20  # over all the parts of one piece of memory


def lane_of(row: int, rows: int) -> int:
    """An accumulator of 64 rows has 16 in each warp's 32 lanes."""
    return row // 16 * 32 + row % 16 if rows == TENSOR_LANES // 2 else row % TENSOR_LANES


def rows_of(slot: StageSlot, region: Region) -> list[int]:
    """Of a region in tensor memory."""
    axes = slot.extents_in(region)[: max(1, len(region.dims) - 1)]
    strides = [math.prod(region.dims[axis + 1 : len(axes)]) for axis in range(len(axes))]
    return _addresses(region, axes, strides)


def _refuse_past_limit(region: Region, pieces: int) -> None:
    if pieces > MAX_PIECES:
        problem = f'"{region.name}" is cut into more than {MAX_PIECES:,} pieces; use larger parts'
        raise malformed(region.where, problem)


def _addresses(region: Region, axes: Sequence[range], strides: Sequence[int]) -> list[int]:
    _refuse_past_limit(region, math.prod(map(len, axes)))
    return [sum(map(operator.mul, it, strides)) for it in itertools.product(*axes)]


def _pieces(region: Region, footprints: Sequence[Sequence[Extents]]) -> list[list[int]]:
    """For each footprint, its pieces: the largest sets of points that no footprint divides."""
    boxes = [box for footprint in footprints for box in footprint]
    cuts = [
        {cut: at for at, cut in enumerate(sorted({e for it in axis for e in (it.start, it.stop)}))}
        for axis in zip(*boxes, strict=True)
    ]
    owners: dict[tuple[int, ...], list[int]] = defaultdict(list)
    visited = 0
    for number, footprint in enumerate(footprints):
        for box in footprint:
            axes = [range(at[it.start], at[it.stop]) for at, it in zip(cuts, box, strict=True)]
            visited += math.prod(map(len, axes))
            _refuse_past_limit(region, visited)
            for point in itertools.product(*axes):
                owners[point].append(number)
    pieces: list[list[int]] = [[] for _ in footprints]
    for piece, numbers in enumerate(dict.fromkeys(map(frozenset, owners.values()))):
        for number in numbers:
            pieces[number].append(piece)
    return pieces


class Memory:
    def __init__(self, spec: Spec, steps: Sequence[Sequence[RoleStep]]) -> None:
        self.cells: dict[StageSlot, Sequence[int]] = {}
        self.count = 0
        self._regions, self._layouts = spec.region_table(), layouts_in_force(spec)
        self._geometry = geometry_of(spec)
        slots = dict.fromkeys(
            it for own in steps for step in own for it in step.reads + step.writes
        )
        users: dict[str, set[str]] = defaultdict(set)
        for slot in slots:
            users[self._geometry[slot.name].root].add(slot.name)
        # The regions in use that lie in one root with others.
        self.sharing = {name for names in users.values() if len(names) > 1 for name in names}
        stretches: dict[object, list[StageSlot]] = defaultdict(list)
        for slot in slots:
            block = 0 if self._regions[slot.name].space == "global" else slot.block
            stage = None if slot.name in self.sharing else slot.stage
            stretches[self._geometry[slot.name].root, stage, block].append(slot)
        for within in stretches.values():
            self._divide(within)

    def _divide(self, slots: Sequence[StageSlot]) -> None:
        pieces = [[0]]
        if len(slots) > 1:
            footprints = [list(self._footprint(slot)) for slot in slots]
            pieces = _pieces(self._regions[slots[0].name], footprints)
        for slot, own in zip(slots, pieces, strict=True):
            self.cells[slot] = [self.count + piece for piece in own]
        self.count += 1 + max(map(max, pieces))

    def _footprint(self, slot: StageSlot) -> Iterator[Extents]:
        """In the region's own indices, or where it shares memory in its root's addresses."""
        region, place = self._regions[slot.name], self._geometry[slot.name]
        start = place.start + slot.stage * place.stride
        if slot.name not in self.sharing:
            yield slot.extents_in(region)
        elif region.space == "tensor":
            yield from self._tensor_rows(slot, region, start * COLUMN_BYTES)
        elif slot.box:
            yield from self._runs(slot, region, start)
        else:
            yield (range(start, start + place.size),)

    @staticmethod
    def _tensor_rows(slot: StageSlot, region: Region, start: int) -> Iterator[Extents]:
        """Lanes by bytes. Each further 128 rows take the next columns."""
        (rows, columns), size = tensor_shape(region), DTYPE_BYTES[region.dtype]
        along = slot.extents_in(region)[-1] if len(region.dims) > 1 else range(1)
        for row in rows_of(slot, region):
            lane, first = lane_of(row, rows), start + row // TENSOR_LANES * columns * COLUMN_BYTES
            yield (
                range(lane, lane + 1),
                range(first + along.start * size, first + along.stop * size),
            )

    def _runs(self, slot: StageSlot, region: Region, start: int) -> Iterator[Extents]:
        """A swizzle moves elements within its period, so a part takes whole periods."""
        layout, size = self._layouts[slot.name], DTYPE_BYTES[region.dtype]
        axes, strides = list(slot.box), strides_of(region, layout)
        run = 1
        if dense := [axis for axis, stride in enumerate(strides) if stride == 1]:
            axis, period = max(dense, key=lambda it: region.dims[it]), layout.swizzle or 1
            first = axes[axis].start // period * period
            run = round_up(axes[axis].stop, period) - first
            axes[axis] = range(first, first + 1)
        for element in _addresses(region, axes, strides):
            first = start + layout.offset + element * size
            yield (range(first, first + run * size),)
