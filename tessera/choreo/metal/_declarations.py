"""A launch's tensors, buffers and semaphores as a choreography declares them.

All memory is bytes. A tile is the largest square of them that every page is a multiple of.
"""

import base64
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tessera._report import Where
from tessera.choreo._operands import Site
from tessera.choreo.metal import _parts
from tessera.choreo.metal._parts import Layout, Region, Ring, Tensor

Entry = dict[str, Any]
_FILLED = ("input", "param", "state")


def source_of(where: Where) -> Entry:
    return {"source": f"{where.file}:{where.line}" if where.line else where.file}


class Declarations:
    """Every access to a region goes through one buffer, its carrier, and names absolute bytes. So a
    ring only counts its pages, as it does on a device."""

    def __init__(self, layout: Layout, flags: Collection[int]) -> None:
        self.layout = layout
        self._taken: set[str] = set()
        self._region_cores: dict[Region, list[Site]] = {}
        self._ring_cores: dict[Ring, list[Site]] = {}
        for core, regions in layout.regions.items():
            for region in regions:
                self._region_cores.setdefault(region, []).append(core)
            for ring in layout.rings.get(core, {}).values():
                self._ring_cores.setdefault(ring, []).append(core)
        sizes = [it.size for it in self._region_cores] + [it.page_bytes for it in self._ring_cores]
        self.tile = next(it for it in (32, 16, 8, 4, 2, 1) if math.gcd(*sizes) % (it * it) == 0)
        self.rings = {ring: self._unique(ring.name, at[0]) for ring, at in self._ring_cores.items()}
        self.carriers = {region: self._carrier(region) for region in self._region_cores}
        self.semaphores = {
            _parts.SEMAPHORES + index * _parts.SEMAPHORE_BYTES: it.name
            for index, it in enumerate(layout.semaphores)
        }
        self.semaphores |= {it: self._flag_name(it) for it in sorted(flags)}
        self.zeros, self.nowhere = (self._own_tensor(it) for it in ("zeros", "elsewhere"))

    def _unique(self, name: str, core: Site) -> str:
        while name in self._taken:
            name = "{}@{},{}".format(name, *core)
        self._taken.add(name)
        return name

    def _own_tensor(self, name: str) -> str:
        return self._own_tensor(f"{name}_") if name in self.layout.tensors else name

    def _carrier(self, region: Region) -> str:
        cores = self._region_cores[region]
        for ring, at in self._ring_cores.items():
            if (ring.region, ring.pages * ring.page_bytes, at) == (region, region.size, cores):
                return self.rings[ring]
        return self._unique(region.name, cores[0])

    def _flag_name(self, address: int) -> str:
        region = next(it for it in self._region_cores if 0 <= address - it.address < it.size)
        return f"the word at {address - region.address} of {self.carriers[region]}"

    def _tiles(self, size: int) -> list[int]:
        return [1, size // self.tile**2]

    def _ring(self, ring: Ring) -> Entry:
        entry = {"name": self.rings[ring], "sites": self._ring_cores[ring], "dtype": "uint8"}
        shape = {"pages": ring.pages, "tiles": self._tiles(ring.page_bytes)}
        return entry | shape | source_of(ring.where)

    def buffers(self) -> Iterator[Entry]:
        for region, cores in sorted(self._region_cores.items(), key=lambda it: it[0].address):
            name, tensor = self.carriers[region], region.tensor
            rings = {self.rings[it]: self._ring(it) for it in self.rings if it.region == region}
            whole = {"name": name, "sites": cores, "dtype": "uint8", "pages": 1}
            carrier = rings.pop(name, whole | {"tiles": self._tiles(region.size)})
            if tensor and tensor.role in _FILLED:
                share = region.size // self.tile**2
                carrier |= {"tensor": tensor.name}
                carrier |= {"first": [tensor.cores.index(it) * share for it in cores]}
            yield carrier
            yield from (it | {"alias": name} for it in rings.values())

    def plain_tensor(self, name: str, shape: tuple[int, int], role: str) -> Entry:
        plane = [shape[0] * shape[1] // self.tile, self.tile]
        return {"name": name, "shape": list(shape), "dtype": "uint8", "role": role, "plane": plane}

    def _tensor(self, it: Tensor, role: str) -> Entry:
        pages = it.share(len(it.cores)) * len(it.cores) // it.stride if it.cores else it.pages
        entry = self.plain_tensor(it.name, (pages, it.stride), role) | source_of(it.where)
        if it.data is not None:
            padded = np.zeros((pages, it.stride), np.uint8)
            padded[: it.pages, : it.page_bytes] = np.frombuffer(it.data, np.uint8).reshape(
                it.pages, -1
            )
            entry["base64"] = base64.b64encode(padded.tobytes()).decode()
        return entry

    def tensors(self, padded: Collection[str]) -> Iterator[Entry]:
        """A sharded tensor is only what the host fills its memory from.

        An output in `padded` has bytes that no kernel need store, so nothing is asked of it.
        """
        for it in self.layout.tensors.values():
            if not it.cores:
                yield self._tensor(it, "activation" if it.name in padded else it.role)
            elif it.role in _FILLED:
                yield self._tensor(it, "param" if it.role == "param" else "input")

    def semaphore_entries(self) -> Iterator[Entry]:
        declared = self.layout.semaphores
        yield from (
            {"name": it.name, "initial": it.initial} | source_of(it.where) for it in declared
        )
        yield from ({"name": it} for it in list(self.semaphores.values())[len(declared) :])
