"""What to tell the owner of a refused model, given how far it is quantised already."""

from collections.abc import Collection, Sequence

from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE, is_fused
from tessera.importers.onnx._reader import OnnxNode
from tessera.importers.onnx._rules import MICROSOFT

IN_FLOATS = "it computes in float32"
AT_RUN_TIME = "it finds its scales at run time, in float32"
DYNAMIC = (
    "DynamicQuantizeLinear",
    MICROSOFT + "DynamicQuantizeMatMul",
    MICROSOFT + "DynamicQuantizeLSTM",
)

_STATICALLY = (
    "Quantise the model statically: onnxruntime.quantization.quantize_static, with "
    "QuantFormat.QDQ and calibration data."
)
_AS_QDQ = "Quantise the model with QuantFormat.QDQ, which covers more operators than QOperator."
_THE_REST = (
    "The model is quantised in part. Quantise these operators and their operands too: see "
    "op_types_to_quantize and nodes_to_exclude."
)
_WITHOUT = "Export the model without these forms; `tessera registry` lists what is supported."


def remedy(nodes: Sequence[OnnxNode], constants: Collection[str], has_floats: bool) -> str:
    """`has_floats`: some operator is refused for floats that a quantiser would make integers."""
    if not has_floats:
        return _WITHOUT
    if any(node.kind in DYNAMIC for node in nodes):
        return _STATICALLY
    if any(map(is_fused, nodes)):
        return _AS_QDQ
    quantizers = [node for node in nodes if node.kind in (*QUANTIZE, *DEQUANTIZE)]
    has_quantized_data = any(name not in constants for it in quantizers for name in it.inputs[:1])
    return _THE_REST if has_quantized_data else _STATICALLY
