"""The direct decode of int_synth/1, as docs/decoders.md has it, with no graph in between."""

import itertools
import json
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Layer = dict[str, Any]

_REQUIRED = ("type", "in_ch", "out_ch", "kernel", "weights", "bias")
_DEFAULTS = {"stride": 1, "padding": 0, "output_padding": 0, "shift": 0, "relu": False}
_POSITIVE = ("in_ch", "out_ch", "kernel", "stride")


class DecodeRefused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message


def _need(condition: object, message: str, code: str = "payload_malformed") -> None:
    if not condition:
        raise DecodeRefused(code, message)


def _check_count(name: str, value: Any, least: int) -> None:
    _need(type(value) is int, f"{name} is not an integer")
    _need(value >= 0, f"{name} is negative")
    _need(value >= least, f"{name} must be at least {least}")
    _need(value < 2**32, f"{name} must be below 2^32")


def _check_words(name: str, values: Any, count: int) -> None:
    _need(type(values) is list, f"{name} is not a list")
    _need(all(type(value) is int for value in values), f"{name}: a value is not an integer")
    _need(all(-(2**31) <= value < 2**31 for value in values), f"{name}: a value is past 32 bits")
    _need(len(values) == count, f"{name} has {len(values)} values, and needs {count}")


def _checked_layer(given: Any) -> Layer:
    _need(type(given) is dict, "a layer is not an object")
    for name in given:
        _need(name in (*_REQUIRED, *_DEFAULTS, "clamp"), f"a layer has the unknown field {name}")
    for name in _REQUIRED:
        _need(name in given, f'a layer has no "{name}"')
    layer: Layer = _DEFAULTS | given
    _need(layer["type"] in ("conv", "conv_transpose"), "type is not conv or conv_transpose")
    for name in (*_POSITIVE, "padding", "output_padding", "shift"):
        _check_count(name, layer[name], 1 if name in _POSITIVE else 0)
    _need(layer["type"] != "conv" or not layer["output_padding"], "output_padding must be 0")
    _need(type(layer["relu"]) is bool, "relu is not true or false")
    if "clamp" in layer:
        _check_words("clamp", layer["clamp"], 2)
        _need(layer["clamp"][0] <= layer["clamp"][1], "the low end is above its high end")
    count = layer["in_ch"] * layer["out_ch"] * layer["kernel"] ** 2
    _check_words("weights", layer["weights"], count)
    _check_words("bias", layer["bias"], layer["out_ch"])
    return layer


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _need(len(dict(pairs)) == len(pairs), "the set is not JSON: a key is there twice")
    return dict(pairs)


def layers_of(text: bytes) -> list[Layer]:
    try:
        top = json.loads(
            text,
            object_pairs_hook=_no_repeats,
            parse_constant=lambda name: _need(False, f"the set is not JSON: {name}"),
        )
    except (ValueError, RecursionError):
        raise DecodeRefused("payload_malformed", "the set is not JSON") from None
    _need(type(top) is dict and "layers" in top, 'the set is not an object with "layers"')
    _need(top.get("lowering", "int_synth/1") == "int_synth/1", 'lowering is not "int_synth/1"')
    _need(type(top["layers"]) is list, "layers is not a list")
    _need(top["layers"], "layers is empty")
    layers = [_checked_layer(layer) for layer in top["layers"]]
    channels = top.get("latent_channels", layers[0]["in_ch"])
    _check_count("latent_channels", channels, 1)
    _need(channels == layers[0]["in_ch"], "the first in_ch is not latent_channels")
    for before, after in itertools.pairwise(layers):
        _need(before["out_ch"] == after["in_ch"], "an in_ch is not the out_ch before it")
    _need(layers[-1]["out_ch"] == 3, "the output is not [3, H, W]")
    return layers


