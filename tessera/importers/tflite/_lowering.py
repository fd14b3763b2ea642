"""The walk over a subgraph: each operator goes to its rule, or on the list of offences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported
from tessera._native import Refusal, lib
from tessera.importers._support import Missing
from tessera.importers.tflite import _fixed, _islands
from tessera.importers.tflite._islands import FloatSoftmax, InFloats, Island
from tessera.importers.tflite._ports import Uses
from tessera.importers.tflite._reader import FLOATS, INTEGERS, Operator, Slot, Subgraph, malformed
from tessera.importers.tflite._rules import RULES, TfliteCall, TfliteRule
from tessera.ops import Graph, Tensor

_MAX_FOLDED = 1 << 24  # elements of a result that is computed at import
_SCOPE_LENGTH = 200  # of a name where it leads those of inner nodes; converters write far longer
_MAX_OPERATORS = 1 << 17  # once loops are unrolled


@dataclass(frozen=True)
class Offence:
    operator: Operator
    reason: str


@dataclass
class ModelLowering:
    """What all the subgraphs of one model share."""

    subgraphs: list[Subgraph]
    rounding: str
    uses: Uses
    checks_shapes: bool  # the file's shapes hold only for the inputs that it was converted with
    g: Graph = field(default_factory=Graph)
    offences: list[Offence] = field(default_factory=list)
    # By a variable tensor or a resource variable's name: its state node, and its latest value.
    states: dict[Any, Tensor] = field(default_factory=dict)
    latest: dict[Any, Any] = field(default_factory=dict)
    initial: dict[Any, Any] = field(default_factory=dict)
    walked: int = 0

    def state(self, key: Any, name: str, shape: Sequence[int], slot: Slot, initial: Any) -> Any:
        if key not in self.latest:
            start = slot.zero if initial is None else initial
            self.states[key] = self.latest[key] = self.g.state(name, shape, slot.dtype, None, start)
        return self.latest[key]

    def close_states(self) -> None:
        for key, state in self.states.items():
            value = self.latest[key]
            self.g.update(
                state, value if value.shape == state.shape else self.g.reshape(value, state.shape)
            )


# Operators that reach beyond their operands. `_control` fills the table.
CONTROL: dict[str, tuple[Callable[["SubgraphWalk", TfliteCall], Sequence[Any]], str]] = {}


@dataclass
class SubgraphWalk:
    """One pass through a subgraph."""

    model: ModelLowering
    values: dict[Slot, Any]
    prefix: str = ""
    depth: int = 0
    initializing: bool = False

    def run(self, operators: Sequence[Operator]) -> None:
        self.model.walked += len(operators) + 1
        if self.model.walked > _MAX_OPERATORS:
            raise Refusal("limit_exceeded", f"the model has over {_MAX_OPERATORS:,} operators")
        for operator in operators:
            try:
                self._lower(operator)
            except Unsupported as reason:
                self.model.offences.append(Offence(operator, str(reason)))
                self._stand_in(operator)
            except (ValueError, ArithmeticError, LookupError, TypeError) as error:
                if not self.model.offences:  # after one, a stand-in may be the cause
                    raise _located(operator, error) from error
                self._stand_in(operator)

    def value_of(self, slot: Slot | None) -> Any:
        if slot is None:
            return None
        if slot in self.values:
            return self.values[slot]
        if slot.is_variable and slot.dtype in INTEGERS:
            return self.model.state(slot, slot.name, slot.shape, slot, None)
        if slot.data is not None:
            return slot.data
        if slot.is_variable or slot.dtype not in (*INTEGERS, *FLOATS):
            return Missing
        if 0 in slot.shape:
            return np.zeros(slot.shape, slot.dtype)
        raise malformed(f'tensor "{slot.name}" has no data, and no earlier operator computes it')

    def _stand_in(self, operator: Operator) -> None:
        """Lets the walk go on, to find every other offence."""
        for slot in operator.outputs:
            self.values[slot] = Missing
            if slot.dtype in INTEGERS:
                self.values[slot] = self.model.g.broadcast_to(np.zeros((), slot.dtype), slot.shape)

    def _lower(self, operator: Operator) -> None:
        g, kind = self.model.g, operator.kind
        op = TfliteCall(g, operator, list(map(self.value_of, operator.inputs)), self.model.rounding)
        with g.scope(op.out.name[:_SCOPE_LENGTH] if operator.outputs else kind):
            results = CONTROL[kind][0](self, op) if kind in CONTROL else _results(op)
            if len(results) != len(operator.outputs):
                raise malformed(f"it lists {len(operator.outputs)} results, not {len(results)}")
            for slot, result in zip(operator.outputs, results, strict=True):
                self._bind(slot, result)
        for operand, value in zip(operator.inputs, op.values, strict=True):
            if operand is not None and operand in self.model.states:
                self.model.latest[operand] = value

    def _bind(self, slot: Slot, result: Any) -> None:
        g = self.model.g
        if slot in self.values:
            raise malformed(f'tensor "{slot.name}" is computed twice')
        if isinstance(result, Tensor):
            count = math.prod(result.shape)
            if count > lib.TSR_MAX_ELEMENTS:
                raise Refusal("limit_exceeded", f"its result has {count:,} elements")
            settled = self.model.checks_shapes and slot.has_fixed_shape and self.depth == 0
            declared = math.prod(slot.shape)
            if settled and declared > 1 and count != declared:
                raise malformed(f"its result is {list(result.shape)}, not {list(slot.shape)}")
            if result.dtype != slot.dtype:
                result = g.clamp(result, dtype=slot.dtype)
            result = g.name(result, self.prefix + slot.name)
        self.values[slot] = result


def _located(operator: Operator, error: Exception) -> Refusal:
    place = operator.kind + (f' "{operator.outputs[0].name}"' if operator.outputs else "")
    if isinstance(error, Refusal):
        return Refusal(error.code, f"{place}: {error.message}")
    return malformed(f"the operands and options of {place} do not fit together ({error})")


def _results(op: TfliteCall) -> Sequence[Any]:
    slots = [slot for slot in (*op.operator.inputs, *op.operator.outputs) if slot]
    rule = RULES.get(op.kind)
    if rule is None and op.kind not in (*_islands.FUNCTIONS, "DEQUANTIZE"):
        custom = op.kind.startswith("custom")
        raise Unsupported("it is not a builtin" if custom else "it has no integer lowering")
    for slot in slots:
        if slot.dtype not in (*INTEGERS, *FLOATS):
            raise Unsupported(f"it has a {slot.dtype} tensor")
    floats = [slot.dtype for slot in slots if slot.dtype in FLOATS]
    if any(value is Missing for value in op.values):
        raise InFloats(floats[0])
    if floats:
        return _float_results(op, rule)
    if rule is None or op.slot(rule.data).dtype not in rule.types:
        kinds = f"; it takes {', '.join(rule.types)}" if rule else ""
        raise Unsupported(
            f"it has no lowering for {op.slot(rule.data if rule else 0).dtype}{kinds}"
        )
    return _folded(op, rule) or _listed(rule.lower(op))


def _listed(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def _folded(op: TfliteCall, rule: TfliteRule) -> list[Any]:
    """The results of an operator whose operands are all constant, and otherwise none."""
    if any(isinstance(value, Tensor) for value in op.values):
        return []
    g = Graph()
    results = _listed(rule.lower(replace(op, g=g)))
    if not any(isinstance(result, Tensor) for result in results):
        return results
    if sum(math.prod(result.shape) for result in results) > _MAX_FOLDED:
        return []
    for index, (result, slot) in enumerate(zip(results, op.operator.outputs, strict=True)):
        g.output(str(index), g.clamp(result, dtype=slot.dtype))
    return _fixed.compute(g)


def _float_results(op: TfliteCall, rule: TfliteRule | None) -> Sequence[Any]:
    shape_only = op.kind in ("SHAPE", "RANK")
    if rule is None or not (rule.moves or shape_only):
        return [_islands.lower(op)]
    moved = op.values[rule.data]
    if isinstance(moved, FloatSoftmax) or op.slot(rule.data).dtype not in FLOATS:
        raise InFloats
    # What moves in place of a float is its index: an island's, or a constant's own position.
    is_island = isinstance(moved, Island)
    index = moved.index if is_island else np.arange(moved.size, dtype=np.int32).reshape(moved.shape)
    inner = _islands.on_indices(op, [*op.values[: rule.data], index, *op.values[rule.data + 1 :]])
    results = _folded(inner, rule) or _listed(rule.lower(inner))
    if shape_only:
        return [results[0].astype(op.out.dtype)]
    if is_island:
        return [replace(moved, index=result) for result in results]
    return [
        Island(result, 0, moved.ravel().astype(np.float32))
        if isinstance(result, Tensor)
        else np.asarray(moved.ravel()[result])
        for result in results
    ]
