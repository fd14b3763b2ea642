"""What a caller can ask of an importer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

Shapes = Mapping[str, tuple[int | range, ...]]  # by input name. A range leaves an axis open


@dataclass(frozen=True)
class ImportOptions:
    outputs: tuple[str, ...] | None = None  # source tensors at which to cut the model
    shapes: Shapes = field(default_factory=dict)
    rounding: str | None = None  # None: what the format defines
    folder: Path | None = None  # where the model's external data is; None for a model in memory
    scales: str | None = None  # for TFLite: the type in which its kernels combine scales
    inputs: tuple[str, ...] | None = None  # source tensors at which the model is to start
