"""A graph under construction, whose shapes and ranges come from the oracles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance import Array, Case
from conformance.ops.oracle import certificate, extents, shapes
from conformance.ops.oracle.ranges import Proved, within
from conformance.ops.oracle.terms import ROUNDINGS, GraphNode, held, need


def port(
    node: int, edge: str | None = None, scale: float = 0, zero_point: int = 0, axis: int = 0
) -> dict[str, Any]:
    bits = int(np.float32(scale).view(np.uint32))
    return {"node": node, "edge": edge, "axis": axis, "scale_bits": bits, "zero_point": zero_point}


def node_of(
    op: str,
    operands: Sequence[int] = (),
    attributes: Sequence[int] = (),
    dtype: str | None = None,
    shape: Sequence[int] | None = None,
) -> GraphNode:
    extents = None if shape is None else list(shape)
    lists = {"operands": list(operands), "attributes": list(attributes)}
    return {"op": op, "type": dtype, "shape": extents, **lists}


class Draft:
    """A tensor is its node's number. Adding a node that the docs refuse raises `Refused`."""

    def __init__(self, profile: str = "acc64") -> None:
        self.profile = profile
        self.nodes: list[GraphNode] = []
        self.proof: list[Proved] = []
        self.inputs: list[dict[str, Any]] = []
        self.extents: list[dict[str, Any]] = []
        self.refused: list[GraphNode] | None = None  # the nodes up to one that was refused

    def append(self, node: GraphNode) -> int:
        need(within(node["attributes"], held("int64")), "graph_malformed")
        node["shape"] = shapes.shape_of(node, self.nodes)
        self.mark(node)
        self.refused, before = [*self.nodes, node], self.refused
        extents.check(node, self.nodes, self.extents)
        self.proof.append(certificate.prove(node, self.proof, self.profile, self.extents))
        self.nodes.append(node)
        self.refused = before
        return len(self.nodes) - 1

    def mark(self, node: GraphNode) -> None:
        """Says which of a new node's axes are open. Here none is."""

    def add(
        self,
        op: str,
        operands: Sequence[int],
        attributes: Sequence[int] = (),
        dtype: str | None = None,
        shape: Sequence[int] | None = None,
    ) -> int:
        return self.append(node_of(op, operands, attributes, dtype, shape))

    def input(
        self, shape: Sequence[int], dtype: str, bounds: Sequence[int] | None = None, **edge: Any
    ) -> int:
        index = self.add("input", [], bounds or held(dtype), dtype, shape)
        self.inputs.append(port(index, **edge))
        return index

    def constant(self, value: Any, dtype: str | None = None) -> int:
        array = np.array(value, dtype)
        return self.append(
            {**node_of("constant", [], [], array.dtype.name, array.shape), "value": array}
        )

    def state(self, initial: Array, bounds: Sequence[int]) -> int:
        """It keeps its value until `update` gives it a next one."""
        first = self.constant(initial)
        return self.add("state", [first], [*bounds, first + 1], initial.dtype.name, initial.shape)

    def update(self, state: int, following: int) -> None:
        self.nodes[state]["attributes"][2] = following

    def rescale(
        self,
        x: int,
        multiplier: Any,
        shift: Any,
        rounding: str,
        dtype: str | None = None,
        zeros: Sequence[int] = (0, 0),
        clamp: Sequence[int] | None = None,
    ) -> int:
        """By constants, saturating to `clamp` or else to the type."""
        factors = self.constant(multiplier), self.constant(shift, "int8")
        attributes = ROUNDINGS.index(rounding), *zeros, *(clamp or held(dtype))
        return self.add("rescale", [x, *factors], attributes, dtype)

    def shape(self, tensor: int) -> list[int]:
        return list(self.nodes[tensor]["shape"])

    def span(self, tensor: int) -> tuple[int, int]:
        return self.proof[tensor].span

    def type(self, tensor: int) -> str:
        return self.proof[tensor].type

    def rewind(self, count: int) -> None:
        """Keeps only the first `count` nodes."""
        del self.nodes[count:], self.proof[count:]
        self.inputs = [each for each in self.inputs if each["node"] < count]

    def case(self, outputs: Sequence[int | dict[str, Any]], *steps: Sequence[Any]) -> Case:
        """Each step's inputs may be lists, which take the type of their port."""
        ports = [port(each) if isinstance(each, int) else each for each in outputs]
        types = ["float32" if each["edge"] else self.type(each["node"]) for each in self.inputs]
        graph: dict[str, Any] = {
            "profile": self.profile,
            "nodes": self.nodes,
            "inputs": self.inputs,
        }
        graph |= {"extents": self.extents} if self.extents else {}
        arrays = [[np.array(*both) for both in zip(step, types, strict=True)] for step in steps]
        return {"graph": {**graph, "outputs": ports}, "steps": arrays}
