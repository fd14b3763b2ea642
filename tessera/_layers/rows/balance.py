"""Balancing: a channel is divided by some factor, and the weights that read it are multiplied.

The product stays, but its error does not. After LINEAR-3's rotation, the noise of a dot product is
in proportion to the length of the input times that of the weights. That is least when a channel's
factor is the root of its size over the size of its column of weights. The size of a channel is
estimated from the weights that make it, and is called its loudness. A wrong estimate costs
precision, and never the truth of a bound.
"""

import math
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows.matrices import slabs
from tessera._layers.rows.sums import total

_MOST_RATIO = 1024.0  # of a loudness, or a column's length, to the usual one


class Survey(NamedTuple):
    rows: Array  # the squared length of each row, with its channels weighed by their loudness
    columns: Array  # the squared length of each column, with every such row made of length 1


def median(sizes: Array) -> float:
    return float(np.sort(sizes)[len(sizes) // 2])


def relative(sizes: Array) -> Array:
    """Each size over the median. They are all 1 if that is 0."""
    usual = median(sizes)
    return np.asarray(sizes / usual) if usual else np.ones(len(sizes))


def loudness(sizes: Array) -> Array:
    """No channel counts as quieter than the median: training gives a loud one a small gain."""
    return np.clip(relative(np.abs(sizes)), 1, _MOST_RATIO)


def written(weights: Array) -> Array:
    """How strongly a layer writes each channel of a stream, against the usual one."""
    return relative(np.concatenate([total(slab * slab) for _, slab in slabs(weights)]))


def after_norm(gain: Array, strongest: Array, rarity: int) -> Array:
    """The loudness of a normalised stream, given the most that any layer has `written` to it.

    A few channels of a trained stream hold most of its length, and some layer writes those
    strongly. To overrate a few costs little, so one channel in `rarity` may count as loud, and
    the more so the higher its rank.
    """
    width = len(gain)
    ranks = np.empty(width)
    ranks[np.argsort(-strongest, kind="stable")] = np.arange(1, width + 1)
    allowed = np.clip(width / rarity / ranks, 1, 2 * math.sqrt(width))
    swell = np.minimum(relative(strongest * strongest), allowed)
    return np.asarray(np.clip(relative(np.abs(gain)) * swell, 1, _MOST_RATIO))


def survey(weights: Array, loud: Array, common: Array | None = None) -> Survey:
    """Of `weights - common`, for an input of this loudness."""
    rows, columns = np.empty(len(weights)), np.zeros(weights.shape[1])
    power = (loud * loud)[:, None]
    for run, slab in slabs(weights):
        if common is not None:
            slab -= common[:, None]
        slab *= slab
        rows[run] = total(slab * power)
        slab /= np.where(rows[run] > 0, rows[run], 1)
        columns += total(slab.T)
    return Survey(rows, columns)


def factors(loud: Array, columns: Array) -> Array:
    """What to divide each channel by, given the `columns` of all that read it."""
    return np.asarray(np.sqrt(loud / _lengths(columns)))


def between(first: Array, second: Array) -> Array:
    """Likewise for the first side of a dot product, given the squared sizes of both."""
    return factors(_lengths(first), second)


def _lengths(squares: Array) -> Array:
    return np.clip(relative(np.sqrt(squares)), 1 / _MOST_RATIO, _MOST_RATIO)
