from collections.abc import Mapping

from tessera._arrays import Array
from tessera.strided._factors import Update

_Tuning = Mapping[str, object]

def owner_of(array: Array) -> Array: ...
def last_run() -> tuple[int, int, int, int, bool, bool]: ...
def move(
    dst: Array, src: Array, update: Update | None, threads: int | None, tuning: _Tuning
) -> None: ...
def concatenate(
    dst: Array, sources: list[Array], axis: int, threads: int | None, tuning: _Tuning
) -> None: ...
def scatter_add(
    dst: Array,
    src: Array,
    axis: int,
    indices: Array,
    dtype: int,
    threads: int | None,
    tuning: _Tuning,
) -> None: ...

class Prepared:
    def __init__(
        self, dst: Array, src: Array, update: Update | None, threads: int | None, tuning: _Tuning
    ) -> None: ...
    @property
    def handle(self) -> int: ...
    def run(self, dst: object, src: object) -> None: ...
