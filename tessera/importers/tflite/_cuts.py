"""A model that is cut at the front, so that tensors within it become its inputs."""

from collections.abc import Sequence
from dataclasses import replace

from tessera.importers._flow import check_all_needed, not_computed, unknown
from tessera.importers.tflite._ports import needed
from tessera.importers.tflite._reader import Slot, Subgraph


def starting_at(
    subgraphs: Sequence[Subgraph], names: Sequence[str], outputs: Sequence[Slot]
) -> Subgraph:
    """The model with these inputs, and after them those of its own that `outputs` still need."""
    model = subgraphs[0]
    by_name = {slot.name: slot for slot in model.slots}
    computed = {slot for operator in model.operators for slot in operator.outputs}
    for name in names:
        if name not in by_name:
            raise unknown("tensor", name, by_name)
        if by_name[name] not in computed and by_name[name] not in model.inputs:
            raise not_computed(name)
    starts = [by_name[name] for name in names]
    # An operator with several results may still be needed for the others.
    spare = {slot: replace(slot, name=f"{slot.name}#computed") for slot in starts}
    operators = [
        replace(operator, outputs=[spare.get(slot, slot) for slot in operator.outputs])
        for operator in model.operators
    ]
    cut = replace(model, operators=operators)
    used = {
        *outputs,
        *(slot for it in needed([cut, *subgraphs[1:]], outputs) for slot in it.inputs),
    }
    check_all_needed(names, {slot.name for slot in used if slot})
    inputs = [slot for slot in dict.fromkeys([*starts, *model.inputs]) if slot in used]
    return replace(cut, inputs=inputs)
