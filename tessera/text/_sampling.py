"""Picks the next token from integer logits, by the rules SAMPLE-1 to SAMPLE-6 of docs/text.md."""

import functools
import hashlib
import math
import sys
from fractions import Fraction
from numbers import Real

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.text._tokens import whole

_LOG2_E = 6_196_328_019  # times 2^32
_DECAY = 4_292_061_010  # 2^(-1/1024), times 2^32
_LEVELS_A_BIT, _WEIGHT_BITS, _RATE_BITS = 1024, 32, 24
_LAST_LEVEL = (_WEIGHT_BITS + 1) * _LEVELS_A_BIT  # where every weight is 0
_ID_BITS = 31
_STRIDE = 256  # weights that are summed together, to find a draw's place in two short steps


@functools.cache
def _weight_of_level() -> Array:
    """SAMPLE-3."""
    first_bit = [1 << 40]
    for _ in range(_LEVELS_A_BIT - 1):
        first_bit.append(first_bit[-1] * _DECAY >> 32)
    bit, part = np.divmod(np.arange(_LAST_LEVEL + 1), _LEVELS_A_BIT)
    weights: Array = np.array(first_bit, np.int64)[part] >> (40 - _WEIGHT_BITS + bit)
    return weights


def _exact(value: object, name: str, most: float) -> Fraction:
    if not isinstance(value, Real) or value < 0 or not value <= min(most, sys.float_info.max):
        bounds = "at least 0" if most == math.inf else f"from 0 to {most}"
        raise Refusal("invalid_argument", f"{name} must be a number {bounds}, not {value!r:.40}")
    return Fraction(float(value))


def _ranked(logits: Array, ids: Array) -> Array:
    """SAMPLE-1: the ids by falling logit, and among equals the least first."""
    keys = np.negative(logits[ids], dtype=np.int64) << _ID_BITS | ids
    ranked: Array = np.sort(keys) & ((1 << _ID_BITS) - 1)
    return ranked


def _likeliest(logits: Array, count: int) -> Array:
    """SAMPLE-4, in ascending order."""
    least = np.partition(logits, -count)[-count]
    return np.sort(_ranked(logits, np.flatnonzero(logits >= least))[:count])


def _place_of(draw: int, weights: Array) -> int:
    """SAMPLE-6: the first weight at which the running sum passes the draw's share of them all."""
    sums = np.add.reduceat(weights, np.arange(0, len(weights), _STRIDE)).cumsum()
    target = draw * int(sums[-1]) >> 128
    stride = int(sums.searchsorted(target, "right"))
    start, before = stride * _STRIDE, int(sums[stride - 1]) if stride else 0
    within = weights[start : start + _STRIDE].cumsum()
    return start + int(within.searchsorted(target - before, "right"))


class Sampler:
    """`scale` is the value of one unit of a logit."""

    def __init__(
        self, scale: float, temperature: float, top_k: int | None, top_p: float, seed: int
    ) -> None:
        heat = _exact(temperature, "temperature", math.inf)
        self._top_k = 0 if top_k is None else whole(top_k, "top_k", 0)
        self._top_p = _exact(top_p, "top_p", 1)
        self._seed = whole(seed, "seed", 0, 2**64 - 1).to_bytes(8, "little")
        self._is_greedy = heat == 0
        # A greater rate or gap gives no other weight, so these limits keep the product in 64 bits.
        last = _LAST_LEVEL << _RATE_BITS
        self._rate = min(math.floor(4 * _LOG2_E * Fraction(scale) / heat), last) if heat else last
        self._most_gap = last // max(self._rate, 1) + 1

    def pick(self, logits: Array, step: int) -> int:
        """`logits` are int32, and `step` counts the tokens picked before."""
        if self._is_greedy:
            return int(logits.argmax())
        ids = _likeliest(logits, self._top_k) if 0 < self._top_k < len(logits) else None
        kept_logits = logits if ids is None else logits[ids]
        levels = np.subtract(kept_logits.max(), kept_logits, dtype=np.int64)
        np.minimum(levels, self._most_gap, out=levels)
        levels *= self._rate
        levels >>= _RATE_BITS
        weights = _weight_of_level().take(levels, mode="clip")
        if self._top_p < 1:
            kept = self._nucleus(kept_logits, weights)
            ids, weights = kept if ids is None else ids[kept], weights[kept]
        digest = hashlib.sha256(self._seed + step.to_bytes(8, "little")).digest()
        place = _place_of(int.from_bytes(digest[:16], "little"), weights)
        return place if ids is None else int(ids[place])

    def _nucleus(self, logits: Array, weights: Array) -> Array:
        """SAMPLE-5, as places in ascending order."""
        total = int(weights.sum())
        needed = math.ceil(self._top_p * total)
        # Lighter tokens than this weigh too little, all together, for any to be needed.
        least = (total - needed) // len(weights)
        ranked = _ranked(logits, np.flatnonzero(weights >= max(least, 1)))
        return np.sort(ranked[: weights[ranked].cumsum().searchsorted(needed) + 1])
