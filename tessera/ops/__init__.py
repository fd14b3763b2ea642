"""Integer graphs: building, loading and running them; exact tables."""

import importlib
from typing import TYPE_CHECKING, Any

from tessera.ops._describe import Certificate, Node, Port
from tessera.ops._inputs import conform
from tessera.ops._model import Model, kernel_sets
from tessera.ops._operators import FOLDS, RESIZE_MODES, ROUNDINGS
from tessera.ops._opset import OPERATOR_SETS, OPSET, PROFILES
from tessera.ops._packing import pack_weights
from tessera.ops._session import Session
from tessera.ops._sizes import Extent, Size, same_size

__all__ = [
    "FOLDS",
    "OPERATOR_SETS",
    "OPSET",
    "PROFILES",
    "RESIZE_MODES",
    "ROUNDINGS",
    "Certificate",
    "Decoder",
    "Extent",
    "Graph",
    "Model",
    "Node",
    "Operand",
    "PoorQuality",
    "Port",
    "Quality",
    "Quantized",
    "Session",
    "Size",
    "Tensor",
    "axis_of",
    "conform",
    "kernel_sets",
    "pack_weights",
    "quantize",
    "same_padding",
    "same_size",
    "tables",
]

# The module that holds each name that is imported late, or that is the name itself.
_LATE = {
    "Graph": "tessera.ops._graph",
    "Operand": "tessera.ops._draft",
    "PoorQuality": "tessera._quality",
    "Quality": "tessera._quality",
    "Tensor": "tessera.ops._nodes",
    "axis_of": "tessera.ops._shapes",
    "same_padding": "tessera.ops._shapes",
    "tables": "tessera.ops.tables",
    # These belong to tessera.codecs, and programs also import them from here.
    "Decoder": "tessera.codecs",
    "Quantized": "tessera.codecs",
    "quantize": "tessera.codecs",
    "sets": "tessera.ops.sets",
}

if TYPE_CHECKING:
    from tessera._quality import PoorQuality, Quality
    from tessera.codecs import Decoder, Quantized, quantize
    from tessera.ops import tables
    from tessera.ops._draft import Operand
    from tessera.ops._graph import Graph
    from tessera.ops._nodes import Tensor
    from tessera.ops._shapes import axis_of, same_padding
else:

    def __getattr__(name: str) -> Any:
        """Imports a name when it is first used, which keeps `import tessera` quick."""
        if name not in _LATE:
            raise AttributeError(f"module 'tessera.ops' has no attribute {name!r}")
        module = importlib.import_module(_LATE[name])
        return module if _LATE[name] == f"{__name__}.{name}" else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE})
