"""`tessera.quantize`: a float ONNX model to a certified integer one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tessera import _files
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.ops import Graph, Model


def _check_settings(threads: int | None, kernels: str) -> None:
    """Before the work, which may be long."""
    g = Graph()
    g.output("y", g.input("x", (1,), "int8"))
    g.build(threads=threads, kernels=kernels)


@in_default_float_mode
def quantize(
    path_or_bytes: _files.Path | bytes | bytearray | memoryview,
    samples: Iterable[Mapping[str, Any]] | None = None,
    shapes: Mapping[str, Sequence[int | range]] | None = None,
    threads: int | None = None,
    kernels: str = "auto",
    *,
    outputs: Sequence[str] | None = None,
    progress: Callable[[str, int, int], object] | None = None,
) -> Model:
    """Turns an ONNX model that computes in floats into a certified one, with float32 edges.

    Its `quality` says how close it is to the source, and a poor one is a `PoorQuality` warning.
    The same source, samples and shapes give the same digest on every host.

    path_or_bytes: an onnx.ModelProto will do too.
    samples: real inputs, each {input name: array}. Convolutional networks need some.
    shapes: the shapes of inputs that the source leaves symbolic. A range leaves an axis open.
    threads, kernels: for running the model, as in `load`. Neither changes the result.
    outputs: cut the source model at these tensors, which become the outputs.
    progress: hears of each stage's name, its steps that are done, and all of its steps.
    """
    from tessera import importers
    from tessera._quantizer import driver, source

    options = importers.options_of(shapes=shapes, outputs=outputs)
    _check_settings(threads, kernels)
    if progress is not None and not callable(progress):
        message = f"progress is a function of a stage, its steps done and all, not {progress!r:.40}"
        raise Refusal("invalid_argument", message)
    try:
        if progress:
            progress("reading", 0, 1)
        as_written, canonical = source.read(path_or_bytes, options.outputs)
        options = importers.options_of(shapes=shapes)
        return driver.quantized(as_written, canonical, samples, options, threads, kernels, progress)
    except MemoryError:
        raise Refusal("out_of_memory", "there is not enough memory to quantise the model") from None
