"""Resource variables, and the operators that call subgraphs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._layers import Unsupported
from tessera._native import Refusal
from tessera.importers.tflite import _islands
from tessera.importers.tflite._constants import FLOATS, INTEGERS
from tessera.importers.tflite._islands import InFloats, Island
from tessera.importers.tflite._lowering import CONTROL, SubgraphWalk
from tessera.importers.tflite._ports import variable_of
from tessera.importers.tflite._reader import Slot
from tessera.importers.tflite._rules import TfliteCall
from tessera.importers.tflite._schema import malformed
from tessera.ops import Tensor

_MAX_DEPTH = 16
_MAX_ROUNDS = 4096

Control = Callable[[SubgraphWalk, TfliteCall], Sequence[Any]]


def control(kind: str, note: str) -> Callable[[Control], Control]:
    def enter(lower: Control) -> Control:
        CONTROL[kind] = lower, note
        return lower

    return enter


@dataclass(frozen=True)
class _Handle:
    key: Any
    name: str


def _call(walk: SubgraphWalk, index: int, arguments: Sequence[Any], label: str) -> list[Any]:
    """Lowers a subgraph in place, with `label` before the names of its tensors."""
    if not 0 < index < len(walk.model.subgraphs):
        raise malformed(f"it calls subgraph {index}, which is absent or the model itself")
    if walk.depth >= _MAX_DEPTH:
        raise Refusal("limit_exceeded", f"its calls recur, or nest more than {_MAX_DEPTH} deep")
    callee = walk.model.subgraphs[index]
    values = dict(zip(callee.inputs, arguments, strict=True))
    for slot, value in values.items():
        if slot.dtype in FLOATS and isinstance(value, Tensor):
            raise Unsupported(f"it passes {value.dtype} to a subgraph that takes {slot.dtype}")
    inner = replace(walk, values=values, prefix=f"{walk.prefix}{label}/", depth=walk.depth + 1)
    inner.run(callee.operators)
    return [inner.value_of(slot) for slot in callee.outputs]


def _label(op: TfliteCall, part: object) -> str:
    """Short, since it leads every name of the callee."""
    return f"{op.out.name[-60:] if op.operator.outputs else op.kind}/{part}"


@control("VAR_HANDLE", "a resource variable becomes state")
def var_handle(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    return [_Handle(variable_of(op.operator), walk.prefix + op.out.name)]


def _handle(op: TfliteCall) -> _Handle:
    if not isinstance(handle := op.values[0], _Handle):
        raise Unsupported("its variable does not come from a VAR_HANDLE")
    return handle


def _storage(walk: SubgraphWalk, handle: _Handle, slot: Slot) -> Slot:
    """A float variable that is only read through one QUANTIZE is stored as that gives it."""
    if slot.dtype in INTEGERS:
        return slot
    operators = walk.model.subgraphs[0].operators
    handles = [other.outputs[0] for other in operators if variable_of(other) == handle.key]
    reads = [
        other.outputs[0]
        for other in operators
        if other.kind == "READ_VARIABLE" and other.inputs[0] in handles
    ]
    deepest = 1 if walk.initializing else 0  # the model itself, or the subgraph of its CALL_ONCE
    if walk.depth > deepest or (grid := walk.model.uses.grid(*reads)) is None:
        raise InFloats(slot.dtype)
    return grid


def _stored(op: TfliteCall, value: Any, slot: Slot, grid: Slot) -> Any:
    if slot is grid:
        return value
    if not isinstance(value, Island | np.ndarray):
        raise InFloats(slot.dtype)
    return _islands.on_grid(op, value, grid)


@control("READ_VARIABLE", "integers, or float32 that is quantised straight away")
def read_variable(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    handle = _handle(op)
    grid, initial = _storage(walk, handle, op.out), walk.model.initial.get(handle.key)
    shape = op.out.shape if initial is None else initial.shape
    start = None if initial is None else _stored(op, initial, op.out, grid)
    value = walk.model.state(handle.key, handle.name, shape, grid, start)
    if grid is op.out:
        return [value]
    return [
        _islands.dequantized(value if isinstance(value, Tensor) else op.g.constant(value), grid)
    ]


@control("ASSIGN_VARIABLE", "as READ_VARIABLE")
def assign_variable(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    handle, slot = _handle(op), op.slot(1)
    if not walk.initializing:
        grid = _storage(walk, handle, slot)
        walk.model.latest[handle.key] = _stored(op, op.values[1], slot, grid)
    elif isinstance(op.values[1], np.ndarray):
        walk.model.initial[handle.key] = op.values[1]
    else:
        raise Unsupported("its initial value is not a constant")
    return []


@control("CALL_ONCE", "gives variables their initial values")
def call_once(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    index = op.option("InitSubgraphIndex")
    return _call(replace(walk, initializing=True), index, [], f"initialize{index}")


@control("WHILE", f"unrolled; the count of rounds is known at import, and at most {_MAX_ROUNDS}")
def while_(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    values, offences = op.values, len(walk.model.offences)
    for count in range(_MAX_ROUNDS + 1):
        (again,) = _call(walk, op.option("CondSubgraphIndex"), values, _label(op, f"{count}?"))
        if not isinstance(again, np.ndarray):
            raise Unsupported("its count of rounds depends on an input")
        if not again.all() or len(walk.model.offences) > offences:
            return values
        values = _call(walk, op.option("BodySubgraphIndex"), values, _label(op, count))
    raise Unsupported(f"it runs more than {_MAX_ROUNDS} rounds")


@control("IF", "with a computed condition both branches run, and neither may assign a variable")
def if_(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    def branch(name: str) -> list[Any]:
        return _call(walk, op.option(f"{name}SubgraphIndex"), op.values[1:], _label(op, name))

    if isinstance(op.values[0], np.ndarray):
        return branch("Then" if op.values[0].all() else "Else")
    before = walk.model.states | walk.model.latest
    pairs = list(zip(branch("Then"), branch("Else"), strict=True))
    before = walk.model.states | before
    if any(value is not before.get(key) for key, value in walk.model.latest.items()):
        raise Unsupported("a branch assigns a variable")
    if any(slot.dtype not in INTEGERS for slot in op.operator.outputs):
        raise InFloats
    if any(first.shape != second.shape for first, second in pairs):
        raise Unsupported("its branches give different shapes")
    condition = op.g.reshape(op.x(), ())
    return [op.g.select(condition, *pair) for pair in pairs]


@control("STABLEHLO_COMPOSITE", "lowered through its decomposition")
def composite(walk: SubgraphWalk, op: TfliteCall) -> list[Any]:
    return _call(walk, op.option("DecompositionSubgraphIndex"), op.values, _label(op, "body"))
