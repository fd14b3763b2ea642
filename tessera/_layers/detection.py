"""What detectors of any format share: float thresholds for `suppress`, and the rows it picks."""

import math

import numpy as np

from tessera.ops import Graph, Tensor

_WHOLE_OVERLAP = 1 << 31


def overlap_of(threshold: float) -> int:
    """The `overlap` that stands for a float32 threshold from 0 to 1.

    A float runtime rounds an intersection over union to float32 before it compares. So 7/10 does
    not pass the threshold 0.7, although that float is a little less.
    """
    nearest = np.float32(threshold)
    halfway = float(nearest) + float(np.spacing(nearest)) / 2
    return min(math.floor(halfway * _WHOLE_OVERLAP), _WHOLE_OVERLAP)


def rows_at(g: Graph, x: Tensor, places: Tensor) -> Tensor:
    """`x[b, places[b, k]]` for `x` of [B, N, ...], and 0 for a place of -1. `B` may be open."""
    batch, count, *rest = x.shape
    first = g.add(places, g.reshape(g.mul(g.positions(batch), count), [batch, 1]))
    end = g.add(first, is_found(g, places))
    flat = [batch * places.shape[1]]
    rows = g.reshape(x, [batch * count, *rest])
    picked = g.reduce_spans(rows, g.reshape(first, flat), g.reshape(end, flat), "max")
    return g.reshape(picked, [*places.shape, *rest])


def is_found(g: Graph, places: Tensor) -> Tensor:
    """1 for a place, and 0 for the -1 that fills the rest of its row."""
    return g.less(-1, places)
