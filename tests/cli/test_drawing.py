"""`tessera run --draw`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tessera.ops import Graph

# An object in the left half of a picture, and a faint one. The input is 16 wide and 8 high.
XYXY = np.array([[2, 2, 8, 6], [9, 1, 15, 7], [0, 0, 0, 0]])
SCORES, CLASSES = np.array([0.875, 0.125, 0]), np.array([2, 1, -1])
FOUND = [{"class": 2, "label": None, "score": 0.875, "box": [20, 20, 80, 60]}]
HEAD = np.zeros((7, 20))
HEAD[:, :2] = [[5, 5], [4, 4], [6, 6.5], [4, 4], [0, 0], [0, 0], [0.875, 0.75]]
FORMS = {
    "lists": [XYXY, CLASSES, SCORES],
    "fractions": [XYXY[None] / [16, 8, 16, 8], SCORES[None], CLASSES[None]],
    "five columns": [np.column_stack([XYXY, SCORES])[None], CLASSES[None]],
    "six columns": [np.column_stack([XYXY, SCORES, CLASSES])[None]],
    "seven columns": [np.column_stack([0 * SCORES, XYXY, CLASSES, SCORES])],
    "places": [XYXY[None, :2], np.outer([0, 0, 1], SCORES[:2])[None], [[0, 2, 0], [-1, -1, -1]]],
    "raw planes": [HEAD[None]],
    "raw rows": [np.insert(HEAD, 4, 1, 0).T[None]],
}


@pytest.fixture
def detector():
    """Saves as m.tsr a model that gives these outputs, and as p.png a black picture."""

    def save(outputs, shape=(1, 3, 8, 16), record=None):
        g = Graph()
        g.input("x", shape, "uint8")
        for index, values in enumerate(outputs):
            steps = np.rint(np.multiply(values, 64)).astype(np.int32)
            g.output(f"y{index}", steps, scale=1 / 64, dequantize=True)
        if record:
            g.attach("detections", record)
        g.save("m.tsr")
        Image.new("RGB", (161, 81)).save("p.png")

    return save


def detections(result):
    assert result.status == 0, result.err
    return json.loads(result.out)["runs"][0]["detections"]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_output_puts_the_box_in_the_same_place(shell, detector, form):
    detector(FORMS[form])
    assert detections(shell("run m.tsr p.png --draw out.png --json")) == FOUND
    is_drawn = np.asarray(Image.open("out.png")).any(2)
    assert is_drawn.shape == (81, 161) and is_drawn[20:61, [20, 80]].all()
    assert not is_drawn[25:55, 25:75].any() and not is_drawn[25:, 85:].any()


def test_corners_go_by_the_inputs_layout_unless_they_are_given(shell, detector):
    detector([XYXY[:, [1, 0, 3, 2]], SCORES, CLASSES], (1, 8, 16, 3))
    assert detections(shell("run m.tsr p.png --draw out.jpg --json")) == FOUND
    assert detections(shell("run m.tsr p.png --draw out.jpg --json --corners xyxy")) != FOUND
    assert "and a box as yxyx" in shell("run m.tsr p.png --draw out.jpg").out


def test_labels_stay_text_and_may_start_with_the_background(shell, detector):
    record = {"boxes": "y0", "classes": "y1", "scores": "y2", "corners": "xyxy", "class_count": 3}
    detector(FORMS["lists"], record=json.dumps(record).encode())
    Path("names").write_text("???\na\nb\n<b>\x1b[2J{0}%s \u72ac\n", encoding="utf-8")
    result = shell("run m.tsr p.png --labels names --min-score 0.1 --draw out.png")
    assert "<b>\\x1b[2J{0}%s \u72ac 0.88 at [20, 20, 80, 60]\n  b 0.12 at" in result.out
    Path("names").write_text("a\nb\n")
    assert (
        "has 2 labels, but the model has 3 classes" in shell("run m.tsr p.png --labels names").err
    )


def test_several_pictures_are_drawn_into_a_folder(shell, detector):
    detector(FORMS["lists"])
    Image.new("L", (5, 9)).save("q.jpg")
    assert shell("run m.tsr p.png q.jpg --draw found").status == 0
    sizes = {it.name: Image.open(it).size for it in Path("found").iterdir()}
    assert sizes == {"p.png.png": (161, 81), "q.jpg.png": (5, 9)}


@pytest.mark.parametrize(
    ("outputs", "record", "line", "words"),
    [
        ([np.ones((1, 10)) / 2], None, "p.png --draw out.png", "finds no boxes"),
        (FORMS["lists"], None, "x.npy --draw out.png", "with a picture as an input"),
        (FORMS["lists"], None, "p.png --draw out.txt", "must end in .png"),
        (FORMS["lists"], None, "p.png --draw p.png", "p.png"),
        (FORMS["lists"], None, "p.png p.png --draw out.png", "takes a folder"),
        (FORMS["lists"], None, "p.png --draw out.png --corners ltrb", "--corners is one of"),
        (FORMS["lists"], b"{", "p.png --draw out.png", "is damaged"),
    ],
)
def test_a_refused_drawing_writes_nothing(shell, detector, outputs, record, line, words):
    detector(outputs, record=record)
    np.save("x.npy", np.zeros((1, 3, 8, 16), np.uint8))
    before = {it: it.read_bytes() for it in Path().iterdir()}
    result = shell(f"run m.tsr {line} -o y.npz")
    assert result.status == 2 and words in result.err
    assert {it: it.read_bytes() for it in Path().iterdir()} == before
