"""Small random checkpoints of each family, as transformers saves them, written without torch.

A checkpoint depends on its dice alone, on any host, so digests and hashes may be pinned on it.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from conformance._dice import Dice
from conformance.text_models._tokenizers import tokenizer_files

DECODERS = ("llama", "qwen2", "qwen3", "gpt2")
ENCODERS = ("bert", "roberta", "xlm-roberta", "distilbert", "mpnet")
FAMILIES = DECODERS + ENCODERS

Floats = np.ndarray[Any, np.dtype[np.float32]]

_ARCHITECTURES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "gpt2": "GPT2LMHeadModel",
    "bert": "BertModel",
    "roberta": "RobertaModel",
    "xlm-roberta": "XLMRobertaModel",
    "distilbert": "DistilBertModel",
    "mpnet": "MPNetModel",
}
# The names of the width, the feed-forward width, the layers, the heads and the positions.
_USUAL_SIZES = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "max_position_embeddings",
)
_SIZES = {
    "gpt2": ("n_embd", "n_inner", "n_layer", "n_head", "n_positions"),
    "distilbert": ("dim", "hidden_dim", "n_layers", "n_heads", "max_position_embeddings"),
}
# An encoder's layers, and in each q, k, v, o, a norm, the two feed-forward layers and a norm.
_BERT_NAMES = (
    "encoder.layer attention.self.query attention.self.key attention.self.value "
    "attention.output.dense attention.output.LayerNorm intermediate.dense output.dense "
    "output.LayerNorm"
)
_ENCODER_NAMES = {
    "distilbert": "transformer.layer attention.q_lin attention.k_lin attention.v_lin "
    "attention.out_lin sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
    "mpnet": "encoder.layer attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
    "attention.LayerNorm intermediate.dense output.dense output.LayerNorm",
}


@dataclass
class Drawn:
    """A checkpoint in memory, which a test may change before it is written."""

    dice: Dice
    config: dict[str, Any]
    files: dict[str, Any]  # the other JSON files, by their relative paths
    tensors: dict[str, Floats] = field(default_factory=dict)
    module_tensors: dict[str, dict[str, Floats]] = field(default_factory=dict)  # by folder

    @property
    def sizes(self) -> list[int]:
        """The width, the feed-forward width, the layers, the heads and the positions."""
        return [self.config[name] for name in _SIZES.get(self.config["model_type"], _USUAL_SIZES)]

    def bell(self, shape: Sequence[int], deviation: float) -> Floats:
        """Sums of four random bytes, which are nearly normal."""
        raw = np.frombuffer(self.dice.randbytes(4 * math.prod(shape)), np.uint8).reshape(4, *shape)
        return np.asarray((raw.sum(axis=0, dtype=np.int16) - 510) * (deviation / 148), np.float32)

    def add_dense(self, name: str, outputs: int, inputs: int, bias: bool = True) -> None:
        self.tensors[f"{name}.weight"] = self.bell((outputs, inputs), 1 / math.sqrt(inputs))
        if bias:
            self.tensors[f"{name}.bias"] = self.bell((outputs,), 0.3)

    def add_norm(self, name: str, width: int, bias: bool = True) -> None:
        self.tensors[f"{name}.weight"] = 1 + self.bell((width,), 0.25)
        if bias:
            self.tensors[f"{name}.bias"] = self.bell((width,), 0.2)

    def add_module(self, kind: str, **config: Any) -> None:
        """Appends a module of sentence-transformers: "Pooling", "Dense" or "Normalize"."""
        package = "sentence_transformers.models"
        first = {"idx": 0, "name": "0", "path": "", "type": f"{package}.Transformer"}
        modules = self.files.setdefault("modules.json", [first])
        index = len(modules)
        path = f"{index}_{kind}"
        modules.append({**first, "idx": index, "name": str(index), "path": path})
        modules[-1]["type"] = f"{package}.{kind}"
        if kind == "Pooling":
            config = {"word_embedding_dimension": self.sizes[0], **config}
        if kind == "Dense":
            outputs, inputs = config["out_features"], config["in_features"]
            tensors = {"linear.weight": self.bell((outputs, inputs), 1 / math.sqrt(inputs))}
            if config.get("bias", True):
                tensors["linear.bias"] = self.bell((outputs,), 0.3)
            if config.get("use_residual") and outputs != inputs:
                tensors["residual.weight"] = self.bell((outputs, inputs), 1 / math.sqrt(inputs))
            self.module_tensors[path] = tensors
        if config:
            self.files[f"{path}/config.json"] = config

    def write(self, folder: Path, dtype: str = "float32", shards: int = 1) -> Path:
        """`dtype` is "float32", "float16" or "bfloat16"."""
        files = {"config.json": self.config, **self.files}
        weights = {f"{path}/model.safetensors": part for path, part in self.module_tensors.items()}
        if shards == 1:
            weights["model.safetensors"] = self.tensors
        else:
            places = {
                name: f"model-{index % shards + 1:05}-of-{shards:05}.safetensors"
                for index, name in enumerate(self.tensors)
            }
            files["model.safetensors.index.json"] = {"metadata": {}, "weight_map": places}
            for name, place in places.items():
                weights.setdefault(place, {})[name] = self.tensors[name]
        for name in (*files, *weights):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (folder / name).write_text(json.dumps(value), "utf-8")
        for name, tensors in weights.items():
            _save(tensors, folder / name, dtype)
        return folder


def _save(tensors: dict[str, Floats], path: Path, dtype: str) -> None:
    import ml_dtypes
    from safetensors.numpy import save_file

    stored = ml_dtypes.bfloat16 if dtype == "bfloat16" else np.dtype(dtype)
    arrays = {name: np.ascontiguousarray(array, stored) for name, array in tensors.items()}
    save_file(arrays, path, {"format": "pt"})


def _llama(drawn: Drawn) -> None:
    config, (width, inner, layers, heads, _) = drawn.config, drawn.sizes
    family, depth = config["model_type"], config.get("head_dim") or width // heads
    shared = (config.get("num_key_value_heads") or heads) * depth
    biased, mlp_biased = config.get("attention_bias", False), config.get("mlp_bias", False)
    drawn.tensors["model.embed_tokens.weight"] = drawn.bell((config["vocab_size"], width), 0.3)
    for index in range(layers):
        layer = f"model.layers.{index}"
        drawn.add_norm(f"{layer}.input_layernorm", width, bias=False)
        for name, outputs in (("q", heads * depth), ("k", shared), ("v", shared)):
            bias = biased or family == "qwen2"
            drawn.add_dense(f"{layer}.self_attn.{name}_proj", outputs, width, bias)
        if family == "qwen3":
            drawn.add_norm(f"{layer}.self_attn.q_norm", depth, bias=False)
            drawn.add_norm(f"{layer}.self_attn.k_norm", depth, bias=False)
        drawn.add_dense(f"{layer}.self_attn.o_proj", width, heads * depth, biased)
        drawn.add_norm(f"{layer}.post_attention_layernorm", width, bias=False)
        drawn.add_dense(f"{layer}.mlp.gate_proj", inner, width, mlp_biased)
        drawn.add_dense(f"{layer}.mlp.up_proj", inner, width, mlp_biased)
        drawn.add_dense(f"{layer}.mlp.down_proj", width, inner, mlp_biased)
    drawn.add_norm("model.norm", width, bias=False)
    if not config["tie_word_embeddings"]:
        drawn.tensors["lm_head.weight"] = drawn.bell((config["vocab_size"], width), 0.3)


def _gpt2(drawn: Drawn) -> None:
    config, (width, inner, layers, _, positions) = drawn.config, drawn.sizes
    inner = inner or 4 * width
    drawn.tensors["transformer.wte.weight"] = drawn.bell((config["vocab_size"], width), 0.3)
    drawn.tensors["transformer.wpe.weight"] = drawn.bell((positions, width), 0.2)
    shapes = {
        "attn.c_attn": (3 * width, width),
        "attn.c_proj": (width, width),
        "mlp.c_fc": (inner, width),
        "mlp.c_proj": (width, inner),
    }
    for index in range(layers):
        layer = f"transformer.h.{index}"
        drawn.add_norm(f"{layer}.ln_1", width)
        drawn.add_norm(f"{layer}.ln_2", width)
        for name, shape in shapes.items():
            drawn.add_dense(f"{layer}.{name}", *shape)
            drawn.tensors[f"{layer}.{name}.weight"] = drawn.tensors[f"{layer}.{name}.weight"].T
    drawn.add_norm("transformer.ln_f", width)
    if not config["tie_word_embeddings"]:
        drawn.tensors["lm_head.weight"] = drawn.bell((config["vocab_size"], width), 0.3)


def _encoder(drawn: Drawn) -> None:
    config, (width, inner, layers, heads, positions) = drawn.config, drawn.sizes
    family = config["model_type"]
    rows = {"word": config["vocab_size"], "position": positions}
    if family not in ("distilbert", "mpnet"):
        rows["token_type"] = config.get("type_vocab_size", 2)
    for name, count in rows.items():
        drawn.tensors[f"embeddings.{name}_embeddings.weight"] = drawn.bell((count, width), 0.05)
    drawn.add_norm("embeddings.LayerNorm", width)
    if family == "mpnet":
        buckets = config.get("relative_attention_num_buckets", 32)
        drawn.tensors["encoder.relative_attention_bias.weight"] = drawn.bell((buckets, heads), 1)
    stack, *square, norm, up, down, last_norm = _ENCODER_NAMES.get(family, _BERT_NAMES).split()
    for index in range(layers):
        for name in square:
            drawn.add_dense(f"{stack}.{index}.{name}", width, width)
        drawn.add_norm(f"{stack}.{index}.{norm}", width)
        drawn.add_dense(f"{stack}.{index}.{up}", inner, width)
        drawn.add_dense(f"{stack}.{index}.{down}", width, inner)
        drawn.add_norm(f"{stack}.{index}.{last_norm}", width)


def _config(family: str, dice: Dice, tokens: int) -> dict[str, Any]:
    heads, depth = ((2, 16), (4, 8), (6, 8), (2, 32), (4, 10))[dice.between(0, 4)]
    sizes = heads * depth, (64, 72, 96, 50)[dice.between(0, 3)], 2, heads, 320
    config: dict[str, Any] = {
        "model_type": family,
        "architectures": [_ARCHITECTURES[family]],
        "vocab_size": tokens + dice.between(0, 9),
        **dict(zip(_SIZES.get(family, _USUAL_SIZES), sizes, strict=True)),
    }
    if family in DECODERS:
        config |= {"tie_word_embeddings": dice.chance(0.5), "bos_token_id": 1, "eos_token_id": 2}
    if family in ("llama", "qwen2", "qwen3"):
        config["num_key_value_heads"] = heads // dice.between(1, 2)
    if family == "qwen3":
        config["head_dim"] = 16
    return config


def draw(family: str, dice: Dice, **settings: Any) -> Drawn:
    """A checkpoint with its tokeniser. `settings` go into config.json, and the tensors follow."""
    files = tokenizer_files(family)
    tokens = len(files["tokenizer.json"]["model"]["vocab"])
    drawn = Drawn(dice, _config(family, dice, tokens) | settings, files)
    if family in ENCODERS:
        _encoder(drawn)
    elif family == "gpt2":
        _gpt2(drawn)
    else:
        _llama(drawn)
    return drawn


def write(folder: Path, family: str, seed: int) -> None:
    draw(family, Dice(family, seed)).write(folder)
