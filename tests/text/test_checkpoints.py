"""Reading a checkpoint: its spellings, its damage, its settings and its digest."""

import json
import pickle
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import tessera
from conformance import Dice
from conformance.text_models import checkpoints
from tessera import text
from tessera.text._convert import convert

# Of the random checkpoints. They change only with the conversion, and never with the host.
DIGESTS = {
    "llama": "cad03ac79c1dc229",
    "qwen2": "e0cc614bb8821cfc",
    "qwen3": "a6027c49440db5c8",
    "gpt2": "f57fe9682b5c89e2",
    "bert": "e8ca3ccaa83387b7",
    "roberta": "f4499ef76fb454c7",
    "xlm-roberta": "62a705bac65b5eb7",
    "distilbert": "aaaa4ac2df29ddf0",
    "mpnet": "aef85edc24b47e7a",
}
MALFORMED, UNSUPPORTED = "checkpoint_malformed", "unsupported_setting"
GATE = "model.layers.1.mlp.gate_proj.weight"


def draw(family="llama", **settings):
    return checkpoints.draw(family, Dice(family), **settings)


@pytest.fixture
def sealed(tmp_path_factory):
    def seal(drawn, context=None, **form):
        folder = tmp_path_factory.mktemp("sealed")
        convert(drawn.write(folder, **form), folder / "model.tsr", context=context)
        return text.load(folder / "model.tsr", threads=1)

    return seal


@pytest.fixture
def refused(tmp_path):
    """The message for what is in tmp_path, after a checkpoint is written there if one is given."""

    def message(code, drawn=None, **options):
        if drawn:
            drawn.write(tmp_path)
        with pytest.raises(tessera.Refusal) as caught:
            convert(tmp_path, tmp_path / "model.tsr", **options)
        assert caught.value.code == code, caught.value
        assert not (tmp_path / "model.tsr").exists()
        return caught.value.message.replace(str(tmp_path), "")

    return message


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_a_checkpoint_has_its_pinned_digest(family, sealed):
    assert sealed(draw(family)).digest[:16] == DIGESTS[family]


def test_the_type_and_the_shards_of_the_same_values_do_not_matter(sealed):
    drawn = draw("gpt2")
    drawn.tensors = {name: np.rint(it * 64) / 64 for name, it in drawn.tensors.items()}
    forms = [{}, {"dtype": "float16"}, {"dtype": "bfloat16", "shards": 4}]
    assert len({sealed(drawn, **form).digest for form in forms}) == 1


def test_old_names_a_prefix_and_a_head_do_not_matter(sealed):
    drawn = draw("bert")
    digest = sealed(drawn).digest
    drawn.tensors = {
        f"bert.{name}".replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): it
        for name, it in drawn.tensors.items()
    }
    for name in ("cls.predictions.bias", "bert.pooler.dense.bias", "bert.embeddings.position_ids"):
        drawn.tensors[name] = np.zeros(3)
    assert sealed(drawn).digest == digest


def test_a_tied_matrix_is_stored_once_under_either_name_or_both(sealed):
    drawn = draw(tie_word_embeddings=True)
    lm = sealed(drawn)
    drawn.tensors["lm_head.weight"] = drawn.tensors["model.embed_tokens.weight"]
    assert sealed(drawn).digest == lm.digest
    del drawn.tensors["model.embed_tokens.weight"]
    assert sealed(drawn).digest == lm.digest
    (embed,) = (node for node in lm.model.nodes if node.op == "embed")
    assert embed.operands[1] in [it.operands[1] for it in lm.model.nodes if it.op == "linear"]


