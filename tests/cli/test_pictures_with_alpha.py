"""White shows through each form of transparency."""

import io
import struct
import zlib

import pytest
from PIL import Image

from tessera.codecs import pictures


def png(depth, colour_type, row, **chunks):
    """Two pixels wide. Pillow writes only some of these forms."""
    header = struct.pack(">IIBBBBB", 2, 1, depth, colour_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(b"\0" + row), "IEND": b""}
    bodies = [name.encode() + data for name, data in parts.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
        for body in bodies
    )


def saved(kind, **settings):
    image, file = Image.new("RGBA", (2, 1)), io.BytesIO()
    image.putpixel((0, 0), (0, 0, 0, 255))
    image.save(file, kind, **settings)
    return file.getvalue()


# In each, the first pixel is opaque black, and the second transparent and not white.
FORMS = {
    "RGBA": png(8, 6, bytes([0, 0, 0, 255, 9, 9, 9, 0])),
    "RGBA in 16 bits": png(16, 6, bytes(6) + b"\xff\xff" + bytes(8)),
    "grey and alpha": png(8, 4, bytes([0, 255, 9, 0])),
    "grey and alpha in 16 bits": png(16, 4, b"\0\0\xff\xff" + bytes(4)),
    "palette": png(8, 3, b"\0\1", PLTE=bytes(6), tRNS=b"\xff\0"),
    "RGB key": png(8, 2, b"\0\0\0\1\2\3", tRNS=b"\0\1\0\2\0\3"),
    "RGB key in 16 bits": png(16, 2, bytes(6) + b"\1\2\3\4\5\6", tRNS=b"\1\2\3\4\5\6"),
    "grey key": png(8, 0, b"\0\x09", tRNS=b"\0\x09"),
    "grey key in 2 bits": png(2, 0, b"\x10", tRNS=b"\0\1"),
    "grey key in 4 bits": png(4, 0, b"\x03", tRNS=b"\0\3"),
    "grey key in 16 bits": png(16, 0, b"\0\0\0\x09", tRNS=b"\0\x09"),
    "GIF": saved("GIF"),
    "TIFF": saved("TIFF"),
    "WebP": saved("WEBP", lossless=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_white_shows_through(form):
    for channels in (1, 3):
        picture, losses = pictures.read_with_losses(FORMS[form], channels=channels)
        assert picture.tolist() == [[[0, 255]]] * channels
        assert losses == ["its transparency laid over white"]
    picture, losses = pictures.read_with_losses(FORMS[form], channels=4)
    assert (picture[3].tolist(), losses) == ([[255, 0]], [])


def test_a_half_transparent_pixel_is_blended_and_an_opaque_picture_loses_nothing():
    assert pictures.read(png(8, 4, bytes([0, 51, 9, 255])), channels=1).tolist() == [[[204, 9]]]
    assert pictures.read_with_losses(png(8, 4, bytes([0, 255, 9, 255])))[1] == []


def test_later_frames_are_named_as_a_loss():
    stack = saved("TIFF", save_all=True, append_images=[Image.new("RGBA", (2, 1))])
    assert pictures.read_with_losses(stack, channels=4)[1] == ["the first of its frames"]
