"""Random numbers that are the same on every host and under every version of numpy."""

import math
from collections.abc import Sequence

import numpy as np

from tessera._arrays import Array

_QUARTER = 16  # bits of a word


class Noise:
    """numpy fixes the words of PCG64, but not what its distributions make of them."""

    def __init__(self, seed: int) -> None:
        self._source = np.random.PCG64(seed)

    def _words(self, shape: Sequence[int]) -> Array:
        return self._source.random_raw(math.prod(shape)).reshape(shape)

    def below(self, count: int, shape: Sequence[int] = ()) -> Array:
        return np.asarray(self._words(shape) % np.uint64(count), np.int64)

    def signs(self, shape: Sequence[int]) -> Array:
        count = math.prod(shape)
        bits = np.unpackbits(self._words([count // 64 + 1]).astype("<u8").view(np.uint8))
        return np.asarray(bits[:count].view(np.int8) * 2 - 1, np.float32).reshape(shape)

    def normal(self, shape: Sequence[int]) -> Array:
        """Close to it: the sum of four even draws, with mean 0 and variance 1."""
        words, count = self._words(shape), 1 << _QUARTER
        draws = sum((words >> np.uint64(_QUARTER * part)) % np.uint64(count) for part in range(4))
        return np.asarray((draws / count - 2) * math.sqrt(3), np.float32)