def test_both_spellings_of_rotary_settings_agree(sealed):
    old = draw(rope_theta=500, rope_scaling={"type": "linear", "factor": 2})
    new = draw(rope_parameters={"rope_type": "linear", "factor": 2.0, "rope_theta": 500.0})
    assert sealed(old).digest == sealed(new).digest != sealed(draw(rope_theta=500)).digest


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        ("llama", "model_type", "mamba"),
        ("llama", "auto_map", {"AutoModel": "modeling.Model"}),
        ("llama", "quantization_config", {"quant_method": "gptq"}),
        ("llama", "hidden_act", "relu2"),
        ("llama", "rope_scaling", {"type": "dynamic", "factor": 2}),
        ("llama", "rope_parameters", {"rope_type": "longrope"}),
        ("llama", "rope_parameters", {"partial_rotary_factor": 0.5}),
        ("llama", "rope_scaling", {"type": "yarn", "factor": 2, "mscale": 0.7}),
        ("llama", "rope_scaling", {"factor": 2}),
        ("llama", "partial_rotary_factor", 0.5),
        ("llama", "rope_interleaved", True),
        ("llama", "sliding_window", 16),
        ("llama", "is_causal", False),
        ("llama", "architectures", ["LlamaForSequenceClassification"]),
        ("qwen2", "layer_types", ["full_attention", "linear_attention"]),
        ("qwen3", "mlp_bias", True),
        ("gpt2", "add_cross_attention", True),
        ("gpt2", "activation_function", "gelu_10"),
        ("bert", "position_embedding_type", "relative_key"),
        ("bert", "is_decoder", True),
        ("bert", "pruned_heads", {"0": [1]}),
        ("roberta", "is_causal", True),
        ("mpnet", "relative_attention_num_buckets", 64),
    ],
)
def test_a_setting_that_is_not_implemented_is_named(family, name, value, refused):
    drawn = draw(family)
    drawn.config[name] = value
    assert f"config.json: {name}" in refused(UNSUPPORTED, drawn)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("model_type", None, "model_type is missing"),
        ("hidden_size", "wide", "hidden_size is"),
        ("num_attention_heads", 0, "num_attention_heads is 0"),
        ("num_key_value_heads", 5, "does not divide"),
        ("head_dim", 7, "rotary positions turn pairs"),
        ("rms_norm_eps", float("nan"), "rms_norm_eps is NaN"),
        ("rope_theta", 1, "must be above 1"),
        ("rope_scaling", {"type": "linear"}, "rope_scaling.factor is missing"),
        ("vocab_size", 2**30, "embed_tokens.weight has the shape"),
        ("num_hidden_layers", 2**30, "layers.2.input_layernorm.weight is missing"),
        ("attention_bias", True, "layers.0.self_attn.q_proj.bias is missing"),
    ],
)
def test_a_setting_that_cannot_be_right_is_named(name, value, cause, refused):
    drawn = draw()
    drawn.config[name] = value
    assert cause in refused(MALFORMED, drawn)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_weight_that_is_not_finite_is_named(dtype, value, refused, tmp_path):
    drawn = draw()
    drawn.tensors[GATE][-1, -1] = value
    drawn.write(tmp_path, dtype)
    assert f"{GATE} holds NaN or infinity" in refused(MALFORMED)


def test_a_tensor_of_the_wrong_shape_or_type_or_with_no_place_is_named(refused, tmp_path):
    drawn = draw()
    gate, file = drawn.tensors[GATE], tmp_path / "model.safetensors"
    drawn.write(tmp_path)
    for change, code, cause in [
        ({GATE: gate[1:]}, MALFORMED, f"{GATE} has the shape"),
        ({GATE: gate.astype(np.int8)}, UNSUPPORTED, f"{GATE} is I8"),
        ({f"{GATE}_scale": gate}, UNSUPPORTED, f"{GATE}_scale has no place"),
        ({GATE.removeprefix("model."): gate}, MALFORMED, "twice"),
    ]:
        save_file(drawn.tensors | change, file)
        assert cause in refused(code)


def test_an_untied_model_needs_its_head(refused):
    drawn = draw(tie_word_embeddings=True)
    drawn.config["tie_word_embeddings"] = False
    assert "lm_head.weight is missing" in refused(MALFORMED, drawn)


@pytest.mark.parametrize("kept", [0, 7, 100, -1])
def test_a_file_that_is_cut_short_is_named(kept, refused, tmp_path):
    file = draw().write(tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:kept])
    assert "model.safetensors: it is damaged or cut short" in refused(MALFORMED)


@pytest.mark.parametrize("name", ["config.json", "model-00002-of-00002.safetensors"])
def test_a_missing_file_is_named(name, refused, tmp_path):
    (draw().write(tmp_path, shards=2) / name).unlink()
    assert f"{name}: the file is missing" in refused(MALFORMED)


@pytest.mark.parametrize(
    ("place", "code", "cause"),
    [
        ("../model.safetensors", MALFORMED, "not a path within the checkpoint"),
        ("pytorch_model.bin", UNSUPPORTED, "pickled weights are never opened"),
        ("model-00001-of-00002.safetensors", MALFORMED, "it lacks extra"),
    ],
)
def test_an_index_names_safetensors_in_the_folder(place, code, cause, refused, tmp_path):
    file = draw().write(tmp_path, shards=2) / "model.safetensors.index.json"
    file.write_text(
        json.dumps({"weight_map": json.loads(file.read_text())["weight_map"] | {"extra": place}})
    )
    assert cause in refused(code)


