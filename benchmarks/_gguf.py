"""A Llama checkpoint as the Q8_0 file that llama.cpp's own converter makes of it.

    python -m benchmarks._gguf FOLDER TARGET.gguf

The file takes token ids and has no tokeniser.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (it lets safetensors give bfloat16 to numpy)
import numpy as np
import numpy.typing as npt
from safetensors import safe_open

Q8_0 = gguf.GGMLQuantizationType.Q8_0


def _describe(writer: Any, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")


def _interleaved(weights: npt.NDArray[Any], heads: int) -> npt.NDArray[Any]:
    """llama.cpp turns neighbouring channels, and transformers the two halves of a head."""
    return weights.reshape(heads, 2, -1, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)


def write(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    turned = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, "numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118  (it is no mapping)
                weights = tensors.get_tensor(name).astype(np.float32)
                if heads := turned.get(name.split(".")[-2]):
                    weights = _interleaved(weights, heads)
                renamed = names.get_name(name, try_suffixes=(".weight",))
                if weights.ndim == 2:
                    writer.add_tensor(renamed, gguf.quantize(weights, Q8_0), raw_dtype=Q8_0)
                else:
                    writer.add_tensor(renamed, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
