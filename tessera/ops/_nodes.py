"""The records that a graph is made of, and their stored form."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tessera import _container
from tessera._arrays import Array
from tessera._container import Piece, Sealed
from tessera._native import Refusal, lib
from tessera.ops._attributes import Attributes
from tessera.ops._loading import load_draft
from tessera.ops._operators import BY_NAME, FORMAT
from tessera.ops._opset import DTYPES, EDGES
from tessera.ops._sizes import Extent, extents_in, with_bases

ATTACHMENT = "attachment/"  # what the name of its section starts with
_EXTENTS_SINCE = _ATTACHMENTS_SINCE = 2
_OPEN, _DERIVED = -1, -2  # in place of the extent that a total sums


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
    stored: Piece | None = field(default=None, repr=False)  # a constant's, little-endian

    @property
    def value(self) -> Array | None:
        """A constant's elements."""
        if self.stored is None:
            return None
        return np.frombuffer(self.stored, np.dtype(self.dtype).newbyteorder("<")).reshape(
            self.shape
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "stored": None if self.stored is None else bytes(self.stored)}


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


def _extent_record(extent: Extent, earlier: list[Extent]) -> tuple[int, ...]:
    if formula := extent.formula:
        terms = formula.multiplier, formula.offset, formula.divisor
        return extent.least, extent.most, _DERIVED, *terms, *map(formula.extents.count, earlier)
    names = [it.name for it in earlier]
    return extent.least, extent.most, names.index(extent.total_of) if extent.total_of else _OPEN


def _extent_words(nodes: list[Tensor], extents: list[Extent]) -> list[int]:
    """What follows the ports in a graph that has extents."""
    axes = [
        (node.index, axis, *map(product.count, extents))
        for node in nodes
        for axis, size in enumerate(node.shape)
        if (product := extents_in(size))
    ]
    records = [_extent_record(it, extents[:index]) for index, it in enumerate(extents)]
    return [len(extents), len(axes), *(word for record in (*records, *axes) for word in record)]


class Encoding:
    """A graph's sections, ready to be sealed under any claim of profile and workspace."""

    def __init__(
        self,
        nodes: list[Tensor],
        inputs: list[Binding],
        outputs: list[Binding],
        extents: list[Extent],
        attachments: Mapping[str, bytes],
    ) -> None:
        self._counts = [len(nodes), len(inputs), len(outputs)]
        # The oldest version that holds the graph, so that what a release sealed keeps its digest.
        self._version = max((BY_NAME[node.op].since for node in nodes), default=1)
        if extents:
            self._version = max(self._version, _EXTENTS_SINCE)
        if attachments:
            self._version = max(self._version, _ATTACHMENTS_SINCE)
        self.attachments = dict(sorted(attachments.items()))
        self._values = [value for node in nodes if (value := node.value) is not None]
        alignment = 8 if self._version == 1 else 64
        constants: list[Piece] = []
        records, size = [], 0
        for node in nodes:
            attributes: tuple[int, ...] = node.attributes
            if node.stored is not None:
                attributes = (size,)  # its offset, which only sealing knows
                constants += [node.stored, bytes(-len(node.stored) % alignment)]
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
            used = (it for node in nodes for size in node.shape for it in extents_in(size))
            extents = with_bases([*extents, *dict.fromkeys(used)])
            self._records += _pack(_extent_words(nodes, extents), "extents")
            names += [extent.name for extent in extents]
        self._names = b"".join(name.encode("utf-8", "replace") + b"\0" for name in names)

    def _graph(self, profile: str, workspace: int) -> bytes:
        bits = int(profile.removeprefix("acc"))
        return _pack([self._version, bits, workspace, *self._counts], "graph") + self._records

    def load(self, profile: str, threads: int, kernels: str) -> Any:
        """The handle of the certified model, which reads the constants where they lie."""
        native = [it.astype(it.dtype.newbyteorder("="), copy=False) for it in self._values]
        graph = self._graph(profile, lib.TSR_DEFAULT_WORKSPACE)
        return load_draft(graph, self._names, native, threads, kernels)

    def seal(self, profile: str, workspace: int, lowering: str) -> Sealed:
        sections: dict[str, Piece | list[Piece]] = {
            "graph": self._graph(profile, workspace),
            "names": self._names,
            "constants": self._constants,
        }
        return _container.seal_in_pieces(
            "graph",
            sections | {ATTACHMENT + name: data for name, data in self.attachments.items()},
            opset=f"{FORMAT}/{self._version}",
            profile=profile,
            lowering=lowering,
            workspace=workspace,
            version=1 if self._version == 1 else 2,
        )
