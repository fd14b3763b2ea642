"""Runs a certified graph step by step: its inputs, state and edges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.ops.oracle import certificate, extents, operators, shapes
from conformance.ops.oracle.ranges import within
from conformance.ops.oracle.terms import Array, Graph, GraphNode, exact, need, rounded


def scale_of(port: dict[str, Any]) -> np.float32:
    return np.uint32(port["scale_bits"]).view(np.float32)


def quantize(port: dict[str, Any], reals: Array, low: int, high: int) -> Array:
    """EDGE-1."""
    need(not np.isnan(reals).any(), "field_range")
    with np.errstate(all="ignore"):
        ratios = (reals.ravel() / scale_of(port)).tolist()
    # An infinity stands in as a finite number past every range.
    pairs = [(math.copysign(2**70, r) if math.isinf(r) else r).as_integer_ratio() for r in ratios]
    n, d = np.array(pairs, object).reshape(-1, 2).T
    whole = rounded(n, d, port["edge"]) + port["zero_point"]
    return exact(np.minimum(np.maximum(whole, low), high)).reshape(reals.shape)


def present(port: dict[str, Any], tensor: Array) -> Array:
    """An output, through EDGE-2 or EDGE-3 if it has one."""
    if port["edge"] == "dequantize":
        centred = exact(exact(tensor) - port["zero_point"]).astype(np.int64)
        with np.errstate(all="ignore"):
            return np.asarray(centred.astype(np.float32) * scale_of(port))
    if port["edge"] == "normalize":
        totals = np.maximum(exact(tensor).sum(port["axis"], keepdims=True), 1)
        return np.asarray(tensor.astype(np.float64) / totals.astype(np.float64), np.float32)
    return tensor


def next_values(declared: extents.Extents, standing: Sequence[int]) -> list[int]:
    """EXTENT-2: those of a run, from the open extents and the totals before it."""
    return [
        value + (standing[it["total_of"]] if it["total_of"] >= 0 else 0)
        for it, value in zip(extents.declared(declared), standing, strict=True)
    ]


class GraphMachine:
    """A graph with its proof and its state. It raises `Refused` where the docs refuse."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.proof = graph, certificate.certify(graph)
        nodes = graph["nodes"]
        self._held = {i: exact(node["value"]) for i, node in enumerate(nodes) if "value" in node}
        self._states = {i: node for i, node in enumerate(nodes) if node["op"] == "state"}
        self._held |= {i: self._held[node["operands"][0]] for i, node in self._states.items()}
        self._extents = extents.declared(graph.get("extents", []))
        # Each open extent as it was last set, and each total over the runs so far.
        self.standing = [0 if it["total_of"] >= 0 else it["most"] for it in self._extents]
        self._appended: dict[int, Array] = {}

    def prepare(self, chosen: Sequence[int], back: int = 0) -> None:
        """Sets the open extents, and rewinds each total (EXTENT-5)."""
        values = iter(chosen)
        self.standing = [
            max(value - back, 0) if it["total_of"] >= 0 else next(values)
            for it, value in zip(self._extents, self.standing, strict=True)
        ]

    def _sized(self, sizes: Sequence[int]) -> list[GraphNode]:
        """The nodes with one run's shapes. Each keeps the rules for fixed shapes, or the rules for
        open ones are unsound."""
        nodes = [
            {**node, "shape": extents.shape_at(node, self.graph.get("extents", []), sizes)}
            for node in self.graph["nodes"]
        ]
        for node in nodes if self._extents else ():
            assert 0 in node["shape"] or shapes.shape_of(node, nodes) == node["shape"]
        return nodes

    def _compute(self, index: int, node: GraphNode, operands: list[Array]) -> Array:
        if node["op"] == "append":  # APPEND-1
            (x,) = operands
            earlier = self._appended.get(index, x[:0])[: node["shape"][0] - len(x)]
            return np.concatenate([earlier, x])
        if node["op"] == "positions":  # POSITIONS-1
            (total,) = node["attributes"]
            return exact(np.arange(node["shape"][0]) + (self.standing[total] if total >= 0 else 0))
        return operators.evaluate(node, operands)

    def step(self, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The outputs, and every tensor in its storage type."""
        values, sizes = dict(self._held), next_values(self._extents, self.standing)
        for it, size in zip(self._extents, sizes, strict=True):
            need(size <= it["most"], "limit_exceeded")  # EXTENT-4
        nodes = self._sized(sizes)
        for port, given in zip(self.graph["inputs"], inputs, strict=True):
            bounds = nodes[port["node"]]["attributes"]
            values[port["node"]] = quantize(port, given, *bounds) if port["edge"] else exact(given)
            need(within(values[port["node"]], bounds), "field_range")
        for index, node in enumerate(nodes):
            if index not in values:
                values[index] = self._compute(index, node, [values[i] for i in node["operands"]])
            if self._extents and values[index].size:  # the engine's trace shows only a first run
                low, high = self.proof[index].ends
                assert ((low <= values[index]) & (values[index] <= high)).all()
        self._held |= {i: values[node["attributes"][2]] for i, node in self._states.items()}
        self._appended = {i: values[i] for i, node in enumerate(nodes) if node["op"] == "append"}
        self.standing = sizes
        tensors = [values[index].astype(proved.type) for index, proved in enumerate(self.proof)]
        return [present(port, tensors[port["node"]]) for port in self.graph["outputs"]], tensors
