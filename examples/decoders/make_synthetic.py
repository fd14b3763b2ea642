"""Writes the small shipped sets: python -m examples.decoders.make_synthetic tessera/codecs/sets"""

import hashlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tessera import _files
from tessera.codecs import write_set


def layer(kind: str, weights: Any, bias: Any, **fields: Any) -> dict[str, Any]:
    outputs, inputs = weights.shape[:2] if kind == "conv" else weights.shape[1::-1]
    shape = {"type": kind, "in_ch": inputs, "out_ch": outputs, "kernel": weights.shape[2]}
    return shape | fields | {"weights": weights.ravel().tolist(), "bias": bias.tolist()}


def ycbcr() -> list[dict[str, Any]]:
    """JPEG's colour transform, from Y - 128, Cb and Cr, with 16 bits of fraction."""
    matrix = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
    weights = np.rint(matrix * 2**16).astype(int).reshape(3, 3, 1, 1)
    return [layer("conv", weights, np.full(3, 257 << 15), shift=16)]


def bilinear() -> list[dict[str, Any]]:
    """Doubles a picture whose levels are stored less 128. Beyond its edge is mid grey."""
    weights = np.eye(3, dtype=int)[:, :, None, None] * np.outer([1, 3, 3, 1], [1, 3, 3, 1])
    return [layer("conv_transpose", weights, np.full(3, 257 << 3), stride=2, padding=1, shift=4)]


def noise() -> list[dict[str, Any]]:
    """Arbitrary 8-bit weights, in layers that use every field of the format between them."""

    def drawn(kind: str, inputs: int, outputs: int, kernel: int, **fields: Any) -> dict[str, Any]:
        count = inputs * outputs * kernel**2
        stream = hashlib.shake_128(f"{kind} {count}".encode()).digest(count + outputs)
        values = np.frombuffer(stream, np.int8).astype(int)
        shape = (outputs, inputs) if kind == "conv" else (inputs, outputs)
        bias = (values[count:] // 4 + (128 if outputs == 3 else 0)) << fields["shift"]
        return layer(kind, values[:count].reshape(*shape, kernel, kernel), bias, **fields)

    return [
        drawn("conv", 4, 8, 3, padding=1, shift=8, relu=True, clamp=[0, 255]),
        drawn("conv_transpose", 8, 6, 5, stride=2, padding=2, output_padding=1, shift=9),
        drawn("conv_transpose", 6, 5, 2, stride=3, shift=8, relu=True),
        drawn("conv", 5, 3, 3, stride=2, padding=2, shift=8),
    ]


def files() -> dict[str, bytes]:
    made = {f"{make.__name__}.json": make() for make in (ycbcr, bilinear, noise)}
    return {
        name: write_set(
            {"lowering": "int_synth/1", "latent_channels": layers[0]["in_ch"], "layers": layers}
        )
        for name, layers in made.items()
    }


if __name__ == "__main__":
    with _files.together():
        for name, text in files().items():
            _files.write_bytes(Path(sys.argv[1], name), text)