def leb128(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([128 + value % 128]) + leb128(value // 128)


def latent_of(payload: bytes, channels: int) -> Array:
    side = 0
    for used in itertools.count():
        _need(used < 10, "the side takes more than 10 bytes")
        _need(used < len(payload), "the payload ends before its side does")
        side += payload[used] % 128 * 128**used
        if payload[used] < 128:
            break
    body = payload[used + 1 :]
    _need(side > 0, "the side is 0")
    _need(side < 2**64, "the side is 2^64 or more")
    _need(channels * side * side < 2**64, "the latent has 2^64 elements or more")
    _need(len(body) >= channels * side * side, "the payload is too short")
    _need(len(body) <= channels * side * side, "the payload is too long")
    return np.frombuffer(body, np.int8).astype(object).reshape(channels, side, side)


def output_side(layer: Layer, side: int) -> int:
    kernel, stride, padding = layer["kernel"], layer["stride"], layer["padding"]
    if layer["type"] == "conv":
        _need(side + 2 * padding < 2**31, "a layer pads a side too far", "limit_exceeded")
        whole, crop = len(range(0, side + 2 * padding - kernel + 1, stride)), 0
    else:
        whole, crop = (side - 1) * stride + kernel + layer["output_padding"], 2 * padding
    _need(whole > crop, "an output has a side of 0")
    _need(layer["out_ch"] * whole**2 <= 2**28, "an uncropped output is too large", "limit_exceeded")
    return int(whole - crop)


def _weights(layer: Layer) -> Array:
    """[out_ch, in_ch, kernel, kernel], whatever the layer's type."""
    flat, kernel = np.array(layer["weights"], object), layer["kernel"]
    if layer["type"] == "conv":
        return flat.reshape(layer["out_ch"], layer["in_ch"], kernel, kernel)
    return flat.reshape(layer["in_ch"], layer["out_ch"], kernel, kernel).swapaxes(0, 1)


def _bound(layer: Layer, largest_input: int) -> int:
    totals = np.abs(_weights(layer)).reshape(layer["out_ch"], -1).sum(1)
    return int(max(totals * largest_input + np.abs(np.array(layer["bias"], object))))


def sum_bound(layers: list[Layer]) -> int:
    """No sum, whole or partial, is larger in magnitude, for any payload. It need not be reached."""
    largest, worst = 128, 0
    for layer in layers:
        worst = max(worst, bound := _bound(layer, largest))
        largest = (bound >> layer["shift"]) + 1
        if "clamp" in layer:
            largest = max(map(abs, layer["clamp"]))
    return worst


def sums(layer: Layer, x: Array) -> Array:
    size, side, weights = x.shape[1], output_side(layer, x.shape[1]), _weights(layer)
    # Machine integers serve where they cannot overflow, which lets a whole picture through.
    kind = np.int64 if _bound(layer, max(1, int(np.abs(x).max()))) < 2**62 else object
    x, weights = x.astype(kind), weights.astype(kind)
    y = np.zeros((layer["out_ch"], side, side), kind) + np.array(layer["bias"], kind)[:, None, None]
    stride, padding, meetings = layer["stride"], layer["padding"], []
    for tap in range(layer["kernel"]):
        if layer["type"] == "conv":
            pairs = [(i, i * stride + tap - padding) for i in range(side)]
        else:
            pairs = [(i * stride + tap - padding, i) for i in range(size)]
        inside = [(out, source) for out, source in pairs if 0 <= out < side and 0 <= source < size]
        meetings.append(np.array(inside, int).reshape(-1, 2).T)
    for (u, rows), (v, columns) in itertools.product(enumerate(meetings), repeat=2):
        seen = x[:, rows[1][:, None], columns[1]]
        if seen.size:
            y[:, rows[0][:, None], columns[0]] += np.tensordot(weights[:, :, u, v], seen, 1)
    return np.array(y, object)


def decode(text: bytes, payload: bytes, observed: list[Array] | None = None) -> Array:
    """The picture. Each layer's sums are appended to `observed`."""
    layers = layers_of(text)
    x = latent_of(payload, layers[0]["in_ch"])
    for layer in layers:
        x = sums(layer, x)
        if observed is not None:
            observed.append(x)
        x = x >> layer["shift"]
        if layer["relu"]:
            x = np.maximum(x, 0)
        if "clamp" in layer:
            x = np.clip(x, *layer["clamp"])
    return np.array(np.clip(x, 0, 255), np.uint8)
