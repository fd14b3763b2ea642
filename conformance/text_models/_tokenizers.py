"""Small tokenisers for random checkpoints, as the JSON that the `tokenizers` package reads."""

import string
from typing import Any

Json = dict[str, Any]

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": True,
}
_MERGES = [("t", "h"), ("th", "e"), ("i", "n"), ("e", "r"), ("Ġ", "the"), ("Ġ", "a")]
_CHAT = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def _byte_letters() -> list[str]:
    """The letter that stands for each byte: itself if it is visible, else one past Latin-1."""
    spare = iter(range(256, 512))
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    return [chr(byte if byte in visible else next(spare)) for byte in range(256)]


def _wrapping(first: str, last: str, specials: list[str]) -> Json:
    start, end = ({"SpecialToken": {"id": token, "type_id": 0}} for token in (first, last))
    one, other = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [start, one, end],
        "pair": [start, one, end, other, end],
        "special_tokens": {
            token: {"id": token, "ids": [specials.index(token)], "tokens": [token]}
            for token in (first, last)
        },
    }


def _whole(specials: list[str], pieces: list[str], model: Json, **stages: Json | None) -> Json:
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    added = [
        {"id": index, "content": token, "special": True, **flags}
        for index, token in enumerate(specials)
    ]
    vocabulary = {piece: index for index, piece in enumerate(specials + pieces)}
    return {
        "version": "1.0",
        "added_tokens": added,
        **stages,
        "model": {**model, "vocab": vocabulary},
    }


def _byte_pairs(specials: list[str], wrapping: Json | None) -> Json:
    return _whole(
        specials,
        _byte_letters() + [left + right for left, right in _MERGES],
        {"type": "BPE", "merges": [" ".join(pair) for pair in _MERGES]},
        pre_tokenizer=_BYTE_LEVEL,
        post_processor=wrapping,
        decoder=_BYTE_LEVEL,
    )


def _word_pieces(specials: list[str], unknown: str, wrapping: Json) -> Json:
    letters = [*string.ascii_lowercase, *string.digits]
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    joining = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return _whole(
        specials,
        [*string.punctuation, *letters, *(f"##{letter}" for letter in letters), "the", "##ing"],
        {"type": "WordPiece", "unk_token": unknown, **joining},
        normalizer={"type": "BertNormalizer", **cleaning},
        pre_tokenizer={"type": "BertPreTokenizer"},
        post_processor=wrapping,
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
    )


def tokenizer_files(family: str) -> dict[str, Json]:
    """tokenizer.json and tokenizer_config.json, with the special tokens of the family."""
    if family in ("bert", "distilbert"):
        specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
        tokenizer = _word_pieces(specials, "[UNK]", _wrapping("[CLS]", "[SEP]", specials))
        config = {"pad_token": "[PAD]"}
    elif family in ("roberta", "xlm-roberta", "mpnet"):
        specials = ["<s>", "<pad>", "</s>", "<unk>"]
        wrapping = _wrapping("<s>", "</s>", specials)
        if family == "mpnet":
            tokenizer = _word_pieces(specials, "<unk>", wrapping)
        else:
            tokenizer = _byte_pairs(specials, wrapping)
        config = {"pad_token": "<pad>"}
    else:
        tokenizer = _byte_pairs(["<|text|>", "<|start|>", "<|end|>"], None)
        config = {"bos_token": "<|start|>", "eos_token": "<|end|>", "chat_template": _CHAT}
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    return {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
