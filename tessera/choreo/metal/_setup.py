"""The file that tells the recorder what a launch has, and the tensors that come back from it.

recorder/setup.h reads it: 32-bit words, in lists that each begin with their length.
"""

import struct
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tessera.choreo._arrays import Array
from tessera.choreo._operands import Site
from tessera.choreo.metal import _parts
from tessera.choreo.metal._parts import Layout, Tensor

UNKNOWN, OPAQUE, GIVEN, KNOWN = range(4)  # where a byte's value came from


@dataclass(frozen=True)
class Trial:
    """What differs between the recordings of one launch."""

    data: Mapping[str, bytes]  # of the tensors that have values
    flags: Collection[int] = ()  # the addresses of words in buffers that serve as semaphores
    filling: int = 0  # which values all unknown bytes have; 0 gives zeros
    wanted: Collection[str] = ()  # the tensors to bring back


def _words(*values: int) -> bytes:
    return struct.pack(f"{len(values)}I", *values)


def _list(items: Collection[bytes]) -> bytes:
    return _words(len(items)) + b"".join(items)


def _holders(layout: Layout, tensor: Tensor) -> list[Site]:
    return list(tensor.cores) or [(bank, _parts.BANK_ROW) for bank in range(layout.banks)]


def _known(core: Site, address: int, data: bytes, origin: int = KNOWN) -> bytes:
    return _words(*core, address, len(data), origin) + data


def _shares(layout: Layout, tensor: Tensor, data: bytes) -> Array:
    """By holder. A bank has every so many pages, and a core a run of them."""
    count = len(_holders(layout, tensor))
    pages = np.zeros((count * tensor.share(count) // tensor.stride, tensor.stride), np.uint8)
    pages[: tensor.pages, : tensor.page_bytes] = np.frombuffer(data, np.uint8).reshape(
        tensor.pages, -1
    )
    if tensor.cores:
        return pages.reshape(count, -1)
    return pages.reshape(-1, count, tensor.stride).swapaxes(0, 1).reshape(count, -1)


def _buffer_spans(layout: Layout, trial: Trial) -> Iterator[bytes]:
    for core, regions in layout.regions.items():
        yield from (_words(*core, it.address, it.size, UNKNOWN) for it in regions)
    for tensor in layout.tensors.values():
        holders = _holders(layout, tensor)
        if tensor.name in trial.data:
            shares = zip(holders, _shares(layout, tensor, trial.data[tensor.name]), strict=True)
            yield from (_known(at, tensor.address, it.tobytes(), GIVEN) for at, it in shares)
        else:
            size = tensor.share(len(holders))
            yield from (_words(*at, tensor.address, size, UNKNOWN) for at in holders)
    for core in layout.regions:
        yield from (_known(core, it, bytes(4)) for it in trial.flags if layout.region_at(core, it))


def _firmware_spans(layout: Layout, cores: Collection[Site]) -> Iterator[bytes]:
    semaphores = b"".join(_words(it.initial, 0, 0, 0) for it in layout.semaphores)
    for core in cores:
        yield _known(core, _parts.SEMAPHORES, semaphores)
        yield _known(core, _parts.ZEROS, bytes(_parts.ZERO_BYTES))
    for kernel in layout.kernels:
        slot = 2 * _parts.PROCESSORS.index(kernel.build.processor)
        own = _parts.ARGUMENTS + slot * _parts.ARGUMENT_BYTES
        for core, arguments in kernel.runtime_args.items():
            yield from (_known(core, own + 4 * at, _words(it)) for at, it in arguments.items())
            yield _known(core, own + _parts.ARGUMENT_BYTES, _words(*kernel.common_args))


def _rings(layout: Layout) -> bytes:
    local = [
        _words(*core, index, it.region.address, it.pages, it.page_bytes)
        for core, rings in layout.rings.items()
        for index, it in rings.items()
    ]
    remote = []
    for (core, index), it in layout.remote.items():
        members = [*it.members, *[(0, 0)] * (1 + _parts.MAX_RECEIVERS - len(it.members))]
        xs, ys = zip(*members, strict=True)
        shape = it.region.address, it.size, it.page_bytes, len(it.members) - 1
        remote.append(_words(*core, index, *shape, *xs, *ys))
    return _list(local) + _list(remote)


def _wanted(layout: Layout, trial: Trial) -> Iterator[bytes]:
    for tensor in (layout.tensors[name] for name in trial.wanted):
        holders = _holders(layout, tensor)
        yield from (_words(*at, tensor.address, tensor.share(len(holders))) for at in holders)


def setup(layout: Layout, trial: Trial, most_events: int, seconds: float, memory: int) -> bytes:
    cores = {*layout.regions, *(core for _, core in layout.running)}
    cores.update(*(it.cores for it in layout.semaphores))
    memories = [_words(*core, _parts.MEMORY_END) for core in cores]
    memories += [_words(bank, _parts.BANK_ROW, layout.banks_end) for bank in range(layout.banks)]
    end = _parts.SEMAPHORES + layout.target.semaphores * _parts.SEMAPHORE_BYTES
    semaphores = sorted({*range(_parts.SEMAPHORES, end, _parts.SEMAPHORE_BYTES), *trial.flags})
    processors = [_parts.PROCESSORS.index(it.build.processor) for it in layout.kernels]
    return b"".join(
        (
            _words(trial.filling, most_events, round(1000 * seconds), memory >> 20),
            _list(memories),
            _list([*_buffer_spans(layout, trial), *_firmware_spans(layout, cores)]),
            _words(len(semaphores), *semaphores),
            _list([_words(it.address, it.stride) for it in layout.tensors.values()]),
            _rings(layout),
            _list([_words(*core, processors[number], number) for number, core in layout.running]),
            _list(list(_wanted(layout, trial))),
        )
    )


def results(layout: Layout, trial: Trial, data: bytes) -> dict[str, tuple[Array, Array]]:
    """The bytes of each tensor that was wanted, and their origins, as [pages, page_bytes]."""
    found, at = {}, 0
    for tensor in (layout.tensors[name] for name in trial.wanted):
        count = len(_holders(layout, tensor))
        size = 2 * count * tensor.share(count)
        both = np.frombuffer(data, np.uint8, size, at).reshape(count, 2, -1, tensor.stride)
        ordered = both.transpose((1, 0, 2, 3) if tensor.cores else (1, 2, 0, 3))
        pages = ordered.reshape(2, -1, tensor.stride)[:, : tensor.pages, : tensor.page_bytes]
        found[tensor.name], at = (pages[0].copy(), pages[1]), at + size
    return found
