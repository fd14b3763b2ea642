"""What the quantiser's rules share during one walk."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tessera._quantizer.lower.plan import Layer, Level, Plan
from tessera.importers.onnx.extension import Body, OnnxCall, OnnxNode
from tessera.ops import Graph


class Wiring:
    """Which node makes each tensor of a model, and which nodes read it."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.makers = {name: node for node in body.nodes for name in node.outputs if name}
        self.readers: dict[str, list[OnnxNode]] = defaultdict(list)
        for node in body.nodes:
            for name in dict.fromkeys(node.reads):
                self.readers[name].append(node)


@dataclass(frozen=True)
class Site:
    g: Graph
    values: dict[str, Any]  # the walk's own. A rule may replace one by an equal that is cheaper
    wiring: Wiring
    plan: Plan
    layers: dict[str, Layer] = field(default_factory=dict)
    shared: dict[Any, Any] = field(default_factory=dict)  # nodes that several rules need, made once

    def choose(self, node: OnnxNode, levels: tuple[Level, ...]) -> int:
        """Enters a layer with the precisions that it can have, and gives the plan's."""
        level = min(self.plan.levels.get(node.place, 0), len(levels) - 1)
        self.layers[node.place] = Layer(node.place, node.kind, levels, level)
        return level


# Gives a node's value, or None to leave the node to the next rule and at last to the importer.
Rule = Callable[[Site, OnnxCall], Any]
