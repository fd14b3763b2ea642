"""Lowers other projects' model formats to tessera-ops/1. `tessera.load` is the public way in."""

import importlib
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from tessera._extras import require
from tessera._native import Refusal
from tessera.importers._options import ImportOptions
from tessera.importers._support import parsing

__all__: list[str] = []


@dataclass(frozen=True)
class Format:
    """A source format. Its package has LOWERING, lower(data, options) and operators()."""

    name: str  # of its package, its extra and its file suffix
    title: str
    schema: str  # the module that reads it
    recognises: Callable[[bytes], bool]

    def importer(self) -> Any:
        require(self.schema, self.name)
        return importlib.import_module(f"tessera.importers.{self.name}")


FORMATS = (
    Format("tflite", "TFLite", "tflite", lambda data: data[4:8] == b"TFL3"),
    Format("tosa", "TOSA", "flatbuffers", lambda data: data[4:8] == b"TOSA"),
    # Protobuf has no magic number; writers put field 1, the IR version, first.
    Format("onnx", "ONNX", "onnx", lambda data: data[:1] == b"\x08" and data[1:2] < b"\x40"),
)


def _starts(inputs: object) -> tuple[str, ...] | None:
    if inputs is None:
        return None
    is_list = isinstance(inputs, Iterable) and not isinstance(inputs, str | Mapping)
    names: list[Any] = [*cast(Iterable[Any], inputs)] if is_list else [inputs]
    if not names or not all(isinstance(name, str) for name in names):
        message = f"inputs is a list of one or more tensors' names, not {inputs!r:.60}"
        raise Refusal("invalid_argument", message)
    return tuple(dict.fromkeys(names))


def options_of(
    path: str | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    rounding: str | None = None,
    scales: str | None = None,
    inputs: Sequence[str] | None = None,
) -> ImportOptions:
    """The arguments of `tessera.load` that an importer sees, checked."""
    if isinstance(outputs, str):
        outputs = (outputs,)
    try:
        cut = None if outputs is None else tuple(outputs)
        fixed = {name: (*map(operator.index, shape),) for name, shape in (shapes or {}).items()}
    except (AttributeError, TypeError):
        message = "outputs is a list of names, and shapes maps input names to lists of integers"
        raise Refusal("invalid_argument", message) from None
    if not isinstance(rounding, str | None):
        raise Refusal("invalid_argument", f"rounding is a name such as 'single', not {rounding!r}")
    if cut == ():
        raise Refusal("invalid_argument", "outputs names no tensor")
    folder = None if path is None else Path(path).parent
    return ImportOptions(cut, fixed, rounding, folder, scales, _starts(inputs))


def convert(
    data: bytes,
    path: str | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    rounding: str | None = None,
    scales: str | None = None,
    inputs: Sequence[str] | None = None,
) -> bytes:
    """The sealed .tsr form of a source model."""
    options = options_of(path, outputs, shapes, rounding, scales, inputs)
    source = next((known for known in FORMATS if known.recognises(data)), None)
    if source is None:
        suffixes = ", ".join(f".{known.name}" for known in FORMATS)
        message = f"{path or 'the data'} does not begin as a {suffixes} or .tsr model does"
        raise Refusal("not_a_container", message)
    if scales is not None and source.name != "tflite":
        message = f"scales chooses a version of TFLite Micro, and this is a {source.title} model"
        raise Refusal("invalid_argument", message)
    importer = source.importer()
    with parsing(source.title):
        sealed: bytes = importer.lower(data, options).seal(lowering=importer.LOWERING)
    return sealed
