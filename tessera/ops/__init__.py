"""Graphs in tessera-ops/1: building, loading and running them; learned decoders; exact tables."""

import importlib
from typing import TYPE_CHECKING, Any

from tessera.ops._describe import Certificate, Node, Port
from tessera.ops._inputs import conform
from tessera.ops._model import Model, kernel_sets
from tessera.ops._opset import FOLDS, OPERATORS, OPSET, PROFILES, ROUNDINGS
from tessera.ops._session import Session

__all__ = [
    "FOLDS",
    "OPERATORS",
    "OPSET",
    "PROFILES",
    "ROUNDINGS",
    "Certificate",
    "Decoder",
    "Graph",
    "Model",
    "Node",
    "Operand",
    "Port",
    "Quantized",
    "Session",
    "Tensor",
    "axis_of",
    "conform",
    "kernel_sets",
    "quantize",
    "tables",
]

_LATE = {
    "Decoder": "_decoder",
    "Graph": "_graph",
    "Operand": "_draft",
    "axis_of": "_shapes",
    "Tensor": "_nodes",
    "Quantized": "_quantize",
    "quantize": "_quantize",
    "tables": "tables",
}

if TYPE_CHECKING:
    from tessera.ops import tables
    from tessera.ops._decoder import Decoder
    from tessera.ops._draft import Operand
    from tessera.ops._graph import Graph
    from tessera.ops._nodes import Tensor
    from tessera.ops._quantize import Quantized, quantize
    from tessera.ops._shapes import axis_of
else:

    def __getattr__(name: str) -> Any:
        """Imports a name when it is first used, which keeps `import tessera` quick."""
        if name not in _LATE:
            raise AttributeError(f"module 'tessera.ops' has no attribute {name!r}")
        module = importlib.import_module(f"tessera.ops.{_LATE[name]}")
        return module if name == _LATE[name] else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE})
