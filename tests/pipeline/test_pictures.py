from xml.etree import ElementTree

import pytest

from conformance.pipeline.answers import read, sealed, written
from conformance.pipeline.vectors import UNBUFFERED
from tessera import Refusal, pipeline


def texts(path):
    return [it.text for it in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_a_hang_is_drawn_in_place_of_its_timeline(cli, tmp_path):
    name = "$a_<b>$.csv"
    (tmp_path / name).write_text(UNBUFFERED["sends_that_cross"][1].replace(",1REDUCE_GRAD", ""))
    done = cli("pipeline", "simulate", name, "--timeline", "t.svg", "--timeline", "t.json")
    assert (done.returncode, (tmp_path / "t.json").exists()) == (1, False)
    shown = texts(tmp_path / "t.svg")
    assert {f"{name}: faulty", "0SEND_F1", "1RECV_F1"} <= set(shown)
    assert (shown.count("1"), shown.count("2")) == (1, 4)
    assert any(it.startswith(f"2 deadlock: {name}:1:5") for it in shown)


def test_a_long_sealed_schedule_shows_the_cells_of_its_hang(tmp_path):
    text = written(pipeline.plan("1f1b", 2, 400)).replace("1B300,1F301", "1F301,1F302,1B300")
    faulty = pipeline.load(sealed(read(text.replace("1B301,1F302", "1B301"))))
    faulty.draw(tmp_path / "p.svg")
    shown = texts(tmp_path / "p.svg")
    assert {"0B300", "1B300", "1F302", "0F302"} <= set(shown) and len(shown) < 80
    assert shown.count("1") == 4
    with pytest.raises(Refusal, match="must end in"):
        faulty.draw(tmp_path / "p.gif")
