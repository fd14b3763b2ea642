"""From the events of one kernel on one core to the operations of an engine."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tessera.choreo._operands import Site
from tessera.choreo.metal import _parts
from tessera.choreo.metal._declarations import Declarations, Entry
from tessera.choreo.metal._parts import Region, Ring
from tessera.choreo.metal._recording import Event

_OPAQUE = 256  # in place of the value that a store leaves in each byte
_CHANNELS = 4


class Misstep(Exception):
    """An event that no choreography can hold, such as an access outside every buffer."""

    def __init__(self, code: str, message: str) -> None:
        self.code, self.message = code, message


@dataclass(frozen=True)
class Transfer:
    """`near` is the address on the kernel's own core, and `far` that on the NoC."""

    near: int
    far: int
    amount: int  # the bytes, or the value for a semaphore
    noc: int
    channel: int
    posted: int
    multicast: int
    loopback: int
    destinations: int

    @property
    def address(self) -> int:
        return self.far & 0xFFFFFFFF

    @property
    def core(self) -> Site:
        return self.far >> 36 & 63, self.far >> 42 & 63

    @property
    def corner(self) -> Site:
        return (self.far >> 48 & 63, self.far >> 54 & 63) if self.multicast else self.core

    def route(self) -> Entry:
        route: Entry = {"noc": self.noc, "channel": self.channel % _CHANNELS}
        if self.multicast:
            route |= {"to": [self.corner, self.core], "destinations": self.destinations}
            return route | ({"include_self": True} if self.loopback else {})
        return route | {"at": self.core} | ({"posted": True} if self.posted else {})


@dataclass
class Shared:
    """What the engines of a launch know of each other."""

    declarations: Declarations
    passive: Collection[tuple[Site, int]]  # rings whose counts nothing waits on
    initialised: Collection[tuple[Site, int]]  # the addresses that a core itself sets
    stored: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # ranges, by tensor
    reads_zeros: bool = False
    sent_nowhere: int = 0  # bytes


