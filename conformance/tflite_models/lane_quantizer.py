"""Generated float models, quantised by ai-edge-quantizer itself, against TFLite Micro."""

import os
from collections.abc import Iterator

import numpy as np
import tflite

import tessera
from conformance import Case, Dice, Skip, missing
from conformance._models import check_everywhere
from conformance.tflite_models import FAMILIES, oracles
from conformance.tflite_models.draw import Draw
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write

# The families whose builtins the quantiser's static recipes cover.
KINDS = (
    *("NETWORK", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD", "SUB"),
    *("MUL", "MEAN", "SUM", "SOFTMAX", "LOGISTIC", "TANH", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
    *("CONCATENATION", "PACK", "SPLIT", "PAD", "TRANSPOSE", "STRIDED_SLICE", "BATCH_MATMUL"),
)


def skip() -> Skip | None:
    if not os.environ.get(oracles.QUANTIZER_PYTHON):
        return Skip("ai-edge-quantizer", f"{oracles.QUANTIZER_PYTHON} names no Python that has it")
    return missing("mpmath", "tflite_micro")


def required() -> set[str]:
    return {f"quantizer:{kind}" for kind in KINDS}


def _in_floats(subgraph: Subgraph) -> None:
    # The quantiser leaves the readers of a float output in floats, so there is only the last.
    subgraph.outputs = subgraph.operators[-1].outputs
    for operator in subgraph.operators:
        lacks_bias = operator.kind.endswith("CONV_2D") and not any(operator.inputs[2:])
        if lacks_bias:  # calibration needs one
            bias = constant(np.zeros(operator.outputs[0].shape[-1]), "float32")
            operator.inputs = [*operator.inputs[:2], bias]
        if operator.kind in ("QUANTIZE", "HARD_SWISH"):  # the latter has no int16 kernel
            operator.kind = "RELU"
    for tensor in subgraph.tensors():
        if tensor.scale is None:
            continue
        if tensor.data is not None:
            along = [-1 if axis == tensor.axis else 1 for axis in range(tensor.data.ndim)]
            steps = tensor.data.astype(np.int64) - tensor.zero
            tensor.data = (steps * np.reshape(tensor.scale, along)).astype(np.float32)
        tensor.dtype, tensor.scale = "float32", None


def generate(dice: Dice, profile: str) -> Case:
    kind = KINDS[dice.index // 2 % len(KINDS)] if dice.index % 2 else "NETWORK"
    family = next(one for one in FAMILIES if str(one) == f"{kind}-int8")
    d = Draw(kind, "int8", dice.getrandbits(32))
    built = family.build(d)
    subgraph = chain(built) if isinstance(built, Operator) else built[0]
    _in_floats(subgraph)
    # TFLite Micro takes only the first scale of a BATCH_MATMUL's weights.
    by_channel = kind != "BATCH_MATMUL" and d.flag()
    return {
        "kind": kind,
        "float": write(subgraph, signature=True),
        "samples": [[d.values(tensor) for tensor in subgraph.inputs] for _ in range(3)],
        "recipe": {"bits": d.pick(8, 16), "by_channel": by_channel, "float_ports": d.flag()},
        "seed": dice.getrandbits(32),
    }


def _has_dead_tensor(model: bytes) -> bool:
    """Whether calibration saw only zeros in one. TFLite then aborts or wraps on its scale."""
    graph = tflite.Model.GetRootAs(model, 0).Subgraphs(0)
    results = (graph.Operators(at).Outputs(0) for at in range(graph.OperatorsLength()))
    grids = filter(None, (graph.Tensors(index).Quantization() for index in results))
    return any(grid.ScaleLength() and grid.Scale(0) < 1e-9 for grid in grids)


def check(case: Case) -> Iterator[str]:
    model = oracles.quantized(case["float"], case["samples"], case["recipe"])
    d = Draw(case["kind"], "int8", case["seed"])
    ports = tessera.load(model, kernels="reference").inputs
    steps = [[d.values(Tensor(port.shape, port.dtype.name)) for port in ports]]
    if _has_dead_tensor(model):
        return
    # TFLite Micro has no BATCH_MATMUL of int16 by int8.
    lacks_kernel = case["kind"] == "BATCH_MATMUL" and case["recipe"]["bits"] == 16
    oracle = oracles.installed_litert if lacks_kernel else oracles.micro
    check_everywhere(case["kind"], model, steps, oracle(model, steps))
    yield f"quantizer:{case['kind']}"
