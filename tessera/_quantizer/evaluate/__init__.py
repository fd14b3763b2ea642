"""Runs a float model, with the same bits on every host.

arithmetic   sums, products and functions
windows      convolutions and pools
operators    each float operator's result
borrowed     the operators that the importer computes
gradients    how much each tensor matters to the outputs
statistics   what each channel holds
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._native import Refusal
from tessera._quantizer.evaluate import operators
from tessera.importers.onnx.extension import RULES, Body, Offences, OnnxCall, OnnxNode, ordered
from tessera.ops import Graph

Tensors = Mapping[str, Array]
# Hears of each node, with its operands and its results.
Observer = Callable[[OnnxCall, list[Array]], object]
_FAULTS = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError)
_WAY_OUT = "Export the model without them, or only the part before them."


def _nodes_within(body: Body) -> Iterator[OnnxNode]:
    for node in body.nodes:
        yield node
        if node.kind == "If":
            for branch in node.attributes.values():
                yield from _nodes_within(branch) if isinstance(branch, Body) else ()


def check_operators(body: Body) -> None:
    """One refusal that lists every operator that is not known."""
    offences = Offences()
    for node in _nodes_within(body):
        if not (node.kind in RULES or node.kind == "If" or operators.has_form(node.kind)):
            offences.add(node.kind, node.place, "it has no integer lowering")
    offences.refuse(_WAY_OUT)


def _computed(call: OnnxCall) -> list[Array]:
    node = call.node
    try:
        results = operators.computed(call)
        if any(node.outputs[len(results) :]):
            raise Unsupported(
                f"it has {len(node.outputs)} outputs, and {len(results)} are computed"
            )
    except Unsupported as reason:
        offences = Offences()
        offences.add(node.kind, node.place, str(reason))
        offences.refuse(_WAY_OUT)
        raise
    except Refusal as error:
        raise Refusal(error.code, f'{node.kind} "{node.place}": {error.message}') from error
    except _FAULTS as error:
        shapes = ", ".join(str(list(it.shape)) for it in call.given if it is not None)
        message = f'{node.kind} "{node.place}" does not fit its operands of {shapes} ({error})'
        raise Refusal("shape_mismatch", message) from error
    return results


def _run(body: Body, values: dict[str, Any], observe: Observer | None) -> list[Array]:
    values |= body.constants
    nodes, g = ordered(body.nodes, body.outputs), Graph()
    last_readers = {name: node for node in nodes for name in node.reads}
    for node in nodes:
        if missing := [name for name in node.reads if name not in values]:
            message = f'nothing defines "{missing[0]}", which {node.kind} "{node.place}" reads'
            raise Refusal("model_malformed", message)
        call = OnnxCall(g, node, [values.get(name) for name in node.inputs])
        if node.kind == "If":
            branch = call.attr("then_branch" if call.value().all() else "else_branch")
            results = _run(branch, dict(values), observe)
        else:
            results = _computed(call)
        values.update(zip(node.outputs, results, strict=False))
        values.pop("", None)
        if observe:
            observe(call, results)
        for name in node.reads:
            if last_readers[name] is node and name not in body.outputs:
                values.pop(name, None)
    return [values[name] for name in body.outputs]


def evaluate(body: Body, inputs: Tensors, observe: Observer | None = None) -> dict[str, Array]:
    """The outputs by name. A tensor is freed after its last reader."""
    with np.errstate(all="ignore"):  # floats follow IEEE 754 into infinities, as ONNX's do
        return dict(zip(body.outputs, _run(body, dict(inputs), observe), strict=True))
