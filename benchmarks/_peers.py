"""The fastest other runtime for a file, called as its users call it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy.typing as npt

Arrays = Sequence[npt.NDArray[Any]]
Runner = Callable[[Arrays], Arrays]


class PeerRefusal(Exception):
    """The peer cannot load a file."""


def _litert(path: Path, threads: int) -> Runner:
    """XNNPACK is its default delegate."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=threads)
    interpreter.allocate_tensors()
    inputs = [port["index"] for port in interpreter.get_input_details()]
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def run(arrays: Arrays) -> Arrays:
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def _onnxruntime(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))


PEERS = {".tflite": _litert, ".onnx": _onnxruntime}


def load_peer(path: Path, threads: int) -> Runner:
    try:
        return PEERS[path.suffix](path, threads)
    except (ValueError, RuntimeError) as error:
        raise PeerRefusal(str(error).partition(".")[0]) from error
