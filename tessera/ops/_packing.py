"""The order in which `linear` and `embed` keep their weights."""

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal

_PANEL_ROWS, _WORD_WEIGHTS = 16, 4


def pack_weights(weights: Array) -> Array:
    """int8 weights of shape [N, K], in the layout of LINEAR-1."""
    weights = np.asarray(weights)
    if weights.dtype != np.int8:
        raise Refusal("dtype_mismatch", f"weights to pack are int8, not {weights.dtype}")
    if weights.ndim != 2:
        raise Refusal("shape_mismatch", f"weights to pack are [N, K], not {list(weights.shape)}")
    spare = -weights.shape[0] % _PANEL_ROWS, -weights.shape[1] % _WORD_WEIGHTS
    if any(spare):
        weights = np.pad(weights, [(0, count) for count in spare])
    words = np.ascontiguousarray(weights).view(np.int32)
    panels = words.reshape(len(words) // _PANEL_ROWS, _PANEL_ROWS, words.shape[1])
    return np.ascontiguousarray(panels.transpose(0, 2, 1))[..., None].view(np.int8)
