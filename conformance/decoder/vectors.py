"""Golden vectors for int_synth/1: the shipped sets, their graphs, and each rule at its edges."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Case, Dice, Tape, Vector, same
from conformance.decoder import answers, oracle
from conformance.decoder.answers import SHIPPED, layer, payload_of, shipped_text, text_of

PAGES = ("docs/decoders.md",)

_GRAPH_SIDE = 8
_WIDEST = 2**32 - 1


def _graph(name: str) -> dict[str, Any]:
    model = tessera.codecs.Decoder(shipped_text(name)).model(_GRAPH_SIDE)
    nodes = [
        f"{it.name}: {it.op}{list(it.operands)} {list(it.attributes)}"
        f" {it.dtype}{list(it.shape)} in {list(it.partial_range)}"
        for it in model.nodes
    ]
    return {"profile": model.certificate.profile, "digest": model.digest, "nodes": nodes}


def _shipped() -> Iterator[Vector]:
    for name, verdict in SHIPPED.items():
        # No oracle lowers: this pins the graph, so that it cannot change unseen.
        graph = _graph(name) | {"profile": verdict}
        yield Vector(f"{name}/graph", ["SYNTH-12", "SYNTH-13"], {"shipped": name, "graph": graph})
        text, dice = shipped_text(name), Dice(name)
        channels = oracle.layers_of(text)[0]["in_ch"]
        latents = {
            "least": np.full((channels, 1, 1), -128),
            "greatest": np.full((channels, 2, 2), 127),
            "quiet": dice.array((channels, 3, 3), "int8", -20, 20),
            "loud": dice.array((channels, 5, 5), "int8"),
        }
        for label, latent in latents.items():
            case: Case = {"shipped": name, "payload": payload_of(latent)}
            case["image"] = oracle.decode(text, payload_of(latent))
            yield Vector(f"{name}/{label}", ["SYNTH-1", "SYNTH-4", "SYNTH-9"], case)


def _edges() -> Iterator[tuple[str, list[int], bytes, bytes]]:
    ramp, one = payload_of([[[-128, -7, -1], [0, 1, 2], [7, 100, 127]]]), payload_of([[[9]]])
    grey, up = layer(bias=[128] * 3, weights=[1, -1, 0]), "conv_transpose"
    inner: dict[str, Any] = {"out_ch": 1, "weights": [1]}
    yield "defaults", [1, 2, 11], text_of(layer(), note="other keys are free"), ramp
    yield "two_byte_side", [5, 6], text_of(layer(stride=127)), payload_of(np.ones((1, 128, 128)))
    yield "padded_leb128", [5], text_of(layer()), b"\x81" + b"\x80" * 8 + b"\0\x09"
    yield "shift_rounds_down", [10], text_of(layer(**inner, shift=1), grey), ramp
    yield "relu_before_clamp", [10], text_of(layer(**inner, relu=True, clamp=[-9, -3]), grey), ramp
    yield "clamp_before_pixels", [10, 11], text_of(layer(clamp=[300, 400])), ramp
    for shift in (62, 63, 64, _WIDEST):
        huge = (
            layer(out_ch=1, weights=[-(2**31)]),
            layer(out_ch=1, weights=[2**25 - 1], shift=shift),
        )
        yield f"shift_{shift}", [2, 3, 10, 13], text_of(*huge, grey), ramp
    extremes = layer(weights=[2**31 - 1, -(2**31), 1], bias=[-(2**31), 2**31 - 1, 0], shift=31)
    yield "words_at_their_ends", [3, 13], text_of(extremes), ramp
    yield (
        "conv_layout",
        [3, 9],
        text_of(layer(in_ch=2, kernel=2)),
        payload_of(np.eye(2) * [[[1]], [[2]]]),
    )
    yield "transposed_layout", [3, 9], text_of(layer(up, 2, kernel=2)), payload_of([[[1]], [[9]]])
    yield "stride_drops_the_rest", [7, 9], text_of(layer(kernel=2, stride=2, shift=3)), ramp
    yield "padding_past_the_kernel", [7, 9], text_of(layer(padding=6, bias=[1, 2, 3])), ramp
    yield "widest_padding", [7, 8], text_of(layer(padding=2**30 - 1, stride=2**30 - 1)), one
    yield "widest_stride", [2, 8], text_of(layer(stride=_WIDEST), layer(up, 3, stride=_WIDEST)), one
    yield "crop_past_the_kernel", [7, 9], text_of(layer(up, kernel=2, stride=9, padding=8)), ramp
    yield (
        "output_padding_past_the_stride",
        [7, 9],
        text_of(layer(up, output_padding=3, bias=[4, 5, 6])),
        one,
    )
    cropped = layer(up, 1, 1, stride=2**13 - 1, output_padding=1, padding=2**13 - 2)
    yield "uncropped_at_the_cap", [8], text_of(cropped, grey), ramp


def build() -> Iterator[Vector]:
    yield from _shipped()
    for name, rules, text, payload in _edges():
        case = {"set": text.decode(), "payload": payload, "image": oracle.decode(text, payload)}
        yield Vector(name, [f"SYNTH-{rule}" for rule in rules], case)


def _text(case: Case) -> bytes:
    return shipped_text(case["shipped"]) if "shipped" in case else case["set"].encode()


def check(case: Case) -> None:
    if "graph" in case:
        for part, got in _graph(case["shipped"]).items():
            same(part, got, case["graph"][part])
        return
    for profile in (None, "acc64"):
        answers.check_everywhere(_text(case), case["payload"], case["image"], profile)


def record(case: Case, tape: Tape) -> None:
    if "image" in case:
        answers.record(_text(case), case["payload"], case["image"], tape)
