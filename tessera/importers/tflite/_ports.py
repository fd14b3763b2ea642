"""A model's boundary: which operators its outputs need, and how its ports are declared."""

from collections.abc import Iterator, Sequence
from typing import Any

from tessera.importers._flow import unknown
from tessera.importers._support import Missing
from tessera.importers.tflite._constants import INTEGERS
from tessera.importers.tflite._fixed import INT16, INT32
from tessera.importers.tflite._islands import (
    FloatSoftmax,
    FloatSteps,
    Island,
    dequantized,
    fixed_point,
)
from tessera.importers.tflite._reader import Operator, Slot, Subgraph
from tessera.importers.tflite._rules import PLAIN, QUANTIZED, RULES
from tessera.ops import Graph

_CALLS = ("WHILE", "IF", "STABLEHLO_COMPOSITE")
_WIDENING = (
    *("ADD", "ADD_N", "SUB", "MUL", "NEG", "ABS", "FLOOR_DIV", "FLOOR_MOD"),
    *("SUM", "MEAN", "CUMSUM", "REDUCE_PROD", "SCATTER_ND"),
)


def chosen_outputs(model: Subgraph, names: Sequence[str] | None) -> list[Slot]:
    if not names:
        return model.outputs
    by_name = {slot.name: slot for slot in model.slots}
    for name in names:
        if name not in by_name:
            raise unknown("tensor", name, by_name)
    return [by_name[name] for name in names]


def needed(subgraphs: Sequence[Subgraph], outputs: Sequence[Slot]) -> list[Operator]:
    """The operators that the outputs depend on, in this step or through a variable."""
    model = subgraphs[0]
    producer: dict[Slot | None, Operator] = {
        slot: operator for operator in model.operators for slot in operator.outputs
    }
    writers: dict[Any, list[Operator]] = {}
    for operator in model.operators:
        if not operator.outputs:
            handle = producer.get(operator.inputs[0]) if operator.inputs else None
            writers.setdefault(variable_of(handle), []).append(operator)
    if _callees_use_variables(subgraphs):  # then any call may read or write any of them
        writers = {None: [one for one in model.operators if one.kind in _CALLS or not one.outputs]}
    kept: set[Operator] = set()
    pending = [producer[slot] for slot in outputs if slot in producer] + writers.get(None, [])
    while pending:
        if (operator := pending.pop()) not in kept:
            kept.add(operator)
            pending += [producer[slot] for slot in operator.inputs if slot in producer]
            if operator.kind == "VAR_HANDLE":
                pending += writers.get(variable_of(operator), [])
    return [operator for operator in model.operators if operator in kept]


def _callees_use_variables(subgraphs: Sequence[Subgraph]) -> bool:
    once = [operator for operator in subgraphs[0].operators if operator.kind == "CALL_ONCE"]
    skipped = {0, *(operator.options.get("InitSubgraphIndex") for operator in once)}
    callees = (callee for index, callee in enumerate(subgraphs) if index not in skipped)
    return any(one.kind.endswith("_VARIABLE") for callee in callees for one in callee.operators)


def variable_of(handle: Operator | None) -> tuple[bytes, bytes] | None:
    """The variable that a VAR_HANDLE names."""
    if handle is None or handle.kind != "VAR_HANDLE":
        return None
    return handle.options.get("Container") or b"", handle.options.get("SharedName") or b""


