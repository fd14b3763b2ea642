"""The records that a graph is made of, and their stored form."""

import struct
from dataclasses import dataclass, field

import numpy as np

from tessera import _container
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.ops._attributes import Attributes
from tessera.ops._operators import BY_NAME, FORMAT
from tessera.ops._opset import DTYPES, EDGES
from tessera.ops._sizes import Extent, extents_in

_CONSTANT_ALIGNMENT = 8
_EXTENTS_SINCE = 2


@dataclass(eq=False)
class Tensor:
    """A node of a graph under construction, and the tensor that it defines."""

    index: int
    op: str
    shape: tuple[int, ...]
    dtype: str | None  # None: open, for the certificate to choose
    name: str
    named: bool = field(repr=False)
    operands: tuple["Tensor", ...] = field(repr=False)
    attributes: Attributes = field(repr=False)
    stored: bytes | None = field(default=None, repr=False)  # a constant's, little-endian

    @property
    def value(self) -> Array | None:
        """A constant's elements."""
        if self.stored is None:
            return None
        return np.frombuffer(self.stored, np.dtype(self.dtype).newbyteorder("<")).reshape(
            self.shape
        )


@dataclass(frozen=True)
class Binding:
    """What makes a tensor an input or an output."""

    name: str
    tensor: Tensor
    edge: str | None
    axis: int
    scale: float
    zero_point: int

    def words(self) -> list[int]:
        with np.errstate(over="ignore"):
            bits = int(np.float32(self.scale).view(np.uint32))
        return [self.tensor.index, EDGES.index(self.edge), self.axis, bits, self.zero_point]


def _pack(words: list[int], name: str) -> bytes:
    try:
        return struct.pack(f"<{len(words)}q", *words)
    except struct.error:
        raise Refusal(
            "graph_malformed", f'"{name}" has an extent or attribute that is no 64-bit integer'
        ) from None


def _extent_words(nodes: list[Tensor], extents: list[Extent]) -> list[int]:
    """What follows the ports in a graph that has extents."""
    names = [it.name for it in extents]
    axes = [
        (node.index, axis, *map(product.count, extents))
        for node in nodes
        for axis, size in enumerate(node.shape)
        if (product := extents_in(size))
    ]
    records = [
        (it.least, it.most, -1 if it.total_of is None else names.index(it.total_of))
        for it in extents
    ]
    return [len(extents), len(axes), *(word for record in (*records, *axes) for word in record)]


class Encoding:
    """A graph's sections, ready to be sealed under any claim of profile and workspace."""

    def __init__(
        self,
        nodes: list[Tensor],
        inputs: list[Binding],
        outputs: list[Binding],
        extents: list[Extent],
    ) -> None:
        self._counts = [len(nodes), len(inputs), len(outputs)]
        # The oldest version that holds the graph, so that what a release sealed keeps its digest.
        self._version = max((BY_NAME[node.op].since for node in nodes), default=1)
        if extents:
            self._version = max(self._version, _EXTENTS_SINCE)
        records, constants, size = [], [], 0
        for node in nodes:
            attributes: tuple[int, ...] = node.attributes
            if node.stored is not None:
                attributes = (size,)  # its offset, which only sealing knows
                constants += [node.stored, bytes(-len(node.stored) % _CONSTANT_ALIGNMENT)]
                size += len(node.stored) + len(constants[-1])
            head = [BY_NAME[node.op].code, DTYPES.index(node.dtype), int(node.named)]
            counts = [len(node.shape), len(node.operands), len(attributes)]
            operands = [operand.index for operand in node.operands]
            records.append(_pack([*head, *counts, *node.shape, *operands, *attributes], node.name))
        ports = [*inputs, *outputs]
        self._records = b"".join(records + [_pack(port.words(), port.name) for port in ports])
        self._constants = constants
        names = [node.name for node in nodes] + [port.name for port in ports]
        if extents:
            self._records += _pack(_extent_words(nodes, extents), "extents")
            names += [extent.name for extent in extents]
        self._names = b"".join(name.encode("utf-8", "replace") + b"\0" for name in names)

    def seal(self, profile: str, workspace: int, lowering: str) -> bytes:
        bits = int(profile.removeprefix("acc"))
        head = _pack([self._version, bits, workspace, *self._counts], "graph")
        return _container.seal(
            "graph",
            {"graph": head + self._records, "names": self._names, "constants": self._constants},
            opset=f"{FORMAT}/{self._version}",
            profile=profile,
            lowering=lowering,
            workspace=workspace,
        )
