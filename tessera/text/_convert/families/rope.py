"""The frequencies of rotary positions, under each kind of scaling."""

import math
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera.text._convert.config import Config

_ORIGINAL = "original_max_position_embeddings"
_SHARED = ("type", "rope_type", "rope_theta", "partial_rotary_factor", _ORIGINAL)


class Rope(NamedTuple):
    frequencies: Array  # in radians a position, for each pair of channels
    gain: float = 1.0  # of the queries, and of the keys


def _log(value: float) -> float:
    return float(FLOAT64.log(np.array([value]))[0])


def _default(rope: Config, frequencies: Array, base: float, trained: int) -> Rope:
    rope.only_keys(*_SHARED, "factor")
    rope.only(factor=1)
    return Rope(frequencies)


def _linear(rope: Config, frequencies: Array, base: float, trained: int) -> Rope:
    rope.only_keys(*_SHARED, "factor")
    return Rope(frequencies / rope.positive("factor"))


def _slowed(frequencies: Array, factor: float, share: Array) -> Array:
    """Each frequency moves by its share, from 0 to 1, of the way to its quotient by `factor`."""
    share = np.clip(share, 0, 1)
    return np.asarray(frequencies * (1 - share + share / factor))


def _llama3(rope: Config, frequencies: Array, base: float, trained: int) -> Rope:
    """A pair is slowed if it made few turns over the length that the model was trained on."""
    rope.only_keys(*_SHARED, "factor", "low_freq_factor", "high_freq_factor")
    few, many = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
    if many <= few:
        raise rope.malformed("high_freq_factor", "must be above low_freq_factor")
    turns = frequencies * trained / (2 * math.pi)
    return Rope(_slowed(frequencies, rope.positive("factor"), (many - turns) / (many - few)))


def _yarn(rope: Config, frequencies: Array, base: float, trained: int) -> Rope:
    """Likewise, on a ramp that is straight in the pair's number. It also sharpens the scores."""
    rope.only_keys(*_SHARED, "factor", "attention_factor", "beta_fast", "beta_slow", "truncate")
    factor, pairs = rope.positive("factor"), len(frequencies)
    start, stop = (
        pairs * _log(trained / (2 * math.pi * turns)) / _log(base)
        for turns in (rope.positive("beta_fast", 32), rope.positive("beta_slow", 1))
    )
    if rope.flag("truncate", True):
        start, stop = math.floor(start), math.ceil(stop)
    start, stop = max(start, 0), min(stop, 2 * pairs - 1)
    share = (np.arange(pairs) - start) / (stop - start or 0.001)
    gain = rope.positive("attention_factor", 1 + 0.1 * _log(max(factor, 1)))
    return Rope(_slowed(frequencies, factor, share), gain)


_KINDS = {"default": _default, "linear": _linear, "llama3": _llama3, "yarn": _yarn}


def read(config: Config, depth: int, positions: int) -> Rope:
    """rope_scaling and rope_theta are the older spelling of rope_parameters."""
    if depth % 2:
        raise config.malformed("a head", f"has {depth} channels, but rotary positions turn pairs")
    rope = config.part("rope_scaling" if config.values.get("rope_scaling") else "rope_parameters")
    for settings in (config, rope):
        settings.only(partial_rotary_factor=1)
    base = rope.positive("rope_theta", config.positive("rope_theta", 10000))
    if base <= 1:
        raise config.malformed("rope_theta", f"is {base}, and must be above 1")
    trained = config.size(_ORIGINAL, rope.size(_ORIGINAL, positions))
    scaling = rope.choice("rope_type" if rope.has("rope_type") else "type", _KINDS, "default")
    return scaling(rope, FLOAT64.exp(np.arange(0, depth, 2) / -depth * _log(base)), base, trained)
