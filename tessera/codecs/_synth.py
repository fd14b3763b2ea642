"""The format int_synth/1: parameter sets and payloads, by the rules of docs/decoders.md."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tessera import _json
from tessera._arrays import Array
from tessera._native import Refusal
from tessera._text import decode
from tessera._versions import refuse_newer

# The versions that load, oldest first. A set that names none is in the first.
LOWERINGS = ("int_synth/1",)
LAYER_TYPES = {
    "conv": "square kernel; weights [out_ch, in_ch, kernel, kernel]",
    "conv_transpose": "square kernel, output padding; weights [in_ch, out_ch, kernel, kernel]",
}
MAX_UNCROPPED = 2**28  # elements in a layer's output before its padding crops it
MAX_PADDED_SIDE = 2**31 - 1
MAX_SIDE_BYTES = 10

# Each count's least value, and its default where it may be left out.
_COUNTS = {
    "in_ch": (1, None),
    "out_ch": (1, None),
    "kernel": (1, None),
    "stride": (1, 1),
    "padding": (0, 0),
    "output_padding": (0, 0),
    "shift": (0, 0),
}
_FIELDS = ("type", *_COUNTS, "relu", "clamp", "weights", "bias")


def malformed(message: str) -> Refusal:
    return Refusal("payload_malformed", message)


@dataclass(frozen=True)
class SynthLayer:
    type: str
    in_ch: int
    out_ch: int
    kernel: int
    stride: int
    padding: int
    output_padding: int
    shift: int
    relu: bool
    clamp: tuple[int, int] | None
    weights: Array  # [out_ch, kernel, kernel, in_ch], as tessera-ops/1 has them
    bias: Array

    def output_side(self, side: int, place: str) -> int:
        """SYNTH-7 and SYNTH-8."""
        if self.type == "conv":
            padded = side + 2 * self.padding
            if padded > MAX_PADDED_SIDE:
                message = f"{place} pads a side to {padded:,}, past {MAX_PADDED_SIDE:,}"
                raise Refusal("limit_exceeded", message)
            result = uncropped = (padded - self.kernel) // self.stride + 1
        else:
            uncropped = (side - 1) * self.stride + self.kernel + self.output_padding
            result = uncropped - 2 * self.padding
        if result < 1:
            cause = f"a {self.type} with kernel {self.kernel} and padding {self.padding}"
            raise malformed(f"{place}, {cause}, turns a side of {side} into a side of 0")
        if self.out_ch * uncropped**2 > MAX_UNCROPPED:
            size = f"{self.out_ch} x {uncropped:,} x {uncropped:,}"
            message = f"{place} has an uncropped output of {size}, past {MAX_UNCROPPED:,} elements"
            raise Refusal("limit_exceeded", f"{message}; decode a smaller latent")
        return result


@dataclass(frozen=True)
class ParameterSet:
    lowering: str  # one of LOWERINGS
    layers: tuple[SynthLayer, ...]


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = json.dumps(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


def _count(value: Any, least: int, place: str) -> int:
    if type(value) is not int:
        raise malformed(f"{place} is {_shown(value)}, not an integer")
    if value < 0:
        raise malformed(f"{place} is {_shown(value)}, and may not be negative")
    if value < least:
        raise malformed(f"{place} is {value}, and must be at least {least}")
    if value >= 2**32:
        raise malformed(f"{place} is {_shown(value)}, and must be below 2^32")
    return value


def _words(values: Any, count: int, place: str) -> Array:
    if not isinstance(values, list):
        raise malformed(f"{place} is {_shown(values)}, not a list")
    for index, value in enumerate(values):
        if type(value) is not int:
            raise malformed(f"{place}[{index}] is {_shown(value)}, not an integer")
        if not -(2**31) <= value < 2**31:
            raise malformed(f"{place}[{index}] is {_shown(value)}, past 32 bits")
    if len(values) != count:
        raise malformed(f"{place} has {len(values):,} values, and needs {count:,}")
    return np.array(values, np.int64)


def _clamp(value: Any, place: str) -> tuple[int, int]:
    low, high = _words(value, 2, place).tolist()
    if low > high:
        raise malformed(f"{place} is [{low}, {high}], whose low end is above its high end")
    return low, high


def read_layer(fields: Any, place: str) -> SynthLayer:
    if not isinstance(fields, dict):
        raise malformed(f"{place} is {_shown(fields)}, not an object")
    for name in fields:
        if name not in _FIELDS:
            known = ", ".join(_FIELDS)
            raise malformed(f"{place} has the unknown field {_shown(name)}; a layer has {known}")
    for name in ("type", "in_ch", "out_ch", "kernel", "weights", "bias"):
        if name not in fields:
            raise malformed(f'{place} has no "{name}"')
    kind, relu = fields["type"], fields.get("relu", False)
    if not isinstance(kind, str) or kind not in LAYER_TYPES:
        raise malformed(f"{place}.type is {_shown(kind)}, not {' or '.join(LAYER_TYPES)}")
    counts = {
        name: _count(fields.get(name, default), least, f"{place}.{name}")
        for name, (least, default) in _COUNTS.items()
    }
    if kind == "conv" and counts["output_padding"]:
        raise malformed(f"{place}.output_padding must be 0 in a conv")
    if not isinstance(relu, bool):
        raise malformed(f"{place}.relu is {_shown(relu)}, not true or false")
    clamp = _clamp(fields["clamp"], f"{place}.clamp") if "clamp" in fields else None
    inputs, outputs, kernel = counts["in_ch"], counts["out_ch"], counts["kernel"]
    weights = _words(fields["weights"], inputs * outputs * kernel**2, f"{place}.weights")
    if kind == "conv":
        weights = weights.reshape(outputs, inputs, kernel, kernel).transpose(0, 2, 3, 1)
    else:
        weights = weights.reshape(inputs, outputs, kernel, kernel).transpose(1, 2, 3, 0)
    bias = _words(fields["bias"], outputs, f"{place}.bias")
    return SynthLayer(kind, **counts, relu=relu, clamp=clamp, weights=weights, bias=bias)


def _document(data: bytes) -> Any:
    try:
        text = decode(data, "it")
    except Refusal as refusal:
        raise malformed(f"the set is not JSON: {refusal.message}") from None
    return _json.parse(text, "the set", "payload_malformed", allow_nan=False)


def read_set(data: bytes) -> ParameterSet:
    """SYNTH-1 to SYNTH-4."""
    document = _document(data)
    if isinstance(document, dict):
        refuse_newer(document.get("lowering"), LOWERINGS[-1], "the set")
    if not isinstance(document, dict) or "layers" not in document:
        raise malformed('the set is not an object with "layers"')
    lowering = document.get("lowering", LOWERINGS[0])
    if lowering not in LOWERINGS:
        known = " or ".join(f'"{version}"' for version in LOWERINGS)
        raise malformed(f"lowering is {_shown(lowering)}, not {known}")
    if not isinstance(document["layers"], list):
        raise malformed(f"layers is {_shown(document['layers'])}, not a list")
    if not document["layers"]:
        raise malformed("layers is empty")
    layers = [read_layer(fields, f"layers[{i}]") for i, fields in enumerate(document["layers"])]
    channels = _count(document.get("latent_channels", layers[0].in_ch), 1, "latent_channels")
    for index, layer in enumerate(layers):
        if layer.in_ch != channels:
            source = f"layers[{index - 1}].out_ch" if index else "latent_channels"
            raise malformed(f"layers[{index}].in_ch is {layer.in_ch}, but {source} is {channels}")
        channels = layer.out_ch
    if channels != 3:
        raise malformed(f"the output is [{channels}, H, W], not [3, H, W]")
    return ParameterSet(lowering, tuple(layers))


def write_set(document: dict[str, Any]) -> bytes:
    """The set as JSON, with one line for each layer."""
    fields = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in document.items() if k != "layers"]
    rows = ",\n".join(json.dumps(layer, separators=(",", ":")) for layer in document["layers"])
    fields.append(f'"layers": [\n{rows}\n]')
    return f"{{{', '.join(fields)}}}\n".encode()


def latent_size(channels: int, side: int) -> int:
    """SYNTH-6."""
    if side < 1:
        raise malformed(f"the side is {side}, and must be at least 1")
    if side >= 2**64:
        raise malformed("the side is 2^64 or more")
    if channels * side**2 >= 2**64:
        raise malformed(f"a latent of {channels} x {side} x {side} has 2^64 elements or more")
    return channels * side**2


def read_payload(payload: bytes, channels: int) -> Array:
    """SYNTH-5: the int8 latent, [C, S, S]."""
    head = payload[:MAX_SIDE_BYTES]
    length = next((index + 1 for index, byte in enumerate(head) if byte < 0x80), 0)
    if not length and len(head) == MAX_SIDE_BYTES:
        raise malformed(f"the side takes more than {MAX_SIDE_BYTES} bytes")
    if not length:
        raise malformed("the payload ends before its side does")
    side = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(head[:length]))
    needed, given = latent_size(channels, side), len(payload) - length
    if given != needed:
        raise malformed(
            f"the payload is too {'short' if given < needed else 'long'}: a latent of "
            f"{channels} x {side} x {side} takes {needed:,} bytes, and {given:,} follow the side"
        )
    return np.frombuffer(payload, np.int8, offset=length).reshape(channels, side, side)


def write_payload(latent: Array) -> bytes:
    side, head = latent.shape[-1], bytearray()
    while side >= 0x80:
        head.append(side & 0x7F | 0x80)
        side >>= 7
    return bytes([*head, side]) + latent.astype(np.int8).tobytes()
