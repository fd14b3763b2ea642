"""Llama, which SmolLM2 is too, and Qwen2 and Qwen3, which differ from it in their attention."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tessera._layers.rows.norms import Norm
from tessera.text._convert import parts
from tessera.text._convert.config import Config
from tessera.text._convert.families import rope
from tessera.text._convert.parts import Attention, DecoderParts, FeedForward, Sublayer, projection
from tessera.text._convert.weights import Weights

# What transformers takes for a size that config.json leaves out.
_LLAMA = {"vocab_size": 32000, "intermediate_size": 11008, "max_position_embeddings": 2048}
_QWEN = {"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768}


@dataclass(frozen=True)
class _Variant:
    defaults: dict[str, int]
    qkv_bias: bool
    out_bias: bool
    mlp_bias: bool = False
    depth: int | None = None
    head_norms: bool = False
    window: Callable[[int], int | None] = lambda layer: None


def llama(config: Config, weights: Weights) -> DecoderParts:
    config.only(sliding_window=None, use_sliding_window=None, use_qk_norm=None)
    if set(config.get("layer_types", list[str], [])) - {"full_attention"}:
        raise config.unsupported("layer_types")
    biased = config.flag("attention_bias", False)
    variant = _Variant(_LLAMA, biased, biased, config.flag("mlp_bias", False))
    return _describe(config, weights, variant)


def qwen2(config: Config, weights: Weights) -> DecoderParts:
    config.only(mlp_bias=False, use_qk_norm=None)
    return _describe(config, weights, _Variant(_QWEN, True, False, window=_windows(config)))


def qwen3(config: Config, weights: Weights) -> DecoderParts:
    config.only(mlp_bias=False)
    biased, window = config.flag("attention_bias", False), _windows(config)
    variant = _Variant(_QWEN, biased, biased, depth=128, head_norms=True, window=window)
    return _describe(config, weights, variant)


def _windows(config: Config) -> Callable[[int], int | None]:
    """The window of each of Qwen's layers."""
    config.only(dual_chunk_attention_config=None, use_mrope=None)
    window = None
    if config.flag("use_sliding_window", False) and config.values.get("sliding_window", 1):
        window = config.size("sliding_window", 4096)
    if not config.has("layer_types"):
        first = config.index("max_window_layers", 28)
        return lambda layer: window if layer >= first else None
    kinds = config.get("layer_types", list[str])
    if set(kinds) - {"full_attention", "sliding_attention"}:
        raise config.unsupported("layer_types")
    if len(kinds) != config.size("num_hidden_layers", 32):
        raise config.malformed("layer_types", "does not list num_hidden_layers layers")
    if "sliding_attention" in kinds and window is None:
        raise config.malformed("layer_types", "has a sliding layer, but no sliding_window is used")
    return lambda layer: window if kinds[layer] == "sliding_attention" else None


def _describe(config: Config, weights: Weights, variant: _Variant) -> DecoderParts:
    vocabulary, inner, positions = (config.size(*item) for item in variant.defaults.items())
    width, heads = config.size("hidden_size", 4096), config.size("num_attention_heads", 32)
    groups = config.size("num_key_value_heads", heads)
    if heads % groups:
        raise config.malformed("num_key_value_heads", f"is {groups}, which does not divide {heads}")
    stated = config.size("head_dim") if config.has("head_dim") else variant.depth
    depth = parts.head_depth(config, width, heads, stated)
    rotation = rope.read(config, depth, positions)
    activation = config.choice("hidden_act", parts.ACTIVATIONS, "silu")
    epsilon = config.epsilon("rms_norm_eps", 1e-6)

    def norm(name: str, size: int = width) -> Norm:
        return Norm(weights.now(f"{name}.weight", size), np.zeros(size), epsilon, center=False)

    def attention(name: str, window: int | None) -> Attention:
        q, k, v = (
            projection(weights, f"{name}.{letter}_proj", count * depth, width, variant.qkv_bias)
            for letter, count in (("q", heads), ("k", groups), ("v", groups))
        )
        out = projection(weights, f"{name}.o_proj", width, heads * depth, variant.out_bias)
        norms = None
        if variant.head_norms:
            norms = norm(f"{name}.q_norm", depth), norm(f"{name}.k_norm", depth)
        factor = rotation.gain * rotation.gain / math.sqrt(depth)
        return Attention(q, k, v, out, heads, groups, factor, norms, window)

    def feed_forward(name: str) -> FeedForward:
        gate = projection(weights, f"{name}.gate_proj", inner, width, variant.mlp_bias)
        up = projection(weights, f"{name}.up_proj", inner, width, variant.mlp_bias)
        down = projection(weights, f"{name}.down_proj", width, inner, variant.mlp_bias)
        return FeedForward(gate, down, activation, up)

    tied = config.flag("tie_word_embeddings", False)
    tokens, head = parts.tokens_and_head(weights, "embed_tokens.weight", tied, vocabulary, width)
    sublayers = []
    for index in range(config.size("num_hidden_layers", 32)):
        layer = f"layers.{index}"
        first, second = f"{layer}.self_attn", f"{layer}.mlp"
        sublayers += [
            Sublayer(
                first, norm(f"{layer}.input_layernorm"), attention(first, variant.window(index))
            ),
            Sublayer(second, norm(f"{layer}.post_attention_layernorm"), feed_forward(second)),
        ]
    return DecoderParts(
        vocabulary=vocabulary,
        positions=positions,
        tokens=tokens,
        sublayers=sublayers,
        last_norm=norm("norm"),
        head=head,
        frequencies=rotation.frequencies,
    )
