import numpy as np
import pytest

import tessera
from tessera.codecs import Decoder, quantize

LAYERS = [
    {"type": "conv", "stride": 2, "padding": 3, "relu": True},
    {"type": "conv_transpose", "stride": 2, "padding": 2, "output_padding": 1},
    {"type": "conv_transpose", "stride": 3, "padding": 1},
]
RNG = np.random.default_rng(5)
PAIRS = [
    (RNG.normal(0, 0.15, (12, 4, 3, 3)), RNG.normal(0, 0.2, 12)),
    (RNG.normal(0, 0.15, (12, 8, 5, 5)), RNG.normal(0, 0.2, 8)),
    (RNG.normal(0, 0.06, (8, 3, 4, 4)), np.full(3, 0.5)),
]
LATENTS = RNG.normal(0, 1, (12, 4, 9, 9))


@pytest.mark.torch
def test_the_reported_error_is_the_error_against_pytorch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(4, 12, 3, 2, 3),
        torch.nn.ReLU(),
        torch.nn.ConvTranspose2d(12, 8, 5, 2, 2, 1, bias=False),
        torch.nn.ConvTranspose2d(8, 3, 4, 3, 1),
    ).double()
    result = quantize(network.state_dict(), torch.tensor(LATENTS), LAYERS, output_range=(-0.3, 0.3))
    want = ((network(torch.tensor(LATENTS)).detach().numpy() + 0.3) * 425).clip(0, 255)
    errors = np.stack([result.decoder.decode(result.payload(x)) for x in LATENTS]) - want
    assert result.max_error == pytest.approx(np.abs(errors).max())
    assert result.psnr == pytest.approx(10 * np.log10(255**2 / np.mean(errors**2)))
    assert result.psnr > 45


@pytest.mark.parametrize(
    ("profile", "bits", "least"),
    [("acc32", None, 44), ("acc32", 16, 52), ("acc64", None, 58), ("acc32", 4, 22)],
)
def test_the_saved_set_is_certified_for_its_profile_at_any_side(tmp_path, profile, bits, least):
    whole = np.rint(LATENTS)
    result = quantize(PAIRS, whole, LAYERS, profile=profile, bits=bits)
    result.save(tmp_path / "set.json")
    for side in (1, 9, 40):
        assert Decoder(tmp_path / "set.json").model(side).certificate.profile == profile
    assert result.psnr > least


def test_eight_bits_means_weights_and_activations_of_one_byte():
    nodes = quantize(PAIRS, LATENTS, LAYERS).decoder.model(4).nodes
    stored = [node for node in nodes if node.op == "rescale" or node.name.endswith("weights")]
    assert [node.dtype.itemsize for node in stored] == [1] * 6


def test_whole_latents_keep_their_values_and_others_saturate():
    whole = np.rint(LATENTS * 3)
    result = quantize(PAIRS, [whole[0], whole[1, :, :5, :5]], LAYERS)
    assert result.payload(whole[2]) == result.decoder.payload(whole[2].astype(int))
    scaled = quantize(PAIRS, LATENTS, LAYERS)
    assert scaled.payload(np.full((4, 1, 1), 1e9)) == b"\1" + b"\x7f" * 4


def test_channels_of_very_different_sizes_lose_nothing():
    gain = 10.0 ** np.linspace(-4, 4, 12)
    first = PAIRS[0][0] * gain[:, None, None, None], PAIRS[0][1] * gain
    second = PAIRS[1][0] / gain[:, None, None, None], PAIRS[1][1]
    assert quantize([first, second, PAIRS[2]], LATENTS, LAYERS).psnr > 42


def test_a_decoder_of_zeros_gives_its_bias():
    pairs = [(0 * weight, 0 * bias) for weight, bias in PAIRS[:2]] + [PAIRS[2]]
    result = quantize(pairs, 0 * LATENTS, LAYERS, output_range=(0, 2.5))
    assert np.unique(result.decoder.decode(result.payload(LATENTS[0]))).tolist() == [51]


def test_a_final_relu_holds_at_the_level_of_zero():
    layers = [{"type": "conv", "relu": True}]
    result = quantize([np.ones((3, 4, 1, 1))], LATENTS, layers, output_range=(-1, 4))
    assert result.decoder.decode(result.payload(LATENTS[0])).min() == 51


def test_names_pick_layers_out_of_a_larger_state_dict():
    state = {"encoder.weight": np.ones(3), "norm.running_mean": np.ones(3)}
    for index in (2, 0, 1):
        state[f"g_s.{index}.weight"], state[f"g_s.{index}.bias"] = PAIRS[index]
    named = [layer | {"name": f"g_s.{index}"} for index, layer in enumerate(LAYERS)]
    want = quantize(PAIRS, LATENTS, LAYERS).parameter_set
    assert quantize(state, LATENTS, named).parameter_set == want
    with pytest.raises(tessera.Refusal, match=r"norm\.running_mean"):
        quantize(state, LATENTS, LAYERS)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"profile": "acc16"}, "profile is"),
        ({"bits": 17}, "bits is"),
        ({"output_range": (1, 0)}, "output_range is"),
        ({"latents": []}, "no calibration latent"),
        ({"latents": LATENTS[:, :3]}, "takes 4 channels, and gets 3"),
        ({"latents": LATENTS[..., :3]}, "latents are"),
        ({"latents": LATENTS * np.nan}, "NaN"),
        ({"weights": PAIRS[:2]}, "2 weights for 3 layers"),
        ({"weights": PAIRS[:2], "layers": LAYERS[:2]}, r"not \[3, H, W\]"),
        ({"weights": [(PAIRS[0][0][..., :2], None), *PAIRS[1:]]}, "square"),
        ({"layers": [{"type": "conv"}] * 3}, r"the bias of layers\[1\]"),
        ({"layers": [{"type": "conv", "dilation": 2}] * 3}, "dilation"),
        ({"layers": [{}] * 3}, 'no "type"'),
    ],
)
def test_a_bad_argument_is_refused_by_name(change, words):
    with pytest.raises(tessera.Refusal, match=words):
        quantize(**{"weights": PAIRS, "latents": LATENTS, "layers": LAYERS} | change)
