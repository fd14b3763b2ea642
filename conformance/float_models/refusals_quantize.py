"""What `tessera.quantize` refuses, beside twins that just pass."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Array, Fixture
from conformance.onnx_models.writer import Net

SOURCES = (
    "tessera/_quantize.py",
    "tessera/_quantizer/source/*.py",
    "tessera/_quantizer/samples.py",
)
UNREACHED = {"not enough memory": "it needs a machine that is out of memory"}

_ROW = np.linspace(-1, 1, 4, dtype=np.float32)[None]
_WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)


def _model(build: Callable[[Net, str], str], *shape: int | str) -> bytes:
    n = Net()
    return n.giving(build(n, n.given(_ROW, shape or ["batch", 4]))).to_bytes()


def _dense(weights: Array = _WEIGHTS) -> bytes:
    return _model(lambda n, x: n.MatMul(x, weights))


def _with(array: Array, value: float) -> Array:
    return np.where(np.arange(array.size).reshape(array.shape) == 2, np.float32(value), array)


def _quantize(model: Any, *samples: Any, **arguments: Any) -> Callable[[], tessera.Model]:
    return lambda: tessera.quantize(model, list(samples) or None, threads=1, **arguments)


def _run_batch(count: int) -> object:
    model = _quantize(_dense(), shapes={"x0": (range(1, 5), 4)})()
    return model.run(_ROW.repeat(count, 0))


def _of_no_rank() -> bytes:
    n = Net()
    model = n.giving(n.MatMul(n.given(_ROW), _WEIGHTS)).proto()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


def _attempts() -> dict[str, tuple[str | None, Callable[[], object]]]:
    bad, argument, shape = "model_malformed", "invalid_argument", "shape_mismatch"
    conv = _model(lambda n, x: n.Conv(x, _WEIGHTS[:, None]), 1, 1, 4)
    pair = _model(lambda n, x: n.Add(x, n.given(_ROW)))
    huge = _model(lambda n, x: n.Add(x, n.Expand(1.0, [2**20, 2**20, 4])))
    return {
        "dense": (None, _quantize(_dense())),
        "no_model": (argument, _quantize(7)),
        "another_format": ("not_a_container", _quantize(b"\0\0\0\0TFL3")),
        "cut_short": (bad, _quantize(_dense()[:40])),
        "undefined_operand": (bad, _quantize(_model(lambda n, x: n.Add(x, "nowhere")))),
        "undefined_output": (bad, _quantize(_model(lambda n, x: "nowhere"))),
        "constants_that_misfit": (bad, _quantize(_model(lambda n, x: n.Add(_ROW, _WEIGHTS)))),
        "huge_constant": ("limit_exceeded", _quantize(huge)),
        "unknown_operator": ("unsupported_operator", _quantize(_model(lambda n, x: n.Hardmax(x)))),
        "nan_in_weights": (bad, _quantize(_dense(_with(_WEIGHTS, np.nan)))),
        "infinity_in_weights": (bad, _quantize(_dense(_with(_WEIGHTS, np.inf)))),
        "unknown_output": (argument, _quantize(_dense(), outputs=["z"])),
        "progress_of_no_kind": (argument, _quantize(_dense(), progress=True)),
        "unknown_kernels": ("kernels_unavailable", _quantize(_dense(), kernels="abacus")),
        "no_samples_for_a_convolution": (argument, _quantize(conv)),
        "samples_for_a_convolution": (None, _quantize(conv, _ROW[None], -_ROW[None])),
        "samples": (None, _quantize(_dense(), {"x0": _ROW}, {"x0": -_ROW})),
        "samples_of_no_kind": (argument, lambda: tessera.quantize(_dense(), "samples.npz")),  # type: ignore[arg-type]
        "samples_that_are_empty": (argument, lambda: tessera.quantize(_dense(), [])),
        "sample_of_one_array_for_two": (argument, _quantize(pair, _ROW)),
        "sample_with_another_name": (argument, _quantize(_dense(), {"y": _ROW})),
        "sample_of_words": (argument, _quantize(_dense(), [["a"] * 4])),
        "sample_that_is_ragged": (argument, _quantize(_dense(), [[1], [1, 2]])),
        "nan_in_a_sample": ("field_range", _quantize(_dense(), _ROW, _with(_ROW, np.nan))),
        "infinity_in_a_sample": ("field_range", _quantize(_dense(), _with(_ROW, np.inf))),
        "sample_of_another_shape": (shape, _quantize(_dense(), _ROW[:, :3])),
        "samples_of_two_ranks": (shape, _quantize(_of_no_rank(), _ROW, _ROW[None])),
        "size_in_its_range": (None, lambda: _run_batch(4)),
        "size_outside_its_range": (shape, lambda: _run_batch(5)),
    }


def build() -> Iterator[Fixture]:
    for name, (code, attempt) in _attempts().items():
        yield Fixture(name, code, attempt)
