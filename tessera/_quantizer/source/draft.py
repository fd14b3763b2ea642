"""A graph that is rewritten node by node."""

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported
from tessera._native import Refusal
from tessera._quantizer.evaluate.operators import computed
from tessera._quantizer.source.arithmetic import numbers_of
from tessera._quantizer.source.inference import SHAPES, Query, Unknown, dtype_of
from tessera._quantizer.source.sizes import Facts, Shape, Size, Symbols, product
from tessera.importers.onnx.extension import (
    MICROSOFT,
    RULES,
    Body,
    Declared,
    Namer,
    OnnxCall,
    OnnxNode,
    TensorLiteral,
    malformed,
    ordered,
    renamed,
)
from tessera.ops import Graph

Operand = str | Array | float | Sequence[int]  # a tensor's name, or a constant
# Gives what replaces a node's results, or None to keep the node.
Rewrite = Callable[["Draft", OnnxNode], Operand | list[Any] | None]

_SHORT = 16  # the most elements of a constant that is compared by value, or of a shape
_NO_SYMBOLS = ("", "?", "None")
_MISFITS = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError)


def _comparable(value: Any) -> Hashable:
    if isinstance(value, TensorLiteral):
        return value.dtype, value.array.shape, value.array.tobytes()
    return id(value) if isinstance(value, Body) else repr(value)


def _as_array(value: Array | float | Sequence[int]) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value, np.float32 if value.dtype.kind == "f" else None)
    return np.asarray(value, np.float32 if isinstance(value, float) else np.int64)


