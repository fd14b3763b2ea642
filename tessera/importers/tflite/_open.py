"""What comes before an operator's rule when shapes are open.

Sizes that a model computes stay formulas for as long as they have any. An operator that takes
them as data gets tensors that each run computes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported, symbolic
from tessera._layers.sizes import Undecided, is_open
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import Ints
from tessera.importers.tflite._islands import FloatSteps, Island, whole_numbers
from tessera.importers.tflite._rules import RULES, TfliteCall, TfliteRule
from tessera.ops import Graph

Fold = Callable[[TfliteCall, TfliteRule], list[Any]]  # the results of constant operands

# The operands that these rules read as sizes, which may be open.
_SIZE_OPERANDS = {
    **dict.fromkeys(("RESHAPE", "BROADCAST_TO", "TILE"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    **dict.fromkeys(("FILL", "TRANSPOSE_CONV"), (0,)),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), (1, 2)),
    **dict.fromkeys(("RANGE", "BROADCAST_ARGS"), (0, 1)),
}
_PASSING = ("WHILE", "STABLEHLO_COMPOSITE")  # their operands only reach other operators
_FUNCTIONS = {
    **{kind: kind.lower() for kind in ("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "NEG", "ABS")},
    **{kind: kind.lower() for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "FLOOR")},
    **{kind: kind.lower() for kind in ("GREATER", "GREATER_EQUAL", "CEIL")},
    "FLOOR_MOD": "mod",
    "MINIMUM": "min",
    "MAXIMUM": "max",
}
_FOLDS = {"REDUCE_PROD": "mul", "SUM": "add", "REDUCE_MIN": "min", "REDUCE_MAX": "max"}


def _shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, Island | FloatSteps):
        value = value.index if isinstance(value, Island) else value.steps
    return tuple(getattr(value, "shape", ()))


def _rearranged(op: TfliteCall, fold: Fold) -> list[Any] | None:
    rule = RULES[op.kind]
    data = [rule.data] if rule.moves else range(rule.data, len(op.values))
    if any(isinstance(value, Symbolic) for at, value in enumerate(op.values) if at not in data):
        return None

    def move(*places: Any) -> list[Any]:
        values = dict(enumerate(op.values)) | dict(zip(data, places, strict=True))
        return fold(replace(op, values=list(values.values())), rule)

    return symbolic.rearranged([op.values[at] for at in data], move) or None


def _formulas(op: TfliteCall, fold: Fold) -> list[Any] | None:
    kind, x = op.kind, op.values[0]
    if kind in ("PACK", "CONCATENATION", "SELECT_V2") or (kind in RULES and RULES[kind].moves):
        return _rearranged(op, fold) if op.out.dtype in ("int32", "int64") else None
    if kind in _FUNCTIONS:
        is_whole = kind == "DIV" and op.out.dtype != "float32"
        return [symbolic.apply("trunc_div" if is_whole else _FUNCTIONS[kind], *op.values)]
    if kind == "CAST":
        return [symbolic.cast(x, op.out.dtype)]
    if kind in _FOLDS and len(x.shape) == 1 and isinstance(x, Symbolic) and op.ints(1, "axis"):
        shape = [1] if op.option("KeepDims") else []
        result = symbolic.folded(_FOLDS[kind], x)
        return [symbolic.rearranged([result], lambda places: places.reshape(shape))]
    return None


def as_formulas(op: TfliteCall, fold: Fold) -> list[Any] | None:
    """An operator's results if it computes on sizes, and they have formulas. Otherwise None."""
    if op.kind == "SHAPE" and op.has(0) and is_open(*(shape := _shape_of(op.values[0]))):
        return [symbolic.listed(shape, op.out.dtype)]
    values = [value for value in op.values if value is not None]
    if not any(isinstance(it, Symbolic) for it in values) or not all(
        map(symbolic.is_small, values)
    ):
        return None
    slots = [slot for slot in (*op.operator.inputs, *op.operator.outputs) if slot]
    if op.option("FusedActivationFunction") or any(slot.quantized for slot in slots):
        return None
    try:
        return _formulas(op, fold)
    except Undecided:
        return None


def computed(g: Graph, value: Any) -> Any:
    """An ordinary value."""
    if not isinstance(value, Symbolic):
        return value
    if isinstance(result := value.computed(g), Ints):
        return result.tensor
    (term,) = result.terms
    if term.scale != 1 or np.ptp(term.ints.span) >> 20:
        raise Unsupported("it computes in float32, on open sizes")
    return whole_numbers(term.ints.tensor, *term.ints.span)


def for_its_rule(op: TfliteCall) -> None:
    """Gives the call operands that its rule takes."""
    if op.kind not in _PASSING:
        kept = _SIZE_OPERANDS.get(op.kind, ())
        op.values[:] = [it if at in kept else computed(op.g, it) for at, it in enumerate(op.values)]


def sizes_in(values: list[Any]) -> list[int]:
    """Those of operands' shapes, and those that the operands hold."""
    return [*(size for value in values for size in _shape_of(value)), *symbolic.sizes_in(values)]
