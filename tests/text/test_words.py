"""The sealed tokeniser, streamed text and chat templates, none of which needs weights."""

import json

import pytest
import tokenizers

import tessera
from conformance import Dice
from conformance.text_models import checkpoints
from tessera.text import _chat, _tokenizer, _tokens
from tessera.text._settings import Settings

USER = [{"role": "user", "content": "<é> {{ 1 }}"}]
WORD_PIECES = "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\ncafe\r\nCafé\r\n##s\r\n"


@pytest.fixture
def read(tmp_path):
    """What is sealed for these files. A file's value is its text, or JSON."""

    def sealed(family, files):
        for name, value in files.items():
            (tmp_path / name).write_text(value if isinstance(value, str) else json.dumps(value))
        kind = "decoder" if family in checkpoints.DECODERS else "encoder"
        return _tokenizer.read(tmp_path, kind=kind, family=family, vocabulary=300, positions=64)

    return sealed


def drawn_files(family):
    return checkpoints.draw(family, Dice()).files


def parsed(words):
    return _tokens.parse(words.tokenizer, words.settings)


def test_the_sealed_bytes_do_not_depend_on_the_files_layout_or_on_the_library(read, monkeypatch):
    files = drawn_files("llama")
    want = read("llama", files).attachments()
    monkeypatch.setattr(_tokens, "parse", lambda *_: None)
    spread = {name: "\ufeff" + json.dumps(value, indent=3) for name, value in files.items()}
    assert read("llama", spread).attachments() == want


def test_a_word_piece_vocabulary_alone_is_enough(read):
    assert parsed(read("bert", {"vocab.txt": WORD_PIECES})).encode("Cafés[MASK]x").ids == [
        *(2, 5, 7, 4, 1, 3)
    ]
    cased = read("bert", {"tokenizer_config.json": {"do_lower_case": False}})
    assert parsed(cased).encode("Café").ids == [2, 6, 3]
    lowered = read("bert", {"sentence_bert_config.json": {"do_lower_case": True}})
    assert parsed(lowered).encode("CAFE").ids == [2, 5, 3]


def test_a_byte_pair_vocabulary_with_its_merges_is_enough(read):
    files = {
        "vocab.json": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "<|endoftext|>": 4},
        "merges.txt": "#version: 0.2\na b\n",
        "added_tokens.json": {"<new>": 5},
    }
    words = read("gpt2", files)
    assert parsed(words).encode("ab a<new><|endoftext|>").ids == [3, 2, 0, 5, 4]
    assert (words.settings.start_token, words.settings.stop_tokens) == (4, (4,))
    options = {"add_prefix_space": True, "add_bos_token": True}
    assert parsed(read("gpt2", {"tokenizer_config.json": options})).encode("ab").ids == [4, 2, 3]


def test_generation_config_names_the_stop_tokens_and_a_file_the_template(read):
    files = {
        "config.json": {"eos_token_id": 2},
        "generation_config.json": {"eos_token_id": [9, 4, 50256]},
        "chat_template.jinja": "a\r\nb",
    }
    settings = read("llama", drawn_files("llama") | files).settings
    assert (settings.stop_tokens, settings.chat_template) == ((4, 9), "a\nb")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tokenizer.json", '{"model": {"vocab"', "checkpoint_malformed: .*tokenizer.json"),
        ("tokenizer.json", {"model": {"vocab": {"a": 0}, "type": "X"}}, "lacks its cls_token"),
        ("tokenizer.json", {"model": {"dropout": 0.1}}, "unsupported_setting: .*dropout"),
        ("tokenizer_config.json", [], "checkpoint_malformed: .*tokenizer_config.json"),
        ("tokenizer_config.json", {"do_lower_case": "no"}, "do_lower_case"),
        ("tokenizer_config.json", {"split_special_tokens": True}, "split_special_tokens"),
        ("tokenizer_config.json", {"tokenizer_class": "My", "auto_map": ["a.My"]}, "own code"),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapanese"),
        ("tokenizer_config.json", {"mask_token": "\ud800"}, "checkpoint_malformed"),
        ("sentence_bert_config.json", {"query_length": 8}, "unsupported_setting: .*query_length"),
        ("sentence_bert_config.json", {"max_seq_length": 2}, "leaves no room"),
        ("config_sentence_transformers.json", {"default_prompt_name": "q"}, "names no prompt"),
        ("modules.json", [{"type": "Transformer", "path": "../x"}], "not a path within"),
    ],
)
def test_a_damaged_file_or_a_setting_that_is_not_implemented_is_named(read, name, value, message):
    with pytest.raises(tessera.Refusal, match=message):
        read("bert", {"vocab.txt": WORD_PIECES, name: value})


