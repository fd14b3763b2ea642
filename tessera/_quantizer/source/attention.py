"""Attention: two products with a softmax between them, and scales, masks and guards round that."""

import contextlib
import math
from dataclasses import dataclass, replace

from tessera._quantizer.source.building import (
    ATTENTION,
    RESHAPES,
    either_way,
    operands,
    padded,
    permutation,
    reshaped,
    swapped,
)
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.inference import Unknown
from tessera._quantizer.source.masks import (
    Condition,
    Mask,
    condition_of,
    factor_of,
    hidden_by,
    is_deep,
    is_zero_only_under,
    term_of,
    uniform_value,
    with_masked_queries,
)
from tessera._quantizer.source.sizes import OpenSize, Shape, product
from tessera.importers.onnx.extension import OnnxNode

_MOST_STEPS = 16


@dataclass(frozen=True)
class _Scores:
    product: OnnxNode
    scale: float = 1.0
    masks: tuple[Mask, ...] = ()

    def times(self, factor: float) -> "_Scores":
        if not 0 < factor < math.inf:
            raise Unknown
        masks = tuple(replace(mask, factor=mask.factor * factor) for mask in self.masks)
        return _Scores(self.product, self.scale * factor, masks)

    def plus(self, mask: Mask) -> "_Scores":
        return replace(self, masks=(*self.masks, mask))


def _added(draft: Draft, node: OnnxNode, steps: int) -> _Scores:
    for x, other in either_way(node):
        top = draft.maker(other, "ReduceMax")
        with contextlib.suppress(Unknown):
            if top and top.inputs[0] == x and draft.shape(other) == (*draft.shape(x)[:-1], 1):
                return _scores(draft, x, steps)  # a softmax is the same without it
            mask = Mask(other, 1 if node.kind == "Add" else -1, draft.facts(x).shape)
            if (gate := draft.maker(x, "Mul")) and not factor_of(draft, gate):
                # A choice between the scores and a deep number, written as a sum of products.
                for inner, weights in either_way(gate):
                    if is_zero_only_under(draft, weights, mask):
                        return _scores(draft, inner, steps).plus(mask)
            return _scores(draft, x, steps).plus(mask)
    raise Unknown


def _chosen(draft: Draft, node: OnnxNode, steps: int) -> _Scores:
    test, then, otherwise = node.inputs
    for x, other, holds in ((otherwise, then, True), (then, otherwise, False)):
        if (depth := uniform_value(draft, other)) is not None and is_deep(depth):
            return _scores(draft, x, steps).plus(Mask(test, depth, draft.facts(x).shape, holds))
    raise Unknown


def _scores(draft: Draft, name: str, steps: int) -> _Scores:
    """Raises `Unknown` for any tensor that is not a product with scales and masks."""
    node, steps = draft.maker(name), steps - 1
    if node is None or not steps:
        raise Unknown
    if node.kind == "MatMul":
        return _Scores(node)
    if node.kind in RESHAPES:
        return _scores(draft, node.inputs[0], steps)
    if scaled := factor_of(draft, node):
        return _scores(draft, scaled[0], steps).times(scaled[1])
    if node.kind in ("Add", "Sub"):
        return _added(draft, node, steps)
    if node.kind == "Where":
        return _chosen(draft, node, steps)
    if node.kind == "Max":  # keeps a sum of masks finite
        for x, floor in either_way(node):
            if is_deep(draft.scalar(floor)):
                return _scores(draft, x, steps)
    if node.kind == "Clip":
        x, floor, ceiling = operands(node, 3)
        if is_deep(draft.scalar(floor)) and not ceiling:
            return _scores(draft, x, steps)
    raise Unknown


def _is_void(draft: Draft, test: str, weights: str) -> bool:
    """Whether it picks the rows of a softmax that are wholly masked, which attention makes 0."""
    node = draft.maker(test, "IsNaN")
    return node is not None and node.inputs[0] == weights


