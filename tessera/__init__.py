"""Tessera: a tensor runtime with one answer."""

import importlib
from typing import TYPE_CHECKING, Any

from tessera import _native, ops
from tessera._float_mode import in_default_float_mode
from tessera._load import load
from tessera._native import Refusal, get_include, get_library, get_source
from tessera._quantize import quantize
from tessera.ops import Model, kernel_sets

if TYPE_CHECKING:
    from tessera import choreo, codecs, pipeline, registry, schedule, strided, text
    from tessera._report import Finding, Report

__version__ = _native.text(_native.lib.tsr_version())
__all__ = [
    "Finding",
    "Model",
    "Refusal",
    "Report",
    "choreo",
    "codecs",
    "get_include",
    "get_library",
    "get_source",
    "kernel_sets",
    "load",
    "ops",
    "pipeline",
    "quantize",
    "registry",
    "schedule",
    "strided",
    "text",
]


@in_default_float_mode
def __getattr__(name: str) -> Any:
    """Imports the rest when it is first used, which keeps `import tessera` quick."""
    if name in ("Finding", "Report"):
        return getattr(importlib.import_module("tessera._report"), name)
    if name not in __all__:
        raise AttributeError(f"module 'tessera' has no attribute {name!r}")
    return importlib.import_module(f"tessera.{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
