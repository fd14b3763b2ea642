from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessera
from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text

TEXTS = ["the thing", "", " \n", "犬🙂\0\u200b\U0010ffff", "a " * 999, "b"]


@pytest.fixture
def bert(tmp_path):
    def load(include_prompt=True, **files):
        drawn = checkpoints.draw("bert", Dice())
        drawn.add_module("Pooling", pooling_mode_mean_tokens=True, include_prompt=include_prompt)
        for name, value in files.items():
            drawn.files.setdefault(f"{name}.json", {}).update(value)
        return text.load(drawn.write(tmp_path / "bert"))

    return load


def test_any_text_has_the_same_vector_in_any_batch_and_from_any_thread(encoder):
    vectors = encoder.embed(TEXTS)
    assert vectors.dtype == np.float32 and vectors.shape == (len(TEXTS), encoder.width)
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal([*pool.map(encoder.embed, TEXTS)], vectors)
    assert encoder.embed([]).shape == (0, encoder.width)


@pytest.mark.parametrize(("words", "count"), [("", 300), ("a " * 30, 80)], ids=["texts", "tokens"])
def test_a_batch_past_the_graphs_extents_takes_several_runs(encoder, words, count):
    extents = encoder.model.extents
    tokens = count * len(encoder.tokenize(words))
    assert count > extents["texts"].most or tokens > extents["tokens"].most
    vectors = encoder.embed(np.array([words] * count), batch_size=10**6)
    assert len(vectors) == count and (vectors == encoder.embed(words)).all()


@pytest.mark.parametrize(("side", "kept"), [("right", "a b c"), ("left", "d e f")])
def test_a_text_is_cut_at_the_length_with_its_special_tokens_kept(bert, side, kept):
    cut = bert(
        sentence_bert_config={"max_seq_length": 5}, tokenizer_config={"truncation_side": side}
    )
    assert cut.length == 5 and np.array_equal(cut.embed("a b c d e f"), bert().embed(kept))


def test_the_default_prompt_goes_before_each_text_unless_another_is_given(bert):
    prompts = {"prompts": {"query": "q : ", "passage": "p : "}, "default_prompt_name": "query"}
    prompted = bert(config_sentence_transformers=prompts)
    want = prompted.embed(["q : a", "p : a", "x a"], prompt="")
    got = [prompted.embed("a", **it) for it in ({}, {"prompt_name": "passage"}, {"prompt": "x "})]
    assert np.array_equal(got, want)


def test_pooling_may_leave_out_the_prompt(bert):
    encoder = bert(include_prompt=False, tokenizer_config={"sep_token": "[SEP]"})
    ids = encoder.tokenize("q : a")
    (want,) = encoder.model.run(ids, [*range(5)], [0] * 5, [5] * 5, [3], [5])
    assert np.array_equal(encoder.embed(["a"], prompt="q : "), want)


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        (["a", "b\udc80"], {}, r"text_malformed: text 1 has a lone surrogate, U\+DC80 at 1"),
        (["a", None], {}, "text 1 must be text, not NoneType"),
        (b"a", {}, "texts are a list of strings, not bytes"),
        (["a"], {"batch_size": 0}, "batch_size must be"),
        (["a"], {"prompt_name": "query"}, "there is no prompt named 'query'"),
        (["a"], {"prompt_name": "query", "prompt": ""}, "a prompt as text, or a prompt_name"),
    ],
)
def test_what_is_no_text_is_refused(encoder, texts, settings, message):
    with pytest.raises(tessera.Refusal, match=message):
        encoder.embed(texts, **settings)
