"""Generated TFLite models: a family for each builtin and type, with its options drawn by seed.

Importing a module of families enters them in FAMILIES.
"""

from conformance.tflite_models import (  # noqa: F401
    elementwise,
    layers,
    movement,
    networks,
    recurrent,
    variants,
)
from conformance.tflite_models.draw import FAMILIES, Family, Sample

__all__ = ["FAMILIES", "Family", "Sample"]
