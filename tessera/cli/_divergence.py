"""Where another implementation's tensors differ from Tessera's, and which rounding does that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.ops import ROUNDINGS, Graph, Model, Node, Tensor

KNOWN_ROUNDINGS = {
    "double": "gemmlowp's two roundings, as in TFLite Micro",
    "half_up": "one rounding with ties up, as in TFLITE_SINGLE_ROUNDING (--rounding single)",
    "half_away": "one rounding with ties away from zero, as a float64 multiply and round() give",
    "half_even": "one rounding with ties to even, as in ONNX",
    "float32": "a float32 multiply rounded to even, as in XNNPACK and ONNX Runtime",
    "double_half_up": "two roundings with ties up, as Arm's sqrdmulh and srshl give",
    "floor": "a plain arithmetic shift",
    "trunc": "truncation toward zero",
}


@dataclass(frozen=True)
class Difference:
    """How one tensor differs."""

    name: str
    elements: int
    differing: int
    largest: int
    first: tuple[int, ...]  # the index of the first element that differs
    ours: int
    theirs: int


def difference(name: str, ours: Array, theirs: Array) -> Difference | None:
    unequal = ours != theirs
    if not unequal.any():
        return None
    first = tuple(int(index) for index in np.unravel_index(unequal.argmax(), ours.shape))
    gaps = np.abs(ours[unequal].astype(np.float64) - theirs[unequal])
    counts = ours.size, len(gaps), max(int(min(gaps.max(), 2.0**64)), 1)
    return Difference(name, *counts, first, int(ours[first]), int(theirs[first]))


def _float32_rescale(x: Array, multiplier: Array, shift: Array, node: Node) -> Array:
    given = node.attributes
    scale = np.ldexp(multiplier.astype(np.float64), -shift.astype(np.int32)).astype(np.float32)
    product = (x.astype(np.int64) - given.x_zero).astype(np.float32) * scale
    rounded = np.rint(product).astype(np.int64)
    result: Array = np.clip(rounded + given.y_zero, given.low, given.high)
    return result


class DivergingLayer:
    """The nodes between a tensor and the last ones on which both sides agree."""

    def __init__(
        self, model: Model, trace: Mapping[str, Array], name: str, agreed: set[str]
    ) -> None:
        self._model, self._trace = model, trace
        pending, members = {next(node.index for node in model.nodes if node.name == name)}, []
        while pending:
            node = model.nodes[max(pending)]
            pending.remove(node.index)
            if node.kernel and node.name not in agreed:
                members.append(node)
                pending.update(node.operands)
        self.nodes = members[::-1]

    def _value(self, index: int) -> Array:
        node = self._model.nodes[index]
        constant = node.value
        return self._trace[node.name] if constant is None else constant

    def _rounded(self, g: Graph, node: Node, operands: list[Tensor], rounding: str) -> Tensor:
        if rounding in ROUNDINGS:
            attributes = {**node.attributes.named(), "rounding": ROUNDINGS.index(rounding)}
            return g.node(node.op, operands, node.shape, attributes)
        if node.op == "div":
            return self._rounded(g, node, operands, "half_even")
        if rounding == "float32":
            x, multiplier, shift = map(self._value, node.operands)
            return g.constant(_float32_rescale(x, multiplier, shift, node))
        given = node.attributes
        first = g.rescale(operands[0], operands[1], g.min(operands[2], 31), x_zero=given.x_zero)
        rest = g.max(g.sub(operands[2], 31), 0)
        return g.rescale(first, 1, rest, y_zero=given.y_zero, clamp=(given.low, given.high))

    def _replay(self, changed: list[Node], rounding: str) -> Array:
        g, made = Graph(), dict[int, Tensor]()
        for node in self.nodes:
            operands = [made.get(at) or g.constant(self._value(at)) for at in node.operands]
            if node in changed and (rounding != "double" or node.op == "rescale"):
                made[node.index] = self._rounded(g, node, operands, rounding)
            else:
                made[node.index] = g.node(node.op, operands, node.shape, node.attributes.named())
        g.output("result", made[self.nodes[-1].index])
        return g.build(kernels="reference").run()[0]

    def _trials(self, rounding: str) -> Iterator[list[Node]]:
        """The last rounding of the layer alone; then every one that is of its kind."""
        rounded = [node for node in self.nodes if node.op in ("rescale", "div")]
        if not rounded:
            return
        yield rounded[-1:]
        last = rounded[-1].attributes.rounding
        alike = [node for node in rounded if node.attributes.rounding == last]
        if len(alike) > 1 and rounding != "float32":
            yield alike

    def misses(self, theirs: Array) -> dict[str, int]:
        """For each known rounding, the elements that still differ when the layer uses it."""
        found: dict[str, int] = {}
        for rounding in KNOWN_ROUNDINGS:
            for changed in self._trials(rounding):
                try:
                    count = int((self._replay(changed, rounding) != theirs).sum())
                except Refusal:  # under this rounding the layer leaves a table or a type
                    continue
                found[rounding] = min(count, found.get(rounding, count))
        return found
