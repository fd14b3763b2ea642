"""Generated ONNX models, and ONNX Runtime as their judge."""

from collections.abc import Callable

from conformance._dice import Dice
from conformance.onnx_models import integers, networks, operators, recipes
from conformance.onnx_models.writer import Net

FAMILIES: dict[str, Callable[[Dice], Net]] = (
    operators.FAMILIES | networks.FAMILIES | integers.FAMILIES | recipes.FAMILIES
)
