"""Tessera: a tensor runtime with one answer."""

import importlib
from typing import Any

from tessera import _native, ops
from tessera._load import load
from tessera._native import Refusal, get_include, get_library
from tessera.ops import Model, kernel_sets

__version__ = _native.text(_native.lib.tsr_version())
__all__ = ["Model", "Refusal", "get_include", "get_library", "kernel_sets", "load", "ops"]

_LATE = ("choreo", "pipeline", "registry", "schedule", "strided")


def __getattr__(name: str) -> Any:
    """Imports a subpackage when it is first used, which keeps `import tessera` quick."""
    if name not in _LATE:
        raise AttributeError(f"module 'tessera' has no attribute {name!r}")
    return importlib.import_module(f"tessera.{name}")
