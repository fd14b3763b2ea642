"""BERT, and the encoders that differ from it only in their names and their positions."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tessera.text._convert import parts
from tessera.text._convert.config import Config
from tessera.text._convert.parts import Attention, EncoderParts, FeedForward, Sublayer, projection
from tessera.text._convert.weights import Weights

_BUCKETS, _FARTHEST = 32, 128  # of MPNet's distances


class _Names(NamedTuple):
    layers: str = "encoder.layer"
    qkv: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    out: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    up: str = "intermediate.dense"
    down: str = "output.dense"
    output_norm: str = "output.LayerNorm"


class _Sizes(NamedTuple):
    vocabulary: int
    width: int
    inner: int
    layers: int
    heads: int
    activation: str
    epsilon: float


_DISTILBERT = _Names(
    "transformer.layer",
    ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    *("attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_MPNET = _Names(
    qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
    out="attention.attn.o",
    attention_norm="attention.LayerNorm",
)


def _sizes(config: Config, vocabulary: int) -> _Sizes:
    return _Sizes(
        config.size("vocab_size", vocabulary),
        config.size("hidden_size", 768),
        config.size("intermediate_size", 3072),
        config.size("num_hidden_layers", 12),
        config.size("num_attention_heads", 12),
        config.choice("hidden_act", parts.ACTIVATIONS, "gelu"),
        config.epsilon("layer_norm_eps", 1e-12),
    )


def _describe(config: Config, weights: Weights, sizes: _Sizes, names: _Names) -> EncoderParts:
    config.only(position_embedding_type="absolute", is_decoder=False)
    config.only(rope_scaling=None, rope_parameters=None, sliding_window=None)
    width, inner, heads = sizes.width, sizes.inner, sizes.heads
    factor = 1 / math.sqrt(parts.head_depth(config, width, heads))
    positions = config.size("max_position_embeddings", 512)
    tokens = weights.later("embeddings.word_embeddings.weight", sizes.vocabulary, width)
    norm = parts.layer_norm(weights, "embeddings.LayerNorm", width, sizes.epsilon)
    sublayers = []
    for index in range(sizes.layers):
        layer = f"{names.layers}.{index}"
        q, k, v, out = (
            projection(weights, f"{layer}.{name}", width, width) for name in (*names.qkv, names.out)
        )
        between = parts.layer_norm(weights, f"{layer}.{names.attention_norm}", width, sizes.epsilon)
        up = projection(weights, f"{layer}.{names.up}", inner, width)
        down = projection(weights, f"{layer}.{names.down}", width, inner)
        sublayers += [
            Sublayer(f"{layer}.attention", norm, Attention(q, k, v, out, heads, heads, factor)),
            Sublayer(f"{layer}.feed_forward", between, FeedForward(up, down, sizes.activation)),
        ]
        norm = parts.layer_norm(weights, f"{layer}.{names.output_norm}", width, sizes.epsilon)
    return EncoderParts(
        vocabulary=sizes.vocabulary,
        positions=positions,
        tokens=tokens,
        sublayers=sublayers,
        last_norm=norm,
        places=weights.later("embeddings.position_embeddings.weight", positions, width),
    )


def _after_padding(config: Config, model: EncoderParts, padding: int) -> EncoderParts:
    if padding + 1 >= model.positions:
        raise config.malformed("max_position_embeddings", "leaves no position after the padding's")
    return replace(model, padding=padding, positions=model.positions - padding - 1)


def bert(config: Config, weights: Weights, vocabulary: int = 30522) -> EncoderParts:
    """A text alone is all of the first token type, so that row is added to every position's."""
    model = _describe(config, weights, _sizes(config, vocabulary), _Names())
    shape = config.size("type_vocab_size", 2), model.width
    first_type = weights.now("embeddings.token_type_embeddings.weight", *shape)[0]
    return replace(model, places=lambda: model.places().astype(np.float64) + first_type)


def roberta(config: Config, weights: Weights) -> EncoderParts:
    return _after_padding(config, bert(config, weights, 50265), config.index("pad_token_id", 1))


def distilbert(config: Config, weights: Weights) -> EncoderParts:
    """Sinusoidal positions are stored like learned ones, so they need nothing of their own."""
    sizes = _Sizes(
        config.size("vocab_size", 30522),
        config.size("hidden_size", config.size("dim", 768)),
        config.size("hidden_dim", 3072),
        config.size("num_hidden_layers", config.size("n_layers", 6)),
        config.size("num_attention_heads", config.size("n_heads", 12)),
        config.choice("activation", parts.ACTIVATIONS, "gelu"),
        1e-12,
    )
    return _describe(config, weights, sizes, _DISTILBERT)


def _bucket(ahead: int) -> int:
    """Each direction has a bucket for each distance below 8, and then two for each doubling."""
    distance = abs(ahead)
    bucket = distance if distance < 8 else min((distance * distance).bit_length() + 1, 15)
    return bucket + _BUCKETS // 2 if ahead > 0 else bucket


def mpnet(config: Config, weights: Weights) -> EncoderParts:
    """transformers fixes its buckets and its padding token, whatever config.json says."""
    config.only(relative_attention_num_buckets=_BUCKETS)
    sizes = _sizes(config, 30527)
    model = _after_padding(config, _describe(config, weights, sizes, _MPNET), 1)
    table = weights.now("encoder.relative_attention_bias.weight", _BUCKETS, sizes.heads)
    buckets = [_bucket(ahead) for ahead in range(-_FARTHEST, _FARTHEST + 1)]
    return replace(model, distance_bias=table[buckets].T)
