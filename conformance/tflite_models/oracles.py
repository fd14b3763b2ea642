"""TFLite Micro, LiteRT's reference kernels and ai-edge-quantizer. Nothing here imports Tessera.

Each judges in a process of its own, in which this file answers pickled requests. So it can come
from another environment, and use the float functions of conformance/c/rounded_libm.c.
"""

import atexit
import contextlib
import io
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Steps = Sequence[Sequence[Array]]

# Names the Python of an environment with ai-edge-litert 1.2.0, whose kernels are all integer, and
# with the last tflite-micro that combines scales in float32.
PINNED_PYTHON = "TESSERA_LITERT_PYTHON"
QUANTIZER_PYTHON = "TESSERA_QUANTIZER_PYTHON"  # and of one with ai-edge-quantizer


def _run_micro(model: bytes, steps: Steps) -> list[list[Array]]:
    import tflite
    from tflite_micro.python.tflite_micro import runtime

    count = tflite.Model.GetRootAs(model, 0).Subgraphs(0).OutputsLength()
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=(1 << 23) + 8 * len(model))
    results = []
    for inputs in steps:
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(index)) for index in range(count)])
    return results


def _run_litert(model: bytes, steps: Steps) -> list[list[Array]]:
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


def _run_quantizer(model: bytes, samples: Steps, choices: Mapping[str, Any]) -> bytes:
    from ai_edge_quantizer import quantizer, recipe

    rules = recipe.static_wi8_ai8() if choices["bits"] == 8 else recipe.static_wi8_ai16()
    if not choices["by_channel"]:
        rules[0]["op_config"]["weight_tensor_config"]["granularity"] = "TENSORWISE"
    if choices["float_ports"]:
        left_alone = {**rules[0], "algorithm_key": "no_quantize"}
        rules += [{**left_alone, "operation": port} for port in ("INPUT", "OUTPUT")]
    tool = quantizer.Quantizer(bytearray(model), rules)
    feeds = [{f"in{at}": array for at, array in enumerate(inputs)} for inputs in samples]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return bytes(tool.quantize(tool.calibrate({"model": feeds})).quantized_model)


@cache
def _rounded_libm() -> str:
    folder = tempfile.mkdtemp(prefix="tessera-libm-")
    atexit.register(shutil.rmtree, folder)
    library, source = f"{folder}/rounded.so", Path(__file__).parents[1] / "c" / "rounded_libm.c"
    flags = ["-shared", "-fPIC", "-fno-builtin"]
    subprocess.run(["cc", *flags, str(source), "-o", library, "-lm"], check=True)
    return library


# By their Python. A request takes a server out of here, so no two threads share a pipe.
_IDLE: dict[str, list[Any]] = {}
_IDLE_LOCK = threading.Lock()


def _start(python: str) -> Any:
    pipe, environment = subprocess.PIPE, {**os.environ, "LD_PRELOAD": _rounded_libm()}
    return subprocess.Popen([python, "-I", __file__], stdin=pipe, stdout=pipe, env=environment)


@atexit.register
def _stop_idle() -> None:
    with _IDLE_LOCK:
        for servers in _IDLE.values():
            while servers:
                servers.pop().communicate()


@contextlib.contextmanager
def _server(python: str) -> Iterator[Any]:
    """A server for this thread alone. One that is left in mid-answer serves nobody else."""
    with _IDLE_LOCK:
        idle = _IDLE.setdefault(python, [])
        server = idle.pop() if idle else _start(python)
    try:
        yield server
    except BaseException:
        server.kill()
        with contextlib.suppress(BrokenPipeError):  # from the rest of a request
            server.communicate()
        raise
    with _IDLE_LOCK:
        idle.append(server)


def _ask(python: str, judge: str, *request: Any) -> Any:
    """Raises a ValueError if the judge cannot run the model."""
    with _server(python) as server:
        try:
            pickle.dump((judge, *request), server.stdin)
            server.stdin.flush()
            answer = pickle.load(server.stdout)
        except (EOFError, BrokenPipeError):
            raise RuntimeError(f"{judge} ended with status {server.wait()}") from None
    if isinstance(answer, str):
        raise ValueError(answer)
    return answer


def _outputs(python: str, judge: str, model: bytes, steps: Steps) -> list[list[Array]]:
    """The outputs of each step."""
    return list(_ask(python, judge, model, steps))


def micro(model: bytes, steps: Steps) -> list[list[Array]]:
    return _outputs(sys.executable, "micro", model, steps)


@cache
def _has_micro(python: str) -> bool:
    command = [python, "-I", "-c", "import tflite, tflite_micro"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def has_older_micro() -> bool:
    python = os.environ.get(PINNED_PYTHON, "")
    return bool(python) and _has_micro(python)


def older_micro(model: bytes, steps: Steps) -> list[list[Array]]:
    return _outputs(os.environ[PINNED_PYTHON], "micro", model, steps)


def installed_litert(model: bytes, steps: Steps) -> list[list[Array]]:
    return _outputs(sys.executable, "litert", model, steps)


def pinned_litert(model: bytes, steps: Steps) -> list[list[Array]] | None:
    """LiteRT 1.2.0's outputs, or None if it is not there or has no such kernel."""
    if python := os.environ.get(PINNED_PYTHON):
        with contextlib.suppress(ValueError):
            return _outputs(python, "litert", model, steps)
    return None


def quantized(model: bytes, samples: Steps, choices: Mapping[str, Any]) -> bytes:
    """A float model after a static recipe, with `bits`, `by_channel` and `float_ports`."""
    return bytes(_ask(os.environ[QUANTIZER_PYTHON], "quantizer", model, samples, choices))


def litert(model: bytes, steps: Steps) -> list[list[Array]]:
    return pinned_litert(model, steps) or installed_litert(model, steps)


ORACLES = {"micro": micro, "litert": litert}
MICRO_VERSIONS = {"float32": older_micro, "float64": micro}  # by the value of `scales`
_JUDGES: dict[str, Any] = {"micro": _run_micro, "litert": _run_litert, "quantizer": _run_quantizer}


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the interpreters may print
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        judge, *request = pickle.load(sys.stdin.buffer)
        try:
            pickle.dump(_JUDGES[judge](*request), answers)
        except (RuntimeError, ValueError) as error:
            pickle.dump(f"{judge}: {error}", answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
