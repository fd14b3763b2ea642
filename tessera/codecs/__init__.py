"""Learned codecs: exact decoders, their quantiser, the shipped sets, and picture files."""

from tessera.codecs import pictures, sets
from tessera.codecs._decoder import Decoder
from tessera.codecs._quantize import Quantized, quantize
from tessera.codecs._synth import LAYER_TYPES, LOWERINGS, write_set

__all__ = [
    "LAYER_TYPES",
    "LOWERINGS",
    "Decoder",
    "Quantized",
    "pictures",
    "quantize",
    "sets",
    "write_set",
]
