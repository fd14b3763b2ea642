from collections.abc import Sequence
from typing import Any

from tessera.ops._describe import Port
from tessera.ops._opset import Array

class Runner:
    def __init__(
        self,
        function: int,
        session: int,
        owners: object,
        inputs: int,
        ports: Sequence[Port],
        addresses: Sequence[int],
    ) -> None: ...
    def run(self, arrays: tuple[Any, ...]) -> list[Array] | None: ...
