"""Pictures as uint8 [channels, H, W], and their files. Pillow is imported when one is met."""

import io
import math
import warnings
from typing import TYPE_CHECKING

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = ["MODES", "psnr", "read", "resized", "to_png"]

MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # Pillow's name for each count of channels


def _mode(channels: int) -> str:
    if channels not in MODES:
        raise Refusal("shape_mismatch", f"a picture has 1, 3 or 4 channels, not {channels}")
    return MODES[channels]


def _to_image(picture: Array) -> "Image":
    from PIL import Image

    if picture.ndim != 3 or not picture.size:
        message = f"a picture is [channels, H, W] and not empty, not {list(picture.shape)}"
        raise Refusal("shape_mismatch", message)
    if picture.dtype != np.uint8:
        raise Refusal("dtype_mismatch", f"a picture holds uint8, not {picture.dtype}")
    channels, height, width = picture.shape
    return Image.frombytes(_mode(channels), (width, height), picture.transpose(1, 2, 0).tobytes())


def _from_image(image: "Image") -> Array:
    return np.array(image).reshape(image.height, image.width, -1).transpose(2, 0, 1)


def read(data: bytes, name: str = "the data", channels: int = 3) -> Array:
    """The picture in a file of any format that Pillow reads, turned upright.

    name: what a refusal calls the file.
    channels: 1 for grey, 3 for RGB or 4 for RGBA.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    mode = _mode(channels)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            stored = Image.open(io.BytesIO(data))
            image = ImageOps.exif_transpose(stored)
        if image.mode == "F" or (image.mode, stored.format) == ("I", "TIFF"):
            raise ValueError("its samples have no fixed white; save 8 or 16 unsigned bits, or .npy")
        if image.mode.startswith("I"):  # 16 bits of grey, which converting would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return _from_image(image.convert(mode))
    except Exception as error:  # each of Pillow's decoders has errors of its own
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise Refusal("image_malformed", f"{name} is not a readable picture: {cause}") from None


def to_png(picture: Array) -> bytes:
    """A PNG file. Its pixels are exact; its bytes depend on Pillow's compressor."""
    file = io.BytesIO()
    _to_image(picture).save(file, "PNG")
    return file.getvalue()


def resized(picture: Array, height: int, width: int) -> Array:
    """By Pillow's bilinear filter, whose bytes are not Tessera's to promise."""
    from PIL.Image import Resampling

    return _from_image(_to_image(picture).resize((width, height), Resampling.BILINEAR))


def psnr(picture: Array, original: Array) -> float:
    """In decibels, over all channels, for a peak of 255."""
    error = float(np.mean(np.square(picture.astype(np.float64) - original)))
    return 10 * math.log10(255**2 / error) if error else math.inf
