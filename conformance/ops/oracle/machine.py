"""Runs a certified graph step by step: its inputs, state and edges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.ops.oracle import certificate, operators
from conformance.ops.oracle.ranges import within
from conformance.ops.oracle.terms import Array, Graph, exact, need, rounded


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


class GraphMachine:
    """A graph with its proof and its state. It raises `Refused` where the docs refuse."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.proof = graph, certificate.certify(graph)
        nodes = graph["nodes"]
        self._held = {i: exact(node["value"]) for i, node in enumerate(nodes) if "value" in node}
        self._states = {i: node for i, node in enumerate(nodes) if node["op"] == "state"}
        self._held |= {i: self._held[node["operands"][0]] for i, node in self._states.items()}

    def step(self, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The outputs, and every tensor in its storage type."""
        values = dict(self._held)
        for port, given in zip(self.graph["inputs"], inputs, strict=True):
            bounds = self.graph["nodes"][port["node"]]["attributes"]
            values[port["node"]] = quantize(port, given, *bounds) if port["edge"] else exact(given)
            need(within(values[port["node"]], bounds), "field_range")
        for index, node in enumerate(self.graph["nodes"]):
            if index not in values:
                values[index] = operators.evaluate(node, [values[i] for i in node["operands"]])
        self._held |= {i: values[node["attributes"][2]] for i, node in self._states.items()}
        tensors = [values[index].astype(proved.type) for index, proved in enumerate(self.proof)]
        return [present(port, tensors[port["node"]]) for port in self.graph["outputs"]], tensors
