"""The one refusal of a model that cannot be lowered, and the way out that fits it."""

import json
from collections.abc import Sequence

from tessera._native import Refusal
from tessera.importers._support import Offences
from tessera.importers.tflite._constants import FLOATS, INTEGERS
from tessera.importers.tflite._islands import FUNCTIONS, Island
from tessera.importers.tflite._lowering import SubgraphWalk
from tessera.importers.tflite._reader import Operator, Slot
from tessera.ops import Tensor

_CUTS_SHOWN = 16
_QUANTIZE = (
    "Convert the model with full-integer quantisation: give the TFLite converter a "
    "representative_dataset and set supported_ops to [TFLITE_BUILTINS_INT8], or give "
    "ai-edge-quantizer a static recipe."
)


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _CUTS_SHOWN} more" if len(names) > _CUTS_SHOWN else ""
    return json.dumps(names[:_CUTS_SHOWN], ensure_ascii=False) + more


def _starts(
    walk: SubgraphWalk, operators: Sequence[Operator], outputs: Sequence[Slot]
) -> list[str]:
    """The first tensors after the offences, if a model that starts there has none."""
    offending = {offence.operator for offence in walk.model.offences}
    wanted, starts = {*outputs}, dict[Slot, None]()
    for operator in reversed(operators):
        reached = [slot for slot in operator.outputs if slot in wanted]
        if operator not in offending:
            wanted.update(filter(None, operator.inputs if reached else ()))
            continue
        for slot in reached:
            source = operator.inputs[0] if operator.kind == "QUANTIZE" else None
            if source and source.dtype == "float32" and walk.model.uses.grid(source):
                starts[source] = None
            elif slot.dtype in INTEGERS and slot not in outputs:
                starts[slot] = None
            else:
                return []
    is_own = not starts.keys().isdisjoint(walk.model.subgraphs[0].inputs)
    return [] if is_own else [slot.name for slot in reversed(starts)]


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


def _float_advice(walk: SubgraphWalk) -> str:
    """Quantising is a way out only for a model with floats, and no quantised activations yet."""
    operators = [one for subgraph in walk.model.subgraphs for one in subgraph.operators]
    computed = [slot for operator in operators for slot in operator.outputs]
    activations = [*walk.model.subgraphs[0].inputs, *computed]
    has_floats = any(slot.dtype in FLOATS for slot in activations)
    return _QUANTIZE if has_floats and not any(slot.quantized for slot in activations) else ""


def _way_out(
    walk: SubgraphWalk,
    cuts: Sequence[str],
    starts: Sequence[str],
    tables: Sequence[str],
    is_cut: bool,
) -> str:
    advice = []
    if cuts:
        if tables:
            advice.append(f"Its other float operators ({', '.join(tables)}) become tables.")
        how = "move the cut in" if is_cut else "cut the model with"
        advice.append(
            f"The integer part runs if you {how} outputs= (--outputs) and finish in your own "
            f"code. The last tensors before these operators are {_names(cuts)}."
        )
    if starts:
        advice.append(
            "The part after these operators runs if you compute them in your own code, and start "
            f"the model with inputs={_names(starts)} (--inputs)."
        )
    if quantize := _float_advice(walk):
        advice.append(quantize)
    elif not cuts and not starts:
        advice.append(
            "No integer layer lies before them. Export the model without them, and compute them "
            "in your own code; `tessera registry` lists what Tessera runs."
        )
    return " ".join(filter(None, [*advice, walk.model.extents.advice(beyond_batch=True)]))


def refuse(
    walk: SubgraphWalk,
    operators: Sequence[Operator],
    outputs: Sequence[Slot],
    left_out: Sequence[Slot],
    is_cut: bool,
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
        if (
            not causes
            and reason.startswith("it computes in")
            and operator.inputs[0] in walk.model.subgraphs[0].inputs
        ):
            reason = "a float input must be float32 and have one quantisation"
        offences.add(operator.kind, operator.outputs[0].name if operator.outputs else "", reason)
    tables = {
        operator.kind
        for operator in operators
        if operator.kind in FUNCTIONS and operator not in found
        if operator.outputs[0].dtype in FLOATS
    }
    cuts = _cuts(walk, operators, outputs)
    # Where there is an integer part before the offences, that is the part to name.
    starts = [] if cuts or left_out else _starts(walk, operators, outputs)
    offences.refuse(_way_out(walk, cuts, starts, sorted(tables), is_cut))
    slot = left_out[0]
    fault = f"has {slot.objection}" if slot.objection else f"is {slot.dtype}"
    message = f'output "{slot.name}" {fault}, and no operator computes it'
    raise Refusal("unsupported_operator", f"{message}; leave it out of outputs= (--outputs)")
