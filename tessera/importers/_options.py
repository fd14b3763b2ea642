"""What a caller can ask of an importer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ImportOptions:
    outputs: tuple[str, ...] | None = None  # source tensors at which to cut the model
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by input name
    rounding: str | None = None  # None: what the format defines
    folder: Path | None = None  # where the model's external data is; None for a model in memory
    scales: str | None = None  # for TFLite: the type in which its kernels combine scales
    inputs: tuple[str, ...] | None = None  # source tensors at which the model is to start
