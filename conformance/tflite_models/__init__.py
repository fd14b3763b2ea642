"""Generated TFLite models: a family for each builtin and type, with its options drawn by seed."""

from conformance.tflite_models import elementwise, layers, movement  # noqa: F401 - fill FAMILIES
from conformance.tflite_models.draw import FAMILIES, Case, Family

__all__ = ["FAMILIES", "Case", "Family"]
