"""A canonical float model as an integer graph: the importer's walk, with rules for floats.

plan, site     what a lowering is given, and what its rules share
wiring, roles  what a rule must know of the nodes after its own
passage        between the importer's values and `_layers.rows`
balancing      the input of a linear layer, centred and balanced
ports          inputs and outputs

Each other module holds the rules for one family of nodes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tessera._quantizer.lower import (
    activations,
    attention,
    convolutions,
    functions,
    linear,
    masks,
    means,
    norms,
    ports,
    products,
    spreads,
    tables,
)
from tessera._quantizer.lower.plan import Lowered, Plan
from tessera._quantizer.lower.roles import ACTIVATE, ATTENTION, LINEAR, NORM, roles_in
from tessera._quantizer.lower.site import Rule, Site
from tessera._quantizer.lower.wiring import Wiring
from tessera.importers.onnx.extension import Body, ImportOptions, OnnxCall, OnnxNode, lower_body
from tessera.ops import Graph

_RULES: dict[str, Sequence[Rule]] = {
    LINEAR: [linear.lower],
    NORM: [norms.lower],
    ACTIVATE: [activations.lower],
    ATTENTION: [attention.lower],
    "Conv": [convolutions.lower],
    "Gather": [tables.lower],
    "MatMul": [products.matmul],
    "Mul": [activations.gated],
    "Div": [means.lower, products.magnifying],
    "Log": [products.magnifying, functions.logarithm],
    "Pow": [products.magnifying, functions.power],
    "Softsign": [functions.softsign],
    **dict.fromkeys(("Reciprocal", "Sqrt"), (products.magnifying,)),
    **dict.fromkeys(("InstanceNormalization", "GroupNormalization"), (spreads.lower,)),
    **dict.fromkeys(("Sin", "Cos"), (functions.wave,)),
    **dict.fromkeys(("Floor", "Ceil", "Round", "Cast"), (functions.whole,)),
}


@dataclass(frozen=True)
class _Rules:
    """The extension of one walk."""

    site: Site
    calibrated: Sequence[Rule]
    advance: Callable[[], object]
    retried: set[str]  # the outputs whose recipes were lowered again, in this walk or the last

    def input(self, name: str, shape: tuple[int, ...], dtype: str) -> Any:
        return ports.declare_input(self.site, name, shape, dtype)

    def lower(self, call: OnnxCall) -> Any:
        self.advance()
        own = _RULES.get(call.node.kind, ())
        results = (rule(self.site, call) for rule in (masks.tamed, *self.calibrated, *own))
        return next((result for result in results if result is not None), None)

    def output(self, name: str, value: Any) -> bool:
        return ports.declare_output(self.site, name, value, self.retried)


def _siblings_together(wiring: Wiring) -> list[OnnxNode]:
    """Linear layers that follow each other on one input quantise it once."""
    nodes: dict[int, OnnxNode] = {}
    for node in wiring.body.nodes:
        readers = wiring.readers[node.inputs[0]] if node.kind == LINEAR else ()
        for each in (node, *(it for it in readers if it.kind == LINEAR)):
            nodes.setdefault(id(each), each)
    return list(nodes.values())


def lower(
    body: Body,
    options: ImportOptions,
    plan: Plan,
    calibrated: Sequence[Rule] = (),
    advance: Callable[[], object] = lambda: None,
) -> Lowered:
    """`calibrated` are asked for each node before the rules here. `advance` hears of each."""
    wiring, sites, retried = Wiring(body), list[Site](), set[str]()
    roles = roles_in(wiring)

    def extend(g: Graph, values: dict[str, Any]) -> _Rules:
        sites[:] = [Site(g, values, wiring, roles, plan)]
        return _Rules(sites[0], calibrated, advance, retried)

    graph = lower_body(replace(body, nodes=_siblings_together(wiring)), options, extend)
    return Lowered(graph, sites[0].layers, sites[0].values)
