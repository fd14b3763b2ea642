"""`tessera.load`: any model file to a certified model."""

import os
from collections.abc import Mapping, Sequence

from tessera import _files
from tessera._container import MAGIC
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.ops import Model


@in_default_float_mode
def load(
    path_or_bytes: _files.Path | bytes | bytearray | memoryview,
    threads: int | None = None,
    kernels: str = "auto",
    digest: str | None = None,
    *,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    rounding: str | None = None,
) -> Model:
    """Loads and certifies a .tsr, .tflite, .onnx or .tosa model, known by its content.

    threads: the most that a run may use; by default the CPUs that this process may use.
    kernels: "auto", or one of `kernel_sets()`. The outputs are the same under all of them.
    digest: refuse the model unless its sealed form has this SHA-256.
    outputs: cut the source model at these tensors, which become the outputs.
    shapes: the shapes of inputs that the source model leaves symbolic.
    rounding: for TFLite, "single" to match a board built with TFLITE_SINGLE_ROUNDING.
    """
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        data, path = bytes(path_or_bytes), None
    elif isinstance(path_or_bytes, str | os.PathLike):
        data, path = _files.read_bytes(path_or_bytes), os.fspath(path_or_bytes)
    else:
        kind = type(path_or_bytes).__name__
        raise Refusal("invalid_argument", f"a model is a path or bytes, not {kind}")
    if not MAGIC.startswith(data[:4]):
        from tessera import importers

        data = importers.convert(data, path, outputs, shapes, rounding)
    elif outputs is not None or shapes or rounding:
        message = "outputs, shapes and rounding apply to a source model; a .tsr file is sealed"
        raise Refusal("invalid_argument", message)
    return Model(data, threads, kernels, digest)
