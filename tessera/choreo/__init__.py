"""Choreographies: placed, scheduled programs for a grid of tile cores. See docs/choreography.md."""

from typing import Any

from tessera.choreo import expr
from tessera.choreo._engine import Engine
from tessera.choreo._operands import Buffer, Tensor, Tiles, rectangle
from tessera.choreo._program import Program, load
from tessera.choreo._results import SCHEDULERS, Fault, Run

__all__ = [
    "SCHEDULERS",
    "Buffer",
    "Engine",
    "Fault",
    "Program",
    "Run",
    "Tensor",
    "Tiles",
    "expr",
    "load",
    "lower",
    "matmul",
    "rectangle",
]


def __getattr__(name: str) -> Any:
    if name not in ("lower", "matmul"):
        raise AttributeError(f"module 'tessera.choreo' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("tessera.choreo.lowerings"), name)
