"""Seeded chance, loaded toward bounds and ties."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np


def _limits(dtype: Any) -> tuple[int, int]:
    if np.dtype(dtype) == bool:
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


class Dice(random.Random):
    """A `random.Random` that depends on its key alone, on any host.

    `array` and `edgy` draw only raw bits, whose stream Python keeps stable, so stored vectors may
    use them. The stream of `numpy()` may change with numpy, so it suits lanes only.
    """

    def __init__(self, key: str = "", index: int = 0) -> None:
        super().__init__(f"{key}/{index}")
        self.index = index

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def numpy(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(128))

    def between(self, low: int, high: int) -> int:
        """Any integer of [low, high], evenly."""
        span = high - low + 1
        return low + self.getrandbits(span.bit_length() + 32) % span

    def edgy(self, low: int, high: int) -> int:
        """An integer of [low, high]: often a bound, near 0, or next to a power of two."""
        kind, nudge = self.between(0, 7), self.between(-1, 1)
        if kind > 3:
            return self.between(low, high)
        power = 1 << self.between(0, max(abs(low), abs(high)).bit_length())
        value = (low, high, 0, power if self.chance(0.5) else -power)[kind]
        return min(max(value + nudge, low), high)

    def array(
        self, shape: Sequence[int], dtype: Any, low: int | None = None, high: int | None = None
    ) -> np.ndarray[Any, np.dtype[Any]]:
        """Integers of [low, high], by default all that `dtype` holds, with a share of edgy ones."""
        least, most = _limits(dtype)
        low = least if low is None else low
        high = most if high is None else high
        count = math.prod(shape)
        raw = np.frombuffer(self.randbytes(8 * count), "<u8").astype(np.uint64)
        values = raw % np.uint64(high - low + 1) if high - low + 1 < 2**64 else raw
        edges = [0, high - low, *(self.edgy(low, high) - low for _ in range(6))]
        share = (0, 2, 2, 8, 16)[self.between(0, 4)]  # in sixteenths
        picks = np.frombuffer(self.randbytes(count), np.uint8)
        values = np.where(picks >> 4 < share, np.array(edges, np.uint64)[picks & 7], values)
        return (values + np.uint64(low % 2**64)).astype(dtype).reshape(tuple(shape))
