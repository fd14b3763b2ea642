import json
from pathlib import Path

import numpy as np
import pytest

from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text

TEXTS = ["the, café", "", "b"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {
        family: text.load(checkpoints.draw(family, Dice()).write(folder / family), cache=folder)
        for family in ("llama", "roberta")
    }


@pytest.fixture(autouse=True)
def files(models, in_own_folder, monkeypatch):
    monkeypatch.setenv("TESSERA_CACHE", "cache")
    models["llama"].save("lm.tsr")
    models["roberta"].save("encoder.tsr")


def test_convert_takes_a_checkpoint(shell, models):
    checkpoints.draw("llama", Dice()).write(Path("tiny-0.5B"))
    assert shell(f"convert tiny-0.5B --digest {'0' * 64}").status == 2
    report = json.loads(shell("convert tiny-0.5B --json").out)
    assert (report["file"], report["digest"]) == ("tiny-0.5B.tsr", models["llama"].digest)
    assert shell("convert tiny-0.5B --context 9 -o short.tsr").status == 0
    assert text.load("short.tsr").context == 9
    for line in (
        "tiny-0.5B --outputs x",
        "tiny-0.5B -o tiny-0.5B/config.json",
        "lm.tsr --context 9",
    ):
        assert "invalid_argument" in shell(f"convert -o x.tsr {line}").err


def test_generate_gives_the_librarys_text(shell, models):
    want = models["llama"].generate("the", 20, 0.8, 3, top_k=50, top_p=0.9)
    line = "generate lm.tsr the --max-tokens 20 --temperature .8 --seed 3 --top-k 50 --top-p .9"
    assert want and shell(line).out == f"{want}\n"
    assert json.loads(shell(f"{line} --json -o out.txt").out)["text"] == want
    assert Path("out.txt").read_bytes() == want.encode()


def test_generate_reads_a_prompt_or_a_chat(shell, models):
    messages = [{"role": "system", "content": "s"}, {"role": "user", "content": "é"}]
    Path("chat.json").write_text(json.dumps(messages))
    Path("prompt.txt").write_bytes("é\r\n".encode("utf-16"))
    for line, prompt in [
        ("-f prompt.txt", "é"),
        ("é --chat", messages[1:]),
        ("-f prompt.txt --system s", messages),
        ("-f chat.json", messages),
    ]:
        report = json.loads(shell(f"generate lm.tsr {line} --max-tokens 9 --json").out)
        assert report["prompt_tokens"] == len(models["llama"].prompt_ids(prompt))
        assert report["text"] == models["llama"].generate(prompt, 9)


@pytest.mark.parametrize(
    ("name", "contents", "options"),
    [
        ("a.txt", "the, café\r\n\r\nb\r\n\r\n".encode("utf-8-sig"), ""),
        ("a.txt", "the, café\n\nb".encode("cp850"), "--encoding cp850"),
        ("a.json", json.dumps(TEXTS).encode(), ""),
        ("a.jsonl", "\n".join(json.dumps({"t": it}) for it in TEXTS).encode(), "--column t"),
        ("a.csv", 'Title\nid,t\n1,"the, café"\n\n2,\n3,b\n'.encode(), "--column t"),
        ("a.csv", "id;t\n1;the, café\n2;\n3;b\n".encode(), "--column t"),
        ("a.csv", 't\n"the, café"\n""\nb\n'.encode(), "--column t"),
    ],
)
def test_embed_reads_texts_from_a_file(shell, models, name, contents, options):
    Path(name).write_bytes(contents)
    assert shell(f"embed encoder.tsr -f {name} -o out.npy {options}").status == 0
    assert np.array_equal(np.load("out.npy"), models["roberta"].embed(TEXTS))


def test_embed_prints_every_bit(shell, models):
    want = models["roberta"].embed(["a", "b"])
    printed = shell("embed encoder.tsr a b").out.splitlines()
    assert np.array_equal(np.loadtxt(printed, np.float32, delimiter=","), want)
    assert json.loads(shell("embed encoder.tsr a b --json").out)["embeddings"] == want.tolist()
    assert "--file reads the file" in shell("embed encoder.tsr lm.tsr").err


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("generate encoder.tsr a", "wrong_kind"),
        ("embed lm.tsr a", "wrong_kind"),
        ("generate absent.tsr a", "model_not_found"),
        ("generate lm.tsr", "invalid_argument"),
        ("generate lm.tsr a -o lm.tsr", "invalid_argument"),
        ("generate lm.tsr a -o no/out.txt", "file_unwritable"),
        (f"generate lm.tsr {'z' * 400}", "limit_exceeded"),
        ("embed encoder.tsr", "invalid_argument"),
        ("embed encoder.tsr a -o out.png", "invalid_argument"),
        ("embed encoder.tsr -f a.csv", "invalid_argument"),
        ("embed encoder.tsr -f a.csv --column t", "text_malformed"),
        ("embed encoder.tsr -f /dev/null", "input_count"),
        ("embed encoder.tsr -f lm.tsr", "text_malformed"),
    ],
    ids=lambda it: it[:40],
)
def test_a_refusal_has_status_2(shell, line, code):
    Path("a.csv").write_text("id,t\n1,a, b\n")
    done = shell(f"{line} --json")
    assert (done.status, json.loads(done.out)["refusal"]["code"]) == (2, code)
