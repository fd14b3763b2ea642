"""A canonical float model as an integer graph: the importer's walk, with rules for floats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tessera._layers import edges
from tessera._quantizer.lower.plan import Lowered, Plan
from tessera._quantizer.lower.site import Rule, Site, Wiring
from tessera.importers.onnx.extension import Body, ImportOptions, OnnxCall, lower_body
from tessera.ops import Graph


@dataclass(frozen=True)
class _Rules:
    """The extension of one walk."""

    site: Site
    rules: Sequence[Rule]
    advance: Callable[[], object]

    def input(self, name: str, shape: tuple[int, ...], dtype: str) -> Any:
        return edges.fine_input(self.site.g, name, shape, 2.0**-18) if dtype == "float32" else None

    def lower(self, call: OnnxCall) -> Any:
        self.advance()
        results = (rule(self.site, call) for rule in self.rules)
        return next((result for result in results if result is not None), None)

    def output(self, name: str, value: Any) -> bool:
        return False


def lower(
    body: Body,
    options: ImportOptions,
    plan: Plan,
    calibrated: Sequence[Rule] = (),
    advance: Callable[[], object] = lambda: None,
) -> Lowered:
    """`calibrated` are asked for each node that no rule here takes. `advance` hears of each."""
    wiring, sites = Wiring(body), list[Site]()

    def extend(g: Graph, values: dict[str, Any]) -> _Rules:
        sites[:] = [Site(g, values, wiring, plan)]
        return _Rules(sites[0], calibrated, advance)

    graph = lower_body(body, options, extend)
    return Lowered(graph, sites[0].layers, sites[0].values)
