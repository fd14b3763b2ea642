"""What the quantiser's rules share during one walk."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tessera._quantizer.lower.plan import Layer, Level, Plan
from tessera._quantizer.lower.roles import Roles
from tessera._quantizer.lower.wiring import Wiring
from tessera.importers.onnx.extension import OnnxCall, OnnxNode
from tessera.ops import Graph

T = TypeVar("T")


@dataclass(frozen=True)
class Site:
    g: Graph
    values: dict[str, Any]  # the walk's own. A rule may replace one by an equal that is cheaper
    wiring: Wiring
    roles: Roles
    plan: Plan
    layers: dict[str, Layer] = field(default_factory=dict)
    shared: dict[Any, Any] = field(default_factory=dict)  # nodes that several rules need, made once

    def choose(self, node: OnnxNode, levels: tuple[Level, ...]) -> int:
        """Enters a layer with the precisions that it can have, and gives the plan's."""
        level = min(self.plan.levels.get(node.place, 0), len(levels) - 1)
        self.layers[node.place] = Layer(node.place, node.kind, levels, level)
        return level

    def once(self, key: Any, make: Callable[[], T]) -> T:
        """What `make` adds to this walk's graph, which it does only the first time."""
        if key not in self.shared:
            self.shared[key] = make()
        made: T = self.shared[key]
        return made

    def remembered(self, key: Any, basis: Any, work: Callable[[], T]) -> T:
        """What `work` gives, which is kept for later lowerings while its `basis` stays equal."""
        if key not in self.plan.memo or self.plan.memo[key][0] != basis:
            self.plan.memo[key] = basis, work()
        result: T = self.plan.memo[key][1]
        return result


# Gives a node's value, or None to leave the node to the next rule and at last to the importer.
Rule = Callable[[Site, OnnxCall], Any]
