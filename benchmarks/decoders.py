"""Decodes 512 x 512 on one thread, beside the same network in float32 PyTorch.

The 8-bit decoder is the photo network, quantised again for acc32. Exit status 1 is a missed target.
"""

import argparse
import json
import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks._timing import hardware, interleaved
from tessera.codecs import Decoder, pictures, quantize, sets

TARGETS = {"8-bit acc32": 1.0, "photo acc64": 2.0}  # the most time, as a multiple of PyTorch's


def float_network(layers: list[dict[str, Any]]) -> Any:
    modules = []
    for layer in layers:
        kind = nn.Conv2d if layer["type"] == "conv" else nn.ConvTranspose2d
        module = kind(*(layer[name] for name in ("in_ch", "out_ch", "kernel", "stride", "padding")))
        unit = 2.0 ** -layer["shift"]
        module.weight.data = torch.tensor(layer["weights"]).reshape(module.weight.shape) * unit
        module.bias.data = torch.tensor(layer["bias"]) * unit
        modules += [module, nn.ReLU(inplace=True)] if layer["relu"] else [module]
    return nn.Sequential(*modules).requires_grad_(False)


def float_decode(network: Any, latent: Any, layout: Any) -> Any:
    x = latent[None].to(torch.float32, memory_format=layout)
    return network(x)[0].clamp_(0, 255).to(torch.uint8, memory_format=torch.contiguous_format)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", default="auto")
    kernels = parser.parse_args().kernels
    torch.set_num_threads(1)
    photo = json.loads((sets.FOLDER / "photo.json").read_bytes())
    layers = photo["layers"]
    payload = (sets.FOLDER / "astronaut.bin").read_bytes()
    original = pictures.read((sets.FOLDER / "astronaut.png").read_bytes())
    latent = torch.from_numpy(Decoder(photo).latent(payload).copy())
    geometry = [{name: it[name] for name in ("type", "stride", "padding", "relu")} for it in layers]
    narrow = quantize(float_network(layers).state_dict(), latent, geometry, output_range=(0, 255))
    sides: dict[str, Any] = {}
    for name, source in zip(TARGETS, (narrow.parameter_set, photo), strict=True):
        decoder = Decoder(source, threads=1, kernels=kernels)
        assert decoder.model(latent.shape[-1]).certificate.profile == name.split()[1]
        sides[name] = partial(decoder.decode, payload)
    for layout in (torch.contiguous_format, torch.channels_last):
        network = float_network(layers).to(memory_format=layout)
        sides[str(layout)] = partial(float_decode, network, latent, layout)
    seconds = interleaved(sides, rounds=9, slice_seconds=0.05)
    peer = min(time for name, time in seconds.items() if name not in TARGETS)
    print(f"{hardware()}; one thread; kernels {kernels}; PyTorch {torch.__version__}")
    for name, time in seconds.items():
        quality = pictures.psnr(np.asarray(sides[name]()), original)
        target = f"  (target {TARGETS[name]:.0f}x)" if name in TARGETS else ""
        print(f"{name:24}{quality:6.2f} dB{time * 1e3:8.2f} ms{time / peer:6.2f}x{target}")
    return int(any(seconds[name] > most * peer for name, most in TARGETS.items()))


if __name__ == "__main__":
    sys.exit(main())
