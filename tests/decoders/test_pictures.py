import numpy as np
import pytest

from tessera import Refusal
from tessera.codecs import pictures


@pytest.mark.parametrize("channels", pictures.MODES)
def test_a_png_keeps_every_pixel(channels):
    picture = np.random.default_rng(0).integers(0, 256, (channels, 5, 7), np.uint8)
    png = pictures.to_png(picture)
    assert png.startswith(b"\x89PNG")
    assert np.array_equal(pictures.read(png, channels=channels), picture)


def test_grey_is_read_into_every_channel():
    grey = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
    assert np.array_equal(pictures.read(pictures.to_png(grey)), np.repeat(grey, 3, 0))


def test_resizing_takes_the_height_first():
    halves = np.array([[[0, 0], [200, 200]]], np.uint8)
    assert pictures.resized(halves, 1, 3).tolist() == [[[100, 100, 100]]]


@pytest.mark.parametrize(
    ("picture", "code"),
    [
        (np.zeros((2, 4, 4), np.uint8), "shape_mismatch"),
        (np.zeros((4, 4), np.uint8), "shape_mismatch"),
        (np.zeros((3, 0, 4), np.uint8), "shape_mismatch"),
        (np.zeros((3, 4, 4), np.int16), "dtype_mismatch"),
    ],
)
def test_an_array_that_is_no_picture_is_refused(picture, code):
    with pytest.raises(Refusal) as refused:
        pictures.to_png(picture)
    assert refused.value.code == code


def test_a_cut_file_is_refused_by_its_name():
    png = pictures.to_png(np.random.default_rng(0).integers(0, 256, (3, 32, 32), np.uint8))
    with pytest.raises(Refusal, match=r"image_malformed: cut\.png is not a readable picture"):
        pictures.read(png[: len(png) // 2], "cut.png")
