"""The TOSA importer: the integer profile of TOSA 1.x, with the bytes of Arm's reference model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported, symbolic
from tessera._layers.values import check_folded, check_result
from tessera._native import Refusal
from tessera.importers import _flow
from tessera.importers._options import ImportOptions
from tessera.importers._ranges import OpenAxes, described
from tessera.importers._support import Offences
from tessera.importers.tosa import (  # noqa: F401 - each enters its rules in the table
    _checks,
    _elementwise,
    _movement,
    _tensors,
)
from tessera.importers.tosa._reader import (
    STORAGE,
    BasicBlock,
    TosaOperator,
    TosaSlot,
    malformed,
    range_of,
    read,
)
from tessera.importers.tosa._rules import RULES, TosaCall
from tessera.ops import Graph, Tensor, same_size

__all__ = ["LOWERING", "lower", "operators"]

LOWERING = "tosa/1"
_QUANTIZE = "Quantise the model fully, inputs and outputs too, before converting it to TOSA."
_WITHOUT = "Convert the model without these forms; `tessera registry` lists what is supported."


def _fits(shape: Sequence[int], slot: TosaSlot) -> bool:
    if slot.shape is None:
        return True
    pairs = zip(shape, slot.shape, strict=False)
    return len(shape) == len(slot.shape) and all(
        same_size(n, said) or said < 0 for n, said in pairs
    )


def _input_shape(slot: TosaSlot, given: tuple[int, ...] | None) -> tuple[int, ...]:
    shape = given
    if shape is None and slot.shape is not None:
        shape = tuple(1 if n < 0 and not axis else n for axis, n in enumerate(slot.shape))
    if shape is None or min(shape, default=0) < 0 or not _fits(shape, slot):
        declared = "any shape" if slot.shape is None else list(slot.shape)
        advice = (
            f"and not {described(given)}"
            if given is not None
            else "so fix it with shapes= (--shape)"
        )
        raise Refusal("shape_mismatch", f'input "{slot.name}" has {declared}, {advice}')
    return shape


class _BlockWalk:
    """One pass over a block: each operator goes to its rule, or on the list of offences."""

    def __init__(
        self,
        block: BasicBlock,
        needed: Sequence[TosaOperator],
        outputs: Sequence[str],
        axes: OpenAxes,
    ) -> None:
        self.g, self.slots, self.offences = Graph(), block.slots, Offences()
        self.uses = Counter([*outputs, *(name for each in needed for name in each.reads)])
        self.values: dict[str, Any] = {}
        self.states: dict[str, Tensor] = {}
        self.spoilt: set[str] = set()  # what lies behind an offence
        self.open_shapes, self.axes = _flow.OpenShapes(), axes

    def declare(self, slot: TosaSlot, given: tuple[int, ...] | None = None) -> None:
        """Adds an input or a variable."""
        name, what = slot.name, "variable" if slot.is_variable else "input"
        if slot.dtype not in STORAGE:
            self.offences.add(what, name, f"it has the type {slot.dtype}")
            return self._stand_in([name])
        shape = _input_shape(slot, given)
        declared = slot.shape and [extent if extent >= 0 else "" for extent in slot.shape]
        self.open_shapes.declare(name, declared, shape, given is not None)
        self.axes.declare(self.g, shape)
        spec = name, shape, STORAGE[slot.dtype], range_of(slot.dtype)
        if slot.is_variable:
            check_folded(shape)  # its first value is stored whole
            self.states[name] = self.g.state(*spec, slot.values() if slot.data.size else 0)
        self.values[name] = self.states.get(name) or self.g.input(*spec)
        return None

    def _stand_in(self, names: Sequence[str]) -> None:
        """Lets the walk go on, to find every other offence."""
        self.spoilt.update(names)
        for slot in (self.slots[name] for name in names):
            zero = np.zeros((), STORAGE.get(slot.dtype, "int8"))
            self.values[slot.name] = self.g.broadcast_to(zero, [abs(n) for n in slot.shape or ()])

    def visit(self, operator: TosaOperator) -> None:
        place = next(iter(operator.outputs), operator.kind)
        for name in operator.reads:
            if name not in self.values:
                raise malformed(f'nothing defines "{name}", which {operator.kind} reads')
        behind = not self.spoilt.isdisjoint(operator.reads)
        self.open_shapes.follow(operator)
        try:
            with self.g.scope(place[-200:]):
                self._lower(operator)
        except Unsupported as reason:
            if not operator.kind.startswith("CONST"):  # its readers are the ones to name
                self.offences.add(operator.kind, place, str(reason))
            behind = True
        except (ValueError, ArithmeticError, LookupError, TypeError) as error:
            if not behind:
                raise self._located(operator, f'{operator.kind} "{place}"', error) from error
        if behind:
            self._stand_in(operator.outputs)

    def _located(self, operator: TosaOperator, place: str, error: Exception) -> Refusal:
        if misfit := self.open_shapes.misfit(operator, place, error):
            operands = [self.values[name] for name in operator.reads]
            self.axes.suspect(
                [*(n for it in operands for n in it.shape), *symbolic.sizes_in(operands)]
            )
            return misfit
        if isinstance(error, Refusal):
            return Refusal(error.code, f"{place}: {error.message}")
        return Refusal("model_malformed", f"the operands of {place} do not fit together ({error})")

    def _lower(self, operator: TosaOperator) -> None:
        slots = [self.slots[name] for name in (*operator.reads, *operator.outputs)]
        for slot in slots:
            if slot.dtype not in (*STORAGE, "shape"):
                raise Unsupported(f"it computes in {slot.dtype}")
        if operator.kind not in RULES:
            raise Unsupported("it is outside the integer profile")
        if operator.has_unknown_field:
            raise Unsupported("it has an attribute that TOSA 1.1 lacks")
        *operands, out = slots
        if len(operator.outputs) != 1:
            raise ValueError(f"it lists {len(operator.outputs)} results")
        values = [self.values[name] for name in operator.reads]
        alone = bool(operands) and self.uses[operands[0].name] == 1
        call = TosaCall(self.g, operator.kind, operator.attributes, values, operands, out, alone)
        _checks.check(call)
        result = RULES[operator.kind].lower(call)
        if out.dtype != "shape":
            if not _fits(result.shape, out) or str(result.dtype) != call.dtype:
                found = f"{result.dtype}{list(result.shape)}"
                raise ValueError(f"its result is {found}, not {out.dtype}{list(out.shape or ())}")
            check_result(result.shape)
        if isinstance(result, Tensor) and not out.is_variable:
            self.g.name(result, out.name)
        self.values[out.name] = result

    def is_cut(self, name: str) -> bool:
        return name not in self.spoilt and isinstance(self.values[name], Tensor)


def _starting_at(block: BasicBlock, names: Sequence[str], outputs: Sequence[str]) -> BasicBlock:
    """The block with these inputs, and after them those of its own that `outputs` still need."""
    variables = {name for name, slot in block.slots.items() if slot.is_variable}
    computing = [it for it in block.operators if not it.kind.startswith(("CONST", "VARIABLE"))]
    computed = {name for operator in computing for name in operator.outputs}
    for name in names:
        if name not in block.slots:
            raise _flow.unknown("tensor", name, block.slots)
        if name in variables or (name not in computed and name not in block.inputs):
            raise _flow.not_computed(name)
    operators = [it for it in block.operators if not it.outputs or {*it.outputs} - {*names}]
    needed = _flow.ordered([it for it in operators if it.kind != "VARIABLE"], outputs, variables)
    used = {*outputs, *(name for operator in needed for name in operator.reads)}
    _flow.check_all_needed(names, used)
    inputs = [name for name in dict.fromkeys([*names, *block.inputs]) if name in used]
    return replace(block, operators=operators, inputs=inputs)


def lower(data: bytes, options: ImportOptions) -> Graph:
    """The model as a graph, or one refusal that lists every operator in the way."""
    if options.rounding is not None:
        raise Refusal("invalid_argument", "a TOSA file names its own rounding; leave rounding out")
    block = read(data)
    if options.inputs:
        block = _starting_at(block, options.inputs, options.outputs or block.outputs)
    for what, names, known in (
        ("tensor", options.outputs or (), block.slots),
        ("input", options.shapes, block.inputs),
    ):
        if strangers := [name for name in names if name not in known]:
            raise _flow.unknown(what, strangers[0], known)
    axes = OpenAxes(options.shapes, {})
    return axes.lowered(lambda: _walked(block, options, axes))


def _walked(block: BasicBlock, options: ImportOptions, axes: OpenAxes) -> Graph:
    outputs = list(dict.fromkeys(options.outputs or block.outputs))
    variables = {name: slot for name, slot in block.slots.items() if slot.is_variable}
    computing = [each for each in block.operators if each.kind != "VARIABLE"]
    needed = _flow.ordered(computing, outputs, variables)
    walk = _BlockWalk(block, needed, outputs, axes)
    for name in block.inputs:
        if name not in variables and (name in walk.uses or not options.outputs):
            walk.declare(block.slots[name], axes.shapes.get(name))
    for slot in variables.values():
        walk.declare(slot)
    for operator in needed:
        walk.visit(operator)
    for name in outputs:
        if name not in walk.values:
            raise malformed(f'nothing defines the output "{name}"')
        if name in walk.spoilt and not walk.offences:
            walk.offences.add("CONST", name, f"it has the type {block.slots[name].dtype}")
        walk.g.output(name, walk.values[name])
    if walk.offences:
        dtypes = {block.slots[name].dtype for name in (*walk.uses, *walk.spoilt)}
        remedy = _WITHOUT if dtypes <= {*STORAGE, "shape"} else _QUANTIZE
        walk.offences.refuse(_flow.way_out(needed, outputs, walk.is_cut, remedy))
    for name, state in walk.states.items():
        walk.g.update(state, walk.values[name])
    return walk.g


def operators() -> dict[str, str]:
    """Each supported operator, with its limits and what it does where TOSA does not say."""
    return {kind: RULES[kind].note or "exact" for kind in sorted(RULES)}
