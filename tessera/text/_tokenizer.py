"""The tokeniser's side of converting: all that is sealed beside the graph."""

import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from tessera._native import Refusal
from tessera.text import _folder, _tokens
from tessera.text._folder import malformed, read_json
from tessera.text._settings import SETTINGS, TOKENIZER, Kind, Settings
from tessera.text._vocabulary import Vocabulary

_Count = Annotated[int, msgspec.Meta(ge=1)]

# The keys of sentence_bert_config.json that change nothing here, whatever they hold.
_IDLE = ("unpad_inputs", "backend")
# Those that are implemented at one value only. Any other key must be empty.
_FIXED = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
}


class Words(NamedTuple):
    settings: Settings
    tokenizer: bytes

    def attachments(self) -> dict[str, bytes]:
        return {SETTINGS: _canonical(msgspec.to_builtins(self.settings)), TOKENIZER: self.tokenizer}


class _TokenIds(msgspec.Struct):
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None


class _Sentences(msgspec.Struct):
    max_seq_length: _Count | None = None
    do_lower_case: bool = False


class _Prompts(msgspec.Struct):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None


class _Pooling(msgspec.Struct):
    include_prompt: bool = True


def _canonical(value: Any) -> bytes:
    """Python's own JSON, whose numbers and escapes are the same in every version."""
    written = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return written.encode(errors="backslashreplace")


def _chat_template(root: Path, words: Vocabulary) -> str | None:
    if (root / "chat_template.jinja").exists():
        return _folder.read_text(root / "chat_template.jinja").replace("\r\n", "\n")
    stated = words.config.chat_template
    if isinstance(stated, list):
        return next((it.get("template") for it in stated if it.get("name") == "default"), None)
    return stated


def _decoder(root: Path, words: Vocabulary, vocabulary: int) -> dict[str, Any]:
    roles = {role: words.ids[token] for role, token in words.special_tokens.items()}
    sources = [
        read_json(root / "generation_config.json", _TokenIds, {}),
        read_json(root / "config.json", _TokenIds, {}),
        _TokenIds(roles.get("bos_token"), roles.get("eos_token")),
    ]
    starts = [it.bos_token_id for it in sources if it.bos_token_id is not None]
    ends = next((it.eos_token_id for it in sources if it.eos_token_id is not None), [])
    stops = {ends} if isinstance(ends, int) else set(ends)
    return {
        "start_token": next((it for it in starts if 0 <= it < vocabulary), None),
        "stop_tokens": tuple(sorted(it for it in stops if 0 <= it < vocabulary)),
        "chat_template": _chat_template(root, words),
        "special_tokens": words.special_tokens,
    }


def _sentences(root: Path) -> _Sentences:
    paths = [root / name for name in _folder.SENTENCE_CONFIGS]
    path = next(filter(Path.exists, paths), paths[0])
    stated = read_json(path, dict[str, Any], {})
    for key, value in stated.items():
        if (
            value
            and key not in (*_Sentences.__struct_fields__, *_IDLE)
            and value != _FIXED.get(key)
        ):
            raise Refusal(
                "unsupported_setting", f"{path}: {key} = {value!r:.80} is not implemented"
            )
    return _folder.typed(stated, _Sentences, path)


def _encoder(folder: Path, root: Path, words: Vocabulary, positions: int) -> dict[str, Any]:
    sentences, path = _sentences(root), folder / "config_sentence_transformers.json"
    if sentences.do_lower_case:
        words.lower_case()
    stated = read_json(path, _Prompts, {})
    prompts = {name: prompt or "" for name, prompt in sorted((stated.prompts or {}).items())}
    if stated.default_prompt_name not in (None, *prompts):
        raise malformed(path, f"default_prompt_name {stated.default_prompt_name!r} names no prompt")
    pooling = _folder.module_folder(folder, "Pooling")
    pooled = read_json(pooling / "config.json", _Pooling, {}) if pooling else _Pooling()
    side = words.config.truncation_side or (words.json.get("truncation") or {}).get("direction")
    most = sentences.max_seq_length or words.config.model_max_length or positions
    return {
        "length": int(min(positions, max(1, most))),
        "cut_from_left": side in ("left", "Left"),
        "prompts": prompts,
        "default_prompt": stated.default_prompt_name,
        "pools_prompt": pooled.include_prompt,
        "special_tokens": {} if pooled.include_prompt else words.special_tokens,
    }


def read(folder: Path, *, kind: Kind, family: str, vocabulary: int, positions: int) -> Words:
    """vocabulary: the rows of the embedding. positions: the most tokens that the graph can take."""
    root = _folder.module_folder(folder, "Transformer") or folder
    words = Vocabulary(root, family)
    if kind == "decoder":
        fields = {"length": positions, **_decoder(root, words, vocabulary)}
    else:
        fields = _encoder(folder, root, words, positions)
    settings = Settings(kind, family, vocabulary, **fields)
    sealed = _canonical({"version": "1.0", **words.json, "truncation": None, "padding": None})
    try:
        _tokens.parse(sealed, settings)
    except Refusal as refusal:
        if refusal.code == "missing_dependency":
            raise
        raise malformed(root, refusal.message) from None
    return Words(settings, sealed)
