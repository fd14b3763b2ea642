"""An encoder, which gives each text one vector."""

from collections.abc import Iterable, Iterator

import numpy as np

from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.ops import Model
from tessera.text import _tokens
from tessera.text._sealed import TextModel


class Encoder(TextModel):
    """`tessera.text.load` makes one. Threads may call it at once.

    A text is cut at `length` tokens, and gets `width` numbers. `prompts` are the checkpoint's.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.length = self._settings.length
        self.prompts = dict(self._settings.prompts)
        self._most_tokens = model.inputs[0].shape[0]
        self._most_texts, self.width = model.outputs[0].shape

    @in_default_float_mode
    def embed(
        self,
        texts: str | Iterable[str],
        batch_size: int = 32,
        *,
        prompt: str | None = None,
        prompt_name: str | None = None,
    ) -> Array:
        """float32 [len(texts), width], or [width] for one string.

        A text's vector is the same bytes in any batch, so `batch_size` changes only the speed.
        `prompt`, or else the one of `prompts` that is named or the default, goes before each text.
        """
        if isinstance(texts, str):
            return np.asarray(
                self.embed([texts], batch_size, prompt=prompt, prompt_name=prompt_name)[0]
            )
        if isinstance(texts, bytes) or not isinstance(texts, Iterable):
            kind = type(texts).__name__
            raise Refusal("invalid_argument", f"texts are a list of strings, not {kind}")
        most = min(_tokens.whole(batch_size, "batch_size", 1), self._most_texts)
        prefix = self._prompt(prompt, prompt_name)
        unpooled = self._unpooled(prefix)
        parts = [self._run(batch, unpooled) for batch in self._batches(texts, prefix, most)]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, self.width), np.float32), *parts])

    def _prompt(self, prompt: str | None, name: str | None) -> str:
        if prompt is not None:
            if name is not None or not isinstance(prompt, str):
                raise Refusal("invalid_argument", "give a prompt as text, or a prompt_name")
            return prompt
        name = self._settings.default_prompt if name is None else name
        if name is not None and name not in list(self.prompts):
            message = f"there is no prompt named {name!r}; the model has {list(self.prompts)}"
            raise Refusal("invalid_argument", message)
        return "" if name is None else self.prompts[name]

    def _unpooled(self, prefix: str) -> int:
        """How many of each text's first tokens are the prompt's, if pooling leaves that out."""
        if not prefix or self._settings.pools_prompt:
            return 0
        ids = _tokens.encode(self._tokenizer, prefix, "the prompt")
        special = map(self._tokenizer.token_to_id, self._settings.special_tokens.values())
        return len(ids) - 1 if ids and ids[-1] in special else len(ids)

    def _batches(self, texts: Iterable[str], prefix: str, most: int) -> Iterator[list[list[int]]]:
        batch: list[list[int]] = []
        tokens = 0
        for place, text in enumerate(texts):
            whole = prefix + text if isinstance(text, str) else text
            ids = _tokens.encode(self._tokenizer, whole, f"text {place}")
            if max(ids, default=0) >= self.vocabulary:
                _tokens.checked(ids, self.vocabulary)
            if len(batch) == most or tokens + len(ids) > self._most_tokens:
                yield batch
                batch, tokens = [], 0
            batch.append(ids)
            tokens += len(ids)
        if batch:
            yield batch

    def _run(self, batch: list[list[int]], unpooled: int) -> Array:
        """The texts go end to end. A run has at least one row, which may be in no text."""
        rows = np.zeros((4, max(1, sum(map(len, batch)))), np.int32)
        spans, end = np.empty((2, len(batch)), np.int32), 0
        for place, ids in enumerate(batch):
            first, end = end, end + len(ids)
            rows[0, first:end], rows[1, first:end] = ids, np.arange(len(ids))
            rows[2, first:end], rows[3, first:end] = first, end
            spans[0, place], spans[1, place] = min(first + unpooled, end), end
        return self.model.run(rows[0], rows[1], rows[2], rows[3], spans[0], spans[1])[0]
