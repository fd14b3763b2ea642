"""Memory, cut into the pieces that the steps tell apart. Each piece is one cell of the explorer.

Two accesses touch a common byte exactly when they have a cell in common.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tessera.schedule._arguments import malformed
from tessera.schedule._geometry import geometry_of, round_up
from tessera.schedule._layouts import layouts_in_force, strides_of
from tessera.schedule._model import DTYPE_BYTES, Region, Spec
from tessera.schedule._tensor_layout import COLUMN_BYTES, TensorLayout, tensor_layouts
from tessera.schedule._unroll import Extents, RoleStep, StageSlot

MAX_PIECES = 1 << 20  # over all the parts of one piece of memory


def tensor_runs(
    slot: StageSlot, region: Region, layout: TensorLayout
) -> Iterator[tuple[int, range]]:
    """Each lane that the slot has, with bytes from the start of its stage."""
    axes = slot.extents_in(region)
    *rows, along = axes if len(axes) > 1 else (*axes, range(1))
    strides = [math.prod(region.dims[axis + 1 : len(rows)]) for axis in range(len(rows))]
    numbers = _addresses(region, rows, strides)
    _refuse_past_limit(region, len(numbers) * len(along) // (layout.strip or layout.width))
    for row in numbers:
        yield from layout.runs(row, along)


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
        self._geometry, self._in_tensor = geometry_of(spec), tensor_layouts(spec)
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
            first = start * COLUMN_BYTES
            for lane, run in tensor_runs(slot, region, self._in_tensor[slot.name]):
                yield range(lane, lane + 1), range(first + run.start, first + run.stop)
        elif slot.box:
            yield from self._runs(slot, region, start)
        else:
            yield (range(start, start + place.size),)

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
