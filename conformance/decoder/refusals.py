"""What int_synth/1 refuses. The direct decode must refuse each too, for the same cause."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tessera
from conformance import Fixture, Mismatch, Tape, same
from conformance.decoder import oracle
from conformance.decoder.answers import layer, text_of
from conformance.decoder.oracle import leb128

SOURCES = ("tessera/codecs/_synth.py", "tessera/codecs/_decoder.py")

_SET, _PAYLOAD = text_of(layer()), b"\2\1\2\3\4"
_UP = "conv_transpose"


def _with(**fields: Any) -> bytes:
    return text_of(layer() | fields)


# Each row has the words that both decodes must say.
PAYLOADS = {
    "payload_empty": (b"", "ends before its side"),
    "side_unfinished": (b"\x80\x80", "ends before its side"),
    "payload_short": (_PAYLOAD[:-1], "too short"),
    "payload_long": (_PAYLOAD + b"\0", "too long"),
    "side_0": (b"\0", "the side is 0"),
    "side_2^64": (leb128(2**64), "the side is 2^64 or more"),
    "side_2^255": (leb128(2**255), "more than 10 bytes"),
    "latent_past_the_word": (leb128(2**32), "2^64 elements or more"),
    "latent_within_the_word": (leb128(2**32 - 1), "too short"),
}
SETS = {
    "not_json": (b"{layers: []}", "not JSON"),
    "not_text": (b"\x89PNG\0\0\x81", "not JSON"),
    "nested_without_end": (b"[" * 100_000, "not JSON"),
    "nan": (_with(shift=float("nan")), "NaN"),
    "repeated_key": (b'{"layers": [], "layers": []}', "twice"),
    "not_an_object": (b"[]", 'with "layers"'),
    "no_layers": (b"{}", 'with "layers"'),
    "other_lowering": (text_of(layer(), lowering="other/1"), 'not "int_synth/1"'),
    "layers_not_a_list": (b'{"layers": {}}', "not a list"),
    "layers_empty": (text_of(), "layers is empty"),
    "layer_not_an_object": (text_of(7), "not an object"),
    "layer_without_a_field": (text_of({"type": "conv"}), 'no "in_ch"'),
    "layer_with_a_stray_field": (_with(pading=1), "unknown field"),
    "layer_of_another_type": (_with(type="gdn"), "not conv or conv_transpose"),
    "field_negative": (_with(padding=-1), "negative"),
    "field_fractional": (_with(stride=1.5), "not an integer"),
    "field_boolean": (_with(shift=True), "not an integer"),
    "field_2^32": (_with(shift=2**32), "below 2^32"),
    "relu_not_boolean": (_with(relu=1), "not true or false"),
    **{
        f"{it}_0": (_with(**{it: 0}), "at least 1")
        for it in ("in_ch", "out_ch", "kernel", "stride")
    },
    "output_padding_in_a_conv": (_with(output_padding=1), "output_padding must be 0"),
    "clamp_reversed": (_with(clamp=[1, 0]), "above its high end"),
    "clamp_of_one": (_with(clamp=[1]), "clamp has 1 values"),
    "weights_not_a_list": (_with(weights="1 2 3"), "not a list"),
    "weights_nested": (_with(weights=[[1], [2], [3]]), "not an integer"),
    "weights_one_short": (_with(weights=[1] * 2), "weights has 2 values"),
    "weights_one_over": (_with(weights=[1] * 4), "weights has 4 values"),
    "bias_one_short": (_with(bias=[1] * 2), "bias has 2 values"),
    "bias_one_over": (_with(bias=[1] * 4), "bias has 4 values"),
    "weight_past_32_bits": (_with(weights=[0, 0, 2**31]), "past 32 bits"),
    "bias_past_32_bits": (_with(bias=[0, -(2**31) - 1, 0]), "past 32 bits"),
    "first_in_ch_is_not_c": (text_of(layer(), latent_channels=2), "latent_channels"),
    "layers_do_not_chain": (text_of(layer(), layer(in_ch=2)), "out_ch"),
    "output_of_4_channels": (text_of(layer(out_ch=4)), "not [3, H, W]"),
    "kernel_leaves_no_output": (text_of(layer(kernel=3)), "a side of 0"),
    "crop_leaves_no_output": (text_of(layer(_UP, padding=1)), "a side of 0"),
}
LIMITS = {
    "conv_past_the_cap": (_with(padding=5000), "uncropped output"),
    "cropped_but_past_the_cap": (
        text_of(layer(_UP, stride=9459, padding=4729)),
        "uncropped output",
    ),
    "padded_side_past_the_word": (_with(padding=2**30 - 1, stride=2**31), "pads a side"),
}


def _both(text: bytes, payload: bytes, words: str) -> None:
    try:
        oracle.decode(text, payload)
    except oracle.DecodeRefused as refused:
        direct = refused
    else:
        raise Mismatch("the direct decode takes it")
    try:
        tessera.codecs.Decoder(text).decode(payload)
    except tessera.Refusal as refusal:
        same("the direct decode's code", direct.code, refusal.code)
        for message in (direct.message, refusal.message):
            if words not in message:
                raise Mismatch(f'"{message}" does not say "{words}"') from None
        raise


def _latent(value: int) -> Any:
    return np.full((1, 1, 1), value, np.int16)


def _run(value: int) -> None:
    tessera.codecs.Decoder(_SET).model(1).run(_latent(value))


def _record_run(value: int, code: str | None, tape: Tape) -> None:
    tape.load(tessera.codecs.Decoder(_SET).model(1).to_bytes())
    image = np.clip(value * np.arange(1, 4), 0, 255).astype(np.uint8).reshape(3, 1, 1)
    tape.run([_latent(value)], [image], code)


def _certify(profile: str, *layers: Any) -> None:
    tessera.codecs.Decoder(text_of(*layers), profile=profile).model(1)


def _calls() -> Iterator[Fixture]:
    make: Any = tessera.codecs.Decoder
    decoder = make(_SET)
    yield Fixture("set_of_another_type", "invalid_argument", partial(make, 7))
    yield Fixture("mapping_not_json", "payload_malformed", partial(make, {"layers": {1}}))
    yield Fixture("unknown_profile", "invalid_argument", partial(make, _SET, profile="acc16"))
    yield Fixture("payload_of_text", "invalid_argument", partial(decoder.decode, "a.bin"))
    yield Fixture("side_fractional", "invalid_argument", partial(decoder.model, 1.5))
    yield Fixture("side_negative", "payload_malformed", partial(decoder.model, -1))
    yield Fixture("latent_not_square", "shape_mismatch", partial(decoder.payload, [[[1, 2]]]))
    yield Fixture("latent_ragged", "shape_mismatch", partial(decoder.payload, [[1], [1, 2]]))
    yield Fixture("latent_of_floats", "dtype_mismatch", partial(decoder.payload, [[[1.0]]]))
    yield Fixture("latent_past_int8", "field_range", partial(decoder.payload, [[[128]]]))


def build() -> Iterator[Fixture]:
    yield Fixture("sound", None, lambda: tessera.codecs.Decoder(_SET).decode(_PAYLOAD))
    for name, (payload, words) in PAYLOADS.items():
        yield Fixture(name, "payload_malformed", partial(_both, _SET, payload, words))
    for code, table in (("payload_malformed", SETS), ("limit_exceeded", LIMITS)):
        for name, (text, words) in table.items():
            yield Fixture(name, code, partial(_both, text, _PAYLOAD, words))
    for value in (-129, -128, 127, 128):
        refusal = None if -128 <= value <= 127 else "field_range"
        record = partial(_record_run, value, refusal)
        yield Fixture(f"latent_{value}", refusal, partial(_run, value), record)
    for over, refusal in ((0, None), (1, "accumulator_overflow")):
        last = layer(weights=[2**24 + over, 0, 0])
        yield Fixture(f"acc32_plus_{over}", refusal, partial(_certify, "acc32", last))
        both = layer(out_ch=1, weights=[2**30]), layer(weights=[2**26 + over, 0, 0])
        yield Fixture(f"acc64_plus_{over}", refusal, partial(_certify, "acc64", *both))
    yield from _calls()
