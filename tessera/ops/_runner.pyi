from collections.abc import Sequence
from typing import Any

from tessera._arrays import Array
from tessera.ops._describe import Port

class Runner:
    def __init__(
        self,
        function: int,
        shape_function: int,
        session: int,
        owners: object,
        inputs: int,
        ports: Sequence[Port],
        addresses: Sequence[int],
    ) -> None: ...
    def run(self, arrays: tuple[Any, ...]) -> list[Array] | None: ...
