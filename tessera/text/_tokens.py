"""Between text and token ids, with the tokeniser that a model was sealed with."""

import math
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import require
from tessera._native import Refusal
from tessera.text._settings import Settings

_BROKEN = "\ufffd"  # what the bytes of an unfinished character decode to
_MOST_CHARACTER_BYTES = 4


def parse(sealed: bytes, settings: Settings) -> Any:
    """A `tokenizers.Tokenizer`. An encoder's cuts each text at the model's length."""
    library = require("tokenizers", "text")
    if not library.__version__.startswith("0."):
        found = f"this needs tokenizers 0.20 or a later 0.x, not {library.__version__}"
        raise Refusal("missing_dependency", f'{found}; install it with: pip install "tokenizers<1"')
    try:
        tokenizer = library.Tokenizer.from_buffer(sealed)
    except ValueError as error:
        message = f"tokenizers {library.__version__} cannot read the tokeniser: {error}"
        raise Refusal("checkpoint_malformed", message) from None
    if settings.kind == "encoder":
        if (added := tokenizer.num_special_tokens_to_add(False)) >= settings.length:
            message = f"a length of {settings.length} leaves no room beside {added} special tokens"
            raise Refusal("checkpoint_malformed", message)
        side = "left" if settings.cut_from_left else "right"
        tokenizer.enable_truncation(settings.length, direction=side)
    return tokenizer


def encode(tokenizer: Any, text: object, name: str, special: bool = True) -> list[int]:
    """`name` is what a refusal calls the text."""
    if not isinstance(text, str):
        raise Refusal("invalid_argument", f"{name} must be text, not {type(text).__name__}")
    try:
        text.encode()
        ids: list[int] = tokenizer.encode(text, add_special_tokens=special).ids
    except UnicodeEncodeError as error:
        found = f"U+{ord(text[error.start]):04X} at {error.start:,}"
        message = f"{name} has a lone surrogate, {found}, which is no character"
        raise Refusal("text_malformed", message) from None
    except MemoryError:
        raise
    except Exception as error:  # the library raises no narrower class
        raise Refusal("text_malformed", f"{name} cannot be tokenised: {error}") from None
    return ids


def whole(value: object, name: str, least: int, most: float = math.inf) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise Refusal("invalid_argument", f"{name} must be a whole number {bounds}, not {value!r}")
    return int(value)


def checked(ids: Any, vocabulary: int) -> Array:
    """A caller's token ids as int32."""
    if (
        isinstance(ids, str | bytes)
        or not isinstance(ids, Iterable)
        or getattr(ids, "ndim", 1) != 1
    ):
        kind = f"{ids.ndim} dimensions" if isinstance(ids, np.ndarray) else type(ids).__name__
        raise Refusal("invalid_argument", f"token ids are a list of integers, not {kind}")
    values = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    for place, value in enumerate(values):
        if type(value) is not int and not isinstance(value, np.integer):
            message = f"token ids are integers, but the one at {place:,} is {value!r:.40}"
            raise Refusal("invalid_argument", message)
        if not 0 <= value < vocabulary:
            found = f"the token id {value} at {place:,}"
            raise Refusal("field_range", f"{found} is outside the vocabulary of {vocabulary:,}")
    return np.array(values, np.int32)


def pieces(tokenizer: Any, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
    """The text that `tokens` add to `prompt`, in whole characters, as soon as each is whole.

    A token's text may depend on the one before, as a leading space does, so each piece is decoded
    after the last piece's tokens.
    """
    tails = (list(prompt[-count:]) for count in range(1, _MOST_CHARACTER_BYTES + 1))
    window = next((tail for tail in tails if _BROKEN not in tokenizer.decode(tail)), [])
    given, text = len(window), tokenizer.decode(window)
    known = len(text)
    for token in tokens:
        window.append(token)
        text = tokenizer.decode(window)
        if len(text) > known and not text.endswith(_BROKEN):
            yield text[known:]
            window, text = window[given:], ""
            given, known = len(window), len(tokenizer.decode(window))
    if rest := text[known:]:
        yield rest


def until(stops: Sequence[str], texts: Iterable[str]) -> Iterator[str]:
    """What comes before the first stop string. Text that may be the start of one waits."""
    held, longest = "", max(map(len, stops), default=0)
    for text in texts:
        held += text
        if found := [held.index(stop) for stop in stops if stop in held]:
            held = held[: min(found)]
            break
        starts = range(max(0, len(held) - longest + 1), len(held))
        doubtful = (at for at in starts if any(stop.startswith(held[at:]) for stop in stops))
        if sure := next(doubtful, len(held)):
            yield held[:sure]
            held = held[sure:]
    if held:
        yield held
