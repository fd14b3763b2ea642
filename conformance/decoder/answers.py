"""What the decoder's vectors, fixtures and lane share."""

import json
from typing import Any

import numpy as np

import tessera
from conformance._case import Array, same
from conformance._tape import Tape
from conformance.decoder import oracle

# The verdict on each shipped set.
SHIPPED = {"bilinear": "acc32", "noise": "acc32", "ycbcr": "acc32", "photo": "acc64"}


def shipped_text(name: str) -> bytes:
    return tessera.codecs.sets.FOLDER.joinpath(f"{name}.json").read_bytes()


def text_of(*layers: Any, **fields: Any) -> bytes:
    return json.dumps({**fields, "layers": layers}).encode()


def layer(kind: str = "conv", in_ch: int = 1, out_ch: int = 3, kernel: int = 1, **rest: Any) -> Any:
    """A layer whose weights count up from 1, unless `rest` says otherwise."""
    shape = {"type": kind, "in_ch": in_ch, "out_ch": out_ch, "kernel": kernel}
    weights = list(range(1, in_ch * out_ch * kernel**2 + 1))
    return shape | {"weights": weights, "bias": [0] * out_ch} | rest


def payload_of(latent: Any) -> bytes:
    array = np.asarray(latent, np.int8)
    return oracle.leb128(array.shape[-1]) + array.tobytes()


def check_everywhere(text: bytes, payload: bytes, image: Array, profile: str | None) -> set[str]:
    """Holds every kernel set to `image`, and gives the kernels that ran."""
    ran = set()
    for index, kernels in enumerate(tessera.kernel_sets()):
        decoder = tessera.codecs.Decoder(
            text, profile=profile, kernels=kernels, threads=1 + index % 3
        )
        same(f"{kernels} image", decoder.decode(payload), image)
        side = oracle.latent_of(payload, decoder.latent_channels).shape[-1]
        ran |= {node.kernel for node in decoder.model(side).explain() if "conv" in node.op}
    return ran


def record(text: bytes, payload: bytes, image: Array, tape: Tape) -> None:
    decoder = tessera.codecs.Decoder(text)
    latent = oracle.latent_of(payload, decoder.latent_channels).astype(np.int16)
    tape.load(decoder.model(latent.shape[-1]).to_bytes())
    tape.run([latent], [image])
