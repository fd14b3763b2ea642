"""The ONNX importer: QDQ, QOperator and integer models, defined in integers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tessera._layers import Imprecise, Unsupported
from tessera._layers.values import RANGES, is_integer
from tessera._native import Refusal
from tessera.importers._flow import ordered
from tessera.importers._options import ImportOptions
from tessera.importers._ranges import OpenAxes
from tessera.importers._support import Missing
from tessera.importers.onnx import (  # noqa: F401 - each enters its rules in the table
    _casts,
    _contractions,
    _cuts,
    _elementwise,
    _indexing,
    _movement,
    _normalization,
    _open,
    _padding,
    _ports,
    _quantization,
    _reductions,
    _resize,
    _selection,
    _specials,
    _windows,
)
from tessera.importers.onnx._advice import IN_FLOATS, pointing_to_quantizer
from tessera.importers.onnx._functions import inlined
from tessera.importers.onnx._reader import Body, Declared, OnnxNode, inferred, malformed, read
from tessera.importers.onnx._rules import RULES
from tessera.importers.onnx._walk import Extension, GraphWalk
from tessera.ops import Graph

__all__ = ["LOWERING", "lower", "operators"]

LOWERING = "onnx/1"
# Makes a walk's extension from its graph and its values by name, which the extension may replace.
Extend = Callable[[Graph, dict[str, Any]], Extension]


def _declare_input(
    walk: GraphWalk, name: str, given: tuple[int, ...] | None, nodes: Sequence[OnnxNode]
) -> None:
    g, said = walk.g, walk.body.declared[name]
    shape = _ports.input_shape(walk.body, name, walk.symbols) if given is None else given
    walk.axes.declare(g, shape)
    walk.open_shapes.declare(name, said.shape, shape, given is not None)
    if walk.extension and (value := walk.extension.input(name, shape, said.dtype)) is not None:
        walk.values[name] = value
    elif said.dtype in RANGES:
        grid = _ports.port_grid(name, nodes, walk.call)
        walk.values[name] = _ports.integer_input(g, name, shape, said.dtype, grid)
    elif said.dtype == "float32":
        walk.values[name] = _ports.float_input(g, name, shape, nodes, walk.call, walk.served)
        walk.unquantized.add(name)
    else:
        walk.offences.add("input", name, f"it has the type {said.dtype}")
        walk.values[name] = Missing
        walk.spoilt.add(name)
        if "float" in said.dtype:
            walk.floating.add(name)


def _declare_output(walk: GraphWalk, name: str, nodes: Sequence[OnnxNode]) -> None:
    if name not in walk.values:
        raise malformed(f'nothing defines the output "{name}"')
    if name in walk.spoilt:
        return
    port = OnnxNode("output", (name,), (f"\0{name}",), {})  # a place that no tensor has
    try:
        value = _open.computed(walk.g, walk.values[name])
        if _padding.depends_on_data(value):
            zero_point = _ports.port_grid(name, nodes, walk.call).get("zero_point", 0)
            value = _padding.as_output(walk.call(port), value, zero_point)
        if walk.extension and walk.extension.output(name, value):
            return
        if name in walk.unquantized:
            raise Unsupported(IN_FLOATS)
        if isinstance(value, np.ndarray) and value.dtype.name not in (*RANGES, "float32"):
            raise Unsupported(f"it gives {value.dtype}")
        grid = _ports.port_grid(name, nodes, walk.call) if is_integer(value) else {}
        _ports.declare_output(walk.g, name, value, grid)
    except Unsupported as reason:
        if isinstance(reason, Imprecise) and walk.take_care(port):
            _declare_output(walk, name, nodes)
        else:
            source = OnnxNode("input", (), (name,), {})
            walk.offend(next((node for node in nodes if name in node.outputs), source), reason)


def _walked(
    body: Body, options: ImportOptions, axes: OpenAxes, careful: set[str], extend: Extend | None
) -> GraphWalk:
    outputs = _ports.chosen_outputs(body, options.outputs)
    nodes = ordered(_specials.without_widening(body.nodes), outputs)
    used = {*outputs, *(name for node in nodes for name in node.reads)}
    shapes = axes.shapes
    walk = GraphWalk(body, _ports.bound_symbols(body, shapes), axes, careful)
    walk.extension = extend(walk.g, walk.values) if extend else None
    rest = walk.fold(nodes)
    for name in body.inputs:
        if name in used or not options.outputs:
            _declare_input(walk, name, shapes.get(name), rest)
    walk.run(rest)
    for name in outputs:
        _declare_output(walk, name, nodes)
    if walk.offences:
        walk.refuse(nodes, outputs)
    return walk


def lower_body(body: Body, options: ImportOptions, extend: Extend | None = None) -> Graph:
    """As `lower`, for a model that is read and whose functions are written out."""
    axes = OpenAxes(options.shapes, _ports.symbols_of(body))
    with np.errstate(all="ignore"):  # floats follow IEEE 754 into infinities, as ONNX's do
        walk = axes.lowered(lambda: _walked(body, options, axes, set(), extend))
        if careful := walk.careful:  # a second walk leaves out the attempts that failed
            walk = axes.lowered(lambda: _walked(body, options, axes, careful, extend))
    return walk.g


def _lowered_as(body: Body, name: str) -> Declared | None:
    """A tensor's type and shape, if the model lowers that far. Its batch is left open."""
    try:
        with np.errstate(all="ignore"):
            value = _walked(body, ImportOptions((name,)), OpenAxes({}, {}), set(), None).values[
                name
            ]
    except Refusal:
        return None
    batch = [""] if value.shape[:1] == (1,) else value.shape[:1]
    return Declared(str(getattr(value, "dtype", "float32")), (*batch, *value.shape[1:]))


def lower(data: bytes, options: ImportOptions) -> Graph:
    """The model as a graph, or one refusal that lists every operator in the way."""
    if options.rounding not in (None, "half_even"):
        message = f'ONNX rounds ties to even, so rounding cannot be "{options.rounding}"'
        raise Refusal("invalid_argument", message)
    body = inlined(*read(data, options.folder))
    if options.inputs:
        body = _cuts.starting_at(body, options, [inferred(data).get, partial(_lowered_as, body)])
    with pointing_to_quantizer(body):
        return lower_body(body, options)


def operators() -> dict[str, str]:
    """Each supported operator, with what it takes and its limits."""
    notes = {kind: rule.note for kind, rule in RULES.items()} | {
        "If": "of a constant condition, or one that a selection is empty"
    }
    return dict(sorted(notes.items()))
