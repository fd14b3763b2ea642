"""What it costs to convert and load a language model, and one with ten times the weights."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file

from benchmarks._probes import probe

_WIDTH, _INNER, _LAYERS, _HEADS, _GROUPS = 2048, 8192, 20, 32, 8
_PYTHON = "import tessera.text"
_FIRST_TOKENS = "lm.session().feed(range(16))"


class Costs(NamedTuple):
    convert_seconds: float
    convert_peak_bytes: float
    file_bytes: int
    load_seconds: float
    loaded_bytes: float  # what loading and 16 tokens add to Python with Tessera imported


def write_tenfold(small: Path, folder: Path) -> None:
    """A Llama of 1,317 M random weights, with the tokeniser of `small`, a shard to each layer."""
    folder.mkdir()
    shutil.copy(small / "tokenizer.json", folder)
    config = json.loads((small / "config.json").read_text())
    config |= {"hidden_size": _WIDTH, "intermediate_size": _INNER, "num_hidden_layers": _LAYERS}
    config |= {"num_attention_heads": _HEADS, "num_key_value_heads": _GROUPS}
    (folder / "config.json").write_text(json.dumps(config))
    shared = _WIDTH // _HEADS * _GROUPS
    layer: dict[str, tuple[int, ...]] = {
        **{f"{name}_layernorm": (_WIDTH,) for name in ("input", "post_attention")},
        **{f"self_attn.{name}_proj": (_WIDTH, _WIDTH) for name in "qo"},
        **{f"self_attn.{name}_proj": (shared, _WIDTH) for name in "kv"},
        **{f"mlp.{name}_proj": (_INNER, _WIDTH) for name in ("gate", "up")},
        "mlp.down_proj": (_WIDTH, _INNER),
    }
    shards = [{f"layers.{at}.{name}": it for name, it in layer.items()} for at in range(_LAYERS)]
    shards.append({"embed_tokens": (config["vocab_size"], _WIDTH), "norm": (_WIDTH,)})
    random, places = np.random.default_rng(0), dict[str, str]()
    pool = random.normal(0, 0.02, 1_000_003).astype(np.float16)
    for index, shapes in enumerate(shards):
        tensors = {
            f"model.{name}.weight": np.resize(np.roll(pool, random.integers(pool.size)), shape)
            if len(shape) == 2
            else np.ones(shape, np.float16)
            for name, shape in shapes.items()
        }
        save_file(tensors, folder / f"model-{index}.safetensors")
        places |= dict.fromkeys(tensors, f"model-{index}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def measure(folder: Path, cache: Path, kernels: str) -> Costs:
    """Converting includes the cache's key and the first load. Loading includes the import."""
    converting = f"tessera.text.load(path, cache={str(cache)!r})"
    convert_seconds, _, peak = probe(_PYTHON, converting, folder, rounds=1)
    (sealed,) = cache.rglob("*.tsr")
    loading = f"lm = tessera.text.load(path, kernels={kernels!r})"
    load_seconds, *_ = probe("", f"{_PYTHON}; {loading}", sealed)
    _, added, _ = probe(_PYTHON, f"{loading}; {_FIRST_TOKENS}", sealed, rounds=1)
    return Costs(convert_seconds, peak, sealed.stat().st_size, load_seconds, added)


def _print(name: str, costs: Costs) -> None:
    print(
        f"{name}: converts in {costs.convert_seconds:.1f} s "
        f"and {costs.convert_peak_bytes / 1e6:,.0f} MB, to {costs.file_bytes / 1e6:,.0f} MB; "
        f"loads in {costs.load_seconds:.2f} s; with 16 tokens adds "
        f"{costs.loaded_bytes / 1e6:,.0f} MB, "
        f"{costs.loaded_bytes / costs.file_bytes:.2f} of the file"
    )


def report(small: Path, scratch: Path, kernels: str, tenfold: bool) -> None:
    _print("SmolLM2", first := measure(small, scratch / "small", kernels))
    if tenfold:
        write_tenfold(small, scratch / "tenfold")
        _print("Tenfold", second := measure(scratch / "tenfold", scratch / "large", kernels))
        ratios = zip(Costs._fields, second, first, strict=True)
        print("Ratios: ", ", ".join(f"{name} {large / one:.1f}" for name, large, one in ratios))
