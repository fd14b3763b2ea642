"""Choreographies: placed, scheduled programs for a grid of tile cores. See docs/choreography.md."""

from typing import TYPE_CHECKING, Any

from tessera.choreo import expr
from tessera.choreo._arrays import Array, little_endian, numpy_dtype
from tessera.choreo._builder import Engine
from tessera.choreo._operands import Buffer, Site, Tensor, Tiles, rectangle
from tessera.choreo._program import Program, load
from tessera.choreo._results import SCHEDULERS, Fault, Run, Trace

if TYPE_CHECKING:
    from tessera.choreo.metal import Launch

__all__ = [
    "SCHEDULERS",
    "Array",
    "Buffer",
    "Engine",
    "Fault",
    "Launch",
    "Program",
    "Run",
    "Site",
    "Tensor",
    "Tiles",
    "Trace",
    "expr",
    "little_endian",
    "load",
    "lower",
    "matmul",
    "numpy_dtype",
    "rectangle",
]


def __getattr__(name: str) -> Any:
    homes = {"lower": "lowerings", "matmul": "lowerings", "Launch": "metal"}
    if name not in homes:
        raise AttributeError(f"module 'tessera.choreo' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"tessera.choreo.{homes[name]}"), name)
