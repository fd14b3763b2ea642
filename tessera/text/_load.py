"""`tessera.text.load`: a hub name, a folder or a sealed file to a model."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from tessera import _files
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal, thread_count
from tessera.ops import Model, kernel_sets
from tessera.text import _tokens
from tessera.text._encoder import Encoder
from tessera.text._language_model import LanguageModel
from tessera.text._sealed import settings_of

_HUB_NAME = r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?"
_FILE_SUFFIXES = ("tsr", "tflite", "onnx", "tosa", "json", "safetensors", "gguf", "bin", "pt")


def is_hub_name(source: object) -> bool:
    """Whether `load` would ask the hub for it: it is text of that form, and no file or folder."""
    if not isinstance(source, str) or not re.fullmatch(_HUB_NAME, source, re.ASCII):
        return False
    return not os.path.lexists(source) and _files.suffix_of(source) not in _FILE_SUFFIXES


def _sealed(source: object, threads: int | None, kernels: str, digest: str | None) -> Model:
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(bytes(source), threads, kernels, digest)
    name = _files.name_of(source)
    if not os.path.exists(name):
        raise Refusal("model_not_found", f"there is no file or folder {name!r}")
    try:
        return Model.open(name, threads, kernels, digest)
    except Refusal as refusal:
        if refusal.code != "not_a_container":
            raise
        message = f"{name} is no .tsr file; a checkpoint is given by its folder"
        raise Refusal(refusal.code, message) from None


def _converted(
    source: object,
    load: Callable[[Path], Model],
    cache: Path | None,
    context: int | None,
    progress: Callable[[int, int], object] | None,
) -> Model:
    from tessera.text import _cache, _hub

    name, is_named = _files.name_of(source), is_hub_name(source)
    folder, origin = (_hub.fetch(name), name) if is_named else (Path(name), os.path.realpath(name))
    return _cache.converted(folder, origin, load, cache=cache, context=context, progress=progress)


@in_default_float_mode
def load(
    source: _files.Path | bytes,
    threads: int | None = None,
    kernels: str = "auto",
    digest: str | None = None,
    *,
    context: int | None = None,
    cache: _files.Path | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> LanguageModel | Encoder:
    """Loads a .tsr file, or converts a checkpoint: a folder, or "owner/name" on the hub.

    threads, kernels and digest are those of `tessera.load`. The rest apply to a checkpoint.
    context: the most tokens in a language model's sequence, or in an encoder's text.
    cache: where converted files are kept; by default TESSERA_CACHE, or else ~/.cache/tessera.
    progress: called with the work done and its total, while a checkpoint is converted.
    """
    is_bytes = isinstance(source, bytes | bytearray | memoryview)
    if is_bytes or not (is_hub_name(source) or os.path.isdir(_files.name_of(source))):
        if context is not None:
            raise Refusal("invalid_argument", "context applies to a checkpoint; a .tsr is sealed")
        model = _sealed(source, threads, kernels, digest)
    else:
        # These would otherwise be refused only after the download and the conversion.
        thread_count(threads)
        if kernels not in ("auto", *kernel_sets()):
            message = f"this CPU runs {', '.join(kernel_sets())}, and not {kernels!r}"
            raise Refusal("kernels_unavailable", message)
        model = _converted(
            source,
            lambda path: Model.open(path, threads, kernels, digest),
            None if cache is None else Path(_files.name_of(cache)),
            None if context is None else _tokens.whole(context, "context", 2),
            progress,
        )
    return LanguageModel(model) if settings_of(model).kind == "decoder" else Encoder(model)
