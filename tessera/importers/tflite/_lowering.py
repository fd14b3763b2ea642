"""The walk over a subgraph: each operator goes to its rule, or on the list of offences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported
from tessera._layers.symbolic import Symbolic
from tessera._native import Refusal
from tessera.importers._ranges import OpenAxes
from tessera.importers._support import Missing
from tessera.importers.tflite import _fixed, _grids, _islands, _open
from tessera.importers.tflite._constants import FLOATS, INTEGERS
from tessera.importers.tflite._extents import Extents
from tessera.importers.tflite._islands import FloatSoftmax, FloatSteps, InFloats, Island
from tessera.importers.tflite._ports import Uses
from tessera.importers.tflite._reader import Operator, Slot, Subgraph
from tessera.importers.tflite._rules import MAX_LISTED, RULES, TfliteCall, TfliteRule, check_size
from tessera.importers.tflite._schema import malformed
from tessera.ops import Graph, Tensor

_SCOPE_LENGTH = 200  # of a name where it leads those of inner nodes; converters write far longer
_MAX_OPERATORS = 1 << 17  # once loops are unrolled
_MAX_FOLDED = 1 << 27  # elements of all that is computed at import, beyond what the file holds


@dataclass(frozen=True)
class Offence:
    operator: Operator
    reason: str


@dataclass
class ModelLowering:
    """What all the subgraphs of one model share."""

    subgraphs: list[Subgraph]
    rounding: str
    scales: str | None
    uses: Uses
    extents: Extents
    axes: OpenAxes
    g: Graph = field(default_factory=Graph)
    offences: list[Offence] = field(default_factory=list)
    # By a variable tensor or a resource variable's name: its state node, and its latest value.
    states: dict[Any, Tensor] = field(default_factory=dict)
    latest: dict[Any, Any] = field(default_factory=dict)
    initial: dict[Any, Any] = field(default_factory=dict)
    departures: dict[str, list[str]] = field(default_factory=dict)  # by a tensor's name
    walked: int = 0
    folded: int = 0

    def state(self, key: Any, name: str, shape: Sequence[int], slot: Slot, initial: Any) -> Any:
        if key not in self.latest:
            if initial is None:
                self.count_folded(math.prod(shape))
            start = slot.zero if initial is None else initial
            self.states[key] = self.latest[key] = self.g.state(name, shape, slot.dtype, None, start)
        return self.latest[key]

    def count_folded(self, elements: int) -> None:
        self.folded += elements
        if self.folded > _MAX_FOLDED:
            message = f"its constants and state come to over {_MAX_FOLDED:,} elements at import"
            raise Refusal("limit_exceeded", message)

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
                    operands = [self.values.get(slot) for slot in filter(None, operator.inputs)]
                    self.model.axes.suspect(_open.sizes_in(operands))
                    raise self.model.extents.located(operator, error) from error
                self._stand_in(operator)

    def value_of(self, slot: Slot | None) -> Any:
        if slot is None:
            return None
        if slot in self.values:
            return self.values[slot]
        if slot.objection:
            return Missing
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
        _admit(operator)
        values = list(map(self.value_of, operator.inputs))
        op = TfliteCall(g, operator, values, self.model.rounding, self.model.scales)
        with g.scope(op.out.name[:_SCOPE_LENGTH] if operator.outputs else kind):
            results: Sequence[Any] | None = _open.as_formulas(op, _folded)
            if results is None:
                _open.for_its_rule(op)
                results = CONTROL[kind][0](self, op) if kind in CONTROL else _results(op)
            if len(results) != len(operator.outputs):
                raise malformed(f"it lists {len(operator.outputs)} results, not {len(results)}")
            for slot, result in zip(operator.outputs, results, strict=True):
                self._bind(op, slot, result)
        for operand, value in zip(operator.inputs, op.values, strict=True):
            if operand is not None and operand in self.model.states:
                self.model.latest[operand] = value

    def _bind(self, op: TfliteCall, slot: Slot, result: Any) -> None:
        g, name = self.model.g, self.prefix + slot.name
        if slot in self.values:
            raise malformed(f'tensor "{slot.name}" is computed twice')
        if isinstance(result, Tensor):
            check_size(result.shape)
            if self.depth == 0:
                op.departures += self.model.extents.compare(op.kind, slot, result.shape)
            if result.dtype != slot.dtype:
                result = g.clamp(result, dtype=slot.dtype)
            result = g.name(result, name)
        elif isinstance(result, np.ndarray):
            sizes = [value.size for value in op.values if isinstance(value, np.ndarray)]
            self.model.count_folded(max(result.size - max(sizes, default=0), 0))
        if op.departures:
            self.model.departures[name] = [
                f"{op.kind}: {one}" for one in dict.fromkeys(op.departures)
            ]
        self.values[slot] = result


def _admit(operator: Operator) -> None:
    """Refuses a builtin that has no rule, and whatever a rule would not see."""
    kind = operator.kind
    if not any(kind in known for known in (RULES, CONTROL, _islands.FUNCTIONS, ["DEQUANTIZE"])):
        custom = kind.startswith("custom")
        raise Unsupported("it is not a builtin" if custom else "it has no integer lowering")
    if operator.objection:
        raise Unsupported(f"it has {operator.objection}")
    for slot in (*operator.inputs, *operator.outputs, *operator.intermediates):
        if slot and slot.objection:
            raise Unsupported(f"one of its tensors has {slot.objection}")


def _results(op: TfliteCall) -> Sequence[Any]:
    slots = [slot for slot in (*op.operator.inputs, *op.operator.outputs) if slot]
    rule = RULES.get(op.kind)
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
    _grids.check_copies(op)
    _grids.check_zero_points(op)
    return _folded(op, rule) or _listed(rule.lower(op))


def _listed(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def _folded(op: TfliteCall, rule: TfliteRule) -> list[Any]:
    """The results of an operator whose operands are all constant, and otherwise none."""
    if any(isinstance(value, Tensor | Symbolic) for value in op.values):
        return []
    g = Graph()
    results = _listed(rule.lower(replace(op, g=g)))
    if not any(isinstance(result, Tensor) for result in results):
        return results
    if sum(math.prod(result.shape) for result in results) > MAX_LISTED:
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
    if not shape_only and any(slot.dtype not in FLOATS for slot in op.operator.outputs):
        raise Unsupported("it mixes floats with integers")
    # What moves in place of a float is its index: an island's, or a constant's own position.
    is_island = isinstance(moved, Island)
    if isinstance(moved, FloatSteps):
        index: Any = moved.steps
    else:
        index = (
            moved.index if is_island else np.arange(moved.size, dtype=np.int32).reshape(moved.shape)
        )
    inner = _islands.on_indices(op, [*op.values[: rule.data], index, *op.values[rule.data + 1 :]])
    results = _folded(inner, rule) or _listed(rule.lower(inner))
    if shape_only:
        return [results[0].astype(op.out.dtype)]
    if isinstance(moved, FloatSteps):
        return [replace(moved, steps=result) for result in results]
    if is_island:
        return [replace(moved, index=result) for result in results]
    return [
        Island(result, 0, moved.ravel().astype(np.float32))
        if isinstance(result, Tensor)
        else np.asarray(moved.ravel()[result])
        for result in results
    ]
