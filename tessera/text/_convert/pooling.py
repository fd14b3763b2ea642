"""From the vectors of a text's tokens to one vector, in each mode of sentence-transformers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessera._layers.rows import fixed
from tessera._layers.rows.fixed import Rows
from tessera.ops import Graph, Tensor

BITS = 22  # of the tokens' vectors, so that their weighted sums fit int64
_ROOT_BITS = 16


@dataclass(frozen=True)
class Spans:
    """The tokens that are pooled for each text."""

    starts: Tensor
    ends: Tensor
    positions: Tensor  # of each token in its text
    length: int  # the most tokens of a text

    def fold(self, g: Graph, x: Tensor, kind: str) -> Tensor:
        return g.reduce_spans(x, self.starts, self.ends, kind=kind)

    def counts(self, g: Graph) -> Tensor:
        """As a column. An empty span counts as 1, since its sum is 0."""
        return _column(g, g.clamp(g.sub(self.ends, self.starts), 1, self.length))


def _column(g: Graph, x: Tensor) -> Tensor:
    return g.reshape(x, (x.shape[0], 1))


def _bounded(g: Graph, tensor: Tensor, exponent: int, peak: float) -> Rows:
    """The certificate cannot see that a mean lies among its terms, so a clamp says it."""
    most = math.ceil(math.ldexp(peak, -exponent))
    return fixed.rows(g.clamp(tensor, -most, most), exponent, peak)


def _first(g: Graph, x: Rows, spans: Spans) -> Rows:
    return _max(g, x, replace(spans, ends=g.min(g.add(spans.starts, 1), spans.ends)))


def _last(g: Graph, x: Rows, spans: Spans) -> Rows:
    return _max(g, x, replace(spans, starts=g.max(g.sub(spans.ends, 1), spans.starts)))


def _max(g: Graph, x: Rows, spans: Spans) -> Rows:
    return fixed.rows(spans.fold(g, x.tensor, "max"), x.exponent, x.peak)


def _mean(g: Graph, x: Rows, spans: Spans) -> Rows:
    mean = g.div(spans.fold(g, x.tensor, "sum"), spans.counts(g), rounding="half_up")
    return _bounded(g, mean, x.exponent, x.peak)


def _over_root(g: Graph, x: Rows, spans: Spans) -> Rows:
    """The sum over the root of the count, which is the mean times that root."""
    roots = fixed.integers(np.sqrt(np.arange(1.0, spans.length + 1)), -_ROOT_BITS)
    tensor = g.rescale(_mean(g, x, spans).tensor, g.table(spans.counts(g), roots, 1), _ROOT_BITS)
    return fixed.rows(tensor, x.exponent, x.peak * math.sqrt(spans.length))


def _weighted(g: Graph, x: Rows, spans: Spans) -> Rows:
    """A token weighs its position, counted from 1."""
    weights = _column(g, g.add(spans.positions, 1))
    sums = spans.fold(g, g.mul(x.tensor, weights), "sum")
    mean = g.div(sums, g.max(spans.fold(g, weights, "sum"), 1), rounding="half_up")
    return _bounded(g, mean, x.exponent, x.peak)


# Each mode with the flag that older checkpoints set for it, in the order of their results.
MODES = {
    "cls": (_first, "pooling_mode_cls_token"),
    "max": (_max, "pooling_mode_max_tokens"),
    "mean": (_mean, "pooling_mode_mean_tokens"),
    "mean_sqrt_len_tokens": (_over_root, "pooling_mode_mean_sqrt_len_tokens"),
    "weightedmean": (_weighted, "pooling_mode_weightedmean_tokens"),
    "lasttoken": (_last, "pooling_mode_lasttoken"),
}


def pool(g: Graph, x: Rows, spans: Spans, modes: Sequence[str]) -> Rows:
    return fixed.concat(g, [MODES[mode][0](g, x, spans) for mode in modes])
