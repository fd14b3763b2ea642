"""The families of models, by the `model_type` of config.json."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tessera.text._convert.config import Config
from tessera.text._convert.families import bert, gpt2, llama
from tessera.text._convert.parts import DecoderParts, EncoderParts
from tessera.text._convert.weights import Weights


class Family(NamedTuple):
    describe: Callable[[Config, Weights], DecoderParts | EncoderParts]
    prefix: str  # of the tensors' names, in a checkpoint with a head


FAMILIES = {
    "llama": Family(llama.llama, "model."),
    "qwen2": Family(llama.qwen2, "model."),
    "qwen3": Family(llama.qwen3, "model."),
    "gpt2": Family(gpt2.gpt2, "transformer."),
    "bert": Family(bert.bert, "bert."),
    "roberta": Family(bert.roberta, "roberta."),
    "xlm-roberta": Family(bert.roberta, "roberta."),
    "distilbert": Family(bert.distilbert, "distilbert."),
    "mpnet": Family(bert.mpnet, "mpnet."),
}
# Settings that change a model's result in some version of transformers or in some other runtime,
# at the one value that is implemented for every family.
_FIXED = {
    **dict.fromkeys(("quantization_config", "quantization", "pruned_heads", "per_layer_config")),
    **dict.fromkeys(("add_cross_attention", "is_encoder_decoder", "attention_chunk_size")),
    **dict.fromkeys(("attn_logit_softcapping", "final_logit_softcapping", "clip_qkv", "alibi")),
    **dict.fromkeys(("num_experts", "num_local_experts", "rope_interleaved")),
    "transformers_weights": None,
}


def describe(folder: Path, stack: ExitStack) -> tuple[str, DecoderParts | EncoderParts]:
    """A checkpoint's family and its parts, which can be read until `stack` closes."""
    config = Config.read(folder / "config.json")
    if config.values.get("auto_map"):
        raise config.unsupported("auto_map", "a checkpoint's own code is never run")
    family = config.choice("model_type", FAMILIES)
    config.only(**_FIXED)
    weights = Weights(folder, stack, family.prefix)
    parts = family.describe(config, weights)
    config.only(is_causal=isinstance(parts, DecoderParts))
    modules = {sublayer.name.rpartition(".")[0] for sublayer in parts.sublayers}
    if isinstance(parts, DecoderParts):
        for name in config.get("architectures", list[str], []):
            if "For" in name and not name.endswith("ForCausalLM"):
                raise config.unsupported("architectures", "a decoder is read as a language model")
        weights.refuse_strays(*modules, "norm", "lm_head")
    else:
        weights.refuse_strays(*modules, "embeddings")
    return config.get("model_type", str), parts
