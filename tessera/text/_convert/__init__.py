"""A checkpoint's folder as one sealed graph.

A family reads config.json and describes the model in `parts`. `decoder` and `encoder` then build
it from the layers of `_layers.rows`, and read each matrix only when they come to it.
"""

import itertools
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from tessera._float_mode import in_default_float_mode
from tessera._layers import Unsupported
from tessera._native import Refusal
from tessera.ops import Graph
from tessera.text import _folder, _tokenizer, _tokens
from tessera.text._convert import decoder, encoder, families, modules
from tessera.text._convert.parts import DecoderParts, Transformer
from tessera.text._settings import Kind

FORMAT = "text/1"

Progress = Callable[[int, int], object]


def _check_context(context: int | None, model: Transformer) -> None:
    if context is not None and _tokens.whole(context, "context", 2) > model.positions:
        message = f"a context of {context:,} is past the checkpoint's {model.positions:,} positions"
        raise Refusal("limit_exceeded", message)


def _graph(folder: Path, context: int | None, progress: Progress, stack: ExitStack) -> Graph:
    listed = modules.listed(folder)
    family, model = families.describe(dict(listed).get("Transformer", folder), stack)
    _check_context(context, model)
    g, done = Graph(), itertools.count(1)

    def advance() -> None:
        progress(next(done), len(model.sublayers) + 1)

    def attach_words(kind: Kind, positions: int) -> int:
        words = _tokenizer.read(
            folder, kind=kind, family=family, vocabulary=model.vocabulary, positions=positions
        )
        for name, data in words.attachments().items():
            g.attach(name, data)
        return words.settings.length

    if not isinstance(model, DecoderParts):
        pipeline = modules.read(folder, model.width, stack)
        length = attach_words("encoder", int(context or model.positions))
        encoder.build(g, model, pipeline, length, advance)
    elif listed:
        message = f"{folder / _folder.MODULES}: embeddings from a {family} are not implemented"
        raise Refusal("unsupported_setting", message)
    else:
        length = attach_words("decoder", int(decoder.context_of(model, context)))
        decoder.build(g, model, length, advance)
    return g


@in_default_float_mode
def convert(
    folder: Path, target: Path, *, context: int | None = None, progress: Progress | None = None
) -> None:
    """Seals the checkpoint in `folder` to `target`. `progress` gets the steps done, and all."""
    try:
        with ExitStack() as stack:
            g = _graph(folder, context, progress or (lambda done, steps: None), stack)
    except Unsupported as error:
        raise Refusal("limit_exceeded", f"{folder}: {error}") from None
    g.save(target, lowering=FORMAT)
