"""A checkpoint's tokeniser as one tokenizer.json.

This edits plain JSON. The tokenizers library writes other bytes in each version, so it only checks.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tessera._native import Refusal
from tessera.text._folder import malformed, read_json, read_text, typed

_Json = dict[str, Any]

_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")


class _Style(NamedTuple):
    """A tokeniser class of transformers."""

    vocabulary: str | None  # the file that it can be built from, without tokenizer.json
    tokens: str  # its default for each of _ROLES, or "-"


_END = "<|endoftext|>"
_ANGLED = "<s> </s> <unk> </s> <pad> <s> <mask>"
_STYLES = {
    "Bert": _Style("vocab.txt", "- - [UNK] [SEP] [PAD] [CLS] [MASK]"),
    "DistilBert": _Style("vocab.txt", "- - [UNK] [SEP] [PAD] [CLS] [MASK]"),
    "MPNet": _Style("vocab.txt", _ANGLED.replace("<unk>", "[UNK]")),
    "Roberta": _Style("vocab.json", _ANGLED),
    "XLMRoberta": _Style(None, _ANGLED),
    "GPT2": _Style("vocab.json", f"{_END} {_END} {_END} - - - -"),
    "Qwen2": _Style("vocab.json", f"- {_END} {_END} - {_END} - -"),
    "Llama": _Style(None, "<s> </s> <unk> - - - -"),
}
_PLAIN = _Style(None, "- - - - - - -")
_STYLE_OF_FAMILY = {
    **{name.lower(): name for name in _STYLES},
    "xlm-roberta": "XLMRoberta",
    "qwen3": "Qwen2",
}
# Classes that are tokenizer.json and nothing more.
_PLAIN_CLASSES = ("PreTrained", "TokenizersBackend")


class _Added(msgspec.Struct):
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    special: bool = False


class Config(msgspec.Struct):
    """tokenizer_config.json."""

    tokenizer_class: str | None = None
    model_max_length: float | None = None
    truncation_side: str | None = None
    chat_template: str | list[dict[str, str]] | None = None
    do_lower_case: bool = True
    strip_accents: bool | None = None
    tokenize_chinese_chars: bool = True
    add_prefix_space: bool | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool | None = None
    split_special_tokens: bool = False
    added_tokens_decoder: dict[str, _Added] | None = None
    additional_special_tokens: list[str | _Added] | None = None
    extra_special_tokens: list[str | _Added] | dict[str, str | _Added] | None = None
    auto_map: Any = None


def _byte_level(prefix_space: bool, regex: bool = True) -> _Json:
    flags = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": regex}
    return {"type": "ByteLevel", **flags}


def _lines(path: Path) -> list[str]:
    return read_text(path).replace("\r\n", "\n").removesuffix("\n").split("\n")


def _word_pieces(root: Path, unknown: str) -> _Json:
    vocab = {line.rstrip(): index for index, line in enumerate(_lines(root / "vocab.txt"))}
    model = {"type": "WordPiece", "unk_token": unknown, "continuing_subword_prefix": "##"}
    return {
        "normalizer": {"type": "BertNormalizer", "clean_text": True},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {**model, "max_input_chars_per_word": 100, "vocab": vocab},
    }


def _byte_pairs(root: Path, is_qwen: bool) -> _Json:
    if not (root / "merges.txt").exists():
        raise malformed(root, "vocab.json needs merges.txt beside it")
    merges = [it for it in _lines(root / "merges.txt") if it and not it.startswith("#version")]
    vocab = read_json(root / "vocab.json", dict[str, int], {})
    built: _Json = {"pre_tokenizer": _byte_level(False), "decoder": _byte_level(True)}
    if is_qwen:
        split = {"pattern": {"Regex": _QWEN_WORDS}, "behavior": "Isolated", "invert": False}
        steps = [{"type": "Split", **split}, _byte_level(False, regex=False)]
        built["normalizer"] = {"type": "NFC"}
        built["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
    return built | {"model": {"type": "BPE", "vocab": vocab, "merges": merges}}


def _template(before: list[str], after: list[str], ids: dict[str, int]) -> _Json:
    """The post-processor that puts these tokens round a text."""

    def piece(kind: str, name: str) -> _Json:
        return {kind: {"id": name, "type_id": 0}}

    single = [piece("SpecialToken", token) for token in (*before, *after)]
    single.insert(len(before), piece("Sequence", "A"))
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, piece("Sequence", "B")],
        "special_tokens": {
            token: {"id": token, "ids": [ids[token]], "tokens": [token]}
            for token in (*before, *after)
        },
    }


class Vocabulary:
    """tokenizer.json, or one built from the older files, with tokenizer_config.json applied."""

    def __init__(self, root: Path, family: str) -> None:
        self._root, path = root, root / "tokenizer_config.json"
        self._stated = read_json(path, dict[str, Any], {})
        if "added_tokens_decoder" not in self._stated:
            self._stated |= read_json(root / "special_tokens_map.json", dict[str, Any], {})
        self.config = typed(self._stated, Config, path)
        self._style = self._style_of(family)
        self._named = self._named_tokens()
        self._is_built = not (root / "tokenizer.json").exists()
        self.json = self._built() if self._is_built else self._read()
        self.ids = self._model_ids()
        self._apply_options()
        self._add_tokens()
        self._add_frame()

    @property
    def special_tokens(self) -> dict[str, str]:
        """Such as "bos_token"."""
        return {role: it.content for role, it in self._named.items() if it.content in self.ids}

    def lower_case(self) -> None:
        """Before anything else, as sentence-transformers' do_lower_case does."""
        first, old = {"type": "Lowercase"}, self.json.get("normalizer")
        steps = [] if old is None else old.get("normalizers", [old])
        if first not in steps:
            self.json["normalizer"] = {"type": "Sequence", "normalizers": [first, *steps]}

    def _style_of(self, family: str) -> str | None:
        config, place = self.config, self._root / "tokenizer_config.json"
        stated = config.tokenizer_class or _STYLE_OF_FAMILY.get(family, _PLAIN_CLASSES[0])
        name = stated.removesuffix("Fast").removesuffix("Tokenizer")
        if config.split_special_tokens:
            raise Refusal("unsupported_setting", f"{place}: split_special_tokens is true")
        if name in _STYLES:
            return name
        if name not in _PLAIN_CLASSES and config.auto_map:
            message = f"{place}: {stated} is the checkpoint's own code, which is never run"
            raise Refusal("unsupported_setting", message)
        if name not in _PLAIN_CLASSES and not (self._root / "tokenizer.json").exists():
            raise Refusal("unsupported_setting", f"{place}: {stated} needs a tokenizer.json")
        return None

    def _named_tokens(self) -> dict[str, _Added]:
        defaults = zip(_ROLES, _STYLES.get(self._style or "", _PLAIN).tokens.split(), strict=True)
        named: _Json = {f"{role}_token": token for role, token in defaults if token != "-"}
        named |= {key: it for key, it in self._stated.items() if key.endswith("_token")}
        if isinstance(self.config.extra_special_tokens, dict):
            named |= self._stated["extra_special_tokens"]
        path = self._root / "tokenizer_config.json"
        return {
            role: typed({"content": it} if isinstance(it, str) else it, _Added, path)
            for role, it in sorted(named.items())
            if it and isinstance(it, str | dict)
        }

    def _read(self) -> _Json:
        path = self._root / "tokenizer.json"
        try:
            whole = msgspec.json.decode(read_text(path), type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise malformed(path, error) from None
        for part in ("normalizer", "pre_tokenizer", "truncation"):
            typed(whole.get(part) or {}, dict[str, Any], path)
        if typed(whole.get("model"), dict[str, Any], path).get("dropout"):
            raise Refusal("unsupported_setting", f"{path}: dropout makes the tokens random")
        return whole

    def _built(self) -> _Json:
        name = _STYLES.get(self._style or "", _PLAIN).vocabulary
        if name is None or not (self._root / name).exists():
            other = f" or {name}" if name else ""
            advice = "transformers' save_pretrained writes one"
            raise malformed(self._root, f"there is no tokenizer.json{other}; {advice}")
        if name == "vocab.txt":
            return _word_pieces(self._root, self._named.get("unk_token", _Added("[UNK]")).content)
        return _byte_pairs(self._root, self._style == "Qwen2")

    def _model_ids(self) -> dict[str, int]:
        vocab, path = self.json["model"].get("vocab"), self._root / "tokenizer.json"
        if isinstance(vocab, list):
            pieces = typed(vocab, list[tuple[str, float]], path)
            return {piece: index for index, (piece, _) in enumerate(pieces)}
        return dict(typed(vocab, dict[str, int], path))

    def _apply_options(self) -> None:
        """Those in which transformers lets tokenizer_config.json overrule tokenizer.json."""
        config, normalizer = self.config, self.json.get("normalizer") or {}
        is_bert = _STYLES.get(self._style or "", _PLAIN).vocabulary == "vocab.txt"
        if is_bert and normalizer.get("type") == "BertNormalizer":
            normalizer["handle_chinese_chars"] = config.tokenize_chinese_chars
            normalizer["strip_accents"] = config.strip_accents
            normalizer["lowercase"] = config.do_lower_case
        splitter = self.json.get("pre_tokenizer") or {}
        if self._style in ("GPT2", "Roberta") and splitter.get("type") == "ByteLevel":
            splitter["add_prefix_space"] = bool(config.add_prefix_space)

    def _numbered_tokens(self) -> dict[int, _Added]:
        path = self._root / "tokenizer.json"
        entries = typed(self.json.get("added_tokens", []), list[dict[str, Any]], path)
        numbered = {typed(it.get("id"), int, path): typed(it, _Added, path) for it in entries}
        if (listed := self.config.added_tokens_decoder) is not None:
            if not all(number.isdecimal() for number in listed):
                raise malformed(self._root / "tokenizer_config.json", "a token's id is no number")
            return numbered | {int(number): token for number, token in listed.items()}
        special = {token.content for token in self._special()}
        older = read_json(self._root / "added_tokens.json", dict[str, int], {})
        return {n: _Added(it, special=it in special) for it, n in older.items()} | numbered

    def _special(self) -> list[_Added]:
        """In the order in which transformers numbers those that are new."""
        extra = self.config.extra_special_tokens or self.config.additional_special_tokens
        roles = dict.fromkeys([*(f"{role}_token" for role in _ROLES), *self._named])
        listed = extra if isinstance(extra, list) else []
        return [
            *(self._named[role] for role in roles if role in self._named),
            *(_Added(it) if isinstance(it, str) else it for it in listed),
        ]

    def _add_tokens(self) -> None:
        added = {token.content: token for _, token in sorted(self._numbered_tokens().items())}
        defaults = {it.content for role, it in self._named.items() if role not in self._stated}
        for token in self._special():
            if token.content in self.ids or token.content not in defaults:
                added.setdefault(token.content, msgspec.structs.replace(token, special=True))
        entries = []
        for content, token in added.items():
            number = self.ids.setdefault(content, len(self.ids))
            normalized = not token.special if token.normalized is None else token.normalized
            entries.append({"id": number, **msgspec.to_builtins(token), "normalized": normalized})
        self.json["added_tokens"] = entries

    def _add_frame(self) -> None:
        """The tokens round each text, where tokenizer.json does not say."""
        if self.json.get("post_processor") is not None:
            return
        roles, config = self.special_tokens, self.config
        if self._style in ("GPT2", "Qwen2", "Llama", None):
            before = ["bos_token"] if self._is_built and config.add_bos_token else []
            after = ["eos_token"] if self._is_built and config.add_eos_token else []
        else:
            before, after = ["cls_token"], ["sep_token"]
        if absent := [role for role in (*before, *after) if role not in roles]:
            raise malformed(self._root, f"the vocabulary lacks its {absent[0]}")
        if before or after:
            tokens = [[roles[role] for role in side] for side in (before, after)]
            self.json["post_processor"] = _template(tokens[0], tokens[1], self.ids)
