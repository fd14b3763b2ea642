"""What a float model gives, by ONNX Runtime, and how far another result is from that."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnxruntime

from conformance._case import Array


def results(model: bytes, inputs: Sequence[Mapping[str, Array]]) -> list[Array]:
    """Its first output for each input, with no node fused or rewritten."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [session.run(None, dict(each))[0] for each in inputs]


def error(got: Sequence[Array], wanted: Sequence[Array]) -> float:
    """The length of the difference, over that of what is wanted."""
    ours, theirs = (np.concatenate(side, axis=None, dtype=np.float64) for side in (got, wanted))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
