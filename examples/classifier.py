"""Builds a small int8 classifier with random weights, and an input for it.

python examples/classifier.py [ROUNDING [MODEL.tsr]]
"""

import io
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tessera.ops import Graph


def classifier(rounding: str) -> Graph:
    random, g = np.random.default_rng(0), Graph()
    to_int8: dict[str, Any] = {"rounding": rounding, "clamp": (-128, 127), "dtype": "int8"}
    x = g.input("image", (1, 16, 16, 3), "int8", scale=1 / 128)
    for layer, (channels, stride) in enumerate([(16, 1), (32, 2)]):
        weights = random.integers(-4, 5, (channels, 3, 3, x.shape[3]), np.int8)
        sums = g.conv(x, weights, stride=stride, padding="same")
        x = g.rescale(sums, 1_500_000_000, 35, name=f"conv{layer}", **to_int8)
    pooled = g.reshape(g.reduce(x, "max", (1, 2)), (1, -1))
    sums = g.matmul(pooled, random.integers(-4, 5, (32, 10), np.int8))
    g.output("scores", g.rescale(sums, 1_500_000_000, 35, **to_int8), scale=1 / 16)
    return g


def main(rounding: str = "double", path: str = "classifier.tsr") -> None:
    classifier(rounding).build("acc32").save(path)
    image = np.random.default_rng(1).integers(-128, 128, (1, 16, 16, 3), np.int8)
    np.save(saved := io.BytesIO(), image)  # given a path, numpy may not notice a full disk
    Path("x.npy").write_bytes(saved.getvalue())
    Path("x.bin").write_bytes(image.tobytes())


if __name__ == "__main__":
    main(*sys.argv[1:3])