class Draft:
    """The new graph, as far as one pass has built it.

    A node is entered once: a repeat of it gets the same results, and one of constants is computed.
    """

    def __init__(self, body: Body) -> None:
        self._body, self._namer, self._old = body, Namer(body), set(body.names)
        self.constants: dict[str, Array] = {}
        self.symbols = Symbols()
        self.place = ""  # of the node that is being rewritten, after which new tensors are named
        self._nodes: list[OnnxNode] = []
        self._makers: dict[str, OnnxNode] = {}
        self._facts: dict[str, Facts] = {}
        self._entered: dict[Hashable, tuple[str, ...]] = {}
        self._successors: dict[str, str] = {}  # by old name: the tensor that stands for it
        self._read = {*body.outputs, *(name for node in body.nodes for name in node.reads)}
        reads = (name for node in body.nodes if node.kind != "Shape" for name in node.reads)
        self._readers = Counter([*reads, *body.outputs])
        for name in body.inputs:
            self._note(name, self._declared(body.declared[name]))
        for name, array in body.constants.items():
            self._succeed(name, self._keep(name, array))

    def _declared(self, said: Declared) -> Facts:
        def size(extent: int | str) -> Size:
            if extent in _NO_SYMBOLS:
                return self.symbols.fresh()
            return extent if isinstance(extent, int) else self.symbols.named(extent)

        return Facts(said.dtype, None if said.shape is None else tuple(map(size, said.shape)))

    def _note(self, name: str, facts: Facts) -> None:
        self._facts[name] = facts
        self.symbols.note(name, facts.shape or ())

    def _keep(self, name: str, array: Array) -> str:
        is_short = array.size <= _SHORT
        if is_short:
            key = array.dtype.name, array.shape, array.tobytes()
            if (first := self._entered.setdefault(key, (name,))[0]) != name:
                return first
        is_list = is_short and array.ndim < 2 and array.dtype.kind in "biu"
        numbers = tuple(map(int, array.ravel())) if is_list else None
        self.constants[name] = array
        self._note(name, Facts(array.dtype.name, array.shape, numbers))
        return name

    def _succeed(self, old: str, new: str) -> None:
        if old != new:
            self._successors[old] = new
            self._readers[new] += self._readers[old]

    def maker(self, name: str, *kinds: str) -> OnnxNode | None:
        """The node that makes a tensor, if it is of one of any kinds that are given."""
        node = self._makers.get(name)
        return node if node and (not kinds or node.kind in kinds) else None

    def facts(self, name: str) -> Facts:
        return self._facts.get(name, Facts())

    def shape(self, name: str) -> Shape:
        """Raises `Unknown`, which leaves the node that is being rewritten as it is."""
        if (shape := self.facts(name).shape) is None:
            raise Unknown
        return shape

    def array(self, name: str) -> Array:
        """Of a constant. For any other tensor it raises `Unknown`."""
        if name not in self.constants:
            raise Unknown
        return self.constants[name]

    def scalar(self, name: str) -> float | None:
        array = self.constants.get(name)
        return float(array.item()) if array is not None and array.size == 1 else None

    def has_one_reader(self, name: str) -> bool:
        """Of its values. Its shape may have more."""
        return self._readers[name] <= 1

    def query(self, node: OnnxNode) -> Query:
        constants = [*map(self.constants.get, node.inputs)]
        return Query(node, [*map(self.facts, node.inputs)], constants, self.symbols)

    def tensor(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        return self._keep(self._namer.fresh(f"{self.place}/constant"), _as_array(operand))

    def add(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """The result of a new node of the newest operator set."""
        return self.add_like(OnnxNode(kind, (), ("result",), attributes), *operands)[0]

    def add_like(self, node: OnnxNode, *operands: Operand) -> tuple[str, ...]:
        """The results of a node on other operands."""
        stem = f"{self.place}/{node.kind.rpartition('.')[2]}"
        inputs = tuple(map(self.tensor, operands))
        outputs = tuple(name and self._namer.fresh(stem) for name in node.outputs)
        self._readers.update(inputs)
        return self._enter(replace(node, inputs=inputs, outputs=outputs))

    def _enter(self, node: OnnxNode) -> tuple[str, ...]:
        attributes = tuple((name, _comparable(it)) for name, it in sorted(node.attributes.items()))
        key = node.kind, node.opset, node.inputs, tuple(map(bool, node.outputs)), attributes
        if key not in self._entered:
            self._entered[key] = self._computed(node) or self._appended(node)
        return self._entered[key]

    def _computed(self, node: OnnxNode) -> tuple[str, ...] | None:
        """Weights are dequantised by a rewrite, which needs no copy of them in float64."""
        is_known = node.kind in RULES and not node.kind.endswith("DequantizeLinear")
        if not is_known or not all(name in self.constants for name in node.reads):
            return None
        try:
            arrays = computed(OnnxCall(Graph(), node, [*map(self.constants.get, node.inputs)]))
        except Unsupported:
            return None
        if any(node.outputs[len(arrays) :]):
            return None
        pairs = zip(node.outputs, arrays, strict=False)
        return tuple(name and self._keep(name, _as_array(array)) for name, array in pairs)

    def _inferred(self, node: OnnxNode) -> list[Facts]:
        query, dtype, shapes, numbers = self.query(node), None, [], None
        with contextlib.suppress(Unknown, *_MISFITS):  # a misfit is for the lowering to refuse
            dtype = dtype_of(query) if node.kind in SHAPES else None
            found = SHAPES[node.kind](query)
            shapes = found if isinstance(found, list) else [found]
            count = product(shapes[0])
            is_list = len(shapes[0]) < 2 and isinstance(count, int) and count <= _SHORT
            if isinstance(count, int) and is_list and dtype in ("int64", "int32", "bool"):
                numbers = tuple(numbers_of(query, count))
        return [Facts(dtype, shape, numbers) for shape in shapes] or [Facts(dtype)]

    def _appended(self, node: OnnxNode) -> tuple[str, ...]:
        facts = self._inferred(node)
        dtype, shape, numbers = facts[0]
        if numbers is not None and all(isinstance(number, int) for number in numbers):
            array = np.array(numbers, dtype)
            return (self._keep(node.outputs[0], array if shape else array.reshape(())),)
        self._nodes.append(node)
        for name, known in zip(node.outputs, facts, strict=False):
            self._note(name, known)
        self._makers |= dict.fromkeys(filter(None, node.outputs), node)
        return node.outputs

    def _current(self, node: OnnxNode) -> OnnxNode:
        """An old node on the tensors that stand for its inputs."""
        names = {name: self._successors.get(name, name) for name in node.reads}
        for name in names.values():
            if name not in self._facts and name not in self._makers:
                raise malformed(f'nothing defines "{name}", which {node.kind} reads')
        if node.kind.startswith((MICROSOFT, "LayerNorm", "Simplified", "Dropout", "Attention")):
            first, *extras = node.outputs  # the others are optional, and often named but unread
            kept = (name if name in self._read else "" for name in extras)
            node = replace(node, outputs=(first, *kept))
        return renamed(Body([node], [], [], {}, {}), names).nodes[0]

    def _replacement(self, node: OnnxNode, rewrites: Sequence[Rewrite]) -> Sequence[str] | None:
        for rewrite in rewrites:
            with contextlib.suppress(Unknown):
                if (found := rewrite(self, node)) is not None:
                    results = [*map(self.tensor, found if isinstance(found, list) else [found])]
                    if not any(node.outputs[len(results) :]):
                        self._readers.subtract(set(results) & set(node.inputs))
                        return results
        return None

    def take(self, old: OnnxNode, rewrites: Sequence[Rewrite]) -> None:
        """Enters a node of the old graph, or what the first rewrite that applies makes of it."""
        node, self.place = self._current(old), old.place
        try:
            results = self._enter(node)
            if results[0] not in self.constants:
                same = replace(node, outputs=results)
                results = tuple(self._replacement(same, rewrites) or results)
        except Refusal as refusal:
            raise Refusal(refusal.code, f'{node.kind} "{node.place}": {refusal.message}') from None
        except _MISFITS as error:
            message = f'the inputs and attributes of {node.kind} "{node.place}" do not fit together'
            raise Refusal("model_malformed", f"{message} ({error})") from error
        for name, result in zip(old.outputs, results, strict=False):
            if name and result:
                self._succeed(name, result)

    def _names(self, ends: Sequence[str], live: set[str]) -> dict[str, str]:
        """The old names that new tensors take over. An output's comes first."""
        body, names = self._body, dict[str, str]()
        for output, end in zip(body.outputs, ends, strict=True):
            if end not in body.inputs and end not in body.outputs:
                names.setdefault(end, output)
        taken = live | set(body.outputs)
        for old, new in self._successors.items():
            if new in live and new not in self._old and old not in taken:
                names.setdefault(new, old)
        return names

    def finished(self) -> Body:
        """What the outputs need. A tensor that has an old one's name has its value too."""
        body = self._body
        ends = [self._successors.get(name, name) for name in body.outputs]
        nodes = ordered(self._nodes, ends)
        live = {*ends, *(name for node in nodes for name in (*node.reads, *node.outputs))}
        names = self._names(ends, live)
        for output, end in zip(body.outputs, ends, strict=True):
            if output != end and output in live:  # its old node still gives another result
                names[output] = self._namer.fresh(output)
        constants = {name: array for name, array in self.constants.items() if name in live}
        new = renamed(Body(nodes, body.inputs, ends, constants, {}), names)
        copies = dict(zip(body.outputs, new.outputs, strict=True))
        nodes = [OnnxNode("Identity", (end,), (it,), {}) for it, end in copies.items() if it != end]
        declared = {it: body.declared[it] for it in (*body.inputs, *body.outputs)}
        declared |= {it: Declared(a.dtype.name, a.shape) for it, a in new.constants.items()}
        return Body(new.nodes + nodes, body.inputs, body.outputs, new.constants, declared)


def rewritten(body: Body, *rewrites: Rewrite) -> Body:
    """One pass over a body whose nodes are in order."""
    draft = Draft(body)
    for node in body.nodes:
        draft.take(node, rewrites)
    return draft.finished()