class Uses:
    """Where tensors end up, looking through operators that only move them."""

    def __init__(self, operators: Sequence[Operator], outputs: Sequence[Slot]) -> None:
        self._outputs = set(outputs)
        self._computes_in_int64 = any(
            operator.kind in _WIDENING and slot.dtype == "int64"
            for operator in operators
            for slot in operator.outputs
        )
        self._readers: dict[Slot | None, list[tuple[Operator, int]]] = {}
        for operator in operators:
            for index, slot in enumerate(operator.inputs):
                self._readers.setdefault(slot, []).append((operator, index))

    def _ends(
        self, start: Slot, through: Sequence[str] = ()
    ) -> Iterator[tuple[Operator | None, int]]:
        """Each reader with its operand's position. None stands for the model's caller."""
        pending, seen = [start], {start}
        while pending:
            slot = pending.pop()
            if slot in self._outputs:
                yield None, 0
            for operator, index in self._readers.get(slot, ()):
                rule = RULES.get(operator.kind)
                moves = rule is not None and rule.moves and rule.data == index
                passes_on = (operator.kind in through) if through else moves
                if passes_on:
                    pending += set(operator.outputs) - seen
                    seen.update(operator.outputs)
                elif operator.kind not in ("SHAPE", "RANK"):
                    yield operator, index

    def grid(self, *floats: Slot) -> Slot | None:
        """The one quantisation through which these float tensors are read, if there is one."""
        grids = {}
        for operator in (operator for slot in floats for operator, _ in self._ends(slot)):
            if operator is None or operator.kind != "QUANTIZE" or not operator.outputs:
                return None
            out = operator.outputs[0]
            grids[out.dtype, out.scales.tobytes(), out.zero] = out
        if len(grids) != 1 or out.dtype not in QUANTIZED or out.scales.size != 1:
            return None
        return out

    def input_range(self, slot: Slot) -> tuple[int, int] | None:
        """The values that an input may take, if those are fewer than its type holds.

        One that indexes a constant, as a token does, stays inside it. One that is cast to
        float, as an attention mask is, keeps to int16, so that an island can list its values.
        Arithmetic on all of int64 has no bound that fits 64 bits, so there it keeps to int32.
        """
        extents = []
        for operator, index in self._ends(slot, ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CAST")):
            if operator and (operator.kind, index) in (("GATHER", 1), ("EMBEDDING_LOOKUP", 0)):
                source = operator.inputs[1 - index]
                axis = operator.options.get("Axis", 0)
                if source and source.data is not None and source.data.size:
                    extents.append(source.shape[axis])
        if extents and slot.dtype in PLAIN:
            return 0, min(extents) - 1
        casts = (
            operator for operator, _ in self._ends(slot) if operator and operator.kind == "CAST"
        )
        if slot.dtype in PLAIN and any(cast.outputs[0].dtype == "float32" for cast in casts):
            return INT16
        return INT32 if slot.dtype == "int64" and self._computes_in_int64 else None


def _quantization(slot: Slot) -> dict[str, Any]:
    if slot.scales.size == 1 and slot.scales[0] > 0:
        return {"scale": slot.scale, "zero_point": slot.zero}
    return {}


def declare_input(g: Graph, slot: Slot, shape: Sequence[int], uses: Uses) -> Any:
    """The input's value, or None if it is no integer and has no single quantisation."""
    if slot.dtype in INTEGERS:
        return g.input(slot.name, shape, slot.dtype, uses.input_range(slot), **_quantization(slot))
    if slot.dtype != "float32" or (grid := uses.grid(slot)) is None:
        return None
    index = g.input(slot.name, shape, grid.dtype, quantize="half_away", **_quantization(grid))
    return dequantized(index, grid)


def declare_outputs(g: Graph, slots: Sequence[Slot], values: Sequence[Any]) -> list[Slot]:
    """Returns those that cannot be outputs, being neither integers nor floats of an edge."""
    left_out = []
    for position, (slot, value) in enumerate(zip(slots, values, strict=True)):
        name = f"{slot.name}#{position}" if slot in slots[:position] else slot.name
        if isinstance(value, FloatSoftmax):
            g.output(name, value.weights, normalize=-1)
        elif isinstance(value, FloatSteps):
            g.output(name, value.steps, dequantize=True, scale=value.unit)
        elif isinstance(value, Island) and value.grid:
            g.output(name, value.index, dequantize=True, **_quantization(value.grid))
        elif isinstance(value, Island) and (exact := fixed_point(value.values)):
            steps = g.table(value.index, exact[0], value.first)
            g.output(name, steps, dequantize=True, scale=exact[1])
        elif slot.dtype in INTEGERS and value is not Missing:
            g.output(name, value, **_quantization(slot))
        else:
            left_out.append(slot)
    return left_out
