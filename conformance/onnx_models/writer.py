"""Writes small ONNX models, and has ONNX Runtime's quantiser quantise them."""

import contextlib
import io
import logging
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance._case import Array, scratch
from conformance._dice import Dice

# The arguments of quantize_static: format, activations, weights and per_channel.
SCHEMES = {
    "qdq-int8": ("QDQ", "QInt8", "QInt8", True),
    "qdq-uint8": ("QDQ", "QUInt8", "QUInt8", False),
    "qdq-int16": ("QDQ", "QInt16", "QInt8", True),
    "qdq-uint16": ("QDQ", "QUInt16", "QInt16", False),
    "qoperator-uint8": ("QOperator", "QUInt8", "QUInt8", True),
    "qoperator-int8": ("QOperator", "QInt8", "QInt8", False),
}


class Net:
    """A model under construction. `net.Relu(x)` adds a node, and an array is an initializer."""

    def __init__(self, dice: Dice | None = None, opset: int = 21) -> None:
        self.dice = dice or Dice()
        self.rng = self.dice.numpy()
        self.opset = opset
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[str] = []
        self.examples: dict[str, Array] = {}
        self.schemes = list(SCHEMES)  # those in which ONNX Runtime can write and run it
        self.functions: list[Any] = []
        self.is_quantized = False  # by its own nodes, so that it is not for the quantiser
        self._options: dict[str, Any] = {}  # of the quantiser

    def given(self, example: Array, shape: Sequence[int | str] | None = None) -> str:
        name, code = f"x{len(self.inputs)}", helper.np_dtype_to_tensor_dtype(example.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, code, shape or example.shape))
        self.examples[name] = example
        return name

    def floats(self, *shape: int, spread: float = 1.0) -> Array:
        return np.asarray(self.rng.standard_normal(shape) * spread, np.float32)

    def input(self, *shape: int) -> str:
        return self.given(self.floats(*shape))

    def weights(self, *shape: int) -> Array:
        return self.floats(*shape, spread=1.5 / np.sqrt(np.prod(shape) / min(shape[:2])))

    def _name(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, kind: str, *inputs: Any, results: int = 1, **attributes: Any) -> Any:
        domain, _, kind = kind.rpartition(".")
        label = f"{kind.lower()}{len(self.nodes)}"
        names = [f"{label}_{index}" for index in range(results)]
        operands = [self._name(value) for value in inputs]
        self.nodes.append(
            helper.make_node(kind, operands, names, label, None, domain, **attributes)
        )
        return names[0] if results == 1 else names

    def __getattr__(self, kind: str) -> Any:
        if not kind[0].isupper():
            raise AttributeError(kind)
        return lambda *inputs, **attributes: self.node(kind, *inputs, **attributes)

    def only_qdq(self) -> None:
        self.schemes = [scheme for scheme in SCHEMES if scheme.startswith("qdq")]

    def only_quantizing(self, *kinds: str, **options: Any) -> None:
        self.only_qdq()
        self._options = {"op_types_to_quantize": list(kinds), **options}

    def giving(self, *outputs: str) -> "Net":
        self.outputs += outputs
        return self

    def proto(self) -> Any:
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "net", self.inputs, outputs, self.constants)
        domains = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        imports = [helper.make_opsetid(*both) for both in domains.items()]
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        model.functions.extend(self.functions)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def to_bytes(self) -> bytes:
        return bytes(self.proto().SerializeToString())

    @property
    def is_float(self) -> bool:
        if self.is_quantized:
            return False
        return any(
            constant.data_type == onnx.TensorProto.FLOAT for constant in self.constants
        ) or any(example.dtype == np.float32 for example in self.examples.values())

    def quantized(self, scheme: str, **options: Any) -> bytes:
        return quantize(self.proto(), self.examples, scheme, **self._options | options)


_HUSHED = threading.Lock()


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """Silences the quantiser. Logging and standard output are the process's, so threads queue."""
    with _HUSHED, contextlib.redirect_stdout(io.StringIO()):
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


def quantize(model: Any, examples: dict[str, Array], scheme: str, **options: Any) -> bytes:
    """`model` as `quantize_static` writes it, calibrated on `examples`."""
    from onnxruntime import quantization, set_default_logger_severity

    class Examples:
        def __init__(self) -> None:
            self._left = [examples]

        def get_next(self) -> dict[str, Array] | None:
            return self._left.pop() if self._left else None

    form, activations, weights, per_channel = SCHEMES[scheme]
    set_default_logger_severity(3)  # errors only
    with scratch("float.onnx") as source, _hushed():
        result = source.with_name("quantized.onnx")
        source.write_bytes(model.SerializeToString())
        quantization.quantize_static(
            source,
            result,
            Examples(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            per_channel=per_channel,
            **options,
        )
        return result.read_bytes()
