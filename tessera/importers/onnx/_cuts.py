"""A model that is cut at the front, so that tensors within it become its inputs."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from tessera._native import Refusal
from tessera.importers._flow import check_all_needed, not_computed, ordered, unknown
from tessera.importers._options import ImportOptions
from tessera.importers.onnx._functions import Namer
from tessera.importers.onnx._ports import chosen_outputs
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE, is_fused
from tessera.importers.onnx._reader import Body, Declared, OnnxNode

Finder = Callable[[str], Declared | None]
_UNKNOWN = Declared("undefined", None)


def _type_by_readers(body: Body, name: str) -> str:
    """For a result of an operator that the onnx package does not know."""
    for node in body.nodes:
        if node.inputs[:1] == (name,) and node.kind in QUANTIZE:
            return "float32"
        if node.kind in DEQUANTIZE or is_fused(node):
            for operand, zero in zip(node.inputs, node.inputs[2:], strict=False):
                if operand == name and zero in body.constants:
                    return body.declared[zero].dtype
    message = f'the file does not give the type of "{name}", so it cannot be an input'
    raise Refusal("invalid_argument", f"{message}; cut the model next to a quantiser")


def _is_complete(said: Declared) -> bool:
    """But for its batch, which has a default."""
    has_sizes = said.shape is not None and all(isinstance(n, int) for n in said.shape[1:])
    return has_sizes and said.dtype != _UNKNOWN.dtype


def _declaration(body: Body, name: str, finders: Sequence[Finder]) -> Declared:
    """From the first source that knows it all, or else as much as any of them knows."""
    known, sources = [], list[Finder]([body.declared.get, *finders])
    for find in sources:
        known.append(find(name) or _UNKNOWN)
        if _is_complete(known[-1]):
            return known[-1]
    dtype = next((it.dtype for it in known if it.dtype != _UNKNOWN.dtype), None)
    shape = next((it.shape for it in known if it.shape is not None), None)
    return Declared(dtype or _type_by_readers(body, name), shape)


def _on_its_grid(
    nodes: list[OnnxNode], name: str, spare: str, constants: Container[str], namer: Namer
) -> list[OnnxNode]:
    """A float input that stands for a dequantised tensor is quantised as that tensor was."""
    maker = next((it for it in nodes if spare in it.outputs and it.kind in DEQUANTIZE), None)
    if (
        maker is None
        or len(maker.inputs) != 3
        or not all(it in constants for it in maker.inputs[1:])
    ):
        return nodes
    levels, kind = namer.fresh(f"{name}/levels"), QUANTIZE[DEQUANTIZE.index(maker.kind)]
    quantizer = replace(maker, kind=kind, inputs=(name, *maker.inputs[1:]), outputs=(levels,))
    others = [
        replace(it, inputs=tuple(spare if each == name else each for each in it.inputs))
        for it in nodes
        if it is not maker
    ]
    return [quantizer, replace(maker, inputs=(levels, *maker.inputs[1:])), *others]


def starting_at(body: Body, options: ImportOptions, finders: Sequence[Finder]) -> Body:
    """The model with these inputs, and after them those of its own that the outputs still need.

    `finders` are asked in turn for the type and shape of a tensor that the file does not declare.
    """
    names = options.inputs or ()
    known = [*body.inputs, *(name for node in body.nodes for name in node.outputs if name)]
    for name in names:
        if name not in known:
            raise not_computed(name) if name in body.constants else unknown("tensor", name, known)
    # A node with several results may still be needed for the others.
    namer = Namer(body)
    spare = {name: namer.fresh(name) for name in names}
    nodes = [replace(it, outputs=tuple(spare.get(n, n) for n in it.outputs)) for it in body.nodes]
    for name in names:
        nodes = _on_its_grid(nodes, name, spare[name], body.constants, namer)
    ends = chosen_outputs(body, options.outputs)
    used = {*ends, *(name for node in ordered(nodes, ends) for name in node.reads)}
    check_all_needed(names, used)
    inputs = [name for name in dict.fromkeys([*names, *body.inputs]) if name in used]
    declared = {name: _declaration(body, name, finders) for name in names}
    return replace(body, nodes=nodes, inputs=inputs, declared=body.declared | declared)
