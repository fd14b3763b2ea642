"""What comes before a node's rule when shapes are open.

Two kinds of value exist only between nodes: `Symbolic` sizes, and a `Spread` constant. A node that
can keep them so does. Any other gets tensors that each run computes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import symbolic
from tessera._layers.movement import expanded, reshaped
from tessera._layers.sizes import Undecided
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import RANGES, Shape, is_constant, result_shape
from tessera.importers.onnx._casts import cast_type
from tessera.importers.onnx._elementwise import ELEMENTWISE
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE
from tessera.importers.onnx._rules import RULES, OnnxCall
from tessera.importers.onnx._spread import Spread
from tessera.ops import Graph

# The inputs that these rules read as sizes, which may be open.
SIZE_INPUTS = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Split", "Pad"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "Shape", "Size"), (0,)),
    "Slice": (1, 2),
    "Range": (0, 1),
    "Resize": (3,),
}
# The inputs whose elements these rules only rearrange. None stands for all.
_DATA_INPUTS = {
    **dict.fromkeys(("Identity", "Gather", "GatherElements", "GatherND", "Slice", "Split"), (0,)),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "Reshape", "Flatten", "Transpose"), (0,)),
    **dict.fromkeys(("Expand", "Tile"), (0,)),
    "Concat": None,
    "Where": (1, 2),
    "ScatterND": (0, 2),
}
_FUNCTIONS = {
    **{kind: kind.lower() for kind in ("Add", "Sub", "Mul", "Mod", "Min", "Max", "Neg", "Abs")},
    **{kind: kind.lower() for kind in ("Floor", "Ceil", "Equal", "Less", "Greater", "Div")},
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
}
_FOLDS = {"ReduceProd": "mul", "ReduceSum": "add", "ReduceMin": "min", "ReduceMax": "max"}


def _rearranged(op: OnnxCall) -> Any:
    data = _DATA_INPUTS[op.node.kind] or range(len(op.given))
    others = (value for index, value in enumerate(op.given) if index not in data)
    if any(isinstance(value, Symbolic) for value in others):
        return None

    def move(*places: Any) -> Any:
        given = dict(enumerate(op.given)) | dict(zip(data, places, strict=True))
        return RULES[op.node.kind].lower(replace(op, given=list(given.values())))

    return symbolic.rearranged([op.value(index) for index in data], move)


def _applied(op: OnnxCall) -> Any:
    name, (result, *others) = _FUNCTIONS[op.node.kind], op.values
    op.attr("fmod")  # only remainders that are not negative have a formula, and there both agree
    name = "trunc_div" if name == "div" and op.dtype(0) in RANGES else name
    if not others and name not in ("min", "max"):
        return symbolic.apply(name, result)
    for other in others:
        result = symbolic.apply(name, result, other)
    return result


def _folded(op: OnnxCall) -> Any:
    x = op.value()
    if len(x.shape) != 1 or op.numbers("axes", 1) not in (None, [0], [-1]):
        return None
    if op.attr("noop_with_empty_axes"):
        return None
    result = symbolic.folded(_FOLDS[op.node.kind], x)
    shape = [1] if op.attr("keepdims", 1) else []
    return symbolic.rearranged([result], lambda places: reshaped(op.g, places, shape))


def as_formulas(op: OnnxCall) -> Any:
    """A node's results if it computes on sizes, and they have formulas. Otherwise None."""
    kind, given = op.node.kind, [value for value in op.given if value is not None]
    if not any(isinstance(it, Symbolic) for it in given) or not all(map(symbolic.is_small, given)):
        return None
    try:
        if kind in _DATA_INPUTS:
            return _rearranged(op)
        if kind in _FUNCTIONS and op.opset >= 7:
            return _applied(op)
        if kind in _FOLDS and isinstance(op.given[0], Symbolic):
            return _folded(op)
        if kind in ("Cast", "CastLike"):
            x, *_ = op.values
            return symbolic.cast(x, cast_type(op)) if isinstance(x, Symbolic) else None
    except Undecided:
        pass
    return None


def is_elementwise(op: OnnxCall) -> bool:
    """Whether its result has the shape that its inputs broadcast to, element for element."""
    if op.node.kind in (*QUANTIZE, *DEQUANTIZE, "Clip"):
        return all(
            it is None or (is_constant(it) and not np.any(np.array(it.shape) - 1))
            for it in op.given[1:]
        )
    others = ("Cast", "Identity", "IsNaN", "IsInf", "Relu", "LeakyRelu", "Sum", "Mean")
    return op.opset >= 7 and (op.node.kind in ELEMENTWISE or op.node.kind in others)


def shape_of_elementwise(op: OnnxCall) -> Shape:
    has_one_operand = op.node.kind in (*QUANTIZE, *DEQUANTIZE, "Clip")
    return result_shape(
        *(it.shape for it in (op.given[:1] if has_one_operand else op.given) if it is not None)
    )


def computed(g: Graph, value: Any) -> Any:
    """An ordinary value."""
    if isinstance(value, Symbolic):
        return value.computed(g)
    return expanded(g, value.constant, value.shape) if isinstance(value, Spread) else value


def for_its_rule(op: OnnxCall) -> tuple[OnnxCall, Shape | None]:
    """The call with values that its rule takes, and any shape to broadcast its result to."""
    if not any(isinstance(value, Symbolic | Spread) for value in op.given):
        return op, None
    kind, keeps_constants = op.node.kind, is_elementwise(op)

    def taken(index: int, value: Any) -> Any:
        if index in SIZE_INPUTS.get(kind, ()):
            return value
        is_kept = keeps_constants and isinstance(value, Spread)
        return value.constant if is_kept else computed(op.g, value)

    shape = shape_of_elementwise(op) if keeps_constants else None
    return replace(op, given=[taken(*both) for both in enumerate(op.given)]), shape


def sizes_in(op: OnnxCall) -> list[int]:
    """Those of its inputs' shapes, and those that its inputs hold."""
    held = symbolic.sizes_in(op.given)
    return [*(size for value in op.given for size in getattr(value, "shape", ())), *held]
