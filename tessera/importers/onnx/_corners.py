"""Tensors that follow from shapes alone, such as the sines of a text's positions.

Where a run's tensor is the leading corner of the largest run's, the importer can compute that one
in float32, and each run slices it. It does so for a node that has no integer lowering.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import layout
from tessera._layers.movement import as_tensor, moved
from tessera._layers.sizes import Stretch, is_open, need_fixed, same_shape
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import Ints, folded, is_constant, squeezed
from tessera.importers.onnx import _open
from tessera.importers.onnx._rules import RULES, OnnxCall
from tessera.importers.onnx._spread import spread

_ALWAYS = ("Transpose", "Expand", "ConstantOfShape")
_REGROUPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def _groups(shape: Sequence[int]) -> list[int]:
    """The open axes, and the products of the fixed ones before, between and after them."""
    groups = [1]
    for size in shape:
        groups[-1:] = [groups[-1], size, 1] if is_open(size) else [groups[-1] * size]
    return groups


def _is_outer_product(op: OnnxCall) -> bool:
    a, b = (value.shape for value in op.given)
    return min(len(a), len(b)) > 1 and a[-1] == 1


def _keeps_corners(op: OnnxCall, result: Any) -> bool:
    kind, given = op.node.kind, op.given
    if kind in _REGROUPING:
        return same_shape(_groups(given[0].shape), _groups(result.shape))
    if kind in ("Concat", "Gather"):
        parts = given if kind == "Concat" else given[:1]
        return not is_open(*(part.shape[op.axis(0)] for part in parts))
    if kind == "Slice" and op.has(1) and is_constant(given[1]):
        ahead = [*op.numbers("starts", 1), *(op.numbers("steps", 4) or ())]
        return min(ahead, default=0) >= 0 or not is_open(*given[0].shape)
    if kind == "Range":
        return is_constant(given[0])
    if kind == "Trilu":
        return not op.has(1) or is_constant(given[1])
    return (
        _is_outer_product(op) if kind == "MatMul" else kind in _ALWAYS or _open.is_elementwise(op)
    )


class Corners:
    """Knows which tensors follow from shapes alone, and which of those are such corners."""

    def __init__(self) -> None:
        self.from_sizes: set[str] = set()
        self._calls: dict[str, OnnxCall] = {}
        self._largest: dict[str, Array] = {}

    def _has_corners(self, op: OnnxCall) -> bool:
        sized = _open.SIZE_INPUTS.get(op.node.kind, ())
        return all(
            value is None
            or is_constant(value)
            or (index in sized if isinstance(value, Symbolic) else name in self._calls)
            for index, (name, value) in enumerate(zip(op.node.inputs, op.given, strict=True))
        )

    def note(self, op: OnnxCall, values: Mapping[str, Any]) -> None:
        """After a node is lowered."""
        name = op.node.place
        if is_constant(result := values.get(name)) or result is None:
            return
        pairs = zip(op.node.inputs, op.given, strict=True)
        unknown = [it for it, value in pairs if it and not is_constant(value)]
        if isinstance(result, Symbolic) or self.from_sizes.issuperset(unknown):
            self.from_sizes.update(op.node.outputs)
            if self._has_corners(op) and _keeps_corners(op, result):
                self._calls[name] = op

    def _of_input(self, name: str, value: Any) -> Any:
        if value is None or is_constant(value):
            return folded(value)
        if isinstance(value, Symbolic):
            return value.at_most()
        if name not in self._largest:
            self._largest[name] = self._at_most(self._calls[name])
        return self._largest[name]

    def _at_most(self, op: OnnxCall) -> Array:
        given = [self._of_input(*both) for both in zip(op.node.inputs, op.given, strict=True)]
        is_product = op.node.kind == "MatMul"
        if not is_product and not _open.is_elementwise(op):
            return np.asarray(folded(RULES[op.node.kind].lower(replace(op, given=given))))
        shape = _open.shape_of_elementwise(replace(op, given=given))
        compact = [None if it is None else squeezed(it) for it in given]
        inner = replace(op, given=compact)
        result = op.as_kind("Mul", *compact) if is_product else RULES[op.node.kind].lower(inner)
        return np.broadcast_to(folded(result), shape)

    def sliced(self, op: OnnxCall) -> Any:
        """An elementwise node's result, cut from the largest run's. None if it is no corner."""
        if not (_open.is_elementwise(op) and self._has_corners(op)):
            return None
        shape, value = _open.shape_of_elementwise(op), squeezed(self._at_most(op))
        varying = [axis for axis, size in enumerate(value.shape) if size > 1]
        if picks := {at: Stretch(0, shape[at]) for at in varying if is_open(shape[at])}:
            value = moved(op.g, as_tensor(op.g, value), lambda x: layout.strided(op.g, x, picks))
        return spread(op.g, value, shape)

    def coordinates(self, op: OnnxCall) -> list[Array] | None:
        """Each column of a ScatterND's indices in the largest run, if they meet an open axis."""
        name, (data, indices, _) = op.node.inputs[1], op.given
        is_known = name in self._calls or is_constant(indices)
        if not is_known or not is_open(*indices.shape[:-1], *data.shape[: indices.shape[-1]]):
            return None
        need_fixed(indices.shape[-1])
        joining, parts = self._calls.get(name), [(name, indices)]
        if joining and joining.node.kind == "Concat" and joining.axis(0) == len(indices.shape) - 1:
            parts = list(zip(joining.node.inputs, joining.given, strict=True))  # they stay compact
        arrays = [self._of_input(*part) for part in parts]
        return [array[..., at] for array in arrays for at in range(array.shape[-1])]

    def check_indices(self, op: OnnxCall) -> None:
        """A computed index is clamped, but a range that outruns a table of positions is refused."""
        name, indices, size = op.node.inputs[1], op.value(1), op.value().shape[op.axis(0)]
        if name not in self._calls or not isinstance(indices, Ints) or is_open(size):
            return
        may_outrun = indices.span[1] >= size
        if may_outrun and (reach := int(self._of_input(name, indices).max(initial=0))) >= size:
            raise ValueError(f"its indices reach {reach:,} on an axis of {size:,}")
