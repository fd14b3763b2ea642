"""Learned decoders: the lowering of int_synth/1 to tessera-ops/1."""

import json
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessera import _files
from tessera._arrays import INT64_RANGE, Array, dtype_range
from tessera._native import Refusal, thread_count
from tessera.codecs import _synth, sets
from tessera.codecs._synth import ParameterSet, SynthLayer
from tessera.ops import PROFILES, Graph, Model, Tensor

_MAX_SHIFT = 62  # RESCALE-1
_MODELS_KEPT = 8

Bounds = tuple[int, int]


def _narrowest(low: int, high: int) -> str:
    for name in ("int8", "uint8", "int16", "uint16", "int32"):
        least, most = dtype_range(name)
        if least <= low and high <= most:
            return name
    return "int64"


def _bounds(layer: SynthLayer, last: bool) -> Bounds:
    """The one clamp that does the work of all those in SYNTH-10 and SYNTH-11, in their order."""
    # Past the largest shift, only the sign of a 64-bit sum is left.
    low, high = (-1, 0) if layer.shift > _MAX_SHIFT else INT64_RANGE
    clamps = [(0, INT64_RANGE[1])] if layer.relu else []
    if layer.clamp:
        clamps.append(layer.clamp)
    if last:
        clamps.append((0, 255))
    for least, most in clamps:
        low, high = (min(max(end, least), most) for end in (low, high))
    return low, high


def _sums(graph: Graph, x: Tensor, layer: SynthLayer, name: str) -> Tensor:
    weights, bias = (
        graph.constant(values, _narrowest(values.min(), values.max()), name=f"{name}/{role}")
        for role, values in (("weights", layer.weights), ("bias", layer.bias))
    )
    # SYNTH-8 lets a longer stride through only where no second step is taken.
    stride = min(layer.stride, _synth.MAX_PADDED_SIDE)
    common: dict[str, Any] = {"stride": stride, "padding": layer.padding, "name": f"{name}/sums"}
    if layer.type == "conv":
        return graph.conv(x, weights, bias, **common)
    return graph.conv_transpose(x, weights, bias, output_padding=layer.output_padding, **common)


def _graph(layers: Sequence[SynthLayer], side: int, ranges: Mapping[str, Bounds]) -> Graph:
    graph, shape = Graph(), (layers[0].in_ch, side, side)
    x = graph.input("latent", shape, "int16", (-128, 127))
    x = graph.transpose(graph.reshape(x, (1, *shape)), (0, 2, 3, 1))
    for index, layer in enumerate(layers):
        name, last = f"layers[{index}]", index == len(layers) - 1
        dtype = None  # open, until a first certificate has given the ranges
        if last:
            dtype = "uint8"
        elif ranges:
            dtype = _narrowest(*ranges[name])
        shift, clamp = min(layer.shift, _MAX_SHIFT), _bounds(layer, last)
        sums = _sums(graph, x, layer, name)
        x = graph.rescale(sums, 1, shift, rounding="floor", clamp=clamp, dtype=dtype, name=name)
    graph.output("image", graph.transpose(graph.reshape(x, x.shape[1:]), (2, 0, 1)))
    return graph


def lower(parameters: ParameterSet, side: int, profile: str | None) -> bytes:
    """The sealed graph. A first certificate gives the ranges, and so each layer's storage type."""
    layers = parameters.layers
    _synth.latent_size(layers[0].in_ch, side)
    extent = side
    for index, layer in enumerate(layers):
        extent = layer.output_side(extent, f"layers[{index}]")
    ranges = _graph(layers, side, {}).build(profile, kernels="reference").certificate.ranges
    return _graph(layers, side, ranges).seal(profile, lowering=parameters.lowering)


def _text_of(source: Any) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, Mapping):
        try:
            return json.dumps(dict(source), default=lambda array: array.tolist()).encode()
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            raise _synth.malformed(f"the set is not JSON: {error}") from None
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise Refusal("invalid_argument", f"a set is a path, bytes or a mapping, not {kind}")
    shipped = os.fspath(source) in sets.names() and not os.path.isfile(source)
    return _files.read_bytes(sets.FOLDER / f"{source}.json" if shipped else source)


class Decoder:
    """A parameter set in int_synth/1, which turns payloads into pictures.

    parameter_set: a path, the name of a shipped set such as "photo", JSON bytes, or a mapping.
    profile: "acc32" refuses a set that needs more. By default, the narrowest that is proved.
    threads, kernels: as for `tessera.load`. The pixels do not depend on them.
    """

    def __init__(
        self,
        parameter_set: _files.Path | bytes | Mapping[str, Any],
        *,
        profile: str | None = None,
        threads: int | None = None,
        kernels: str = "auto",
    ) -> None:
        if profile not in (None, *PROFILES):
            raise Refusal("invalid_argument", f"profile is acc32 or acc64, not {profile!r}")
        thread_count(threads)
        self._set = _synth.read_set(_text_of(parameter_set))
        self._profile, self._threads, self._kernels = profile, threads, kernels
        self._models: dict[int, Model] = {}
        self.latent_channels: int = self._set.layers[0].in_ch

    def model(self, side: int) -> Model:
        """The certified graph for latents of this side: int16 "latent" to uint8 "image"."""
        try:
            side = operator.index(side)
        except TypeError:
            raise Refusal("invalid_argument", f"a side is an integer, not {side!r}") from None
        if (model := self._models.get(side)) is None:
            model = Model(lower(self._set, side, self._profile), self._threads, self._kernels)
            # Threads may decode at once, so the table is replaced and never edited.
            self._models = dict([*self._models.items(), (side, model)][-_MODELS_KEPT:])
        return model

    def decode(self, payload: bytes | bytearray | memoryview) -> Array:
        """The picture, uint8 [3, H, W]."""
        latent = self.latent(payload)
        return self.model(latent.shape[-1]).run(latent.astype(np.int16))[0]

    def latent(self, payload: bytes | bytearray | memoryview) -> Array:
        """The latent that `payload` carries, int8 [C, S, S], read-only."""
        if not isinstance(payload, bytes | bytearray | memoryview):
            raise Refusal("invalid_argument", f"a payload is bytes, not {type(payload).__name__}")
        return _synth.read_payload(bytes(payload), self.latent_channels)

    def payload(self, latent: Any) -> bytes:
        """The payload that carries `latent`, which is [C, S, S] and holds integers."""
        try:
            array = np.asarray(latent)
        except ValueError as error:
            raise Refusal("shape_mismatch", f"the latent is no array: {error}") from None
        side = array.shape[2] if array.ndim == 3 else 0
        if side == 0 or array.shape != (self.latent_channels, side, side):
            message = f"a latent is [{self.latent_channels}, S, S], not {list(array.shape)}"
            raise Refusal("shape_mismatch", message)
        if array.dtype.kind not in "iu":
            raise Refusal("dtype_mismatch", f"a latent holds integers, not {array.dtype}")
        if array.min() < -128 or array.max() > 127:
            message = f"the latent spans [{array.min()}, {array.max()}], past [-128, 127]"
            raise Refusal("field_range", message)
        return _synth.write_payload(array)

    def __repr__(self) -> str:
        channels = [self.latent_channels, *(layer.out_ch for layer in self._set.layers)]
        return f"<Decoder of {' -> '.join(map(str, channels))} channels>"
