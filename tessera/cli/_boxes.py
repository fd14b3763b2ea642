"""Boxes and their captions, drawn on a picture."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from tessera._arrays import Array
from tessera.cli._common import printable

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}
# Light enough for black letters.
_COLOURS = ("#ffd400", "#4fc3f7", "#ff8a65", "#81e67a", "#f48fd8", "#5ee6d0", "#c5a8ff", "#ffffff")
_LONGEST_LABEL = 40

Rectangle = tuple[float, float, float, float]


def caption_of(detection: Mapping[str, Any]) -> str:
    label = printable(detection["label"] or f"class {detection['class']}").replace("\n", " ")
    return f"{label[:_LONGEST_LABEL]} {detection['score']:.2f}"


def _meet(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _place(
    box: Rectangle, size: tuple[float, float], canvas: tuple[int, int], taken: Sequence[Rectangle]
) -> Rectangle:
    """At the first free line: above the box, then inside a tall one, then further above."""
    (width, height), left = size, max(min(box[0], canvas[0] - size[0]), 0)
    inside = range(min(int((box[3] - box[1]) / height / 3), 4))
    tops = (box[1] + line * height for line in (-1, *inside, *range(-2, -7, -1), 0))
    places = [(left, y, left + width, y + height) for y in tops if 0 <= y <= canvas[1] - height]
    free = (it for it in places if not any(_meet(it, other) for other in taken))
    return next(free, places[0] if places else (left, 0, left + width, height))


def drawn(picture: Array, detections: Sequence[Mapping[str, Any]], suffix: str) -> bytes:
    """A file of this suffix. `picture` is RGB, and the best detection comes first."""
    from PIL import Image, ImageDraw, ImageFont

    image = Image.fromarray(picture.transpose(1, 2, 0))
    pen, scale = ImageDraw.Draw(image), max(image.size) / 320
    font, margin = ImageFont.load_default(max(round(7 * scale), 11)), max(round(scale), 1)
    captions, taken = [], list[Rectangle]()
    for detection in detections:
        text, colour = caption_of(detection), _COLOURS[detection["class"] % len(_COLOURS)]
        size = font.getlength(text) + 4 * margin, font.getbbox("Ag")[3] + margin
        taken.append(_place(detection["box"], size, image.size, taken))
        captions.append((detection["box"], taken[-1], text, colour))
    for box, _, _, colour in reversed(captions):
        pen.rectangle(box, outline=colour, width=margin)
    for _, place, text, colour in reversed(captions):
        pen.rectangle(place, fill=colour)
        pen.text((place[0] + 2 * margin, place[1]), text, "black", font)
    file = io.BytesIO()
    image.save(file, FORMATS[suffix], quality=92)
    return file.getvalue()
