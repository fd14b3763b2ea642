"""A detector is measured on what its selection reads.

After a NonMaxSuppression, the slightest error can swap two rows or add one. So its results cannot
be compared element by element, while the boxes and scores that decide them can.
"""

from dataclasses import replace

from tessera.importers.onnx.extension import Body, OnnxNode, ordered

_SELECTING = ("NonMaxSuppression", "NonZero", "Compress")
_OF_SHAPES = ("Shape", "Size")
WORDS = ", before the model selects among its boxes"


def _selects(node: OnnxNode, varying: set[str]) -> bool:
    deciding = node.inputs[1:] if node.kind == "Compress" else node.inputs
    if node.kind in _SELECTING and not varying.isdisjoint(deciding):
        return True
    branches = (it for it in node.attributes.values() if isinstance(it, Body))
    return any(inner.kind == "NonMaxSuppression" for body in branches for inner in body.nodes)


def _measured_at(body: Body) -> list[str]:
    """The outputs, with those that follow a selection replaced by the tensors that it reads."""
    varying, selected, read = set(body.inputs), set[str](), list[str]()
    for node in body.nodes:
        if _selects(node, varying) or not selected.isdisjoint(node.reads):
            selected.update(node.outputs)
            read += (name for name in node.reads if name in varying)
        elif node.kind not in _OF_SHAPES and not varying.isdisjoint(node.reads):
            varying.update(node.outputs)
    return list(dict.fromkeys(name for name in (*body.outputs, *read) if name not in selected))


def _ending_at(body: Body, outputs: list[str]) -> Body:
    return replace(body, nodes=ordered(body.nodes, outputs), outputs=outputs)


def measured(as_written: Body, canonical: Body) -> tuple[Body, Body]:
    """The parts of the two that are compared: themselves, unless an output follows a selection."""
    outputs = _measured_at(canonical)
    if set(canonical.outputs) <= set(outputs):
        return as_written, canonical
    judge = as_written if set(outputs) <= set(as_written.names) else canonical
    return _ending_at(judge, outputs), _ending_at(canonical, outputs)
