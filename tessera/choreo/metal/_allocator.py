"""Places buffers and sharded tensors in local memory, as tt-metal's host does."""

from collections.abc import Sequence
from typing import Any

from tessera._report import Where
from tessera.choreo._operands import Site
from tessera.choreo._results import Fault, PlacedFinding
from tessera.choreo.metal._parts import Layout, Region, round_up
from tessera.choreo.metal._values import invalid, number


class Allocator:
    """Tensors lie from the top down, and buffers from the firmware up."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._target = layout, layout.target
        self.top = layout.target.memory
        self._ends: dict[Site, int] = {}

    def set_aside(self, region: Region, cores: Sequence[Site]) -> None:
        for core in cores:
            self._layout.regions.setdefault(core, []).append(region)

    def from_top(self, size: int) -> int:
        self.top = (self.top - size) // self._target.alignment * self._target.alignment
        return self.top

    def from_bottom(self, name: str, size: int, cores: Sequence[Site]) -> Region:
        """ADDRESS-1: above all earlier buffers on any of its cores."""
        end = max(self._ends.get(core, self._target.firmware) for core in cores)
        region = Region(name, round_up(end, self._target.alignment), size)
        self._ends |= dict.fromkeys(cores, region.address + size)
        self.set_aside(region, cores)
        return region

    def shared_region(
        self, name: str, size: int, cores: Sequence[Site], alias: Any, tensor: Any
    ) -> Region:
        if alias is not None and tensor is not None:
            raise invalid(f"{name} takes an alias or a tensor, not both")
        if tensor is None:
            index = number(alias, "alias", 0, self._target.buffers - 1)
            rings = [self._layout.rings.get(core, {}).get(index) for core in cores]
            found, other = {it.region if it else None for it in rings}, f"the buffer {index}"
        else:
            found = {
                self._layout.region_at(core, number(tensor, "tensor", 0, 2**32)) for core in cores
            }
            other = "a sharded tensor of that address"
        region = found.pop()
        if found or region is None or tensor not in (None, region.address):
            raise invalid(f"{name} shares memory with {other}, which each of its cores must have")
        if size > region.size:
            raise invalid(f'{name} has {size:,} bytes, and "{region.name}" only {region.size:,}')
        return region


def require_room(layout: Layout) -> None:
    for core, regions in layout.regions.items():
        ordered = sorted(regions, key=lambda it: it.address)
        starts = [layout.target.firmware, *(it.address + it.size for it in ordered)]
        ends = [*(it.address for it in ordered), layout.target.memory]
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if start > end:
                region = ordered[max(index - 1, 0)]
                rings = [it for it in layout.rings.get(core, {}).values() if it.region == region]
                message = f'"{region.name}" is {start - end:,} bytes too many for the core {core}'
                where = rings[0].where if rings else Where()
                raise Fault(PlacedFinding("target_limit", message, where, site=core))