def _weights(draft: Draft, name: str) -> tuple[OnnxNode, list[Condition]]:
    """The softmax that a tensor comes from, and the conditions under which it is set to 0."""
    zeroed: list[Condition] = []
    for _ in range(_MOST_STEPS):
        node = draft.maker(name, "Softmax", "Where", "Mul", *RESHAPES)
        if node is None:
            break
        if node.kind == "Softmax":
            return node, zeroed
        if node.kind in RESHAPES:
            name = node.inputs[0]
        elif node.kind == "Mul":
            name, other = node.inputs[:: 1 if draft.maker(node.inputs[0], "Softmax") else -1]
            zeroed.append(condition_of(draft, other, False))
        else:
            test, then, otherwise = node.inputs
            holds = uniform_value(draft, then) == 0
            name, other = (otherwise, then) if holds else (then, otherwise)
            if uniform_value(draft, other) != 0:
                break
            if not (holds and _is_void(draft, test, name)):
                zeroed.append(condition_of(draft, test, holds))
    raise Unknown


def _unscaled(draft: Draft, x: str) -> tuple[str, float]:
    """A query or key without the positive factor that it has, perhaps behind some views."""
    node = draft.maker(x)
    if (scaled := factor_of(draft, node)) and 0 < scaled[1] < math.inf:
        if draft.facts(scaled[0]).shape == draft.facts(x).shape:
            inner, factor = _unscaled(draft, scaled[0])
            return inner, factor * scaled[1]
    elif node and node.kind in ("Transpose", *RESHAPES):
        inner, factor = _unscaled(draft, node.inputs[0])
        if inner != node.inputs[0]:
            return draft.add_like(node, inner, *node.inputs[1:])[0], factor
    return x, 1.0


def _layout(draft: Draft, scores: _Scores, softmax: OnnxNode) -> Shape:
    """Of the shapes that the scores pass through, the one with most axes. Masks decide first."""
    plain = draft.shape(scores.product.outputs[0])
    shapes = [mask.shape or () for mask in scores.masks] or [plain, draft.shape(softmax.inputs[0])]
    fitting = [it for it in shapes if it[-2:] == plain[-2:] and product(it) == product(plain)]
    if not fitting:
        raise Unknown
    return max(fitting, key=len)


def _laid_out(draft: Draft, mask: Mask, layout: Shape) -> Mask:
    """One that meets the scores in another shape must have all of that shape."""
    if mask.shape == layout:
        return mask
    if draft.shape(mask.tensor) != mask.shape or product(draft.shape(mask.tensor)) != product(
        layout
    ):
        raise Unknown
    return replace(mask, tensor=reshaped(draft, mask.tensor, layout), shape=layout)


def _is_direct(draft: Draft, start: str, end: str) -> bool:
    """Whether no reshape lies on the way from one tensor to a later one."""
    names = {end}
    for _ in range(2 * _MOST_STEPS):
        if start in names:
            return True
        makers = (draft.maker(name) for name in names)
        stops = ("MatMul", *RESHAPES)
        names = {name for it in makers if it and it.kind not in stops for name in it.inputs}
    return False


def _check_no_growth(draft: Draft, masks: tuple[Mask, ...], layout: Shape) -> None:
    for mask in masks:
        shape = draft.facts(mask.tensor).shape or ()
        pairs = zip(shape[::-1], layout[::-1], strict=False)
        grows = len(shape) > len(layout) or any(full == 1 and size != 1 for size, full in pairs)
        if grows or len(mask.shape or layout) != len(layout):
            raise Unknown


def _unfolded(
    draft: Draft, tensors: tuple[str, ...], layout: Shape, scores: str, weights: str
) -> list[str]:
    """Queries, keys and values with the leading axes of `layout`, where reshapes change those."""
    outers = {product(draft.shape(name)[:-2]) for name in tensors}
    keeps_rows = (
        draft.shape(scores)[-1:] == layout[-1:] and draft.shape(weights)[-2:] == layout[-2:]
    )
    if outers != {product(layout[:-2])} or not keeps_rows:
        raise Unknown
    return [reshaped(draft, name, layout[:-2] + draft.shape(name)[-2:]) for name in tensors]