class Translator:
    """`doubt` is told of what the operations leave out."""

    def __init__(
        self, shared: Shared, core: Site, processor: str, doubt: Callable[[str], None]
    ) -> None:
        self.shared, self.core, self.doubt = shared, core, doubt
        self.computes = processor == "compute"
        self.names, self.layout = shared.declarations, shared.declarations.layout
        self.held: Counter[tuple[str, int]] = Counter()  # pages, by "reserve" or "wait" and index

    def operations(self, event: Event) -> Iterator[Entry]:
        name, numbers = event.name, event.numbers
        if name in ("reserve", "wait", "push", "pop"):
            yield from self._count(name, *numbers)
        elif name in ("load", "store", "unpack", "pack"):
            yield from self._access(name, *numbers)
        elif name in ("read", "write"):
            yield from self._transfer(name, Transfer(*numbers))
        elif name in ("sem_inc", "sem_send", "sem_write"):
            yield self._signal(name, Transfer(*numbers))
        elif name in ("sem_set", "sem_wait", "sem_wait_min", "sem_load"):
            yield self._semaphore_step(name, *numbers)
        elif name == "posted_flush":
            yield {"op": "flush", "noc": numbers[0], "posted": True}
        else:
            yield {"op": name, "noc": numbers[0]}

    def ring(self, index: int) -> Ring:
        if ring := self.layout.rings.get(self.core, {}).get(index):
            return ring
        raise Misstep("remote_buffer", f"uses the buffer {index}, which this core does not have")

    def _count(self, name: str, index: int, pages: int) -> Iterator[Entry]:
        entry = {"buffer": self.names.rings[self.ring(index)], "pages": pages}
        is_passive = (self.core, index) in self.shared.passive
        if pages == 0 or (is_passive and pages <= self.ring(index).pages):
            return
        if pages >= 2**31:
            raise Misstep("buffer_overflow", f'counts {pages - 2**32} pages of "{entry["buffer"]}"')
        end = "reserve" if name in ("reserve", "push") else "wait", index
        if name in ("push", "pop") and self.held[end] < pages:
            yield {"op": "assume_room" if name == "push" else "assume_pages", **entry}
        held = max(self.held[end], pages)
        self.held[end] = held - pages if name in ("push", "pop") else held
        yield {"op": name, **entry}

    def _region(self, core: Site, address: int, size: int) -> Region:
        there = "" if core == self.core else f" of core {core}"
        region = self.layout.region_at(core, address)
        if region is None:
            message = f"touches the address {address:#x}{there}, which is in no buffer"
            raise Misstep("tile_out_of_range", message)
        if (over := address + size - region.address - region.size) > 0:
            name = self.names.carriers[region]
            raise Misstep("tile_out_of_range", f'runs {over} bytes past the end of "{name}"{there}')
        return region

    def _bytes(self, core: Site, address: int, size: int) -> Entry:
        region = self._region(core, address, size)
        if any(address - 4 < it < address + size for it in self.names.semaphores):
            self.doubt("a word both as a semaphore and as data, which are taken to be apart")
        name, offset = self.names.carriers[region], address - region.address
        return {"buffer": name, "absolute": True, "offset": offset, "bytes": size}

    def _access(self, name: str, address: int, size: int, value: int) -> Iterator[Entry]:
        if size == 0:
            return
        tiles = self._bytes(self.core, address, size)
        if name in ("load", "unpack"):
            yield {"op": "unpack" if self.computes else "peek", "from": tiles}
        elif name == "pack":
            yield {"op": "pack_opaque", "into": tiles}
        else:
            if self.computes:
                self.doubt("a store in a compute kernel, taken as one step of all its threads")
            known = {} if value == _OPAQUE else {"value": value}
            yield {"op": "fill" if known else "store", "into": tiles, **known}

    def _transfer(self, name: str, it: Transfer) -> Iterator[Entry]:
        if it.amount == 0:
            self.doubt("a transfer of no bytes, which is left out")
        elif it.core[1] == _parts.BANK_ROW and not it.multicast:
            yield from self._with_bank(name, it)
        elif it.core == _parts.NOWHERE and name == "write":
            start = _parts.round_up(self.shared.sent_nowhere, 1024) + it.near % _parts.L1_ALIGNMENT
            self.shared.sent_nowhere = start + it.amount
            yield self._with_tensor(name, it, self.names.nowhere, start)
        elif name == "read" and 0 <= it.address - _parts.ZEROS <= _parts.ZERO_BYTES - it.amount:
            self.shared.reads_zeros = True
            yield self._with_tensor(
                name, it, self.names.zeros, it.near % self.layout.target.alignment
            )
        elif is_signal(name, it, self.names.semaphores):
            if it.posted:
                self.doubt("a posted write to a semaphore, which is taken to be acknowledged")
            yield self._signal("sem_send", replace(it, posted=False))
        elif name == "read" and it.address in self.names.semaphores:
            self.doubt("a read of another core's semaphore, which is left out")
            yield {"op": "store", "into": self._bytes(self.core, it.near, it.amount)}
        else:
            yield self._between_cores(name, it)

    def _with_tensor(self, name: str, it: Transfer, tensor: str, offset: int) -> Entry:
        entry: Entry = {"op": name, "tensor": tensor, "tile": 0, "offset": offset, "noc": it.noc}
        entry["into" if name == "read" else "from"] = self._bytes(self.core, it.near, it.amount)
        return entry | ({"posted": True} if it.posted else {})

    def _with_bank(self, name: str, it: Transfer) -> Iterator[Entry]:
        """Past the end of a page, a bank goes on with its own next page."""
        done, bank, banks = 0, it.core[0], self.layout.banks
        tensor = self.layout.tensor_at(it.address)
        if tensor is None or bank >= banks:
            message = f"{name}s the address {it.address:#x} of bank {bank}, which is in no tensor"
            raise Misstep("tile_out_of_range", message)
        while done < it.amount:
            row, within = divmod(it.address + done - tensor.address, tensor.stride)
            page, size = row * banks + bank, min(it.amount - done, tensor.stride - within)
            if page >= tensor.pages:
                message = f'{name}s page {page} of "{tensor.name}", which has {tensor.pages}'
                raise Misstep("tile_out_of_range", message)
            piece, offset = (
                replace(it, near=it.near + done, amount=size),
                page * tensor.stride + within,
            )
            if name == "write":
                self.shared.stored.setdefault(tensor.name, []).append((offset, size))
            yield self._with_tensor(name, piece, tensor.name, offset)
            done += size

    def _receivers(self, it: Transfer) -> list[Site]:
        (x0, x1), (y0, y1) = map(sorted, zip(it.corner, it.core, strict=True))
        width, height = self.layout.target.grid
        if x1 >= width or y1 >= height:
            message = f"names the core {x1, y1}, outside the grid; give kernels logical coordinates"
            raise Misstep("target_limit", message)
        cores = [(x, y) for y in range(y0, y1 + 1) for x in range(x0, x1 + 1)]
        return [at for at in cores if at != self.core or it.loopback or not it.multicast] or cores

    def _between_cores(self, name: str, it: Transfer) -> Entry:
        near, cores = self._bytes(self.core, it.near, it.amount), self._receivers(it)
        far = self._bytes(cores[0], it.address, it.amount)
        if len({self._region(core, it.address, it.amount) for core in cores}) > 1:
            message = "multicasts to an address that lies in different buffers on its receivers"
            raise Misstep("multicast_unreserved", message)
        if name == "read":
            return {"op": "fetch", "from": far, "into": near, **it.route()}
        return {
            "op": "multicast" if it.multicast else "send",
            "from": near,
            "into": far,
            **it.route(),
        }

    def _semaphore(self, address: int) -> str:
        if address in self.names.semaphores:
            return self.names.semaphores[address]
        index, rest = divmod(address - _parts.SEMAPHORES, _parts.SEMAPHORE_BYTES)
        if rest == 0 and 0 <= index < self.layout.target.semaphores:
            raise Misstep("remote_buffer", f"uses the semaphore {index}, which the launch lacks")
        message = f"takes the address {address:#x} for a semaphore, and it is in no buffer"
        raise Misstep("tile_out_of_range", message)

    def _require_copy(self, core: Site, address: int) -> None:
        """A core that sets a semaphore itself is taken to have it."""
        if address >= self.layout.target.firmware:
            self._region(core, address, 4)
            return
        semaphore = self.layout.semaphores[(address - _parts.SEMAPHORES) // _parts.SEMAPHORE_BYTES]
        if core not in semaphore.cores and (core, address) not in self.shared.initialised:
            message = f'uses "{semaphore.name}" on the core {core}, which does not have it'
            raise Misstep("remote_buffer", message)

    def _require_value(self, address: int) -> None:
        """Nothing but the host or the core itself gives a word its first value."""
        self._require_copy(self.core, address)
        region = self.layout.region_at(self.core, address)
        is_set = (self.core, address) in self.shared.initialised
        if region and not (region.tensor or region.is_counted or is_set):
            self.doubt("a word that nothing has set as a semaphore, which is taken to be 0")

    def _semaphore_step(self, name: str, address: int, value: int) -> Entry:
        entry = {"semaphore": self._semaphore(address), "value": value}
        self._require_value(address)
        if self.computes:
            self.doubt("a semaphore in a compute kernel, taken as one step of all its threads")
        return {"op": "sem_assume" if name == "sem_load" else name, **entry}

    def _signal(self, name: str, it: Transfer) -> Entry:
        cores, target = self._receivers(it), self._semaphore(it.address)
        for core in cores:
            self._require_copy(core, it.address)
        fields: dict[str, Any] = {"semaphore": target, "value": it.amount}
        if name == "sem_inc":  # which wraps, so a large one subtracts
            name = "sem_inc_multicast" if it.multicast else name
            fields = {"semaphore": target, "by": (it.amount + 2**31) % 2**32 - 2**31}
        elif name == "sem_send":
            name = "sem_multicast" if it.multicast else name
            fields = {"semaphore": self._semaphore(it.near), "into": target}
        return {"op": name, **fields, **it.route()}


def is_signal(name: str, it: Transfer, semaphores: Collection[int]) -> bool:
    """Whether it is a plain write that sets one semaphore."""
    return name == "write" and it.amount <= _parts.SEMAPHORE_BYTES and it.address in semaphores
