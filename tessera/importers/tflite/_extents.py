"""The shapes of a model's inputs, and what to say when operators do not fit them."""

import math
from collections.abc import Mapping, Sequence

from tessera._layers.sizes import same_shape
from tessera._native import Refusal
from tessera.importers._flow import unknown
from tessera.importers._ranges import described
from tessera.importers.tflite._reader import Operator, Slot, Subgraph
from tessera.importers.tflite._schema import malformed

_INPUTS_SHOWN = 4


class Extents:
    """Each input's shape: the caller's, or else the one that the file was converted with."""

    def __init__(self, model: Subgraph, given: Mapping[str, Sequence[int]]) -> None:
        by_name = {slot.name: slot for slot in model.inputs}
        for name, shape in given.items():
            if name not in by_name:
                raise unknown("input", name, by_name)
            has_another_rank = by_name[name].has_rank and len(shape) != len(by_name[name].shape)
            if has_another_rank or min(shape, default=0) < 0:
                declared = list(by_name[name].signature)
                raise Refusal(
                    "shape_mismatch", f'input "{name}" is {declared}, not {described(shape)}'
                )
        self.shapes = {slot: tuple(given.get(slot.name, slot.shape)) for slot in model.inputs}
        self._outputs = model.outputs
        self._given = [slot for slot in model.inputs if slot.name in given]
        self._left = [slot for slot in model.inputs if slot.name not in given]

    def _listed(self, slots: Sequence[Slot]) -> str:
        shown = [
            f'"{slot.name}" as {described(self.shapes[slot])}' for slot in slots[:_INPUTS_SHOWN]
        ]
        return ", ".join(shown) + (" and more" if len(slots) > _INPUTS_SHOWN else "")

    def advice(self, beyond_batch: bool = False) -> str:
        """Names the inputs whose open dimensions nobody chose, if there are any."""
        if beyond_batch:
            slots = [slot for slot in self._left if -1 in slot.signature[1:]]
        else:
            slots = [slot for slot in self._left if -1 in slot.signature or not slot.has_rank]
        if not slots:
            return ""
        return (
            f"The file leaves dimensions open, and Tessera took {self._listed(slots)}; "
            "give the real sizes with shapes= (--shape)."
        )

    def compare(self, kind: str, slot: Slot, shape: tuple[int, ...]) -> list[str]:
        """Holds a derived shape to the file's, and gives any departure from TFLite Micro."""
        count, declared = math.prod(shape), math.prod(slot.shape)
        if self._given or count == declared:
            return []
        is_open = any(-1 in one.signature or not one.has_rank for one in self._left)
        if is_open and count == 0 and (kind.endswith("_2D") or slot in self._outputs):
            raise Refusal("shape_mismatch", f"its result is {list(shape)}, which is empty")
        contrast = f"its result is {list(shape)}, and the file declares {list(slot.shape)}"
        if not is_open and slot.has_fixed_shape and declared > 1:
            message = f"{contrast}; with an input in shapes= (--shape), every shape is derived anew"
            raise Refusal("shape_mismatch", message)
        return [f"{contrast}, to which TFLite Micro keeps"]

    def located(self, operator: Operator, error: Exception) -> Refusal:
        """The refusal for what a rule raised. A misfit is damage only at the file's own shapes."""
        place = operator.kind + (f' "{operator.outputs[0].name}"' if operator.outputs else "")
        changed = [slot for slot in self._given if not same_shape(self.shapes[slot], slot.shape)]
        cause = self.advice() or (
            f"The model was given {self._listed(changed)}." if changed else ""
        )
        if isinstance(error, Refusal):
            misfit = f"{place}: {error.message}"
            if not cause or error.code not in ("shape_mismatch", "graph_malformed"):
                return Refusal(error.code, misfit)
        else:
            misfit = f"the operands and options of {place} do not fit together ({error})"
        return Refusal("shape_mismatch", ". ".join([misfit, cause])) if cause else malformed(misfit)
