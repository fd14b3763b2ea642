"""What a launch declares, and where each part lies in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tessera._report import Where
from tessera.choreo._operands import Site
from tessera.choreo._vocabulary import Target

# These are those of include/tessera/recorder.h.
SEMAPHORES, SEMAPHORE_BYTES = 0x10000, 16
ZEROS, ZERO_BYTES = 0x10400, 512
ARGUMENTS, ARGUMENT_BYTES = 0x11000, 0x1000
MEMORY_END = 0x180000
BANK_ROW, NOWHERE = 62, (63, 63)
MAX_RECEIVERS = 14

L1_ALIGNMENT = 16
FIRST_IN_BANKS = 0x200000  # so that an address alone tells a bank's from a core's
BANKS = {"wormhole": 12, "blackhole": 8}
PROCESSORS = ("reader", "writer", "compute")
FIRST_NAMED = 768  # named run-time arguments follow those by position, from this index


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


@dataclass(frozen=True, eq=False)
class Tensor:
    """It is interleaved over the banks, or with `cores` is sharded over those in runs of pages."""

    name: str
    pages: int
    page_bytes: int
    role: str
    stride: int  # from one page to the next
    address: int
    cores: tuple[Site, ...]
    data: bytes | None
    where: Where

    def share(self, holders: int) -> int:
        """The bytes that it takes in each of so many cores or banks."""
        return -(-self.pages // holders) * self.stride


@dataclass(frozen=True)
class Region:
    """Local memory that the launch has set aside, at one address on each of its cores."""

    name: str
    address: int
    size: int
    tensor: Tensor | None = None
    is_counted: bool = False  # it is a global circular buffer, whose counts start at zero


@dataclass(frozen=True)
class Ring:
    index: int
    name: str
    region: Region
    pages: int
    page_bytes: int
    format: str | None
    tile: tuple[int, int]
    where: Where = field(compare=False)


@dataclass(frozen=True)
class RemoteRing:
    region: Region
    size: int
    page_bytes: int
    members: tuple[Site, ...]  # the sender, then its receivers


@dataclass(frozen=True)
class Semaphore:
    name: str
    initial: int
    cores: frozenset[Site]
    where: Where


@dataclass(frozen=True)
class Names:
    """What a kernel's dfb::, sem::, tensor:: and scratch:: stand for."""

    buffers: Mapping[str, int]
    semaphores: Mapping[str, int]
    tensors: Mapping[str, tuple[int, ...]]  # an address, then the arguments of its accessor
    tensor_lists: Mapping[str, Sequence[tuple[int, ...]]]
    scratch: Mapping[str, tuple[int, int]]  # an address and a size


@dataclass(frozen=True)
class Build:
    """All that a kernel's compilation depends on, but for its rings."""

    file: Path
    processor: str
    noc: int
    compile_args: tuple[int, ...]
    named_compile_args: Mapping[str, int]
    runtime_names: tuple[str, ...]
    names: Names
    defines: Mapping[str, str]
    include: tuple[Path, ...]
    fp32_dest_acc: bool = False
    dst_full_sync: bool = False


@dataclass(frozen=True)
class Kernel:
    build: Build
    runtime_args: Mapping[Site, Mapping[int, int]]  # by index, for each of its cores
    common_args: tuple[int, ...]
    where: Where


@dataclass
class Layout:
    target: Target
    tensors: dict[str, Tensor] = field(default_factory=dict)
    regions: dict[Site, list[Region]] = field(default_factory=dict)
    rings: dict[Site, dict[int, Ring]] = field(default_factory=dict)
    remote: dict[tuple[Site, int], RemoteRing] = field(default_factory=dict)
    semaphores: list[Semaphore] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)

    @property
    def banks(self) -> int:
        return BANKS[self.target.name]

    @property
    def running(self) -> list[tuple[int, Site]]:
        """Each kernel's number with each of its cores. A recording numbers them in this order."""
        return [(n, core) for n, it in enumerate(self.kernels) for core in it.runtime_args]

    @property
    def banks_end(self) -> int:
        interleaved = (it for it in self.tensors.values() if not it.cores)
        ends = (it.address + it.share(self.banks) for it in interleaved)
        return max(ends, default=FIRST_IN_BANKS)

    def region_at(self, core: Site, address: int) -> Region | None:
        regions = self.regions.get(core, ())
        return next((it for it in regions if 0 <= address - it.address < it.size), None)

    def tensor_at(self, address: int) -> Tensor | None:
        """The interleaved one that has this address of a bank."""
        interleaved = (it for it in self.tensors.values() if not it.cores)
        return next(
            (it for it in interleaved if 0 <= address - it.address < it.share(self.banks)), None
        )
