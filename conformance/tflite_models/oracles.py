"""TFLite Micro and LiteRT's reference kernels. Nothing here imports Tessera.

Run as a script, this answers pickled requests, so that another environment's LiteRT can judge.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Steps = Sequence[Sequence[Array]]

# Names the Python of an environment with ai-edge-litert 1.2.0, whose kernels are all integer.
PINNED_PYTHON = "TESSERA_LITERT_PYTHON"


def micro(model: bytes, steps: Steps) -> list[list[Array]]:
    """The outputs of each step."""
    import tflite
    from tflite_micro.python.tflite_micro import runtime

    count = tflite.Model.GetRootAs(model, 0).Subgraphs(0).OutputsLength()
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=(1 << 20) + 8 * len(model))
    results = []
    for inputs in steps:
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(index)) for index in range(count)])
    return results


def installed_litert(model: bytes, steps: Steps) -> list[list[Array]]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    reference = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=reference)
    interpreter.allocate_tensors()
    results = []
    for inputs in steps:
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        ports = interpreter.get_output_details()
        results.append([np.asarray(interpreter.get_tensor(port["index"])) for port in ports])
    return results


@cache
def _server(python: str) -> Any:
    pipe = subprocess.PIPE
    server = subprocess.Popen([python, "-I", __file__], stdin=pipe, stdout=pipe)
    atexit.register(server.communicate)
    return server


def pinned_litert(model: bytes, steps: Steps) -> list[list[Array]] | None:
    """LiteRT 1.2.0's outputs, or None if it is not there or has no such kernel."""
    if not (python := os.environ.get(PINNED_PYTHON)):
        return None
    server = _server(python)
    pickle.dump((model, steps), server.stdin)
    server.stdin.flush()
    results: list[list[Array]] | None = pickle.load(server.stdout)
    return results


def litert(model: bytes, steps: Steps) -> list[list[Array]]:
    return pinned_litert(model, steps) or installed_litert(model, steps)


ORACLES = {"micro": micro, "litert": litert}


def _serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        try:
            results = installed_litert(*request)
        except (RuntimeError, ValueError):
            results = None
        pickle.dump(results, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
