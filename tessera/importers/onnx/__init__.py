"""The ONNX importer: QDQ, QOperator and integer models, defined in integers."""

from collections.abc import Sequence

import numpy as np

from tessera._layers import Unsupported
from tessera._layers.values import RANGES, is_integer
from tessera._native import Refusal
from tessera.importers._flow import ordered
from tessera.importers._options import ImportOptions
from tessera.importers._support import Missing
from tessera.importers.onnx import (  # noqa: F401 - each enters its rules in the table
    _contractions,
    _elementwise,
    _indexing,
    _movement,
    _normalization,
    _ports,
    _quantization,
    _reductions,
    _resize,
    _windows,
)
from tessera.importers.onnx._reader import OnnxNode, malformed, read
from tessera.importers.onnx._rules import RULES
from tessera.importers.onnx._walk import GraphWalk
from tessera.ops import Graph

__all__ = ["LOWERING", "lower", "operators"]

LOWERING = "onnx/1"


def _declare_input(
    walk: GraphWalk, name: str, shape: tuple[int, ...], nodes: Sequence[OnnxNode]
) -> None:
    g, dtype = walk.g, walk.body.declared[name].dtype
    if dtype in RANGES:
        walk.values[name] = _ports.integer_input(g, name, shape, dtype, walk.port_grid(name, nodes))
    elif dtype == "float32":
        walk.values[name] = _ports.float_input(g, name, shape, nodes, walk.call, walk.served)
        walk.unquantized.add(name)
    else:
        walk.offences.add("input", name, f"it has the type {dtype}")
        walk.values[name] = Missing
        walk.spoilt.add(name)
        if "float" in dtype:
            walk.floating.add(name)


def _declare_output(walk: GraphWalk, name: str, nodes: Sequence[OnnxNode]) -> None:
    if name not in walk.values:
        raise malformed(f'nothing defines the output "{name}"')
    if name in walk.spoilt:
        return
    value = walk.values[name]
    try:
        if name in walk.unquantized:
            raise Unsupported("it computes in float32")
        if isinstance(value, np.ndarray) and value.dtype.name not in (*RANGES, "float32"):
            raise Unsupported(f"it gives {value.dtype}")
        grid = walk.port_grid(name, nodes) if is_integer(value) else {}
        _ports.declare_output(walk.g, name, value, grid)
    except Unsupported as reason:
        maker = next(
            (node for node in nodes if name in node.outputs), OnnxNode("input", (), (name,), {})
        )
        walk.offend(maker, str(reason))


def lower(data: bytes, options: ImportOptions) -> Graph:
    """The model as a graph, or one refusal that lists every operator in the way."""
    if options.rounding not in (None, "half_even"):
        message = f'ONNX rounds ties to even, so rounding cannot be "{options.rounding}"'
        raise Refusal("invalid_argument", message)
    body, opset = read(data, options.folder)
    outputs = _ports.chosen_outputs(body, options.outputs)
    nodes = ordered(body.nodes, outputs)
    used = {*outputs, *(name for node in nodes for name in node.reads)}
    walk = GraphWalk(
        body, opset, _ports.bound_symbols(body, options.shapes), values={**body.constants}
    )
    with np.errstate(all="ignore"):  # floats follow IEEE 754 into infinities, as ONNX's do
        rest = walk.fold(nodes)
        for name in body.inputs:
            if name in used or not options.outputs:
                shape = options.shapes.get(name)
                shape = _ports.input_shape(body, name, walk.symbols) if shape is None else shape
                _declare_input(walk, name, shape, rest)
        walk.run(rest)
        for name in outputs:
            _declare_output(walk, name, nodes)
    if walk.offences:
        walk.refuse(nodes, outputs)
    return walk.g


def operators() -> dict[str, str]:
    """Each supported operator, with what it takes and its limits."""
    notes = {kind: rule.note for kind, rule in RULES.items()} | {"If": "of a constant condition"}
    return dict(sorted(notes.items()))
