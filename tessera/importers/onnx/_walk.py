"""The walk over a graph: each node goes to its rule, or on the list of offences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tessera._layers import Unsupported
from tessera._layers.values import RANGES, Ints, is_constant, plain, real, storage
from tessera._native import Refusal
from tessera.importers._flow import ordered, way_out
from tessera.importers._support import Missing, Offences
from tessera.importers.onnx import _ports
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE
from tessera.importers.onnx._reader import Body, Declared, OnnxNode, malformed
from tessera.importers.onnx._rules import RULES, OnnxCall
from tessera.ops import Graph

_IN_FLOATS = "it computes in float32"
_QUANTIZE = (
    "Quantise the model statically: onnxruntime.quantization.quantize_static, with "
    "QuantFormat.QDQ and calibration data."
)
_DYNAMIC = "it finds its scales at run time, in float32"
_REASONS = dict.fromkeys(
    (
        "DynamicQuantizeLinear",
        "com.microsoft.DynamicQuantizeMatMul",
        "com.microsoft.DynamicQuantizeLSTM",
    ),
    _DYNAMIC,
)


@dataclass
class GraphWalk:
    body: Body
    opset: int
    symbols: dict[str, int]
    g: Graph = field(default_factory=Graph)
    values: dict[str, Any] = field(default_factory=dict)
    offences: Offences = field(default_factory=Offences)
    unquantized: set[str] = field(default_factory=set)  # floats that no quantiser has met yet
    served: set[str] = field(default_factory=set)  # nodes that an input's edge was chosen for
    floating: set[str] = field(default_factory=set)  # results of computing on those
    spoilt: set[str] = field(default_factory=set)  # all that lies behind an offence

    def call(self, node: OnnxNode) -> OnnxCall:
        declared = [self.body.declared.get(name) for name in node.inputs]
        values = [self.values.get(name) for name in node.inputs]
        return OnnxCall(
            self.g, node, values, self.opset, [it.dtype if it else None for it in declared]
        )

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
            try:
                with self.g.scope(node.place[-200:]):
                    self._lower(node)
            except Unsupported as reason:
                self.offend(node, str(reason))
            except (ValueError, ArithmeticError, LookupError, TypeError, AttributeError) as error:
                if not self.spoilt.intersection(node.reads):  # a stand-in may be the cause
                    raise _located(node, error) from error
                self._stand_in(node)

    def offend(self, node: OnnxNode, reason: str) -> None:
        self.offences.add(node.kind, node.place, reason)
        self.spoilt.update(node.outputs)
        if reason in (_IN_FLOATS, _DYNAMIC):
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

    def _lower(self, node: OnnxNode) -> None:
        call = self.call(node)
        if node.kind == "If":
            return self._branch(call)
        raw = [index for index, name in enumerate(node.inputs) if name in self.unquantized]
        floats = self.floating.intersection(node.inputs)
        if node.kind not in RULES:
            reason = _IN_FLOATS if raw or floats else "it has no integer lowering"
            raise Unsupported(_REASONS.get(node.kind, reason))
        if node.kind not in (*QUANTIZE, *DEQUANTIZE, "Shape", "Size") and not _is_fused(node):
            if floats and RULES[node.kind].moves:
                self.floating.update(filter(None, node.outputs))
            elif node.kind == "CastLike" and raw == [1]:  # it reads only the type
                pass
            elif floats or not all(_ports.keeps_unquantized(call, index) for index in raw):
                raise Unsupported(_IN_FLOATS)
            elif raw:
                self.unquantized.update(filter(None, node.outputs))
        if any(value is Missing for value in call.values):
            return self._stand_in(node)
        results = RULES[node.kind].lower(call)
        if raw and node.kind in (*QUANTIZE, *_ports.AFFINE) and node.place not in self.served:
            raise Unsupported(_IN_FLOATS)
        results = results if isinstance(results, list) else [results]
        if any(node.outputs[len(results) :]):
            raise Unsupported(
                f"it has {len(node.outputs)} outputs, and {len(results)} are computed"
            )
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self._bind(name, np.asarray(result) if isinstance(result, np.generic) else result)
        return None

    def _branch(self, call: OnnxCall) -> None:
        if call.value() is Missing:
            return self._stand_in(call.node)
        body = call.attr("then_branch" if call.static(0, "condition").all() else "else_branch")
        self.values |= body.constants
        self.run(ordered(body.nodes, body.outputs))
        pairs = zip(body.outputs, call.node.outputs, strict=True)
        return self.run([OnnxNode("Identity", (inner,), (outer,), {}) for inner, outer in pairs])

    def _bind(self, name: str, value: Any) -> None:
        """Keeps `value`, and names it in the source's layout for dumps and traces."""
        self.values[name] = value
        if isinstance(value, Ints):
            g, tensor = self.g, value.tensor
            if value.order == tuple(sorted(value.order)):
                g.name(tensor, name)
            else:
                g.transpose(tensor, np.argsort(value.order).tolist(), name=name)

    def port_grid(self, name: str, nodes: Sequence[OnnxNode]) -> dict[str, Any]:
        """The scale and zero point that a model gives one of its integer inputs or outputs."""
        for node in nodes:
            kind = node.kind.rpartition(".")[2]
            fused = _is_fused(node) and kind not in ("QLinearConcat", "QLinearWhere")
            if node.inputs[:1] == (name,) and (node.kind in DEQUANTIZE or fused):
                at = 1
            elif name in node.outputs and (node.kind in QUANTIZE or fused):
                at = _result_scale_at(node)
            else:
                continue
            given: list[Any] = [*self.call(node).values[at : at + 2], None, None]
            scale, zero = given[:2]
            zero = np.zeros(1, np.int8) if zero is None else zero
            if all(isinstance(it, np.ndarray) and it.size == 1 for it in (scale, zero)):
                usable = scale.dtype == np.float32 and 0 < scale.item() < np.inf
                return {"scale": scale.item(), "zero_point": int(zero.item())} if usable else {}
        return {}

    def refuse(self, nodes: Sequence[OnnxNode], outputs: Sequence[str]) -> None:
        """Raises the one refusal, with the last integer tensors before the offences."""
        unusable = self.spoilt | {
            it.place for it in nodes if self.unquantized.intersection(it.inputs)
        }

        def usable(name: str) -> bool:
            return isinstance(self.values[name], Ints) and name not in unusable

        self.offences.refuse(way_out(nodes, outputs, usable, _QUANTIZE))


def _is_fused(node: OnnxNode) -> bool:
    """Whether it has its own quantisers, so that its only floats are scales."""
    return node.kind.rpartition(".")[2].startswith(("QLinear", "QGemm"))


def _result_scale_at(node: OnnxNode) -> int:
    """Which input of a quantiser or a fused operator is its result's scale."""
    if node.kind in QUANTIZE:
        return 1
    if node.kind.rpartition(".")[2] == "QGemm":
        return 7
    has_two_operands = len(node.inputs) > 6
    return 6 if has_two_operands else 3


def _located(node: OnnxNode, error: Exception) -> Refusal:
    place = f'{node.kind} "{node.place}"'
    if isinstance(error, Refusal):
        return Refusal(error.code, f"{place}: {error.message}")
    message = f"the inputs and attributes of {place} do not fit together ({error})"
    return Refusal("model_malformed", message)
