"""From a trained float decoder to a certified parameter set.

Each channel of each tensor has its own step, the real value of one integer. The steps fold into
the weights on both sides, so one shift serves a whole layer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tessera import _files
from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.codecs import _synth, _trained, pictures
from tessera.codecs._decoder import Decoder
from tessera.codecs._synth import SynthLayer

_DEFAULT_BITS = {"acc32": 8, "acc64": 16}
_ROOM = 2.0**30  # half of int32: the rest is for the rounding of the weights and of the result
_MAX_SHIFT = 29


@dataclass(frozen=True, eq=False)
class Quantized:
    """A certified set, and how far it is from the float decoder on the calibration latents."""

    parameter_set: dict[str, Any] = field(repr=False)
    decoder: Decoder = field(repr=False)
    latent_scale: Array = field(repr=False)  # [C]: the real value of 1 in each latent channel
    profile: str
    psnr: float  # in decibels
    max_error: float  # in pixel levels, of 255

    @in_default_float_mode
    def payload(self, latent: Any) -> bytes:
        """The payload for a float latent, [C, S, S]. Values past the calibrated range saturate."""
        real = _trained.floats(latent, "the latent")
        if real.ndim != 3 or len(real) != len(self.latent_scale):
            message = f"a latent is [{len(self.latent_scale)}, S, S], not {list(real.shape)}"
            raise Refusal("shape_mismatch", message)
        steps = np.rint(real / self.latent_scale[:, None, None])
        return self.decoder.payload(steps.clip(-128, 127).astype(np.int8))

    def save(self, path: _files.Path) -> None:
        _files.write_bytes(path, _synth.write_set(self.parameter_set))


@dataclass(frozen=True)
class _Seen:
    """A tensor over the calibration latents, channel by channel."""

    peak: Array
    power: Array  # the mean square

    def merged(self, x: Array, share: float) -> "_Seen":
        power = self.power + share * np.square(x).mean((0, 1))
        return _Seen(np.maximum(self.peak, np.abs(x).max((0, 1))), power)

    def reach(self) -> Array:
        """The peaks. A channel that never moved is taken to be like the largest."""
        return np.where(self.peak > 0, self.peak, self.peak.max() or 1.0)


def _samples(latents: Any) -> list[Array]:
    parts = latents if isinstance(latents, Sequence) else [latents]
    samples: list[Array] = []
    for part in (_trained.floats(part, "a calibration latent") for part in parts):
        if part.ndim not in (3, 4) or part.shape[-1] != part.shape[-2] or not part.size:
            message = f"latents are [C, S, S] or [N, C, S, S], not {list(part.shape)}"
            raise Refusal("shape_mismatch", message)
        samples.extend(part.reshape(-1, *part.shape[-3:]))
    if not samples:
        raise _trained.invalid("there is no calibration latent")
    return samples


def _calibrate(layers: list[SynthLayer], samples: list[Array]) -> tuple[list[_Seen], list[Array]]:
    """What each layer's input looks like, and the float decoder's outputs."""
    seen = [_Seen(np.zeros(layer.in_ch), np.zeros(layer.in_ch)) for layer in layers]
    outputs = []
    for sample in samples:
        x = sample.transpose(1, 2, 0)
        for index, layer in enumerate(layers):
            y = _trained.forward(layer, x, f"layers[{index}]")
            seen[index], x = seen[index].merged(x, 1 / len(samples)), y
        outputs.append(x.transpose(2, 0, 1))
    return seen, outputs


def _finest_unit(layer: SynthLayer, bits: int, input_bound: int | None) -> Array:
    """For each channel, the least real value of 1 in its sum at which weights and bias fit.

    With an `input_bound`, the whole sum must fit 32 bits too.
    """
    sizes = np.abs(layer.weights).reshape(layer.out_ch, -1)
    total = np.abs(layer.bias) + sizes.sum(1) * (input_bound or 0)
    unit: Array = np.maximum(sizes.max(1) / (2 ** (bits - 1) - 1), total / _ROOM)
    return unit


def _best_shift(layer: SynthLayer, unit: Array, finest_step: Array, input_power: Array) -> int:
    """Balances the noise of rounding the weights against that of rounding the results."""
    taps = layer.kernel**2 / (1 if layer.type == "conv" else layer.stride**2)
    gain = taps * input_power.sum()

    def noise(shift: int) -> float:
        steps = np.maximum(finest_step, unit * 2**shift) / finest_step
        return float(np.square(steps).sum() * (1 + gain / 4**shift))

    return min(range(_MAX_SHIFT + 1), key=noise)


def _fields(layer: SynthLayer, steps: Array, shift: int, clamp: list[int]) -> dict[str, Any]:
    gain = 2.0**shift / steps
    weights = np.rint(layer.weights * gain[:, None, None, None])
    weights = weights.transpose((0, 3, 1, 2) if layer.type == "conv" else (3, 0, 1, 2))
    names = ("type", "in_ch", "out_ch", "kernel", "stride", "padding", "output_padding", "relu")
    return {name: getattr(layer, name) for name in names} | {
        "shift": shift,
        "clamp": clamp,
        "weights": [int(weight) for weight in weights.flat],
        # The shift rounds down, so half a step in the bias makes it round to nearest.
        "bias": [int(bias) + (1 << shift >> 1) for bias in np.rint(layer.bias * gain)],
    }


def _integer_layers(
    layers: list[SynthLayer], seen: list[_Seen], steps: Array, profile: str, bits: int
) -> list[dict[str, Any]]:
    """`steps` are the latent's, and the last of `layers` gives pixel levels."""
    headroom = 2 ** max(0, (bits - 6) / 8)  # for latents that calibration has not seen
    bound, result = 128, []
    for index, real in enumerate(layers):
        layer = replace(real, weights=real.weights * steps)
        unit = _finest_unit(layer, bits, bound if profile == "acc32" else None)
        if index == len(layers) - 1:
            shift = max((s for s in range(_MAX_SHIFT + 1) if unit.max() * 2**s <= 1), default=0)
            steps, clamp = np.ones(layer.out_ch), list(layer.clamp or (0, 255))
        else:
            clamp = [0, 2**bits - 1] if layer.relu else [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
            finest = seen[index + 1].reach() * headroom / clamp[1]
            shift = _best_shift(layer, unit, finest, seen[index].power / steps**2)
            steps, bound = np.maximum(finest, unit * 2**shift), max(-clamp[0], clamp[1])
        result.append(_fields(layer, steps, shift, clamp))
    return result


def _in_pixel_levels(layer: SynthLayer, black: float, white: float) -> SynthLayer:
    gain = 255 / (white - black)
    floor = min(max(round(-black * gain), 0), 255) if layer.relu else 0
    weights, bias = layer.weights * gain, (layer.bias - black) * gain
    return replace(layer, weights=weights, bias=bias, relu=False, clamp=(floor, 255))


@in_default_float_mode
def quantize(
    weights: Mapping[str, Any] | Sequence[Any],
    latents: Any,
    layers: Sequence[Mapping[str, Any]],
    *,
    profile: str = "acc32",
    bits: int | None = None,
    output_range: tuple[float, float] = (0.0, 1.0),
) -> Quantized:
    """Turns a float decoder into a parameter set that is certified for `profile`.

    weights: a state dict, or one (weight, bias) for each layer, in PyTorch's layouts.
    latents: typical ones, as [N, C, S, S] or a list. Whole numbers that fit int8 keep their values.
    layers: each one's "type", and its "stride", "padding", "output_padding" and "relu" as in a
        set. A "name" picks it out of a state dict; without names, they go in the dict's order.
    bits: of weights and activations, from 4 to 16. By default 8 for acc32 and 16 for acc64.
    output_range: the float outputs that stand for the pixel levels 0 and 255.
    """
    if profile not in _DEFAULT_BITS:
        raise _trained.invalid(f"profile is acc32 or acc64, not {profile!r}")
    bits = _DEFAULT_BITS[profile] if bits is None else bits
    if not isinstance(bits, int | np.integer) or not 4 <= bits <= 16:
        raise _trained.invalid(f"bits is from 4 to 16, not {bits!r}")
    ends = _trained.floats(output_range, "output_range")
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise _trained.invalid(f"output_range is (black, white), rising, not {output_range!r}")
    real, samples = _trained.read_layers(weights, layers), _samples(latents)
    seen, outputs = _calibrate(real, samples)
    whole = all(np.array_equal(x, np.rint(x).clip(-128, 127)) for x in samples)
    scale = np.ones(real[0].in_ch) if whole else seen[0].reach() / 127
    real[-1] = _in_pixel_levels(real[-1], *ends.tolist())
    document = {
        "lowering": _synth.LOWERINGS[0],  # the oldest, which holds every layer written here
        "latent_channels": real[0].in_ch,
        "layers": _integer_layers(real, seen, scale, profile, int(bits)),
    }
    result = Quantized(document, Decoder(document, profile=profile), scale, profile, 0.0, 0.0)
    got = np.concatenate([result.decoder.decode(result.payload(x)).ravel() for x in samples])
    levels = (np.concatenate([y.ravel() for y in outputs]) - ends[0]) * (255 / (ends[1] - ends[0]))
    wanted = levels.clip(0, 255)
    error = float(np.abs(got - wanted).max())
    return replace(result, psnr=pictures.psnr(got, wanted), max_error=error)
