import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tessera
from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text

ROOT = Path(__file__).resolve().parents[2]
IDS = [7 * at % 200 for at in range(300)]


def test_logits_are_the_graphs_integers_at_their_scale(lm):
    (integers,) = lm.model.session().run(IDS[:5], list(range(5)))
    logits = lm.logits(IDS[:5])
    assert logits.dtype == np.float32 and logits.shape == (5, lm.vocabulary)
    assert np.array_equal(logits, (integers * lm.model.outputs[0].scale).astype(np.float32))
    assert lm.logits([]).shape == (0, lm.vocabulary)


@pytest.mark.parametrize("kind", [tuple, iter, np.array, lambda it: list(np.array(it, np.uint8))])
def test_ids_are_any_sequence_of_integers(lm, kind):
    assert np.array_equal(lm.logits(kind(IDS[:3])), lm.logits(IDS[:3]))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, -1], "field_range: the token id -1 at 1 is outside the vocabulary"),
        ([1] * 280 + [2**32], "field_range: the token id 4294967296 at 280"),
        ([1] * 318, "limit_exceeded: 3 tokens and 318 more are past the model's context of 320"),
        *((it, "invalid_argument") for it in ([1.0], [True], [[1]], np.ones((1, 1), int), "a", 1)),
    ],
)
def test_a_refused_feed_leaves_the_session_as_it_was(lm, ids, message):
    session = lm.session()
    last = session.feed(IDS[:3])
    with pytest.raises(tessera.Refusal, match=message):
        session.feed(ids)
    assert session.length == 3 and np.array_equal(session.feed([]), last)
    assert np.array_equal(session.feed(IDS[3:5]), lm.logits(IDS[:5])[-1])


def test_a_feed_that_is_interrupted_between_its_runs_leaves_the_session_as_it_was(lm, monkeypatch):
    session, run, runs = lm.session(), tessera.ops.Session.run, []

    def interrupted(*arguments):
        runs.append(run(*arguments))
        if len(runs) == 2:
            raise KeyboardInterrupt

    session.feed(IDS[:3])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tessera.ops.Session, "run", interrupted)
        session.feed(IDS)
    assert np.array_equal(session.feed(IDS[3:5]), lm.logits(IDS[:5])[-1])


def test_a_new_session_is_empty_though_its_memory_is_reused(lm):
    lm.session().feed(IDS[:9])
    with pytest.raises(tessera.Refusal, match="no token to go on from"):
        lm.session().feed([])
    with pytest.raises(tessera.Refusal, match="length must be a whole number from 0 to 0"):
        lm.session().rewind(1)


def test_greedy_generation_takes_the_greatest_logit_each_time(lm):
    ids = lm.tokenize("the thing")
    made = list(lm.stream_ids(ids, 12, stop_tokens=[]))
    assert made == lm.logits(ids + made)[len(ids) - 1 : -1].argmax(1).tolist()
    assert lm.generate("the thing", 12, stop_tokens=[]) == lm.detokenize(made)
    assert list(lm.stream_ids(ids, 12, stop_tokens=[made[5]])) == made[: made.index(made[5])]
    assert lm.generate("the thing", 0) == ""


def test_generation_ends_before_a_stop_string(lm):
    whole = lm.generate("a", 40, 1, stop_tokens=[])
    stop = whole[10:13]
    assert lm.generate("a", 40, 1, stop=stop, stop_tokens=[]) == whole[: whole.index(stop)]


def test_generation_ends_with_the_context_and_a_longer_prompt_is_refused(lm):
    assert len(list(lm.stream_ids([5] * (lm.context - 2), 9, stop_tokens=[]))) == 3
    with pytest.raises(tessera.Refusal, match="321 tokens are past the model's context of 320"):
        lm.stream([5] * (lm.context + 1))


def test_a_prompt_is_text_ids_or_messages(lm):
    chat = "<|start|>user\nhi<|end|>\n<|start|>assistant\n"
    assert lm.prompt_ids([{"role": "user", "content": "hi"}]) == lm.tokenize(chat)
    assert lm.prompt_ids("") == lm.prompt_ids([]) == lm.tokenize("<|start|>")
    assert lm.detokenize(lm.tokenize(chat), special=True) == chat


@pytest.mark.parametrize("wrong", [{"max_tokens": -1}, {"stop": ""}, {"stop": [3]}, {"seed": -1}])
def test_a_stream_refuses_before_it_is_read(lm, wrong):
    with pytest.raises(tessera.Refusal, match=next(iter(wrong))):
        lm.stream("a", **wrong)


def test_threads_and_interleaved_streams_do_not_meet(lm):
    def write(seed):
        return list(lm.stream_ids("the", 9, 1, seed, stop_tokens=[]))

    want = [*map(write, range(8))]
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(write, range(8))] == want
    streams = (lm.stream_ids("the", 9, 1, seed, stop_tokens=[]) for seed in range(8))
    assert [*zip(*streams, strict=True)] == [*zip(*want, strict=True)]


def test_a_model_survives_a_file_and_a_pickle(lm, tmp_path):
    lm.save(tmp_path / "lm.tsr")
    for other in (text.load(tmp_path / "lm.tsr", digest=lm.digest), pickle.loads(pickle.dumps(lm))):
        assert other.generate("the", 9, 1) == lm.generate("the", 9, 1)


def test_a_token_that_the_embedding_lacks_is_refused(tmp_path):
    drawn = checkpoints.draw("llama", Dice(), vocab_size=50)
    with pytest.raises(tessera.Refusal, match="outside the vocabulary of 50"):
        text.load(drawn.write(tmp_path / "it")).generate("zebra")


def test_the_c_example_gives_pythons_tokens(lm, encoder, tmp_path):
    library, program = Path(tessera.get_library()), tmp_path / "generate"
    flags = [f"-I{tessera.get_include()}", library, f"-Wl,-rpath,{library.parent}", "-o", program]
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", *strict, ROOT / "examples/c/generate.c", *flags], check=True)

    def run(model, *numbers):
        model.save(tmp_path / "m.tsr")
        command = [program, tmp_path / "m.tsr", *map(str, numbers)]
        return subprocess.run(command, capture_output=True, text=True)

    for ids in (IDS[:3], IDS):
        made = [*map(int, run(lm, 8, *ids).stdout.split())]
        assert made == list(lm.stream_ids(ids, 8, stop_tokens=[]))
    assert "field_range" in run(lm, 1, lm.vocabulary).stderr
    assert "limit_exceeded" in run(lm, 1, *IDS, *IDS).stderr
    assert "is not a language model" in run(encoder, 1, 1).stderr
