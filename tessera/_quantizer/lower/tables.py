"""Embeddings: rows of a large float table, which are stored as a linear layer's weights are."""

import functools
import math
from dataclasses import replace

import numpy as np

from tessera._arrays import Array
from tessera._layers import reals
from tessera._layers.rows import dense, matrices, sums
from tessera._layers.rows.matrices import ROUNDING, Rounded
from tessera._layers.values import Ints, Real
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.plan import Level
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, checked_indices

_LEAST_SIZE, _LEAST_BLOCK = 1 << 16, 16  # any other table keeps 30 bits


def _levels(table: Rounded, lookups: int) -> tuple[Level, ...]:
    """A table takes space and next to no time. It is priced as a linear layer of its size."""
    size = len(table.lengths) * table.width
    noise = ROUNDING * sums.length(table.lengths) / math.sqrt(size)
    cost = size * lookups
    return Level("8-bit rows", cost, noise), Level("15-bit rows", 2 * cost, noise / 128)


def lower(site: Site, call: OnnxCall) -> Real | None:
    g, node, (table, indices) = site.g, call.node, call.given
    if not isinstance(table, np.ndarray) or not isinstance(indices, Ints):
        return None
    if table.dtype.kind != "f" or table.ndim != 2 or call.axis(0) != 0:
        return None
    if table.size < _LEAST_SIZE or matrices.block_of(table.shape[1]) < _LEAST_BLOCK:
        return None
    if node.place in site.roles.masks:
        return None
    refined = len(table) if site.plan.levels.get(node.place) else 0

    def work() -> tuple[Array, list[Rounded]]:
        common = matrices.mean_row(table)
        return common, matrices.rounded(table, np.ones(len(common)), 1.0, common, refined)

    common, rounded = site.remembered(("table", node.place), refined, work)
    site.choose(node, _levels(rounded[0], math.prod(map(int, indices.shape))))
    index = checked_indices(g, call.value(1), len(table)).laid(g)
    parts = [passage.as_value(site, dense.embed(g, index, it.stored(g))) for it in rounded]
    return replace(functools.reduce(functools.partial(reals.add, g), parts), offset=common)
