"""The walk over a graph: each node goes to its rule, or on the list of offences."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from tessera._arrays import Array
from tessera._layers import Imprecise, Unsupported
from tessera._layers.symbolic import Symbolic
from tessera._layers.values import RANGES, Ints, is_constant, plain, real, storage
from tessera._native import Refusal
from tessera.importers._flow import OpenShapes, ordered, way_out
from tessera.importers._ranges import OpenAxes
from tessera.importers._support import Missing, Offences
from tessera.importers.onnx import _advice, _assignments, _open, _padding, _ports, _unread
from tessera.importers.onnx._advice import AT_RUN_TIME, DYNAMIC, IN_FLOATS
from tessera.importers.onnx._corners import Corners
from tessera.importers.onnx._counts import Counted, at_most
from tessera.importers.onnx._functions import Namer, renamed
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE, is_fused, packed_result
from tessera.importers.onnx._reader import Body, Declared, OnnxNode, malformed
from tessera.importers.onnx._rules import RULES, NotConstant, OnnxCall
from tessera.importers.onnx._specials import TESTS
from tessera.importers.onnx._spread import Spread, spread
from tessera.ops import Graph

OWN_DOMAIN = "tessera."  # of the kinds that only an extension lowers
_FAULTS = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError)


class Extension(Protocol):
    """More rules for one walk, from a front end that computes on floats."""

    def input(self, name: str, shape: tuple[int, ...], dtype: str) -> Any:
        """Declares an input and gives its value. None leaves that to the importer."""

    def lower(self, call: OnnxCall) -> Any:
        """A node's value, or a list of them. None leaves the node to the importer's rule.

        The value counts as quantised: a recipe that is lowered again starts after it.
        """

    def output(self, name: str, value: Any) -> bool:
        """Declares an output. False leaves that to the importer."""


@dataclass
class GraphWalk:
    body: Body
    symbols: dict[str, int]
    axes: OpenAxes
    careful: set[str]  # the places whose floats are `Floating`
    g: Graph = field(default_factory=Graph)
    values: dict[str, Any] = field(default_factory=dict)
    packed: dict[str, str] = field(default_factory=dict)  # types of under 8 bits, by tensor
    recipes: dict[str, OnnxNode] = field(default_factory=dict)  # what made each float tensor
    offences: Offences = field(default_factory=Offences)
    open_shapes: OpenShapes = field(default_factory=OpenShapes)
    corners: Corners = field(default_factory=Corners)
    unquantized: set[str] = field(default_factory=set)  # floats that no quantiser has met yet
    served: set[str] = field(default_factory=set)  # nodes that an input's edge was chosen for
    floating: set[str] = field(default_factory=set)  # results of computing on those
    spoilt: set[str] = field(default_factory=set)  # all that lies behind an offence
    lacks_quantizers: bool = False  # more of them would mend an offence
    extension: Extension | None = None

    def __post_init__(self) -> None:
        self._namer, self._outer = Namer(self.body), set(self.body.names)
        self._enter(self.body)

    def _enter(self, body: Body) -> None:
        self.values |= body.constants
        for name in (*body.inputs, *body.constants):
            self._note_type(name, body.declared[name].dtype)

    def _note_type(self, name: str, dtype: str | None) -> None:
        if dtype and storage(dtype) != dtype:
            self.packed[name] = dtype

    def call(self, node: OnnxNode) -> OnnxCall:
        return OnnxCall(
            self.g,
            node,
            [self.values.get(name) for name in node.inputs],
            [self.packed.get(name) for name in node.inputs],
            node.place in self.careful,
            lambda: [self.call(each) for each in self._recipe(node.inputs)],
        )

    def _recipe(self, names: Sequence[str]) -> list[OnnxNode]:
        """The nodes that make these float tensors from integers and constants, in order."""
        made = list({id(node): node for node in self.recipes.values()}.values())
        return ordered(made, names)

    def fold(self, nodes: Sequence[OnnxNode]) -> list[OnnxNode]:
        """Lowers the nodes that read only constants, and gives the others."""
        rest = []
        for node in nodes:
            if all(is_constant(self.values.get(name)) for name in node.reads):
                self.run([node])
            else:
                rest.append(node)
        return rest

    def run(self, nodes: Sequence[OnnxNode]) -> None:
        for node in nodes:
            for name in node.reads:
                if name not in self.values:
                    raise malformed(f'nothing defines "{name}", which {node.kind} reads')
            if self.spoilt.intersection(node.reads):
                self.spoilt.update(node.outputs)
            self.open_shapes.follow(node)
            try:
                with self.g.scope(node.place[-200:]):
                    self._lower(node)
                self.corners.note(self.call(node), self.values)
            except Unsupported as reason:
                if isinstance(reason, Imprecise) and self.take_care(node):
                    self.run([node])
                elif self._is_echo(node, reason):
                    self._stand_in(node)
                elif not self._slice_largest(node):
                    self._check_not_emptied(node, reason)
                    self.offend(node, self._explained(node, reason))
            except _FAULTS as error:
                self._fail(node, error)

    def _slice_largest(self, node: OnnxNode) -> bool:
        """Lowers a node that follows from shapes alone as a slice of its largest result."""
        call = self.call(node)
        try:
            with self.g.scope(node.place[-200:]):
                if (
                    not self.spoilt.isdisjoint(node.reads)
                    or (value := self.corners.sliced(call)) is None
                ):
                    return False
                _unread.check_version(node)
                _unread.check_all_read(call)
                self._bind_all(call, value)
        except (Unsupported, *_FAULTS):  # the first reason is the one to give
            return False
        self.recipes.pop(node.place, None)
        self.corners.note(call, self.values)
        return True

    def _explained(self, node: OnnxNode, reason: Unsupported) -> Unsupported:
        """Says so if what had to be constant comes from no input's data, but from its shape."""
        if not isinstance(reason, NotConstant):
            return reason
        if self.corners.from_sizes.isdisjoint(node.inputs[reason.index : reason.index + 1]):
            return reason
        return Unsupported(f"open sizes change its {reason.what}; narrow or fix them in shapes=")

    def _check_not_emptied(self, node: OnnxNode, reason: Unsupported) -> None:
        """Blames an open dimension for data that it has left without elements."""
        data = self.values.get(node.inputs[0]) if node.inputs else None
        is_empty = 0 in getattr(data, "shape", ()) and self.spoilt.isdisjoint(node.reads)
        place = f'{node.kind} "{node.place}"'
        if is_empty and (misfit := self.open_shapes.misfit(node, place, reason)):
            raise misfit from reason

    def _is_echo(self, node: OnnxNode, reason: Unsupported) -> bool:
        """Whether it objects to the values before it, and those are only stand-ins."""
        of_values = isinstance(reason, Imprecise) or node.kind in TESTS
        return of_values and not self.spoilt.isdisjoint(node.reads)

    def take_care(self, node: OnnxNode) -> bool:
        """Lowers the recipe of a node's inputs again, as `Floating`. False if that cannot help."""
        if node.place in self.careful or self.spoilt.intersection(node.inputs):
            return False
        again = [each for each in self._recipe(node.inputs) if each.place not in self.careful]
        self.careful.update(each.place for each in (*again, node))
        self.run(again)
        return True

    def _fail(self, node: OnnxNode, error: Exception) -> None:
        """Blames a rule's error on the file, unless something that a valid one may have did it."""
        if self.spoilt.intersection(node.reads):  # a stand-in may be the cause
            return self._stand_in(node)
        place, operands = f'{node.kind} "{node.place}"', self.call(node).given
        for operand in operands:
            if isinstance(operand, np.ndarray) and operand.dtype.kind not in "biuf":
                return self.offend(node, Unsupported(f"it computes in {operand.dtype}"))
        if misfit := self.open_shapes.misfit(node, place, error):
            self.axes.suspect(_open.sizes_in(self.call(node)))
            raise misfit from error
        if isinstance(error, Refusal):
            raise Refusal(error.code, f"{place}: {error.message}") from error
        if operands and 0 in getattr(operands[0], "shape", ()):
            return self.offend(node, Unsupported("its input is empty"))
        message = f"the inputs and attributes of {place} do not fit together ({error})"
        raise Refusal("model_malformed", message) from error

    def offend(self, node: OnnxNode, cause: Unsupported) -> None:
        reason = str(cause)
        self.offences.add(node.kind, node.place, reason)
        self.spoilt.update(node.outputs)
        is_raw = reason in (IN_FLOATS, AT_RUN_TIME)
        if node.kind in RULES or node.kind in DYNAMIC:
            self.lacks_quantizers |= is_raw or IN_FLOATS in reason or isinstance(cause, Imprecise)
        if is_raw:
            floats = node.outputs[1:2] if node.kind == "DynamicQuantizeLinear" else node.outputs
            self.floating.update(filter(None, floats))
        self._stand_in(node)

    def _stand_in(self, node: OnnxNode) -> None:
        """Lets the walk go on, to find every other offence."""
        for name in filter(None, node.outputs):
            said = self.body.declared.get(name, Declared("", None))
            shape: Any = [self.symbols.get(str(n), n) for n in said.shape or ()]
            self.values[name] = Missing
            known = said.shape is not None and all(isinstance(n, int) for n in shape)
            if known and said.dtype in (*RANGES, "float32"):
                dtype = storage(said.dtype if said.dtype in RANGES else "int8")
                ints = plain(self.g.broadcast_to(np.zeros((), dtype), shape), (0, 1))
                self.values[name] = ints if said.dtype in RANGES else real(ints, 1)

    def _admit(self, call: OnnxCall, raw: list[int]) -> None:
        """Refuses a node that has no rule, or that computes on floats that are not quantised."""
        node = call.node
        floats = self.floating.intersection(node.inputs)
        if node.kind in DYNAMIC:
            raise Unsupported(AT_RUN_TIME)
        if node.kind not in RULES:
            raise Unsupported(IN_FLOATS if raw or floats else "it has no integer lowering")
        _unread.check_version(node)
        if node.kind in (*QUANTIZE, *DEQUANTIZE, "Shape", "Size") or is_fused(node):
            return
        if floats and RULES[node.kind].moves:
            self.floating.update(filter(None, node.outputs))
        elif node.kind == "CastLike" and raw == [1]:  # it reads only the type
            pass
        elif floats or not all(_ports.keeps_unquantized(call, index) for index in raw):
            raise Unsupported(IN_FLOATS)
        elif raw:
            self.unquantized.update(filter(None, node.outputs))

    def _lower(self, node: OnnxNode) -> None:
        call = self.call(node)
        if node.kind == "If":
            return self._branch(call)
        if any(map(_padding.depends_on_data, call.given)):
            return self._lower_padded(call)
        if (results := _open.as_formulas(call)) is not None:
            _unread.check_version(node)
            _unread.check_all_read(call)
            return self._bind_all(call, results)
        if any(value is Missing for value in call.given):
            return self._lower_ordinary(call, None)
        if node.kind == "Gather":
            self.corners.check_indices(call)
        if node.kind == "ScatterND" and (columns := self.corners.coordinates(call)):
            return self._lower_assignment(_open.for_its_rule(call)[0], columns)
        return self._lower_ordinary(*_open.for_its_rule(call))

    def _lower_assignment(self, call: OnnxCall, columns: Sequence[Array]) -> None:
        self._admit(call, [at for at, it in enumerate(call.node.inputs) if it in self.unquantized])
        result = _assignments.scattered(call, columns)
        _unread.check_all_read(call)
        self._bind_all(call, result)

    def _lower_ordinary(self, call: OnnxCall, shape: Sequence[int] | None) -> None:
        """`shape` is what the result repeats to, if the call has a `Spread` as its constant."""
        node = call.node
        if self.extension and self._lower_by(self.extension, call, shape):
            return None
        raw = [index for index, name in enumerate(node.inputs) if name in self.unquantized]
        self._admit(call, raw)
        if any(value is Missing for value in call.given):
            return self._stand_in(node)
        results = RULES[node.kind].lower(call)
        _unread.check_all_read(call)
        if raw and node.kind in (*QUANTIZE, *_ports.AFFINE) and node.place not in self.served:
            raise Unsupported(IN_FLOATS)
        return self._bind_all(call, results, shape)

    def _lower_padded(self, call: OnnxCall) -> None:
        """A node that follows a selection, so that only a run knows the size of an operand."""
        node, extension = call.node, self.extension
        is_own = extension is not None and node.kind.startswith(OWN_DOMAIN)
        if not is_own:
            self._admit(call, [at for at, it in enumerate(node.inputs) if it in self.unquantized])
        if any(value is Missing for value in call.given):
            return self._stand_in(node)
        call = replace(call, given=[_open.computed(self.g, value) for value in call.given])
        ordinary = extension.lower if extension and is_own else RULES[node.kind].lower
        results = _padding.lower(call, ordinary)
        _unread.check_all_read(call)
        return self._bind_all(call, results)

    def _lower_by(self, extension: Extension, call: OnnxCall, shape: Sequence[int] | None) -> bool:
        """False if the extension leaves the node to the importer."""
        node = call.node
        if any(value is Missing for value in call.given):
            if is_own := node.kind.startswith(OWN_DOMAIN):
                self._stand_in(node)
            return is_own
        if (results := extension.lower(call)) is None:
            return False
        _unread.check_version(node)
        _unread.check_all_read(call)
        self._bind_all(call, results, shape)
        for name in node.outputs:
            self.recipes.pop(name, None)
        return True

    def _bind_all(self, call: OnnxCall, results: Any, shape: Sequence[int] | None = None) -> None:
        node = call.node
        results = results if isinstance(results, list) else [results]
        if any(node.outputs[len(results) :]):
            raise Unsupported(
                f"it has {len(node.outputs)} outputs, and {len(results)} are computed"
            )
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self._note_type(name, packed_result(call))
                value = np.asarray(result) if isinstance(result, np.generic) else result
                self._bind(node, name, value if shape is None else spread(self.g, value, shape))

    def _branch(self, call: OnnxCall) -> None:
        if call.value() is Missing:
            return self._stand_in(call.node)
        _unread.check_version(call.node)
        otherwise, then = call.attr("else_branch"), call.attr("then_branch")
        _unread.check_all_read(call)
        if isinstance(condition := call.value(), Counted):
            bodies = (otherwise, then) if _padding.usual_truth(condition) else (then, otherwise)
            if_none, usual = ([self.values[it] for it in self._inline(body)] for body in bodies)
            return self._bind_all(call, _padding.unless_none(self.g, condition, usual, if_none))
        body = then if call.static(0, "condition").all() else otherwise
        pairs = zip(self._inline(body), call.node.outputs, strict=True)
        return self.run([OnnxNode("Identity", (inner,), (outer,), {}) for inner, outer in pairs])

    def _inline(self, body: Body) -> list[str]:
        """Lowers a branch, and gives the names of its results."""
        taken = [name for name in body.names if name in self.values or name in self._outer]
        body = renamed(body, {name: self._namer.fresh(name) for name in taken})
        self._enter(body)
        self.run(ordered(body.nodes, body.outputs))
        return body.outputs

    def _bind(self, node: OnnxNode, name: str, value: Any) -> None:
        """Keeps `value`, and names it in the source's layout for dumps and traces."""
        is_named = isinstance(at_most(self.values.get(name)), Ints)  # by an attempt in fixed point
        self.values[name] = value
        value = at_most(value)
        if not isinstance(value, Ints):
            if not is_constant(value) and not isinstance(value, Symbolic | Spread):
                self.recipes[name] = node
        elif is_named:
            pass
        elif value.order == tuple(sorted(value.order)):
            self.g.name(value.tensor, name)
        else:
            self.g.transpose(value.tensor, np.argsort(value.order).tolist(), name=name)

    def refuse(self, nodes: Sequence[OnnxNode], outputs: Sequence[str]) -> None:
        """Raises the one refusal, with the last integer tensors before the offences."""
        if self.extension:  # which takes floats, so no other quantiser would help
            self.offences.refuse(_advice.remedy(nodes, (), has_floats=False))
        unusable = self.spoilt | {
            it.place for it in nodes if self.unquantized.intersection(it.inputs)
        }

        def usable(name: str) -> bool:
            return isinstance(self.values[name], Ints) and name not in unusable

        constants = {name for name, value in self.values.items() if is_constant(value)}
        remedy = _advice.remedy(nodes, constants, self.lacks_quantizers)
        self.offences.refuse(way_out(nodes, outputs, usable, remedy))
