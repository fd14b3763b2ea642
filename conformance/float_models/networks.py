"""Random float networks. Each has an open batch, and a way to draw its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from conformance import Array, Dice
from conformance.float_models.spellings import ACTIVATIONS, DENSES, MASKS, NORMS
from conformance.onnx_models.writer import Net

_VOCABULARY = 50


@dataclass
class Network:
    dice: Dice
    n: Net
    draws: dict[str, Callable[[int], Array]] = field(default_factory=dict)  # given the batch
    keys: set[str] = field(default_factory=set)
    needs_samples: bool = False

    def input(self, draw: Callable[[int], Array]) -> str:
        example = draw(2)
        name = self.n.given(example, ["batch", *example.shape[1:]])
        self.draws[name] = draw
        return name

    def floats(self, *shape: int) -> str:
        return self.input(lambda batch: self.n.floats(batch, *shape))

    def drawn(self, batch: int) -> dict[str, Array]:
        return {name: draw(batch) for name, draw in self.draws.items()}

    def _spelling(self, table: dict[str, Any], what: str) -> Any:
        name = self.dice.choice(list(table))
        self.keys.add(f"{what}:{name}")
        return table[name]

    def _near(self, middle: float, count: int) -> Array:
        return np.asarray(middle + self.n.floats(count, spread=0.2).clip(-0.5, 0.5))

    def norm(self, x: str, width: int) -> Any:
        return self._spelling(NORMS, "norm")(self.n, x, self._near(1, width), self._near(0, width))

    def activation(self, x: str) -> Any:
        return self._spelling(ACTIVATIONS, "activation")(self.n, x)

    def dense(self, x: str, width: int, channels: int) -> Any:
        weights = self.n.floats(width, channels, spread=width**-0.5)
        return self._spelling(DENSES, "dense")(self.n, x, weights, self._near(0, channels))

    def batch_norm(self, x: str, channels: int) -> Any:
        return self.n.BatchNormalization(x, *(self._near(it, channels) for it in (1, 0, 0, 1)))

    def conv(self, x: str, width: int, channels: int, side: int, stride: int = 1) -> Any:
        groups = width if width == channels and self.dice.chance(0.3) else 1
        terms = width // groups * side * side
        weights = self.n.floats(channels, width // groups, side, side, spread=1.4 * terms**-0.5)
        settings: dict[str, Any] = {"group": groups, "strides": [stride] * 2}
        if self.dice.chance(0.3):
            x = self.n.Pad(x, [0, 0, side // 2, side // 2] * 2)
        else:
            settings["pads"] = [side // 2] * 4
        return self.batch_norm(self.n.Conv(x, weights, **settings), channels)

    def attention(self, x: str, heads: int, depth: int, kept: str | None) -> Any:
        n, width = self.n, heads * depth

        def split(order: list[int]) -> Any:
            parts = n.Reshape(self.dense(x, width, width), [0, 0, heads, depth])
            return n.Transpose(parts, perm=order)

        q, k, v = split([0, 2, 1, 3]), split([0, 2, 3, 1]), split([0, 2, 1, 3])
        if self.dice.chance(0.5):
            scores = n.MatMul(n.Mul(q, depth**-0.25), n.Mul(k, depth**-0.25))
        else:
            scores = n.Div(n.MatMul(q, k), depth**0.5)
        weights = n.Softmax(self._spelling(MASKS, "mask")(n, scores, kept) if kept else scores)
        if self.dice.chance(0.3):
            weights = n.Where(n.IsNaN(weights), 0.0, weights)
        joined = n.Reshape(n.Transpose(n.MatMul(weights, v), perm=[0, 2, 1, 3]), [0, 0, width])
        return self.dense(joined, width, width)

    def blocks(self, x: str, heads: int, depth: int, kept: str | None) -> Any:
        n, width, is_early = self.n, heads * depth, self.dice.chance(0.5)
        layers: tuple[Callable[[str], Any], ...] = (
            lambda x: self.attention(x, heads, depth, kept),
            lambda x: self.dense(self.activation(self.dense(x, width, 48)), 48, width),
        )
        for layer in layers * self.dice.between(1, 2):
            if is_early:
                x = n.Add(x, layer(self.norm(x, width)))
            else:
                x = self.norm(n.Add(layer(x), x), width)
        return x


def perceptron(it: Network) -> Any:
    width = it.dice.between(5, 40)
    x = it.floats(it.dice.between(2, 5), width)
    for _ in range(it.dice.between(1, 3)):
        x = it.dense(x, width, width := it.dice.between(16, 48))
        x = it.activation(it.norm(x, width) if it.dice.chance(0.5) else x)
    return it.dense(x, width, 24)


def convolutional(it: Network) -> Any:
    n, width, it.needs_samples = it.n, it.dice.choice((8, 12, 16)), True
    side = it.dice.between(9, 16)
    x = it.activation(it.conv(it.floats(3, side, side), 3, width, 3, it.dice.between(1, 2)))
    for _ in range(it.dice.between(1, 3)):
        y = it.activation(it.conv(x, width, width, it.dice.choice((1, 3))))
        x = n.Add(x, it.conv(y, width, width, 1)) if it.dice.chance(0.5) else y
    if it.dice.chance(0.5):
        return it.conv(n.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), width, 4, 3)
    return n.Gemm(n.Flatten(n.GlobalAveragePool(x)), n.weights(width, 32), n.floats(32, spread=0.1))


def encoder(it: Network) -> Any:
    n, tokens = it.n, it.dice.between(4, 20)
    heads, depth = it.dice.between(2, 4), it.dice.choice((8, 16))
    ids = it.input(lambda batch: n.rng.integers(0, _VOCABULARY, (batch, tokens)))
    kept = it.input(
        lambda batch: (np.arange(tokens) < n.rng.integers(2, tokens + 1, (batch, 1))).astype(
            "int64"
        )
    )
    x = n.Add(n.Gather(n.floats(_VOCABULARY, heads * depth), ids), n.floats(tokens, heads * depth))
    return it.blocks(x, heads, depth, n.Unsqueeze(kept, [1, 2]))


def vision(it: Network) -> Any:
    n, heads, depth = it.n, it.dice.between(2, 3), it.dice.choice((8, 16))
    weights = n.floats(heads * depth, 3, 4, 4, spread=0.15)
    patches = n.Conv(it.floats(3, 12, 16), weights, strides=[4, 4])
    x = n.Transpose(n.Reshape(patches, [0, heads * depth, 12]), perm=[0, 2, 1])
    x = it.blocks(n.Add(x, n.floats(12, heads * depth)), heads, depth, None)
    return n.Gather(x, 0, axis=1) if it.dice.chance(0.5) else x


FAMILIES = {family.__name__: family for family in (perceptron, convolutional, encoder, vision)}


def draw(family: str, dice: Dice) -> Network:
    network = Network(dice, Net(dice))
    network.n.giving(FAMILIES[family](network))
    return network
