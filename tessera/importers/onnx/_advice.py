"""What to tell the owner of a refused model, given how far it is quantised already."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from tessera._native import Refusal
from tessera.importers.onnx._quantization import DEQUANTIZE, QUANTIZE, is_fused
from tessera.importers.onnx._reader import Body, OnnxNode
from tessera.importers.onnx._rules import MICROSOFT

IN_FLOATS = "it computes in float32"
AT_RUN_TIME = "it finds its scales at run time, in float32"
DYNAMIC = (
    "DynamicQuantizeLinear",
    MICROSOFT + "DynamicQuantizeMatMul",
    MICROSOFT + "DynamicQuantizeLSTM",
)

_QUANTIZER = "`tessera quantize` (tessera.quantize in Python)"
_QUANTIZE = f"Quantise the model with {_QUANTIZER}."
_THE_REST = f"The model is quantised in part. Give it to {_QUANTIZER}, which quantises it anew."
_WITHOUT = "Export the model without these forms; `tessera registry` lists what is supported."


def _has_quantized_data(nodes: Sequence[OnnxNode], constants: Collection[str]) -> bool:
    quantizers = [node for node in nodes if node.kind in (*QUANTIZE, *DEQUANTIZE)]
    is_data = (name not in constants for node in quantizers for name in node.inputs[:1])
    return any(map(is_fused, nodes)) or any(is_data)


def remedy(nodes: Sequence[OnnxNode], constants: Collection[str], has_floats: bool) -> str:
    """`has_floats`: some operator is refused for floats that a quantiser would make integers."""
    if not has_floats:
        return _WITHOUT
    is_dynamic = any(node.kind in DYNAMIC for node in nodes)
    return _THE_REST if _has_quantized_data(nodes, constants) and not is_dynamic else _QUANTIZE


def _is_float(body: Body) -> bool:
    """Whether it has float inputs or weights, and no activations on a fixed grid."""
    tensors = (body.declared[name] for name in (*body.inputs, *body.constants))
    has_floats = any("float" in said.dtype for said in tensors)
    activations = [node for node in body.nodes if node.kind in QUANTIZE or is_fused(node)]
    takes_levels = any(
        it.kind in DEQUANTIZE and {*it.inputs[:1]} & {*body.inputs} for it in body.nodes
    )
    return has_floats and not activations and not takes_levels


@contextlib.contextmanager
def pointing_to_quantizer(body: Body) -> Iterator[None]:
    """Whatever a float model is refused for first, its owner hears where such models go."""
    try:
        yield
    except Refusal as refusal:
        if _QUANTIZER in refusal.message or not _is_float(body):
            raise
        message = f"{refusal.message}\nThis model has floats that are not quantised. {_QUANTIZE}"
        raise Refusal(refusal.code, message) from refusal.__cause__
