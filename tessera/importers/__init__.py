"""Lowers other projects' model formats to tessera-ops/1. `tessera.load` is the public way in."""

import importlib
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from tessera._extras import require
from tessera._native import Refusal, lib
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


def _axis(given: Any) -> int | range:
    if not isinstance(given, range):
        return operator.index(given)
    if given.step < 1 or given.start < 0 or not given:
        raise Refusal("invalid_argument", f"shapes has {given}, which is no rising range of sizes")
    if given[0] == given[-1]:
        return given[0]
    if given.start % given.step or given[-1] < 2 * given.step:
        message = f"shapes has {given}; a range starts at a multiple of its step, and reaches twice"
        raise Refusal("invalid_argument", f"{message} that step")
    if given[-1] > lib.TSR_MAX_ELEMENTS:
        message = f"shapes has {given}, which goes past TSR_MAX_ELEMENTS ({lib.TSR_MAX_ELEMENTS:,})"
        raise Refusal("limit_exceeded", message)
    return given


def options_of(
    path: str | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | range]] | None = None,
    rounding: str | None = None,
    scales: str | None = None,
    inputs: Sequence[str] | None = None,
) -> ImportOptions:
    """The arguments of `tessera.load` that an importer sees, checked."""
    if isinstance(outputs, str):
        outputs = (outputs,)
    try:
        cut = None if outputs is None else tuple(outputs)
        fixed = {name: (*map(_axis, shape),) for name, shape in (shapes or {}).items()}
    except (AttributeError, TypeError):
        message = "outputs is a list of names, and shapes maps names to lists of integers or ranges"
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
    shapes: Mapping[str, Sequence[int | range]] | None = None,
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
