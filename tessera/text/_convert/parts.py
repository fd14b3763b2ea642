"""What a family says of a checkpoint: the parts of its model, with their weights still unread."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows.attention import MOST_DEPTH
from tessera._layers.rows.dense import Dense
from tessera._layers.rows.norms import MOST_WIDTH, Norm
from tessera._native import Refusal
from tessera.text._convert.config import Config
from tessera.text._convert.weights import Weights

Later = Callable[[], Array]

# transformers' names, and the gates of `_layers.rows.activations` that they mean.
ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_accurate"), "gelu_tanh"),
    **dict.fromkeys(("gelu_pytorch_tanh", "gelu_python_tanh"), "gelu_tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "quick_gelu": "gelu_sigmoid",
    "mish": "mish",
    "relu": "relu",
    "tanh": "tanh",
    "linear": "identity",
}


@dataclass(frozen=True)
class Projection:
    weights: Later  # [outputs, inputs]
    bias: Array

    def read(self) -> Dense:
        return Dense(self.weights(), self.bias)


@dataclass(frozen=True)
class Attention:
    q: Projection
    k: Projection
    v: Projection
    out: Projection
    heads: int
    groups: int  # of heads that share their keys and values
    factor: float  # of the scores
    head_norms: tuple[Norm, Norm] | None = None  # of each head's query and key
    window: int | None = None  # the most keys that a query sees, its own among them

    @property
    def inward(self) -> list[Projection]:
        return [self.q, self.k, self.v]


@dataclass(frozen=True)
class FeedForward:
    """`out(activation(first(x)))`, or if it is gated `out(activation(first(x)) * up(x))`."""

    first: Projection
    out: Projection
    activation: str
    up: Projection | None = None

    @property
    def inward(self) -> list[Projection]:
        return [self.first] if self.up is None else [self.first, self.up]


@dataclass(frozen=True)
class Sublayer:
    """A norm, and the branch that reads it and adds to the stream."""

    name: str
    norm: Norm
    branch: Attention | FeedForward


@dataclass(frozen=True, kw_only=True)
class Transformer:
    vocabulary: int
    positions: int  # the most tokens in a text
    tokens: Later
    sublayers: list[Sublayer]
    last_norm: Norm
    places: Later | None = None  # a row to add at each position

    @property
    def width(self) -> int:
        return len(self.last_norm.gain)


@dataclass(frozen=True, kw_only=True)
class DecoderParts(Transformer):
    """A branch adds to the stream as it was before the norm."""

    head: Later | None  # None if it is `tokens`
    frequencies: Array | None = None  # of the rotary positions


@dataclass(frozen=True, kw_only=True)
class EncoderParts(Transformer):
    """A branch adds to the stream as it is after the norm."""

    places: Later
    padding: int | None = None  # this token has this row of `places`, and the others start after it
    distance_bias: Array | None = None  # [heads, 2 * R + 1], from R keys back to R ahead


def projection(
    weights: Weights, name: str, outputs: int, inputs: int, biased: bool = True
) -> Projection:
    matrix = weights.later(f"{name}.weight", outputs, inputs)
    return Projection(matrix, weights.now(f"{name}.bias", outputs) if biased else np.zeros(outputs))


def layer_norm(weights: Weights, name: str, width: int, epsilon: float) -> Norm:
    gain, bias = weights.now(f"{name}.weight", width), weights.now(f"{name}.bias", width)
    return Norm(gain, bias, epsilon, center=True)


def head_depth(config: Config, width: int, heads: int, stated: int | None = None) -> int:
    """The channels of one head. It refuses sizes that the operators do not take."""
    if stated is None and width % heads:
        raise config.malformed("the width", f"{width} is no multiple of the {heads} heads")
    depth = stated or width // heads
    if width > MOST_WIDTH or depth > MOST_DEPTH:
        sizes = f"the width is {width:,} and a head's {depth:,}"
        message = f"{config.path}: {sizes}; the limits are {MOST_WIDTH:,} and {MOST_DEPTH}"
        raise Refusal("limit_exceeded", message)
    return depth


def tokens_and_head(
    weights: Weights, name: str, tied: bool, vocabulary: int, width: int
) -> tuple[Later, Later | None]:
    """A tied model may store either matrix, or both. If they differ, transformers unties them."""
    names = [name, "lm_head.weight"]
    if tied:
        names = [it for it in names if it in weights] or [name]
    tokens, *others = (weights.later(it, vocabulary, width) for it in names)
    if not others or (tied and np.array_equal(tokens(), others[0]())):
        return tokens, None
    return tokens, others[0]
