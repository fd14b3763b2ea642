"""A quantised model's outputs against the float model's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._layers.values import largest
from tessera._quality import OutputQuality
from tessera._quantizer.evaluate.arithmetic import energy, total

_DEEP = 1e30  # a float result this large stands for an infinity, as in masked scores
_MOST_ERROR = 1e6  # that is stated, where the float result is 0
_FILL, _FILL_GAP = -9000.0, 32
_RUN = 1 << 18
_LEAST_VARYING = 2.0**-10
_SPREADS = 4  # the most standard deviations that an output's size counts for


class _Sums(NamedTuple):
    elements: int
    wanted: float  # each is a sum of squares
    got: float
    difference: float
    largest: float

    @property
    def cosine(self) -> float:
        if not (self.wanted and self.got):
            return float(self.wanted == self.got)
        product = (self.wanted + self.got - self.difference) / 2
        return min(product / math.sqrt(self.wanted) / math.sqrt(self.got), 1.0)

    def error(self, least_square: float = 0.0) -> float:
        size = max(self.wanted, least_square * self.elements)
        if self.difference < size * _MOST_ERROR * _MOST_ERROR:
            return math.sqrt(self.difference / size)
        return _MOST_ERROR if self.difference else 0.0


def usable(wanted: Array) -> Array:
    """All but infinities, and a mask's fill: values far below the rest, which would swamp them."""
    floats = wanted.astype(np.float32, copy=False)
    kept = np.abs(floats) < _DEEP
    if (least := floats.min(where=kept, initial=0)) < _FILL:
        rest = kept & (floats > least / 2)
        if rest.any() and np.abs(floats).max(where=rest, initial=0) < -least / _FILL_GAP:
            return np.asarray(rest)
    return np.asarray(kept)


def _runs(kept: Array, *arrays: Array) -> Iterator[list[Array]]:
    """The elements that are kept, in float64, a part at a time."""
    flat = [array.ravel() for array in (kept, *arrays)]
    for start in range(0, max(kept.size, 1), _RUN):
        chosen, *parts = (array[start : start + _RUN] for array in flat)
        yield [np.clip(part[chosen].astype(np.float64), -_DEEP, _DEEP) for part in parts]


def _joined(parts: Iterable[_Sums]) -> _Sums:
    elements, wanted, got, difference, peaks = zip(*parts, strict=True)
    return _Sums(
        sum(elements), math.fsum(wanted), math.fsum(got), math.fsum(difference), max(peaks)
    )


def _sums(wanted: Array, got: Array) -> _Sums:
    kept = usable(wanted) | (
        (wanted < 0) & (got.astype(np.float32) > _FILL / _FILL_GAP)
    )  # unmasked
    return _joined(
        _Sums(a.size, energy(a), energy(b), energy(a - b), largest(a - b))
        for a, b in _runs(kept, wanted, got)
    )


def compared(name: str, wanted: Sequence[Array], got: Sequence[Array]) -> OutputQuality:
    """Each has one array for each input. A faint result's error is over the usual result's size."""
    each = [_sums(*pair) for pair in zip(wanted, got, strict=True)]
    whole = _joined(each)
    usual, agreement = whole.wanted / max(whole.elements, 1), None
    if wanted[0].dtype.kind != "f":
        equal = sum(int(np.count_nonzero(a == b)) for a, b in zip(wanted, got, strict=True))
        agreement = equal / whole.elements if whole.elements else 1.0
    worst = min(it.cosine for it in each), max(it.error(usual) for it in each)
    return OutputQuality(name, whole.cosine, whole.error(), *worst, whole.largest, agreement)


def sizes(results: Sequence[Array]) -> tuple[float, float]:
    """The mean square of an output, and how much of that an error is judged against.

    That is less where its elements share a large offset, which carries no information.
    """
    parts = [
        (x.size, total(x, [0])[0], energy(x)) for it in results for (x,) in _runs(usable(it), it)
    ]
    count, whole, squares = map(math.fsum, zip(*parts, strict=True))
    if not squares:
        return 0.0, 1.0
    varying = _SPREADS * _SPREADS * (1 - whole * whole / count / squares)
    return squares / count, min(max(varying, _LEAST_VARYING), 1.0) if count > 1 else 1.0


def worst_room(results: Sequence[Array]) -> float:
    """How far chance puts the worst input's error above the usual: further for few elements."""
    return 1.5 + 3 / math.sqrt(max(min(it.size for it in results), 1))
