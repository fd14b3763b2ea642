"""What language models and encoders share: one sealed file, with its tokeniser."""

import functools
from typing import Any

import msgspec

from tessera import _files
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.ops import Model
from tessera.text import _tokens
from tessera.text._settings import SETTINGS, TOKENIZER, Settings


def settings_of(model: Model) -> Settings:
    if not {SETTINGS, TOKENIZER} <= set(model.attachments):
        raise Refusal("wrong_kind", "this model has no tokeniser; tessera.load opens it")
    try:
        return msgspec.json.decode(model.attachment(SETTINGS), type=Settings)
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f"the model's settings cannot be read, and may need a newer Tessera: {error}"
        raise Refusal("container_malformed", message) from None


class TextModel:
    """`model` is the certified graph, and `vocabulary` the count of token ids."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.digest = model.digest
        self.kernels = model.kernels
        self._settings = settings_of(model)
        self.family = self._settings.family
        self.vocabulary = self._settings.vocabulary

    @functools.cached_property
    @in_default_float_mode
    def _tokenizer(self) -> Any:
        """Parsing it takes longer than the rest of a load, and token ids need none."""
        return _tokens.parse(bytes(self.model.attachment(TOKENIZER)), self._settings)

    @in_default_float_mode
    def tokenize(self, text: str, *, special: bool = True) -> list[int]:
        """The ids of `text`. `special` adds the tokens that the checkpoint puts round a text."""
        return _tokens.encode(self._tokenizer, text, "the text", special)

    def detokenize(self, ids: Any, *, special: bool = False) -> str:
        """The text of `ids`. `special` spells out the special tokens too."""
        checked = _tokens.checked(ids, self.vocabulary).tolist()
        return str(self._tokenizer.decode(checked, skip_special_tokens=not special))

    def save(self, path: _files.Path) -> None:
        """Writes the sealed .tsr file, whole or not at all."""
        self.model.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.family}, {self.digest[:16]}, {self.kernels}>"
