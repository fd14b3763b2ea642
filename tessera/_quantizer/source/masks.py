"""The masks of attention, and the conditions that they are made from."""

import math
from dataclasses import dataclass

import numpy as np

from tessera._quantizer.source.building import BOOL, either_way
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.sizes import Shape
from tessera.importers.onnx.extension import OnnxNode

_DEEP = -1e4  # a score this low has no weight
_SWALLOWS = -1e8  # in float32, the sum of a score and a number this low says nothing of the score
Condition = tuple[str, bool]  # a tensor, and whether it is true or false where the condition holds


@dataclass(frozen=True)
class Mask:
    """What is added to the scores: `tensor` times `factor`, or `factor` where `only` holds."""

    tensor: str
    factor: float
    shape: Shape | None  # of the scores where it meets them
    only: bool | None = None


def condition_of(draft: Draft, name: str, holds: bool = True) -> Condition:
    """Of a tensor of 0 and 1, traced to the one that it is cast, stretched or negated from."""
    while node := draft.maker(name, "Not", "Cast", "Expand", "Sub"):
        if node.kind == "Sub" and draft.scalar(node.inputs[0]) != 1:
            break
        if node.kind == "Cast" and draft.facts(node.inputs[0]).dtype != "bool":
            break
        holds = holds != (node.kind in ("Not", "Sub"))
        name = node.inputs[node.kind == "Sub"]
    return name, holds


def uniform_value(draft: Draft, name: str) -> float | None:
    """The one value of a tensor's elements."""
    if node := draft.maker(name, "Expand"):
        return uniform_value(draft, node.inputs[0])
    if node := draft.maker(name, "ConstantOfShape"):
        return float(node.attributes["value"].array.item()) if node.attributes else 0.0
    array = draft.constants.get(name)
    is_uniform = array is not None and array.size and array.min() == array.max()
    return float(draft.array(name).flat[0]) if is_uniform else None


def is_deep(value: float | None) -> bool:
    return value is not None and value <= _DEEP


def factor_of(draft: Draft, node: OnnxNode | None) -> tuple[str, float] | None:
    """The tensor that a node multiplies or divides by one number, and the factor."""
    if node and node.kind in ("Mul", "Div"):
        for x, other in either_way(node):
            if number := draft.scalar(other):
                return x, number if node.kind == "Mul" else 1 / number
    return None


def _hiding(draft: Draft, mask: Mask) -> tuple[Condition, float] | None:
    """Where a mask that is made from a condition leaves keys out, and what it adds there."""
    if mask.only is not None:
        return condition_of(draft, mask.tensor, mask.only), mask.factor
    if node := draft.maker(mask.tensor, "Where"):
        then, otherwise = (uniform_value(draft, name) for name in node.inputs[1:])
        if is_deep(then) == is_deep(otherwise):
            return None
        added = then if is_deep(then) else otherwise
        return condition_of(draft, node.inputs[0], is_deep(then)), (added or 0) * mask.factor
    scaled = factor_of(draft, draft.maker(mask.tensor))
    if scaled and is_deep(depth := scaled[1] * mask.factor):
        return condition_of(draft, scaled[0]), depth
    return None


def hidden_by(draft: Draft, mask: Mask) -> Condition | None:
    return found[0] if (found := _hiding(draft, mask)) else None


def is_zero_only_under(draft: Draft, weights: str, mask: Mask) -> bool:
    """Whether `weights` is 1, but for zeros at keys that the mask leaves out."""
    if weights in draft.constants and mask.tensor in draft.constants and mask.only is None:
        kept, added = draft.array(weights), draft.array(mask.tensor) * mask.factor
        return bool(np.where(kept == 0, added <= _DEEP, kept == 1).all())
    return condition_of(draft, weights, False) == hidden_by(draft, mask)


def term_of(draft: Draft, mask: Mask) -> str:
    if mask.only is None:
        return mask.tensor if mask.factor == 1 else draft.add("Mul", mask.tensor, mask.factor * 1.0)
    values = (mask.factor, 0.0) if mask.only else (0.0, mask.factor)
    return draft.add("Where", mask.tensor, *values)


def _is_from_data(draft: Draft, name: str) -> bool:
    """Whether it depends on an input's values, and not only on shapes."""
    seen, waiting = {name}, [name]
    while waiting:
        node = draft.maker(name := waiting.pop())
        if node is None and name not in draft.constants:
            return True
        if node and node.kind != "Shape":
            waiting += sorted(set(node.reads) - seen)
            seen.update(node.reads)
    return False


def _query_factor(draft: Draft, kept: str, depth: int = 8) -> str | None:
    """Of the conditions that must all hold to keep a key, one that is of the query alone."""
    shape = draft.facts(kept).shape or ()
    if len(shape) < 2 or shape[-2] == 1 or not depth:
        return None
    if shape[-1] == 1:
        return kept if _is_from_data(draft, kept) else None
    if node := draft.maker(kept, "And", "Mul", "Cast", "Expand"):
        return next(filter(None, (_query_factor(draft, it, depth - 1) for it in node.inputs)), None)
    if (node := draft.maker(kept, "Unsqueeze")) and (
        inner := _query_factor(draft, node.inputs[0], depth - 1)
    ):
        is_aligned = len(draft.shape(inner)) == len(draft.shape(node.inputs[0]))
        return draft.add_like(node, inner, *node.inputs[1:])[0] if is_aligned else None
    return None


def with_masked_queries(draft: Draft, result: str, values: str, mask: Mask) -> str:
    """Keras and DeBERTa mask a query by hiding all its keys behind one finite number.

    The softmax is then even, so they get the mean of the values where attention gives 0.
    """
    if not (found := _hiding(draft, mask)):
        return result
    (name, holds), depth = found
    is_even = depth > -math.inf and (mask.only is not None or depth <= _SWALLOWS)
    if holds or not is_even or not (kept := _query_factor(draft, name)):
        return result
    test = draft.add("Cast", kept, to=BOOL)
    return draft.add("Where", test, result, draft.add("ReduceMean", values, [-2]))
