"""What a sealed text model says about itself, beside its graph and its tokeniser."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

SETTINGS, TOKENIZER = "text", "tokenizer"  # the names of the file's attachments

Kind = Literal["decoder", "encoder"]
_Positive = Annotated[int, Meta(ge=1)]


class Settings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A field at its default is not written, so a new field changes no digest."""

    kind: Kind
    family: str  # the checkpoint's model_type
    vocabulary: _Positive  # the rows of the embedding, which may be more than the tokeniser has
    length: _Positive  # a decoder's context, or the tokens at which an encoder cuts a text

    # Of a decoder.
    start_token: Annotated[int, Meta(ge=0)] | None = None  # stands in for an empty prompt
    stop_tokens: tuple[int, ...] = ()
    chat_template: str | None = None
    special_tokens: dict[str, str] = {}  # such as bos_token, for the template or a prompt's end

    # Of an encoder, as sentence-transformers has them.
    cut_from_left: bool = False
    prompts: dict[str, str] = {}
    default_prompt: str | None = None  # a key of `prompts`
    pools_prompt: bool = True