def recognise(draft: Draft, node: OnnxNode) -> str | None:
    if node.kind != "MatMul":
        return None
    weights, v = node.inputs
    softmax, zeroed = _weights(draft, weights)
    axis = softmax.attributes.get("axis", -1 if softmax.opset >= 13 else 1)
    if axis != -1 and axis != len(draft.shape(softmax.inputs[0])) - 1:
        return None
    scores = _scores(draft, softmax.inputs[0], _MOST_STEPS)
    if not set(zeroed) <= {hidden_by(draft, mask) for mask in scores.masks}:
        return None
    (q, first), (k, second) = (_unscaled(draft, name) for name in scores.product.inputs)
    if min(len(draft.shape(name)) for name in (q, k, v)) < 2:
        return None
    plain = draft.shape(scores.product.outputs[0])
    is_direct = _is_direct(draft, scores.product.outputs[0], weights)
    layout = plain if is_direct else _layout(draft, scores, softmax)
    masks = scores.masks
    if not is_direct:
        masks = tuple(_laid_out(draft, mask, layout) for mask in masks)
        q, k, v = _unfolded(draft, (q, k, v), layout, softmax.inputs[0], weights)
    _check_no_growth(draft, masks, layout)
    terms = [term_of(draft, mask) for mask in masks]
    while len(terms) > 1:
        terms[:2] = [draft.add("Add", *terms[:2])]
    result = draft.add(ATTENTION, q, k, v, *terms, scale=scores.scale * first * second, causal=0)
    for mask in () if zeroed else masks:
        result = with_masked_queries(draft, result, v, mask)
    return result if is_direct else reshaped(draft, result, draft.shape(node.outputs[0]))


def _turned(draft: Draft, name: str, steps: int) -> str:
    """Scores with their last two axes exchanged, computed that way round."""
    node, shape = draft.maker(name), draft.shape(name)
    if name in draft.constants:
        return draft.tensor(padded(draft.array(name), max(len(shape), 2)).swapaxes(-1, -2))
    if len(shape) < 2:
        raise Unknown
    if node and steps:
        if node.kind == "MatMul" and min(len(draft.shape(it)) for it in node.inputs) > 1:
            return draft.add("MatMul", *(swapped(draft, it) for it in node.inputs[::-1]))
        if node.kind in RESHAPES and draft.shape(node.inputs[0])[-2:] == shape[-2:]:
            inner = _turned(draft, node.inputs[0], steps - 1)
            return reshaped(draft, inner, (*shape[:-2], shape[-1], shape[-2]))
        if node.kind in ("Add", "Sub", "Mul", "Div", "Where") and not node.attributes:
            return draft.add_like(node, *(_turned(draft, it, steps - 1) for it in node.inputs))[0]
    return swapped(draft, name)


def turn(draft: Draft, node: OnnxNode) -> str | None:
    """tf2onnx may put the keys before the queries, and exchange them after the softmax."""
    if node.kind != "Transpose" or not (softmax := draft.maker(node.inputs[0], "Softmax")):
        return None
    rank = len(draft.shape(node.inputs[0]))
    is_swap = permutation(draft, node) == [*range(rank - 2), rank - 1, rank - 2]
    if not is_swap or softmax.opset < 13 or softmax.attributes.get("axis") not in (-2, rank - 2):
        return None
    return draft.add("Softmax", _turned(draft, softmax.inputs[0], 4), axis=-1)


def unfold_heads(draft: Draft, node: OnnxNode) -> str | None:
    """Heads that share one axis with an open batch get their own, and so does a single head."""
    if node.kind != ATTENTION or len(shape := draft.shape(node.outputs[0])) != 3:
        return None
    both = shape[0]
    if not isinstance(both, OpenSize):
        return None

    def unfolded(name: str) -> str:
        own = draft.shape(name)
        if len(own) < 3 or own[0] == 1:
            return name
        return reshaped(draft, name, (OpenSize(1, both.symbols), both.factor, *own[1:]))

    if any(draft.shape(name)[:-2] != (both,) for name in node.inputs[:3]):
        return None
    return reshaped(draft, draft.add_like(node, *map(unfolded, node.inputs))[0], shape)