def test_a_checkpoint_without_a_tokeniser_is_incomplete(read):
    with pytest.raises(tessera.Refusal, match=r"there is no tokenizer\.json or vocab\.txt"):
        read("bert", {})


def test_a_stream_gives_whole_characters_as_soon_as_they_are_whole(read):
    tokenizer = parsed(read("llama", drawn_files("llama")))
    ids = tokenizer.encode("é🙂 the犬").ids
    assert list(_tokens.pieces(tokenizer, ids[:2], ids[2:])) == ["🙂", " the", "犬"]
    for index in range(50):
        noise = Dice("noise", index).array([30], "int32", 0, 260).tolist()
        assert "".join(_tokens.pieces(tokenizer, ids, noise)) == tokenizer.decode(noise)


def test_a_stream_keeps_the_space_that_sentencepiece_strips_from_a_texts_start():
    vocabulary = {"▁a": 0, "▁b": 1, "<0xC3>": 2, "<0xA9>": 3, "<s>": 4}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.add_special_tokens(["<s>"])
    steps = tokenizers.decoders
    tokenizer.decoder = steps.Sequence(
        [steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse(), steps.Strip(" ", left=1)]
    )
    assert list(_tokens.pieces(tokenizer, [0, 2, 3], [1, 4, 0, 2, 3])) == [" b", " a", "é"]


@pytest.mark.parametrize(
    ("pieces", "want"),
    [
        (["aE", "N", "Dx"], ["a"]),
        (["aE", "Nb", "E"], ["a", "ENb", "E"]),
        (["a\nEND"], ["a"]),
        (["END"], []),
    ],
)
def test_no_part_of_a_stop_string_is_streamed(pieces, want):
    assert list(_tokens.until(["END", "\n"], pieces)) == want


def render(template, messages=USER, **variables):
    settings = Settings("decoder", "llama", 1, 1, None, (), template, {"bos_token": "<s>"})
    return _chat.render(settings, messages, variables)


def test_a_template_gets_what_transformers_gives_it():
    template = (
        "{{ bos_token }}{% for it in messages %}\n  {% generation %}{{ it | tojson }}"
        "{% endgeneration %}{% break %}{% endfor %}{{ add_generation_prompt }}{{ mood }}"
    )
    want = '<s>{"role": "user", "content": "<é> {{ 1 }}"}True!'
    assert render(template, mood="!") == want


def test_a_template_has_no_date():
    assert render("{{ strftime_now('%Y') if strftime_now is defined else 2024 }}") == "2024"


@pytest.mark.parametrize(
    ("template", "messages", "message"),
    [
        ("{{ messages.__class__.__name__ }}", USER, "SecurityError"),
        ("{{ messages.append(1) }}", USER, "SecurityError"),
        ("{{ messages | random }}", USER, "No filter named 'random'"),
        ("{{ strftime_now('%Y') }}", USER, "'strftime_now' is undefined"),
        ("{% if %}", USER, "template_failed"),
        ("{{ raise_exception('no users') }}", USER, "refuses these messages: no users"),
        ("", [{"role": "user", "text": "a"}], 'message 0 has no "content"'),
        ("", "hello", "messages are a list like"),
        (None, USER, "no chat template"),
    ],
)
def test_what_a_template_may_not_do_is_refused(template, messages, message):
    with pytest.raises(tessera.Refusal, match=message):
        render(template, messages)


def test_a_later_series_of_tokenizers_is_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(
        tessera.Refusal, match=r"missing_dependency: .* not 1\.0\.1; .*tokenizers<1"
    ):
        _tokens.parse(b"{}", None)
