"""Programs that Tessera writes: a placed matmul, and placed graphs. See docs/lowerings.md."""

from tessera.choreo.lowerings._lower import lower
from tessera.choreo.lowerings._matmul import matmul

__all__ = ["lower", "matmul"]
