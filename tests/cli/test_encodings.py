from pathlib import Path

import pytest

import tessera
from tessera import _text
from tessera.codecs import sets

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = [
    *("café\n", "cat\ncafé\n", "Bär\nHund\nVögel\n", "niño\nperro\n", "crème brûlée\nœuf\n"),
    *("Temp °C,µs\n1,2\n", "prix €\n", "jalapeño\n" + "dog\n" * 300, "blåbær\n", "ação\ncão\n"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_read_without_a_guess_however_short(encoding):
    for text in ["1", "1,9\n", "[1]", "+1,+2-3\n", "cat\n狗\n", "1,\u22122\n", *WESTERN]:
        assert _text.decode(text.encode(encoding), "f") == text


def test_the_whole_file_counts():
    text = "1,2\n" * 60_000 + "é\n"
    assert _text.decode(text.encode(), "f") == text
    assert _text.decode(b"1,2\r\n\x1a", "f") == "1,2\n"
    assert _text.decode(b"", "f") == ""


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(("cp1252", text) for text in WESTERN),
        ("cp1251", "\n".join(["собака", "кошка", "птица"])),
        ("cp1253", "\n".join(["σκύλος", "άλογο"])),
        ("koi8-r", "\n".join(["собака", "кошка", "птица"])),
        ("cp1255", "\n".join(["כלב", "חתול", "ציפור", "מכונית"])),
        ("euc-kr", "강아지\n고양이\n비행기\n자동차\n"),
        ("cp932", "犬\n猫\n飛行機\n自動車\n"),
        ("gbk", "狗\n猫\n飞机\n汽车\n"),
    ],
    ids=lambda it: ascii(it)[:16],
)
def test_a_code_page_is_read_and_said_to_be_a_guess(encoding, text):
    with pytest.warns(_text.Guess, match="f is not UTF-8; its encoding is guessed"):
        assert _text.decode(text.encode(encoding), "f") == text


def test_what_is_no_text_is_refused():
    with pytest.raises(tessera.Refusal, match="f is not text"):
        _text.decode(bytes(range(256)), "f")


def test_the_option_overrides_the_guess_for_its_own_command(shell, identity):
    identity((1, 2))
    Path("x.csv").write_text("1,9")
    Path("labels.txt").write_bytes("cat\nkůň\n".encode("cp1250"))
    line = "run m.tsr x.csv --top 1 --labels labels.txt"
    done = shell(f"{line} --encoding cp1250")
    assert (done.out.split()[-1], done.err) == ("kůň", "")
    assert shell(line).err.startswith("tessera: note: labels.txt is not UTF-8")
    for wrong in ("klingon", "base64"):
        assert "is not a text encoding" in shell(f"{line} --encoding {wrong}").err


@pytest.mark.parametrize(
    "line",
    [
        *("run m.tsr é.csv", "bench m.tsr é.csv", "diff m.tsr é.csv --against ."),
        *("convert é.json --side 2", f"decode é.json {sets.FOLDER}/astronaut.bin -o y.png"),
        *("choreo run é.json", "choreo check é.json"),
        *(f"schedule {verb} é.json --target sm_80" for verb in ("verify", "lower")),
        *(f"pipeline {verb} é.csv" for verb in ("plan", "check", "simulate", "compare")),
    ],
    ids=lambda line: line.split(" é")[0],
)
def test_every_command_that_reads_text_obeys_the_option(shell, identity, line):
    identity((1, 2))
    for name in ("é.csv", "é.json"):
        Path(name).write_bytes("é".encode())
    done = shell(f"{line} --encoding ascii")
    assert done.status == 2
    assert "is not text in ascii" in done.err
