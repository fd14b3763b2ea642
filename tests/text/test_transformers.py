"""Each family and each setting agrees with transformers, on a random checkpoint."""

import copy
import shutil

import numpy as np
import pytest

from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text
from tessera._layers.rows import activations, fixed
from tessera.ops import Graph
from tessera.text._convert.config import Config
from tessera.text._convert.families import bert, rope
from tessera.text._convert.parts import ACTIVATIONS

pytestmark = pytest.mark.torch

LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = {"original_max_position_embeddings": 64}
ROPES = [
    {"rope_theta": 50.0},
    {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
    {"rope_scaling": {"type": "linear", "factor": 4.0}},
    {"rope_scaling": {"rope_type": "llama3", **LLAMA3, **ORIGINAL}, "rope_theta": 500000.0},
    {"rope_parameters": {"rope_type": "yarn", "factor": 5.0, "rope_theta": 300.0, **ORIGINAL}},
    {"rope_scaling": {"type": "yarn", "factor": 5.0, "attention_factor": 0.8, "truncate": False}},
    {"rope_scaling": {"type": "yarn", "factor": 2.0, "beta_fast": 8, "beta_slow": 2}, **ORIGINAL},
]
WINDOW = {"use_sliding_window": True, "sliding_window": 5}
DECODERS = [
    *(
        (family, {"tie_word_embeddings": tied})
        for family in checkpoints.DECODERS
        for tied in (True, False)
    ),
    *(("llama", settings) for settings in ROPES),
    ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 24}),
    ("llama", {"hidden_act": "relu", "rms_norm_eps": 0.1, "num_key_value_heads": 1}),
    ("qwen2", {**WINDOW, "max_window_layers": 1}),
    ("qwen2", {"sliding_window": 5, "max_window_layers": 0}),
    ("qwen3", {**WINDOW, "layer_types": ["sliding_attention", "full_attention"]}),
    ("qwen3", {"attention_bias": True, "rms_norm_eps": 0.1, **ROPES[4]}),
    ("gpt2", {"scale_attn_weights": False, "n_embd": 48, "n_head": 12}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True}),
    ("gpt2", {"n_inner": None, "activation_function": "silu", "layer_norm_epsilon": 0.1}),
]
ENCODERS = [
    *((family, {}) for family in checkpoints.ENCODERS),
    ("bert", {"hidden_act": "relu", "layer_norm_eps": 0.01, "type_vocab_size": 1}),
    ("bert", {"num_hidden_layers": 7, "hidden_size": 30, "num_attention_heads": 2}),
    ("roberta", {"pad_token_id": 3}),
    ("distilbert", {"activation": "relu", "sinusoidal_pos_embds": True}),
    ("mpnet", {"pad_token_id": 0}),
]
TEXTS = ["", "a", "the cat <pad> sat <unk> down", "Größe 日本語 😀", "word " * 200]
MEAN = ("Pooling", {"pooling_mode_mean_tokens": True})
DENSE = {"in_features": 32, "out_features": 20}
MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
FLAGS = ("lasttoken", "weightedmean_tokens", "mean_sqrt_len_tokens", "max_tokens", "cls_token")
PIPELINES = [
    *([("Pooling", {"pooling_mode": mode})] for mode in MODES),
    [("Pooling", {"pooling_mode": ["max", "cls"]}), ("Normalize", {})],
    [("Pooling", {f"pooling_mode_{flag}": True for flag in FLAGS})],
    [MEAN, ("Dense", DENSE), ("Normalize", {})],
    [MEAN, ("Dense", {**DENSE, "activation_function": "torch.nn.modules.linear.Identity"})],
    [MEAN, ("Dense", {**DENSE, "activation_function": "torch.nn.GELU", "use_residual": True})],
    [
        MEAN,
        ("Normalize", {}),
        ("Dense", {**DENSE, "out_features": 32, "use_residual": True, "bias": False}),
    ],
]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    with module.no_grad():
        yield module


@pytest.fixture
def transformers(torch):
    return pytest.importorskip("transformers")


def error(got, wanted):
    """Of the worst row, against its length."""
    return (np.linalg.norm(got - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1)).max()


@pytest.fixture
def logit_error(torch, transformers, tmp_path):
    def compare(drawn, **form):
        folder = drawn.write(tmp_path / "model", **form)
        ids = np.random.default_rng(0).integers(0, drawn.config["vocab_size"], 300)
        peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        wanted = peer(torch.tensor(ids)[None]).logits[0].numpy()
        got = text.load(folder).logits(ids)
        return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)

    return compare


@pytest.fixture
def embedding_error(torch, tmp_path):
    def compare(drawn):
        folder = drawn.write(tmp_path / "model")
        peer = pytest.importorskip("sentence_transformers").SentenceTransformer(str(folder))
        return error(text.load(folder).embed(TEXTS), peer.encode(TEXTS))

    return compare


