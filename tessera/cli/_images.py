"""A picture as a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _arrays
from tessera.codecs import pictures
from tessera.ops import Port

# What these name is a picture or is refused: a damaged one, or one of a format with no signature.
_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".avif", ".heic", ".jxl", ".tga", ".ico", ".pcx"),
)
# real = (pixel / 255 - mean) / deviation, for red, green and blue.
CONVENTIONS = {
    "0..1": ((0.0,), (1.0,)),
    "-1..1": ((0.5,), (0.5,)),
    "0..255": ((0.0,), (1 / 255,)),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


@dataclass(frozen=True)
class Picture:
    """A picture's file, and the input that it was made to fit."""

    data: bytes
    size: tuple[int, int]  # the input's width and height
    is_planar: bool

    @classmethod
    def given_to(cls, port: Port, data: bytes) -> "Picture":
        height, width, _, is_planar = _geometry(port)
        return cls(data, (width, height), is_planar)


def is_picture(path: Path, data: bytes, raw_size: int) -> bool:
    """By its content, unless its name and its size both say that it is raw."""
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES:
        return True
    if suffix in _arrays.RAW_SUFFIXES and len(data) == raw_size:
        return False
    found = pictures.format_of(data)
    # A column of numbers under the header "P2" is a sound PPM file too.
    return found is not None and not (found == "PPM" and suffix in _arrays.TEXT_SUFFIXES)


def _geometry(port: Port) -> tuple[int, int, int, bool]:
    """Height, width, channels, and whether the channels come first."""
    shape = port.shape[1:] if len(port.shape) > 2 and port.shape[0] == 1 else port.shape
    if len(shape) == 2 and min(shape) > 1:
        return shape[0], shape[1], 1, False
    if len(shape) == 3 and all(shape) and shape[2] in pictures.MODES:
        return shape[0], shape[1], shape[2], False
    if len(shape) == 3 and all(shape) and shape[0] in pictures.MODES:
        return shape[1], shape[2], shape[0], True
    message = f'input "{port.name}" has shape {list(port.shape)}, which is not one picture'
    raise Refusal("shape_mismatch", message)


def _real(pixels: Array, convention: str) -> Array:
    mean, deviation = (np.array(part) for part in CONVENTIONS[convention])
    if len(mean) not in (1, pixels.shape[-1]):
        mean, deviation = mean.mean(), deviation.mean()
    real: Array = (pixels / 255 - mean) / deviation
    return real


def _guess(port: Port, seen: Sequence[float] | None) -> str:
    """The convention whose black and white lie nearest the ends of the input's real range.

    seen: the range of the samples that the model was calibrated on, or () if it had none.
    """
    if seen == ():
        message = f'nothing says what input "{port.name}" takes pixels as; give --pixels'
        raise Refusal("invalid_argument", f"{message} {' or '.join(CONVENTIONS)}")
    if port.scale is None:
        return "raw"
    low, high = seen or (port.scale * (end - port.zero_point) for end in port.range)

    def distance(convention: str) -> float:
        ends = _real(np.array([[0] * 3, [255] * 3]), convention)
        return float(abs(ends.min() - low) + abs(ends.max() - high)) / ((high - low) or 1)

    best = min(CONVENTIONS, key=distance)
    return "raw" if distance(best) > 0.2 and port.dtype.itemsize == 1 else best


def _pixels(data: bytes, name: str, height: int, width: int, channels: int) -> tuple[Array, str]:
    picture, losses = pictures.read_with_losses(data, name, channels)
    size = f"{picture.shape[2]} x {picture.shape[1]} as {pictures.MODES[channels]}"
    how = ", ".join([size, *losses])
    if picture.shape[1:] != (height, width):
        picture = pictures.resized(picture, height, width)
        how += f", resized bilinearly to {width} x {height}"
    return picture.transpose(1, 2, 0).astype(np.int64), how


def read_image(
    data: bytes, name: str, port: Port, convention: str, seen: Sequence[float] | None = None
) -> tuple[Array, bool, str]:
    """The picture in the input's shape; whether those are real values; and how it was made."""
    height, width, channels, planar = _geometry(port)
    pixels, how = _pixels(data, name, height, width, channels)
    guessed = ""
    if convention == "auto":
        convention, guessed = (
            _guess(port, seen),
            ", guessed from the input's range; --pixels changes it",
        )
    if port.scale is None and convention not in ("raw", "0..255"):
        message = f'input "{port.name}" has no scale to quantise {convention} by; use --pixels raw'
        raise Refusal("invalid_argument", message)
    if convention == "raw":
        offset = -128 if port.dtype == np.int8 else 0
        values, how = pixels + offset, f"{how}; pixels{' less 128' if offset else ''} as they are"
    else:
        values, how = _real(pixels, convention), f"{how}; pixels as {convention}"
    values = values.transpose(2, 0, 1) if planar else values
    return values.reshape(port.shape), convention != "raw", how + guessed
