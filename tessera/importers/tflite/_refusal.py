"""The one refusal of a model that cannot be lowered, and the way out that fits it."""

import json
from collections.abc import Sequence

from tessera._native import Refusal
from tessera.importers._support import Offences
from tessera.importers.tflite._islands import FUNCTIONS, Island
from tessera.importers.tflite._lowering import SubgraphWalk
from tessera.importers.tflite._reader import FLOATS, Operator, Slot
from tessera.ops import Tensor

_CUTS_SHOWN = 16
_QUANTIZE = (
    "Convert the model with full-integer quantisation: give the TFLite converter a "
    "representative_dataset and set supported_ops to [TFLITE_BUILTINS_INT8]."
)


def _cuts(walk: SubgraphWalk, operators: Sequence[Operator], outputs: Sequence[Slot]) -> list[str]:
    """The last integer tensors before the offences."""
    spoilt = {slot for offence in walk.model.offences for slot in offence.operator.outputs}
    for operator in operators:
        if spoilt.intersection(operator.inputs):
            spoilt.update(operator.outputs)
    wanted, cuts = {*outputs}, []
    for operator in reversed(operators):
        for slot in reversed([slot for slot in operator.outputs if slot in wanted]):
            if slot in spoilt or not isinstance(walk.values[slot], Tensor):
                wanted.update(filter(None, operator.inputs))
            elif (
                operator.kind != "QUANTIZE"
                or operator.inputs[0] not in walk.model.subgraphs[0].inputs
            ):
                cuts.append(slot.name)
    return cuts[::-1]


def _way_out(cuts: Sequence[str], tables: Sequence[str]) -> str:
    if not cuts:
        return f"{_QUANTIZE} If a part of it is integer, outputs= (--outputs) cuts it there."
    names = json.dumps(cuts[:_CUTS_SHOWN], ensure_ascii=False)
    more = f" and {len(cuts) - _CUTS_SHOWN} more" if len(cuts) > _CUTS_SHOWN else ""
    aside = f"Its other float operators ({', '.join(tables)}) become tables. " if tables else ""
    return (
        f"{aside}The integer part runs if you cut the model with outputs= (--outputs) and finish "
        f"in your own code. The last tensors before these operators are {names}{more}. Or: "
        f"{_QUANTIZE}"
    )


def refuse(
    walk: SubgraphWalk,
    operators: Sequence[Operator],
    outputs: Sequence[Slot],
    left_out: Sequence[Slot],
) -> None:
    """`left_out` are the outputs whose values no edge computes."""
    found = {offence.operator: offence.reason for offence in walk.model.offences}
    for operator in operators:
        if operator not in found and any(slot in left_out for slot in operator.outputs):
            found[operator] = f"it computes a {operator.outputs[0].dtype} output"
            if isinstance(walk.values.get(operator.outputs[0]), Island):
                found[operator] += " that can be infinite or NaN, or span over 63 bits"
    # A QUANTIZE is innocent of the floats that reach it, unless nothing else is to blame.
    causes = {operator: why for operator, why in found.items() if operator.kind != "QUANTIZE"}
    offences = Offences()
    for operator, reason in (causes or found).items():
        if not causes and operator.inputs[0] in walk.model.subgraphs[0].inputs:
            reason = "a float input must be float32 and have one quantisation"
        offences.add(operator.kind, operator.outputs[0].name if operator.outputs else "", reason)
    tables = {
        operator.kind
        for operator in operators
        if operator.kind in FUNCTIONS and operator not in found
        if operator.outputs[0].dtype in FLOATS
    }
    offences.refuse(_way_out(_cuts(walk, operators, outputs), sorted(tables)))
    message = f'output "{left_out[0].name}" is {left_out[0].dtype}, and no operator computes it'
    raise Refusal("unsupported_operator", f"{message}; leave it out with outputs= (--outputs)")
