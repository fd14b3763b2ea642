"""Pictures as uint8 [3, H, W]. PNG is written here so that decoding needs no extra."""

import math
import struct
import zlib

import numpy as np

from tessera._arrays import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_FILTER_UP = 2  # a row is stored less the row above


def psnr(picture: Array, original: Array) -> float:
    """In decibels, over all channels, for a peak of 255."""
    error = float(np.mean(np.square(picture.astype(np.float64) - original)))
    return 10 * math.log10(255**2 / error) if error else math.inf


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def to_png(picture: Array) -> bytes:
    _, height, width = picture.shape
    rows = np.diff(picture.transpose(1, 2, 0).reshape(height, -1), axis=0, prepend=np.uint8(0))
    body = zlib.compress(np.insert(rows, 0, _FILTER_UP, axis=1).tobytes())
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", body) + _chunk(b"IEND", b"")


def from_own_png(png: bytes) -> Array:
    """Undoes `to_png`. It reads no other PNG."""
    width, height, size = struct.unpack_from(">16xII9xI", png)
    rows = np.frombuffer(zlib.decompress(png[41 : 41 + size]), np.uint8).reshape(height, -1)
    return rows[:, 1:].cumsum(0, np.uint8).reshape(height, width, 3).transpose(2, 0, 1)
