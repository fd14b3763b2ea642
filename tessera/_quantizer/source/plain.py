"""Nodes and axes that do nothing at inference, and branches whose condition is known."""

from dataclasses import replace

from tessera._quantizer.source.building import FLOAT32, operands
from tessera._quantizer.source.draft import Draft, Rewrite, rewritten
from tessera.importers.onnx.extension import (
    Body,
    Namer,
    OnnxNode,
    ordered,
    renamed,
    type_name,
)

_CODES = {type_name(code): code for code in range(1, 14)}


def _plain_power(draft: Draft, node: OnnxNode) -> str | None:
    """With one number for its exponent. An exporter's 1 / (2 + 1e-6) is a square root."""
    x, name = node.inputs
    exponent = draft.array(name)
    if exponent.size != 1 or node.attributes or exponent.ndim > len(draft.shape(x)):
        return None
    is_root = abs(exponent.item() - 0.5) < 1e-6
    return draft.add("Sqrt", x) if is_root else draft.add_like(node, x, exponent.reshape(()))[0]


def drop(draft: Draft, node: OnnxNode) -> str | None:
    x, second, third = operands(node, 3)
    if node.kind == "Identity" or (node.kind == "Concat" and not second):
        return x
    if node.kind == "Dropout" and (not third or draft.scalar(third) == 0):
        return x
    if node.kind == "Cast" and draft.facts(x).dtype == draft.facts(node.outputs[0]).dtype:
        return x if draft.facts(x).dtype else None
    if node.kind == "CastLike" and (dtype := draft.facts(second).dtype) in _CODES:
        return x if draft.facts(x).dtype == dtype else draft.add("Cast", x, to=_CODES[dtype])
    if node.kind == "Pow":
        return _plain_power(draft, node)
    if node.kind == "Pad" and not any(draft.query(node).listed("pads", 1)):
        return x
    if node.kind == "Slice" and draft.shape(x) == draft.shape(node.outputs[0]):
        is_forward = min(draft.query(node).listed("steps", 4), default=1) > 0
        return x if is_forward else None
    if node.kind == "Expand" and draft.shape(x) == draft.shape(node.outputs[0]):
        return x
    return None


def as_float(draft: Draft, x: str) -> str:
    return x if draft.facts(x).dtype == "float32" else draft.add("Cast", x, to=FLOAT32)


def _with_branches_taken(body: Body) -> Body | None:
    """None if it has no If whose condition is a constant."""
    namer, nodes = Namer(body), list[OnnxNode]()
    constants, is_changed = dict(body.constants), False
    for node in body.nodes:
        if node.kind != "If" or node.inputs[0] not in constants:
            nodes.append(node)
            continue
        branch = node.attributes[
            "then_branch" if constants[node.inputs[0]].all() else "else_branch"
        ]
        branch = renamed(branch, {name: namer.fresh(name) for name in branch.names})
        pairs = zip(branch.outputs, node.outputs, strict=True)
        nodes += branch.nodes + [OnnxNode("Identity", (it,), (out,), {}) for it, out in pairs]
        constants |= branch.constants
        is_changed = True
    if not is_changed:
        return None
    return replace(body, nodes=ordered(nodes, body.outputs), constants=constants)


def settled(body: Body, *rewrites: Rewrite) -> Body:
    """Rewritten, and again after each branch that is taken, since that makes more shapes known."""
    body = rewritten(body, drop, *rewrites)
    while taken := _with_branches_taken(body):
        body = rewritten(taken, drop, *rewrites)
    return body
