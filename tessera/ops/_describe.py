"""What a loaded model says of itself: its ports, its nodes and its certificate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._native import ffi, lib, text
from tessera.ops._attributes import Attributes
from tessera.ops._operators import BY_NAME
from tessera.ops._opset import EDGES
from tessera.ops._sizes import Extent, Formula, Size


def _dtype(code: int) -> np.dtype[Any]:
    return np.dtype(text(lib.tsr_dtype_name(code)))


def extents_of(model: Any) -> tuple[Extent, ...]:
    """The open ones and the totals, and then the derived ones."""
    found: list[Extent] = []
    while info := lib.tsr_model_extent(model, len(found)):
        summed = found[info.total_of].name if info.total_of >= 0 else None
        found.append(Extent(text(info.name), info.least, info.most, summed))
    first = len(found)
    while info := lib.tsr_model_derived(model, len(found) - first):
        product = Size(1, [found[index] for index in info.factors if index >= 0]).extents
        formula = Formula(info.multiplier, product, info.offset, info.divisor)
        found.append(Extent(text(info.name), info.least, info.most, formula=formula))
    return tuple(found)


def _shape_of(model: Any, node: int, extents: tuple[Extent, ...]) -> tuple[int, ...]:
    info = lib.tsr_model_node(model, node)
    shape = list(info.shape[0 : info.rank])
    for axis, size in enumerate(shape):
        product: list[Extent] = []
        for index, extent in enumerate(extents):
            product += [extent] * lib.tsr_model_extent_power(model, node, axis, index)
        if product:
            shape[axis] = Size(size // math.prod(it.most for it in product), product)
    return tuple(shape)


@dataclass(frozen=True)
class Port:
    """An input or an output.

    A real value is `scale * (q - zero_point)`; `scale` is None for plain integers. With an `edge`,
    `dtype` is float32, and `range` describes the integers behind it. An open axis is a `Size`.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    range: tuple[int, int]
    scale: float | None
    zero_point: int
    edge: str | None
    node: int = field(repr=False)  # its index in Model.nodes
    axis: int = field(default=0, repr=False)  # that the edge "normalize" sums along


def port_of(model: Any, info: Any, extents: tuple[Extent, ...]) -> Port:
    shape, bounds = _shape_of(model, info.node, extents), (info.low, info.high)
    quantisation = info.scale or None, info.zero_point, EDGES[info.edge]
    name, dtype = text(info.name), _dtype(info.dtype)
    return Port(name, shape, dtype, bounds, *quantisation, info.node, info.axis)


@dataclass(frozen=True)
class Node:
    """A node of a loaded graph: what it computes, what is proved of it, and what runs it."""

    index: int
    name: str
    named: bool  # the name is the author's or the source model's
    op: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    operands: tuple[int, ...]
    attributes: Attributes
    range: tuple[int, int]
    partial_range: tuple[int, int]  # with partial sums in any order
    multiply_adds: int
    kernel: str  # "" for inputs, constants and state
    declined: str  # why a fast kernel left it to the interpreter
    computed_with: int  # the node at which its kernel runs: itself, unless it is fused
    _model: Any = field(repr=False, compare=False)

    @property
    def bits(self) -> int:
        """The width of the signed integer that holds its values and partial sums."""
        low, high = self.partial_range
        return max(high, ~low).bit_length() + 1

    @property
    def value(self) -> Array | None:
        """A copy of a constant's elements."""
        info = lib.tsr_model_node(self._model, self.index)
        return self._array(info.data, info.bytes, self.shape) if self.op == "constant" else None

    @property
    def channel_ranges(self) -> Array:
        """[channels, 2]: the range of each channel of the last axis, or one row for them all."""
        info = lib.tsr_model_node(self._model, self.index)
        pairs = info.ranges[0 : 2 * info.channels] if info.channels else self.range
        return np.array(list(pairs), np.int64).reshape(-1, 2)

    def _array(self, data: Any, size: int, shape: tuple[int, ...]) -> Array:
        return np.frombuffer(ffi.buffer(data, size), self.dtype).reshape(shape).copy()


def node_of(model: Any, index: int, extents: tuple[Extent, ...]) -> Node:
    info = lib.tsr_model_node(model, index)
    op, words = text(info.op), info.attributes[0 : info.attribute_count]
    return Node(
        index=index,
        name=text(info.name),
        named=bool(info.named),
        op=op,
        shape=_shape_of(model, index, extents),
        dtype=_dtype(info.dtype),
        operands=tuple(info.operands[0 : info.operand_count]),
        attributes=Attributes.from_words(BY_NAME[op].attributes, info.rank, words),
        range=(info.low, info.high),
        partial_range=(info.partial_low, info.partial_high),
        multiply_adds=info.multiply_adds,
        kernel=text(info.kernel),
        declined=text(info.declined),
        computed_with=info.computed_with,
        _model=model,
    )


class Certificate:
    """What loading proved: no value leaves its range, for any input in the declared ranges."""

    def __init__(self, model: Any) -> None:
        self._model = model
        info = lib.tsr_model_describe(model)
        self.profile: str = f"acc{info.profile}"
        self.workspace: int = info.workspace  # peak bytes of live tensors

    @cached_property
    def _nodes(self) -> tuple[Node, ...]:
        count = lib.tsr_model_describe(self._model).node_count
        extents = extents_of(self._model)
        return tuple(node_of(self._model, index, extents) for index in range(count))

    @cached_property
    def ranges(self) -> Mapping[str, tuple[int, int]]:
        """The least and greatest value of each tensor, by name."""
        return {node.name: node.range for node in self._nodes}

    @cached_property
    def widest(self) -> Node:
        """The node that comes closest to the profile's limit."""
        return max(self._nodes, key=lambda node: (node.op != "constant", node.bits))

    @property
    def headroom(self) -> int:
        """The bits that the widest node leaves unused."""
        return max(int(self.profile.removeprefix("acc")) - self.widest.bits, 0)

    def __repr__(self) -> str:
        return f"Certificate({self.profile}, {self.headroom} bits of headroom)"


class Explanation(tuple[Node, ...]):
    """The computed nodes, each with its `kernel`. It prints as one line a node."""

    def __str__(self) -> str:
        return "\n".join(
            f"{node.name}: {node.op} -> {node.kernel}"
            + (f" ({node.declined})" if node.declined else "")
            for node in self
        )
