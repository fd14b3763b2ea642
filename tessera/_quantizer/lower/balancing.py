"""The input of linear layers, centred and balanced against their weights.

Rounding adds noise in proportion to the length of a row times that of the weights. So a centre is
taken from each row, and goes into the layers' biases, where it is exact. Loud channels are divided
as `_layers.rows.balance` says. A poor measurement costs precision and nothing else.

A norm does both for nothing. Elsewhere they take a pass, which only tensors that have samples get.
Within a transformer that loses more than it gains, since a few tokens sway the measurements.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tessera._arrays import Array
from tessera._layers import reals
from tessera._layers.rows import balance, sums
from tessera._layers.rows.fixed import Rows, magnitude
from tessera._layers.values import Term, real
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.passage import Magnitudes
from tessera._quantizer.lower.roles import LINEAR
from tessera._quantizer.lower.site import Site

_WORTH_A_PASS = 2.0  # the factor by which the noise's power must fall
_LEAST_PART = 2.0**-10  # that a channel counts as having in the results, beside the usual part
_MOST_SWING = 2.0**10  # of a balanced channel, over the usual spread


@dataclass(frozen=True)
class Moments:
    """Of each channel."""

    mean: Array
    square: Array
    between: Array  # the variance of the means of a batch's items

    def of(self, channels: Array) -> "Moments":
        return Moments(self.mean[channels], self.square[channels], self.between[channels])

    def about(self, centre: Array) -> Array:
        """The mean square of the distance from `centre`."""
        variance = np.maximum(self.square - self.mean * self.mean, 0)
        return np.asarray(variance + (self.mean - centre) * (self.mean - centre))


@dataclass(frozen=True)
class Balance:
    """Layers read `(x - centre) / factors`, which divides their noise's power by `benefit`."""

    centre: Array
    factors: Array
    benefit: float
    spread: float  # of a usual channel of that


def moments(site: Site, name: str, width: int, axis: int = -1) -> Moments:
    """A tensor that was not measured, as within a branch, counts as having equal channels."""
    if (measured := site.plan.statistics.get((name, axis))) is None:
        return Moments(np.zeros(width), np.ones(width), np.zeros(width))
    return Moments(measured.mean, measured.square, measured.between)


def readers_weights(site: Site, name: str) -> list[Array]:
    """Of each linear layer that reads this tensor."""
    layers = [node for node in site.wiring.readers[name] if node.kind == LINEAR]
    return [site.values[node.inputs[1]] for node in layers]


def _factors(spreads: Array, lengths: Array) -> Array:
    """From each channel's standard deviation, and the length of its column of weights.

    A channel that was quiet may be loud on other inputs. It counts as quieter than the median only
    as far as its weights are larger than usual.
    """
    usual, part = balance.median(spreads), balance.median(spreads * lengths)
    if not part:
        return balance.factors(balance.loudness(spreads), lengths * lengths)
    loud = np.maximum(spreads, part / np.maximum(lengths, part / usual))
    return balance.relative(np.sqrt(loud / np.maximum(lengths, _LEAST_PART * part / loud)))


def _balance(x: Moments, matrices: Sequence[Array], centre: Array) -> Balance:
    variances = x.about(centre)
    loud = balance.loudness(np.sqrt(variances))
    columns = sums.total(np.stack([balance.survey(it, loud).columns for it in matrices]))
    factors = _factors(np.sqrt(variances), np.sqrt(columns))
    squares = factors * factors
    before = float(sums.total(x.square) * sums.total(columns))
    after = float(sums.total(variances / squares) * sums.total(columns * squares))
    spread = balance.median(np.sqrt(variances) / factors)
    return Balance(centre, factors, before / after if after else 1.0, spread)


def balance_of(
    site: Site, name: str, matrices: Sequence[Array], bias: Array | None = None
) -> Balance:
    """Random inputs have a mean of their own, so without samples only a norm's `bias` is taken."""
    x = moments(site, name, matrices[0].shape[1])
    centre = x.mean if site.plan.has_samples or bias is None else bias
    return site.remembered(("balance", name), None, lambda: _balance(x, matrices, centre))


def balanced(site: Site, term: Term, chosen: Balance) -> Rows:
    """A settled term as rows, which a pass of their own balances if that is worth its time."""
    rows = passage.as_rows(site, term)
    if chosen.benefit < _WORTH_A_PASS:
        return rows
    g, inverse = site.g, 1 / chosen.factors
    value = reals.scaled(g, reals.subtract(g, real(term.ints, term.scale), chosen.centre), inverse)
    most = magnitude(inverse)
    sizes = Magnitudes(chosen.spread, chosen.spread * _MOST_SWING)
    result = passage.as_rows(site, passage.settled(g, value, sizes))
    rounding = math.ldexp(math.sqrt(rows.width), result.exponent + 1)
    length = (rows.length + sums.length(chosen.centre)) * most + rounding
    return replace(
        result, length=min(result.length, length), scale=chosen.factors, offset=chosen.centre
    )
