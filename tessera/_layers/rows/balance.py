"""Balancing: a channel is divided by some factor, and the weights that read it are multiplied.

The product stays, but its error does not. After LINEAR-3's rotation, the noise of a dot product is
in proportion to the length of the input times that of the weights. That is least when a channel's
factor is the root of its size over the size of its column of weights. The size of a channel is
estimated from the weights that make it, and is called its loudness. A wrong estimate costs
precision, and never the truth of a bound.
"""

from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows.matrices import slabs
from tessera._layers.rows.sums import total

_MOST_RATIO = 1024.0  # of a loudness, or a column's length, to the usual one
_MOST_SWELL = 30.0  # of a channel of a residual stream to the usual one


class Survey(NamedTuple):
    rows: Array  # the squared length of each row, with its channels weighed by their loudness
    columns: Array  # the squared length of each column, with every such row made of length 1


def relative(sizes: Array) -> Array:
    """Each size over the median. They are all 1 if that is 0."""
    median = np.sort(sizes)[len(sizes) // 2]
    return np.asarray(sizes / median) if median else np.ones(len(sizes))


def loudness(sizes: Array) -> Array:
    """No channel counts as quieter than the median: training gives a loud one a small gain."""
    return np.clip(relative(np.abs(sizes)), 1, _MOST_RATIO)


def after_norm(gain: Array, written: Array) -> Array:
    """The loudness of a normalised stream. `written` sums the `rows` of the layers that add to it.

    A channel's size goes with that sum, not its root, since what they add to a loud one agrees.
    """
    swell = np.minimum(relative(written), _MOST_SWELL)
    return np.clip(relative(np.abs(gain)) * swell, 1, _MOST_RATIO)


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
    lengths = np.clip(relative(np.sqrt(columns)), 1 / _MOST_RATIO, _MOST_RATIO)
    return np.asarray(np.sqrt(loud / lengths))