@pytest.mark.parametrize(("family", "settings"), DECODERS, ids=str)
def test_a_decoder_gives_the_logits_of_transformers(family, settings, logit_error):
    assert logit_error(checkpoints.draw(family, Dice(str(settings)), **settings)) < 0.04


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_so_does_one_in_shards_of_16_bits(dtype, logit_error):
    assert logit_error(checkpoints.draw("qwen2", Dice()), dtype=dtype, shards=3) < 0.04


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_a_checkpoint_is_the_same_once_transformers_has_saved_it(family, transformers, tmp_path):
    """That writes out every default, in its newest spelling."""
    folder = checkpoints.draw(family, Dice(family)).write(tmp_path / "model")
    digest = text.load(folder).digest
    is_decoder = family in checkpoints.DECODERS
    kind = transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModel
    kind.from_pretrained(folder).save_pretrained(tmp_path / "again")
    shutil.copytree(tmp_path / "again", folder, dirs_exist_ok=True)
    assert text.load(folder).digest == digest


def test_a_tied_head_that_differs_is_untied(logit_error):
    drawn = checkpoints.draw("llama", Dice(), tie_word_embeddings=False)
    drawn.config["tie_word_embeddings"] = True
    assert logit_error(drawn) < 0.04


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_large_gains_and_a_long_common_row_cost_no_precision(family, logit_error):
    """Both are in trained models. Here they change only what is added to every logit."""
    drawn = checkpoints.draw(family, Dice(), tie_word_embeddings=False)
    tensors, gains = drawn.tensors, np.ones(drawn.sizes[0], np.float32)
    gains[[3, 17]] = 200
    tensors["lm_head.weight"] += drawn.bell(gains.shape, 0.3)
    for name in tensors:
        if "norm." in name or ".ln_" in name:
            tensors[name] = tensors[name] * gains
        elif name.endswith(("c_attn.weight", "c_fc.weight")):
            tensors[name] = tensors[name] / gains[:, None]
        elif name.split(".")[-2] in (
            "q_proj",
            "k_proj",
            "v_proj",
            "gate_proj",
            "up_proj",
            "lm_head",
        ):
            tensors[name] = tensors[name] / gains
    assert logit_error(drawn) < 0.04


@pytest.mark.parametrize(("family", "settings"), ENCODERS, ids=str)
def test_an_encoder_gives_the_embeddings_of_sentence_transformers(
    family, settings, embedding_error
):
    drawn = checkpoints.draw(family, Dice(str(settings)), **settings)
    drawn.files["tokenizer_config.json"]["model_max_length"] = 300
    assert embedding_error(drawn) < 0.03


@pytest.mark.parametrize("modules", PIPELINES, ids=str)
def test_so_does_each_of_its_modules(modules, embedding_error):
    drawn = checkpoints.draw("bert", Dice(), hidden_size=32, num_attention_heads=2)
    for kind, config in modules:
        drawn.add_module(kind, **config)
    assert embedding_error(drawn) < 0.03


def test_truncate_dim_cuts_after_normalising(embedding_error):
    drawn = checkpoints.draw("bert", Dice())
    drawn.add_module(MEAN[0], **MEAN[1])
    drawn.add_module("Normalize")
    drawn.files["config_sentence_transformers.json"] = {"truncate_dim": 12}
    assert embedding_error(drawn) < 0.03


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_that_of_its_name(name, torch, transformers):
    """Closely enough to tell the GELUs apart, which the error of a whole model would hide."""
    g, x = Graph(), np.arange(-20 << 20, 20 << 20, 9973, dtype=np.int32)
    rows = fixed.rows(g.input("x", x.shape, "int32", (-20 << 20, 20 << 20)), -20, 20)
    g.output("y", activations.activate(g, rows, ACTIVATIONS[name]).tensor)
    wanted = transformers.activations.ACT2FN[name](torch.tensor(x / 2**20)).numpy()
    gate_error = np.abs(g.build().run(x)[0] / 2**20 - wanted) / np.maximum(np.abs(x / 2**20), 1)
    is_fine = name.startswith("gelu")
    assert gate_error[np.abs(x) > 2 << 20].max() < (8e-5 if is_fine else 3e-4)
    assert gate_error.max() < 6e-4


@pytest.mark.parametrize("settings", ROPES, ids=str)
def test_rotary_frequencies_are_those_of_transformers(settings, transformers, tmp_path):
    ours = rope.read(Config(tmp_path, settings), 128, 2048)
    config = transformers.LlamaConfig(**copy.deepcopy(settings))
    theirs = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(config)
    assert ours.frequencies == pytest.approx(theirs.inv_freq.numpy(), rel=1e-5)
    assert ours.gain == pytest.approx(theirs.attention_scaling)


def test_mpnets_buckets_are_those_of_transformers(torch, transformers):
    encoder = transformers.models.mpnet.modeling_mpnet.MPNetEncoder
    wanted = encoder.relative_position_bucket(torch.arange(-600, 600)).tolist()
    assert [bert._bucket(ahead) for ahead in range(-600, 600)] == wanted