def test_pickled_weights_are_not_opened(refused, tmp_path):
    class Marks:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    (draw().write(tmp_path) / "model.safetensors").unlink()
    assert "neither model.safetensors nor" in refused(MALFORMED)
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(Marks()))
    assert "pytorch_model.bin: pickled weights are never opened" in refused(UNSUPPORTED)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("family", "modules", "cause"),
    [
        ("bert", [("Normalize", {})], "it lists Transformer, Normalize"),
        ("bert", [("Pooling", {}), ("LSTM", {})], "LSTM"),
        ("bert", [("Pooling", {"pooling_mode": "median"})], "pooling_mode"),
        ("bert", [("Pooling", {"pooling_mode_attention": True})], "pooling_mode_attention"),
        ("bert", [("Pooling", {}), ("Normalize", {"module_input_name": "x"})], "module_input_name"),
        ("qwen3", [("Pooling", {})], "embeddings from a qwen3"),
    ],
)
def test_a_module_that_is_not_implemented_is_named(family, modules, cause, refused):
    drawn = draw(family)
    for kind, config in modules:
        drawn.add_module(kind, **config)
    assert cause in refused(UNSUPPORTED, drawn)


def test_a_module_of_the_checkpoints_own_is_not_taken_for_the_librarys(refused):
    drawn = draw("bert")
    drawn.add_module("Pooling")
    drawn.files["modules.json"][1]["type"] = "custom.Pooling"
    assert "custom.Pooling is code that is never run" in refused(UNSUPPORTED, drawn)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_context_is_the_checkpoints_unless_it_is_given(family, sealed, refused):
    drawn = draw(family)
    if family == "gpt2":
        drawn.tensors["transformer.wpe.weight"][-1] *= 1000
    whole, short = sealed(drawn), sealed(drawn, context=9)
    assert (whole.context, short.context) == (320, 9)
    assert whole.logits(range(9)).tobytes() == short.logits(range(9)).tobytes()
    assert "past the checkpoint's 320 positions" in refused("limit_exceeded", drawn, context=321)


def test_the_context_is_cut_to_what_the_workspace_holds(sealed, refused):
    sizes = {"head_dim": 512, "num_attention_heads": 8, "num_key_value_heads": 8, "hidden_size": 8}
    drawn = draw(max_position_embeddings=2**30, num_hidden_layers=24, **sizes)
    assert sealed(drawn).context == 4096
    assert "4,096 tokens that the workspace holds" in refused("limit_exceeded", drawn, context=4097)


@pytest.mark.parametrize("family", ["qwen3", "gpt2", "mpnet"])
@pytest.mark.parametrize("factor", [0, 1e-30, 1e-4, 30, 1e30])
@pytest.mark.filterwarnings("error")
def test_weights_of_any_size_are_converted_or_refused(family, factor, sealed):
    drawn = draw(family)
    drawn.tensors = {name: it * np.float32(factor) for name, it in drawn.tensors.items()}
    if factor < 1e30:
        assert sealed(drawn).vocabulary == drawn.config["vocab_size"]
    else:
        with pytest.raises(tessera.Refusal, match="limit_exceeded"):
            sealed(drawn)


@pytest.mark.parametrize(("family", "part"), [("qwen2", "proj"), ("qwen3", "norm")])
def test_large_channels_of_the_keys_and_queries_cost_no_precision(family, part, sealed):
    """Each is as small on the other side, so the scores are the same."""
    drawn = draw(family, head_dim=16)
    wanted, gains = sealed(drawn).logits(range(50)), np.ones(16, np.float32)
    gains[[1, 9]], gains[[4, 12]] = 512, 1 / 512
    for name, it in drawn.tensors.items():
        if f"q_{part}" in name or f"k_{part}" in name:
            drawn.tensors[name] = (
                it.T * np.resize(gains if "q_" in name else 1 / gains, len(it))
            ).T
    assert np.linalg.norm(sealed(drawn).logits(range(50)) - wanted) < 0.04 * np.linalg.norm(wanted)


def test_progress_counts_to_its_total_and_torch_is_not_needed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    steps = []
    convert(draw().write(tmp_path), tmp_path / "it.tsr", progress=lambda *pair: steps.append(pair))
    assert steps == [(done, 5) for done in range(1, 6)]
