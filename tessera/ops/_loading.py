"""The engine's two loaders: of a sealed file, and of a graph that is yet to be sealed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tessera._container import Sealed
from tessera._native import Refusal, c_string, call, ffi, lib, options
from tessera._threads import interruptibly

# A load within both ends too soon for Ctrl-C to matter, and is spared the cost of a thread.
_BRIEF_BYTES, _BRIEF_BUDGET = 1 << 18, 1 << 24


def _lent(data: Any) -> Any:
    """A pointer that keeps `data` alive.

    CPython crashes if it collects a memoryview that is still lent out, as it may in a cycle. It
    does not look inside an array, so one stands between.
    """
    return ffi.from_buffer(np.frombuffer(data, np.uint8))


def _load(loader: Callable[..., None], borrowed: object, size: int, **fields: Any) -> Any:
    """A model's handle, which keeps `borrowed` alive."""
    created, cancel = ffi.new("tsr_model **"), ffi.new("int32_t *")
    settings = options("tsr_model_options", borrow=1, cancel=cancel, **fields)

    def load() -> Any:
        loader(settings, created)
        return ffi.gc(created[0], lambda it, _=borrowed: lib.tsr_model_free(it))

    if size <= _BRIEF_BYTES:
        settings.budget = _BRIEF_BUDGET
        try:
            return load()
        except Refusal as refusal:
            if refusal.code != "budget_exhausted":
                raise
        settings.budget = 0
    return interruptibly(load, cancel)


def load_file(file: Sealed, threads: int, kernels: str, digest: str | None) -> Any:
    (whole,) = file.pieces
    data = _lent(whole)
    return _load(
        lambda *rest: call(lib.tsr_model_load, data, len(data), *rest),
        data,
        len(data),
        kernels=c_string(kernels, "kernels"),
        digest=c_string(digest, "digest"),
        threads=threads,
        mapped=file.is_mapped,
    )


def load_draft(
    graph: bytes, names: bytes, constants: Sequence[Any], threads: int, kernels: str
) -> Any:
    """constants: buffers in node order and the host's byte order, which nothing changes."""
    texts = [ffi.from_buffer(graph), ffi.from_buffer(names)]
    buffers = [_lent(constant) for constant in constants]
    sizes = [len(buffer) for buffer in buffers]
    lists = {
        "constants": ffi.new("void *[]", buffers),
        "constant_bytes": ffi.new("size_t[]", sizes),
    }
    draft = options(
        "tsr_draft",
        graph=texts[0],
        graph_bytes=len(graph),
        names=texts[1],
        names_bytes=len(names),
        constant_count=len(buffers),
        **lists,
    )
    return _load(
        lambda *rest: call(lib.tsr_model_load_draft, draft, *rest),
        buffers,
        len(graph) + sum(sizes),
        kernels=c_string(kernels, "kernels"),
        threads=threads,
    )
