"""A detector is measured on what its selection reads.

After a NonMaxSuppression, the slightest error can swap two rows or add one. So its results cannot
be compared element by element, while the boxes and scores that decide them can.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from tessera.importers.onnx.extension import Body, OnnxNode, ordered

WORDS = ", before the model selects among its boxes"
_SELECTING = ("NonMaxSuppression", "NonZero", "Compress")
_LAYERS = ("Conv", "ConvTranspose", "tessera.Linear", "tessera.Attention")
_OF_SHAPES = ("Shape", "Size")
_VIEWS = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_DECISIONS = ("ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def _after(body: Body, names: Iterable[str]) -> Iterator[OnnxNode]:
    reached = set(names)
    for node in body.nodes:
        if not reached.isdisjoint(node.reads):
            reached.update(node.outputs)
            yield node


def _selects(body: Body, node: OnnxNode, varying: Container[str]) -> bool:
    """A TopK does where a model ends by gathering rows in its order, as YOLOv10 does."""
    deciding = node.inputs[1:] if node.kind == "Compress" else node.inputs
    if node.kind in _SELECTING:
        return any(name in varying for name in deciding)
    if node.kind == "TopK" and node.inputs[0] in varying:
        later = list(_after(body, node.outputs[1:]))
        gathers = any(it.kind.startswith("Gather") and it.inputs[0] in varying for it in later)
        return gathers and not any(it.kind in _LAYERS for it in later)
    branches = (it for it in node.attributes.values() if isinstance(it, Body))
    return any(inner.kind == "NonMaxSuppression" for it in branches for inner in it.nodes)


def _measured_at(body: Body) -> list[str]:
    """The outputs, with those that follow a selection replaced by the floats that it reads.

    A view stands for its tensor, and a decision for the floats that it is made from. Most
    candidates are background, whose best class is a matter of chance.
    """
    floats = {name: [name] for name in body.inputs}  # for each tensor that varies with the data
    selected, decided, read = set[str](), set[str](), list[str]()
    for node in body.nodes:
        sources = [name for name in node.reads if name in floats]
        behind = [name for source in sources for name in floats[source]]
        if not selected.isdisjoint(node.reads) or _selects(body, node, floats):
            selected.update(node.outputs)
            read += behind
        elif sources and node.kind not in _OF_SHAPES:
            if node.kind in _DECISIONS or decided.issuperset(sources):
                decided.update(node.outputs)
            is_own = node.kind not in _VIEWS and node.place not in decided
            floats |= {
                name: [name] if is_own else [*dict.fromkeys(behind)] for name in node.outputs
            }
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
