"""Trains the `photo` decoder, quantises it, and encodes a picture that training never saw.

    python -m examples.decoders.train_photo PICTURES -o tessera/codecs/sets

PICTURES is the `data` folder of scikit-image. The pictures named below are public domain or CC0.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

import tessera
from tessera import _files
from tessera.codecs.pictures import psnr, to_png

TRAINING = (
    *("chelsea.png", "coffee.png", "rocket.jpg", "hubble_deep_field.jpg", "retina.jpg"),
    *("camera.png", "brick.png", "gravel.png"),
)
CHANCES = (0.17, 0.28, 0.15, 0.05, 0.03, 0.2, 0.06, 0.06)
HELD_OUT = "astronaut.png"
# From the pixels up to the latent, each at half the size of the last: its channels, and how many
# principal components of the picture it carries at the start.
LEVELS = ((16, 6), (32, 12), (48, 16))
LATENT_CHANNELS = 16
BATCH, CROP = 8, 64


def read(path: Path, shrink: float = 1) -> Any:
    """[3, H, W] in [-0.5, 0.5]."""
    picture = Image.open(path).convert("RGB")
    size = round(picture.width / shrink), round(picture.height / shrink)
    pixels = np.array(picture.resize(size, Image.Resampling.LANCZOS))
    return torch.from_numpy(pixels).permute(2, 0, 1) / 255 - 0.5


def crops(pictures: list[list[Any]], count: int, rng: np.random.Generator) -> Any:
    """Crops that are turned, mirrored and recoloured, so that eight pictures go a long way."""
    batch = []
    for index in rng.choice(len(pictures), count, p=CHANCES):
        picture = pictures[index][rng.integers(len(pictures[index]))]
        top, left = (rng.integers(side - CROP + 1) for side in picture.shape[1:])
        crop = picture[:, top : top + CROP, left : left + CROP].rot90(rng.integers(4), (1, 2))
        crop = crop.flip(2) if rng.random() < 0.5 else crop
        crop = crop[rng.permutation(3)] if rng.random() < 0.4 else crop
        gain = rng.uniform(0.8, 1.4) * rng.choice((1, 1, -1)) * rng.uniform(0.85, 1.15, (3, 1, 1))
        batch.append((crop * torch.from_numpy(gain).float()).clamp(-0.5, 0.5))
    return torch.stack(batch).contiguous(memory_format=torch.channels_last)


def networks() -> tuple[Any, Any]:
    encoder = nn.Conv2d(3, LATENT_CHANNELS, 16, stride=8, padding=4, bias=False)
    widths = [width for width, _ in reversed(LEVELS)]
    layers = [nn.Conv2d(LATENT_CHANNELS, widths[0], 3, padding=1)]
    for wide, narrow in zip(widths, [*widths[1:], 3], strict=True):
        layers += [nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, stride=2, padding=1)]
    return encoder, nn.Sequential(*layers)


def start_as_transform(encoder: Any, decoder: Any, sample: Any) -> None:
    """Sets both networks to a cascade of principal components of 2 x 2 blocks.

    A component crosses a ReLU as two channels, since x = relu(x) - relu(-x).
    """
    for parameter in decoder.parameters():
        parameter.mul_(0.1)
    whole = torch.eye(3).reshape(3, 3, 1, 1)
    for layer, (_, kept) in zip(decoder[:0:-2], LEVELS, strict=True):
        blocks = functional.pixel_unshuffle(sample, 2).transpose(0, 1).flatten(1)
        energy, basis = torch.linalg.eigh(blocks @ blocks.T / blocks.shape[1])
        basis = basis.T.flip(0)[:kept].reshape(kept, -1, 2, 2)
        spread = (energy.flip(0)[:kept] ** 0.25).reshape(kept, 1, 1, 1)
        sample = functional.conv2d(sample, basis / spread, stride=2)
        whole = functional.conv_transpose2d(basis / spread, whole, stride=whole.shape[-1])
        block = torch.cat([basis * spread, -basis * spread])
        block = block if layer is decoder[-1] else torch.cat([block, -block], 1)
        layer.weight[: 2 * kept, : block.shape[1], 1:3, 1:3] += block
    identity = torch.eye(LATENT_CHANNELS)
    decoder[0].weight[: 2 * LATENT_CHANNELS, :, 1, 1] += torch.cat([identity, -identity])
    encoder.weight.copy_(functional.pad(whole, (4, 4, 4, 4)))


def fit(parameters: list[Any], loss: Any, steps: int, rate: float) -> None:
    optimiser = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1 - step / steps)
        optimiser.zero_grad()
        error = loss()
        error.backward()
        optimiser.step()
        if step % 500 == 0:
            print(f"step {step}: loss {error.item():.5f}", flush=True)


def train(encoder: Any, decoder: Any, pictures: list[list[Any]], steps: int) -> None:
    rng = np.random.default_rng(0)
    with torch.no_grad():
        start_as_transform(encoder, decoder, crops(pictures, 256, rng))
    both = nn.Sequential(encoder, decoder).to(memory_format=torch.channels_last)

    def loss() -> Any:
        batch = crops(pictures, BATCH, rng)
        return functional.mse_loss(both(batch), batch).sqrt()

    fit(list(both.parameters()), loss, steps, 1.2e-3)


def geometry(decoder: Any) -> list[dict[str, Any]]:
    return [
        {
            "type": "conv_transpose" if layer.transposed else "conv",
            "stride": layer.stride,
            "padding": layer.padding,
            "relu": layer is not decoder[-1],
        }
        for layer in decoder[::2]
    ]


def encode(encoder: Any, decoder: Any, picture: Any, limit: Any) -> Any:
    """The encoder's latent, improved by descent on the picture's error. No weight changes."""
    latent = encoder(picture[None]).detach().requires_grad_()

    def loss() -> Any:
        return functional.mse_loss(decoder(latent.clamp(-limit, limit))[0], picture).sqrt()

    fit([latent], loss, 150, 0.1)
    return latent[0].detach()


def export(encoder: Any, decoder: Any, folder: Path, output: Path) -> None:
    encoder.requires_grad_(False)
    decoder.requires_grad_(False)
    pictures = [[read(folder / name, 2)] for name in TRAINING]
    latents = encoder(crops(pictures, 512, np.random.default_rng(1)))
    result = tessera.codecs.quantize(
        decoder.state_dict(), latents, geometry(decoder), profile="acc64", output_range=(-0.5, 0.5)
    )
    picture = read(folder / HELD_OUT)
    limit = torch.from_numpy(127 * result.latent_scale).float().reshape(-1, 1, 1)
    payload = result.payload(encode(encoder, decoder, picture, limit))
    original = ((picture + 0.5) * 255).round().byte().numpy()
    with _files.together():
        result.save(output / "photo.json")
        _files.write_bytes(output / "astronaut.bin", payload)
        _files.write_bytes(output / "astronaut.png", to_png(original))
    print(result)
    for name, data in (("encoder", result.payload(encoder(picture))), ("refined", payload)):
        print(f"{name}: {psnr(result.decoder.decode(data), original):.2f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--checkpoint", type=Path, help="float weights: read if there, else saved")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    encoder, decoder = networks()
    both = nn.Sequential(encoder, decoder)
    if given.checkpoint and given.checkpoint.exists():
        both.load_state_dict(torch.load(given.checkpoint))
    else:
        pictures = [[read(given.pictures / name, s) for s in (1, 1.5, 2)] for name in TRAINING]
        train(encoder, decoder, pictures, given.steps)
        if given.checkpoint:
            with _files.replacing(given.checkpoint) as file:
                torch.save(both.state_dict(), file)
    given.output.mkdir(parents=True, exist_ok=True)
    export(encoder, decoder, given.pictures, given.output)


if __name__ == "__main__":
    main()
