"""How the builder keeps constants: one copy of each, which a model can read where it lies."""

from collections.abc import Callable
from typing import Any

from tessera._arrays import Array, aligned_bytes
from tessera._container import Piece
from tessera.ops._nodes import Tensor

_LARGE_BYTES = 1 << 16
_SAMPLES = 1021


def stored_form(array: Array) -> Piece:
    """A copy of the elements, little-endian, that nothing can change."""
    dtype = array.dtype.newbyteorder("<")
    if array.nbytes < _LARGE_BYTES:
        return array.astype(dtype, copy=False).tobytes()
    return aligned_bytes(array, dtype)


class SharedConstants:
    """Finds equal constants. A large one is hashed only if a sample of it matches another's."""

    def __init__(self) -> None:
        self._known: dict[tuple[Any, ...], Tensor] = {}
        self._hashed: set[tuple[Any, ...]] = set()

    def find(self, kind: tuple[Any, ...], stored: Piece, add: Callable[[], Tensor]) -> Tensor:
        """The constant of this type and shape with these bytes, which `add` makes if it is new."""
        if len(stored) < _LARGE_BYTES:
            key = (*kind, stored)
        elif (key := (*kind, bytes(stored[:: len(stored) // _SAMPLES]))) in self._known:
            key = self._by_hash(key, stored)
        if key not in self._known:
            self._known[key] = add()
        return self._known[key]

    def _by_hash(self, sampled: tuple[Any, ...], stored: Piece) -> tuple[Any, ...]:
        from hashlib import sha256

        if sampled not in self._hashed:
            first = self._known[sampled]
            assert first.stored is not None
            self._known[*sampled, sha256(first.stored).digest()] = first
            self._hashed.add(sampled)
        return (*sampled, sha256(stored).digest())
