"""Runs of reshapes and transposes in their shortest form, and shapes read from the inputs.

Exporters fold the batch into other axes on the way to a MatMul, and unfold it afterwards. With an
open batch and an open length, the folded axis has a size that no extent gives.
"""

from tessera._quantizer.source.building import (
    RESHAPES,
    permutation,
    reshaped,
    shape_tensor,
    transposed,
)
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.sizes import Shape, product
from tessera.importers.onnx.extension import OnnxNode

_LONGEST_RUN = 12
Groups = list[list[int]]  # for each axis, those of the run's source that are folded into it


def _regrouped(groups: Groups, source: Shape, target: Shape) -> Groups | None:
    """After a reshape, unless that splits an axis of the source."""
    waiting = [axis for group in groups for axis in group]
    result: Groups = [[] for _ in target]
    for group, size in zip(result, target, strict=True):
        while product(source[axis] for axis in group) != size:
            if not waiting:
                return None
            group.append(waiting.pop(0))
    return None if waiting else result


def _followed(draft: Draft, run: list[OnnxNode]) -> Groups | None:
    source = draft.shape(run[0].inputs[0])
    groups: Groups | None = [[] if size == 1 else [axis] for axis, size in enumerate(source)]
    for node in run:
        if groups is None:
            break
        if node.kind == "Transpose":
            groups = [groups[axis] for axis in permutation(draft, node)]
        else:
            groups = _regrouped(groups, source, draft.shape(node.outputs[0]))
    return groups


def _shortest(draft: Draft, x: str, groups: Groups, target: Shape) -> str:
    """A transpose and then a reshape, each only if it is needed."""
    source = draft.shape(x)
    order = [axis for group in groups for axis in group]
    units = [axis for axis in range(len(source)) if axis not in order]
    if len(source) == len(target) and all(len(group) < 2 for group in groups):
        return transposed(draft, x, [group[0] if group else units.pop(0) for group in groups])
    if order != sorted(order):
        x = transposed(draft, x, units + order)
    return reshaped(draft, x, target)


def shorten(draft: Draft, node: OnnxNode) -> str | None:
    run: list[OnnxNode] = []
    name, target = node.outputs[0], draft.shape(node.outputs[0])
    while len(run) < _LONGEST_RUN and (step := draft.maker(name, "Transpose", *RESHAPES)):
        run.insert(0, step)
        name = step.inputs[0]
    if not run or 0 in target:
        return None
    for start in range(len(run)):
        x, rest = run[start].inputs[0], run[start:]
        if draft.facts(x).shape is None:
            continue
        if all(step.kind in RESHAPES for step in rest):
            is_short = len(rest) == 1 and draft.shape(x) != target
            return None if is_short else _reshaped_as(draft, x, node)
        if len(rest) > 1 and (groups := _followed(draft, rest)) is not None:
            return _shortest(draft, x, groups, target)
    return None


def _reshaped_as(draft: Draft, x: str, node: OnnxNode) -> str:
    """`x` in the shape of a node's result, which need not be made to learn that shape."""
    result = node.outputs[0]
    target = draft.shape(result)
    if draft.shape(x) == target:
        return x
    own = [size for size in target if draft.symbols.places[size][0] == result]
    unknown = [size for size in own if not isinstance(size, int)]
    if len(unknown) > 1:
        return result
    sizes = [-1 if size in unknown else size for size in target]
    return draft.add("Reshape", x, shape_tensor(draft, sizes))


def read_sizes_early(draft: Draft, node: OnnxNode) -> str | None:
    """So that no tensor is computed only for its shape, and layers share their arithmetic."""
    dtype, shape, numbers = draft.facts(node.outputs[0])
    sizes = [number for number in numbers or () if number is not None]
    if dtype != "int64" or numbers is None or len(sizes) < len(numbers):
        return None
    listed = shape_tensor(draft, sizes)
    return listed if shape else draft.add("Gather", listed, 0)
