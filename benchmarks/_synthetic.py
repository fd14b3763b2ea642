"""Models of a chosen size with a language model's proportions: 135 MB and 900 nodes at scale 1."""

import numpy as np

from tessera.ops import Graph, Tensor

_WIDTH, _HIDDEN, _LAYERS = 768, 1536, 57  # two matrices and sixteen nodes in each layer
_LIMIT = 2**20


def _weights(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Every one differs, so that none is shared, at the cost of one copy."""
    weights = np.full(shape, 3, np.int8)
    weights.reshape(-1)[::61] = random.integers(-127, 128, -(-weights.size // 61), np.int8)
    return weights


def _narrowed(g: Graph, x: Tensor, shift: int) -> Tensor:
    return g.rescale(x, 1, shift, clamp=(-127, 127), dtype="int8")


def _project(g: Graph, random: np.random.Generator, x: Tensor, width: int, op: str) -> Tensor:
    scales, bias = random.integers(1, 2**15, (2, width), np.uint16)
    if op == "matmul":
        sums = g.matmul(x, _weights(random, x.shape[-1], width), bias)
        return g.rescale(sums, scales, 26, clamp=(-127, 127), dtype="int8")
    weights = _weights(random, width // 16, x.shape[-1] // 4, 16, 4)
    y = g.linear(x, weights, scales, bias, block=64, shift=24, clamp=(-_LIMIT, _LIMIT))
    return g.clamp(y, -127, 127, dtype="int8")


def synthetic(op: str, scale: int = 1) -> Graph:
    """`scale` times the layers, whose weights go to `op`: "linear" or "matmul"."""
    g, random = Graph(), np.random.default_rng(0)
    x = g.input("x", (1, _WIDTH), "int8")
    for _ in range(_LAYERS * scale):
        normed = _narrowed(g, g.add(g.mul(x, random.integers(1, 128, _WIDTH, np.int8)), x), 7)
        y = _project(g, random, _project(g, random, normed, _HIDDEN, op), _WIDTH, op)
        x = _narrowed(g, g.add(x, y), 1)
    g.output("y", x)
    return g
