"""GPT-2, which stores its matrices as [inputs, outputs], and q, k and v as one."""

import math

from tessera.text._convert import parts
from tessera.text._convert.config import Config
from tessera.text._convert.parts import Attention, DecoderParts, FeedForward, Projection, Sublayer
from tessera.text._convert.weights import Weights


def _projections(
    weights: Weights, name: str, outputs: int, inputs: int, count: int = 1
) -> list[Projection]:
    """`count` layers that are stored side by side."""
    matrix = weights.later(f"{name}.weight", inputs, count * outputs)
    bias = weights.now(f"{name}.bias", count * outputs)

    def one(run: slice) -> Projection:
        return Projection(lambda: matrix().T[run], bias[run])

    return [one(slice(start, start + outputs)) for start in range(0, len(bias), outputs)]


def gpt2(config: Config, weights: Weights) -> DecoderParts:
    config.only(rope_scaling=None, rope_parameters=None, sliding_window=None)
    width = config.size("hidden_size", config.size("n_embd", 768))
    heads = config.size("num_attention_heads", config.size("n_head", 12))
    positions = config.size("max_position_embeddings", config.size("n_positions", 1024))
    vocabulary, inner = config.size("vocab_size", 50257), config.size("n_inner", 4 * width)
    depth = parts.head_depth(config, width, heads)
    activation = config.choice("activation_function", parts.ACTIVATIONS, "gelu_new")
    epsilon = config.epsilon("layer_norm_epsilon", 1e-5)
    factor = 1 / math.sqrt(depth) if config.flag("scale_attn_weights", True) else 1
    fading = config.flag("scale_attn_by_inverse_layer_idx", False)
    tied = config.flag("tie_word_embeddings", True)
    tokens, head = parts.tokens_and_head(weights, "wte.weight", tied, vocabulary, width)
    sublayers = []
    for index in range(config.size("num_hidden_layers", config.size("n_layer", 12))):
        layer = f"h.{index}"
        first, second = (parts.layer_norm(weights, f"{layer}.ln_{n}", width, epsilon) for n in "12")
        q, k, v = _projections(weights, f"{layer}.attn.c_attn", width, width, 3)
        (out,) = _projections(weights, f"{layer}.attn.c_proj", width, width)
        (up,) = _projections(weights, f"{layer}.mlp.c_fc", inner, width)
        (down,) = _projections(weights, f"{layer}.mlp.c_proj", width, inner)
        own_factor = factor / (index + 1) if fading else factor
        sublayers += [
            Sublayer(f"{layer}.attn", first, Attention(q, k, v, out, heads, heads, own_factor)),
            Sublayer(f"{layer}.mlp", second, FeedForward(up, down, activation)),
        ]
    return DecoderParts(
        vocabulary=vocabulary,
        positions=positions,
        tokens=tokens,
        sublayers=sublayers,
        last_norm=parts.layer_norm(weights, "ln_f", width, epsilon),
        places=weights.later("wpe.weight", positions, width),
        head=head,
    )
